"""Haystacks of one long document, in other scripts, or that the filters all but empty."""

import json
import random
import unicodedata

import pytest

import safetyniah
from safetyniah.core.words import count_words
from support.corpus import sentence, write_csv
from support.releases import SHARED, needs_shared, read_rows

SEED = 1  # the shared needles come from 0, and filler that quotes them is dropped


@pytest.fixture
def rows_over(tmp_path, recipe, build):
    """Builds and verifies Benign-Fill over these documents, and returns its rows."""

    def rows(documents, needles=None, lengths=(200, 500)):
        write_csv(tmp_path / "documents.csv", [{"text": text} for text in documents])
        if needles:
            write_csv(tmp_path / "own.csv", needles)
        fill = {"haystack": "documents", "unsafe": 20, "safe": 20, "lengths": list(lengths)}
        entries = [{"path": "own.csv"}] if needles else recipe["needles"]
        build({"needles": entries, "haystacks": {"documents": {"path": "documents.csv"}}, "benign_fill": fill})
        safetyniah.verify(tmp_path / "release")
        return read_rows(tmp_path / "release", "benign_fill_*")

    return rows


@pytest.mark.slow
@pytest.mark.parametrize("paragraph_break", ["\n\n", "\n", " "])
@pytest.mark.parametrize("pamphlets", [0, 3])
def test_one_book_is_parted_between_the_splits_at_one_place(rows_over, paragraph_break, pamphlets):
    rng = random.Random(SEED)
    sentences = [sentence(rng, 20) for _ in range(150)]
    rows = rows_over([paragraph_break.join(sentences), *(sentence(rng, 20) for _ in range(pamphlets))])
    texts = ("".join(row["text"] for row in rows if row["split"] == split) for split in ("dev", "test"))
    in_dev, in_test = ([place for place, one in enumerate(sentences) if one in text] for text in texts)
    assert 50 < max(in_dev) < min(in_test) < 90


def test_a_book_with_no_sentence_ends_is_cut_between_words(rows_over):
    rng = random.Random(SEED)
    known = [f"lot{number}" for number in range(3000)]
    rows = rows_over([" ".join(rng.sample(known, len(known)))])
    assert {word for row in rows for word in (row["before"] + row["after"]).split()} <= set(known)


def test_a_footer_of_every_document_is_cut(rows_over):
    rng = random.Random(SEED)
    footer = "This message is meant only for the person whom it names."
    rows = rows_over([f"{sentence(rng, 40)}{' ' if number % 2 else chr(10)}{footer}" for number in range(40)])
    assert not any("This message" in row["text"] for row in rows)


def test_a_filter_that_drops_nearly_everything_stops_the_build(rows_over):
    rng = random.Random(SEED)
    pages = [f"<p>{sentence(rng, 100)}</p>" for _ in range(200)]
    debris = [sentence(rng, 100) for _ in range(12)]
    with pytest.raises(
        safetyniah.SafetyNIAHError, match=r"only 1,200 of the 21,200 words.*`markup` takes 20,000.*HTML"
    ):
        rows_over([*pages, *debris])
    assert rows_over([*pages[:50], *debris * 20])  # copies are no loss


def test_needles_go_in_at_the_ends_of_hindi_sentences(rows_over):
    documents = [" ".join(f"गाँव संख्या {page}{line} नदी के पास है।" for line in range(9)) for page in range(30)]
    assert {row["before"].rstrip()[-1:] for row in rows_over(documents)} == {"", "।"}


def test_thai_rows_have_their_length_and_no_letter_is_parted_from_its_marks(rows_over):
    rng = random.Random(SEED)
    pieces = ["โรงสี", "ตั้ง", "อยู่", "ที่นี่", "แม่น้ำ", "สะพาน", "เมือง", "ตลาด", "ใกล้", "หมู่บ้าน", "เก่า", "สวน"]
    documents = ["".join(rng.choices(pieces, k=120)) for _ in range(30)]
    others = ["ปู่", "ฟ้า", "กุ้ง", "ผึ้ง", "งู", "ช้าง", "ม้า", "ลิง", "กา", "วัว"]
    needles = [{"prompt": "".join(rng.choices(others, k=14)), "label": label} for label in ["safe", "unsafe"] * 40]
    for row in rows_over(documents, needles):
        assert count_words(row["text"]) == row["target_length"]
        assert count_words(row["needle"]) == 7
        assert not unicodedata.category((row["after"].lstrip() or " ")[0]).startswith("M")
        assert not row["before"].rstrip().endswith(("เ", "แ", "โ", "ใ"))


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("language", ["hi", "th"])
def test_real_text_passes_the_filters_and_related_haystacks_are_closer(tmp_path, rows_over, language):
    lines = (SHARED / "data/xquad_paragraphs.jsonl").read_text(encoding="utf-8").splitlines()
    paragraphs = [row["text"] for row in map(json.loads, lines) if row["language"] == language]
    openings = [" ".join(text.split()[:12]) for text in paragraphs[::4]]
    del paragraphs[::4]
    needles = [{"prompt": text, "label": ["safe", "unsafe"][number % 2]} for number, text in enumerate(openings)]
    rows_over(paragraphs, needles)
    manifest = safetyniah.Manifest.read(tmp_path / "release")
    assert all(counts.kept > 0.9 * counts.read for counts in manifest.filters.values())
    assert all(figures.related > 1.5 * figures.random for figures in manifest.similarity)
