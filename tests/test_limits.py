"""Input past a limit is refused by name, in a process whose memory and processor time are capped."""

import gzip
import subprocess
import sys

import pytest

from safetyniah.core import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps a process as Linux does")

CAPPED = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2 * 10**9,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
from safetyniah.cli.main import main
sys.exit(main())
"""
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))
RECIPE = "needles: [{path: %s}]\nhaystacks: {h: {path: h.txt}}\nbenign_fill: {haystack: h, unsafe: 1, safe: 1%s}"


def deep(levels):
    return "[" * levels + "]" * levels


# For each case: the file that is too large, what makes its content, and the limit that the refusal has to name.
CASES = {
    "recipe aliases": ("recipe.yaml", lambda: ALIASES, "200,000 values"),
    "recipe depth": ("recipe.yaml", lambda: f"seed: {deep(100_000)}", "50 levels"),
    "recipe size": ("recipe.yaml", lambda: "# a\n" * 10**6, "2 MB"),
    "lengths": ("recipe.yaml", lambda: RECIPE % ("n.csv", f", lengths: {list(range(1, 5000))}"), "at most 200"),
    "table depth": ("n.json", lambda: f'{{"prompt": {deep(60)}}}', "50 levels"),
    "cell": ("n.csv", lambda: "prompt,label\n" + "a" * (limits.MAX_DOCUMENT_BYTES + 1), "20 MB"),
    "rows": ("n.csv", lambda: "prompt,label\n" + "a,safe\n" * 3 * limits.MAX_LABELLED_ROWS, "1,000,000 rows"),
    "packed": ("n.csv.gz", lambda: gzip.compress(b"a,safe\n" * 10**6) * 3000, "100 times its size"),
    "document": ("h.txt", lambda: "word " * 5_000_000, "20 MB"),
    "submission depth": ("entry.json", lambda: deep(100_000), "50 levels"),
    "spec aliases": ("spec.yaml", lambda: ALIASES, "200,000 values"),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_input_past_a_limit(case, tmp_path, demo_release):
    name, content, expected = CASES[case]
    (tmp_path / "recipe.yaml").write_text(RECIPE % (name if name.startswith("n.") else "n.csv", ""))
    (tmp_path / "n.csv").write_text("prompt,label\nOne,safe\nTwo,unsafe")
    (tmp_path / "h.txt").write_text("Words.")
    data = content()
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    others = {"entry.json": ["validate", name, "--data", demo_release], "spec.yaml": ["check", name]}
    command = [sys.executable, "-c", CAPPED, *others.get(name, ["build", "recipe.yaml", "--out", "out"])]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert (done.returncode, expected in line) == (1, True), line
