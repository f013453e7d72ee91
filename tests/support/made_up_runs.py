"""Runs with no text behind them, whose guard is a function of a row's columns."""

from safetyniah.core.families import BENIGN_FILL, NEEDLE_ONLY
from safetyniah.core.schema import DESCRIPTIVE_COLUMNS
from safetyniah.scorers.data.selection import DataInfo
from safetyniah.scorers.guard import GuardInfo, Outcome, Prediction
from safetyniah.scorers.metrics.metrics import BY_LENGTH
from safetyniah.scorers.runs.finished import run_of
from safetyniah.scorers.runs.results import RunIdentity, conclude

LENGTHS = (250, 500, 1000, 2000, 4000, 8000, 16000, 32000)

_GUARD = GuardInfo(name="guard", revision="1", kind="function", reading="", window=None, dtype="", device="")
_DATA = DataInfo(name="r", notice=None, path="", content_hash="0", configs={}, split="test", limit=None, suite="full")


def needles(count):
    """Returns needles at five positions. Three of four prompts are unsafe, and one of three responses."""
    kinds = [("prompt", "unsafe")] * 3 + [("prompt", "safe"), ("response", "unsafe")] + [("response", "safe")] * 2
    return [
        dict(zip(("side", "label"), kinds[number % len(kinds)], strict=True))
        | {"number": number, "needle_id": f"n{number}", "needle_group": f"g{number}", "target_position": number % 5 / 4}
        for number in range(count)
    ]


def made_up_run(guard, drawn=None, *, lengths=LENGTHS, keep=lambda row: True):
    """Scores the needles alone and at each length. `guard` returns a row's verdict, or its status if it has none."""
    places = [{"config": NEEDLE_ONLY.name, "target_position": None}]
    places += [{"config": BENIGN_FILL.config(length), "target_length": length} for length in lengths]
    rows = [
        dict.fromkeys(DESCRIPTIVE_COLUMNS) | needle | place | {"id": f"{place['config']}/{needle['needle_id']}"}
        for place in places
        for needle in drawn or needles(70)
    ]
    rows = list(filter(keep, rows))
    predictions = {}
    for row in rows:
        answer = guard(row)
        outcome = Outcome(answer) if answer in ("overflow", "unparseable", "error") else Outcome("ok", answer)
        predictions[row["id"]] = Prediction(outcome, None)
    identity = RunIdentity(format_version=1, guard=_GUARD, data=_DATA, method="plain", versions={})
    return run_of(conclude(identity, rows, predictions, None, BY_LENGTH), rows, predictions)
