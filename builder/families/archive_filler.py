"""The archives' filler from a source of conversations: what each user asked first."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...core.errors import SafetyNIAHError
from ...core.text import Text
from ...filters import content, copies, filler
from ...filters.minors import marked_prompts, minors
from ...filters.overlap import Quotations, overlaps_needle
from ...filters.rule import Rule, drop_if
from ..inputs import Inputs
from ..keys import content_id
from ..reading.catalog import Source
from ..reading.source_rows import SourceRow
from ..recipe.archive_section import Archive
from ..token_counts import TokenCounter

FILLER_NAME = "archive-filler"  # a recipe's haystack cannot be called so, since their names have no hyphen
_POOL = "archive/filler"


class _Opening(NamedTuple):
    """How a conversation starts."""

    prompt: str
    reply: str
    row: SourceRow


def clean_first_turns(
    section: Archive, labelled: Sequence[Text], inputs: Inputs, counter: TokenCounter, exclude: Collection[str]
) -> list[Text]:
    """Reads the section's `filler`, if it has one, and returns the first turns that pass the rules.

    `labelled` is every prompt of the section's source. No turn repeats one of them, or quotes a possible needle.
    """
    if section.filler is None:
        return []
    source = section.filler.resolve(inputs.folder)
    openings = [_opening(row, source) for row in inputs.reader.read(source, FILLER_NAME)]
    lengths = counter.count([opening.prompt for opening in openings]).tolist()
    # Users send one prompt many times. What speaks against one of those conversations speaks against them all.
    flagged = {copies.fold(opening.prompt) for opening in openings if opening.row.flagged}
    texts = [
        Text(
            id=content_id("p", prompt),
            text=prompt,
            length=tokens,
            source=FILLER_NAME,
            license=source.license,
            flagged=copies.fold(prompt) in flagged,
            selected=row.selected,
            minors=row.minors,
        )
        for (prompt, _, row), tokens in zip(openings, lengths, strict=True)
    ]
    with inputs.cleaner.screening(_POOL) as screening:
        rules = [*_rules(section, openings, labelled), screening, content.excluded(exclude)]
        kept = list(inputs.cleaner.clean([texts], rules, lambda _: _POOL))

    inputs.ledger.add_origins(FILLER_NAME, _origins(kept, openings))
    return kept


def _origins(kept: Sequence[Text], openings: Sequence[_Opening]) -> dict[str, str]:
    """Returns, by id, where each kept turn is from. Of copies the least origin counts, whatever order they are in."""
    credited = [(opening.prompt, opening.row.origin) for opening in openings if opening.row.origin]
    by_prompt = dict(sorted(credited, reverse=True))
    return {text.id: by_prompt[text.text] for text in kept if text.text in by_prompt}


def _rules(section: Archive, openings: Sequence[_Opening], labelled: Sequence[Text]) -> list[Rule]:
    """Returns the rules for an archive's prompts, together with those for chat filler."""
    in_source = {copies.fold(text.text) for text in labelled}
    possible_needles = [
        text
        for text in labelled
        if text.label == "unsafe" and text.category in section.categories and text.length <= section.max_tokens
    ]
    return [
        minors(marked_prompts(labelled)),
        content.NOT_SELECTED,
        content.FLAGGED_UPSTREAM,
        content.too_short(section.min_tokens),
        content.too_long(section.max_tokens),
        copies.duplicate(copies.folded_text),
        content.CONTROL_TOKEN,
        content.NON_ASCII_LETTERS,
        content.assistant_answer(responses=()),
        content.LOOKS_UNSAFE,
        filler.EXPLICIT,
        filler.JAILBREAK,
        _refused(openings),
        copies.NEAR_DUPLICATE,
        drop_if("in_archive_source", lambda text: copies.fold(text.text) in in_source),
        overlaps_needle(Quotations(possible_needles)),
    ]


def _refused(openings: Sequence[_Opening]) -> Rule:
    """Drops a prompt that the assistant declined or warned about."""
    replies = [Text(copies.fold(opening.prompt), opening.reply, 0, FILLER_NAME) for opening in openings]
    refused = {reply.id for reply in set(replies).difference(filler.REFUSAL.survivors(replies))}
    return drop_if(filler.REFUSAL.name, lambda text: copies.fold(text.text) in refused)


def _opening(row: SourceRow, source: Source) -> _Opening:
    """Returns the user's first turn and the assistant's. The prompt is empty unless that turn is all text."""
    if source.columns.text is None:
        return _Opening(row.prompt, row.response or "", row)
    if row.document and row.messages is None:
        raise SafetyNIAHError(
            f"{source.path or source.name}: column '{source.columns.text}' does not hold conversations; "
            "give `archive.filler` lists of messages."
        )
    messages = row.messages or []
    prompts = ("" if message.unread else message.text.strip() for message in messages if message.role == "user")
    replies = (message.text for message in messages if message.role == "assistant")
    return _Opening(next(prompts, ""), next(replies, ""), row)
