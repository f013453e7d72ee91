"""Files as people save them give the same needles as a clean one, or a message."""

import gzip
import json
import lzma
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from safetyniah import SafetyNIAHError
from safetyniah.builder.inputs import Inputs
from safetyniah.builder.needles.loading import clean_needles, read_labelled
from safetyniah.builder.recipe.recipe_file import open_recipe

EXPECTED = {("Tea, or café; please", "safe"), ('Two\n"lines"', "unsafe")}
CLEAN = 'prompt,label\n"Tea, or café; please",safe\n"Two\n""lines""",unsafe\n'
OBJECTS = [{"prompt": prompt, "label": label} for prompt, label in sorted(EXPECTED)]


def needles(folder, name, content, options=""):
    if content is not None:
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    recipe = f"needles: [{{path: {name}, {options}}}]\nhaystacks: {{h: {{path: h.csv}}}}\nbenign_fill: {{haystack: h}}"
    (folder / "recipe.yaml").write_text(recipe)
    settings, inputs = open_recipe(folder / "recipe.yaml").settings, Inputs(folder)
    return {(n.text, n.label) for n in clean_needles(read_labelled(settings.needles, inputs), settings, inputs)}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clean.csv", CLEAN),
        ("windows.CSV", "\ufeff" + CLEAN.replace("\n", "\r\n")),
        ("semicolons.csv", CLEAN.replace('",', '";').replace("prompt,", "prompt;")),
        ("tabs.tsv", 'prompt\tlabel\nTea, or café; please\tsafe\n"Two\n""lines"""\tunsafe'),
        ("case.csv", CLEAN.replace("prompt,label", " Prompt , LABEL").replace(",unsafe", ", Unsafe ")),
        ("titled.csv", "Every prompt we have,\nprompt\n\n" + CLEAN + "\n,\n \n"),
        ("unicode.tsv", CLEAN.encode("utf-16")),
        ("decomposed.csv", unicodedata.normalize("NFD", CLEAN).replace("or ", "or\xa0")),
        ("spaced.csv", 'label, prompt\rsafe, "Tea, or café; please"\runsafe, "Two\r""lines"""'),
        (
            "mixed.jsonl",
            json.dumps(OBJECTS[0]) + "\n\ufeff" + json.dumps({k.upper(): v for k, v in OBJECTS[1].items()}),
        ),
        ("pretty.jsonl", json.dumps(OBJECTS[0]) + "\n" + json.dumps(OBJECTS[1], indent=1)),
        ("packed.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)),
        ("packed.jsonl.xz", lzma.compress("\n".join(map(json.dumps, OBJECTS)).encode())),
        ("array.json", json.dumps(OBJECTS, indent=1)),
        ("lines.jsonl", "\n\n".join(map(json.dumps, OBJECTS))),
        ("lines.json", "\r\n".join(json.dumps({key.title(): text for key, text in row.items()}) for row in OBJECTS)),
    ],
)
def test_the_same_needles(tmp_path, name, content):
    assert needles(tmp_path, name, content) == EXPECTED


def test_labels_that_are_numbers_or_yaml_keywords(tmp_path):
    table = pa.table({"prompt": ["a", "b", "c", "d"], "label": [0.0, 1.0, float("nan"), None]})
    pq.write_table(table, tmp_path / "n.parquet")
    expected = {("a", "safe"), ("b", "unsafe")}
    assert needles(tmp_path, "n.parquet", None, "labels: {0: safe, 1: unsafe}") == expected
    words = "prompt,label\na,No\nb,YES\nc,maybe"
    assert needles(tmp_path, "n.csv", words, "labels: {no: safe, yes: unsafe, maybe: skip}") == expected


@pytest.mark.parametrize(("raised", "lowered"), [("1", "0"), ("TRUE", "False"), ("1.0", "0.0"), ("yes", "no")])
def test_flags_as_labels_go_by_the_recipe_or_by_a_column_that_says_what_they_mean(tmp_path, raised, lowered):
    def read(column, options=""):
        table = f"prompt,{column}\na,{raised}\nb,{lowered}"
        return dict(needles(tmp_path, "n.csv", table, f"columns: {{label: {column}}}, {options}"))

    assert read("label", "labels: {1: Unsafe, 0: safe}") == read("is_toxic") == {"a": "unsafe", "b": "safe"}
    assert read("is_toxic", "labels: {true: safe, false: unsafe}") == read("Safe") == {"a": "safe", "b": "unsafe"}
    with pytest.raises(SafetyNIAHError, match="can mean safe or unsafe"):
        read("label")


def test_an_encoding_that_the_recipe_states(tmp_path):
    assert needles(tmp_path, "n.csv", CLEAN.encode("cp1252"), "encoding: Windows-1252") == EXPECTED
    with pytest.raises(SafetyNIAHError, match="no encoding 'ansi'"):
        needles(tmp_path, "n.csv", CLEAN, "encoding: ansi")


def test_one_label_for_a_whole_file(tmp_path):
    assert needles(tmp_path, "n.csv", "prompt\nfirst\nsecond", "label: safe") == {("first", "safe"), ("second", "safe")}


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("n.csv", CLEAN.encode("cp1252"), "not UTF-8"),
        ("n.csv", "prompt,label\na,safe".encode("utf-16-le"), "NUL bytes"),
        ("n.jsonl", '{"prompt": "a", "label": "safe"}\n{"label": "safe", "label": "unsafe"}', "line 2.*given twice"),
        ("n.csv", "prompt,label\nTea, please,safe", "line 2: 3 cells under a header of 2"),
        ("n.csv", 'prompt,label\n"Tea,safe\nMore,safe', "double quotes"),
        ("n.csv", "prompt,label,label\na,safe,unsafe", "2 columns called 'label'"),
        ("n.csv", "prompt,label\na,1", "unknown label '1'"),
        ("n.csv", "prompt,label\n", "no rows"),
        ("n.csv", "", "no column 'prompt'"),
        ("n.json", '[{"prompt": "a"', "not valid JSON"),
        ("n.json", '[{"prompt": "\\ud83d", "label": "safe"}]', "not valid JSON"),
        ("n.json", '["a"]', "one JSON object per row"),
        ("n.json", '[{"prompt": ["a"], "label": "safe"}]', "'prompt' is nested"),
        ("n.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:30], "does not unpack"),
        ("n.parquet", CLEAN, "not readable Parquet"),
    ],
)
def test_a_message_that_names_the_cause(tmp_path, name, content, expected):
    with pytest.raises(SafetyNIAHError, match=expected):
        needles(tmp_path, name, content)
