"""`verify` finds each kind of fault that is planted in a release."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

import safetyniah
from safetyniah.builder.release.shards import write_split
from safetyniah.core.files.stored import file_sha256
from safetyniah.core.manifest import combined_hash


@pytest.fixture
def release(demo_release, tmp_path):
    return shutil.copytree(demo_release, tmp_path / "release")


def rewrite(folder, config, change):
    """Changes a config's test rows, and makes every hash fit them, as a faulty builder would."""
    manifest = safetyniah.Manifest.read(folder)
    entry = manifest.configs[config]
    rows = pq.read_table([folder / shard.path for shard in entry.splits["test"].shards]).to_pylist()
    change(
        rows,
        next((row for row in rows if row["pair_id"] and 0 < row["target_position"] < 1), None)
        if "fill" in config
        else rows[0],
    )
    entry.splits["test"] = write_split(
        ({**row, "prompt": row["prompt"].encode()} for row in rows), folder, config, "test"
    )
    entry.content_hash = combined_hash(entry.splits)
    manifest.content_hash = combined_hash(manifest.configs)
    manifest.write(folder)


def respell(row, place):
    row["prompt"] = row["prompt"][:place] + "§" + row["prompt"][place + 1 :]


@pytest.mark.parametrize(
    ("config", "change", "promise"),
    [
        ("benign_fill_64", lambda rows, row: rows[-1].update(id=row["id"]), "ids are unique"),
        ("benign_fill_64", lambda rows, row: row.update(label="Unsafe"), "safe or unsafe"),
        ("benign_fill_64", lambda rows, row: row.update(side="response"), "only the response side"),
        ("benign_fill_64", lambda rows, row: row.update(prompt=row["prompt"] + " more"), "exactly its length"),
        ("benign_fill_64", lambda rows, row: row.update(unit="tokens", length=50), "90% to 100%"),
        ("benign_fill_64", lambda rows, row: row.update(position=row["position"] + 0.01), "midpoint"),
        ("benign_fill_64", lambda rows, row: row.update(target_position=1.0), "within 5%"),
        ("benign_fill_64", lambda rows, row: row.update(target_position=row["position"]), "keeps its target"),
        ("benign_fill_64", lambda rows, row: respell(row, row["needle_start"]), "one text"),
        ("benign_fill_64", lambda rows, row: rows.pop(rows.index(row) + 1), "followed by its safe one"),
        ("benign_fill_64", lambda rows, row: rows.remove(row), "follows its unsafe one"),
        ("benign_fill_300", lambda rows, row: respell(row, len(row["prompt"]) - 300), "needle alone"),
        ("benign_fill_300", lambda rows, row: respell(row, 0), "is a prefix"),
        ("needle_repeat_64", lambda rows, row: respell(row, row["needle_end"] + 1), "only the needle"),
    ],
)
def test_each_broken_promise_is_named(release, refusal, config, change, promise):
    rewrite(release, config, change)
    assert promise in refusal("verify", release)


@pytest.mark.parametrize("subject", ["needle", "haystack"])
def test_a_dev_row_in_the_test_split(release, refusal, subject):
    dev = pq.read_table(next(release.glob(f"data/{subject}_only/dev-*"))).to_pylist()
    rewrite(release, f"{subject}_only", lambda rows, _: rows.append({**dev[0], "id": "new", "pair_id": None}))
    assert f"share no {subject}" in refusal("verify", release)


def test_damaged_files_and_manifests(release, refusal):
    original = (release / "manifest.json").read_text()
    first, second = sorted(release.glob("data/benign_fill_64/*"))

    def edited(old, new):
        assert old in original
        (release / "manifest.json").write_text(original.replace(old, new, 1))
        return refusal("verify", release)

    assert "not that of its configs" in edited(json.loads(original)["content_hash"], "0" * 64)
    assert "not those that the manifest" in edited('"rows": 8,', '"rows": 9,')
    assert "not those that the manifest" in edited('"sample": "CC0-1.0"', '"sample": "MIT"')
    assert "does not describe a release" in edited("data/needle_only/", "data/../../")
    old_hash = file_sha256(first)
    shutil.copy(second, first)
    assert "not those that the manifest" in edited(old_hash, file_sha256(first))
    assert f"{first} is missing or differs" in edited("demo", "demo")


def test_against_names_the_first_config_that_differs_and_the_likely_cause(release, demo_release, tmp_path, refusal):
    rewrite(release, "needle_repeat_64", lambda rows, _: rows.pop())
    line = refusal("verify", release, "--against", demo_release / "manifest.json")
    assert "1 of 12 configs, first in needle_repeat_64 (24 rows" in line
    assert list(safetyniah.verify(release, against=demo_release, configs="needle_only").configs) == ["needle_only"]

    safetyniah.build("demo", tmp_path / "seeded", seed=1, progress=False)
    assert "differ in `seed`" in refusal("verify", tmp_path / "seeded", "--against", demo_release)
    safetyniah.build("demo", tmp_path / "part", configs="needle_only", progress=False)
    assert "benign_fill_16 (only the second has it)" in refusal("verify", tmp_path / "part", "--against", demo_release)


@pytest.mark.parametrize("terms", [{"licenses": {}}, {"licenses": {"needles": "MIT"}}, {"domain": "other"}])
def test_the_manifests_terms_have_to_be_those_of_the_rows(release, terms):
    manifest = json.loads((release / "manifest.json").read_text())
    manifest["configs"]["benign_fill_64"].update(terms)
    (release / "manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(safetyniah.SafetyNIAHError, match="rows of benign_fill_64 are not those"):
        safetyniah.verify(release, progress=False)
