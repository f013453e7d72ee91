"""Files as people save them give the same needles as a clean one, or a message."""

import csv
import gzip
import io
import json
import lzma
import random
import unicodedata

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from safetyniah import SafetyNIAHError
from support.documents import write_workbook
from support.own_files import needles

EXPECTED = {("Tea, or café; please", "safe"), ('Two\n"lines"', "unsafe")}
CLEAN = 'prompt,label\n"Tea, or café; please",safe\n"Two\n""lines""",unsafe\n'
OBJECTS = [{"prompt": prompt, "label": label} for prompt, label in sorted(EXPECTED)]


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


def test_every_sheet_of_a_workbook_that_is_a_table(tmp_path):
    first, second = (list(row) for row in sorted(EXPECTED))
    write_workbook(
        tmp_path / "n.xlsx",
        notes=[["Made in May"]],
        one=[["Our prompts"], [], [None, "Prompt", "Label"], [None, *first], []],
        two=[["label", "prompt"], second[::-1], ["safe", 42]],
    )
    assert needles(tmp_path, "n.xlsx", None) == {*EXPECTED, ("42", "safe")}
    with pytest.raises(SafetyNIAHError, match="sheet 'one', has no column 'text'"):
        needles(tmp_path, "n.xlsx", None, "columns: {prompt: text}")
    with pytest.raises(SafetyNIAHError, match=r"no column 'text' .*'Made in May'"):
        needles(tmp_path, "n.xlsx", None, "columns: {prompt: text}, label: safe")


@pytest.mark.parametrize("delimiter", ["\t", ",", ";"])
@pytest.mark.parametrize("header", [("prompt", "label"), ("label", "prompt"), ("id", "prompt", "label", "note")])
@pytest.mark.parametrize("between", [0, 2])
def test_a_stray_quote_never_merges_rows(tmp_path, delimiter, header, between):
    rows = [("First", "ok"), ('"Opened', "bad"), *[(f"Row {n}", "bad") for n in range(between)], ('Six"', "ok")]
    rows.append(("Last", "bad"))
    cells = [{"id": str(n), "prompt": prompt, "label": label, "note": ""} for n, (prompt, label) in enumerate(rows)]
    table = "\n".join(delimiter.join(row) for row in [header, *([row[name] for name in header] for row in cells)])
    labels = "labels: {ok: safe, bad: unsafe}"
    with pytest.raises(SafetyNIAHError, match=rf"line 3: a quote .* line {4 + between},.*`quotes: text`"):
        needles(tmp_path, "n.csv", table, labels)
    expected = {(prompt, "safe" if label == "ok" else "unsafe") for prompt, label in rows}
    assert needles(tmp_path, "n.csv", table, f"{labels}, quotes: text") == expected
    assert len(needles(tmp_path, "n.csv", table, f"{labels}, quotes: cells")) == 3


def test_a_quote_that_never_closes_is_reported_where_it_opens(tmp_path):
    with pytest.raises(SafetyNIAHError, match="lines 3 to 5, which a quote joins"):
        needles(tmp_path, "n.csv", 'prompt,label\nA,safe\n"B,safe\nC,safe\nD,safe')


@pytest.mark.parametrize("delimiter", ["\t", ","])
@pytest.mark.parametrize("header", [("prompt", "label"), ("label", "prompt")])
def test_well_quoted_cells_of_many_lines_are_not_taken_for_rows(tmp_path, delimiter, header):
    lines = ["Dear all,", "Well, then", "\tindented()", 'She said "go", and went', "", "one, two, 3"]
    rng = random.Random(0)
    rows = {(f"Row {n}, " + "\n".join(rng.choices(lines, k=3)).strip() + ".", "safe") for n in range(200)}
    table = io.StringIO()
    writer = csv.DictWriter(table, header, delimiter=delimiter)
    writer.writeheader()
    writer.writerows({"prompt": prompt, "label": label} for prompt, label in sorted(rows))
    assert needles(tmp_path, "n.csv", table.getvalue()) == rows
