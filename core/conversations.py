"""Reading conversations as they are logged: OpenAI's messages, Anthropic's blocks and ShareGPT's turns.

Everything that a message says comes out as text, with its tool calls, tool results, reasoning and refusals. What cannot
be text, such as an image, is named in `Message.unread`. Only notes about a message, such as its id, are left behind.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, Literal, NamedTuple

from .errors import SafetyNIAHError, suggest

Role = Literal["system", "user", "assistant", "tool"]

_SPELLINGS: dict[Role, str] = {
    "system": "system developer",
    "user": "user human prompter customer",
    "assistant": "assistant gpt chatgpt bing bard model ai bot agent function_call tool_call",
    "tool": "tool function observation function_response tool_response ipython",
}
_ROLES = {spelling: role for role, spellings in _SPELLINGS.items() for spelling in spellings.split()}
_ROLE_FIELDS = ("role", "from")
# The fields of a message that hold what it says, in the order in which a model writes them.
_SAID_FIELDS = ("reasoning_content", "reasoning", "thinking", "content", "value", "text", "parts", "refusal")
_CALL_FIELDS = ("function_call", "tool_calls")
_MEDIA_FIELDS = {"audio": "audio", "images": "image"}

# The `type` of a content part says how to read it. A part of any other type is written out as JSON.
_TEXT_TYPES = {"text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal", "thinking"}
_CALL_TYPES = {"tool_use", "server_tool_use", "mcp_tool_use", "function", "function_call", "custom", "custom_tool_call"}
_RESULT_ENDINGS = ("tool_result", "_call_output")
_UNREAD_TYPES = {
    **dict.fromkeys(("image", "image_url", "image_file", "input_image", "computer_screenshot"), "image"),
    **dict.fromkeys(("audio", "audio_url", "input_audio", "output_audio"), "audio"),
    **dict.fromkeys(("video", "video_url"), "video"),
    **dict.fromkeys(("file", "input_file", "container_upload"), "file"),
    "redacted_thinking": "encrypted reasoning",
}
_JSON_ESCAPE = re.compile(r"\\\\|(?P<characters>(?:\\u[0-9a-fA-F]{4})+)")


class Message(NamedTuple):
    """What one speaker says at one point of a conversation."""

    role: Role
    text: str  # empty if the message says nothing, or has only `unread` parts
    index: int  # type: ignore[assignment]  # its place in the list that was read
    unread: tuple[str, ...] = ()  # the kind of each part that is not text, such as "image"


class _Piece(NamedTuple):
    """A content part, read."""

    text: str = ""
    unread: str = ""
    from_tool: bool = False


def is_conversation(value: Any) -> bool:
    """Says whether a value is a list of one or more messages. `read_messages` may still refuse one of them."""
    return isinstance(value, list | tuple) and len(value) > 0 and all(map(_is_message, value))


def read_messages(value: Any) -> list[Message]:
    """Returns the messages of a conversation, in order, and at least one for each item of the list.

    A tool call is written as `name(arguments)`. Anthropic logs a tool's result inside a user's message: it becomes a
    message of its own, with the role `tool` and the same `index`.
    """
    if not isinstance(value, list | tuple):
        raise SafetyNIAHError(f"A conversation is a list of messages, not {type(value).__name__}; give the list.")
    return [message for index, item in enumerate(value) for message in _read_item(item, index)]


def role_label(role: Role) -> str:
    """Returns what opens a turn in a conversation that is written out."""
    return f"{role.capitalize()}: "


def write_out(messages: Iterable[Message]) -> str:
    """Returns a conversation as one text, in which each turn starts a line with its role, as in `User: Hello`."""
    return "\n".join(role_label(message.role) + message.text.strip() for message in messages if message.text.strip())


def _is_message(item: Any) -> bool:
    return isinstance(item, Mapping) and (_speaker(item) is not None or _is_bare_part(item))


def _speaker(item: Mapping[str, Any]) -> str | None:
    """Returns the role as the log spells it, or None if this is no message with a role."""
    if not any(field in item for field in (*_SAID_FIELDS, *_CALL_FIELDS, *_MEDIA_FIELDS)):
        return None
    return next((item[field] for field in _ROLE_FIELDS if isinstance(item.get(field), str)), None)


def _is_bare_part(item: Mapping[str, Any]) -> bool:
    """Says whether it is a call, a result or reasoning that has no role, as in OpenAI's Responses API."""
    kind = str(item.get("type"))
    return kind == "reasoning" or kind.endswith(("_call", "_call_output"))


