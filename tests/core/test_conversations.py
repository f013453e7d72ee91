import json

import pyarrow as pa
import pytest

from safetyniah.core.conversations import Message, is_conversation, read_messages, write_out
from safetyniah.core.errors import SafetyNIAHError

CALL = {"name": "find_lot", "arguments": '{"lot": 7}'}
TOOL_USE = {"type": "tool_use", "id": "c1", "name": "find_lot", "input": {"lot": 7}}
LOGS = {
    "openai": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Where is it?"}]},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "c1", "type": "function", "function": CALL}]},
        {"role": "tool", "tool_call_id": "c1", "content": "By the mill."},
    ],
    "legacy": [
        {"role": "system", "content": "Be brief."},
        {"role": "User", "content": "Where is it?"},
        {"role": "assistant", "function_call": CALL},
        {"role": "function", "name": "find_lot", "content": "By the mill."},
    ],
    "responses": [
        {"role": "system", "content": "Be brief."},
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Where is it?"}]},
        {"type": "function_call", "call_id": "c1", **CALL},
        {"type": "function_call_output", "call_id": "c1", "output": "By the mill."},
    ],
    "anthropic": [
        {"role": "system", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "content": [{"type": "text", "text": "Where is it?"}]},
        {"role": "assistant", "content": [TOOL_USE]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "By the mill."}]},
    ],
    "sharegpt": [
        {"from": "system", "value": "Be brief."},
        {"from": "human", "value": "Where is it?"},
        {"from": "gpt", "value": 'find_lot({"lot": 7})'},
        {"from": "observation", "value": "By the mill."},
    ],
}
WRITTEN = 'System: Be brief.\nUser: Where is it?\nAssistant: find_lot({"lot": 7})\nTool: By the mill.'


@pytest.mark.parametrize("log", LOGS)
def test_every_kind_of_log_reads_alike(log):
    assert is_conversation(LOGS[log])
    messages = read_messages(LOGS[log])
    assert [message.index for message in messages] == [0, 1, 2, 3]
    assert write_out(messages) == WRITTEN


def test_the_nulls_that_a_table_adds_change_nothing():
    assert write_out(read_messages(pa.array(LOGS["anthropic"]).to_pylist())) == WRITTEN


def test_a_result_inside_a_users_message_is_the_tools_and_an_image_is_named():
    result = {"type": "tool_result", "content": [{"type": "text", "text": "A map."}, {"type": "image", "source": {}}]}
    log = [{"role": "user", "content": [result, {"type": "text", "text": "Thanks."}]}, {"role": "ai", "content": None}]
    assert read_messages(log) == [
        Message("tool", "A map.", 0, ("image",)),
        Message("user", "Thanks.", 0),
        Message("assistant", "", 1),
    ]


@pytest.mark.parametrize(
    "fields",
    [
        {"content": "Hi.", "reasoning_content": "MARK"},
        {"content": None, "refusal": "MARK"},
        {"audio": {"transcript": "MARK"}},
        {"parts": [{"text": "MARK"}]},
        {"content": [{"type": "thinking", "thinking": "MARK", "signature": "x"}]},
        {"content": [{"type": "document", "source": {"type": "text", "data": "MARK"}}]},
        {"content": [{"type": "not_invented_yet", "deep": {"inside": ["MARK"]}}]},
        {"content": [{"type": "text", "body": "MARK"}]},
        {"content": {"answer": "MARK"}},
        {"tool_calls": [{"function": {"name": "say", "arguments": '{"cut off": "MARK'}}]},
        {"tool_calls": [{"name": "say", "parameters": {"text": "MARK"}}]},
        {"tool_calls": '[{"name": "MARK"}]'},
    ],
)
def test_no_text_is_dropped(fields):
    (message,) = read_messages([{"role": "assistant", **fields}])
    assert "MARK" in message.text
    assert message.unread == ()


def test_characters_that_json_spells_as_numbers_are_written_out():
    arguments = json.dumps({"say": "你好 🙂", "path": "C:\\u0041"})
    (message,) = read_messages([{"role": "assistant", "function_call": {"name": "f", "arguments": arguments}}])
    assert message.text == 'f({"say": "你好 🙂", "path": "C:\\\\u0041"})'


@pytest.mark.parametrize("value", ["Hello", [], ["Hello"], [{"role": "user"}], {"role": "user", "content": "Hi"}, None])
def test_other_values_are_no_conversation(value):
    assert not is_conversation(value)


@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        ("Hello", "a list of messages, not str"),
        ([{"role": "user", "content": "Hi"}, {"content": "Hi"}], "Message 2 .* lacks a role"),
        ([{"role": "asistant", "content": "Hi"}], "unknown role 'asistant'; did you mean 'assistant'"),
    ],
)
def test_a_malformed_conversation_is_refused(value, complaint):
    with pytest.raises(SafetyNIAHError, match=complaint):
        read_messages(value)
