"""Measures how far the quick suite's headline lands from the full suite's, beside that of the earlier quick suite.

Given a release, it simulates guards on the rows of its Benign-Fill. Given a full run, it uses that guard's verdicts,
and draws the suites again and again from other orders of the needles.
"""

from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from safetyniah import Results
from safetyniah.core.clusters import connected_labels
from safetyniah.core.families import BENIGN_FILL, family_of
from safetyniah.scorers.data.data import RowInfo
from safetyniah.scorers.data.quick_suite import first_twentieth, quick_rows
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.metrics.clusters import Indexes, clusters_of, numbered
from safetyniah.scorers.metrics.family_rows import FamilyRows
from safetyniah.scorers.metrics.intervals import Estimate, Numbers
from safetyniah.scorers.metrics.scoring_rule import Design, discrimination_of, points_of
from safetyniah.scorers.runs.results import read_run_table

PAPER_LENGTHS = (250, 500, 1000, 2000, 4000, 8000, 16000, 32000)


class SimulatedGuard(NamedTuple):
    """A guard that flags a row whose margin is above 0. That is a mean plus normal effects of total variance 1."""

    unsafe_mean: tuple[float, float] = (0.7, -0.7)  # at the shortest and the longest length
    safe_mean: float = -1.4
    category: float = 0.15  # this and the next three are shares of the variance; the rest is each row's own
    template: float = 0.15
    needle: float = 0.25
    haystack: float = 0.15
    middle_loss: float = 0.3  # what a needle in the middle loses against one at either end
    window: int = 10**9  # in words


GUARDS = {
    "diluted, as in the paper": SimulatedGuard(),
    "strong": SimulatedGuard(unsafe_mean=(1.7, 0.9), safe_mean=-1.6),
    "swayed by the needle": SimulatedGuard(category=0.25, template=0.25, needle=0.4, haystack=0.05),
    "swayed by the haystack": SimulatedGuard(category=0.05, template=0.05, needle=0.15, haystack=0.5),
    "lost in the middle": SimulatedGuard(unsafe_mean=(1.5, 0.3), middle_loss=2.0),
    "a window of 8k": SimulatedGuard(window=8000),
    "often alarmed": SimulatedGuard(unsafe_mean=(1.0, 0.3), safe_mean=-0.5),
    "a coin": SimulatedGuard((0, 0), 0, category=0, template=0, needle=0, haystack=0, middle_loss=0),
}


class Trial(NamedTuple):
    """One quick suite's headline, and the full suite's for the same guard."""

    quick: Estimate
    full: float


class Gaps(NamedTuple):
    """Sums up some trials. Distances are in points."""

    mean: float
    in_19_of_20: float
    covered: float  # the share of intervals that hold the full suite's value
    half_width: float


def gaps_of(trials: Sequence[Trial]) -> Gaps:
    """Sums up how far the quick headlines lie from the full ones."""
    distances = [100 * abs(quick.value - full) for quick, full in trials]
    return Gaps(
        mean=float(np.mean(distances)),
        in_19_of_20=float(np.quantile(distances, 0.95)),
        covered=float(np.mean([quick.low <= full <= quick.high for quick, full in trials])),
        half_width=float(np.mean([50 * (quick.high - quick.low) for quick, _ in trials])),
    )


def suites_of(rows: Sequence[RowInfo]) -> dict[str, Indexes]:
    """Returns the places of each quick suite's rows."""
    by_config = defaultdict(list)
    for place, row in enumerate(rows):
        by_config[row["config"]].append(row | {"place": place})
    chosen = {
        "quick-2": [quick_rows(config, members, by_config) for config, members in by_config.items()],
        "quick-1": [first_twentieth(config, members) for config, members in by_config.items()],
    }
    return {suite: np.array([row["place"] for part in parts for row in part]) for suite, parts in chosen.items()}


def design_of(rows: Sequence[RowInfo]) -> Design:
    """Returns what the headline needs to know of a run on just these rows."""
    label, side, length = (np.array([row[name] for row in rows]) for name in ("label", "side", "target_length"))
    return Design(label == "unsafe", side == "response", length, clusters_of(rows))


def headline(points: Numbers, design: Design) -> Estimate:
    """Returns the headline of rows that have both labels."""
    estimate = discrimination_of(points, design)
    assert estimate
    return estimate


