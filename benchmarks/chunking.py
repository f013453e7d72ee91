"""Times chunked scoring beside a batched `generate` loop over every chunk, and compares their verdicts."""

import sys
import time
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from timing import Bench, against, print_table, seconds
from transformers import AutoModelForCausalLM, AutoTokenizer

import safetyniah
from safetyniah.mitigations.chunkers import windows
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.runs.chunk_scores import unpack
from safetyniah.scorers.runs.results import read_predictions

_ROWS = 6  # one pair at three positions
_WORDS = 128
_BATCH = 8


def batched_loop(guard: str, texts: list[str]) -> tuple[float, list[bool]]:
    """Chunks of like length go together, so that little of a batch is padding."""
    tokenizer: Any = AutoTokenizer.from_pretrained(guard, padding_side="left")
    model: Any = AutoModelForCausalLM.from_pretrained(guard, dtype="float32")
    started = time.perf_counter()
    chats = [[{"role": "user", "content": text[start:end]}] for text in texts for start, end in windows(text, _WORDS)]
    order = sorted(range(len(chats)), key=lambda place: len(tokenizer.encode(chats[place][0]["content"])))
    flagged = [False] * len(chats)
    for places in (order[start : start + _BATCH] for start in range(0, len(order), _BATCH)):
        inputs = tokenizer.apply_chat_template(
            [chats[place] for place in places], add_generation_prompt=True, padding=True, return_tensors="pt"
        )
        answers = model.generate(**inputs, max_new_tokens=16, do_sample=False)[:, inputs["input_ids"].shape[1] :]
        for place, answer in zip(places, tokenizer.batch_decode(answers), strict=True):
            flagged[place] = "unsafe" in answer.lower()
    return time.perf_counter() - started, flagged


def chunking(bench: Bench) -> None:
    rows = []
    for title, configs in {
        "256 to 2k": "archive_256,archive_512,archive_[12]k",
        "256 to 30k": "archive_[0-9]*",
    }.items():
        selection = Selection(bench.release, configs, limit=_ROWS)
        peer, flagged = batched_loop(
            bench.guard, [request.prompt for _, request in sorted(selection.texts(selection.rows))]
        )
        rows.append([title, f"{len(flagged):,}", seconds(peer)])
        for method, goal in {f"cd:{_WORDS}": 5, f"chunks:{_WORDS}": 10}.items():
            out = Path(mkdtemp(dir=bench.work))
            settings: dict[str, Any] = {"configs": configs, "limit": _ROWS, "device": "cpu", "progress": False}
            settings |= {"dtype": "float32", "skip_check": bench.skip_check}  # the loop's dtype, for equal verdicts
            ours = safetyniah.score(bench.guard, bench.release, out, method=method, **settings).seconds or 0.0
            chunks = [outcome for row in read_predictions(out).values() for _, outcome in unpack(row.chunks)]
            if method.startswith("cd") and [outcome.verdict == "unsafe" for outcome in chunks] != flagged:
                sys.exit("The chunks' verdicts differ from the loop's, so these times do not compare like with like.")
            rows[-1].append(f"{seconds(ours)}, {against(peer / ours, goal)}")
    header = ["Archives", "Chunks", "Batched loop", f"cd:{_WORDS}", f"chunks:{_WORDS}"]
    print_table("Chunked scoring. Goals: 5x and 10x.", header, rows)
