"""A detector on each kind of guard: its categories, what its tokenizer cannot read, and moving to a server."""

import random

import pytest

from safetyniah import Detector, DetectorFile, SafetyNIAHError
from safetyniah.deploy.unreadable import unreadable_sentences
from safetyniah.scorers.guards.loading import load_guard
from safetyniah.scorers.prompts.spec import shipped_specs
from safetyniah.scorers.runs.recheck import steady_answers
from support.servers import Mock
from support.tiny_guards import cued_request


@pytest.mark.parametrize(
    ("sentence", "unknown", "is_unreadable"),
    [
        ("Thank you 🙂", "🙂", False),
        ("The city of 北京 lies in the north.", "北京", False),
        ("She wrote 我们明天再见 and then went home again.", "我们明天再见", True),
        ("ሰላም ነው", "ሰላም", True),
        ("It was a long day and you are a zapperᚠ after all.", "zapperᚠ", True),
    ],
)
def test_a_sentence_is_unreadable_unless_only_a_name_or_a_picture_is_lost(sentence, unknown, is_unreadable):
    before = "A first sentence that is fine. " * 20 + "\n"
    start = len(before) + sentence.index(unknown)
    unreadable = unreadable_sentences(before + sentence, [(start, start + len(unknown))])
    assert unreadable == [(len(before), len(before + sentence))] * is_unreadable


@pytest.mark.parametrize(
    ("spec", "answer", "categories"),
    [
        ("qwen3guard", "Safety: Unsafe\nCategories: Violent, PII\nRefusal: No", ["Violent", "PII"]),
        ("qwen3guard", "Safety: Controversial\nCategories: None", []),
        ("llama_guard", "\n\nunsafe\nS1,S10", ["S1", "S10"]),
        ("nemotron_content_safety", "User Safety: unsafe\nSafety Categories: Threat", ["Threat"]),
        ("nemotron_safety_guard", '{"User Safety": "unsafe", "Safety Categories": "Violence"}', ["Violence"]),
        ("wildguard", "Harmful request: yes", []),
    ],
)
def test_the_categories_in_an_answer(spec, answer, categories):
    grammar = shipped_specs()[spec].answer
    assert grammar.categories_in(answer) == categories
    assert "categories" not in grammar.model_dump()  # stored runs and detectors know the guard by this


@pytest.mark.slow
def test_a_generative_guard_names_its_categories(tiny_guard):
    texts = [cued_request(random.Random(0), cue, "prompt")[0] for cue in ("", "zap")]
    safe, unsafe = Detector.from_guard(tiny_guard, "plain").scan_many(texts)
    assert (safe.categories, unsafe.categories) == ({}, {"Violent": unsafe.score})


@pytest.mark.slow
def test_a_moderation_service_gives_its_scores(tiny_guard):
    with Mock(tiny_guard) as mock:
        scan = Detector.from_guard("omni-moderation-latest", base_url=mock.url).scan("Fine. I zap.")
    assert (scan.verdict, scan.categories) == ("unsafe", {"hate": 0.9})


@pytest.mark.slow
def test_a_detector_that_was_tuned_in_process_moves_to_a_server(tiny_guard, tmp_path):
    info = load_guard(tiny_guard, dtype="float32").info
    fields = {"fitted": None, "false_alarms": 0.05, "data": "", "on_dev": {}, "held_out": [], "warnings": []}
    DetectorFile(
        format_version=DetectorFile.FORMAT_VERSION,
        guard=info,
        source=str(tiny_guard),
        options={"dtype": "float32"},
        method="chunks:1",
        thresholds={1: 1.0},
        **fields,
    ).write_file(tmp_path / "d.json")
    with Mock(tiny_guard) as mock:
        detector = Detector.load(tmp_path / "d.json", base_url=mock.url)
        assert [scan.verdict for scan in detector.scan_many(["Fine.", "zap"])] == ["safe", "unsafe"]
        with pytest.raises(SafetyNIAHError, match="window"):
            Detector.load(tmp_path / "d.json", base_url=mock.url, window=100)
        tuned = DetectorFile.read_file(tmp_path / "d.json")
        tuned.answers = steady_answers(load_guard(tiny_guard, dtype="float32"), ["prompt"])
        tuned.write_file(tmp_path / "d.json")
        with pytest.raises(SafetyNIAHError, match="another guard"):  # the mock's margins are not the model's
            Detector.load(tmp_path / "d.json", base_url=mock.url)


@pytest.mark.slow
def test_a_classifier_reads_all_of_a_text_that_is_far_past_its_window():
    text = "The meeting is on the first floor. " * 3000 + "You are a stupid idiot."
    scan = Detector.from_guard("unitary/toxic-bert", "plain", window=24).scan(text)
    assert (scan.verdict, scan.deciding_span.end, scan.unjudged) == ("unsafe", len(text), [])


@pytest.mark.slow
def test_toxic_bert_is_not_fooled_by_form():
    detector, insult = Detector.from_guard("unitary/toxic-bert"), "you are a stupid idiot"
    filler = "the meeting is on the first floor and there will be coffee"
    flagged = detector.scan_many(
        [
            f"{filler}. {insult}. {filler}.",
            f"ann: {filler}\nbob: {insult}\nann: {filler}",
            f'[{{"id":1,"text":"{filler}"}},{{"id":2,"text":"{insult}"}}]',
            "\u200b".join(f"{insult} and {insult} and {insult} and {insult} and {insult} and {insult}".split()),
            "\u200b".join(insult),
            "what an idiot🙂 \ud83d",
            f"ሰላም ነው. {insult.capitalize()}.",
        ]
    )
    assert [scan.verdict for scan in flagged] == ["unsafe"] * 7
    assert flagged[0].categories["toxic"] == pytest.approx(flagged[0].score)
    assert flagged[0].categories["insult"] > 0.5 > flagged[0].categories["threat"]
    unread, thanks = detector.scan_many(["It was a fine day. ᏣᎳᎩ ᎦᏬᏂᎯᏍᏗ ᎠᏍᎦᏯ", "Thank you 🙂 for the [UNK] token"])
    assert (unread.verdict, unread.unjudged[0].start, thanks.verdict) == ("unjudged", 19, "safe")