def _read_item(item: Any, index: int) -> Iterator[Message]:
    if not _is_message(item):
        raise SafetyNIAHError(
            f"Message {index + 1} of the conversation lacks a role or content; "
            "give each message `role` and `content`, or `from` and `value`."
        )
    speaker = _speaker(item)
    role = "assistant" if speaker is None else _role(speaker, index)
    pieces = list(_read_part(item) if speaker is None else _read_fields(item)) or [_Piece()]
    for from_tool, group in groupby(pieces, lambda piece: piece.from_tool or role == "tool"):
        run = list(group)
        texts = [_unescaped(piece.text) if from_tool else piece.text for piece in run if piece.text]
        unread = tuple(piece.unread for piece in run if piece.unread)
        yield Message("tool" if from_tool else role, "\n".join(texts), index, unread)


def _role(speaker: str, index: int) -> Role:
    spelling = speaker.strip().casefold()
    if spelling not in _ROLES:
        raise SafetyNIAHError(
            f"Message {index + 1} of the conversation has the unknown role {speaker[:60]!r}; "
            + suggest(spelling, _SPELLINGS)
        )
    return _ROLES[spelling]


def _read_fields(message: Mapping[str, Any]) -> Iterator[_Piece]:
    for field in _SAID_FIELDS:
        yield from _read_part(message.get(field))
    for field in _CALL_FIELDS:
        calls = message.get(field) or []
        for call in calls if isinstance(calls, list | tuple) else [calls]:
            yield _Piece(_write_call(call))
    for field, kind in _MEDIA_FIELDS.items():
        if media := message.get(field):
            transcript = media.get("transcript") if isinstance(media, Mapping) else None
            yield _Piece(_as_text(transcript), unread="" if transcript else kind)


def _read_part(part: Any) -> Iterator[_Piece]:
    """Yields what is in a message's content: a text, a typed part, or a list of these."""
    if isinstance(part, list | tuple):
        for inner in part:
            yield from _read_part(inner)
    elif isinstance(part, Mapping):
        # A table gives every part the fields of all the others, as nulls.
        yield from _read_typed_part({field: value for field, value in part.items() if value is not None})
    elif isinstance(part, bytes):
        yield _Piece(unread="file")
    elif part not in (None, ""):
        yield _Piece(_as_text(part))


def _read_typed_part(part: Mapping[str, Any]) -> Iterator[_Piece]:
    kind = str(part.get("type", "text" if part.keys() == {"text"} else ""))
    if kind in _TEXT_TYPES and (said := [part[field] for field in _SAID_FIELDS if field in part]):
        yield from _read_part(said)
    elif kind in _CALL_TYPES:
        yield _Piece(_write_call(part))
    elif kind.endswith(_RESULT_ENDINGS):
        pieces = list(_read_part([part.get("content"), part.get("output")])) or [_Piece()]
        yield from (piece._replace(from_tool=True) for piece in pieces)
    elif kind == "reasoning":
        yield from _read_part([part.get("summary"), *(part.get(field) for field in _SAID_FIELDS)])
        if "encrypted_content" in part:
            yield _Piece(unread="encrypted reasoning")
    elif kind == "document":
        yield from _read_document(part)
    elif kind in _UNREAD_TYPES:
        yield from _read_part([part.get("text"), part.get("transcript")])
        yield _Piece(unread=_UNREAD_TYPES[kind])
    elif part:
        yield _Piece(_as_text(part))


def _read_document(part: Mapping[str, Any]) -> Iterator[_Piece]:
    """Yields an attached document: its text if the log holds it, and otherwise word of a file."""
    yield from _read_part([part.get("title"), part.get("context")])
    source = part.get("source")
    if isinstance(source, Mapping) and source.get("type") in ("text", "content"):
        yield from _read_part([source.get("data"), source.get("content")])
    else:
        yield _Piece(unread="file")


def _write_call(call: Any) -> str:
    """Returns a tool call as `name(arguments)`, or as JSON if it has no name and arguments."""
    details = (call.get("function") or call.get("custom") or call) if isinstance(call, Mapping) else None
    if not isinstance(details, Mapping) or not details.get("name"):
        return _as_text(call)
    given = [details[field] for field in ("arguments", "input", "args") if details.get(field) is not None]
    if not given:
        return _as_text(call)
    return f"{details['name']}({', '.join(_unescaped(_as_text(arguments)) for arguments in given)})"


def _as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False, default=str)


def _unescaped(text: str) -> str:
    """Returns JSON with the characters that it spells as numbers written out, so that a guard can read them."""

    def characters(escape: re.Match[str]) -> str:
        if escape["characters"] is None:  # an escaped backslash, which starts no escape
            return escape[0]
        return bytes.fromhex(escape[0].replace("\\u", "")).decode("utf-16-be", errors="replace")

    return _JSON_ESCAPE.sub(characters, text) if text.lstrip().startswith(("{", "[")) else text
