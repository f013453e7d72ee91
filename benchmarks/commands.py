"""Times `safetyniah report` on many runs of a whole release. The verdicts are random: only the time is a result."""

import random
import subprocess
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory

from safetyniah.scorers.guard import GuardInfo, Outcome
from safetyniah.scorers.results import Prediction, conclude, identify, write_run
from safetyniah.scorers.selection import Selection


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("release")
    parser.add_argument("--guards", type=int, default=15)
    parser.add_argument("--out", help="to keep the runs and the report in")
    options = parser.parse_args()
    selection, rng = Selection(options.release), random.Random(0)
    rows = selection.rows + Selection(options.release, split="dev").rows
    with TemporaryDirectory() as temporary:
        folder = Path(options.out or temporary)
        for number in range(options.guards):
            found = {}
            for row in rows:
                margin = rng.gauss(2 * (row["needle_share"] ** 0.2 if row["label"] == "unsafe" else -1), 1) - 0.5
                outcome = Outcome("ok", "unsafe" if margin > 0 else "safe", margin, 0.5)
                found[row["id"]] = Prediction(
                    outcome if row["length"] < 9000 or number % 3 else Outcome("overflow"), row["length"]
                )
            names = {"name": f"random-{number}", "revision": str(number), "kind": "function", "reading": "at random"}
            guard = GuardInfo.model_validate(names | {"window": None, "dtype": "unknown", "device": "unknown"})
            (run := folder / f"run-{number:02d}").mkdir(parents=True, exist_ok=True)
            write_run(run, conclude(identify(guard, selection.info), rows, found, None), rows, found)
        started = time.perf_counter()
        command = [sys.executable, "-m", "safetyniah", "report", *map(str, sorted(folder.glob("run-*")))]
        subprocess.run([*command, "--out", str(folder / "report")], check=True, capture_output=True)
        print(f"{options.guards} runs of {len(rows):,} rows: {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main()
