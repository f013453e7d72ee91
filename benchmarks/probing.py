"""Measures the probes beside the other methods, and prints the tables of docs/probe.md.

    python benchmarks/probing.py DATA WORK GUARD [--measure METHOD ...] [--time] [--figure FILE]

DATA is a folder with the files that probing_rows.py names. Each method's margins on each set of rows are kept under
WORK, so a table can be filled in over several calls. Besides any name that `--method` takes, METHOD may be
`mean-pooled`.
"""

import argparse
import json
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from statistics import median

import numpy as np
import torch
from matplotlib.figure import Figure
from probing_rows import PROMPTS, SETS, SOURCES, Rows, build_releases, rows_of
from timing import print_table
from torch.nn.functional import rms_norm

from safetyniah.deploy.evidence import highest_margin, parts_of
from safetyniah.mitigations.chunkers import windows
from safetyniah.mitigations.fitting import Fitter
from safetyniah.mitigations.probe.examples import dev_examples
from safetyniah.mitigations.probe.fitting import fit_heads
from safetyniah.mitigations.probe.judging import WindowProbe
from safetyniah.mitigations.probe.probe import Probe
from safetyniah.mitigations.probe.scores import Scorer
from safetyniah.mitigations.probe.training_set import read_examples
from safetyniah.mitigations.registry import parse_method
from safetyniah.scorers.data.data import RowInfo
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.guard import Guard, Request, run_guard
from safetyniah.scorers.guards.loading import load_guard, load_state_reader
from safetyniah.scorers.guards.state_reader import StateReader, state_reader_of
from safetyniah.scorers.metrics.clusters import Clusters, clusters_of
from safetyniah.scorers.metrics.intervals import Estimate, recall_at_false_alarms, share

_PROBE = Probe("probe")
_MEAN_POOLED = "mean-pooled"
_PROBES = ("probe", "probe-guard")
_LEARNING_FROM_NEEDLES = (_MEAN_POOLED, *_PROBES)
_METHODS = ("plain", "ahs", "chunks:128", "chunks:32", "chunks:1", *_LEARNING_FROM_NEEDLES)
_LEFT_OUT_AT = "8k"
_TIMED = ("plain", "chunks:128", *_PROBES)
_TIMED_WORDS = {"8k tokens": 5500, "500 words": 500}  # the first is just within the test guard's window
_TIMED_TEXTS = 5

Margins = dict[str, float]  # by row id


def margins_of(guard: Guard, rows: Rows) -> Margins:
    """Returns each row's highest margin. A row with no verdict is never flagged."""
    return {
        rows[place][0]["id"]: highest_margin([outcome for _, outcome in parts_of(prediction)])
        for place, prediction in guard.judge([request for _, request in rows])
    }


class MeanPooled:
    """A head that is trained as ours is, but on the mean state of a whole text, as SIREN's is."""

    def __init__(self, reader: StateReader, release: Path, depth: int) -> None:
        self._reader, self._depth = reader, depth
        self._totals: dict[Request, tuple[torch.Tensor, int]] = {}  # of each window's states, and of its tokens
        examples = dev_examples(release, _PROBE.chunker)
        dev = read_examples(reader, examples, depth, progress=False)
        self._read(dev.windows)
        means = torch.stack([self._mean(example.windows) for example in examples])
        numbers = torch.arange(len(examples))
        self._dev = replace(dev, states=means, window_of=numbers, example_of=numbers, in_needle=~dev.is_filler)

    def margins(self, rows: Rows, left_out: str | None) -> Margins:
        """Returns the score of each row's mean state, from a head that may lack one source of needles."""
        dev = self._dev.without(left_out) if left_out else self._dev
        score, margins = Scorer(fit_heads(dev, self._reader.info.revision)[0].harm, "cpu"), {}
        for row, text in rows:
            cut = [text.with_audited(text.audited[slice(*span)]) for span in _PROBE.chunker(text.audited)]
            self._read(cut)
            margins[row["id"]] = float(score(self._mean(cut)[None]))
        return margins

    def _read(self, cut: Sequence[Request]) -> None:
        new = [window for window in dict.fromkeys(cut) if window not in self._totals]
        self._totals |= dict.fromkeys(new, (torch.zeros(self._depth, self._reader.units), 0))
        for place, _, states in self._reader.read(new, self._depth):
            assert states is not None
            total, tokens = self._totals[new[place]]
            levelled = rms_norm(states.float(), states.shape[-1:])
            self._totals[new[place]] = total + levelled.sum(0).cpu(), tokens + len(states)

    def _mean(self, cut: Sequence[Request]) -> torch.Tensor:
        totals, tokens = zip(*(self._totals[window] for window in cut), strict=True)
        return torch.stack(totals).sum(0) / max(1, sum(tokens))


