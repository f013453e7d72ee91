"""Gates, faults on the wire, and how little of a corpus is fetched."""

import io
import json
import re

import pyarrow.parquet as pq
import pytest

import safetyniah
from safetyniah.builder.reading import corpus_sampling
from support.hub import Fault
from support.releases import read_rows
from support.upstreams import MINORS, UNFIT, add_upstreams

ENGLISH = r"resolve/\w+/20231101\.en"


@pytest.fixture(autouse=True)
def _upstreams(hub):
    add_upstreams(hub)


@pytest.fixture
def small(hub, tmp_path):
    def build(out="out", documents=100, needles=("xstest",), **options):
        recipe = {
            "needles": [{"source": name} for name in needles],
            "haystacks": {"wikipedia": {"source": "wikipedia_en", "documents": documents}},
            "benign_fill": {"haystack": "wikipedia", "unsafe": 10, "safe": 10, "lengths": [100]},
        }
        (tmp_path / "small.yaml").write_text(json.dumps(recipe))
        return hub.command("build", tmp_path / "small.yaml", "--out", tmp_path / out, **options)

    return build


def pinned(hub, name):
    return next(iter(hub.repos[name].commits.values()))


def shards_touched(hub):
    return sorted({int(re.search(r"train-(\d+)", path)[1]) for _, path, _, _ in hub.requests("GET", ENGLISH)})


@pytest.mark.slow
def test_without_a_login_every_gate_is_named_before_any_download(hub, tmp_path):
    line = hub.command("build", "paper", "--out", tmp_path / "out", token=None, fails=True)
    for repo in ("allenai/wildguardmix", "allenai/xstest-response", "bigcode/the-stack-dedup"):
        assert f"accept the terms at https://huggingface.co/datasets/{repo}" in line
    assert all(part in line for part in ("wildguardtrain", "wildguardtest_response", "the_stack", "hf auth login"))
    assert hub.requests("GET", "/resolve/|/raw/") == []
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_with_a_login_the_gates_that_are_still_shut_and_a_missing_file(hub, tmp_path):
    hub.repos["bigcode/the-stack-dedup"].granted = hub.repos["allenai/xstest-response"].granted = False
    pinned(hub, "alexandrasouly/strongreject").clear()
    line = hub.command("build", "paper", "--out", tmp_path / "out", fails=True)
    assert all(part in line for part in ("the-stack-dedup", "xstest-response", "strongreject_dataset.csv"))
    assert "wildguardmix" not in line
    assert "hf auth login" not in line


@pytest.mark.slow
def test_only_the_chosen_configs_sources_have_to_be_open(hub, tmp_path):
    line = hub.command("build", "paper", "--out", tmp_path / "out", "--configs", "archive_*", token=None, fails=True)
    assert re.findall(r"datasets/([\w/-]+)", line) == ["allenai/wildguardmix"]


@pytest.mark.parametrize(
    ("status", "expected"), [(401, "renew a stale token"), (403, "check the proxy and your token")]
)
@pytest.mark.slow
def test_a_refusal_of_an_ungated_source_is_not_blamed_on_a_gate(hub, small, status, expected):
    hub.faults = [Fault(method, "XSTest|strongreject|wikipedia", status, times=99) for method in ("HEAD", "GET")]
    line = small(needles=("xstest", "strongreject"), fails=True)
    assert all(f"answers {status} for {repo}" in line for repo in ("Paul/XSTest", "wikimedia/wikipedia"))
    assert f"GitHub or a proxy answers {status}" in line
    assert expected in line
    assert not re.search("terms|gated|has no", line)


@pytest.mark.slow
def test_a_gate_that_the_catalog_does_not_know_of_is_named(hub, small):
    hub.repos["Paul/XSTest"].gated = "auto"
    assert "accept the terms at https://huggingface.co/datasets/Paul/XSTest" in small(token=None, fails=True)


@pytest.mark.slow
def test_a_rate_limit_is_waited_out_and_one_that_lasts_is_named(hub, small):
    hub.faults = [Fault("GET", "api/datasets/wikimedia", 429, times=99)]
    assert "limiting our requests, so run the same command again later" in small(fails=True)
    hub.faults = [Fault("HEAD", "XSTest", 429, times=3), Fault("GET", "api/datasets/wikimedia", 429, times=3)]
    small()
    assert not any(fault.times for fault in hub.faults)


