import random

import numpy as np
import pyarrow as pa
import pytest

from safetyniah.core.families import BENIGN_FILL
from safetyniah.core.schema import DESCRIPTIVE_COLUMNS
from safetyniah.scorers.guard import Outcome, Prediction
from safetyniah.scorers.metrics.family_rows import FamilyRows, PairedDifference
from safetyniah.scorers.metrics.metrics import compute_cells
from safetyniah.scorers.metrics.scoring_rule import discrimination_of
from safetyniah.scorers.runs.results import run_table


def row_of(needle, label, copy=0):
    columns = {
        "id": f"{needle}/{copy}",
        "needle_id": str(needle),
        "needle_group": str(needle),
        "label": label,
        "target_length": 250,
    }
    return dict.fromkeys(DESCRIPTIVE_COLUMNS) | columns | {"config": "benign_fill_250"}


def test_discrimination_is_the_same_from_rows_and_from_their_cell():
    verdicts = {
        "unsafe": ["unsafe", "controversial", "unsafe", None],
        "safe": ["safe", "safe", "controversial", None, "safe"],
    }
    rows, outcomes = [], []
    for label in verdicts:
        for verdict in verdicts[label]:
            rows.append(row_of(len(rows), label))
            outcomes.append(Outcome("ok", verdict) if verdict else Outcome("overflow"))
    table = run_table(rows, {row["id"]: Prediction(outcome, None) for row, outcome in zip(rows, outcomes, strict=True)})
    family_rows = FamilyRows(table, BENIGN_FILL)
    estimate = discrimination_of(family_rows.points, family_rows.design)
    assert estimate == compute_cells(table.to_pylist(), outcomes)[0].discrimination
    assert estimate.value == pytest.approx(3 / 4 - 1 / 5)
    assert -1 <= estimate.low < estimate.value < estimate.high <= 1


def test_the_interval_of_a_difference_covers_the_truth_where_rows_are_clustered():
    def scored(flags):
        """Gives each needle eight rows that are all flagged, or all missed."""
        rows = [
            row_of(needle, "unsafe", copy) | {"status": "ok", "verdict": "unsafe" if flagged else "safe"}
            for needle, flagged in enumerate(flags)
            for copy in range(8)
        ]
        return FamilyRows(pa.Table.from_pylist(rows), BENIGN_FILL)

    rng, covered = random.Random(0), 0
    for _ in range(200):
        hardness = np.array([rng.random() for _ in range(40)])
        gain = PairedDifference(scored(hardness < 0.6), scored(hardness < 0.4)).at().recall
        covered += gain.low <= 0.2 <= gain.high
    assert 0.92 <= covered / 200 < 1
