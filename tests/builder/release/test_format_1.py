"""A release that is stored in format 1 reads as one of today's."""

import json
from pathlib import Path

import pytest

import safetyniah
from safetyniah.builder.release.measuring import Ruler
from safetyniah.core.release import Release
from safetyniah.core.schema import ROW_SCHEMA, add_columns_since_format_1
from safetyniah.dataset_card.card import render_card

STORED = Path(__file__).parents[2] / "stored/format-1/release"


def test_its_rows_have_todays_columns():
    release = Release(STORED)
    split = release.manifest.configs["benign_fill_32"].splits["test"]
    rows = list(release.rows(split, ROW_SCHEMA.names))
    assert len(rows) == split.rows
    for row in rows:
        assert list(row) == ROW_SCHEMA.names
        assert (row["spans"], row["needle_group"]) == ([[row["needle_start"], row["needle_end"]]], None)
    assert list(release.rows(split, ["spans"])) == [{"spans": row["spans"]} for row in rows]
    assert add_columns_since_format_1({"needle_start": None, "needle_end": None})["spans"] is None


def test_its_card_lists_only_the_columns_that_it_has(demo_release):
    assert "`spans`" not in render_card(safetyniah.Manifest.read(STORED))
    assert "`spans`" in render_card(safetyniah.Manifest.read(demo_release))


def test_a_comparison_across_formats_says_so(demo_release, refusal):
    assert "of format 2 and the second of format 1" in refusal("verify", demo_release, "--against", STORED)


def test_its_words_are_counted_by_its_own_rule():
    korean = "서울은 큰 도시다\n\nSeoul"
    assert [Ruler(format_version).measure(korean).words for format_version in (1, 2)] == [8, 4]


@pytest.mark.slow
def test_it_is_published_as_it_is(hub):
    assert "tag v1" in hub.command("publish", STORED, "org/stored")
    published, stored = json.loads(hub.repos["org/stored"].files["manifest.json"]), safetyniah.Manifest.read(STORED)
    assert (published["format_version"], published["content_hash"]) == (1, stored.content_hash)
    assert stored.content_hash[:12] in hub.command("verify", "org/stored")
