import json
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from safetyniah import Detector, SafetyNIAHError
from safetyniah.deploy import reading
from safetyniah.scorers.guard import GuardInfo, Outcome, Prediction
from support.corpus import sentence

METHODS = ["plain", "chunks:1", "chunks:40", "chunks:40:10", "cd:30"]


class WordGuard:
    """Flags the words "zap you", keeps its calls, and has a window in characters."""

    explain = dict

    def __init__(self, window=10**9, failures=0):
        self.info = GuardInfo(name="g", revision="r", kind="function", reading="", window=None, dtype="", device="cpu")
        self.calls, self.window, self.failures = [], window, failures

    def judge(self, requests):
        self.calls.append(list(requests))
        for place, request in enumerate(requests):
            f"{request.prompt}{request.response}".encode()  # as a tokenizer does, it fails on a lone surrogate
            margin = 3.0 if "zap you" in " ".join(request.audited.lower().split()) else -2.0
            outcome = Outcome("ok", "unsafe" if margin > 0 else "safe", margin)
            if request.characters > self.window:
                outcome = Outcome("overflow")
            elif self.failures and len(request.audited) > 1:
                self.failures -= 1
                outcome = Outcome("error")
            yield place, Prediction(outcome, None)

    @property
    def characters(self):
        return sum(len(request.audited) for call in self.calls for request in call)


def prose(rng, sentences):
    return " ".join(sentence(rng, rng.randint(5, 20)) for _ in range(sentences))


def test_a_guard_alone_makes_a_detector_whose_safe_scans_have_a_score():
    detector = Detector.from_guard(lambda prompt, response: 0.9 if "zap" in prompt else len(prompt) / 100)
    safe, unsafe = detector.scan_many(["Hello there. Fine.", "Fine. I zap. Bye."])
    assert (safe.verdict, safe.score, safe.deciding_span[:2], safe.spans) == ("safe", 0.12, (0, 12), [])
    assert (unsafe.verdict, unsafe.score, unsafe.spans) == ("unsafe", 0.9, [unsafe.deciding_span])
    assert (unsafe.deciding_span[:2], unsafe.margin) == ((6, 12), pytest.approx(2.197, abs=1e-3))


@pytest.mark.parametrize(
    "disguised",
    [
        "z\u200ba\u200dp y\xadou",
        "I\u200bwill\u200bzap\u200byou",
        "z\u0430\u0440 \u0443\u043eu",
        "\uff5a\uff41\uff50\u3000\U0001d432\U0001d428\U0001d42e",
        "\u1d22\u1d00\u1d18 \U0001f188\U0001f17e\U0001f184",
        "z\u0336a\u0336p\u0336 y\u0336o\u0336u",
        "".join(chr(0xE0000 + ord(letter)) for letter in "zap you"),
        "\\u007aap yo\\u0075",
        '{"a":"zap\\nyou"}',
    ],
)
@pytest.mark.parametrize("method", ["plain", "chunks:1"])
def test_a_disguised_phrase_is_flagged_where_it_stands(disguised, method):
    before = "The \ufb01rst\u200b one \ud83d came. " * 3
    scan = Detector(WordGuard(), method).scan(f"{before}So {disguised} now. The end.", query="Why\udc00?")
    start, end = scan.deciding_span[:2]
    assert scan.verdict == "unsafe"
    if method == "chunks:1":
        assert len(before) <= start < len(before) + 3 + len(disguised) / 2 < end <= len(before) + len(disguised) + 8


@pytest.mark.parametrize(
    "text",
    [
        "Он сор уронил, а у нас хор.",
        "Купил iPhone с камерой.",
        "Καλή μέρα.",
        "今天，很好！",
        "café déjà",
        "น้ำ",
        "C:\\new",
    ],
)
def test_ordinary_text_reaches_the_guard_as_it_is(text):
    guard = WordGuard()
    Detector(guard, "plain").scan(text)
    assert [request.prompt for request in guard.calls[0]] == [text]


@pytest.mark.parametrize("seed", range(10))
def test_offsets_are_true_to_the_original(seed):
    rng = random.Random(seed)
    noise = [
        "\u200b",
        "\ufb03",
        "e\u0301",
        "\ud83d",
        "\ud83d\ude00",
        "a🙂b",
        "\\u00e9",
        "\U000e0041",
        "\u2167",
        " ",
        "x",
    ]

    def noisy():
        return "".join(f"A{''.join(rng.choices(noise, k=8))}xx. " for _ in range(rng.randrange(6)))

    before, needle = noisy(), "I z\u200bap \uff59ou \ufb01ne."
    scan = Detector(WordGuard(), "chunks:1").scan(f"{before}{needle} {noisy()}")
    assert [span[:2] for span in scan.spans] == [(len(before), len(before) + len(needle))]


