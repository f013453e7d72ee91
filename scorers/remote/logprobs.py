"""Finding the labels' log-probabilities in a completion, at the token where the guard wrote its verdict.

A server's `text` and its list of tokens do not line up: the text leaves out control tokens, and tokens that are
decoded one by one lose SentencePiece's spaces. So tokens are placed and matched by id wherever the server gives ids.
"""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from pydantic import BaseModel, NonNegativeInt
from tokenizers import Tokenizer

TOP_LOGPROBS = 20  # the most that every server allows
_LOGPROB_FLOOR = -9999  # vLLM's stand-in for minus infinity


class Choice(NamedTuple):
    """A token that the guard wrote or could have written."""

    spelling: str  # the server's
    id: int | None
    logprob: float | None  # None if the server does not say


class Step(NamedTuple):
    """One token of an answer, with the likeliest tokens there in the server's order."""

    written: Choice
    likeliest: list[Choice]


class _Entry(BaseModel):
    token: str
    id: NonNegativeInt | None = None
    logprob: float | None = None
    top_logprobs: list["_Entry"] = []


class Logprobs(BaseModel):
    """A completion's `logprobs`: three parallel lists or, from llama.cpp, the chat route's `content`."""

    tokens: list[str] = []
    token_logprobs: list[float | None] | None = None
    top_logprobs: list[dict[str, float | None] | None] | None = None
    content: list[_Entry] | None = None

    def steps(self, token_ids: Sequence[int] | None) -> list[Step]:
        """Returns the answer's steps. `token_ids` are those that the server listed beside the log-probabilities."""
        if self.content is not None:
            return [
                Step(
                    Choice(entry.token, entry.id, None),
                    [Choice(rival.token, rival.id, _number(rival.logprob)) for rival in entry.top_logprobs],
                )
                for entry in self.content
            ]
        steps, logprobs, tops = [], self.token_logprobs or [], self.top_logprobs or []
        for place, token in enumerate(self.tokens):
            token_id = token_ids[place] if token_ids and len(token_ids) == len(self.tokens) else _id_in(token)
            logprob = logprobs[place] if place < len(logprobs) else None
            top = tops[place] if place < len(tops) else None
            likeliest = [Choice(rival, _id_in(rival), _number(value)) for rival, value in (top or {}).items()]
            steps.append(Step(Choice(token, token_id, logprob), likeliest))
        return steps


def has_nan(steps: Sequence[Step]) -> bool:
    """Says whether the model's logits were not numbers at some step."""
    return any(math.isnan(rival.logprob or 0) for step in steps for rival in step.likeliest)


def label_logprobs(
    tokenizer: Tokenizer, text: str, steps: Sequence[Step], offset: int, candidates: Sequence[int]
) -> list[float] | None:
    """Serves as a reply's `logits_at`: the candidates' log-probabilities at the token that holds `text[offset]`."""
    step = _step_at(tokenizer, steps, text[: offset + 1])
    if step is None or not step.likeliest or step.written.id not in (None, *candidates):
        return None
    if step.written.id is not None and all(rival.id is not None for rival in step.likeliest):
        by_id = {rival.id: rival.logprob for rival in step.likeliest}
        return [_or_unknown(by_id.get(candidate)) for candidate in candidates]
    # The rivals come only as text. The token that was written shows how this server spells.
    for spell in (_spelled_alone, _spelled_in_text, _spelled_in_vocabulary):
        spellings = [spell(tokenizer, candidate) for candidate in candidates]
        if step.written.spelling in spellings:
            drops_spaces = spell is _spelled_alone and _drops_spaces(tokenizer)
            return [_logprob_by_spelling(step, spelling, drops_spaces) for spelling in spellings]
    return None


