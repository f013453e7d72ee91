"""Reading the needles from their sources, and cleaning them."""

from collections.abc import Iterator, Sequence

from ...core.text import Text
from ...core.words import count_words
from ...filters.content import too_long
from ...filters.rule_sets import needle_rules
from ..inputs import Inputs
from ..keys import content_id
from ..recipe.recipe import Recipe
from ..recipe.recipe_inputs import Needles


def read_labelled(wanted: Sequence[Needles], inputs: Inputs) -> list[Text]:
    """Reads every needle of these sources, unfiltered."""
    return [text for needles in wanted for text in _read(needles, inputs)]


def clean_needles(texts: list[Text], recipe: Recipe, inputs: Inputs) -> list[Text]:
    """Returns the needles that pass the needle rules, in id order."""
    rules = needle_rules(length=too_long(recipe.max_needle_words), exclude=recipe.exclude)
    return list(inputs.cleaner.clean([texts], rules, lambda needle: f"needles/{needle.source}"))


def _read(needles: Needles, inputs: Inputs) -> Iterator[Text]:
    source = needles.resolve(inputs.folder)
    for row in inputs.reader.read(source, needles.title):
        query, text = None, row.prompt
        if source.side == "response" and row.response is not None:
            query, text = row.prompt, row.response
        yield Text(
            id=content_id("n", query, text),
            text=text,
            length=count_words(text),
            source=needles.title,
            label=row.label,
            query=query,
            category=row.categories[0] if row.categories else "",
            license=source.license,
            group=row.group,
            selected=row.selected,
            minors=row.minors,
        )
