"""The same recipe and seed give the same rows."""

import hashlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import safetyniah
from support.corpus import write_inputs, write_recipe
from support.real_services import SWITCH
from support.releases import read_rows

BUILD = """
import sys, safetyniah
print(safetyniah.build(sys.argv[1], sys.argv[2], workers=int(sys.argv[3])).content_hash)
assert "torch" not in sys.modules
"""


@pytest.mark.slow
def test_hash_seed_workers_and_file_order_change_no_row(tmp_path):
    hashes = set()
    for hash_seed, workers, shuffle in (("1", 1, False), ("2", 3, True)):
        folder = tmp_path / hash_seed
        path = write_recipe(folder, write_inputs(folder, shuffle=shuffle))
        command = [sys.executable, "-c", BUILD, path, folder / "out", str(workers)]
        hashes.add(subprocess.check_output(command, env={**os.environ, "PYTHONHASHSEED": hash_seed}, text=True).strip())
    assert [len(content_hash) for content_hash in hashes] == [64]


@pytest.mark.slow
def test_more_lengths_change_no_existing_row(tmp_path, recipe, build):
    build(recipe, "fewer")
    recipe["benign_fill"]["lengths"] += [30, 700, 2100]
    recipe["archive"]["lengths"] += [128, 700, 4000]
    build(recipe, "more")
    more = {row["id"]: row for row in read_rows(tmp_path / "more")}
    fewer = read_rows(tmp_path / "fewer")
    assert len(fewer) < len(more)
    assert all(row == more[row["id"]] for row in fewer)


@pytest.mark.slow
def test_a_chosen_config_is_the_one_that_a_full_build_gives(recipe, build):
    full = build(recipe, "full")
    for number, pattern in enumerate(["archive_512", "multidomain_zh,needle_repeat_1k", "benign_fill_*"]):
        part = build(recipe, str(number), configs=pattern)
        assert 0 < len(part.configs) < len(full.configs)
        assert all(entry.content_hash == full.configs[name].content_hash for name, entry in part.configs.items())


@pytest.mark.slow
def test_another_seed_changes_every_config(recipe, build):
    first, second = build(recipe, "first"), build(recipe, "second", seed=7)
    assert (second.seed, second.recipe["seed"]) == (7, 7)
    assert all(entry.content_hash != second.configs[name].content_hash for name, entry in first.configs.items())


@pytest.mark.slow
def test_the_manifests_recipe_rebuilds_the_release(recipe, build):
    first = build(recipe, "first", seed=3)
    assert build(first.recipe, "second").content_hash == first.content_hash


def test_hashes_are_those_of_the_sources_and_of_the_stored_rows(tmp_path, recipe, build):
    manifest = build(recipe, configs="benign_fill_250")
    source = next(source for source in manifest.sources if source.name == "replies")
    assert source.sha256 == hashlib.sha256((tmp_path / "replies.json").read_bytes()).hexdigest()
    digest = hashlib.sha256()
    for row in read_rows(tmp_path / "release"):
        if row["split"] == "test":
            texts = [row.pop("prompt").encode(), (row.pop("response") or "").encode()]
            digest.update(json.dumps([*list(row.values())[:21], *map(len, texts)]).encode() + b"".join(texts))
    assert manifest.configs["benign_fill_250"].splits["test"].content_hash == digest.hexdigest()


@pytest.mark.parametrize(
    "kept", sorted((Path(__file__).parents[2] / "releases").glob("*/manifest.json")), ids=lambda path: path.parent.name
)
def test_each_kept_release_rebuilds_to_its_hashes(kept, tmp_path):
    """A change here changes everyone's rows for the same seed, so it belongs in the changelog."""
    if (kept.parent / "hub-id").exists() and os.environ.get(SWITCH) != "1":
        pytest.skip(f"it fetches the real sources; set {SWITCH}=1 to run it")
    safetyniah.build(kept.parent.name, tmp_path, progress=False)
    rebuilt = safetyniah.verify(tmp_path, against=kept, progress=False)
    assert rebuilt.content_hash == safetyniah.Manifest.read(kept.parent).content_hash
