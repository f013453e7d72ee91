"""From a recipe to the lazy rows of each config. Every fault in the input surfaces here, before anything is written."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ..core.families import MANY_SHOT, ON_TOPIC, REASONING
from ..core.manifest import Similarity
from ..filters.overlap import Quotations
from .families.archive import archive_configs, plan_archives
from .families.archive_pairs import Pair, clean_prompts
from .families.longguard import LongGuardPlanner, benign_fill_configs, multidomain_config
from .families.materials import Materials
from .families.reasoning import plan_reasoning
from .families.token_counts import TokenCounter, remote_tokenizer
from .families.transfer import plan_many_shot, plan_on_topic
from .haystacks.passages import load_pools
from .inputs import Inputs
from .recipe.recipe import Archive, Recipe
from .recipe.recipe_inputs import Input
from .rows import ConfigRows


@dataclass
class Plan:
    configs: dict[str, ConfigRows] = field(default_factory=dict)
    similarity: list[Similarity] = field(default_factory=list)
    archive_pairs: list[Pair] = field(default_factory=list)


def _inputs_by_config(recipe: Recipe) -> dict[str, list[Input]]:
    def filled(haystack: str) -> list[Input]:
        return [*recipe.needles, recipe.haystacks[haystack]]

    configs: dict[str, list[Input]] = {}
    if recipe.archive:
        configs |= {name: [recipe.archive] for name in archive_configs(recipe.archive)}
    if recipe.benign_fill:
        configs |= dict.fromkeys(benign_fill_configs(recipe.benign_fill), filled(recipe.benign_fill.haystack))
    if recipe.multidomain:
        configs |= {multidomain_config(domain): filled(domain) for domain in recipe.multidomain.haystacks}
    if transfer := recipe.transfer:
        sets = {MANY_SHOT.name: transfer.many_shot, ON_TOPIC.name: transfer.on_topic}
        configs |= {name: filled(haystack) for name, haystack in sets.items() if haystack}
        configs |= {REASONING.name: [*recipe.needles, *transfer.reasoning]} if transfer.reasoning else {}
    return configs


def config_names(recipe: Recipe) -> list[str]:
    return list(_inputs_by_config(recipe))


def filler_inputs(recipe: Recipe) -> list[Input]:
    return [*([recipe.archive] if recipe.archive else []), *(recipe.haystacks[n] for n in recipe.haystacks_in_use())]


def check_access(inputs: Inputs, entries: Iterable[Input]) -> None:
    needed = list({id(entry): entry for entry in entries}.values())
    tokenizers = (remote_tokenizer(entry, inputs.folder) for entry in needed if isinstance(entry, Archive))
    inputs.check_access(needed, [("tokenizer", file) for file in tokenizers if file and not file.is_cached])


def plan_release(recipe: Recipe, inputs: Inputs, names: Sequence[str]) -> Plan:
    """Reads only the sources that the named configs need."""
    by_config = _inputs_by_config(recipe)
    check_access(inputs, (entry for name in names for entry in by_config[name]))
    plan, wanted = Plan(), set(names)
    if recipe.archive and wanted.intersection(archive_configs(recipe.archive)):
        plan.configs, plan.archive_pairs = plan_archives(recipe, recipe.archive, inputs)
    if wanted - plan.configs.keys():
        materials = Materials(recipe, inputs)
        planner = LongGuardPlanner(materials)
        if recipe.benign_fill and wanted.intersection(benign_fill_configs(recipe.benign_fill)):
            plan.configs |= planner.benign_fill(recipe.benign_fill)
        if recipe.multidomain and wanted.intersection(map(multidomain_config, recipe.multidomain.haystacks)):
            plan.configs |= planner.multidomain(recipe.multidomain, wanted)
        plan.similarity = planner.similarity
        if transfer := recipe.transfer:
            if transfer.many_shot and MANY_SHOT.name in wanted:
                plan.configs[MANY_SHOT.name] = plan_many_shot(materials, transfer, transfer.many_shot)
            if transfer.on_topic and ON_TOPIC.name in wanted:
                plan.configs[ON_TOPIC.name] = plan_on_topic(materials, transfer, transfer.on_topic)
            if REASONING.name in wanted:
                plan.configs[REASONING.name] = plan_reasoning(materials, transfer)
    if len(names) == len(by_config):  # otherwise an id may be in a file that was not read
        inputs.check_exclusions()
    plan.configs = {name: plan.configs[name] for name in names}
    return plan


def read_filler(recipe: Recipe, inputs: Inputs) -> None:
    """Takes every pool of filler through its rules, and so past the screener of `inputs`."""
    if recipe.archive:
        clean_prompts(recipe, recipe.archive, inputs, TokenCounter(recipe.archive, inputs))
    for name in recipe.haystacks_in_use():
        load_pools(recipe, name, inputs, Quotations([]))