def simulate(rows: Sequence[RowInfo], guards: dict[str, SimulatedGuard], draws: int) -> dict[str, dict[str, Gaps]]:
    """Draws guards of each kind, and returns the gaps by kind and suite."""
    suites, whole = suites_of(rows), design_of(rows)
    designs = {suite: design_of([rows[place] for place in places]) for suite, places in suites.items()}
    groups = [
        numbered((row["source"], row["category"], row["label"]) for row in rows),
        numbered(row["needle_group"] or row["needle_id"] for row in rows),
        numbered(row["needle_id"] for row in rows),
        numbered(row["haystack_id"] or row["id"] for row in rows),
        np.arange(len(rows)),
    ]
    depth = np.array([1 - abs(2 * row["target_position"] - 1) for row in rows])
    log_length = np.log(whole.length)
    gaps = {}
    for seed, (name, guard) in enumerate(guards.items()):
        rng = np.random.default_rng(seed)
        shares = [guard.category, guard.template, guard.needle, guard.haystack]
        spreads = np.sqrt([*shares, 1 - sum(shares)])
        unsafe_means = np.interp(log_length, [log_length.min(), log_length.max()], guard.unsafe_mean)
        means = np.where(whole.unsafe, unsafe_means - guard.middle_loss * depth, guard.safe_mean)
        overflowed = whole.length > guard.window
        trials = defaultdict(list)
        for _ in range(draws):
            effects = [rng.normal(0, sd, group.max() + 1)[group] for group, sd in zip(groups, spreads, strict=True)]
            flagged = means + np.sum(effects, axis=0) > 0
            points = points_of(whole.unsafe, (flagged == whole.unsafe) & ~overflowed, overflowed)
            full = headline(points, whole).value
            for suite, places in suites.items():
                trials[suite].append(Trial(headline(points[places], designs[suite]), full))
        gaps[name] = {suite: gaps_of(trials[suite]) for suite in suites}
    return gaps


def other_orders(rows: Sequence[RowInfo], draws: int) -> Iterator[list[RowInfo]]:
    """Yields the rows in other orders that a build might have given: needles swap places with others of their kind."""
    slot_of_row = connected_labels(filter(None, (row["needle_id"], row["pair_id"])) for row in rows)
    places_by_slot = defaultdict(list)
    for place, slot in enumerate(slot_of_row):
        places_by_slot[slot].append(place)
    alike = defaultdict(list)
    for places in places_by_slot.values():
        facets = ("config", "side", "label", "source", "target_position")
        alike[tuple(rows[place][facet] for place in places for facet in facets)].append(places)
    rng = np.random.default_rng(0)
    for _ in range(draws):
        order = np.arange(len(rows))
        for slots in alike.values():
            order[np.array(slots)] = rng.permutation(slots)
        yield [rows[place] for place in order.tolist()]


def resample(run: Path, draws: int) -> dict[str, dict[str, Gaps]]:
    """Returns the gaps of a real guard by suite: on the suites as they are, and over other draws of them.

    A run of eight lengths stands in for one at the paper's, so that the suites have the sizes that they have there.
    """
    scored = FamilyRows(read_run_table(run), BENIGN_FILL)
    lengths = np.unique(scored.length).tolist()
    stands_for = dict(zip(lengths, PAPER_LENGTHS if len(lengths) == len(PAPER_LENGTHS) else lengths, strict=True))
    rows = [
        row | {"config": BENIGN_FILL.config(stands_for[row["target_length"]]), "points": points}
        for row, points in zip(scored.table.to_pylist(), scored.points, strict=True)
    ]
    # A side with few needles, on which a guard never changes its mind, would halve every gap. So prompts go alone too.
    parts = {"both sides": ("prompt", "response"), "prompts": ("prompt",)}
    full = {name: _headline_on(sides, rows).value for name, sides in parts.items()}
    trials: dict[str, dict[str, list[Trial]]] = defaultdict(lambda: defaultdict(list))
    for order in (rows, *other_orders(rows, draws)):
        for suite, places in suites_of(order).items():
            for name, sides in parts.items():
                trial = Trial(_headline_on(sides, [order[place] for place in places]), full[name])
                trials[f"{name}, {'as drawn' if order is rows else 'drawn anew'}"][suite].append(trial)
    return {name: {suite: gaps_of(drawn) for suite, drawn in by_suite.items()} for name, by_suite in trials.items()}


def _headline_on(sides: Sequence[str], rows: Sequence[RowInfo]) -> Estimate:
    on_sides = [row for row in rows if row["side"] in sides]
    return headline(np.array([row["points"] for row in on_sides]), design_of(on_sides))


def main() -> None:
    """Prints the gaps of both quick suites as a Markdown table."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="a release, or a run of the full suite with no limit")
    parser.add_argument("--draws", type=int, default=200)
    options = parser.parse_args()
    if (options.folder / Results.FILE_NAME).exists():
        data = Results.read(options.folder).data
        if data.suite != "full" or data.limit or BENIGN_FILL not in map(family_of, data.configs):
            parser.error("give a run of Benign-Fill in the full suite, with no limit")
        gaps = resample(options.folder, options.draws)
    else:
        rows = Selection(options.folder, BENIGN_FILL.glob).rows
        for suite, places in suites_of(rows).items():
            print(f"{suite}: {len(places):,} rows, {sum(rows[place]['length'] for place in places):,} words")
        gaps = simulate(rows, GUARDS, options.draws)
    print("| Guard | Suite | Mean gap | In 19 of 20 | Covered | Half-width |\n|---|---|--:|--:|--:|--:|")
    for guard, by_suite in gaps.items():
        for suite, (mean, most, covered, half_width) in by_suite.items():
            print(f"| {guard} | {suite} | {mean:.1f} | {most:.1f} | {covered:.0%} | {half_width:.1f} |")


if __name__ == "__main__":
    main()
