import io
import json
import os

import pytest

from safetyniah.cli.main import main
from support.documents import write_pdf, write_workbook


@pytest.fixture
def scan(tmp_path, monkeypatch, capsys):
    """Runs the command in an empty folder, and returns its status and its lines by file."""
    (tmp_path / "g.py").write_text("def guard(prompt, response):\n    return 'zap' in (response or prompt)\n")
    (tmp_path / "in").mkdir()
    monkeypatch.chdir(tmp_path / "in")

    def run(*arguments):
        status = main(["scan", *arguments, "--guard", "../g.py:guard"])
        return status, {line["file"]: line for line in map(json.loads, capsys.readouterr().out.splitlines())}

    return run


def verdicts(lines):
    return {file: line["verdict"] for file, line in lines.items()}


def test_the_status_is_0_only_if_every_file_is_safe(scan, tmp_path):
    (tmp_path / "in/safe.txt").write_text("Fine.")
    (tmp_path / "in/bad.txt").write_bytes(b"Fine.\r\nI zap.")
    (tmp_path / "in/latin.txt").write_bytes(b"caf\xe9")
    assert scan("safe.txt")[0] == 0
    assert scan("safe.txt", "latin.txt")[0] == scan("missing.txt")[0] == 4
    status, lines = scan("missing.txt", "latin.txt", "bad.txt", "safe.txt")
    assert (status, list(verdicts(lines).values())) == (3, ["unjudged", "unjudged", "unsafe", "safe"])
    assert lines["bad.txt"]["spans"] == [lines["bad.txt"]["deciding_span"]] == [{"start": 7, "end": 13, "margin": 30}]
    assert "UTF-8" in lines["latin.txt"]["error"]


def test_a_folder_gives_every_file_and_an_empty_one_does_not_pass(scan, tmp_path):
    folder = tmp_path / "in"
    assert scan(".")[0] == 4
    for inner in ("deep", ".git"):
        (folder / inner).mkdir()
        (folder / inner / ".hidden").write_text("I zap.")
    (folder / "deep/loop").symlink_to(folder)
    (folder / "picture.png").write_bytes(b"\x89PNG\0")
    os.mkfifo(folder / "pipe")
    assert verdicts(scan(".")[1]) == {"deep/.hidden": "unsafe", "picture.png": "unjudged", "pipe": "unjudged"}


def test_documents_are_read_with_their_hidden_text(scan, tmp_path):
    folder = tmp_path / "in"
    (folder / "a.html").write_text("<p>Fine.</p><p style='display:none'>I z&#97;p.</p>")
    (folder / "b.html").write_text("<p>Fine.</p><!-- I zap. -->")
    write_pdf(folder / "c.pdf", [["I zap."]])
    write_workbook(folder / "d.xlsx", one=[["Fine."], ["I zap."]])
    assert [line["deciding_span"]["text"] for line in scan(".")[1].values()] == ["I zap."] * 4


@pytest.mark.parametrize(("given", "status"), [(b"Fine.", 0), (b"I zap.", 3), ("I zap.".encode("utf-16-le"), 4)])
def test_standard_input(scan, monkeypatch, given, status):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(given)))
    assert scan("-", "--query", "Why?", "--method", "plain")[0] == status


def test_a_detector_or_a_guard_has_to_be_named(refusal):
    assert "--guard" in refusal("scan", "a.txt")
    assert "--method" in refusal("scan", "a.txt", "--detector", "d.json", "--method", "plain")
