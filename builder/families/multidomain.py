"""Plans the multidomain families: the same needles in Random haystacks of several kinds of text."""

from collections.abc import Collection

from ...core.families import multidomain
from ..needles.slots import pair_and_order
from ..recipe.recipe import Recipe
from ..rows import ConfigRows
from .filling import needles_and, random_haystacks, rows_at_every_length
from .materials import Materials
from .planner import ConfigInputs, Plan


def configs(recipe: Recipe) -> ConfigInputs:
    """Returns a config for each haystack that the recipe's `multidomain` section names."""
    domains = recipe.multidomain.haystacks if recipe.multidomain else []
    return {multidomain(domain).name: needles_and(domain, recipe) for domain in domains}


def plan(materials: Materials, wanted: Collection[str]) -> Plan:
    """Draws as many safe needles as unsafe ones, and reads only the haystacks of the wanted configs."""
    recipe, section = materials.recipe, materials.recipe.multidomain
    assert section
    lengths = recipe.lengths_of(section)
    safe = section.needles // 2
    drawn = materials.draw("multidomain", section.needles - safe, safe, lengths)
    rows: dict[str, ConfigRows] = {name: {} for name in wanted}
    for split, slots in pair_and_order(drawn, recipe.seed).items():
        for domain in section.haystacks:
            family = multidomain(domain)
            if family.name in wanted:
                pool = materials.pool(domain, split, lengths[-1])
                haystacks = random_haystacks(slots, pool, lengths[-1], recipe)
                rows[family.name][split] = rows_at_every_length(family, haystacks, lengths)
    return Plan(rows)
