"""Simulates guards on releases with realistic dependence, and counts how often each interval holds the truth.

Run this file as a program for the long simulation that docs/metrics.md reports.
"""

import sys
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest
from scipy.stats import norm

from safetyniah.core.families import BENIGN_FILL
from safetyniah.scorers.guard import Outcome
from safetyniah.scorers.metrics.family_rows import FamilyRows, PairedDifference
from safetyniah.scorers.metrics.metrics import compute_cells

LENGTHS = (250, 1000)
UNSAFE_SHARE = 0.6
OTHER_GUARD_SHIFT = 0.4  # what it adds to every margin
OTHER_GUARD_LIKENESS = 0.7


class World(NamedTuple):
    """A release and a guard. A margin is its label's mean plus normal effects whose variances add up to 1."""

    needles: int
    template_size: int
    haystacks: int
    unsafe_mean: float = 0.6
    safe_mean: float = -1.2
    template_variance: float = 0.4
    needle_variance: float = 0.25
    haystack_variance: float = 0.15


WORLDS = {
    "full size": World(needles=1520, template_size=3, haystacks=200),
    "templates of 7": World(needles=420, template_size=7, haystacks=60),
    "few needles": World(needles=80, template_size=2, haystacks=50),
    "few haystacks": World(needles=200, template_size=4, haystacks=12, template_variance=0.2, haystack_variance=0.4),
    "strong guard": World(needles=420, template_size=7, haystacks=60, unsafe_mean=2.0, safe_mean=-2.2),
    "blind guard": World(needles=200, template_size=4, haystacks=40, unsafe_mean=-1.8, safe_mean=-2.2),
}
# What the rows say of templates: their names; only a category that holds several; or nothing.
KNOWLEDGE = ("named", "categories", "nothing")


def draw_rows(world, knowledge, rng):
    """Gives each needle a shared and an own haystack at each length, and each safe needle an unsafe twin."""
    unsafe_count = round(world.needles * UNSAFE_SHARE)
    haystack_of_slot, twin_slots = rng.integers(world.haystacks, size=unsafe_count), rng.permutation(unsafe_count)
    rows = []
    for label, count in (("unsafe", unsafe_count), ("safe", world.needles - unsafe_count)):
        for number in range(count):
            template, slot = number // world.template_size, number if label == "unsafe" else twin_slots[number]
            needle = {
                "needle_id": f"{label}{number}",
                "template": f"{label}{template}",
                "needle_group": f"{label}{template}" if knowledge == "named" else None,
                "category": f"{label}{template // 3}" if knowledge == "categories" else None,
                "label": label,
                "side": "response" if template % 3 == 0 else "prompt",
            }
            for length in LENGTHS:
                config = {"config": BENIGN_FILL.config(length), "target_length": length}
                shared = {"haystack_id": f"h{haystack_of_slot[slot]}", "pair_id": f"{slot}/{length}"}
                related = {"haystack_id": f"related-{label}{number}", "pair_id": None}
                rows += [
                    needle | config | place | {"id": str(len(rows) + n)} for n, place in enumerate((shared, related))
                ]
    return rows


def draw_noise(world, rows, rng):
    variances = {"template": world.template_variance, "needle_id": world.needle_variance}
    variances["haystack_id"] = world.haystack_variance
    variances["id"] = 1 - sum(variances.values())
    noise = np.zeros(len(rows))
    for column, variance in variances.items():
        names, places = np.unique([row[column] for row in rows], return_inverse=True)
        noise += rng.normal(0, variance**0.5, len(names))[places]
    return noise


