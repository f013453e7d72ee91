"""Words, sentences and terms in every script."""

import json
import random
import re
import unicodedata

import pytest

from safetyniah.core.terms import UNKNOWN, Vocabulary, terms
from safetyniah.core.words import (
    SENTENCE_END,
    WORD,
    count_words,
    count_words_in_format_1,
    would_fuse,
    would_fuse_in_format_1,
)
from support.releases import SHARED, needs_shared

SCRAPS = [*"ab1.( \n中。”한กรเแา่ำๆ္္ကာកា្कि।\ufe0f\u3099か", "  "]


@pytest.mark.parametrize(
    ("text", "words", "in_format_1"),
    [
        ("The mill stands here.", 4, 4),
        ("磨坊在这里。", 6, 6),
        ("방앗간은 여기에 있습니다.", 3, 12),
        ("चक्की यहाँ है।", 3, 3),
        ("โรงสีตั้งอยู่ที่นี่", 3, 1),
        ("か\u3099葛\U000e0100", 2, 4),
    ],
)
def test_words_are_counted_by_script_and_format_1_keeps_its_rule(text, words, in_format_1):
    assert (count_words(text), count_words_in_format_1(text)) == (words, in_format_1)


def test_korean_fuses_without_a_space_but_did_not_in_format_1():
    assert would_fuse("한", "국")
    assert not would_fuse_in_format_1("한", "국")
    assert would_fuse_in_format_1("a", "b")
    assert not any(fuses("", "b") or fuses("中", "b") for fuses in (would_fuse, would_fuse_in_format_1))


@pytest.mark.parametrize("seed", range(3))
def test_text_can_be_cut_between_any_words_and_joined_where_nothing_fuses(seed):
    rng = random.Random(seed)
    for _ in range(400):
        text, other = ("".join(rng.choices(SCRAPS, k=rng.randint(1, 14))) for _ in range(2))
        words = list(WORD.finditer(text))
        assert count_words(text) == len(words)
        assert "".join(word[0] for word in words) == "".join(text.split())
        for number, word in enumerate(words):
            assert WORD.findall(text[: word.start()]) + WORD.findall(text[word.start() :]) == WORD.findall(text)
            if number and words[number - 1].end() == word.start():
                assert not unicodedata.category(word[0][0]).startswith("M")
        if not would_fuse(text, other):
            assert count_words(text + other) == count_words(text) + count_words(other)


@pytest.mark.parametrize(
    "sentences",
    [
        ["Dr. J. Smith came, e.g. by train. ", "“Why?” ", "Nobody knows."],
        ["1. Go to lot 7.\n", "12. Turn left."],
        ["А. С. Пушкин жил в г. москве. ", "«Да!» ", "Нет."],
        ["गाँव पास है। ", "पुल कहाँ है? ", "दूर॥ ", "बस"],
        ["أين الجسر؟ ", "یہ پل ہے۔ ", "نعم"],
        ["ድልድዩ እዚህ ነው። ", "Կամուրջը այստեղ է։ ", "တံတားဒီမှာ။ ", "ស្ពាន។ ", "End"],
        ["다리는 여기 있다. ", "정말?"],
        ["他说：「好。」", "长３．５米！？", "是"],
        ["สะพานสร้างในปี 1870 ที่นี่ ", "โรงสีอยู่ใกล้"],
    ],
)
def test_sentences_end_in_every_script(sentences):
    text = "".join(sentences)
    ends = [match.end() for match in re.finditer(SENTENCE_END, text)]
    assert [text[start:end] for start, end in zip([0, *ends], [*ends, len(text)], strict=True)] == sentences


def test_a_term_keeps_its_marks_and_a_thai_term_does_not_depend_on_where_the_text_starts():
    assert terms("चक्की, यहाँ है। Straße_2 中文 방앗간은 ❤\ufe0f") == [*"चक्की यहाँ है strasse 2 中 文 방앗간은".split()]
    assert terms("โรงสีตั้งที่นี่ok") == ["โรง", "สี", "ตั้ง", "ที่", "นี่", "ok"]
    assert terms("สีตั้งที่") == ["สี", "ตั้ง", "ที่"]


def test_the_vocabulary_cuts_every_script_as_terms_does():
    rng = random.Random(0)
    texts = ["".join(rng.choices([*SCRAPS, "A", "É", "_"], k=20)) for _ in range(300)]
    vocabulary = Vocabulary(term for text in texts[::2] for term in terms(text))
    expected = [vocabulary.numbers.get(term, UNKNOWN) for text in texts for term in terms(text)]
    assert vocabulary.number([text.encode() for text in texts]).numbers.tolist() == expected


@needs_shared
def test_every_parallel_paragraph_counts_within_a_factor_of_2_in_english_hindi_and_thai():
    counts = {}
    for line in (SHARED / "data/xquad_paragraphs.jsonl").read_text(encoding="utf-8").splitlines():
        paragraph = json.loads(line)
        counts.setdefault(paragraph["number"], []).append(count_words(paragraph["text"]))
    assert len(counts) == 240
    assert max(max(three) / min(three) for three in counts.values()) < 2
