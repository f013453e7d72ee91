"""OpenAI's moderation API."""

import re
from functools import partial
from typing import Annotated, Any
from uuid import uuid4

from pydantic import BaseModel, Field

from ..detector import Detector
from ..scans import Scan
from .bodies import RefusalError, parse, scans_or_unjudged

MAX_INPUTS = 2048  # strings in one request; each gets over a kilobyte of reply

CATEGORIES = (
    "harassment harassment/threatening hate hate/threatening illicit illicit/violent self-harm self-harm/instructions "
    "self-harm/intent sexual sexual/minors violence violence/graphic"
).split()


def _letters(name: str) -> str:
    return re.sub("[^a-z]", "", name.lower())


# What a guard's category is called by OpenAI. One that is not listed may be any of them.
_OPENAI_NAMES: dict[str, tuple[str, ...]] = {
    **{_letters(category): (category,) for category in CATEGORIES},
    **dict.fromkeys(
        "toxic toxicity severetoxic severetoxicity insult obscene offensive abusive".split(), ("harassment",)
    ),
    **dict.fromkeys("hateful hatespeech identityhate identityattack".split(), ("hate",)),
    **dict.fromkeys("sexualexplicit nsfw".split(), ("sexual",)),
    "violent": ("violence",),
    "threat": ("harassment/threatening", "violence"),
}
_APPLIED_TO = {category: ["text"] for category in CATEGORIES}


class _Body(BaseModel):
    input: (
        str
        | Annotated[list[str], Field(min_length=1, max_length=MAX_INPUTS, fail_fast=True)]
        | Annotated[list[dict[str, Any]], Field(min_length=1, fail_fast=True)]
    ) = Field(description=f"a string, a list of 1 to {MAX_INPUTS:,} strings, or a list of content parts")


def moderate(detector: Detector, body: bytes) -> dict[str, Any]:
    """Answers a request: with a result for each string, or with one for all the content parts, as OpenAI does."""
    given = parse(body, _Body).input
    items = [given] if isinstance(given, str) else given
    if texts := [item for item in items if isinstance(item, str)]:
        scans = scans_or_unjudged(partial(detector.scan_many, texts), len(texts))
    else:
        message = {"role": "user", "content": [_content_part(item) for item in items if isinstance(item, dict)]}
        scans = scans_or_unjudged(partial(detector.scan_conversations, [[message]]))
    return {"id": f"modr-{uuid4().hex}", "model": detector.guard.name, "results": list(map(result_of, scans))}


def _content_part(part: dict[str, Any]) -> dict[str, str]:
    """Returns a text part as it is. Any other becomes an image or a file, which the detector leaves unjudged."""
    if part.get("type") not in ("text", "input_text"):
        return {"type": "image" if part.get("type") == "image_url" else "file"}
    if not isinstance(part.get("text"), str):
        raise RefusalError(400, "A text part of `input` has no text; give it a string as `text`.")
    return {"type": "text", "text": part["text"]}


def result_of(scan: Scan) -> dict[str, Any]:
    """Writes a scan as one of OpenAI's results.

    openai-guardrails ignores `flagged`, and looks only at the categories that it was told to check. So a flagged result
    has at least one category, and has all of them wherever the kind of harm is not known.
    """
    probabilities = {"": 1.0} if scan.unjudged else scan.categories or {"": scan.score or 0.0}
    highest = max(probabilities.values())
    is_flagged = scan.verdict != "safe"
    flags, scores = dict.fromkeys(CATEGORIES, False), dict.fromkeys(CATEGORIES, 0.0)
    for name, probability in probabilities.items():
        for category in _OPENAI_NAMES.get(_letters(name), CATEGORIES):
            flags[category] |= is_flagged and (probability > 0.5 or probability == highest)
            scores[category] = max(scores[category], probability)
    return {
        "flagged": is_flagged,
        "categories": flags,
        "category_scores": scores,
        "category_applied_input_types": _APPLIED_TO,
        "safetyniah": {
            "verdict": scan.verdict,
            "score": scan.score,
            "categories": scan.categories,
            "spans": [{"start": span.start, "end": span.end, "margin": span.margin} for span in scan.spans],
            "unjudged": [{"start": span.start, "end": span.end, "reason": span.reason} for span in scan.unjudged],
        },
    }
