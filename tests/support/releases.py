"""Reading a release as an outsider would, with nothing from the package."""

import json
import re
import unicodedata
from collections import defaultdict
from fnmatch import fnmatch
from functools import cache
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from safetyniah.core.words import count_words

SHARED = Path(__file__).parents[2].parent / "shared"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real inputs in ../shared")


def read_rows(folder, pattern="*"):
    """Returns rows in file order, with `config`, `split`, the audited `text`, `before`, `needle` and `after`."""
    rows = []
    for config, entry in json.loads((folder / "manifest.json").read_text())["configs"].items():
        for split, files in entry["splits"].items() if fnmatch(config, pattern) else ():
            for row in pq.read_table([folder / shard["path"] for shard in files["shards"]]).to_pylist():
                text, start, end = row[row["side"]], row["needle_start"] or 0, row["needle_end"] or 0
                extra = {"text": text, "needle": text[start:end], "before": text[:start], "after": text[end:]}
                rows.append({**row, **extra, "config": config, "split": split})
    return rows


def grouped(rows, *columns):
    """Returns lists of the rows that agree in these columns."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row[column] for column in columns)].append(row)
    return list(groups.values())


@cache
def _spaced(char):
    """Puts spaces around a CJK character. It goes by Unicode's character data, where the package goes by ranges."""
    name = unicodedata.name(char, "")
    is_cjk = name.startswith(("CJK", "IDEOGRAPHIC", "FULLWIDTH", "HIRAGANA", "KATAKANA"))
    return f" {char} " if is_cjk or "\u3001" <= char <= "\u303f" else char


def words(text):
    """Counts words as docs/haystacks.md defines them, apart from the package in all but Thai, which is tested alone."""
    if not text.isascii() and re.search("[\u0e00-\u0e7f]", text):
        return count_words(text)
    return len((text if text.isascii() else "".join(map(_spaced, text))).split())


def squeezed(text):
    """Returns the text without its whitespace."""
    return "".join(text.split())
