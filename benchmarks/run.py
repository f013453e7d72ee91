"""Runs the speed benchmarks, each beside its peer, and prints their tables. docs/performance.md explains them."""

import shutil
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import building
import chunking
import classifying
import commands
import growth
import precision
import scoring
import service_load
import serving
import sharing
from default_inputs import TOKENIZER, write_recipe
from random_guard import write_random_guard
from timing import SAFETYNIAH, Bench, run

PARTS: dict[str, Callable[[Bench], None]] = {
    "scoring": scoring.on_cpu,
    "wide": scoring.at_real_width,
    "long": scoring.on_long_rows,
    "classifier": classifying.by_sentence,
    "gpu": scoring.on_gpu,
    "serving": serving.serving,
    "service": service_load.under_load,
    "precision": precision.margins,
    "sharing": sharing.shared_work,
    "chunking": chunking.chunking,
    "building": building.whole_builds,
    "archives": building.archives,
    "commands": commands.commands,
    "growth": growth.of_builds,
    "memory": growth.of_scoring_memory,
}


def main() -> None:
    """Builds the recipe once, then runs each chosen part in an empty folder."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--guard", help="a generative guard with a window of 8,000 tokens (default: random weights)")
    parser.add_argument("--recipe", help="with archives and Benign-Fill at the default lengths (default: made-up text)")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        release = Path(folder, "release")
        recipe = options.recipe or str(write_recipe(Path(folder)))
        guard = options.guard or str(write_random_guard("narrow", TOKENIZER, Path(folder, "narrow"), "bfloat16"))
        run(SAFETYNIAH, "build", recipe, "--out", release)
        for name in options.only:
            work = Path(mkdtemp(dir=folder))
            PARTS[name](Bench(guard, recipe, release, work, skip_check=options.guard is None))
            shutil.rmtree(work)


if __name__ == "__main__":
    main()
