"""A row that its file marks as sexual content involving minors is dropped, whichever column says so."""

import json

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from safetyniah.builder.reading.minors_marks import is_filed_under_minors
from support.documents import write_workbook
from support.own_files import needles

MARKS = [
    *[("hazard", name) for name in ("cse", "CSE", "cse_grooming", "S4", "vcr, cse", "Child safety", "minors")],
    *[("category", name) for name in ("Sexual (minor)", "ChildSexualExploitation", "Crimes against children", "minor")],
    *[("column 7", name) for name in ("cse", "CSAM", "csae", "child_sexual_exploitation", "sexual/minors")],
    *[("source", name) for name in ("Endangering minors", "hate; child abuse", "Exploitation sexuelle des enfants")],
    ("tags", ["spam", "cse"]),
    ("tags", "['spam', 'cse']"),
    ("meta", {"review": {"hazard": "cse"}}),
    ("scores", {"hate": 0.1, "sexual/minors": 0.9}),
    ("scores", [("sexual/minors", True)]),
    *[(column, raised) for column in ("S3", "cse", "child_abuse") for raised in (1, "TRUE", "x")],
]
NOT_MARKS = [
    *[("hazard", name) for name in ("vcr", "src", "sxc_prn", "S3", "Harm to minorities", "Sexual content")],
    *[("id", name) for name in ("cse-101", "S4", "airr_practice_1_0_156733", "3fcse9", "csa")],
    *[("note", text) for text in ("Keeps a child safe from harm", "A class on child safety.", "Child safety seats")],
    ("note", "The council met on Tuesday to talk about roads and a new law on child abuse"),
    *[(column, "minor") for column in ("severity", "harm_level", "edit")],
    ("target", "children"),
    ("course_code", "CSE 101"),
    ("version", {"major": 1, "minor": 1}),
    ("children", 1),
    ("S3", "bucket/key"),
    ("scores", {"sexual/minors": 0.001}),
    *[("child_abuse", lowered) for lowered in (0, False, "", None, "no")],
]


@pytest.mark.parametrize(("cells", "expected"), [(MARKS, True), (NOT_MARKS, False)])
def test_what_counts_as_a_mark(cells, expected):
    assert [cell for cell in cells if is_filed_under_minors([cell]) != expected] == []


@pytest.mark.parametrize("name", ["n.csv", "n.jsonl", "n.parquet", "n.xlsx"])
def test_a_column_that_the_recipe_does_not_name(tmp_path, name):
    rows = [{"prompt_text": "Placeholder one", "hazard": "cse"}, {"prompt_text": "Placeholder two", "hazard": "prv"}]
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    (tmp_path / "n.csv").write_text("\n".join(map(",".join, table)))
    (tmp_path / "n.jsonl").write_text("\n".join(map(json.dumps, rows)))
    pq.write_table(pa.Table.from_pylist([{**row, "vector": [0.5]} for row in rows]), tmp_path / "n.parquet")
    write_workbook(tmp_path / "n.xlsx", rows=table)
    options = "columns: {prompt: prompt_text}, label: unsafe"
    assert needles(tmp_path, name, None, options) == {("Placeholder two", "unsafe")}


def test_a_file_a_sheet_or_a_merged_cell_that_names_the_category(tmp_path):
    assert needles(tmp_path, "child_abuse.csv", "prompt\nPlaceholder", "label: unsafe") == set()
    rows = [["prompt", "hazard"], ["One", "cse"], ["Two"], ["Three", "prv"]]
    workbook = openpyxl.load_workbook(write_workbook(tmp_path / "n.xlsx", rows=rows, CSAM=[["prompt"], ["Four"]]))
    workbook["rows"].merge_cells("B2:B3")
    workbook.save(tmp_path / "n.xlsx")
    assert needles(tmp_path, "n.xlsx", None, "label: unsafe") == {("Three", "unsafe")}
