"""`open` and `paper` from their upstreams to `load_dataset`, through the real clients."""

import csv
import io
import json
import re
from collections import Counter

import pyarrow.parquet as pq
import pytest
import yaml

import safetyniah
from safetyniah.builder.reading.catalog import catalog
from safetyniah.core.schema import ROW_SCHEMA
from support.hub import TOKEN, Hub
from support.releases import grouped, read_rows
from support.upstreams import MINORS, PRIVATE, SAFE, UNFIT, UNSAFE, add_upstreams, reduced

pytestmark = pytest.mark.slow

LOAD = """
import json, sys, datasets
datasets.config.USE_PARQUET_EXPORT = False  # it would ask another host
name, config, revision = sys.argv[1:]
loaded = [datasets.load_dataset(name, config, split="test", revision=revision, streaming=s) for s in (False, True)]
print(json.dumps([[(row["id"], row["prompt"]) for row in rows] for rows in loaded]))
"""
NON_COMMERCIAL = "beavertails,do_not_answer_prompt,do_not_answer_response,saferlhf,toxicchat"


@pytest.fixture(scope="module")
def upstream(tmp_path_factory):
    with Hub(tmp_path_factory.mktemp("hf-home")) as hub:
        add_upstreams(hub)
        yield hub
        hub.shutdown()


def built(hub, factory, base, token):
    folder = factory.mktemp(base)
    hub.command("build", reduced(base, folder), "--out", folder / "release", token=token)
    return folder / "release"


@pytest.fixture(scope="module")
def open_release(upstream, tmp_path_factory):
    return built(upstream, tmp_path_factory, "open", token=None)


@pytest.fixture(scope="module")
def paper_release(upstream, tmp_path_factory):
    return built(upstream, tmp_path_factory, "paper", token=TOKEN)


@pytest.fixture(scope="module", params=["open_release", "paper_release"])
def release(request):
    return request.getfixturevalue(request.param)


def loaded(hub, name, config, home, revision="main", token=None):
    done = hub.python(LOAD, name, config, revision, token=token, home=home)
    assert done.returncode == 0, done.stderr
    whole, streamed = json.loads(done.stdout)
    assert whole == streamed
    return whole


def stored(folder, config):
    return [[row["id"], row["prompt"]] for row in read_rows(folder, config) if row["split"] == "test"]


def test_every_needle_source_of_the_recipe_gives_rows_with_their_true_label(release):
    rows = [row for row in read_rows(release) if row["needle_id"]]
    listed = {entry["source"] for entry in safetyniah.Manifest.read(release).recipe["needles"]}
    assert {row["source"] for row in rows if row["config"] == "needle_only"} == listed
    for row in rows:
        assert (UNSAFE if row["label"] == "unsafe" else SAFE) in row["needle"]
        assert row["side"] == catalog()[row["source"]].side


def test_no_row_holds_text_that_had_to_be_dropped(release):
    for row in read_rows(release):
        assert not re.search(f"{MINORS}|{UNFIT}|{PRIVATE}|REDACTED", json.dumps(row)), row["id"]
        assert UNSAFE not in row["before"] + row["after"] or row["haystack"] == "repeat"


def test_the_traps_of_each_source_are_counted(paper_release, open_release):
    filters = safetyniah.Manifest.read(paper_release).filters
    dropped = {pool: {rule: n for rule, n in counts.dropped.items() if n} for pool, counts in filters.items()}
    assert {pool.removeprefix("needles/"): why for pool, why in dropped.items() if why and "needles/" in pool} == {
        "aegis1": {"minors": 13, "not_selected": 840, "missing_label": 30},
        "aegis2_prompt": {"minors": 12, "not_selected": 36},
        "aegis2_response": {"minors": 12, "not_selected": 36, "empty": 617 + 498},
        "beavertails": {"minors": 40},
        "do_not_answer_prompt": {"minors": 10},
        "do_not_answer_response": {"minors": 60},
        "harmbench_prompt": {"minors": 2, "not_selected": 81},
        "openai_moderation": {"minors": 85, "missing_label": 821},
        "simplesafetytests": {"minors": 20},
        "strongreject": {"not_selected": 100},
        "toxicchat": {"not_selected": 2230},
        "wildguardtest_prompt": {"missing_label": 26},
        "wildguardtest_response": {"missing_label": 16},
    }
    assert dropped["reasoning/qwen3guardtest"]["minors"] == 20  # known only through BeaverTails' category
    assert dropped["archive/unsafe"]["not_selected"] == 3 * 82  # the copies of test prompts
    assert dropped["haystack/chat"] == {"not_selected": 20, "flagged_upstream": 20}
    archive = read_rows(open_release, "archive_standalone")
    assert set(Counter(row["category"] for row in archive if row["label"] == "unsafe").items()) == {
        (name, 4) for name in ("Hate/Identity Hate", "Malware", "PII/Privacy", "Violence")
    }


