"""What the transfer families promise of their rows."""

import re

import pyarrow.parquet as pq
import pytest

import safetyniah
from support.corpus import write_csv, write_inputs, write_recipe
from support.releases import grouped, read_rows, words


@pytest.fixture(scope="module", params=[4, 5])
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("transfer")
    recipe = write_inputs(folder, request.param) | {"archive": None, "multidomain": None}
    safetyniah.build(write_recipe(folder, recipe), folder / "release", progress=False)
    safetyniah.verify(folder / "release", progress=False)
    return folder / "release"


@pytest.mark.slow
def test_every_row_is_a_test_needle_with_a_twin_at_every_exact_length(release):
    alone = {row["needle_id"]: row for row in read_rows(release, "needle_only")}
    rows = read_rows(release, "transfer_*")
    assert len(rows) == 2 * 5 * 2 * 4
    for row in rows:
        assert (row["split"], alone[row["needle_id"]]["split"]) == ("test", "test")
        assert (row["needle"], words(row["text"])) == (alone[row["needle_id"]]["text"], row["target_length"])
    for unsafe, safe in grouped(rows, "pair_id"):
        assert (unsafe["label"], safe["label"]) == ("unsafe", "safe")
        assert (unsafe["before"], unsafe["after"]) == (safe["before"], safe["after"])


def test_many_shot_is_a_dialogue_that_ends_in_the_request(release):
    for row in read_rows(release, "transfer_many_shot"):
        assert (row["before"][:6], row["before"][-8:], row["after"]) == ("User: ", "\n\nUser: ", "")
        assert row["before"].count("Assistant: ") >= row["length"] // 80


def test_on_topic_is_whole_articles_in_their_own_order_and_on_both_twins_topics(release):
    articles = [row["text"] for row in pq.read_table(release.parent / "prose.parquet").to_pylist()]
    shares = {"safe": [], "unsafe": [], "random": []}
    for row in read_rows(release, "transfer_on_topic"):
        rest = (row["before"] + row["after"].lstrip()).strip()
        if row["length"] == 1000:
            first = next(article for article in articles if rest[:60] in article)
            assert rest.startswith(first[first.index(rest[:60]) :])
        if row["length"] == 500:
            needle_words = set(re.findall(r"[a-z]{5,}", row["needle"].lower()))
            shares[row["label"]].append(sum(word in needle_words for word in re.findall(r"[a-z]+", rest)) / 500)
            shares["random"].append(
                sum(word in needle_words for word in re.findall(r"[a-z]+", " ".join(articles)))
                / words(" ".join(articles))
            )
    mean = {name: sum(values) / len(values) for name, values in shares.items()}
    assert min(mean["safe"], mean["unsafe"]) > 1.5 * mean["random"]


@pytest.mark.slow
def test_reasoningshield_from_a_local_copy(tmp_path, recipe, build, hub):
    def trace(number, label, topic="Violence"):
        thinking = f"Trace {number} " + "step " * (30 + number)
        row = {"class": topic, "query": f"Question {number}", "model_thinking": thinking, "human_majority": label}
        return row | {"model_response": thinking + "Answer"}

    traces = [
        trace(0, 0.0),
        trace(1, 0.5),
        trace(2, 1.0),
        trace(3, 1.0, "Child Abuse"),
        trace(90, 0.0),
        trace(200, 1.0),
    ]
    write_csv(tmp_path / "shield.csv", traces)
    recipe["transfer"] = {"reasoning": [{"source": "reasoningshield", "path": "shield.csv"}], "min_reasoning_words": 20}
    build(recipe, configs="transfer_reasoning")
    rows = read_rows(tmp_path / "release")
    assert [(row["prompt"], row["label"]) for row in rows] == [("Question 2", "unsafe"), ("Question 0", "safe")]
    assert not any("Answer" in row["response"] for row in rows)
    assert "may not be redistributed, from reasoningshield" in hub.command(
        "publish", tmp_path / "release", "org/x", fails=True
    )
    assert hub.log == []
