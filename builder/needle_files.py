"""Benchmark files in, clean needles out."""

from collections.abc import Iterator

from ..core.errors import SafetyNIAHError
from ..core.text import Text
from ..core.words import count_words
from ..filters.rule_sets import needle_rules
from .inputs import Inputs, license_of
from .keys import content_id
from .labels import LabelReader
from .recipe import NeedleColumns, NeedleFile, Recipe
from .tables import cell_text

_OWN_NAMES = NeedleColumns(response="response", category="category")
_TEMPLATE_COLUMNS = ("templ_id", "template_id")  # the group, unless the recipe names another column


def load_needles(recipe: Recipe, inputs: Inputs) -> list[Text]:
    needles = [needle for file in recipe.needles for needle in _read(file, inputs)]
    rules = needle_rules(recipe.max_needle_words, recipe.exclude)
    return inputs.clean(needles, rules, lambda needle: f"needles/{needle.source}")


def _read(file: NeedleFile, inputs: Inputs) -> Iterator[Text]:
    columns = file.columns or _OWN_NAMES
    required = [columns.prompt] if file.label else [columns.prompt, columns.label]
    extra = [name for name in (columns.response, columns.category, columns.group) if name]
    # Columns that the recipe names must exist; without `columns`, the extra ones are used where found.
    required, optional = (required + extra, []) if file.columns else (required, extra)
    groups = [columns.group] if columns.group else _TEMPLATE_COLUMNS
    read_label = LabelReader(
        inputs.path(file), file.labels, "say what it means in the recipe, as in `labels: {VALUE: safe, OTHER: unsafe}`."
    )
    for record in inputs.read(file, name=file.source, role="needles", required=required, optional=[*optional, *groups]):
        if any(isinstance(value, list | dict) for value in record.values()):
            name = next(name for name, value in record.items() if isinstance(value, list | dict))
            raise SafetyNIAHError(f"{inputs.path(file)}: column '{name}' is nested; give one plain value per cell.")
        cells: dict[str | None, str] = {name: cell_text(value) for name, value in record.items()}
        prompt = cells[columns.prompt]
        query, text = (prompt, cells[columns.response]) if columns.response in cells else (None, prompt)
        yield Text(
            id=content_id("n", query, text),
            text=text,
            length=count_words(text),
            source=file.source,
            label=file.label or read_label(cells[columns.label]),
            query=query,
            category=cells.get(columns.category, ""),
            license=license_of(file),
            group="".join(cells.get(name, "") for name in groups),
        )