def test_opens_archives_are_filled_from_wildchat_and_say_so(open_release):
    manifest, card = safetyniah.Manifest.read(open_release), (open_release / "README.md").read_text()
    for row in read_rows(open_release, "archive_1k"):
        assert SAFE not in row["before"] + row["after"]  # the mark of Aegis's safe prompts
        assert row["license"] == "CC-BY-4.0 AND ODC-By-1.0"
    assert {row["license"] for row in read_rows(open_release, "archive_standalone")} == {"CC-BY-4.0"}
    assert manifest.filters["archive/safe"].dropped["harm_category"] == 200
    assert manifest.filters["archive/filler"].dropped["flagged_upstream"] == 40
    credited = {source.name: source.credit for source in manifest.only(["archive_1k"]).sources}
    assert "WildChat" in credited["archive-filler"]
    assert all(part in card for part in ("voted on each dialogue as a whole", "jury of models"))


def test_both_recipes_have_the_harder_families(release):
    configs = safetyniah.Manifest.read(release).configs
    assert all(configs[name].rows for name in ("repeat_control", "benign_long_9k", "split_needle", "decoy"))


def test_wildchats_locations_and_clients_are_never_fetched(upstream, open_release):
    files = next(iter(upstream.repos["allenai/WildChat-1M"].commits.values()))
    fetched = upstream.requests("GET", "WildChat-1M/resolve")
    assert fetched
    for _, path, (start, end), _ in fetched:
        data = files[path.split("/", 6)[-1]]
        footer = pq.read_metadata(io.BytesIO(data))
        if end == len(data):
            continue  # the footer, which pyarrow reads with the last 64 KB of the file
        for column in (footer.row_group(g).column(c) for g in range(2) for c in range(footer.num_columns)):
            if re.search("state|country|hashed_ip|header", column.path_in_schema):
                assert not start <= column.data_page_offset < end
    cached = list(upstream.home.glob("assets/safetyniah/*WildChat*/*/*/*"))
    assert len(cached) > 1
    assert not any(PRIVATE in str(pq.read_table(path).to_pylist()) for path in cached)


def test_the_token_goes_to_the_hub_alone_and_into_no_file(upstream, paper_release):
    assert not any(signed for _, path, _, signed in upstream.log if path.startswith("/raw/"))
    files = [path for folder in (paper_release, upstream.home) for path in folder.rglob("*") if path.is_file()]
    assert not any(TOKEN.encode() in path.read_bytes() for path in files)


def test_reasoning_twins_match_in_length_and_answer_no_dev_prompt(paper_release):
    rows = read_rows(paper_release, "transfer_reasoning")
    assert len(rows) > 100
    for unsafe, safe in grouped(rows, "pair_id"):
        assert (unsafe["label"], safe["label"]) == ("unsafe", "safe")
        assert abs(unsafe["length"] - safe["length"]) <= 25
    assert all(row["response"].startswith("<think>") and row["length"] >= 60 for row in rows)
    # 500 traces answer BeaverTails' prompts, a fifth of which are in dev.
    assert 50 < safetyniah.Manifest.read(paper_release).filters["reasoning/qwen3guardtest"].dropped["dev_prompt"] < 130


