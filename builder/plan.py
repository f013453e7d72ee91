"""From a recipe to the lazy rows of each config. Every fault in the input surfaces here, before anything is written."""

from collections.abc import Sequence
from importlib import import_module
from typing import cast

from ..core.families import FAMILIES
from .families.materials import Materials
from .families.planner import ConfigInputs, Plan, Planner
from .inputs import Inputs, check_access
from .recipe.recipe import Recipe


def planners() -> list[Planner]:
    """Returns the planner of every declared family, once each and in the order of the declarations."""
    names = dict.fromkeys(family.planner for family in FAMILIES)
    return [cast(Planner, import_module(f".families.{name}", __package__)) for name in names]


def config_names(recipe: Recipe) -> list[str]:
    """Returns the names of all the configs that a recipe builds."""
    return list(_config_inputs(recipe))


def plan_release(recipe: Recipe, inputs: Inputs, names: Sequence[str]) -> Plan:
    """Plans the named configs, and reads only the sources that they need."""
    config_inputs = _config_inputs(recipe)
    check_access((entry for name in names for entry in config_inputs[name]), inputs.folder)
    materials = Materials(recipe, inputs)
    parts = []
    with inputs.ledger.explaining_shortages():
        for planner in planners():
            if wanted := [name for name in planner.configs(recipe) if name in names]:
                parts.append(planner.plan(materials, wanted))
    if len(names) == len(config_inputs):  # otherwise an id may be in a file that was not read
        inputs.cleaner.check_exclusions()
    planned = {name: rows for part in parts for name, rows in part.configs.items()}
    return Plan(
        configs={name: planned[name] for name in names},
        similarity=[similarity for part in parts for similarity in part.similarity],
        archive_pairs=[pair for part in parts for pair in part.archive_pairs],
    )


def _config_inputs(recipe: Recipe) -> ConfigInputs:
    return {name: entries for planner in planners() for name, entries in planner.configs(recipe).items()}
