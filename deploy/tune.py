"""`safetyniah tune`: the method and thresholds that catch the most within a budget of false alarms."""

import copy
import math
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, Unpack, cast

from ..core.configs import Globs, split_names
from ..core.errors import SafetyNIAHError
from ..core.families import BENIGN_FILL, family_of
from ..core.files.ours import require_ours
from ..core.files.stored import from_any_folder
from ..mitigations.fitting import FittedMethod, Fitter, check_fit_folder, dev_rows, run_folder
from ..mitigations.method import Method
from ..mitigations.registry import parse_method
from ..mitigations.routing import Router
from ..scorers.data.selection import Selection
from ..scorers.guard import GuardInfo, Prediction
from ..scorers.guards.loading import GuardName, load_guard
from ..scorers.guards.options import GuardOptions, lists_guard_options
from ..scorers.guards.plain_cases import require_working
from ..scorers.metrics.intervals import Estimate
from ..scorers.runs.distributed import is_first_process
from ..scorers.runs.recheck import steady_answers
from ..scorers.runs.run_folder import in_dtype_begun
from ..scorers.runs.scoring import describe_failures
from .calibration import Calibration, calibrate, least_recall
from .detector_file import STORED_OPTIONS, DetectorFile, Trial
from .evidence import gather_evidence
from .measuring import measure, over_budget, warnings_of
from .own_documents import release_of_documents
from .reading import as_deployed
from .timing import SecondsByLength, format_duration, sample_documents, seconds_for, time_documents
from .tuning_rows import STAGES, Division, divide

_USUAL_METHODS = ("plain", "chunks:512", "chunks:128", "chunks:32", "chunks:1", "cd:128")
_WIDEST_TIE = 0.05  # of recall; on few needles anything is within error
_SAME_TIME = 1.2  # times that differ by less than this factor are not told apart
_PROBES_FOLDER = "probe"  # in the folder of runs; a probe that does not load the whole guard has a fit of its own
_FOR_VERDICTS = ("spec", "window", "unsafe_labels")  # options that say how to ask a guard


