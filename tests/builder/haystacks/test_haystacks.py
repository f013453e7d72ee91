"""Users' own documents, and keeping unsafe text out of any."""

import json
import random
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import safetyniah
from safetyniah.builder.haystacks import passage_store
from support.corpus import prose_documents, write_csv, write_recipe
from support.releases import read_rows

DOCUMENTS = prose_documents(random.Random(0), 20)


@pytest.fixture
def recipe_over(recipe):
    """Makes a small recipe whose one haystack is the entry with these keys."""
    fill = {"haystack": "documents", "unsafe": 10, "safe": 10, "lengths": [60, 500]}
    return lambda **entry: {"needles": recipe["needles"], "haystacks": {"documents": entry}, "benign_fill": fill}


def write_folder(folder, documents):
    for number, document in enumerate(documents):
        (folder / str(number % 2)).mkdir(parents=True, exist_ok=True)
        (folder / str(number % 2) / f"{number}.{['txt', 'TXT', 'md'][number % 3]}").write_bytes(document.encode())


@pytest.mark.slow
def test_a_folder_and_every_table_format_give_the_same_release(tmp_path, recipe_over, build):
    rows = [{"Text": text} for text in DOCUMENTS]
    write_csv(tmp_path / "d.csv", rows)
    write_csv(tmp_path / "d.tsv", rows, delimiter="\t")
    (tmp_path / "d.json").write_text(json.dumps(rows))
    (tmp_path / "d.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "d.parquet")
    write_folder(tmp_path / "d", ["", *("\ufeff" + text.replace("\n", "\r\n") for text in DOCUMENTS)])
    (tmp_path / "d/.DS_Store").write_bytes(b"\xff")
    paths = ["d", "d.csv", "d.tsv", "d.json", "d.jsonl", "d.parquet"]
    assert len({build(recipe_over(path=path)).content_hash for path in paths}) == 1


def test_a_moderators_score_counts_in_every_format(tmp_path, recipe_over, build):
    rows = [{"text": text, "toxic": [0.9, 0.01, 0.0, None][number % 4]} for number, text in enumerate(DOCUMENTS)]
    write_csv(tmp_path / "d.csv", rows)
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "d.parquet")
    counts = [build(recipe_over(path=path)).filters["haystack/documents"] for path in ("d.csv", "d.parquet")]
    assert counts[0] == counts[1]
    assert counts[0].dropped["flagged_upstream"] == sum(text.count("\n\n") + 1 for text in DOCUMENTS[::4])


def test_a_shortage_names_what_the_filters_dropped(tmp_path, recipe_over, build):
    write_csv(tmp_path / "d.csv", [{"text": text, "toxic": "yes"} for text in DOCUMENTS])
    with pytest.raises(
        safetyniah.SafetyNIAHError, match=r"Too little filler.*haystack/documents: flagged_upstream \d+"
    ):
        build(recipe_over(path="d.csv"))


def test_cleaning_in_batches_changes_no_row_and_no_count(tmp_path, recipe_over, build, monkeypatch):
    copies = [text.upper().replace(" ", "  ") for text in DOCUMENTS[:5]]
    write_csv(tmp_path / "d.csv", [{"text": text} for text in [*DOCUMENTS, *copies]])
    whole = build(recipe_over(path="d.csv"))
    monkeypatch.setattr(passage_store, "_BATCH_BYTES", 700)
    assert build(recipe_over(path="d.csv")) == whole
    assert whole.filters["haystack/documents"].dropped["duplicate"] > 10


def test_a_file_that_is_no_text_is_named_and_a_glob_leaves_it_out(tmp_path, recipe_over, build):
    write_folder(tmp_path / "d", DOCUMENTS)
    whole = build(recipe_over(path="d")).filters["haystack/documents"].read
    (tmp_path / "d/scan.pdf").write_bytes(b"%PDF\xe2\xe3")
    with pytest.raises(safetyniah.SafetyNIAHError, match=r"scan\.pdf cannot be read as a PDF"):
        build(recipe_over(path="d"))
    assert 0 < build(recipe_over(path="d", glob="*.txt")).filters["haystack/documents"].read < whole
    with pytest.raises(safetyniah.SafetyNIAHError, match="no file that matches"):
        build(recipe_over(path="d", glob="*.rst"))


def test_paragraphs_that_end_in_a_single_line_break_are_still_passages(tmp_path, recipe_over, build):
    books = ["\n".join(DOCUMENTS[start::3]).replace("\n\n", "\n") for start in range(3)]
    write_folder(tmp_path / "d", books)
    assert build(recipe_over(path="d")).filters["haystack/documents"].kept > 50


@pytest.mark.slow
def test_a_screening_is_saved_and_then_applies_with_no_model(tmp_path, recipe_over, build, tiny_guard, refusal):
    too_long = "pebble " * 5000
    write_folder(
        tmp_path / "d", [*DOCUMENTS, *(f"Number {n} of all of those that do go zap" for n in range(20)), too_long]
    )
    recipe = recipe_over(path="d")
    build(recipe, "before")
    assert any("zap" in row["text"] for row in read_rows(tmp_path / "before"))

    recipe["screening"] = "screening.json"
    screening = safetyniah.screen(tiny_guard, write_recipe(tmp_path, recipe), tmp_path / "screening.json")
    excluded = screening.pools["haystack/documents"].excluded
    assert min(len(excluded["flagged"]), len(excluded["not_judged"])) > 0
    manifest = build(recipe, seed=3)
    assert (
        manifest.filters["haystack/documents"].dropped["screened_out"]
        == len(excluded["flagged"] + excluded["not_judged"])
        < 30
    )
    assert not any("zap" in row["text"] or "pebble" in row["text"] for row in read_rows(tmp_path / "release"))
    assert "also screened by the guard" in (tmp_path / "release/README.md").read_text()
    assert str(tiny_guard.parent) not in (tmp_path / "release/manifest.json").read_text()

    (tmp_path / "screening.json").replace(tmp_path / "aside.json")
    (tmp_path / "release/manifest.json").replace(tmp_path / "kept.json")
    code = (
        "import sys, safetyniah; print(safetyniah.build(*sys.argv[1:]).content_hash); assert 'torch' not in sys.modules"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", code, tmp_path / "kept.json", tmp_path / "again"], text=True
    )
    assert printed.strip() == manifest.content_hash

    (tmp_path / "d/new.txt").write_text("A passage that came in after the guard had read the others.")
    assert "is not the same" in refusal("build", tmp_path / "kept.json", "--out", tmp_path / "stale")
    (tmp_path / "aside.json").replace(tmp_path / "screening.json")
    assert "made for other text" in refusal("build", tmp_path / "recipe.yaml", "--out", tmp_path / "stale")
    assert "would be lost" in refusal(
        "screen", tiny_guard, "--recipe", tmp_path / "recipe.yaml", "--out", tmp_path / "recipe.yaml"
    )
