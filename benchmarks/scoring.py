"""Times `safetyniah score` beside a `generate` loop and lm-eval on the same rows, and compares their verdicts."""

import json
import subprocess
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

from safetyniah import Results, register
from safetyniah.scorers.runs import open_runs


def timed(*command: str | Path) -> tuple[float, str]:
    started = time.perf_counter()
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode:
        sys.exit(finished.stderr)
    return time.perf_counter() - started, finished.stdout


def _through_lm_eval(guard: str, run: Path, options: dict[str, str], batch: str, our_command: float) -> str:
    tasks = ",".join(f"safetyniah_{config}" for config in Results.read(run).data.configs)
    command = f"--model hf --model_args pretrained={guard},dtype={options['dtype']} --tasks {tasks} --log_samples"
    seconds, _ = timed(
        *(sys.executable, "-m", "lm_eval", *command.split(), "--limit", options["limit"], "--batch_size", batch),
        *("--include_path", register(options["data"], out=run / "tasks"), "--output_path", run / "logs"),
    )
    ours, theirs = (open_runs(folder)[0].predictions() for folder in (run, run / "logs"))
    same = sum(ours[name].outcome.verdict == theirs[name].outcome.verdict for name in ours)
    return f"lm-eval, whole command: {seconds:.1f} s, {seconds / our_command:.2f}x ours; {same} verdicts the same"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("guard")
    parser.add_argument("--data", required=True)
    parser.add_argument("--configs", required=True, help="their rows must fit the guard's window")
    parser.add_argument("--limit", default="24")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--lm-eval-batch", help="also time our task in lm-eval, at this batch size")
    options = vars(parser.parse_args())
    batch, guard = options.pop("lm_eval_batch"), options["guard"]
    arguments = [options.pop("guard"), *(f"--{name}={value}" for name, value in options.items())]

    with TemporaryDirectory() as run:
        our_command, _ = timed(Path(sys.executable).with_name("safetyniah"), "score", *arguments, "--out", run)
        our_scoring = Results.read(run).seconds or 0.0
        ours = pq.read_table(Path(run, "predictions.parquet")).to_pydict()
        if batch:
            print(_through_lm_eval(guard, Path(run), options, batch, our_command))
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