@lists_guard_options
def tune(
    guard: GuardName,
    data: str | Path,
    out: str | Path,
    *,
    false_alarms: float = 0.01,
    documents: str | Path | None = None,
    keep_documents: bool = False,
    methods: str | Sequence[str] | None = None,
    configs: Globs | None = None,
    limit: int | None = None,
    skip_check: bool = False,
    progress: bool = True,
    **guard_options: Unpack[GuardOptions],
) -> DetectorFile:
    """Makes a detector: finds the method and thresholds that catch the most within a budget of false alarms.

    It sets thresholds on Benign-Fill's `dev` needles, from one word up, and measures on the `test` needles. Of methods
    that catch about as much, it takes the fastest. Returns what it saved, which `Detector.load` opens. It saves no
    detector that catches next to nothing or is clearly over the budget, nor any if the guard fails on some rows, which
    the same call then tries again.

    Args:
        guard: A Hub id, a checkpoint folder, a spec file or FILE.py:FUNCTION. In Python, also a function.
        data: A release folder, or a Hub id with an optional @TAG.
        out: The detector's file.
        false_alarms: The share of safe documents that may be flagged, at each length.
        documents: Your own benign text to hide the needles in: a folder of documents or chat logs, or a table with a
            `text` column or conversations.
        keep_documents: Keep the release that is built from your documents, with their text, beside the detector.
        methods: The methods to choose among, in place of the usual six. A probe competes with its recall on sources of
            needles that were left out of its fit.
        configs: Patterns of the Benign-Fill configs to tune on. By default, all.
        limit: Score only this many rows of each config, which are a fair sample.
        skip_check: Go on even if the guard fails on a few plain cases.
        progress: Say how long it will take, and show progress bars.
    """
    if not 0 < false_alarms < 1:
        raise SafetyNIAHError(
            f"The budget of false alarms is {false_alarms}; give a share between 0 and 1, such as 0.01."
        )
    asked = {method.name: method for method in map(parse_method, split_names(methods or _USUAL_METHODS))}
    if routers := [name for name, method in asked.items() if isinstance(method, Router)]:
        raise SafetyNIAHError(f"{routers[0]} mixes margins that no one threshold fits; list its settings instead.")
    candidates = {name: as_deployed(method) for name, method in asked.items()}
    out, work = Path(out), Path(f"{out}.runs")
    require_ours(out.parent, {out.name: DetectorFile.read_file})
    check_fit_folder(work, candidates.values(), STAGES)
    check_fit_folder(work / _PROBES_FOLDER, candidates.values(), STAGES)
    guard_options = in_dtype_begun([*work.glob("*"), *work.glob(f"{_PROBES_FOLDER}/*")], guard, guard_options)
    test = Selection(data, configs or BENIGN_FILL.glob, "test", limit)
    if others := [name for name in test.info.configs if family_of(name) != BENIGN_FILL]:
        raise SafetyNIAHError(f"Tuning is on Benign-Fill alone; leave {others[0]} out of --configs.")

    with ExitStack() as cleanup:
        if documents is not None:
            kept_in = work if keep_documents else None
            data = cleanup.enter_context(release_of_documents(data, test, Path(documents), kept_in, progress=progress))
            test = Selection(data, BENIGN_FILL.glob, "test", limit)
        dev = dev_rows(data, test)
        is_fitted = {name: isinstance(method, FittedMethod) for name, method in candidates.items()}
        divided = {seen: divide(dev, test, false_alarms, is_dev_seen=seen) for seen in set(is_fitted.values())}
        sides = sorted({*dev.sides, *test.sides})
        probes = [name for name, method in asked.items() if not method.ASKS_THE_GUARD]
        others = [name for name in asked if name not in probes]
        options = dict.fromkeys(asked, guard_options)
        fitters: dict[str, Fitter] = {}
        if probes:
            options |= dict.fromkeys(probes, _without_asking(guard_options) if others else guard_options)
            reader = asked[probes[0]].load(guard, sides, **options[probes[0]])
            fitters |= dict.fromkeys(probes, Fitter(reader, dev, work / _PROBES_FOLDER, progress=progress))
        if others:
            whole_guard = load_guard(guard, sides, **guard_options)
            if not skip_check:
                require_working(whole_guard, dev.sides, dev.bare_texts)
            fitters |= dict.fromkeys(others, Fitter(whole_guard, dev, work, progress=progress))

        entrants = {name: _Entrant(name, candidates[name], divided[is_fitted[name]], fitters[name]) for name in asked}
        if progress and is_first_process():
            print(_forecast(list(entrants.values())), file=sys.stderr)
        trials = {name: entrant.run_trial(false_alarms) for name, entrant in entrants.items()}
        while True:  # `choose` raises once every method has a fault
            chosen = choose(trials, false_alarms)
            calibration, fitter, rows = entrants[chosen].calibration, fitters[chosen], entrants[chosen].rows.held_out
            assert calibration
            held_out = measure(rows, fitter.whole_predictions(candidates[chosen], rows), calibration)
            trials[chosen].fault = over_budget(held_out, false_alarms)
            if not trials[chosen].fault:
                break
        loaded = fitter.guard

    on_new_sources = [warning for name, entrant in entrants.items() for warning in entrant.warnings(trials[name])]
    detector = DetectorFile(
        format_version=DetectorFile.FORMAT_VERSION,
        guard=loaded.info,
        source=None if loaded.info.kind == "function" else from_any_folder(str(guard)),
        options=_options_to_store(loaded.info, options[chosen]),
        method=chosen,
        fitted=fitter.fit if is_fitted[chosen] else None,
        thresholds=calibration.thresholds,
        growth=calibration.growth,
        ceiling=calibration.ceiling,
        false_alarms=false_alarms,
        data=dev.info.content_hash,
        on_dev={name: trial.recall.value if trial.recall else None for name, trial in trials.items()},
        trials=trials,
        held_out=held_out,
        warnings=[*warnings_of(held_out, calibration, false_alarms), *on_new_sources],
        answers=steady_answers(loaded, dev.sides),
    )
    if blind := detector.blind_sizes():
        raise _no_method(false_alarms, f"{chosen} catches next to nothing at {min(blind):,} words on held-out rows")
    detector.write_file(out)
    return detector


