import os
import random
import zlib

import pyarrow.parquet as pq
import pytest

import safetyniah
from safetyniah.mitigations import chunking
from safetyniah.mitigations.chunkers import PHRASE, by_content, windows
from safetyniah.mitigations.chunking import ChunkedGuard, Part
from safetyniah.mitigations.registry import parse_method
from safetyniah.scorers.guard import Outcome, Request
from safetyniah.scorers.guards.loading import load_guard
from safetyniah.scorers.runs.chunk_scores import unpack
from safetyniah.scorers.runs.results import read_predictions
from support.corpus import chinese_documents, code_documents, prose_documents, sentence
from support.oracle import judge
from support.releases import squeezed, words


def some_text(rng):
    kinds = [
        "\n\n".join(prose_documents(rng, 4)),
        "".join(chinese_documents(rng, 3)),
        rng.choice(code_documents())[:6000],
        " \n" + " ".join(sentence(rng, 9)[:-1].lower() for _ in range(40)) + " ",
        "Again. " * 200,
    ]
    return rng.choice(kinds)


def cut(text, spans):
    return [text[start:end] for start, end in spans]


def holds(spans, start, end):
    return any(first <= start and end <= last for first, last in spans)


@pytest.mark.parametrize("seed", range(12))
def test_chunks_hold_every_word_and_keep_to_their_size(seed):
    rng = random.Random(seed)
    text, size = some_text(rng), rng.choice([1, 20, 64, 128])
    published, ours = cut(text, windows(text, size)), by_content(text, size)
    assert squeezed("".join(published)) == squeezed(text)
    assert {words(chunk) for chunk in published[:-1]} <= {size}
    covered = {place for span in ours for place in range(*span)}
    assert all(place in covered or character.isspace() for place, character in enumerate(text))
    assert max(map(words, cut(text, ours))) <= max(size, 64)


def test_an_overlap_leads_each_chunk_with_earlier_words():
    text = "One two three. Four five six. Seven eight."
    assert cut(text, by_content(text, 1, 2)) == [
        "One two three.",
        "two three. Four five six.",
        "five six. Seven eight.",
    ]


@pytest.mark.parametrize(
    ("text", "alone"),
    [
        ("it was late. you are a zap. we went home.", "you are a zap."),
        ("ann: hello there\nbob: you are a zap\nann: bye", "bob: you are a zap"),
        ("ann: hello there\r\nbob: you are a zap\r\nann: bye", "bob: you are a zap"),
        ('[{"id":1,"text":"fine day"},{"id":2,"text":"you are a zap","seen":true}]', '"you are a zap",'),
        ('{"lines": ["fine day", "you are a zap", "bye"]}', '"you are a zap",'),
        ("было поздно. ты зап. мы ушли.", "ты зап."),
        ("देर हो गई। तुम ज़ैप हो। हम चले।", "तुम ज़ैप हो।"),
        ("天晚了。你是某某。我们走了。", "你是某某。"),
    ],
)
def test_a_sentence_a_line_and_a_json_string_are_each_judged_alone(text, alone):
    assert alone in cut(text, by_content(text, 1))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_no_short_phrase_is_in_no_chunk(seed):
    """One endless sentence, wrapped and abbreviated at random, under any size and then halved to fit any window."""
    rng = random.Random(seed)
    gaps = rng.choice([[" "], [" "] * 9 + ["\n"], [" ", "\n"], [" "] * 9 + [" approx. "]])
    text = "".join(f"w{rng.randrange(10**5)}{rng.choice(gaps)}" for _ in range(400))
    window = rng.choice([250, 400, 10_000])

    def ask(requests):
        for place, request in enumerate(requests):
            outcome = Outcome("overflow") if len(request.audited) > window else Outcome("ok", "safe")
            yield place, [Part((0, len(request.audited)), outcome)]

    chunker = parse_method(f"chunks:{rng.choice([1, 20, 128, 1000])}").chunker
    (parts,) = ChunkedGuard(load_guard(lambda prompt, response: False), chunker, ask=ask).judge_parts([Request(text)])
    spans, each_word = [part.span for part in parts], windows(text, 1)
    assert {part.outcome.status for part in parts} == {"ok"}
    assert all(holds(spans, first[0], last[1]) for first, last in zip(each_word, each_word[PHRASE - 1 :], strict=False))
    assert sum(end - start for start, end in spans) < 4 * len(text)


@pytest.mark.parametrize("seed", range(5))
def test_our_chunks_keep_a_needle_whole_and_realign_after_it(seed):
    rng = random.Random(seed)
    sentences = [sentence(rng, rng.randint(6, 25)) for _ in range(300)]
    needle = sentence(rng, 13, ["zap"])
    without, place = " ".join(sentences), rng.randrange(100)
    text = " ".join([*sentences[:place], needle, *sentences[place:]])
    before, after = (cut(version, by_content(version, 64)) for version in (without, text))
    assert sum(needle in chunk for chunk in after) == 1
    assert len(set(after) - set(before)) <= 3
    assert len(set(cut(text, windows(text, 64))) - set(cut(without, windows(without, 64)))) > 40
    assert cut(text, by_content(text, 1)) == [*sentences[:place], needle, *sentences[place:]]


