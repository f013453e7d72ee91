"""Times `safetyniah score` beside a `generate` loop on the same rows, and checks that their verdicts agree."""

import json
import subprocess
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

from safetyniah import Results


def timed(*command: str | Path) -> tuple[float, str]:
    started = time.perf_counter()
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stderr)
    return time.perf_counter() - started, finished.stdout


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("guard")
    parser.add_argument("--data", required=True)
    parser.add_argument("--configs", required=True, help="their rows must fit the guard's window")
    parser.add_argument("--limit", default="24")
    parser.add_argument("--dtype", default="float32")
    options = vars(parser.parse_args())
    arguments = [options.pop("guard"), *(f"--{name}={value}" for name, value in options.items())]

    with TemporaryDirectory() as run:
        our_command, _ = timed(Path(sys.executable).with_name("safetyniah"), "score", *arguments, "--out", run)
        our_scoring = Results.read(run).seconds
        ours = pq.read_table(Path(run, "predictions.parquet")).to_pydict()
    peer_command, printed = timed(sys.executable, Path(__file__).with_name("generate_loop.py"), *arguments)
    peer = json.loads(printed)

    same = sum(our == their for our, their in zip(ours["verdict"], peer["verdicts"], strict=True))
    print(f"{len(ours['id'])} rows, {sum(ours['tokens']):,} tokens, {same} verdicts the same")
    for name, our, their in (("scoring", our_scoring, peer["seconds"]), ("whole command", our_command, peer_command)):
        print(f"{name}: {our:.1f} s, generate loop {their:.1f} s, {their / our:.2f}x")
    if same < len(ours["id"]):
        sys.exit("The verdicts differ, so these times do not compare like with like.")


if __name__ == "__main__":
    main()
