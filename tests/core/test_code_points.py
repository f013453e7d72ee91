"""The pinned sets of characters are what Unicode's properties say, as the `regex` library has them."""

import sys
import unicodedata

import pytest
import regex
import yaml

from safetyniah.core.words import CODE_POINTS_FILE, characters

SETS = yaml.safe_load(CODE_POINTS_FILE.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def everything():
    return "".join(map(chr, range(sys.maxunicode + 1)))


@pytest.mark.parametrize("name", SETS)
def test_a_pinned_set_has_its_properties(name, everything):
    pinned = set("".join(regex.findall(f"[{characters(name)}]+", everything[:0x32000] + everything[0xE0000:0xE1000])))
    by_property = set("".join(regex.findall(SETS[name]["properties"] + "+", everything, regex.VERSION1)))
    # A later Python cannot say which characters Unicode 14 had, but every Python knows those of 3.2.
    pinned_version = unicodedata if unicodedata.unidata_version == "14.0.0" else unicodedata.ucd_3_2_0
    assert pinned
    assert pinned <= by_property
    assert [char for char in by_property - pinned if pinned_version.category(char) != "Cn"] == []
