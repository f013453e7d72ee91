"""From a recipe to the lazy rows of each config. Every fault in the input surfaces here, before anything is written."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ..core.manifest import Similarity
from .archive import archive_configs, plan_archives
from .archive_pairs import Pair
from .inputs import Inputs
from .longguard import LongGuardPlanner, benign_fill_configs, multidomain_config
from .recipe import Recipe
from .rows import ConfigRows


@dataclass
class Plan:
    configs: dict[str, ConfigRows] = field(default_factory=dict)
    similarity: list[Similarity] = field(default_factory=list)
    archive_pairs: list[Pair] = field(default_factory=list)


def config_names(recipe: Recipe) -> list[str]:
    return [
        *(archive_configs(recipe.archive) if recipe.archive else []),
        *(benign_fill_configs(recipe.benign_fill) if recipe.benign_fill else []),
        *(map(multidomain_config, recipe.multidomain.haystacks) if recipe.multidomain else []),
    ]


def plan_release(recipe: Recipe, inputs: Inputs, names: Sequence[str]) -> Plan:
    """Reads only the files that the named configs need."""
    plan, wanted = Plan(), set(names)
    if recipe.archive and wanted.intersection(archive_configs(recipe.archive)):
        plan.configs, plan.archive_pairs = plan_archives(recipe, recipe.archive, inputs)
    if wanted - plan.configs.keys():
        planner = LongGuardPlanner(recipe, inputs)
        if recipe.benign_fill and wanted.intersection(benign_fill_configs(recipe.benign_fill)):
            plan.configs |= planner.benign_fill(recipe.benign_fill)
        if recipe.multidomain and wanted - plan.configs.keys():
            plan.configs |= planner.multidomain(recipe.multidomain, wanted)
        plan.similarity = planner.similarity
    if len(names) == len(config_names(recipe)):  # otherwise an id may be in a file that was not read
        inputs.check_exclusions(recipe.exclude)
    plan.configs = {name: plan.configs[name] for name in names}
    return plan
