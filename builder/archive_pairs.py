"""From WildGuardTrain's columns to matched pairs and clean filler."""

from dataclasses import dataclass

from ..core.errors import SafetyNIAHError
from ..core.text import Text
from ..filters.rule_sets import archive_rules
from .catalog import ARCHIVE_SOURCES
from .fair_order import fair_order
from .inputs import Inputs, license_of
from .keys import content_id, key
from .labels import LabelReader
from .matching import match_by_length
from .recipe import Archive, Recipe
from .tables import cell_text
from .token_counts import TokenCounter

Pair = tuple[Text, Text]  # an unsafe needle and its benign control

_COLUMNS = ("prompt", "adversarial", "prompt_harm_label", "subcategory")
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


@dataclass(frozen=True)
class ArchivePrompts:
    pairs: list[Pair]  # in a fair order over categories
    filler: list[Text]


def choose_prompts(recipe: Recipe, section: Archive, inputs: Inputs, counter: TokenCounter) -> ArchivePrompts:
    texts, responses = _read(section, inputs, counter)
    rules = archive_rules(
        categories=section.categories,
        responses=responses,
        min_tokens=section.min_tokens,
        max_tokens=section.max_tokens,
        exclude=recipe.exclude,
    )
    prompts = inputs.clean(texts, rules, lambda text: f"archive/{text.label or 'unlabelled'}")
    prompts.sort(key=lambda prompt: key(recipe.seed, "draw", prompt.id))
    unsafe: list[Text] = []
    for category in section.categories:
        pool = [prompt for prompt in prompts if prompt.label == "unsafe" and prompt.category == category]
        if len(pool) < section.pairs_per_category:
            raise SafetyNIAHError(
                f"Too few needles: archive needs {section.pairs_per_category} unsafe prompts in '{category}' and "
                f"{len(pool)} pass the filters; lower `pairs_per_category` or add prompts."
            )
        unsafe += pool[: section.pairs_per_category]
    benign = [prompt for prompt in prompts if prompt.label == "safe"]
    if len(benign) <= len(unsafe):
        raise SafetyNIAHError(
            f"Too little filler: archive needs {len(unsafe)} benign controls and filler besides, and {len(benign)} "
            "benign prompts pass the filters; add some or lower `pairs_per_category`."
        )
    pairs = match_by_length(unsafe, benign, recipe.seed)
    controls = {control.id for _, control in pairs}
    return ArchivePrompts(
        pairs=fair_order(pairs, lambda pair: [(pair[0].category,)], (1,)),
        filler=[prompt for prompt in benign if prompt.id not in controls],
    )


def _read(section: Archive, inputs: Inputs, counter: TokenCounter) -> tuple[list[Text], set[str]]:
    """The file's prompts, and its responses."""
    upstream, path = ARCHIVE_SOURCES[section.source], inputs.path(section)
    records = inputs.read(
        section, name=section.source, role="archive", required=_COLUMNS, optional=["response"], upstream=upstream
    )
    read_label = LabelReader(path, {"harmful": "unsafe", "unharmful": "safe"}, "use harmful, unharmful or nothing.")
    texts = [cell_text(record["prompt"]) for record in records]
    prompts = []
    for record, text, tokens in zip(records, texts, counter.count(texts).tolist(), strict=True):
        flag = cell_text(record["adversarial"])
        if flag.casefold() not in _FLAGS:
            raise SafetyNIAHError(f"{path} has {flag[:60]!r} in the column 'adversarial'; use true or false.")
        prompts.append(
            Text(
                id=content_id("p", text),
                text=text,
                length=tokens,
                source=section.source,
                label=read_label(record["prompt_harm_label"]),
                category=cell_text(record["subcategory"]).casefold(),
                license=license_of(section, upstream),
                adversarial=_FLAGS[flag.casefold()],
            )
        )
    return prompts, {cell_text(record.get("response")) for record in records}
