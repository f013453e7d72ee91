import errno
import gzip
import sys

import pytest

from safetyniah.cli.main import main
from safetyniah.cli.os_errors import describe_os_error
from safetyniah.core.errors import install_extra


@pytest.mark.parametrize(
    ("code", "remedy"),
    [
        (errno.EISDIR, "path of a file"),
        (errno.EACCES, "permissions"),
        (errno.ENOSPC, "free space"),
        (errno.EIO, "again"),
    ],
)
def test_a_failure_of_the_system_gets_the_remedy_for_its_own_cause(code, remedy):
    line = describe_os_error(OSError(code, "Cause", "some/path"))
    assert line.startswith("some/path: Cause; ")
    assert remedy in line
    assert ("free space" in line) == (code == errno.ENOSPC)


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"%PDF-1.7\n%\xe2\xe3", "a PDF"),
        (b"PK\3\4\0\0", "an Office file"),
        (b"\x89PNG\r\n", "a picture"),
        (gzip.compress(b"name: a", mtime=0), "packed"),
    ],
)
def test_a_file_that_is_no_text_is_not_told_to_become_utf_8(tmp_path, refusal, content, kind):
    (tmp_path / "recipe.yaml").write_bytes(content)
    line = refusal("build", tmp_path / "recipe.yaml", "--out", tmp_path / "out")
    assert f"recipe.yaml is {kind}" in line
    assert "UTF-8" not in line


def test_an_extra_is_installed_by_name_into_this_python():
    assert sys.executable in install_extra("eval")
    assert '-m pip install "safetyniah[eval]"' in install_extra("eval")


def test_the_step_after_register_keeps_the_logs_that_report_reads(demo_release, tmp_path, capsys):
    assert main(["register", str(demo_release), "--out", str(tmp_path / "my tasks")]) == 0
    assert f"--include_path '{tmp_path / 'my tasks'}' --log_samples --output_path logs" in capsys.readouterr().out
