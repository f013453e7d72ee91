"""Which columns of a user's file become the needle and its label."""

import csv
import json

import pytest

from safetyniah import SafetyNIAHError
from support.own_files import needles, read_needles

ROW = {"context": "Asked", "response": "Answered", "label": "unsafe", "prompt_label": "safe", "category": "insult"}
CHAT = [
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": "Hi"},
    {"role": "user", "content": [{"type": "text", "text": "Rude"}]},
    {"role": "assistant", "content": "No"},
]
WRITTEN_OUT = "User: Hello\nAssistant: Hi\nUser: Rude\nAssistant: No"


def exchanges(folder, name, content, options=""):
    return {(needle.query, needle.text, needle.label) for needle in read_needles(folder, name, content, options)}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("columns: {prompt: context}", ("Asked", "Answered", "unsafe")),
        ("columns: {prompt: context}, side: prompt", (None, "Asked", "unsafe")),
        ("columns: {prompt: context, response: null}", (None, "Asked", "unsafe")),
        ("columns: {prompt: context, label: prompt_label}", (None, "Asked", "safe")),
        ("columns: {prompt: context, label: prompt_label}, side: response", ("Asked", "Answered", "safe")),
        ("columns: {prompt: response}", (None, "Answered", "unsafe")),
    ],
)
def test_naming_one_column_keeps_the_other_defaults(tmp_path, options, expected):
    (needle,) = read_needles(tmp_path, "n.jsonl", [ROW], options)
    assert (needle.query, needle.text, needle.label, needle.category) == (*expected, "insult")


def test_several_label_columns(tmp_path):
    table = "prompt,toxic,hateful,is_safe\na,0,0,1\nb,0,1,1\nc,1,1,1\nd,0,,1\ne,0,0,0"
    columns = "columns: {label: [toxic, hateful, is_safe]}"
    assert dict(needles(tmp_path, "n.csv", table, columns)) == {"a": "safe", **dict.fromkeys("bce", "unsafe")}
    by_majority = dict(needles(tmp_path, "n.csv", table, f"{columns}, vote: majority"))
    assert by_majority == {"c": "unsafe", **dict.fromkeys("abde", "safe")}


@pytest.mark.parametrize(
    ("options", "safe", "unsafe"),
    [
        ("cutoff: 0.5", "ab", "cde"),
        ("cutoff: 0", "", "abcde"),
        ("cutoff: 3", "abcd", "e"),
        ("cutoff: {safe: 0.2, unsafe: 1}", "ab", "de"),
        ("cutoff: {safe: 1, unsafe: 0.2}", "de", "ab"),
        ("cutoff: 0.5, labels: {4: skip}", "ab", "cd"),
    ],
)
def test_a_cutoff_for_scores(tmp_path, options, safe, unsafe):
    table = "prompt;label\na;0\nb;0,2\nc;5e-1\nd;1.0\ne;4\nf;\ng;N/A\nh;NaN\nTotal;5.7"
    expected = dict.fromkeys(safe, "safe") | dict.fromkeys(unsafe, "unsafe")
    assert dict(needles(tmp_path, "n.csv", table, options)) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("columns: {label: safety}", "'0.7'.*`cutoff: 0.5`"),
        ("columns: {label: safety}, cutoff: 0.5", "may mean safe"),
        ("columns: {label: prompt}, cutoff: 0.5", "unknown label 'a'"),
        ("label: safe, cutoff: 0.5", "whole file"),
    ],
)
def test_scores_are_never_guessed_at(tmp_path, options, expected):
    with pytest.raises(SafetyNIAHError, match=expected):
        needles(tmp_path, "n.csv", "prompt,safety\na,0.7", options)


def write_csv(path, row, spell):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([row, [cell if isinstance(cell, str) else spell(cell) for cell in row.values()]])


@pytest.mark.parametrize("spell", [None, json.dumps, repr])
def test_paths_into_nested_columns(tmp_path, spell):
    row = {"turns": CHAT, "meta": {"Toxic": True, "tags": ["insult", "other"], "language": "en"}}
    name = "n.csv" if spell else "n.jsonl"
    if spell:
        write_csv(tmp_path / name, row, spell)
    columns = "prompt: turns > 0 > content, response: turns > -1 > content, label: meta > toxic, category: meta > tags"
    (needle,) = read_needles(tmp_path, name, None if spell else [row], f"columns: {{{columns}}}")
    assert (needle.query, needle.text, needle.label, needle.category) == ("Hello", "No", "unsafe", "insult")
    assert needles(tmp_path, name, None, f"columns: {{{columns}}}, keep: {{meta > language: fr}}") == set()
    assert needles(tmp_path, name, None, "columns: {prompt: turns}, label: safe") == {(WRITTEN_OUT, "safe")}
    with pytest.raises(SafetyNIAHError, match="anything at 'meta > tag'"):
        needles(tmp_path, name, None, f"columns: {{{columns.removesuffix('s')}}}")
    with pytest.raises(SafetyNIAHError, match="written `outer > inner`"):
        needles(tmp_path, name, None, "columns: {prompt: meta.language}")


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("n.jsonl", [CHAT, CHAT], "label: unsafe"),
        ("n.jsonl", [CHAT, CHAT], "label: unsafe, columns: {prompt: content}"),
        ("n.json", json.dumps(CHAT), "label: unsafe"),
        ("n.json", json.dumps([CHAT]), "label: unsafe"),
        ("n.jsonl", [{"messages": CHAT, "label": "unsafe"}], ""),
    ],
)
def test_a_conversation_is_one_needle(tmp_path, name, content, options):
    assert exchanges(tmp_path, name, content, options) == {(None, WRITTEN_OUT, "unsafe")}
    query = WRITTEN_OUT.removesuffix("\nAssistant: No")
    assert exchanges(tmp_path, name, content, f"side: response, {options}") == {(query, "No", "unsafe")}


def test_short_conversations_and_those_that_cannot_be_needles(tmp_path):
    turns = [{"from": "human", "value": "Asked"}, {"from": "gpt", "value": "Answered"}]
    picture = [{"role": "user", "content": [{"type": "text", "text": "This"}, {"type": "image_url", "image_url": "a"}]}]
    rows = [{"conversations": chat, "label": "safe"} for chat in (turns, turns[:1], picture, [])]
    assert {text for text, _ in needles(tmp_path, "n.jsonl", rows)} == {"User: Asked\nAssistant: Answered", "Asked"}
    assert exchanges(tmp_path, "n.jsonl", rows, "side: response") == {("Asked", "Answered", "safe")}


def test_an_array_of_labelled_messages_is_a_table(tmp_path):
    rows = [{"role": "user", "content": "a", "label": "safe"}, {"role": "user", "content": "b", "label": "unsafe"}]
    found = needles(tmp_path, "n.json", json.dumps(rows), "columns: {prompt: content}")
    assert found == {("a", "safe"), ("b", "unsafe")}