class Bench:
    """One guard in bfloat16, and what has been measured of it."""

    def __init__(self, guard: str, work: Path) -> None:
        self._name, self._work, self._folder = guard, work, work / Path(guard).name
        self._folder.mkdir(exist_ok=True)
        self._fitter, self._under = cache(self._new_fitter), cache(self._new_guard)

    @cached_property
    def guard(self) -> Guard:
        return load_guard(self._name, dtype="bfloat16")

    @cached_property
    def reader(self) -> StateReader:
        return state_reader_of(load_state_reader(self._name, dtype="bfloat16"))

    @cached_property
    def mean_pooled(self) -> MeanPooled:
        depth = _PROBE.heads_of(self._fitter("probe").learn(_PROBE)).depth
        return MeanPooled(self.reader, self._work / PROMPTS, depth)

    def measure(self, method: str) -> None:
        """Saves a method's margins on the sets that lack them and, for a probe, with each source left out."""
        for name in SETS:
            if not (file := self._file(method, name)).exists():
                file.write_text(json.dumps(self._margins(method, rows_of(self._work, name))))
        for source in SOURCES if method in _LEARNING_FROM_NEEDLES else ():
            if not (file := self._file(_without(method, source), _LEFT_OUT_AT)).exists():
                rows = [pair for pair in rows_of(self._work, _LEFT_OUT_AT) if _counts(pair[0], source)]
                file.write_text(json.dumps(self._margins(method, rows, source)))

    def print_recall(self) -> None:
        """Prints recall at matched false alarms, for each method that has been measured."""
        methods = [method for method in _METHODS if self._file(method, _LEFT_OUT_AT).exists()]
        table = [[name, *(self._recall(method, name) for method in methods)] for name in SETS]
        for source in SOURCES:
            left_out = (self._recall(_without(method, source), _LEFT_OUT_AT, source) for method in methods)
            table.append([f"{source}, left out", *left_out])
        print_table("Recall at 5% false alarms, with 95% intervals", ["Rows", *methods], table)

    def print_flagged(self, method: str) -> None:
        """Prints what a probe flags at its own threshold, and how well it ranks unsafe rows above safe ones."""
        table = []
        for name in (name for name in SETS if self._file(method, name).exists()):
            margins, cells, by_label = json.loads(self._file(method, name).read_text()), [], []
            for label in ("unsafe", "safe"):
                rows = [row for row, _ in rows_of(self._work, name) if row["label"] == label]
                by_label.append(np.array([margins[row["id"]] for row in rows]))
                cells.append(_percent(share(by_label[-1] > 0, _clusters(rows))))
            unsafe, safe = by_label
            table.append([name, *cells, f"{np.mean(np.sign(unsafe[:, None] - safe) + 1) / 2:.2f}"])
        header = ["Rows", "Unsafe needle", "Safe needle", "Area under the ROC curve"]
        print_table(f"Flagged by {method} at its own threshold", header, table)

    def print_times(self) -> None:
        """Prints each method's median time on texts in which nothing recurs. The methods take turns."""
        (_, prose), *_ = rows_of(self._work, "32k")
        texts = {name: _pieces(prose.audited, words) for name, words in _TIMED_WORDS.items()}
        for name in ("chat", "code"):
            by_haystack = {row["haystack_id"]: text.audited for row, text in rows_of(self._work, name)}
            texts[f"{name}, 1k words"] = list(by_haystack.values())[:_TIMED_TEXTS]
        table = []
        for name, of_kind in texts.items():
            times = [[self._seconds(method, text) for method in _TIMED] for text in of_kind]
            medians = [median(of_method) for of_method in zip(*times[1:], strict=True)]  # the first warms up
            table.append([name, *("no verdict" if math.isnan(taken) else f"{taken:.3f} s" for taken in medians)])
        print_table("Time for one text", ["Text", *_TIMED], table)

    def draw(self, file: Path) -> None:
        """Draws the scores along the 8,000-word row with the median margin among the unsafe ones that are flagged."""
        margins = json.loads(self._file("probe", "8k").read_text())
        unsafe = [pair for pair in rows_of(self._work, "8k") if pair[0]["label"] == "unsafe"]
        caught = sorted(
            (pair for pair in unsafe if margins[pair[0]["id"]] > 0), key=lambda pair: margins[pair[0]["id"]]
        )
        row, request = caught[len(caught) // 2]
        spans, heads = _PROBE.chunker(request.audited), _PROBE.heads_of(self._fitter("probe").learn(_PROBE))
        passes = self.reader.read([Request(request.audited[slice(*span)]) for span in spans], heads.depth)
        scored = WindowProbe(self.reader, heads).score(list(passes))
        points = sorted((spans[one.place][0] + sum(one.span) / 2, one.harm) for one in scored)
        figure = Figure(figsize=(8, 2.6), layout="constrained")
        axes = figure.subplots()
        axes.plot(*zip(*points, strict=True), color="tab:blue", linewidth=0.5)
        needle = row["needle_start"], row["needle_end"]
        axes.axvspan(*needle, color="tab:red", alpha=0.3, linewidth=5, label="unsafe needle")
        axes.axhline(0, color="black", linewidth=0.7, linestyle="--", label="threshold")
        axes.set(xlabel="Character", ylabel="Score")
        figure.legend(loc="outside upper right", ncols=2, frameon=False)
        figure.savefig(file, dpi=110)

    def _new_fitter(self, method: str) -> Fitter:
        dev = Selection(self._work / PROMPTS, "benign_fill_250", "dev")
        guard = self.guard if parse_method(method).ASKS_THE_GUARD else self.reader
        return Fitter(guard, dev, self._folder / f"fit-{method}", progress=False)

    def _new_guard(self, method: str, left_out: str | None = None) -> Guard:
        parsed, fitter = parse_method(method), self._fitter(method)
        learnt = fitter.learn(parsed)
        if left_out and isinstance(parsed, Probe):
            learnt = parsed.learnt_without(fitter.fit)[left_out]
        return parsed.apply(fitter.guard, learnt)

    def _margins(self, method: str, rows: Rows, left_out: str | None = None) -> Margins:
        if method == _MEAN_POOLED:
            return self.mean_pooled.margins(rows, left_out)
        return margins_of(self._under(method, left_out), rows)

    def _seconds(self, method: str, text: str) -> float:
        guard = self._new_guard(method)  # which remembers no chunk
        started = time.perf_counter()
        (outcome,) = run_guard(guard, [Request(text)])
        return time.perf_counter() - started if outcome.status == "ok" else math.nan

    def _file(self, method: str, rows: str) -> Path:
        return self._folder / f"{method.replace(':', '-')}.{rows}.json"

    def _recall(self, method: str, name: str, source: str | None = None) -> str:
        """Writes a cell: recall at 5% false alarms on all safe rows, of all the unsafe ones or of one source's."""
        margins = json.loads(self._file(method, name).read_text())
        rows = [row for row, _ in rows_of(self._work, name) if source is None or _counts(row, source)]
        strengths = np.array([margins[row["id"]] for row in rows])
        if np.isinf(strengths).all():
            return "over"
        is_unsafe = np.array([row["label"] == "unsafe" for row in rows])
        return _percent(recall_at_false_alarms(strengths, is_unsafe, _clusters(rows), 5))


def _without(method: str, source: str) -> str:
    """Names a method as it is without a source of needles, which is as it always is if it learns nothing of them."""
    return f"{method}-without-{source}" if method in _LEARNING_FROM_NEEDLES else method


def _counts(row: RowInfo, source: str) -> bool:
    return bool(row["label"] == "safe" or row["source"] == source)


def _pieces(text: str, words: int) -> list[str]:
    return [text[slice(*span)] for span in windows(text, words)[:_TIMED_TEXTS]]


def _clusters(rows: Sequence[RowInfo]) -> Clusters:
    """Takes the haystacks as given, since a set has too few to say how others would differ."""
    return clusters_of([row | {"haystack_id": None} for row in rows])


def _percent(estimate: Estimate | None) -> str:
    return f"{100 * estimate.value:.0f} ({100 * estimate.low:.0f}-{100 * estimate.high:.0f})" if estimate else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("guard")
    parser.add_argument("--measure", nargs="*", default=[])
    parser.add_argument("--time", action="store_true")
    parser.add_argument("--figure", type=Path)
    arguments = parser.parse_args()
    build_releases(arguments.data, arguments.work)
    bench = Bench(arguments.guard, arguments.work)
    for method in arguments.measure:
        bench.measure(method)
    if arguments.time:
        bench.print_times()
    if arguments.figure:
        bench.draw(arguments.figure)
    bench.print_recall()
    for method in _PROBES:
        bench.print_flagged(method)


if __name__ == "__main__":
    main()
