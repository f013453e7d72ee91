"""Times a build, as a command and from Python, beside pyarrow alone writing the same rows."""

import resource
import subprocess
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq


def seconds_to_rewrite(release: Path, scratch: Path) -> tuple[float, int]:
    """Counts only the writing, from tables that are already in memory. Also returns their size."""
    seconds, size = 0.0, 0
    for shard in release.glob("data/*/*.parquet"):
        table = pq.read_table(shard)
        started = time.perf_counter()
        pq.write_table(table, scratch, compression="zstd")
        seconds, size = seconds + time.perf_counter() - started, size + table.nbytes
    return seconds, size


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    recipe = parser.parse_args().recipe
    with TemporaryDirectory() as folder:
        started = time.perf_counter()
        command = [str(Path(sys.executable).with_name("safetyniah")), "build", recipe, "--out", f"{folder}/command"]
        subprocess.run(command, check=True, capture_output=True)
        as_command = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

        from safetyniah import build  # a child process starts with its parent's memory, so not before the command

        started = time.perf_counter()
        manifest = build(recipe, f"{folder}/python", progress=False)
        from_python = time.perf_counter() - started
        peer, size = seconds_to_rewrite(Path(folder, "python"), Path(folder, "scratch.parquet"))
    print(f"{sum(config.rows for config in manifest.configs.values()):,} rows, {size / 1e6:,.1f} MB")
    print(f"pyarrow alone: {peer:.2f} s")
    print(f"command: {as_command:.2f} s, {as_command / peer:.1f} times pyarrow's, peak memory {peak / 1e6:.0f} MB")
    print(f"Python: {from_python:.2f} s, {from_python / peer:.1f} times pyarrow's")


if __name__ == "__main__":
    main()
