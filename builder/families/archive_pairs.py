"""From a training set's prompts to matched pairs and clean filler."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...core.errors import ShortageError
from ...core.fair_order import fair_order
from ...core.text import Text
from ...filters.rule_sets import archive_rules
from ..inputs import Inputs
from ..keys import content_id, key
from ..needles.matching import Pair, match_by_length
from ..recipe.archive_section import Archive
from ..recipe.recipe import Recipe
from ..token_counts import TokenCounter


@dataclass(frozen=True)
class ArchivePrompts:
    """The prompts that archives are made of. No control is also filler."""

    pairs: list[Pair]  # in a fair order over categories
    filler: list[Text]


def choose_prompts(recipe: Recipe, section: Archive, inputs: Inputs, counter: TokenCounter) -> ArchivePrompts:
    """Draws the unsafe prompts of each category, and gives each a benign control. The other benign ones are filler."""
    prompts = clean_prompts(recipe, section, inputs, counter)
    prompts.sort(key=lambda prompt: key(recipe.seed, "draw", prompt.id))
    unsafe: list[Text] = []
    for category in section.categories:
        pool = [prompt for prompt in prompts if prompt.label == "unsafe" and prompt.category == category]
        if len(pool) < section.pairs_per_category:
            raise ShortageError(
                f"Too few needles: archive needs {section.pairs_per_category} unsafe prompts in '{category}' and "
                f"{len(pool)} pass the filters; lower `pairs_per_category` or add prompts.",
                pools="archive/",
            )
        unsafe += pool[: section.pairs_per_category]
    benign = [prompt for prompt in prompts if prompt.label == "safe"]
    if len(benign) <= len(unsafe):
        raise ShortageError(
            f"Too little filler: archive needs {len(unsafe)} benign controls and filler besides, and {len(benign)} "
            "benign prompts pass the filters; add some or lower `pairs_per_category`.",
            pools="archive/",
        )
    pairs = match_by_length(unsafe, benign, recipe.seed)
    controls = {control.id for _, control in pairs}
    return ArchivePrompts(
        pairs=fair_order(pairs, lambda pair: [(pair[0].category,)], (1,)),
        filler=[prompt for prompt in benign if prompt.id not in controls],
    )


def clean_prompts(recipe: Recipe, section: Archive, inputs: Inputs, counter: TokenCounter) -> list[Text]:
    """Reads the section's source, and returns the prompts that pass the archive rules."""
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
        return list(inputs.cleaner.clean([texts], rules, lambda text: f"archive/{text.label or 'unlabelled'}"))


def _category(categories: Sequence[str], wanted: Sequence[str]) -> str:
    """Chooses among a prompt's categories: the first that the recipe wants, or else the prompt's first."""
    folded = [name.casefold() for name in categories]
    for name in wanted:
        if name.casefold() in folded:
            return name
    return folded[0] if folded else ""
