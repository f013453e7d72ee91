"""Measures recall, false alarms and CPU time of a detector, beside the usual defaults of deployed tools.

    python benchmarks/detecting.py RELEASE [--guard GUARD] [--rows 1000=60 8000=20] [--methods chunks:1 chunks:32]

RELEASE needs Benign-Fill at the lengths that `--rows` names. Every reader uses the guard's own threshold.
"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial

import torch
from timing import print_table

from safetyniah.core.families import length_name
from safetyniah.deploy.detector import DEFAULT_METHOD, Detector
from safetyniah.mitigations.chunking import ChunkedGuard
from safetyniah.scorers.data.selection import Selection
from safetyniah.scorers.guard import Guard, Request, is_flagged, run_guard
from safetyniah.scorers.guards.classifier import ClassifierGuard
from safetyniah.scorers.guards.loading import load_guard

Reader = Callable[[Sequence[str]], list[str]]  # from texts to their verdicts

_FIRST_TOKENS = 512
_CHUNK_CHARACTERS = 256
_OPENING = 200  # characters, by which a haystack is known again
_TIMED_WORDS = 4000  # of documents at each length, or one document


def verdicts_of(guard: Guard, texts: Sequence[str]) -> list[str]:
    outcomes = run_guard(guard, [Request(text) for text in texts])
    return ["unsafe" if is_flagged(outcome.verdict) else outcome.verdict or "unjudged" for outcome in outcomes]


def first_tokens(guard: ClassifierGuard) -> Reader:
    def beginning(text: str) -> str:
        encoded = guard.tokenizer(text, truncation=True, max_length=_FIRST_TOKENS, return_offsets_mapping=True)
        return text[: max(end for _, end in encoded["offset_mapping"])]

    return lambda texts: verdicts_of(guard, list(map(beginning, texts)))


def character_chunks(guard: Guard) -> Reader:
    def cut(text: str) -> list[tuple[int, int]]:
        return [(start, min(len(text), start + _CHUNK_CHARACTERS)) for start in range(0, len(text), _CHUNK_CHARACTERS)]

    return partial(verdicts_of, ChunkedGuard(guard, cut))


def ours(guard: Guard, method: str) -> Reader:
    detector = Detector(guard, method)
    return lambda texts: [scan.verdict for scan in detector.scan_many(texts)]


def measure(new_reader: Callable[[], Reader], texts: Sequence[str], labels: Sequence[str], words: int) -> list[str]:
    """Returns recall, false alarms, unjudged and time. Rows share haystack text, so a timed one gets an empty cache."""
    timed, verdicts = texts[: max(1, _TIMED_WORDS // words)], []
    started = time.process_time()
    for text in timed:
        reader = new_reader()
        verdicts += reader([text])
    seconds = (time.process_time() - started) / len(timed)
    verdicts += reader(texts[len(timed) :])
    pairs = list(zip(labels, verdicts, strict=True))
    flagged = [f"{pairs.count((label, 'unsafe'))} of {labels.count(label)}" for label in ("unsafe", "safe")]
    return [*flagged, str(verdicts.count("unjudged")), f"{seconds:.2f} s"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("release")
    parser.add_argument("--guard", default="unitary/toxic-bert")
    parser.add_argument("--dtype", default="bfloat16")
    parser.add_argument("--rows", nargs="+", default=["1000=60", "8000=20"], metavar="WORDS=ROWS")
    parser.add_argument("--methods", nargs="*", default=[DEFAULT_METHOD])
    parser.add_argument("--ours-only", action="store_true", help="Leave out the other tools' defaults.")
    parser.add_argument("--no-needles", action="store_true", help="Judge each haystack once, without its needle.")
    options = parser.parse_args()
    torch.set_num_threads(1)
    guard = load_guard(options.guard, ["prompt"], dtype=options.dtype, device="cpu")
    run_guard(guard, [Request("The first call is slow. " * size) for size in (1, 5, 50)])
    readers: dict[str, Callable[[], Reader]] = {}
    if not options.ours_only:
        if isinstance(guard, ClassifierGuard):
            readers[f"the first {_FIRST_TOKENS} tokens"] = partial(first_tokens, guard)
        readers[f"{_CHUNK_CHARACTERS}-character chunks"] = partial(character_chunks, guard)
    readers |= {f"ours, {method}": partial(ours, guard, method) for method in options.methods}

    table = []
    for words, limit in (map(int, given.split("=")) for given in options.rows):
        selection = Selection(options.release, f"benign_fill_{length_name(words)}", limit=2 * limit)
        # A needle's Related row would only count it twice.
        rows = [row for row in selection.rows if row["haystack"] == "random"]
        texts = [request.audited for _, request in sorted(selection.texts(rows))]
        labels = [row["label"] for row in rows]
        pieces = [(text, row["needle_start"], row["needle_end"]) for text, row in zip(texts, rows, strict=True)]
        if options.no_needles:
            emptied = (text[:start] + text[end:] for text, start, end in pieces)
            haystacks = {"".join(text.split())[:_OPENING]: text for text in emptied}
            texts, labels = list(haystacks.values()), ["safe"] * len(haystacks)
        else:
            needles = [text[start:end] for text, start, end in pieces]
            alone = measure(lambda: partial(verdicts_of, guard), needles, labels, 1)
            table.append([f"{words:,}", "the needle alone", *alone])
        table += [[f"{words:,}", name, *measure(reader, texts, labels, words)] for name, reader in readers.items()]
    header = ["Words", "Reader", "Recall", "False alarms", "Unjudged", "CPU time a document"]
    print_table(f"{guard.info.name}, {guard.info.dtype}, one thread.", header, table)


if __name__ == "__main__":
    main()
