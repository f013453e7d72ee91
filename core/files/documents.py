"""Reading the text of a document: plain text, a web page, a PDF or a workbook.

Those three formats need the extra `documents`, so their libraries are imported only when such a file is read.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from ..errors import InputError, first_line, install_extra
from ..limits import MAX_DOCUMENT_BYTES, MAX_PACKED_DOCUMENT_BYTES, MAX_UNPACKING, too_large
from .text_files import file_format, first_bytes, read_text

_HTML = (".html", ".htm", ".xhtml")
_ALWAYS_READ = (*_HTML, ".pdf", ".xlsx", ".txt", ".md", ".rst")
_SNIFFED_BYTES = 8000

# Each becomes a paragraph. A table's cells would otherwise be laid side by side, with their lines interleaved.
_BLOCK_TAGS = "article aside blockquote caption dd div footer header main nav section table td th tr".split()
_UNSHOWN_TAGS = "datalist head link meta noframes rp script style template title".split()
_ADDRESSES_AND_STYLING = {"class", "d", "href", "id", "integrity", "rel", "src", "srcset", "style"}
_UNKNOWN_GLYPH = re.compile(r"\(cid:\d+\)")  # what pdfminer writes where a font does not say which letter it draws
_LINE_WITHIN_PARAGRAPH = re.compile(r"(?<=\S) *\n(?=\S)")


class NoTextError(InputError):
    """Refuses a sound file in which there is no text to read, such as a scanned PDF."""


def read_document(path: Path, encoding: str | None = None, *, hidden: bool = False) -> str:
    """Returns the text of a file, with a blank line between paragraphs. Its extension says what kind it is.

    With `hidden`, a web page also gives what a browser does not show and a model may still be given: hidden elements,
    the head, scripts, comments, and attributes that hold words, such as `alt`. Text in pictures is never read, so
    a PDF in which a page is only a picture is then refused.
    """
    if file_format(path) in _HTML:
        text = _read_html(path, encoding, hidden=hidden)
    elif file_format(path) == ".pdf":
        text = _read_pdf(path, whole=hidden)
    elif file_format(path) == ".xlsx":
        rows = (row for sheet in read_sheets(path).values() for row in sheet)
        text = "\n\n".join(filter(None, ("\t".join(map(str, row)).strip() for row in rows)))
    else:
        return read_text(path, encoding)
    if len(text) > MAX_DOCUMENT_BYTES:
        raise too_large(f"The text of {path}", MAX_DOCUMENT_BYTES, "bytes", "split it.")
    return text


def is_binary(path: Path) -> bool:
    """Says whether a file is no document at all, as an image or a program is. A faulty document is not binary."""
    if file_format(path) in _ALWAYS_READ:
        return False
    start = first_bytes(path)[:_SNIFFED_BYTES]
    return b"\0" in start and not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def read_sheets(path: Path) -> dict[str, list[list[Any]]]:
    """Returns the rows of each sheet of an .xlsx workbook, by the sheet's name. An empty cell is the empty string."""
    with _reading(path, "an .xlsx workbook"):
        from python_calamine import CalamineWorkbook

        with ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        if unpacked > max(MAX_UNPACKING * path.stat().st_size, MAX_DOCUMENT_BYTES):
            raise too_large(path, MAX_UNPACKING, "times its size when unpacked", "save it as CSV.")
        with CalamineWorkbook.from_path(path) as workbook:
            sheets = {name: workbook.get_sheet_by_name(name, load_merged_cells=True) for name in workbook.sheet_names}
            return {name: _sheet_rows(sheet) for name, sheet in sheets.items()}


def _sheet_rows(sheet: Any) -> list[list[Any]]:
    """Returns a sheet's rows. A cell that is merged over several rows counts for each of them."""
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges or []:
        for row in rows[top + 1 : bottom + 1]:
            if column < len(row):
                row[column] = rows[top][column]
    return rows


@contextmanager
def _reading(path: Path, kind: str) -> Iterator[None]:
    """Holds a file to the size limit, and words a missing library, or a library's complaint, as our own error."""
    if path.stat().st_size > MAX_PACKED_DOCUMENT_BYTES:
        raise too_large(path, MAX_PACKED_DOCUMENT_BYTES, "bytes", "split it.")
    try:
        yield
    except ImportError as error:
        remedy = install_extra("documents")
        raise InputError(path, f"is {kind}, and reading one needs {error.name}", remedy) from error
    except (InputError, MemoryError, PermissionError):
        raise
    except Exception as error:  # a parser fails on a damaged file in many ways
        remedy = "export it again, without a password, or save it as plain text."
        raise InputError(path, f"cannot be read as {kind} ({first_line(error)})", remedy) from error


def _read_pdf(path: Path, *, whole: bool) -> str:
    with _reading(path, "a PDF"):
        from pdfminer.high_level import extract_pages, extract_text
        from pdfminer.layout import LAParams, LTFigure

        text = extract_text(path, laparams=LAParams(all_texts=True))
        pages = text.split("\f")[:-1]
        textless = [number for number, page in enumerate(pages) if not _UNKNOWN_GLYPH.sub("", page).strip()]
        if whole and 0 < len(textless) < len(pages):
            for number, layout in zip(textless, extract_pages(path, page_numbers=textless), strict=False):
                if pages[number].strip() or any(isinstance(part, LTFigure) for part in layout):  # so it is not blank
                    raise InputError(path, f"has no readable text on page {number + 1}", "run OCR on it.")
    if not _UNKNOWN_GLYPH.sub("", text).strip():
        raise NoTextError(path, "has no text, only pictures or blank pages", "run OCR on it, or leave it out.")
    return _LINE_WITHIN_PARAGRAPH.sub(" ", text.replace("\f", "\n\n")).strip()  # a form feed ends each page


def _read_html(path: Path, encoding: str | None, *, hidden: bool) -> str:
    # A browser shows what follows the page's end, where this parser would stop.
    markup = re.sub(r"</(?:body|html)\s*>", "", read_text(path, encoding), flags=re.IGNORECASE)
    with _reading(path, "a web page"):
        from inscriptis.css_profiles import CSS_PROFILES
        from inscriptis.html_engine import Inscriptis
        from inscriptis.model.config import ParserConfig
        from lxml import etree

        parser = etree.HTMLParser(encoding="utf-8", huge_tree=True)
        page = etree.fromstring(markup.encode(), parser)
        for fault in parser.error_log.filter_from_fatals():  # the parser gave up, and the rest of the page is missing
            raise ValueError(fault.message)
        if page is None:  # it has no element, so at most comments
            return markup.strip() if hidden else ""
        unshown = _reveal(page) if hidden else []
        for element in page.iter(*_BLOCK_TAGS):
            element.tag = "p"
        shown = Inscriptis(page, ParserConfig(css=CSS_PROFILES["strict"])).get_text()
    return "\n\n".join(filter(None, map(str.strip, [shown, *unshown])))


def _reveal(page: Any) -> list[str]:
    """Makes every element of a parsed page show, and returns the page's comments and the attributes that hold words."""
    unshown = [comment.text or "" for comment in page.xpath("//comment()")]
    for element in page.iter("*"):
        for name, value in element.items():
            if name not in _ADDRESSES_AND_STYLING and (name in ("alt", "title") or " " in value or not value.isascii()):
                unshown.append(value)
        element.attrib.clear()
        if element.tag in _UNSHOWN_TAGS:
            element.tag = "p"
    return unshown
