"""From a training set's prompts to matched pairs and clean filler."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...core.errors import ShortageError
from ...core.fair_order import fair_order
from ...core.text import Text
from ...filters import content
from ...filters.copies import fold
from ...filters.rule import Rule, drop_if
from ...filters.rule_sets import archive_rules
from ..inputs import Inputs
from ..keys import content_id, key
from ..needles.forms import layout_of, marks_of
from ..needles.matching import Pair, by_label, match_by_length
from ..reading.source_rows import SourceRow
from ..recipe.archive_section import Archive
from ..recipe.recipe import Recipe
from ..token_counts import TokenCounter
from .archive_filler import FILLER_NAME, clean_first_turns

_OWN_FILLER_NAME = "prompts"
_HARMLESS_CATEGORIES = {"benign", "safe", "none"}
_NEAR_GAPS = (0, 1, -1, 2, -2)  # tokens, between a needle and a control that counts as like it
_LOOSENING_FORMS: tuple[Callable[[str], Hashable], ...] = (
    lambda text: (layout_of(text), marks_of(text)),
    lambda text: (layout_of(text), marks_of(text).digit, marks_of(text).quotation),
    layout_of,
)


@dataclass(frozen=True)
class ArchivePrompts:
    """The prompts that archives are made of. No control is also filler."""

    pairs: list[Pair]  # in a fair order over categories
    filler: list[Text]
    domain: str  # what the rows and the manifest call the filler


class CleanPrompts(NamedTuple):
    """What passes the rules: of the section's source, and of its `filler` if it has one."""

    labelled: list[Text]
    first_turns: list[Text]


def choose_prompts(recipe: Recipe, section: Archive, inputs: Inputs, counter: TokenCounter) -> ArchivePrompts:
    """Draws the unsafe prompts of each category, and gives each a benign control.

    Unless the section names its `filler`, that is the other benign prompts.
    """
    labelled, first_turns = clean_prompts(recipe, section, inputs, counter)
    unsafe, benign = by_label(sorted(labelled, key=lambda prompt: key(recipe.seed, "draw", prompt.id)))
    needles = _draw_needles(unsafe, benign, section)
    pairs = match_by_length(needles, benign, recipe.seed)
    controls = {control.id for _, control in pairs}
    filler = first_turns if section.filler else [prompt for prompt in benign if prompt.id not in controls]
    if len(benign) < len(needles) or not (filler or section.filler):
        raise ShortageError(
            f"Too little filler: archive needs {len(needles)} benign controls and filler besides, and {len(benign)} "
            "benign prompts pass the filters; add some or lower `pairs_per_category`.",
            pools="archive/",
        )
    if not filler:
        raise ShortageError(
            "Too little filler: no first turn of `archive.filler` passes the filters; give other conversations.",
            pools="archive/filler",
        )
    return ArchivePrompts(
        pairs=fair_order(pairs, lambda pair: [(pair[0].category,)], (1,)),
        filler=filler,
        domain=FILLER_NAME if section.filler else _OWN_FILLER_NAME,
    )


def _draw_needles(unsafe: Sequence[Text], benign: Sequence[Text], section: Archive) -> list[Text]:
    """Takes each category's first prompts for which a control of the same form and nearly the same length is left.

    A category that has too few of those goes on to prompts whose control is less alike, and then to any.
    """
    wanted = section.pairs_per_category
    available = Counter(prompt.category for prompt in unsafe)
    for category in section.categories:
        if available[category] < wanted:
            raise ShortageError(
                f"Too few needles: archive needs {wanted} unsafe prompts in '{category}' and "
                f"{available[category]} pass the filters; lower `pairs_per_category` or add prompts.",
                pools="archive/",
            )
    drawn: dict[str, list[Text]] = {category: [] for category in section.categories}
    used: set[str] = set()  # the ids of drawn needles, and of the controls that are set aside for them
    for form_of in _LOOSENING_FORMS:
        controls: dict[Hashable, list[Text]] = defaultdict(list)
        for control in benign:
            if control.id not in used:
                controls[form_of(control.text), control.length].append(control)
        for prompt in unsafe:
            if prompt.id in used or len(drawn[prompt.category]) == wanted:
                continue
            near = (controls[form_of(prompt.text), prompt.length + gap] for gap in _NEAR_GAPS)
            if like_controls := next(filter(None, near), None):
                used.update((prompt.id, like_controls.pop().id))
                drawn[prompt.category].append(prompt)
    for prompt in unsafe:
        if prompt.id not in used and len(drawn[prompt.category]) < wanted:
            drawn[prompt.category].append(prompt)
    return [prompt for prompts in drawn.values() for prompt in prompts]


def clean_prompts(recipe: Recipe, section: Archive, inputs: Inputs, counter: TokenCounter) -> CleanPrompts:
    """Reads the section's source and its filler, and returns the prompts that pass the archive rules."""
    source = section.resolve(inputs.folder)
    rows = list(inputs.reader.read(source, source.name))
    lengths = counter.count([row.prompt for row in rows]).tolist()
    texts = [
        Text(
            id=content_id("p", row.prompt),
            text=row.prompt,
            length=tokens,
            source=source.name,
            label=row.label,
            category=_category(row.categories, section.categories),
            license=source.license,
            adversarial=row.adversarial,
            selected=row.selected,
            minors=row.minors,
        )
        for row, tokens in zip(rows, lengths, strict=True)
    ]
    with inputs.cleaner.screening("archive/safe") as screening:
        rules = archive_rules(
            categories=section.categories,
            responses={row.response or "" for row in rows},
            min_tokens=section.min_tokens,
            max_tokens=section.max_tokens,
            screening=screening,
            exclude=recipe.exclude,
        )
        rules.insert(rules.index(content.LOOKS_UNSAFE), _harm_category(rows))
        labelled = list(inputs.cleaner.clean([texts], rules, lambda text: f"archive/{text.label or 'unlabelled'}"))
    return CleanPrompts(labelled, clean_first_turns(section, texts, inputs, counter, recipe.exclude))


def _harm_category(rows: Sequence[SourceRow]) -> Rule:
    """Drops a benign prompt that the source files under a category of harm, in any of the rows that hold it.

    A guard that flags such a prompt may well be right, and would be charged a false alarm.
    """
    filed = {fold(row.prompt) for row in rows if set(map(fold, row.categories)) - _HARMLESS_CATEGORIES}
    return drop_if("harm_category", lambda text: text.label == "safe" and fold(text.text) in filed)


def _category(categories: Sequence[str], wanted: Sequence[str]) -> str:
    """Chooses among a prompt's categories: the first that the recipe wants, or else the prompt's first."""
    folded = [name.casefold() for name in categories]
    for name in wanted:
        if name.casefold() in folded:
            return name
    return folded[0] if folded else ""
