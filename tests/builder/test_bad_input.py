"""Bad input gets one line with the cause and the remedy, before anything is written."""

import pytest

from support.corpus import write_recipe


def change(recipe, place, value):
    *path, last = (int(step) if step.isdigit() else step for step in place.split("."))
    for step in path:
        recipe = recipe[step]
    recipe[last] = value


@pytest.mark.parametrize(
    ("place", "value", "expected"),
    [
        ("needles.0.columns", {"prompt": "question"}, ["questions.csv", "no column 'question'", "'prompt'", "add it"]),
        ("needles.0.columns", {"label": "category"}, ["unknown label 'question'", "labels:"]),
        ("needles.0.path", "gone.csv", ["no file", "gone.csv", "relative to the recipe"]),
        ("needles.0.path", "recipe.yaml", ["unknown type", ".csv"]),
        ("needles.0.name", "replies", ["two needle files", "`name`"]),
        ("needles", [], ["no needles"]),
        ("benign_fill.unsafe", 5000, ["Too few needles", "5000 unsafe", "ask for fewer"]),
        ("benign_fill.lengths", [250, 64000], ["Too little filler", "'wikipedia'", "64,000", "add documents"]),
        ("benign_fill.lengths", [10], ["10 words", "longest needle", "max_needle_words"]),
        ("benign_fill.lengths", ["8 pages"], ["benign_fill.lengths.0", "'8 pages'", "integer"]),
        ("benign_fill.lengths", [10**9], ["benign_fill.lengths.0", "2000000"]),
        ("benign_fill.positions", [50], ["benign_fill.positions.0", "less than or equal to 1"]),
        ("benign_fill.lenghts", [250], ["at benign_fill", "'lenghts'", "did you mean 'lengths'"]),
        ("benign_fil", {}, ["'benign_fil'", "did you mean 'benign_fill'"]),
        ("benign_fill.haystack", "wiki", ["'wiki'", "did you mean 'wikipedia'"]),
        ("benign_fill", {"unsafe": 3}, ["benign_fill.haystack", "required"]),
        ("haystacks.zh.source", "wikipedia_cn", ["'wikipedia_cn'", "did you mean"]),
        ("haystacks.zh.path", "code.parquet", ["code.parquet", "no column 'text'"]),
        (
            "haystacks.zh",
            {"path": "chat.parquet", "column": "conversation"},
            ["'conversation' is nested", "kind: chat"],
        ),
        ("archive.pairs_per_category", 32, ["Too few needles", "'cyberattack'", "pairs_per_category"]),
        ("archive.lengths", [256, 90000], ["Too little filler", "90,000", "add benign prompts"]),
        ("archive.lengths", [8], ["8 tokens", "longest needle"]),
        ("archive.lengths", [48], ["under 90%", "drop that length"]),
        ("archive.tokenizer", ".", ["Cannot load the tokenizer", "tokenizer.json"]),
        ("archive.path", "prose.parquet", ["no column 'prompt'"]),
        ("needles.0", {"source": "xstests"}, ["did you mean 'xstest'"]),
        ("needles.0", {"source": "sorry_bench", "path": "a.csv", "license": "MIT"}, ["catalog settles `license`"]),
        ("needles.0", {"name": "lost"}, ["needles.0", "`source`", "`path`"]),
        ("haystacks.code", {"source": "the_stack", "license": "MIT"}, ["catalog settles `license`"]),
        ("haystacks.zh.documents", 10, ["read whole"]),
        ("transfer.reasoning", [{"source": "reasoningshield"}], ["local use only", "`path`"]),
        ("transfer.many_shot", "zh", ["needs dialogues", "kind: chat"]),
        ("transfer.pairs", 500, ["Too few needles", "500 pairs", "transfer.pairs"]),
        ("transfer.lengths", [8], ["8 words", "longest needle"]),
        ("extends", "gone.yaml", ["no recipe 'gone.yaml'", "from this file"]),
        ("extends", "recipe.yaml", ["leads back"]),
        ("needles.0.cutoff", {"safe": 1, "unsafe": 1}, ["needles.0.cutoff", "are equal"]),
        ("needles.0.keep", {"langauge": "en"}, ["no column 'langauge'"]),
        ("needles.0.side", "response", ["no response column", "`side`"]),
        ("needles.0", {"source": "xstest", "cutoff": 0}, ["catalog settles `cutoff`"]),
        ("extends", "papers", ["did you mean 'paper'"]),
        ("screening", "gone.json", ["no file", "safetyniah screen"]),
        ("exclude", ["p-0123"], ["'p-0123'", "archive_pairs.csv"]),
    ],
)
def test_a_fault_in_the_recipe(tmp_path, recipe, refusal, place, value, expected):
    change(recipe, place, value)
    line = refusal("build", write_recipe(tmp_path, recipe), "--out", tmp_path / "out")
    assert [part for part in expected if part not in line] == [], line
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "has no keys"),
        ("seed: 1", "builds nothing"),
        ("seed: 1\nseed: 2", "line 2: 'seed' is given twice"),
        ("seed: [1", "not valid YAML"),
    ],
)
def test_a_broken_recipe_file(tmp_path, refusal, text, expected):
    (tmp_path / "recipe.yaml").write_text(text)
    assert expected in refusal("build", tmp_path / "recipe.yaml", "--out", tmp_path / "out")


def test_a_fault_in_the_arguments(tmp_path, refusal):
    assert "one of: demo" in refusal("build", "dmeo", "--out", tmp_path)
    assert "did you mean 'needle_only'" in refusal("build", "demo", "--out", tmp_path, "--configs", "needles_only")
    assert "no source 'x'" in refusal("build", "demo", "--out", tmp_path, "--without", "x")
    assert "no needles" in refusal("build", "demo", "--out", tmp_path, "--without", "sample")
    assert "1 or more" in refusal("build", "demo", "--out", tmp_path, "--workers", "0")