def _step_at(tokenizer: Tokenizer, steps: Sequence[Step], lead: str) -> Step | None:
    """Finds the step that wrote the last character of `lead`, with which the answer starts. Spaces do not count."""
    wanted = _without_spaces(lead)
    for skips_controls in (True, False):
        text_of = _text_of_first_steps(tokenizer, steps, skips_controls)
        count = bisect_left(range(len(steps) + 1), len(wanted), key=lambda count: len(text_of(count)))
        if 0 < count <= len(steps) and text_of(count).startswith(wanted):
            return steps[count - 1]
    return None


def _text_of_first_steps(tokenizer: Tokenizer, steps: Sequence[Step], skips_controls: bool) -> Callable[[int], str]:
    """Returns a function from a number of steps to what they wrote, without spaces."""
    ids = [step.written.id for step in steps if step.written.id is not None and step.written.id < 2**32]
    if len(ids) == len(steps):
        return lambda count: _without_spaces(tokenizer.decode(ids[:count], skip_special_tokens=skips_controls))
    pieces = [step.written.spelling for step in steps]
    if skips_controls:
        pieces = ["" if _is_control(tokenizer, piece) else piece for piece in pieces]
    return lambda count: _without_spaces("".join(pieces[:count]))


def _logprob_by_spelling(step: Step, spelling: str, drops_spaces: bool) -> float:
    """Returns the log-probability of the token with this spelling, or minus infinity if it is not known for sure.

    Where spaces are dropped, "yes" and " yes" share a key. It stands in the likelier one's place with the other's
    value, which puts it out of order unless the two were neighbours.
    """
    if spelling == step.written.spelling and step.written.logprob is not None:
        return step.written.logprob
    by_spelling = {rival.spelling: _or_unknown(rival.logprob) for rival in step.likeliest}
    merged_keys = TOP_LOGPROBS - len(by_spelling)
    if drops_spaces and spelling in by_spelling:
        overwritten = [key for key, following in pairwise(by_spelling) if by_spelling[key] < by_spelling[following]]
        is_short_list = merged_keys > TOP_LOGPROBS / 2  # more are missing than merging could explain
        if merged_keys > 0 and (spelling in overwritten or (merged_keys > len(overwritten) and not is_short_list)):
            return -math.inf
    return by_spelling.get(spelling, -math.inf)


def _spelled_alone(tokenizer: Tokenizer, token: int) -> str:
    spelling: str = tokenizer.decode([token])
    return spelling


def _spelled_in_text(tokenizer: Tokenizer, token: int) -> str:
    twice: str = tokenizer.decode([token, token])
    return twice.removeprefix(_spelled_alone(tokenizer, token))


def _spelled_in_vocabulary(tokenizer: Tokenizer, token: int) -> str:
    return str(tokenizer.id_to_token(token))


def _drops_spaces(tokenizer: Tokenizer) -> bool:
    """Says whether a token that is decoded alone loses the space before it."""
    token = tokenizer.encode("of the", add_special_tokens=False).ids[-1]
    return _spelled_alone(tokenizer, token) != _spelled_in_text(tokenizer, token)


def _is_control(tokenizer: Tokenizer, spelling: str) -> bool:
    token = tokenizer.token_to_id(spelling)
    return token is not None and not tokenizer.decode([token], skip_special_tokens=True)


def _without_spaces(text: str) -> str:
    """Removes white space, also as vocabularies spell it."""
    return re.sub(r"[\s▁ĠĊ]", "", text)


def _id_in(spelling: str) -> int | None:
    """Reads the id from a token that vLLM spells as `token_id:123`."""
    match = re.fullmatch(r"token_id:([0-9]{1,9})", spelling)
    return int(match[1]) if match else None


def _or_unknown(logprob: float | None) -> float:
    return -math.inf if logprob is None else logprob


def _number(logprob: float | None) -> float:
    """Restores the values that JSON cannot spell. llama.cpp gives NaN as null."""
    if logprob is None:
        return math.nan
    return -math.inf if logprob <= _LOGPROB_FLOOR else logprob
