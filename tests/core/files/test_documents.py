"""Web pages, PDFs and workbooks give their text, or a message."""

import gzip
import sys

import pytest
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from safetyniah import SafetyNIAHError
from safetyniah.core.files.documents import is_binary, read_document
from support.documents import write_pdf, write_workbook

PAGE = """<?xml version="1.0" encoding="iso-8859-1"?><!-- early --><html><head><title>heading</title>
<meta name="description" content="a summary"><style>p {color: red}</style><script>let scripted</script></head>
<body><p class="one two">Caf&eacute;   so<b>up</b>
is <span>h</span>ot.</p><div>Crème next.</div><!-- remark --><p hidden>tucked</p><i style="display: none">styled</i>
<template><p>templated</p></template><img src="a.png" alt="pictured">
<table><tr><td>Left one.<br>Left two.</td><td>Right.</td></tr></table></body></html><p>After the end.</p>"""
SHOWN = ["Café soup is hot.", "Crème next.", "Left one.\nLeft two.", "Right.", "After the end."]
UNSHOWN = ["early", "heading", "a summary", "scripted", "remark", "tucked", "styled", "templated", "pictured"]


def test_a_web_page_gives_its_paragraphs_and_on_request_what_it_hides(tmp_path):
    (tmp_path / "a.HTML").write_text(PAGE, encoding="utf-8")
    assert read_document(tmp_path / "a.HTML").split("\n\n") == SHOWN
    everything = read_document(tmp_path / "a.HTML", hidden=True)
    assert [text for text in SHOWN + UNSHOWN if text not in everything] == []


@pytest.mark.parametrize("depth", [300, 5000])
def test_a_deeply_nested_page_is_read_whole_or_refused(tmp_path, depth):
    (tmp_path / "a.html").write_text("<div>" * depth + "Deep." + "</div>" * depth + "Last.")
    if depth == 300:
        assert read_document(tmp_path / "a.html").split() == ["Deep.", "Last."]
    else:
        with pytest.raises(SafetyNIAHError, match="cannot be read as a web page"):
            read_document(tmp_path / "a.html")


def test_a_pdf_gives_its_paragraphs_unwrapped(tmp_path):
    path = write_pdf(tmp_path / "a.pdf", [["The tide comes\nin at noon.", "Boats wait."], ["Page two."]])
    assert [text for text in read_document(path).split("\n") if text] == [
        "The tide comes in at noon.",
        "Boats wait.",
        "Page two.",
    ]
    with pytest.raises(SafetyNIAHError, match=r"has no text.*OCR"):
        read_document(write_pdf(tmp_path / "scan.pdf", [[]]))


def test_a_scanned_page_among_others_is_not_skipped_when_all_text_is_wanted(tmp_path):
    with PdfPages(path := tmp_path / "a.pdf") as pdf:
        typed, scanned = Figure(), Figure()
        typed.text(0.1, 0.5, "Typed")
        scanned.figimage([[0, 1], [1, 0]])
        for page in (typed, Figure(), scanned):
            pdf.savefig(page)
    assert read_document(path) == "Typed"
    with pytest.raises(SafetyNIAHError, match="page 3"):
        read_document(path, hidden=True)
    assert read_document(write_pdf(tmp_path / "b.pdf", [["Typed"], []]), hidden=True) == "Typed"


def test_a_workbook_gives_every_sheet(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", first=[["a", "b"], [], ["c"]], empty=[], second=[[None, "d"]])
    assert read_document(path) == "a\tb\n\nc\n\nd"


@pytest.mark.parametrize("name", ["a.pdf", "a.xlsx"])
def test_a_damaged_file_is_refused(tmp_path, name):
    (tmp_path / name).write_bytes(b"\0 not what its name says")
    assert not is_binary(tmp_path / name)
    with pytest.raises(SafetyNIAHError, match="cannot be read as"):
        read_document(tmp_path / name)


def test_a_missing_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(SafetyNIAHError, match=r"\[documents\]"):
        read_document(write_workbook(tmp_path / "a.xlsx", first=[["a"]]))


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("logo.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", True),
        ("notes", "Wide".encode("utf-16"), False),
        ("notes.log", "Café".encode("cp1252"), False),
        ("notes.log.gz", gzip.compress(b"Packed", mtime=0), False),
        ("all.tar.gz", gzip.compress(b"name\0\0", mtime=0), True),
    ],
)
def test_what_is_binary(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content)
    assert is_binary(tmp_path / name) == expected
