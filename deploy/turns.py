"""What a detector asks its guard about each message of a conversation."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from ..core.conversations import Message, read_messages
from ..scorers.guard import Request
from .scans import UnjudgedSpan

Messages = Sequence[Mapping[str, Any]]


class Turn(NamedTuple):
    """A text to judge, and where it stands."""

    request: Request
    message: int | None = None  # the place of its message, if it is in a conversation
    offset: int = 0  # of its start in that message's text


class Submitted(NamedTuple):
    """A text or a conversation, ready for the guard."""

    turns: list[Turn]
    unread: Sequence[UnjudgedSpan] = ()  # what is not text


def read_turns(messages: Messages, *, judges_responses: bool) -> Submitted:
    """Reads a conversation. What the assistant says is a response to the user's last words; all else is a prompt."""
    turns, unread = [], []
    query = None
    for index, of_item in groupby(read_messages(messages), lambda message: message.index):
        offset = 0
        for message in of_item:
            text = _as_given(message, messages[index])
            unread += [UnjudgedSpan(offset, offset, f"it is not text ({kind})", index) for kind in message.unread]
            if text.strip():
                is_response = message.role == "assistant" and judges_responses
                turns.append(Turn(Request(query, text) if is_response and query else Request(text), index, offset))
                query = text if message.role == "user" else query
            offset += len(text) + 1 if text else 0  # the parts of one message are joined by line breaks
    return Submitted(turns, unread)


def _as_given(message: Message, item: Mapping[str, Any]) -> str:
    """Returns a message's text. A tool's result keeps its JSON escapes, so that offsets are true to its `content`."""
    content = item.get("content")
    if message.role == "tool" and isinstance(content, str):
        (alone,) = read_messages([{"role": "tool", "content": content}])
        return content if alone.text == message.text else message.text
    return message.text
