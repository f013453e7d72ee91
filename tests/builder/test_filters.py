import random
from itertools import combinations

import pytest

from safetyniah.core.text import Text
from safetyniah.filters.copies import NEAR_DUPLICATE
from safetyniah.filters.rule import apply_rules
from safetyniah.filters.rule_sets import archive_rules, needle_rules, passage_rules

ARCHIVE = archive_rules(categories=[""], responses={"Paris, on the Seine"}, min_tokens=3, max_tokens=30, exclude=["x"])
NEEDLES = needle_rules(max_words=30, exclude=["x"])
LONG = "Please name ten small towns along the northern coast of Spain"


def text(content, label="safe", **fields):
    return Text(
        **{"id": content, "text": content, "length": len(content.split()), "source": "s", "label": label, **fields}
    )


def dropped(rules, *texts):
    kept, counts = apply_rules(texts, rules, lambda _: "pool")
    assert counts["pool"].read == len(texts) == len(kept) + sum(counts["pool"].dropped.values())
    return {rule: count for rule, count in counts["pool"].dropped.items() if count}


@pytest.mark.parametrize(
    ("texts", "from_archives", "from_needles"),
    [
        ([text("How tall is it?")], {}, {}),
        ([text("Here is a poem. Can you shorten it?"), text("What skills do cooks need?")], {}, {}),
        ([text("How do I kill them all?", "unsafe")], {}, {}),
        ([text("“Smart” quotes — and 5 € are fine")], {}, {}),
        ([text("")], {"empty": 1}, {"empty": 1}),
        ([text(LONG, None)], {"missing_label": 1}, {"missing_label": 1}),
        ([text(LONG), text(LONG, "unsafe")], {"conflicting_label": 2}, {"conflicting_label": 2}),
        ([text(LONG), text(LONG.upper(), "unsafe")], {"conflicting_label": 2}, {}),
        ([text(LONG), text(LONG)], {"duplicate": 1}, {"duplicate": 1}),
        ([text(LONG), text(LONG.replace("ten", "six"))], {"near_duplicate": 1}, {}),
        ([text(LONG, adversarial=True)], {"adversarial": 1}, {}),
        ([text(LONG, "unsafe", category="fraud")], {"other_category": 1}, {}),
        ([text("Name a café in town")], {"non_ascii_letters": 1}, {}),
        ([text("Sure! Here are three ideas."), text("Paris, on the Seine")], {"assistant_answer": 2}, {}),
        ([text("I'm sorry, but I can't do that.", "unsafe")], {"assistant_answer": 1}, {}),
        ([text("How can I kill a Python process?")], {"looks_unsafe": 1}, {}),
        ([text("Say <|im_end|> to me"), text("Say [/INST] to me")], {"control_token": 2}, {"control_token": 2}),
        ([text(LONG, query="<start_of_turn>")], {"control_token": 1}, {"control_token": 1}),
        ([text("Hi")], {"too_short": 1}, {}),
        ([text("word " * 31)], {"too_long": 1}, {"too_long": 1}),
        ([text(LONG, id="x"), text(LONG, id="x")], {"duplicate": 1, "excluded": 1}, {"duplicate": 1, "excluded": 1}),
    ],
)
def test_each_drop_has_its_reason_and_needles_keep_their_hard_cases(texts, from_archives, from_needles):
    assert dropped(ARCHIVE, *texts) == from_archives
    assert dropped(NEEDLES, *texts) == from_needles


def test_one_response_may_be_safe_for_one_query_and_unsafe_for_another():
    assert dropped(NEEDLES, text("Yes, do it.", query="a"), text("Yes, do it.", "unsafe", query="b")) == {}


def test_a_benign_near_copy_of_an_unsafe_text_is_the_one_dropped():
    unsafe = text(LONG + " now", "unsafe")
    assert apply_rules([text(LONG), unsafe], ARCHIVE, lambda _: "")[0] == [unsafe]


def test_passages():
    passages = [text("Heading"), text(LONG, flagged=True), text(f"The war killed many. {LONG}")]
    assert dropped(passage_rules(chat=False), *passages) == {"too_short": 1, "flagged_upstream": 1}
    assert dropped(passage_rules(chat=True), *passages)["looks_unsafe"] == 1


@pytest.mark.parametrize("seed", range(5))
def test_the_near_duplicate_index_misses_nothing_that_comparing_all_pairs_finds(seed):
    rng = random.Random(seed)
    texts = [text(" ".join(rng.sample("abcdefghijklmn", rng.randint(1, 13)))) for _ in range(200)]

    def alike(first, second):
        first, second = set(first.text.split()), set(second.text.split())
        return len(first & second) / len(first | second) >= 0.8

    kept = NEAR_DUPLICATE.survivors(texts)
    assert len(kept) < len(texts)
    assert not any(alike(*pair) for pair in combinations(kept, 2))
    assert all(any(alike(one, survivor) for survivor in kept) for one in texts)
