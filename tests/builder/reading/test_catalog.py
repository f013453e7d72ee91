"""Every record is tested here for free, and against its upstream's layout in test_upstream_builds.py."""

import pytest

from safetyniah.builder.plan import config_names
from safetyniah.builder.reading.catalog import catalog, names_in
from safetyniah.builder.recipe.recipe_file import open_recipe
from safetyniah.core.licenses import terms_of
from support.releases import SHARED, needs_shared


def sources_of(name):
    recipe = open_recipe(name).settings
    entries = [*recipe.needles, *recipe.traces, *recipe.haystacks.values(), *recipe.archive.entries()]
    return [catalog()[entry.source] for entry in entries]


@pytest.mark.parametrize("source", catalog().values(), ids=catalog())
def test_a_record_is_complete(source, pytestconfig):
    assert source.credit
    assert terms_of(source.license).known
    assert (source.revision and source.files) or terms_of(source.license).forbidden
    assert f"`{source.name}`" in (pytestconfig.rootpath / "docs/sources.md").read_text(encoding="utf-8")
    if source.role != "haystack":
        assert source.citation
        assert bool(source.label) != bool(source.columns.label)
        assert source.columns.response or source.side == "prompt"
        assert source.expected.rows or not source.files


@needs_shared
def test_pins_and_gates_are_those_of_the_fact_sheet():
    lines = (SHARED / "reference/sources.md").read_text(encoding="utf-8").splitlines()
    for source in catalog().values():
        if source.revision and source.repo != "python/cpython":
            (line,) = (line for line in lines if f"{source.repo} | " in line and source.revision in line)
            assert source.gated == line.split(" | ")[2].startswith("yes")


def test_open_needs_no_login_and_allows_commercial_use():
    for source in sources_of("open"):
        terms = terms_of(source.license)
        assert not any([source.gated, terms.gated, terms.non_commercial, terms.forbidden])


def test_paper_has_every_needle_that_may_be_passed_on_and_open_the_same_design():
    assert {source.name for source in sources_of("paper")} >= set(names_in("needles")) - {"sorry_bench"}
    assert len(names_in("needles")) > 18
    paper, free = (config_names(open_recipe(name).settings) for name in ("paper", "open"))
    assert len(paper) == 9 + 8 + 8 + 3 + 2 + 2 + 3 + 3
    assert {"repeat_control", "benign_long_64k", "benign_long_128k", "split_needle", "decoy"} <= set(free)
    assert paper == [*free, "transfer_reasoning"]
