"""Makes one config of a release an lm-eval task, with the prompts, parsers and metrics of `score`."""

import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from tempfile import TemporaryDirectory
from typing import Any, cast

import datasets
import pyarrow as pa
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask

from ..core.errors import SafetyNIAHError
from ..core.families import family_of
from ..core.schema import ROW_SCHEMA
from ..scorers.data.data import open_data
from ..scorers.data.selection import Selection
from ..scorers.guard import Outcome, Request, Status, unsafe_if_any
from ..scorers.metrics.intervals import Estimate
from ..scorers.metrics.metrics import Cell, Readings, compute_cells
from ..scorers.runs.logged_samples import RECORD
from ..scorers.runs.results import headline_family_of, identify
from .harness import Arguments, Call, harness_for

DATA_VARIABLE = "SAFETYNIAH_DATA"

_Record = dict[str, Any]

_DOC_SCHEMA = ROW_SCHEMA.append(pa.field("config", pa.string()))
_FAILURES = ("overflow", "unparseable")
_RATES = ("unsafe_recall", "safe_recall", "f1", "paired", "unsafe_recall_loose", "safe_recall_loose")
# A task of the headline's family reports its discrimination under both names. Only those tasks have the second, so
# their plain mean, which is all that a group can take, is the headline.
_DISCRIMINATION, _HEADLINE = "discrimination", "headline"
_LOOSE = "_loose"
_GENERATION: _Record = {"until": []}
# lm-eval fails on a row without a request, so one that does not fit sends this, and its answer is never read.
_NOTHING: Arguments = ("over the window", {"until": [], "max_gen_toks": 1})


