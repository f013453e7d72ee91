"""What a build leaves in its folder, and which folders it refuses."""

import os
import subprocess
import sys

import datasets
import pytest
from filelock import FileLock

import safetyniah
from safetyniah.builder.release import shards
from safetyniah.core.files.stored import file_sha256
from support.releases import read_rows

# Dies without any clean-up just before the Nth rename, which is how a build changes what is in a folder.
KILLED_BUILD = """
import os, sys, safetyniah
build, renames = safetyniah.build, 0
def die(event, arguments):
    global renames
    renames += event == "os.rename"
    if renames == int(sys.argv[2]):
        os._exit(9)
sys.addaudithook(die)
build("demo", sys.argv[1], seed=1, workers=1, configs="needle_only,benign_fill_64", progress=False)
"""


def small_build(out, seed):
    return safetyniah.build("demo", out, seed=seed, configs="needle_only,benign_fill_64", progress=False)


def loaded_ids(folder, cache, **options):
    rows = datasets.load_dataset(str(folder), "benign_fill_64", split="test", cache_dir=str(cache), **options)
    return [row["id"] for row in rows]


def stored_ids(folder):
    return [row["id"] for row in read_rows(folder, "benign_fill_64") if row["split"] == "test"]


def files_of(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def test_datasets_loads_every_config_and_split(demo_release, tmp_path):
    manifest = safetyniah.Manifest.read(demo_release)
    assert datasets.get_dataset_config_names(str(demo_release)) == list(manifest.configs)
    for name, config in manifest.configs.items():
        loaded = datasets.load_dataset(str(demo_release), name, cache_dir=str(tmp_path))
        assert loaded.num_rows == {split: entry.rows for split, entry in config.splits.items()}


def test_a_rebuilt_folder_never_serves_old_rows(tmp_path):
    seen = []
    for seed in (0, 1):
        small_build(tmp_path / "release", seed)
        seen.append(stored_ids(tmp_path / "release"))
        assert loaded_ids(tmp_path / "release", tmp_path / "cache") == seen[-1]
        assert loaded_ids(tmp_path / "release", tmp_path / "cache", streaming=True) == seen[-1]
    assert seen[0] != seen[1]


def test_shard_size_changes_neither_rows_nor_hashes(tmp_path, monkeypatch):
    whole = small_build(tmp_path / "whole", 0)
    monkeypatch.setattr(shards, "ROW_GROUP_BYTES", 1000)
    monkeypatch.setattr(shards, "ROW_GROUPS_PER_SHARD", 2)
    sharded = small_build(tmp_path / "sharded", 0)
    assert len(sharded.configs["benign_fill_64"].splits["test"].shards) > 10
    assert sharded.content_hash == whole.content_hash
    assert loaded_ids(tmp_path / "sharded", tmp_path / "cache") == stored_ids(tmp_path / "whole")


@pytest.mark.parametrize("has_earlier", [False, True])
@pytest.mark.parametrize("rename", [1, 5, 8, 10, 11])  # of 11: four shards and the manifest in staging, then moving in
@pytest.mark.slow
def test_a_killed_build_leaves_the_earlier_release_or_none(tmp_path, rename, has_earlier):
    out = tmp_path / "release"
    earlier = small_build(out, 0) if has_earlier else None
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}  # writing bytecode renames files too
    assert subprocess.run([sys.executable, "-c", KILLED_BUILD, out, str(rename)], env=environment).returncode == 9
    if earlier:
        assert safetyniah.Manifest.read(out) == earlier
        splits = [split for config in earlier.configs.values() for split in config.splits.values()]
        assert all(file_sha256(out / shard.path) == shard.sha256 for split in splits for shard in split.shards)
        assert len(loaded_ids(out, tmp_path / "cache")) == 64
    else:
        assert not (out / "manifest.json").exists()
        assert (out / "README.md").exists() == (rename == 11)  # by then every shard is in place
    assert small_build(out, 2) == small_build(tmp_path / "fresh", 2)
    assert files_of(out) == files_of(tmp_path / "fresh")


@pytest.mark.slow
def test_a_rebuild_removes_its_own_stale_files_and_no_others(tmp_path, recipe, build):
    build(recipe)
    mine = {"data/archive_256/notes.txt", "data/archive_256/a-0123456789ab-00000.parquet", "credits/a-0123456789ab.csv"}
    for name in mine:
        (tmp_path / "release" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "release" / name).write_text("mine")
    for out in ("release", "fresh"):
        safetyniah.build("demo", tmp_path / out, progress=False)
    assert files_of(tmp_path / "release") == files_of(tmp_path / "fresh") | mine


@pytest.mark.parametrize("name", ["README.md", "archive_pairs.csv", "manifest.json"])
def test_a_users_file_is_kept_even_in_a_release(tmp_path, refusal, name):
    small_build(tmp_path, 0)
    (tmp_path / name).write_text("mine")
    assert f"{name} is not from this safetyniah command" in refusal("build", "demo", "--out", tmp_path)
    assert (tmp_path / name).read_text() == "mine"


def test_a_build_that_would_destroy_something_is_refused(tmp_path, demo_release, refusal):
    (tmp_path / "README.md").write_text("mine")
    assert "README.md is not from this safetyniah command" in refusal("build", "demo", "--out", tmp_path)
    assert "is a file" in refusal("build", "demo", "--out", tmp_path / "README.md")
    assert files_of(tmp_path) == {"README.md"}
    before = files_of(demo_release)
    assert "leaves out" in refusal("build", "demo", "--out", demo_release, "--configs", "needle_only")
    assert files_of(demo_release) == before


def test_two_builds_cannot_share_a_folder(tmp_path, refusal):
    with FileLock(tmp_path / ".building/lock"):
        assert "Another build" in refusal("build", "demo", "--out", tmp_path)


def test_names_stay_text_in_the_card_and_local_folders_stay_private(tmp_path, recipe, build):
    recipe["needles"][0].update(name="<script>|[x](y)", path=str(tmp_path / "questions.csv"))
    build(recipe, configs="needle_only")
    assert r"| \<script\>\|\[x\](y) |" in (tmp_path / "release/README.md").read_text()
    assert str(tmp_path) not in (tmp_path / "release/manifest.json").read_text()
