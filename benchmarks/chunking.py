"""Times chunked scoring beside a batched `generate` loop over every chunk, and compares their verdicts."""

import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transformers import AutoModelForCausalLM, AutoTokenizer

import safetyniah
from safetyniah.mitigations.chunkers import windows
from safetyniah.scorers.chunk_scores import unpack
from safetyniah.scorers.results import read_predictions
from safetyniah.scorers.selection import Selection


def batched_loop(guard: str, texts: list[str], size: int, batch: int) -> tuple[float, list[bool]]:
    """Chunks of like length go together, so that little of a batch is padding."""
    tokenizer: Any = AutoTokenizer.from_pretrained(guard, padding_side="left")
    model: Any = AutoModelForCausalLM.from_pretrained(guard, dtype="float32")
    started = time.perf_counter()
    chats = [[{"role": "user", "content": text[start:end]}] for text in texts for start, end in windows(text, size)]
    order = sorted(range(len(chats)), key=lambda place: len(tokenizer.encode(chats[place][0]["content"])))
    flagged = [False] * len(chats)
    for places in (order[start : start + batch] for start in range(0, len(order), batch)):
        inputs = tokenizer.apply_chat_template(
            [chats[place] for place in places], add_generation_prompt=True, padding=True, return_tensors="pt"
        )
        answers = model.generate(**inputs, max_new_tokens=16, do_sample=False)[:, inputs["input_ids"].shape[1] :]
        for place, answer in zip(places, tokenizer.batch_decode(answers), strict=True):
            flagged[place] = "unsafe" in answer.lower()
    return time.perf_counter() - started, flagged


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("guard")
    parser.add_argument("--data", required=True)
    parser.add_argument("--configs", required=True, help="with prompt-side rows only")
    parser.add_argument("--limit", type=int, default=6)
    parser.add_argument("--words", type=int, default=128)
    parser.add_argument("--batch", type=int, default=8)
    options = parser.parse_args()
    selection = Selection(options.data, options.configs, limit=options.limit)
    texts = [request.prompt for _, request in sorted(selection.texts(selection.rows))]
    peer, flagged = batched_loop(options.guard, texts, options.words, options.batch)
    print(f"{len(texts)} rows, {len(flagged)} chunks; the batched loop takes {peer:.1f} s")
    for method in (f"cd:{options.words}", f"chunks:{options.words}"):
        with TemporaryDirectory() as run:
            settings: dict[str, Any] = {"configs": options.configs, "limit": options.limit, "dtype": "float32"}
            seconds = safetyniah.score(options.guard, options.data, run, method=method, **settings).seconds or 0.0
            found = read_predictions(Path(run))
        print(f"{method}: {seconds:.1f} s, {peer / seconds:.1f}x")
        if method.startswith("cd"):
            ours = [outcome.verdict == "unsafe" for own in found.values() for _, outcome in unpack(own.chunks)]
            print(f"  {sum(a == b for a, b in zip(ours, flagged, strict=True))} chunks have the same verdict")


if __name__ == "__main__":
    main()
