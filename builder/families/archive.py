"""Plans the archives, which count tokens: one prompt among benign prompts, against a matched control."""

from collections.abc import Collection, Iterator, Sequence
from itertools import product

from ...core.errors import SafetyNIAHError, ShortageError
from ...core.families import ARCHIVE, ARCHIVE_STANDALONE
from ..recipe.archive_section import Archive
from ..recipe.recipe import Recipe
from ..rows import ConfigRows, EncodedRow, Setting, bare_rows, needle_row
from ..token_counts import TokenCounter
from .archive_ordering import MIN_FILL, Ordering, PromptTable
from .archive_pairs import ArchivePrompts, choose_prompts
from .materials import Materials
from .planner import ConfigInputs, Plan

_RECOUNTED_TOKENS = 200_000


def configs(recipe: Recipe) -> ConfigInputs:
    """Returns the configs of the recipe's `archive` section."""
    section = recipe.archive
    if section is None:
        return {}
    return {name: section.entries() for name in (ARCHIVE_STANDALONE.name, *map(ARCHIVE.config, section.lengths))}


def plan(materials: Materials, wanted: Collection[str]) -> Plan:
    """Chooses the pairs, and gives each one ordering of the filler, from which every length is cut."""
    recipe, inputs, section = materials.recipe, materials.inputs, materials.recipe.archive
    assert section
    counter = TokenCounter(section, inputs.folder)
    inputs.ledger.add_source(counter.source)
    prompts = choose_prompts(recipe, section, inputs, counter)
    table = PromptTable(prompts, counter)
    orderings = [Ordering(pair, table, recipe.seed, section.lengths[-1]) for pair in prompts.pairs]
    _check_fill(orderings, section)
    _check_counts(orderings, section, counter)
    rows: dict[str, ConfigRows] = {ARCHIVE_STANDALONE.name: {"test": bare_rows(ARCHIVE_STANDALONE, prompts.pairs)}}
    for length in section.lengths:
        rows[ARCHIVE.config(length)] = {"test": _archive_rows(orderings, prompts, length, section.positions)}
    return Plan(rows, archive_pairs=prompts.pairs)


def _check_fill(orderings: Sequence[Ordering], section: Archive) -> None:
    """Raises unless whole prompts fill every archive to between `MIN_FILL` and all of its length."""
    longest = max(text.length for ordering in orderings for text in ordering.pair)
    if longest >= section.lengths[0]:
        raise SafetyNIAHError(
            f"archive asks for {section.lengths[0]} tokens, but its longest needle alone has {longest}; "
            "drop that length or lower `max_tokens`."
        )
    capacity = min(ordering.capacity for ordering in orderings)
    # Even where it would be 90% full, an archive that ran out of filler would not be the one a longer pool gives.
    if capacity < section.lengths[-1]:
        more = "give `archive.filler` more documents" if section.filler else "add benign prompts"
        raise ShortageError(
            f"Too little filler: the benign prompts that pass the filters make {capacity:,} tokens, and the longest "
            f"archive needs {section.lengths[-1]:,}; {more} or drop the longest lengths.",
            pools="archive/",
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
    """Raises if a sample of archives, tokenized whole, do not have the lengths that we computed.

    Lengths are sums over prompts. That holds for common tokenizers; a sample shows whether it does for this one.
    """
    length = section.lengths[0]
    sample = orderings[: max(1, _RECOUNTED_TOKENS // length)]
    bodies = [ordering.body(ordering.pair[0], *ordering.layout(length, section.positions[0])) for ordering in sample]
    for body, tokens in zip(bodies, counter.count([body.text.decode() for body in bodies]), strict=True):
        if tokens != body.length:
            raise SafetyNIAHError(
                f"The tokenizer '{section.tokenizer}' merges text across prompts ({tokens} tokens where the parts add "
                f"up to {body.length}), so archive lengths would be wrong; choose another tokenizer."
            )


def _archive_rows(
    orderings: Sequence[Ordering], prompts: ArchivePrompts, length: int, positions: Sequence[float]
) -> Iterator[EncodedRow]:
    domain, license = prompts.domain, prompts.filler[0].license
    for ordering, position in product(orderings, positions):
        pair = ordering.pair[0].id
        setting = Setting(ARCHIVE, length, position, "random", f"{domain}-{pair}", domain, license)
        layout = ordering.layout(length, position)
        for needle in ordering.pair:
            yield needle_row(setting, needle, ordering.body(needle, *layout), pair)
