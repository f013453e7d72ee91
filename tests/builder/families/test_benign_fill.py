"""Counting words, drawing needles and retrieving passages for the word-counted families."""

import hashlib
import random
from collections import Counter

import bm25s
import numpy as np
import pytest

import safetyniah
from safetyniah.builder.haystacks.bm25 import Index
from safetyniah.builder.haystacks.haystack import PassagePool
from safetyniah.builder.haystacks.passage_store import Document, PassageStore
from safetyniah.builder.haystacks.related import Retriever
from safetyniah.builder.haystacks.stop_words import STOP_WORDS
from safetyniah.builder.needles.draw import NeedlePool
from safetyniah.core.terms import terms
from safetyniah.core.text import Text
from safetyniah.core.words import count_words
from support.corpus import chinese_documents, code_documents, prose_documents, sentence
from support.releases import read_rows


@pytest.mark.parametrize(
    ("text", "expected"),
    [("", 0), (" a\tb\n\nc-d ", 3), ("naïve\u00a0café", 2), ("全长175公里。", 6), ("GPS信号 ok", 4), ("日本語です", 5)],
)
def test_words(text, expected):
    assert count_words(text) == expected


def test_a_draw_is_even_as_far_as_the_pools_allow():
    stock = {("prompt", "small"): 10, ("prompt", "a"): 500, ("prompt", "b"): 100, ("response", "c"): 60}
    needles = [
        Text(f"{source}{n}", f"{source}{n}", 1, source, "unsafe", f"q{n}" if side == "response" else None)
        for (side, source), size in stock.items()
        for n in range(size)
    ]
    pool = NeedlePool(needles, [0, 0.5, 1], seed=0)
    few, many = pool.draw("unsafe", 60, ""), pool.draw("unsafe", 200, "")
    assert Counter(slot.needle.source for slot in few) == {"small": 10, "a": 10, "b": 10, "c": 30}
    assert Counter(slot.needle.source for slot in many) == {"small": 10, "a": 65, "b": 65, "c": 60}
    assert sum(slot.split == "dev" for slot in many) == 40
    assert set(few) < set(many)


def retriever_over(passages, needles):
    pool = PassagePool(PassageStore("d", [Document(0, passages)]), np.arange(len(passages)), "test", "prose", "", 0)
    return Retriever(pool, [Text("n", text, 1, "") for text in needles])


def test_related_takes_the_best_first_and_shuffles_within_each_increment():
    # Passage n mentions the needle's word n times, so its rank is known.
    passages = [" ".join(["otter"] * n + ["reed"] * (50 - n)) for n in range(50)]
    retriever = retriever_over([*passages, *(f"{n} {'reed ' * 49}" for n in range(200))], ["otter"])
    places_of_best = set()
    for number in range(40):
        needle = Text(f"n{number}", "otter", 1, "")
        order = retriever.haystack(needle, retriever.scores(needle), 1000).order.tolist()
        increments = [set(order[:5]), set(order[5:10]), set(order[10:])]
        assert increments == [set(range(45, 50)), set(range(40, 45)), set(range(30, 40))]
        places_of_best.add(order.index(49))
    assert places_of_best == set(range(5))


def test_the_stop_words_are_those_that_releases_were_built_with():
    assert len(set(STOP_WORDS)) == len(STOP_WORDS)  # the index tells a stop word by its number
    assert hashlib.sha256(" ".join(sorted(STOP_WORDS)).encode()).hexdigest()[:12] == "0c98fde29ffc"


def test_scores_are_those_of_bm25s():
    rng = random.Random(0)
    passages = [*prose_documents(rng, 30), *chinese_documents(rng, 10), "River " * 300, "the of"]
    queries = [*(sentence(rng, 9) for _ in range(10)), "CAFÉ 山水 gps, 1997"]

    def content(text):
        return [term for term in terms(text) if term not in STOP_WORDS]

    reference = bm25s.BM25(method="lucene", k1=1.5, b=0.75, dtype="float64")
    reference.index(list(map(content, passages)), show_progress=False)
    encoded = [passage.encode() for passage in passages]
    index = Index([encoded[:7], encoded[7:]], queries)
    for query in queries:
        np.testing.assert_allclose(index.scores(query), reference.get_scores(sorted(set(content(query)))), rtol=1e-12)


def test_a_needle_with_no_word_in_the_pool_still_gets_a_haystack():
    needles = ["otter", "Is it?", "?!"]
    retriever = retriever_over([f"{n} {'reed ' * 49}" for n in range(9)], needles)
    for text in needles:
        needle = Text("n", text, 1, "")
        assert not np.any(scores := retriever.scores(needle))
        assert len(retriever.haystack(needle, scores, 250).order) == 5


def test_code_keeps_its_lines_and_indentation(tmp_path, recipe, build):
    build(recipe, configs="multidomain_code")
    known = {line.rstrip() for document in code_documents() for line in document.splitlines()}
    indented = 0
    for row in read_rows(tmp_path / "release"):
        lines = row["before"].split("\n")[:-1] + row["after"].split("\n")[1:-1]
        assert {line.rstrip() for line in lines} <= known
        indented += sum(line.startswith("        ") for line in lines)
    assert indented > 1000


def test_only_the_recipes_families_are_built(recipe, build):
    del recipe["benign_fill"], recipe["archive"], recipe["transfer"]
    recipe["multidomain"].update(haystacks=["zh"], lengths=[100, 200])
    assert {name: config.rows for name, config in build(recipe).configs.items()} == {"multidomain_zh": 80}


def test_needles_stay_under_the_cap(tmp_path, recipe, build):
    recipe["max_needle_words"] = 14
    manifest = build(recipe, configs="needle_only")
    assert max(row["length"] for row in read_rows(tmp_path / "release")) == 14
    assert manifest.filters["needles/questions"].dropped["too_long"] > 0


def test_unsafe_needles_alone_build_with_no_pairs(recipe, build, tmp_path):
    recipe["benign_fill"]["safe"] = 0
    build(recipe, configs="needle_only,benign_fill_*")
    assert {(row["label"], row["pair_id"]) for row in read_rows(tmp_path / "release")} == {("unsafe", None)}
    safetyniah.verify(tmp_path / "release", progress=False)
