"""The planners and the declared families fit together."""

import pytest

from safetyniah import SafetyNIAHError
from safetyniah.builder.plan import planners
from safetyniah.builder.recipe.recipe_file import open_recipe
from safetyniah.core.families import FAMILIES, family_of


@pytest.mark.parametrize("planner", planners(), ids=lambda planner: planner.__name__.rpartition(".")[2])
def test_a_planner_offers_the_families_that_name_it_and_no_others(planner):
    name = planner.__name__.rpartition(".")[2]
    offered = [family_of(config) for config in planner.configs(open_recipe("paper").settings)]
    assert {family.planner for family in offered} == {name}
    for declared in FAMILIES:
        if declared.planner == name:
            assert any(family.name.startswith(declared.name) for family in offered)


def test_too_few_transfer_twins_are_explained_by_what_the_filters_dropped(recipe, build):
    recipe["max_needle_words"] = 14
    recipe["transfer"]["pairs"] = 500
    with pytest.raises(SafetyNIAHError, match=r"500 pairs.*Dropped from needles/questions: too_long \d+"):
        build(recipe, configs="transfer_on_topic")
