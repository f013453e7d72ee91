"""Plans the on-topic family: a request inside whole articles on its topic."""

from collections.abc import Collection

from ...core.families import ON_TOPIC
from ..recipe.recipe import Recipe
from .filling import needles_and, rows_at_every_length
from .materials import Materials
from .planner import ConfigInputs, Plan
from .transfer_twins import transfer_twins


def configs(recipe: Recipe) -> ConfigInputs:
    """Returns the one config, if `transfer.on_topic` names a haystack."""
    if recipe.transfer and recipe.transfer.on_topic:
        return {ON_TOPIC.name: needles_and(recipe.transfer.on_topic, recipe)}
    return {}


def plan(materials: Materials, wanted: Collection[str]) -> Plan:
    """Gives each pair of twins the articles that are closest to them."""
    section = materials.recipe.transfer
    assert section
    assert section.on_topic
    lengths = materials.recipe.lengths_of(section)
    slots = transfer_twins(materials, section, materials.recipe.positions)
    retriever = materials.retriever(materials.pool(section.on_topic, "test", lengths[-1]))
    articles = {slot: retriever.articles(slot.needles, lengths[-1]) for slot in slots}
    return Plan({ON_TOPIC.name: {"test": rows_at_every_length(ON_TOPIC, articles, lengths)}})
