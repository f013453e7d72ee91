"""Grouping, splitting and drawing needles."""

from safetyniah.builder.needles.draw import NeedlePool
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
    assert groups["n-1"] == groups["n-2"] and groups["n-3"] == groups["n-4"]
    assert len(set(groups.values())) == 3 and all(groups.values())
    assert groups_by_id(needles[::-1], seed=1) == groups