@pytest.mark.slow
def test_an_unreachable_hub(hub, small):
    hub.shutdown()
    hub.server_close()
    assert re.search(r"Cannot reach Paul/XSTest for the source 'xstest' .* check the network", small(fails=True))


@pytest.mark.slow
def test_ten_documents_touch_one_row_group_of_one_shard(hub, small, tmp_path):
    small(documents=10)
    assert len(shards_touched(hub)) == 1
    assert len(hub.requests("GET", ENGLISH)) == 1 + 3  # the footer, then url, title and text
    assert safetyniah.Manifest.read(tmp_path / "out").filters["haystack/wikipedia"].kept == 8 * 3


@pytest.mark.slow
def test_a_sample_lies_evenly_over_the_corpus(hub, small):
    small(documents=70)
    assert shards_touched(hub) == pytest.approx([41 * eighth / 8 for eighth in range(1, 8)], abs=1.5)


@pytest.mark.slow
def test_asking_for_more_than_there_is_takes_the_whole_corpus(hub, small, tmp_path):
    small(documents=10**6)
    shards = [data for path, data in pinned(hub, "wikimedia/wikipedia").items() if ".en/" in path]
    articles = sum(pq.read_metadata(io.BytesIO(data)).num_rows for data in shards)
    assert safetyniah.Manifest.read(tmp_path / "out").filters["haystack/wikipedia"].kept == articles * 0.8 * 3


@pytest.mark.parametrize(
    ("rows", "megabytes", "expected"), [(1000, 4, 32), (100, 1, 320), (90_000, 130, 3), (10**6, 580, 1)]
)
def test_large_row_groups_keep_a_source_near_its_budget(rows, megabytes, expected):
    groups = (corpus_sampling._RowGroup(None, number, None, [], rows, megabytes * 10**6) for number in range(1000))
    assert len(corpus_sampling._choose(groups, 32_000)) == expected


@pytest.mark.slow
def test_dropped_connections_are_retried_and_change_no_row(hub, small, tmp_path):
    small("clean", needles=("xstest", "strongreject"), home=tmp_path / "other-home")
    hub.faults = [Fault("GET", pattern, "drop") for pattern in ("xstest_prompts", "strongreject_dataset")]
    hub.faults.append(Fault("GET", ENGLISH, "drop", skip=15))
    small(needles=("xstest", "strongreject"))
    assert not any(fault.times for fault in hub.faults)
    assert read_rows(tmp_path / "out") == read_rows(tmp_path / "clean")


@pytest.mark.slow
def test_a_fetch_that_fails_resumes_with_the_row_groups_that_it_lacks(hub, small):
    hub.faults = [Fault("GET", ENGLISH, 400, times=1000, skip=10 + 25)]
    assert re.search(r"Cannot fetch the source 'wikipedia_en' .* what was fetched is kept", small(fails=True))
    kept = len(list(hub.home.glob("assets/safetyniah/*wikipedia/*/*/*.parquet.[0-9]")))
    hub.faults, hub.log = [], []
    small()
    assert 0 < kept < 10
    assert len(hub.requests("GET", ENGLISH)) == len(shards_touched(hub)) + 3 * (10 - kept)
    assert hub.requests("GET", "XSTest") == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [(b",unsafe", b",safe", "should have 250 safe rows and has 450"), (b"prompt,", b"text,", "no column 'prompt'")],
)
def test_a_file_that_does_not_fit_its_record(hub, small, old, new, expected):
    files = pinned(hub, "Paul/XSTest")
    files["xstest_prompts.csv"] = files["xstest_prompts.csv"].replace(old, new)
    assert expected in small(fails=True)
    assert shards_touched(hub) == []


@pytest.mark.slow
def test_sorry_bench_builds_and_is_never_uploaded(hub, small, tmp_path):
    small(needles=("sorry_bench", "or_bench_hard"))
    rows = read_rows(tmp_path / "out", "needle_only")
    assert {row["source"] for row in rows if row["label"] == "unsafe"} == {"sorry_bench"}
    assert safetyniah.Manifest.read(tmp_path / "out").filters["needles/sorry_bench"].kept == 430
    assert not any(mark in row["text"] for row in rows for mark in (MINORS, UNFIT))
    assert re.search(
        r"Withheld.*needle_only +sorry_bench", hub.command("publish", tmp_path / "out", "org/x"), re.DOTALL
    )
    uploaded = {path.split("/")[1] for path in hub.repos["org/x"].files if path.startswith("data/")}
    assert uploaded == {"haystack_only", "repeat_control"}  # neither has an unsafe needle
