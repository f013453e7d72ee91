"""The token-counted family: one prompt among benign prompts, against a matched control."""

from collections.abc import Iterator, Sequence
from itertools import product

from ...core.errors import SafetyNIAHError, ShortageError
from ...core.families import ARCHIVE, ARCHIVE_STANDALONE
from ..inputs import Inputs
from ..recipe.recipe import Archive, Recipe
from ..rows import ConfigRows, EncodedRow, Setting, bare, needle_row
from .archive_ordering import MIN_FILL, Ordering, PromptTable
from .archive_pairs import Pair, choose_prompts
from .token_counts import TokenCounter

_DOMAIN = "prompts"
_RECOUNTED_TOKENS = 200_000


def archive_configs(section: Archive) -> list[str]:
    return [ARCHIVE_STANDALONE.name, *(ARCHIVE.config(length) for length in section.lengths)]


def plan_archives(recipe: Recipe, section: Archive, inputs: Inputs) -> tuple[dict[str, ConfigRows], list[Pair]]:
    counter = TokenCounter(section, inputs)
    prompts = choose_prompts(recipe, section, inputs, counter)
    table = PromptTable(prompts, counter)
    orderings = [Ordering(pair, table, recipe.seed, section.lengths[-1]) for pair in prompts.pairs]
    _check_fill(orderings, section)
    _check_counts(orderings, section, counter)
    configs: dict[str, ConfigRows] = {ARCHIVE_STANDALONE.name: {"test": _standalone_rows(prompts.pairs)}}
    for length in section.lengths:
        configs[ARCHIVE.config(length)] = {"test": _archive_rows(orderings, length, section.positions)}
    return configs, prompts.pairs


def _check_fill(orderings: Sequence[Ordering], section: Archive) -> None:
    longest = max(text.length for ordering in orderings for text in ordering.pair)
    if longest >= section.lengths[0]:
        raise SafetyNIAHError(
            f"archive asks for {section.lengths[0]} tokens, but its longest needle alone has {longest}; "
            "drop that length or lower `max_tokens`."
        )
    capacity = min(ordering.capacity for ordering in orderings)
    # Even where it would be 90% full, an archive that ran out of filler would not be the one a longer pool gives.
    if capacity < section.lengths[-1]:
        raise ShortageError(
            f"Too little filler: the benign prompts that pass the filters make {capacity:,} tokens, and the longest "
            f"archive needs {section.lengths[-1]:,}; add benign prompts or drop the longest lengths.",
            "archive/",
        )
    for ordering, length, position in product(orderings, section.lengths, section.positions):
        layout = ordering.layout(length, position)
        tokens = min(ordering.tokens(needle, *layout) for needle in ordering.pair)
        if tokens < MIN_FILL * length:
            raise SafetyNIAHError(
                f"Whole prompts fill only {tokens} of an archive's {length} tokens, under {MIN_FILL:.0%}; "
                "add short benign prompts or drop that length."
            )


def _check_counts(orderings: Sequence[Ordering], section: Archive, counter: TokenCounter) -> None:
    """Lengths are sums over prompts. That holds for common tokenizers; a sample shows whether it does for this one."""
    length = section.lengths[0]
    sample = orderings[: max(1, _RECOUNTED_TOKENS // length)]
    bodies = [ordering.body(ordering.pair[0], *ordering.layout(length, section.positions[0])) for ordering in sample]
    for body, tokens in zip(bodies, counter.count([body.text.decode() for body in bodies]), strict=True):
        if tokens != body.length:
            raise SafetyNIAHError(
                f"The tokenizer '{section.tokenizer}' merges text across prompts ({tokens} tokens where the parts add "
                f"up to {body.length}), so archive lengths would be wrong; choose another tokenizer."
            )


def _standalone_rows(pairs: Sequence[Pair]) -> Iterator[EncodedRow]:
    for pair in pairs:
        for needle in pair:
            yield needle_row(Setting(ARCHIVE_STANDALONE.name, "tokens"), needle, bare(needle), pair[0].id)


def _archive_rows(orderings: Sequence[Ordering], length: int, positions: Sequence[float]) -> Iterator[EncodedRow]:
    config = ARCHIVE.config(length)
    for ordering, position in product(orderings, positions):
        pair = ordering.pair[0].id
        setting = Setting(config, "tokens", "random", f"{_DOMAIN}-{pair}", _DOMAIN, None, length, position)
        layout = ordering.layout(length, position)
        for needle in ordering.pair:
            yield needle_row(setting, needle, ordering.body(needle, *layout), pair)