class _Entrant:
    """One method in the comparison. It is fitted, if it needs that, and timed as soon as it is entered."""

    def __init__(self, name: str, method: Method, rows: Division, fitter: Fitter) -> None:
        self.rows, self._name, self._method, self._fitter = rows, name, method, fitter
        self._new_guard = partial(method.apply, fitter.guard, fitter.learn(method))
        self._without = method.learnt_without(fitter.fit) if isinstance(method, FittedMethod) else {}
        documents = sample_documents(rows.calibration, rows.calibration.full_rows)
        self.seconds: SecondsByLength = time_documents(self._new_guard, documents)
        self.calibration: Calibration | None = None

    def run_trial(self, budget: float) -> Trial:
        """Sets the method's thresholds, and measures it on the rows that they were set on."""
        rows, seconds = self.rows.calibration, fmean(self.seconds.values())
        predictions = self._fitter.whole_predictions(self._method, rows)
        self.calibration = calibrate(gather_evidence(self._new_guard(), rows, predictions), budget)
        if self.calibration is None:
            return Trial(seconds=seconds, fault="leaves too many rows unjudged")
        overall = measure(rows, predictions, self.calibration)[0].rates
        assert overall  # it has no rates only if every row is over the window
        size, recall = self.calibration.weakest_size, self.calibration.weakest_recall
        return Trial(
            recall=overall.strict.unsafe_recall,
            false_alarms=overall.strict.false_alarms,
            recall_on_new_sources=self._recall_on_new_sources(predictions, budget),
            seconds=seconds,
            fault=f"catches {recall:.1%} at {size:,} words" if recall < least_recall(budget) else None,
        )

    def warnings(self, trial: Trial) -> list[str]:
        """Says how a method that learns from needles does on new kinds of them, and which it could not be tried on."""
        warnings = []
        if recall := trial.recall_on_new_sources:
            warnings.append(
                f"On sources of needles that were left out of its fit, {self._name} catches {recall.value:.1%} "
                f"({recall.low:.0%} to {recall.high:.0%}). That is the recall by which it was compared."
            )
        if known := ", ".join(source for source, learnt in self._without.items() if learnt is None):
            warnings.append(
                f"{self._name} could not be fitted without {known}, so on new kinds of harm it may catch far less."
            )
        return warnings

    def _recall_on_new_sources(self, predictions: Mapping[str, Prediction], budget: float) -> Estimate | None:
        """Measures recall within the budget when each row is judged by a fit that never saw its needle's source."""
        rows = self.rows.calibration
        unseen: dict[str, Prediction] = {}
        for number, (source, learnt) in enumerate(self._without.items()):
            of_source = copy.copy(rows)
            of_source.rows = [row for row in rows.rows if row["source"] == source]
            if learnt and of_source.rows:
                out = run_folder(self._fitter.folder, f"without-source-{number}", self._method)
                run = self._method.score(self._fitter.guard, of_source, out, learnt, progress=self._fitter.progress)
                if failures := describe_failures(run.results):
                    raise SafetyNIAHError(failures)
                unseen |= run.predictions
        if not unseen:
            return None
        predictions = {**predictions, **unseen}
        calibration = calibrate(gather_evidence(self._new_guard(), rows, predictions), budget)
        rates = measure(rows, predictions, calibration)[0].rates if calibration else None
        return rates.strict.unsafe_recall if rates else None


def _without_asking(options: GuardOptions) -> GuardOptions:
    """Returns the options without those that only the methods which ask the guard have a use for."""
    return cast(GuardOptions, {name: value for name, value in options.items() if name not in _FOR_VERDICTS})


def _forecast(entrants: Sequence[_Entrant]) -> str:
    """Says how long scoring will take, if the slowest method wins."""
    seconds = sum(seconds_for(entrant.rows.calibration.rows, entrant.seconds) for entrant in entrants)
    seconds += max(seconds_for(entrant.rows.held_out.rows, entrant.seconds) for entrant in entrants)
    return (
        f"Tuning will take about {format_duration(seconds)} in one process, or less where rows share text or were "
        "scored before. Fewer --methods or --configs make it shorter."
    )


def choose(trials: Mapping[str, Trial], budget: float) -> str:
    """Names the fastest of the methods whose recall is within the error of the best one's.

    A probe looks best on the sources that it was fitted on, so its recall on new ones counts.
    """
    recalls = {
        name: trial.recall_on_new_sources or trial.recall
        for name, trial in trials.items()
        if trial.recall and not trial.fault
    }
    if not recalls:
        nearest = max(trials, key=lambda name: recall.value if (recall := trials[name].recall) else -math.inf)
        raise _no_method(budget, f"the best, {nearest}, {trials[nearest].fault}")
    best = max(recalls.values(), key=lambda recall: recall.value)
    tied = [name for name, recall in recalls.items() if recall.value >= max(best.low, best.value - _WIDEST_TIE)]
    least_time = min(trials[name].seconds for name in tied)
    fastest = [name for name in tied if trials[name].seconds <= _SAME_TIME * least_time]
    return max(fastest, key=lambda name: recalls[name].value)


def _no_method(budget: float, cause: str) -> SafetyNIAHError:
    return SafetyNIAHError(
        f"No method meets a budget of {budget:.2%} false alarms: within it, {cause}; "
        "raise --false-alarms, try other --methods, or choose another guard."
    )


def _options_to_store(guard: GuardInfo, given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options that load the same guard again, from any folder and whatever the defaults are then."""
    options = {name: value for name, value in given.items() if name in STORED_OPTIONS and value}
    if "spec" in options:
        options["spec"] = from_any_folder(options["spec"])
    if guard.kind in ("generative", "classifier"):
        if not guard.is_local:
            options["revision"] = guard.revision.split(",")[0]
        if guard.device != "server":
            options["dtype"] = guard.dtype
    return options
