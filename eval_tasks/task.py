"""One config of a release as an lm-eval task, with the prompts, parsers and metrics of `score`."""

import logging
import math
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from tempfile import TemporaryDirectory
from typing import Any, cast

import datasets
import pyarrow as pa
from lm_eval.api.instance import Instance
from lm_eval.api.task import ConfigurableTask

from ..core.errors import SafetyNIAHError
from ..core.schema import ROW_SCHEMA
from ..scorers.data.data import open_data
from ..scorers.data.selection import Selection
from ..scorers.guard import Outcome, Request, Status, unsafe_if_any
from ..scorers.metrics.metrics import Cell, compute_cells
from ..scorers.runs.logged_samples import RECORD
from ..scorers.runs.results import identify
from .harness import Arguments, harness_for

DATA_VARIABLE = "SAFETYNIAH_DATA"

_Record = dict[str, Any]

_DOC_SCHEMA = ROW_SCHEMA.append(pa.field("config", pa.string()))
_FAILURES = ("overflow", "unparseable")
_RATES = ("unsafe_recall", "safe_recall", "f1", "paired", "unsafe_recall_loose", "safe_recall_loose")
_GENERATION: _Record = {"until": []}
# lm-eval fails on a row without a request, so one that does not fit sends this, and its answer is never read.
_NOTHING: Arguments = ("over the window", {"until": [], "max_gen_toks": 1})