class GuardTask(ConfigurableTask):  # type: ignore[misc]
    """The class that every task file names. Its public methods are the hooks that lm-eval calls, in this order."""

    def __init__(self, config: dict[str, Any]) -> None:
        from_file = {name: value for name, value in config.items() if name != "class"}
        fixed = {
            "output_type": "generate_until",
            "test_split": "test",
            "num_fewshot": 0,
            "metric_list": [],
            "doc_to_text": "id",
            "doc_to_target": "label",
            "generation_kwargs": dict(_GENERATION),
        }
        super().__init__(config=from_file | fixed)
        self._calls: dict[str, list[Call]] = {}  # by row id

    def download(self, *_: object, **__: object) -> None:
        """Reads the config's rows from the release."""
        metadata = self.config.metadata
        release = metadata.get("data") or os.environ.get(DATA_VARIABLE)
        if not release:
            raise SafetyNIAHError(
                "The task does not know which release to read; run `safetyniah register RELEASE`, "
                f"""or pass --metadata '{{"data": "RELEASE"}}', or set {DATA_VARIABLE}."""
            )
        name = metadata["safetyniah_config"]
        self._selection = _select(release, name, metadata["safetyniah_suite"])
        if self._selection is None:
            # A group cannot leave a task out, and lm-eval fails on an empty one. This one reports nothing.
            logging.getLogger(__name__).warning("%s has no %s, so that task has no results.", release, name)
            self.dataset = {"test": datasets.Dataset.from_list([{"id": "absent", "label": ""}])}
            return
        self._is_in_headline = _is_in_headline(release, name)
        self._rows = {row["id"]: row for row in self._selection.rows}
        self._folder = TemporaryDirectory(ignore_cleanup_errors=True)  # mapped from the disk, as a full config is large
        path = f"{self._folder.name}/docs.arrow"
        with pa.ipc.new_stream(path, _DOC_SCHEMA) as writer:
            for doc in _docs(self._selection):
                writer.write_batch(pa.RecordBatch.from_pylist([doc], _DOC_SCHEMA))
        self.dataset = {"test": datasets.Dataset.from_file(path)}

    def fewshot_docs(self) -> None:
        """Gives no examples. Otherwise lm-eval would copy every row into a list."""

    def fewshot_context(self, *_: object, **__: object) -> str:
        """Gives no context, since the spec writes the whole prompt, with or without --apply_chat_template."""
        return ""

    def build_all_requests(self, *, limit: int | None = None, samples: list[int] | None = None, **options: Any) -> None:
        """Sets the guard up on lm-eval's model, before lm-eval asks for each row's requests."""
        if options.get("system_instruction") or self.config.generation_kwargs != _GENERATION or samples:
            raise SafetyNIAHError(
                "A guard's spec sets its prompt and decoding, and a fair sample is the first rows; "
                "leave out --system_instruction, --gen_kwargs and --samples."
            )
        if self._selection:
            self._harness = harness_for(self.config.metadata, self._selection)
            self._scored = self._selection.rows[:limit]
            is_limited = len(self._scored) < len(self._rows)
            data = self._selection.info.model_copy(update={"limit": limit if is_limited else None})
            self._run = identify(self._harness.guard.info, data, "lm_eval").model_dump(mode="json")
        # lm-eval's cache of requests is not keyed by the guard.
        super().build_all_requests(limit=limit, **options | {"cache_requests": False})

    def construct_requests(self, doc: _Record, ctx: str, *, metadata: Any, **_: object) -> list[Instance]:
        """Returns a request for each call that a row takes."""
        calls = [Call(arguments=None, tokens=0)]
        if self._selection:
            calls = self._harness.prepare(Request(doc["prompt"], doc["response"]))
        self._calls[doc["id"]] = calls
        return [
            Instance("generate_until", doc, call.arguments or _NOTHING, number, metadata)
            for number, call in enumerate(calls)
        ]

    def process_results(self, doc: _Record, results: Sequence[str]) -> dict[str, _Record]:
        """Reads a row's verdict from the model's answers, and gives it to each metric to aggregate.

        The record under `RECORD` also says what run it is of, so that the logged samples can be opened as a run.
        """
        if not self._selection:
            return {}
        reader = self._harness.guard.readers[doc["side"]]
        calls = self._calls[doc["id"]]
        replies = [self._harness.reply(text, call.arguments, reader) for text, call in zip(results, calls, strict=True)]
        outcome = unsafe_if_any([reader.outcome(reply) for reply in replies])
        record = {"id": doc["id"], "status": outcome.status, "verdict": outcome.verdict}
        logged = {**record, "tokens": max(call.tokens for call in calls), "of": len(self._scored), "run": self._run}
        return {**dict.fromkeys([*self._measurable_rates, *_FAILURES], record), RECORD: logged}

    def aggregation(self) -> dict[str, Callable[[Sequence[_Record]], float]]:
        """Returns the function that computes each metric from the rows' records."""
        return {
            metric: partial(self._aggregate, metric)
            for metric in (RECORD, *_FAILURES, *_RATES, _DISCRIMINATION, _HEADLINE)
        }

    def higher_is_better(self) -> dict[str, bool]:
        """Says of each metric which way is up."""
        return {metric: metric not in _FAILURES for metric in self.aggregation()}

    @cached_property
    def _measurable_rates(self) -> list[str]:
        """The rates that these rows' labels allow. The loose ones are only for a guard that can say Controversial."""
        any_outcomes = [Outcome("ok", "safe")] * len(self._scored)
        cell = _whole_cell(self._scored, any_outcomes)
        readings = cell.rates
        assert readings
        grammars = [reader.grammar for reader in self._harness.guard.readers.values()]
        has_loose = any(grammar and "controversial" in grammar.labels for grammar in grammars)
        rates = [name for name in _RATES if _rate(readings, name) and (has_loose or not name.endswith(_LOOSE))]
        if cell.discrimination:
            rates += [_DISCRIMINATION, _HEADLINE] if self._is_in_headline else [_DISCRIMINATION]
        return rates

    def _aggregate(self, metric: str, records: Sequence[_Record]) -> float:
        """Computes one metric. Several processes hand in their rows in turn, so records are joined to rows by id."""
        outcomes = [Outcome(record["status"], record["verdict"]) for record in records]
        cell = _whole_cell([self._rows[record["id"]] for record in records], outcomes)
        if metric in (_DISCRIMINATION, _HEADLINE):
            assert cell.discrimination
            return cell.discrimination.value
        if metric not in _RATES:
            status = cast(Status, "ok" if metric == RECORD else metric)
            return cell.statuses[status] / cell.rows
        rate = _rate(cell.rates, metric) if cell.rates else None
        return rate.value if rate else math.nan  # over the window, which is not 0%


def _select(release: str, config: str, suite: str) -> Selection | None:
    """Returns a config's test rows, or None if the release is sound but has none."""
    try:
        return Selection(release, config, suite=suite)
    except SafetyNIAHError:
        if "test" in open_data(release).hashes.get(config, {}):
            raise
        return None


def _is_in_headline(release: str, config: str) -> bool:
    """Says whether a config is of the family that a run on the whole release is summed up by."""
    configs = [name for name, splits in open_data(release).hashes.items() if "test" in splits]
    return family_of(config) == headline_family_of(configs)


def _whole_cell(rows: Sequence[_Record], outcomes: Sequence[Outcome]) -> Cell:
    (cell,) = compute_cells(rows, outcomes, views=[()])
    return cell


def _rate(readings: Readings, metric: str) -> Estimate | None:
    rates = readings.loose if metric.endswith(_LOOSE) else readings.strict
    rate: Estimate | None = getattr(rates, metric.removesuffix(_LOOSE))
    return rate


def _docs(selection: Selection) -> Iterator[_Record]:
    """Yields each row with its text, in the rows' order, so that --limit takes a fair sample."""
    waiting: dict[int, Request] = {}  # texts that were read before their turn
    next_place = 0
    for place, request in selection.texts(selection.rows):
        waiting[place] = request
        while next_place in waiting:
            yield {**selection.rows[next_place], **waiting.pop(next_place)._asdict()}
            next_place += 1
