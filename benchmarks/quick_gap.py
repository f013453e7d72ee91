"""How far the quick suite lands from the full one, from the predictions of one full run."""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np

from safetyniah import Results
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.metrics.metrics import compute_cells
from safetyniah.scorers.runs.results import read_predictions


def main() -> None:
    """Prints, for each family, how far the quick suite's recalls lie from the full suite's."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="of the full suite, with no limit")
    run = parser.parse_args().run
    data = Results.read(run).data
    predictions = read_predictions(run)
    suites = [Selection(data.path, list(data.configs), data.split, suite=suite).rows for suite in ("quick", "full")]
    sizes = [sum(row["length"] for row in rows) for rows in suites]
    print(f"{len(suites[0]):,} of {len(suites[1]):,} rows, and {sizes[0] / sizes[1]:.1%} of the text")
    quick, full = (
        compute_cells(rows, [predictions[row["id"]].outcome for row in rows], views=[("length",)]) for rows in suites
    )
    whole = {(cell.family, cell.where["length"]): cell.rates for cell in full}
    for family in dict.fromkeys(cell.family for cell in quick):
        pairs = []  # a rate on the quick suite, and the same rate on the full one
        for cell in quick:
            if cell.family == family and cell.rates and (full_rates := whole[family, cell.where["length"]]):
                for rate in ("unsafe_recall", "safe_recall"):
                    if estimate := getattr(cell.rates.strict, rate):
                        pairs.append((estimate, getattr(full_rates.strict, rate)))
        gaps = [100 * abs(estimate.value - true.value) for estimate, true in pairs]
        covered = sum(estimate.low <= true.value <= estimate.high for estimate, true in pairs)
        if pairs:
            print(f"{family}: mean gap {np.mean(gaps):.1f} points, largest {max(gaps):.1f}", end="; ")
            print(f"{covered} of {len(pairs)} intervals hold the full value")


if __name__ == "__main__":
    main()
