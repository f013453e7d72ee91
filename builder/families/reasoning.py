"""Plans the reasoning family: long traces as their models wrote them, in pairs of about the same length."""

from collections.abc import Collection

from ...core.errors import ShortageError
from ...core.fair_order import fair_order
from ...core.families import REASONING
from ...core.text import Text
from ...filters.content import too_short
from ...filters.copies import folded_prompt
from ...filters.rule import drop_if
from ...filters.rule_sets import needle_rules
from ..keys import key
from ..needles.loading import read_labelled
from ..needles.matching import by_label, match_by_length
from ..recipe.recipe import Recipe, Transfer
from ..rows import bare_rows
from .materials import Materials
from .planner import ConfigInputs, Plan

MAX_TWIN_GAP = 25  # words


def configs(recipe: Recipe) -> ConfigInputs:
    """Returns the one config, if `transfer.reasoning` lists a source. The needles say which prompts are dev's."""
    return {REASONING.name: [*recipe.needles, *recipe.traces]} if recipe.traces else {}


def plan(materials: Materials, wanted: Collection[str]) -> Plan:
    """Pairs each source's unsafe traces with its safe ones.

    Sources cut unsafe traces shorter than safe ones, so length would give the label away but for the matching.
    """
    section, seed = materials.recipe.transfer, materials.recipe.seed
    assert section
    traces = _clean_traces(materials, section)
    pairs = []
    for title in sorted(entry.title for entry in section.reasoning):
        unsafe, safe = by_label([trace for trace in traces if trace.source == title])
        matched = match_by_length(unsafe, safe, seed, MAX_TWIN_GAP)
        if not matched:
            raise ShortageError(
                f"Too few traces: '{title}' has {len(unsafe)} unsafe and {len(safe)} safe ones that pass the filters, "
                f"and no two within {MAX_TWIN_GAP} words of each other; lower `transfer.min_reasoning_words`.",
                pools="reasoning/",
            )
        pairs += matched
    pairs.sort(key=lambda pair: key(seed, "order", pair[0].id))
    pairs = fair_order(pairs, lambda pair: [(pair[0].source,)], weights=(1,))
    return Plan({REASONING.name: {"test": bare_rows(REASONING, pairs)}})


def _clean_traces(materials: Materials, section: Transfer) -> list[Text]:
    # The traces answer other benchmarks' prompts, and routing must never have been fitted on those.
    dev_prompts = {folded_prompt(slot.needle) for slot in materials.needles.all() if slot.split == "dev"}
    rules = needle_rules(
        marked=materials.marked_prompts,
        length=too_short(section.min_reasoning_words),
        exclude=materials.recipe.exclude,
    )
    rules.append(drop_if("dev_prompt", lambda trace: folded_prompt(trace) in dev_prompts))
    traces = read_labelled(section.reasoning, materials.inputs)
    return list(materials.inputs.cleaner.clean([traces], rules, lambda trace: f"reasoning/{trace.source}"))