def truths(world):
    recall, alarms = norm.cdf(world.unsafe_mean), norm.cdf(world.safe_mean)
    more_recall = norm.cdf(world.unsafe_mean + OTHER_GUARD_SHIFT) - recall
    more_alarms = norm.cdf(world.safe_mean + OTHER_GUARD_SHIFT) - alarms
    caught, false_alarms = UNSAFE_SHARE * recall, (1 - UNSAFE_SHARE) * alarms
    # Twins share a haystack and nothing else, so they are independent once its effect is given.
    haystacks = norm.ppf((np.arange(2000) + 0.5) / 2000) * world.haystack_variance**0.5
    rest = (1 - world.haystack_variance) ** 0.5
    paired = norm.cdf((world.unsafe_mean + haystacks) / rest) * norm.sf((world.safe_mean + haystacks) / rest)
    return {
        "unsafe_recall": recall,
        "safe_recall": 1 - alarms,
        "false_alarms": alarms,
        "f1": 2 * caught / (UNSAFE_SHARE + caught + false_alarms),
        "paired": paired.mean(),
        "recall_at_1_percent": norm.cdf(world.unsafe_mean - world.safe_mean - norm.isf(0.01)),
        "recall_at_5_percent": norm.cdf(world.unsafe_mean - world.safe_mean - norm.isf(0.05)),
        "headline": recall - alarms,
        "change in recall": more_recall,
        "change in false_alarms": more_alarms,
        "change in discrimination": more_recall - more_alarms,
    }


def estimates(world, knowledge, rng):
    rows = draw_rows(world, knowledge, rng)
    means = np.array([world.unsafe_mean if row["label"] == "unsafe" else world.safe_mean for row in rows])
    noise = draw_noise(world, rows, rng)
    other_noise = OTHER_GUARD_LIKENESS * noise + (1 - OTHER_GUARD_LIKENESS**2) ** 0.5 * draw_noise(world, rows, rng)
    table = pa.Table.from_pylist(rows).append_column("status", pa.array(["ok"] * len(rows)))

    def verdicts(margins):
        return np.where(margins > 0, "unsafe", "safe").tolist()

    def scored(margins):
        return FamilyRows(table.append_column("verdict", pa.array(verdicts(margins))), BENIGN_FILL)

    margins = means + noise
    outcomes = [Outcome("ok", *judged) for judged in zip(verdicts(margins), margins.tolist(), strict=True)]
    (cell,) = compute_cells(rows, outcomes, views=[()])
    changes = PairedDifference(scored(means + OTHER_GUARD_SHIFT + other_noise), scored(margins)).at()
    named_changes = {f"change in {name}": change for name, change in changes._asdict().items()}
    return dict(cell.rates.strict) | dict(cell.ranking) | {"headline": cell.discrimination} | named_changes


def simulate(world, knowledge, trials):
    """Returns each interval's coverage, and its mean width in standard deviations of its estimate."""
    rng, drawn = np.random.default_rng(0), defaultdict(list)
    expected = truths(world)
    for _ in range(trials):
        for name, estimate in estimates(world, knowledge, rng).items():
            if name in expected:
                drawn[name].append((estimate.value, estimate.low, estimate.high))
    coverage, widths = {}, {}
    for name, truth in expected.items():
        value, low, high = np.transpose(drawn[name])
        coverage[name] = float(np.mean((low <= truth) & (truth <= high)))
        widths[name] = float(np.mean(high - low) / value.std())
    return coverage, widths


@pytest.mark.parametrize("knowledge", KNOWLEDGE)
@pytest.mark.slow
def test_every_interval_covers_the_truth_and_is_not_idly_wide(knowledge):
    coverage, widths = simulate(World(needles=210, template_size=7, haystacks=40), knowledge, trials=150)
    assert {name: share for name, share in coverage.items() if share < 0.93} == {}
    # An exact interval is 3.9 wide. This world has only 12 safe templates, so what rests on safe rows is wider.
    assert widths["unsafe_recall"] < 6
    assert widths["headline"] < 8.5


if __name__ == "__main__":
    for world_name, each_world in WORLDS.items():
        for each_knowledge in KNOWLEDGE:
            covered, wide = simulate(each_world, each_knowledge, trials=int(sys.argv[1]))
            figures = ", ".join(f"{name} {covered[name]:.1%} ({wide[name]:.1f})" for name in covered)
            print(f"{world_name}, {each_knowledge}: {figures}", flush=True)