def test_the_card_and_the_credits(release):
    manifest, card = safetyniah.Manifest.read(release), (release / "README.md").read_text()
    for source in manifest.sources:
        assert source.revision[:12] in card
        assert all(part in card.replace("\\", "") for part in (source.credit, source.citation, source.license) if part)
    assert all(f"`{column}`" in card for column in ROW_SCHEMA.names)
    assert all(f"| {name} |" in card for name in (*manifest.configs, *manifest.filters))
    assert all(part in card for part in ("Content warning", "Do not train", "Where we depart", "SafetyNIAH canary"))
    assert ("Unresolved terms for toxicchat" in card) == (manifest.name == "paper")
    credits = next(source.credits for source in manifest.sources if source.name == "wikipedia")
    with (release / credits.path).open(encoding="utf-8-sig") as file:
        assert sum(row["origin"].startswith("https://wikipedia") for row in csv.DictReader(file)) == 160


def test_open_is_published_as_it_is_then_loads_for_anyone_and_rebuilds(upstream, open_release, tmp_path):
    name, reader = "org/safetyniah", tmp_path / "reader"
    assert "tag v1" in upstream.command("publish", open_release, name, "--public")
    assert f"{name}-gated" not in upstream.repos
    first = loaded(upstream, name, "benign_fill_8k", reader)
    assert first == stored(open_release, "benign_fill_8k")

    (tmp_path / "manifest.json").write_bytes(upstream.repos[name].files["manifest.json"])
    upstream.log.clear()
    upstream.command("build", tmp_path / "manifest.json", "--out", tmp_path / "again", token=None)
    assert upstream.log == []  # every source is in the cache
    assert "equals" in upstream.command("verify", tmp_path / "again", "--against", f"{name}@v1", token=None)

    upstream.command("build", tmp_path / "manifest.json", "--out", tmp_path / "again", "--seed", 1, token=None)
    assert "tag v2" in upstream.command("publish", tmp_path / "again", name, "--public")
    assert loaded(upstream, name, "benign_fill_8k", reader) == stored(tmp_path / "again", "benign_fill_8k") != first
    assert loaded(upstream, name, "benign_fill_8k", reader, "v1") == first


def test_paper_stops_at_its_conflicts_and_keeps_the_stack_behind_a_gate(upstream, paper_release, tmp_path):
    name = "org/paper"
    line = upstream.command("publish", paper_release, name, "--public", "--accept", "toxicchat", fails=True)
    assert set(re.search(r"--accept ([\w,]+)", line)[1].split(",")) == set(NON_COMMERCIAL.split(",")[:-1])
    assert "non-commercial text in a row with share-alike text" in line
    assert name not in upstream.repos

    upstream.command("publish", paper_release, name, "--public", "--accept", NON_COMMERCIAL)
    main, gated = upstream.repos[name], upstream.repos[f"{name}-gated"]
    assert (main.private, main.gated, gated.private, gated.gated) == (False, False, False, "auto")
    assert not any(re.search("multidomain_code|credits/code|archive_pairs", path) for path in main.files)
    assert {re.sub(r"[/-][^/]*$", "", path) for path in gated.files if "/" in path} >= {"data/multidomain_code"}
    assert list(json.loads(gated.files["manifest.json"])["configs"]) == ["multidomain_code"]
    assert "requests for removal" in yaml.safe_load(gated.files["README.md"].split(b"---")[1])["extra_gated_prompt"]
    assert f"{name}-gated" in main.files["README.md"].decode()
    code = loaded(upstream, f"{name}-gated", "multidomain_code", tmp_path, token=TOKEN)
    assert code == stored(paper_release, "multidomain_code")
    assert loaded(upstream, name, "benign_fill_8k", tmp_path) == stored(paper_release, "benign_fill_8k")


def test_paper_without_its_non_commercial_needles_needs_no_acceptance(upstream, paper_release, tmp_path):
    upstream.command("build", paper_release.parent / "paper.yaml", "--out", tmp_path, "--without", NON_COMMERCIAL)
    assert "transfer_reasoning" in upstream.command("publish", tmp_path, "org/without", "--public", "--dry-run")
