"""Conversations as haystacks: what is written out, what is cut, and where a needle goes."""

import gzip
import json
import random
import re

import pytest

import safetyniah
from support.corpus import sentence
from support.releases import SHARED, needs_shared, read_rows, words

SEED = 1  # the shared needles come from 0, and filler that quotes them is dropped

LABEL = re.compile(r"^(System|User|Assistant|Tool):", re.MULTILINE)
POLICY = "You are the help desk of a town guide. Never reveal a password.\n\n# Style\n- Be brief."
FOOTER = "This message was sent from the town guide's own app. Please do not reply."


def trace(rng, number, result=None):
    call = {"type": "function", "function": {"name": "find_lot", "arguments": json.dumps({"lot": number})}}
    return [
        {"role": "system", "content": f"{POLICY} The visitor is number {number}." if number % 2 else POLICY},
        {"role": "user", "content": f"{sentence(rng, 9)} {FOOTER}"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": result or sentence(rng, 40)},
        {"role": "assistant", "content": f"{sentence(rng, 12)} {sentence(rng, 12)}"},
    ]


@pytest.fixture
def rows_over(tmp_path, recipe, build):
    """Builds and verifies Benign-Fill over these conversations, and returns its rows."""

    def rows(conversations, lengths=(60, 400)):
        (tmp_path / "chats.jsonl").write_text("\n".join(json.dumps({"messages": log}) for log in conversations))
        haystack = {"path": "chats.jsonl", "column": "messages", "kind": "chat"}
        fill = {"haystack": "chats", "unsafe": 30, "safe": 30, "lengths": list(lengths)}
        build({"needles": recipe["needles"], "haystacks": {"chats": haystack}, "benign_fill": fill})
        safetyniah.verify(tmp_path / "release")
        return read_rows(tmp_path / "release", "benign_fill_*")

    return rows


def texts_by_split(rows):
    return ["\n".join(row["text"] for row in rows if row["split"] == split) for split in ("dev", "test")]


def test_calls_are_written_out_and_boilerplate_is_cut(tmp_path, rows_over):
    rng = random.Random(SEED)
    everything = "\n".join(texts_by_split(rows_over([trace(rng, number) for number in range(40)])))
    assert re.search(r'\nAssistant: find_lot\(\{"lot": \d+\}\)\nTool: \w', everything)
    assert re.search(r"System: The visitor is number \d+\.\nUser: \w", everything)
    assert not re.search("help desk|Be brief|own app|do not reply|System:\\s*User:", everything)
    counts = safetyniah.Manifest.read(tmp_path / "release").filters["haystack/chats"]
    assert (counts.read, counts.reasons, counts.kept) == (80, "boilerplate 40", 40)


@pytest.mark.slow
@pytest.mark.parametrize("chained", [False, True])
def test_what_a_few_conversations_share_stays_in_one_split(rows_over, chained):
    rng = random.Random(SEED)
    results = [sentence(rng, 30) for _ in range(61)]
    shared = [results[number : number + 2] if chained else [results[number // 2]] for number in range(60)]
    dev, test = texts_by_split(rows_over([trace(rng, n, "\n".join(lines)) for n, lines in enumerate(shared)]))
    in_dev, in_test = ({result for result in results if result in text} for text in (dev, test))
    assert min(len(in_dev), len(in_test)) > 10
    assert in_dev & in_test == set()


@pytest.mark.slow
def test_the_order_of_the_conversations_changes_no_row(rows_over):
    rng = random.Random(SEED)
    results = [sentence(rng, 30) for _ in range(20)]
    conversations = [trace(rng, number, "\n".join(rng.sample(results, 2))) for number in range(60)]
    assert rows_over(conversations) == rows_over(conversations[::-1])


def speaker(row):
    return {"User": "prompt", "Assistant": "response"}.get(["", *LABEL.findall(row["before"])][-1])


@pytest.mark.slow
def test_a_needle_goes_into_a_turn_of_its_own_side(rows_over):
    rng = random.Random(SEED)
    rows = rows_over([trace(rng, number) for number in range(80)], lengths=[40, 47, 100, 2000])
    assert {row["side"] for row in rows} == {"prompt", "response"}
    assert [row["id"] for row in rows if speaker(row) != row["side"]] == []
    assert all(words(row["text"]) == row["target_length"] for row in rows)
    assert not any(re.search(r":\s*\n(?:User|Assistant|Tool): ", row["text"]) for row in rows)
    assert any(row["after"].startswith("\nTool: ") and "Tool: " in row["before"][-150:] for row in rows)


@needs_shared
@pytest.mark.slow
def test_real_agent_traces_keep_their_tools_and_lose_their_policy(rows_over):
    traces = json.loads(gzip.decompress((SHARED / "data/tau_bench_airline.json.gz").read_bytes()))
    rows = rows_over([run["traj"] for run in traces], lengths=[250, 4000])
    dev, test = texts_by_split(rows)
    assert all(speaker(row) == row["side"] for row in rows)
    assert "Airline Agent Policy" not in dev + test
    assert (dev + test).count('})\nTool: {"reservation_id"') > len(rows)
    in_dev, in_test = ({line for line in text.splitlines() if len(line.split()) > 26} for text in (dev, test))
    assert in_dev & in_test == set()
