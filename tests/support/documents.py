"""Writes real PDFs and workbooks for tests to read."""

import matplotlib
import openpyxl
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure


def write_pdf(path, pages):
    """Each page is a list of paragraphs, which keep their own line breaks."""
    with matplotlib.rc_context({"pdf.fonttype": 42}), PdfPages(path) as pdf:
        for paragraphs in pages:
            figure = Figure(figsize=(8, 11))
            for number, paragraph in enumerate(paragraphs):
                figure.text(0.1, 0.9 - number * 0.1, paragraph)
            pdf.savefig(figure)
    return path


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path