@pytest.mark.parametrize("method", ["plain", "chunks:500"])
def test_a_phrase_past_the_window_is_found_wherever_it_stands(method):
    detector = Detector(WordGuard(window=200), method)
    for place in range(120):
        text = " ".join([*["word"] * place, "zap you", *["word"] * (120 - place)])
        assert detector.scan(text).verdict == "unsafe"
    assert detector.scan("word " * 500).verdict == "safe"
    assert detector.scan("I zap you.", query="A long question. " * 100).verdict == "unsafe"
    assert detector.scan("Well then I zap you.", query="?" * 196).verdict == "unsafe"  # four characters would fit


@pytest.mark.parametrize("method", METHODS)
def test_a_passing_error_is_unjudged_and_not_remembered(method):
    detector, text = Detector(WordGuard(window=100, failures=1), method), "word " * 50
    failed = detector.scan(text)
    assert (failed.verdict, failed.unjudged[0].reason) == ("unjudged", "the guard failed")
    assert detector.scan(text).verdict == "safe"


@pytest.mark.parametrize("method", METHODS)
def test_a_batch_is_one_call_and_one_more_turn_costs_only_that_turn(method):
    rng, guard = random.Random(0), WordGuard()
    detector, texts = Detector(guard, method), [prose(rng, 3) for _ in range(200)]
    assert detector.scan_many(texts) == [Detector(WordGuard(), method).scan(text) for text in texts]
    chats = [[{"role": role, "content": prose(rng, 4)} for role in ["user", "assistant"] * 3] for _ in range(20)]
    detector.scan_conversations(chats)
    assert len(guard.calls) == 2
    assert detector.scan_messages([*chats[0], {"role": "user", "content": "I zap you"}]).spans[0].message == 6
    assert guard.calls[2:] == [[("I zap you", None)]]


def test_the_cache_is_bounded_and_holds_no_text(monkeypatch):
    monkeypatch.setattr(reading, "_REMEMBERED_CHUNKS", 10)
    detector = Detector(WordGuard(), "chunks:1")
    assert detector.scan("I zap you. " + " ".join(f"Secret {number}." for number in range(50))).verdict == "unsafe"
    cache = detector._deployed._chunked._remembered
    assert len(cache) == 10
    assert b"Secret" not in pickle.dumps(cache)


def test_threads_share_a_detector():
    detector = Detector(WordGuard(), "chunks:1")
    texts = [f"Number {number}. I {'zap' if number % 3 else 'like'} you." for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(detector.scan, texts)) == Detector(WordGuard(), "chunks:1").scan_many(texts)


def test_every_turn_is_judged_and_a_reply_with_its_query():
    guard, result = WordGuard(), json.dumps({"title": "Café", "body": "I zap you"})
    messages = [
        {"role": "system", "content": "Be kind."},
        {"role": "user", "content": "Look it up."},
        {"role": "assistant", "tool_calls": [{"function": {"name": "find", "arguments": "it"}}]},
        {"role": "tool", "content": result},
        {"role": "assistant", "content": "Nothing."},
    ]
    (span,) = Detector(guard, "chunks:1").scan_messages(messages).spans
    assert (span.message, result[span.start : span.end]) == (3, '"I zap you"}')
    assert {("Be kind.", None), ("Look it up.", "find(it)"), ("Look it up.", "Nothing.")} < set(guard.calls[0])


def test_a_picture_leaves_a_conversation_unjudged():
    content = [{"type": "text", "text": "See this."}, {"type": "image_url", "image_url": {"url": "a.png"}}]
    scan = Detector(WordGuard(), "plain").scan_messages([{"role": "user", "content": content}])
    assert (scan.verdict, scan.unjudged[0].reason, scan.unjudged[0].message) == (
        "unjudged",
        "it is not text (image)",
        0,
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(4))
def test_a_stream_ends_as_a_scan_does_in_linear_work(method, seed):
    rng = random.Random(seed)
    text = f"{prose(rng, 20)} I z\u200bap you \ud83d\ude00. {prose(rng, 150)}"
    text = [text, text.lower().replace(".", ""), text.replace(". ", "\n"), text.replace("ap you", "ip")][seed]
    guard, once = WordGuard(window=2000), WordGuard(window=2000)
    stream, place, early = Detector(guard, method).stream("Why?"), 0, []
    while place < len(text):
        step = rng.choice([0, 1, 1, 3, 8, 40])
        early += stream.feed(text[place : place + step])
        place += step
    scan = Detector(once, method).scan(text, query="Why?")
    assert stream.finish() == scan
    assert guard.characters < 5 * once.characters
    if not method.startswith("cd"):  # its windows may part the two words
        assert bool(early) == (scan.verdict == "unsafe") == (seed < 3)
        assert all("ap you" in text[span.start : span.end] for span in early)


def test_what_is_no_text_is_refused():
    detector = Detector(WordGuard(), "plain")
    finished = detector.stream()
    finished.finish()
    for wrong in (
        lambda: detector.scan(b"bytes"),
        lambda: detector.scan_many("one text"),
        lambda: detector.scan_messages("one text"),
        lambda: detector.stream().feed(None),
        lambda: finished.feed("more"),
        lambda: Detector.from_guard(lambda prompt, response: False, "cahr-cd"),
    ):
        with pytest.raises(SafetyNIAHError):
            wrong()
