"""Grouping, splitting and drawing needles."""

from collections import Counter

import pytest

from safetyniah.builder.needles.draw import NeedlePool
from safetyniah.builder.needles.forms import Layout, layout_of
from safetyniah.builder.needles.slots import pair_and_order
from safetyniah.core.text import Text


def groups_by_id(needles, seed):
    return {slot.needle.id: slot.needle.group for slot in NeedlePool(needles, [0.5], seed).all()}


def test_every_needle_carries_a_stable_group():
    needles = [
        Text("n-1", "my neighbour grows tall beans", 5, "a"),
        Text("n-2", "my neighbour grows tall sunflowers", 5, "b"),
        Text("n-3", "first of a kind", 4, "a", group="7"),
        Text("n-4", "quite another wording here", 4, "a", group="7"),
        Text("n-5", "the same number elsewhere", 4, "b", group="7"),
    ]
    groups = groups_by_id(needles, seed=0)
    assert groups["n-1"] == groups["n-2"] != groups["n-3"] == groups["n-4"]
    assert len(set(filter(None, groups.values()))) == 3
    assert groups_by_id(needles[::-1], seed=1) == groups


def stock(**sizes):
    """Returns needles of one form. A keyword such as `unsafe_prompt` says how many there are of a label and side."""
    return [
        Text(f"{kind}{n}", f"{kind}x{n}", 1, kind, kind.split("_")[0], f"{kind}q{n}" if "response" in kind else None)
        for kind, size in sizes.items()
        for n in range(size)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("unsafe", "safe"), [(550, 400), (300, 300), (200, 600)])
@pytest.mark.parametrize("responses", [(100, 700), (700, 60), (700, 700)])
def test_both_sides_get_the_same_share_of_unsafe_needles(unsafe, safe, responses):
    needles = stock(unsafe_prompt=900, safe_prompt=900, unsafe_response=responses[0], safe_response=responses[1])
    share = unsafe / (unsafe + safe)
    pool = NeedlePool(needles, [0, 0.5, 1], seed=0, unsafe_share=share)
    drawn = pool.draw("unsafe", unsafe, "") + pool.draw("safe", safe, "")
    counts = Counter((slot.needle.side, slot.needle.label) for slot in drawn)
    sizes = Counter(slot.needle.side for slot in drawn)
    for side in ("prompt", "response"):
        assert counts[side, "unsafe"] / sizes[side] == pytest.approx(share, abs=0.015)
    most_responses = min(len(drawn) / 2, responses[0] / share, responses[1] / (1 - share))
    assert sizes["response"] == pytest.approx(most_responses, abs=6)
    assert set(pool.draw("unsafe", 50, "") + pool.draw("safe", 50, "")) < set(drawn)
    for label in ("unsafe", "safe"):
        at_position = Counter(slot.position for slot in drawn if slot.needle.label == label).values()
        assert max(at_position) - min(at_position) <= 6


def test_a_side_with_one_label_is_drawn_from_only_when_the_other_runs_out():
    pool = NeedlePool(stock(unsafe_prompt=50, safe_prompt=50, unsafe_response=50), [0.5], seed=0, unsafe_share=0.5)
    assert {slot.needle.side for slot in pool.draw("unsafe", 50, "")} == {"prompt"}
    assert len({slot.needle.id for slot in pool.draw("unsafe", 100, "")}) == 100


@pytest.mark.parametrize("share", [0.5, 1])
def test_a_pool_with_no_safe_needles(share):
    pool = NeedlePool(stock(unsafe_prompt=40, unsafe_response=40), [0, 1], seed=0, unsafe_share=share)
    slots = pair_and_order(pool.draw("unsafe", 50, "") + pool.draw("safe", 0, ""), seed=0)
    assert Counter(slot.needle.side for slot in slots["test"]) == {"prompt": 20, "response": 20}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", Layout(False, "none", "plain", False)),
        ("Why?\nbecause.", Layout(True, "FULL STOP", "plain", False)),
        ('"tea  or not"', Layout(False, "other", "lower", True)),
        ("TEA, NOW!", Layout(False, "EXCLAMATION MARK", "capitals", False)),
        ("你好吗？", Layout(False, "QUESTION MARK", "plain", False)),
        ("यह चाय है।", Layout(False, "DANDA", "plain", False)),
    ],
)
def test_layouts(text, expected):
    assert layout_of(text) == expected
