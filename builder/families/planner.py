"""What a planner is: the module of this folder that a family's declaration in core/families.py names.

It has the two functions of `Planner`. One planner may serve several families, where they share their needles.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from ...core.manifest import Similarity
from ..needles.matching import Pair
from ..recipe.recipe import Recipe
from ..recipe.recipe_inputs import Input
from ..rows import ConfigRows
from .materials import Materials

ConfigInputs = dict[str, list[Input]]  # by config, the entries of the recipe that its rows are made from


@dataclass(frozen=True)
class Plan:
    """The rows of some configs, not yet written out, and what the release records about how they were chosen."""

    configs: dict[str, ConfigRows]
    similarity: Sequence[Similarity] = ()  # for the manifest
    archive_pairs: Sequence[Pair] = ()  # for archive_pairs.csv


class Planner(Protocol):
    """The functions of a planner's module."""

    def configs(self, recipe: Recipe) -> ConfigInputs:
        """Returns the configs that the recipe asks of this planner, if any. It reads no file."""

    def plan(self, materials: Materials, wanted: Collection[str]) -> Plan:
        """Plans at least the `wanted` configs, which are one or more of those from `configs`.

        It makes every choice and every check at once. The rows that it returns are lazy, and only join text: they are
        written later, on several threads. No row may depend on which other configs are wanted.
        """
