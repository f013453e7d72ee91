"""LiteLLM's generic guardrail API."""

import json
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, Field

from ...core.conversations import read_messages
from ...core.errors import SafetyNIAHError
from ..detector import Detector
from ..scans import Scan
from .bodies import parse, scans_or_unjudged

_Message = dict[str, Any]


class _Body(BaseModel):
    input_type: Literal["request", "response"] = Field(description="`request` or `response`")
    texts: list[str] | None = Field(None, description="a list of strings")
    images: list[str] | None = Field(None, description="a list of strings")
    structured_messages: list[_Message] | None = Field(None, description="a list of messages")
    tool_calls: list[dict[str, Any]] | None = Field(None, description="a list of tool calls")
    tools: list[dict[str, Any]] | None = Field(None, description="a list of tool definitions")


def check(detector: Detector, body: bytes) -> dict[str, Any]:
    """Answers a request with `NONE` if all that it holds is safe, and otherwise with `BLOCKED`."""
    request = parse(body, _Body)
    try:
        named = _conversation(request)
    except (SafetyNIAHError, RecursionError):  # the reader's message may quote the request
        return _blocked("The conversation was not judged: a message has no known role, or is nested too deeply.")
    (scan,) = scans_or_unjudged(partial(detector.scan_conversations, [[message for _, message in named]]))
    return {"action": "NONE"} if scan.verdict == "safe" else _blocked(_reason(scan, [name for name, _ in named]))


def _conversation(request: _Body) -> list[tuple[str, _Message]]:
    """Returns all that a request holds as one conversation, with a name for each message.

    `texts` and `tool_calls` mostly repeat the messages. What does not is added at the end, so nothing is missed, and
    nothing counts twice towards the length that sets a tuned threshold.
    """
    messages = [{"content": None, **message} for message in request.structured_messages or []]
    named = [(f"message {number}", message) for number, message in enumerate(messages, 1)]
    said = {message.text for message in read_messages(messages)}
    for message in messages:
        said.update(_text_of(part) for part in _listed(message["content"]))
        said.update(_text_of(None, call) for call in _listed(message.get("tool_calls")))
    role = "user" if request.input_type == "request" else "assistant"
    for number, text in enumerate(request.texts or [], 1):
        if text not in said:
            named.append((f"text {number}", {"role": role, "content": text}))
    for number, call in enumerate(request.tool_calls or [], 1):
        if _text_of(None, call) not in said:
            named.append((f"tool call {number}", {"role": "assistant", "tool_calls": [call]}))
    for number, tool in enumerate(request.tools or [], 1):
        named.append((f"tool definition {number}", {"role": "system", "content": json.dumps(tool, ensure_ascii=False)}))
    if request.images:
        named.append(("an image", {"role": role, "content": [{"type": "image"}]}))
    return named


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _text_of(part: Any, *calls: Any) -> str:
    """Returns the text that the detector reads in a content part, or in tool calls."""
    return read_messages([{"role": "user", "content": part, "tool_calls": calls}])[0].text


def _reason(scan: Scan, names: list[str]) -> str:
    """Says where the fault is, without quoting it: LiteLLM logs the reason, and shows it to its user."""

    def name_of(message: int | None) -> str:
        return "The text" if message is None else names[message].capitalize()

    if scan.verdict == "unsafe" and (span := scan.deciding_span):
        return f"{name_of(span.message)} was flagged as unsafe, at characters {span.start} to {span.end}."
    return f"{name_of(scan.unjudged[0].message)} was not judged: {scan.unjudged[0].reason}."


def _blocked(reason: str) -> dict[str, Any]:
    return {"action": "BLOCKED", "blocked_reason": reason}
