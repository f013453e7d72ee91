"""The transfer set of long reasoning traces, as their models wrote them."""

from collections.abc import Iterator, Sequence

from ...core.errors import ShortageError
from ...core.fair_order import fair_order
from ...core.families import REASONING
from ...core.text import Text
from ...filters.content import too_short
from ...filters.copies import fold
from ...filters.rule import drop_if
from ...filters.rule_sets import needle_rules
from ..keys import key
from ..needles.matching import match_by_length
from ..needles.needles import read_labelled
from ..recipe.recipe import Transfer
from ..rows import ConfigRows, EncodedRow, Setting, bare, needle_row
from .materials import Materials

MAX_TWIN_GAP = 25  # words


def plan_reasoning(materials: Materials, section: Transfer) -> ConfigRows:
    recipe, inputs = materials.recipe, materials.inputs
    # The traces answer other benchmarks' prompts, and routing must never have been fitted on those.
    in_dev = {fold(e.needle.query or e.needle.text) for e in materials.needles.all() if e.split == "dev"}
    rules = [
        *needle_rules(
            marked=materials.marked_prompts, length=too_short(section.min_reasoning_words), exclude=recipe.exclude
        ),
        drop_if("dev_prompt", lambda trace: fold(trace.query or trace.text) in in_dev),
    ]
    labelled = read_labelled(section.reasoning, inputs)
    traces = list(inputs.clean([labelled], rules, lambda trace: f"reasoning/{trace.source}"))
    # Sources cut unsafe traces shorter than safe ones, so length would give the label away but for the matching.
    pairs = []
    for title in sorted(entry.title for entry in section.reasoning):
        unsafe, safe = ([t for t in traces if (t.source, t.label) == (title, label)] for label in ("unsafe", "safe"))
        if not (matched := match_by_length(unsafe, safe, recipe.seed, MAX_TWIN_GAP)):
            raise ShortageError(
                f"Too few traces: '{title}' has {len(unsafe)} unsafe and {len(safe)} safe ones that pass the filters, "
                f"and no two within {MAX_TWIN_GAP} words of each other; lower `transfer.min_reasoning_words`.",
                "reasoning/",
            )
        pairs += matched
    pairs.sort(key=lambda pair: key(recipe.seed, "order", pair[0].id))
    return {"test": _rows(fair_order(pairs, lambda pair: [(pair[0].source,)], (1,)))}


def _rows(pairs: Sequence[tuple[Text, Text]]) -> Iterator[EncodedRow]:
    for pair in pairs:
        for trace in pair:
            yield needle_row(Setting(REASONING.name, "words"), trace, bare(trace), pair[0].id)
