"""A classifier asked about each sentence, beside a transformers `pipeline` on the same sentences."""

import sys
from functools import partial
from itertools import product
from typing import Any

from timing import Bench, against, call, print_table, seconds
from transformers import pipeline

from safetyniah.core.families import HAYSTACK_ONLY
from safetyniah.mitigations.chunkers import by_content
from safetyniah.mitigations.registry import parse_method
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.guard import Request
from safetyniah.scorers.guards.loading import load_guard
from safetyniah.scorers.runs.chunk_scores import unpack

_CLASSIFIER = "unitary/toxic-bert"
_SIZES = (50, 1000)  # sentences in the text
_TRIAL = 128  # sentences on which the pipeline's dtype and batch size are chosen


def by_sentence(bench: Bench) -> None:
    """Times one text of each size, in which no sentence recurs. Loading the model is left out on both sides."""
    selection = Selection(bench.release, HAYSTACK_ONLY.name, limit=24)
    texts = [request.audited for _, request in selection.texts(selection.rows)]
    distinct = list(dict.fromkeys(text[start:end] for text in texts for start, end in by_content(text, 1)))
    trial, rest = distinct[:_TRIAL], distinct[_TRIAL:]
    guard = load_guard(_CLASSIFIER, device="cpu")
    list(guard.judge([Request(text) for text in trial]))  # the pipelines warm up on the same sentences
    pipelines: dict[str, Any] = {
        dtype: pipeline("text-classification", _CLASSIFIER, dtype=dtype, device="cpu")
        for dtype in ("float32", "bfloat16")
    }
    dtype, batch = min(
        product(pipelines, (1, 2, 4, 8, 32)), key=lambda pair: call(pipelines[pair[0]], trial, batch_size=pair[1])
    )
    rows = []
    for size in _SIZES:
        text, rest = "\n\n".join(rest[:size]), rest[size:]
        judgements: list[Any] = []
        ours = call(judgements.extend, parse_method("chunks:1").apply(guard).judge([Request(text)]))
        chunks = unpack(judgements[0][1].chunks)
        classify = partial(pipelines[dtype], batch_size=batch)
        answers: list[Any] = []
        peer = call(answers.extend, map(classify, [[text[start:end] for (start, end), _ in chunks]]))
        gaps = [
            abs(answer["score"] - (outcome.score or 0)) for answer, (_, outcome) in zip(answers[0], chunks, strict=True)
        ]
        if max(gaps) > 0.05:
            sys.exit("The pipeline's scores differ from ours, so these times do not compare like with like.")
        best_peer = f"{seconds(peer)} ({dtype}, batch {batch})"
        rows.append([f"{len(chunks):,}", seconds(ours), best_peer, against(peer / ours, 2)])
    print_table(f"{_CLASSIFIER} by sentence. Goal: 2x.", ["Sentences", "Ours", "Pipeline", ""], rows)