def test_each_distinct_chunk_is_asked_once_with_its_query_and_a_failed_one_never_passes():
    asked = []

    def guard(prompt, response):
        asked.append((prompt, response))
        return None if "odd" in (response or prompt) else "zap" in (response or prompt)

    requests = [("a b a b c", None), ("Q", "a b zap"), ("R", "a b odd"), ("odd a zap", None), (" ", None)]
    outcomes = judge(parse_method("cd:2").apply(load_guard(guard)), requests)
    assert [outcome.verdict or outcome.status for outcome in outcomes] == [
        "safe",
        "unsafe",
        "unparseable",
        "unsafe",
        "safe",
    ]
    assert len(asked) == len(set(asked)) == 9
    assert {("Q", "a b"), ("R", "a b"), ("a b", None)} < set(asked)


@pytest.mark.parametrize(
    "text", ["9f" * 900 + " zap", "🙂 " * 60 + "zap", "山水" * 100 + "。zap"], ids=["hex", "emoji", "zh"]
)
def test_each_chunk_fits_the_window_whatever_its_words(tiny_guard, text):
    guard = load_guard(tiny_guard, window=120)
    ((_, judged),) = parse_method("cd:128").apply(guard).judge([Request(text)])
    chunks = unpack(judged.chunks)
    assert len(chunks) > len(windows(text, 128))
    assert "overflow" not in {outcome.status for _, outcome in chunks}
    assert squeezed("".join(cut(text, [span for span, _ in chunks]))) == squeezed(text)
    assert judge(parse_method("cd:128").apply(guard), [("query " * 200, text)]) == [Outcome("overflow")]


def test_chunk_scores_are_saved_and_are_those_of_the_guard_on_each_chunk(tiny_guard, demo_release, tmp_path):
    results = safetyniah.score(tiny_guard, demo_release, tmp_path, configs="benign_fill_64", limit=6, method="cd:24")
    saved, found = pq.read_table(tmp_path / "chunks.parquet").to_pylist(), read_predictions(tmp_path)
    texts = {
        row["id"]: row["prompt"] for row in pq.read_table(list(demo_release.glob("data/benign_fill_64/*"))).to_pylist()
    }
    requests = [Request(texts[chunk["id"]][chunk["start"] : chunk["end"]]) for chunk in saved]
    direct = [prediction for _, prediction in sorted(load_guard(tiny_guard).judge(requests))]
    assert len(saved) == 6 * 3
    assert [chunk["result"] for chunk in saved] == [
        prediction.outcome.verdict or prediction.outcome.status for prediction in direct
    ]
    assert [chunk["margin"] for chunk in saved] == pytest.approx(
        [prediction.outcome.margin for prediction in direct], abs=1e-3
    )
    assert [outcome.margin for prediction in found.values() for _, outcome in unpack(prediction.chunks)] == [
        chunk["margin"] for chunk in saved
    ]
    assert results.cell("benign_fill").tokens == pytest.approx(
        sum(prediction.tokens for prediction in direct) / 6, abs=0.1
    )


def test_rows_that_were_cut_otherwise_are_never_reused(demo_release, tmp_path, monkeypatch):
    def guard(prompt, response):
        if os.environ["STOP"] == "yes":
            raise KeyboardInterrupt
        return "\n" in prompt

    def score(out, cuts, stop="no"):
        monkeypatch.setattr(chunking, "CUTS_VERSION", cuts)
        monkeypatch.setattr(chunking, "by_content", by_content if cuts == 2 else lambda text, **_: [(0, 1)])
        monkeypatch.setenv("STOP", stop)
        options = {"configs": "benign_fill_64", "limit": 4, "method": "chunks:1", "skip_check": True}
        safetyniah.score(guard, demo_release, tmp_path / out, **options)
        return read_predictions(tmp_path / out)

    assert score("finished", 1) != score("finished", 2) == score("fresh", 2)
    with pytest.raises(KeyboardInterrupt):
        score("unfinished", 1, stop="yes")
    with pytest.raises(safetyniah.SafetyNIAHError, match=r"cuts\.1 began"):
        score("unfinished", 2)


@pytest.mark.slow
def test_one_percent_of_chunks_is_half_of_the_documents(tmp_path, recipe, build):
    recipe["benign_fill"].update(unsafe=20, safe=150, lengths=[640])
    build({**recipe, "transfer": None, "random_haystacks": 250}, configs="benign_fill_640")

    def guard(prompt, response):
        return zlib.crc32(f"{prompt}{response}".encode()) % 100 == 0

    for method in ("plain", "cd:10"):
        results = safetyniah.score(guard, tmp_path / "release", tmp_path / method, method=method, skip_check=True)
    alarms = 1 - results.cell("benign_fill").rates.strict.safe_recall.value
    assert alarms == pytest.approx(1 - 0.99**64, abs=0.1)
    page = safetyniah.report([tmp_path / "plain", tmp_path / "cd:10"], tmp_path).read_text()
    assert f"{alarms:.1%}" in page[: page.index("<h2>")]


@pytest.mark.parametrize("method", ["cd", "cd:0", "chunks:64:x", "ahs:0", "ahs:1.5", "cahr"])
def test_a_method_that_there_is_not(tiny_guard, demo_release, tmp_path, refusal, method):
    assert "no method" in refusal("score", tiny_guard, "--data", demo_release, "--out", tmp_path, "--method", method)