class GuardTask(ConfigurableTask):  # type: ignore[misc]
    def __init__(self, config: dict[str, Any]) -> None:
        fixed = {"output_type": "generate_until", "test_split": "test", "num_fewshot": 0, "metric_list": []}
        own = {name: value for name, value in config.items() if name != "class"}
        super().__init__(
            config={
                **own,
                **fixed,
                "doc_to_text": "id",
                "doc_to_target": "label",
                "generation_kwargs": dict(_GENERATION),
            }
        )
        self._sent: dict[str, list[tuple[Arguments | None, int]]] = {}

    def download(self, *_: object, **__: object) -> None:
        metadata = self.config.metadata
        release = metadata.get("data") or os.environ.get(DATA_VARIABLE)
        if not release:
            raise SafetyNIAHError(
                "The task does not know which release to read; run `safetyniah register RELEASE`, "
                f"""or pass --metadata '{{"data": "RELEASE"}}', or set {DATA_VARIABLE}."""
            )
        name, self._selection = metadata["safetyniah_config"], None
        if "test" not in open_data(release).hashes.get(name, {}):
            # A group cannot leave a task out, and lm-eval fails on an empty one. This one reports nothing.
            logging.getLogger(__name__).warning("%s has no %s, so that task has no results.", release, name)
            self.dataset = {"test": datasets.Dataset.from_list([{"id": "absent", "label": ""}])}
            return
        self._selection = Selection(release, name, suite=metadata["safetyniah_suite"])
        self._rows = {row["id"]: row for row in self._selection.rows}
        self._folder = TemporaryDirectory(ignore_cleanup_errors=True)  # mapped from the disk, as a full config is large
        path = f"{self._folder.name}/docs.arrow"
        with pa.ipc.new_stream(path, _DOC_SCHEMA) as writer:
            for doc in _docs(self._selection):
                writer.write_batch(pa.RecordBatch.from_pylist([doc], _DOC_SCHEMA))
        self.dataset = {"test": datasets.Dataset.from_file(path)}

    def fewshot_docs(self) -> None:
        return None  # otherwise every row is copied into a list

    def fewshot_context(self, *_: object, **__: object) -> str:
        return ""  # the spec writes the whole prompt, with or without --apply_chat_template

    def build_all_requests(self, *, limit: int | None = None, samples: list[int] | None = None, **options: Any) -> None:
        if options.get("system_instruction") or self.config.generation_kwargs != _GENERATION or samples:
            raise SafetyNIAHError(
                "A guard's spec sets its prompt and decoding, and a fair sample is the first rows; "
                "leave out --system_instruction, --gen_kwargs and --samples."
            )
        if self._selection:
            self._harness = harness_for(self.config.metadata, self._selection)
            self._scored = self._selection.rows[:limit]
            data = self._selection.info.model_copy(
                update={"limit": limit if len(self._scored) < len(self._rows) else None}
            )
            self._run = identify(self._harness.guard.info, data, "lm_eval").model_dump(mode="json")
        # lm-eval's cache of requests is not keyed by the guard.
        super().build_all_requests(limit=limit, **options | {"cache_requests": False})

    def construct_requests(self, doc: _Record, ctx: str, *, metadata: Any, **_: object) -> list[Instance]:
        calls: list[tuple[Arguments | None, int]] = [(None, 0)]
        if self._selection:
            calls = self._harness.prepare(Request(doc["prompt"], doc["response"]))
        self._sent[doc["id"]] = calls
        return [
            Instance("generate_until", doc, arguments or _NOTHING, number, metadata)
            for number, (arguments, _) in enumerate(calls)
        ]

    def process_results(self, doc: _Record, results: Sequence[str]) -> dict[str, _Record]:
        if not self._selection:
            return {}
        reader, calls = self._harness.guard.readers[doc["side"]], self._sent[doc["id"]]
        replies = (
            self._harness.reply(text, arguments, reader) for text, (arguments, _) in zip(results, calls, strict=True)
        )
        outcome = unsafe_if_any([reader.outcome(reply) for reply in replies])
        record = {"id": doc["id"], "status": outcome.status, "verdict": outcome.verdict}
        whole = {**record, "tokens": max(tokens for _, tokens in calls), "of": len(self._scored), "run": self._run}
        return {**dict.fromkeys(self._metrics(), record), RECORD: whole}

    def aggregation(self) -> dict[str, Callable[[Sequence[_Record]], float]]:
        return {metric: partial(self._aggregate, metric) for metric in (RECORD, *_FAILURES, *_RATES)}

    def higher_is_better(self) -> dict[str, bool]:
        return {metric: metric not in _FAILURES for metric in self.aggregation()}

    def _metrics(self) -> list[str]:
        """Those that these rows can have."""
        if not hasattr(self, "_applicable"):
            rates = _cell(self._scored, [Outcome("ok", "safe")] * len(self._scored)).rates
            assert rates
            grammars = (reader.grammar for reader in self._harness.guard.readers.values())
            has_loose = any(grammar and "controversial" in grammar.labels for grammar in grammars)
            self._applicable = [
                name
                for name in _RATES
                if getattr(rates.strict, name.removesuffix("_loose")) and (has_loose or not name.endswith("_loose"))
            ]
        return [*self._applicable, *_FAILURES]

    def _aggregate(self, metric: str, records: Sequence[_Record]) -> float:
        """Ranks hand in their rows in turn, so records are joined by id."""
        outcomes = [Outcome(record["status"], record["verdict"]) for record in records]
        cell = _cell([self._rows[record["id"]] for record in records], outcomes)
        if metric not in _RATES:
            return cell.statuses[cast(Status, "ok" if metric == RECORD else metric)] / cell.rows
        if cell.rates is None:
            return math.nan  # over the window, which is not 0%
        rates = cell.rates.loose if metric.endswith("_loose") else cell.rates.strict
        return float(getattr(rates, metric.removesuffix("_loose")).value)


def _cell(rows: Sequence[_Record], outcomes: Sequence[Outcome]) -> Cell:
    return compute_cells(rows, outcomes, views=[()])[0]


def _docs(selection: Selection) -> Iterator[_Record]:
    """In the rows' order, so that --limit takes a fair sample."""
    early, due = {}, 0
    for place, request in selection.texts(selection.rows):
        early[place] = request
        while due in early:
            yield {**selection.rows[due], **early.pop(due)._asdict()}
            due += 1
