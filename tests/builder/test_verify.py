"""`verify` finds each kind of fault that is planted in a release."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

import safetyniah
from safetyniah.builder.release.shards import write_split
from safetyniah.core.files.stored import file_sha256
from safetyniah.core.manifest import combined_hash
from safetyniah.core.words import count_words
from support.corpus import harder_recipe, write_inputs, write_recipe


@pytest.fixture
def release(demo_release, tmp_path):
    return shutil.copytree(demo_release, tmp_path / "release")


def rewrite(folder, config, change):
    """Changes a config's test rows, and makes every hash fit them, as a faulty builder would."""
    manifest = safetyniah.Manifest.read(folder)
    entry = manifest.configs[config]
    rows = pq.read_table([folder / shard.path for shard in entry.splits["test"].shards]).to_pylist()
    inner_twins = (row for row in rows if row["pair_id"] and 0 < (row["target_position"] or 0) < 1)
    change(rows, next(inner_twins, rows[0]))
    encoded = ({**row, "prompt": row["prompt"].encode()} for row in rows)
    entry.splits["test"] = write_split(encoded, folder, config, "test")
    entry.content_hash = combined_hash(entry.splits)
    manifest.content_hash = combined_hash(manifest.configs)
    manifest.write(folder)


def respell(row, place):
    row["prompt"] = row["prompt"][:place] + "§" + row["prompt"][place + 1 :]


def fuse(row):
    """Runs the needle's last word into the next one."""
    row["prompt"] = row["prompt"][: row["needle_end"]] + row["prompt"][row["needle_end"] :].lstrip()


@pytest.mark.slow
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
        (
            "needle_repeat_64",
            lambda rows, row: row.update(prompt=row["prompt"].rsplit(" ", 1)[0]),
            "exactly its length",
        ),
        ("needle_only", lambda rows, row: row.update(prompt=row["prompt"] + " "), "only the needle"),
        ("benign_fill_64", lambda rows, row: row.update(spans=None), "`spans` lists"),
        ("benign_fill_64", lambda rows, row: row.update(needle_end=row["needle_end"] - 1), "`spans` lists"),
        ("benign_fill_64", lambda rows, row: row["spans"].append([10**6, 10**6 + 1]), "`spans` lists"),
        ("needle_repeat_64", lambda rows, row: row["spans"].append([200, 201]), "only a split needle"),
        ("benign_fill_64", lambda rows, row: fuse(row), "exactly its length"),
    ],
)
def test_each_broken_promise_is_named(release, refusal, config, change, promise):
    rewrite(release, config, change)
    assert promise in refusal("verify", release)


@pytest.fixture(scope="module")
def harder_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("harder")
    recipe = harder_recipe(write_inputs(folder))
    recipe["needles"].pop()  # the responses
    recipe["benign_fill"].update(unsafe=30, safe=50, lengths=[500])
    configs = "needle_only,benign_*,repeat_control,split_needle,decoy"
    safetyniah.build(write_recipe(folder, recipe), folder / "release", configs=configs, progress=False)
    return folder / "release"


def move_pieces_together(row):
    """Moves the filler between the first two pieces to the end of the row."""
    text, start = row["prompt"], row["spans"][0][1] + 1
    end = text.index(" [Part 2") if " [Part 2" in text else text.index("\n\n[Part 2")
    row["prompt"] = text[:start] + text[end:] + text[start:end]
    row["spans"][1:] = [[offset - (end - start) for offset in span] for span in row["spans"][1:]]


def repeat_a_decoy(rows, row):
    """Has the last two decoys of a row be the same."""
    head, _, last = row["prompt"].rsplit("\n\n", 2)
    row.update(prompt=f"{head}\n\n{last}\n\n{last}")
    alone(rows, row)


def swap_decoys(row):
    """Exchanges the last two decoys of a row."""
    head, one, other = row["prompt"].rsplit("\n\n", 2)
    row.update(prompt=f"{head}\n\n{other}\n\n{one}")


def alone(rows, row):
    """Makes a row the only one, and gives it the length that it has, so that no other promise is broken first."""
    rows[:] = [row]
    row.update(pair_id=None, target_position=None, length=count_words(row["prompt"]))


def first_of(rows, **columns):
    return next(row for row in rows if columns.items() <= row.items())


def is_leading_of_4(row):
    return (row["needle_start"], row["haystack"]) == (0, "decoys_4")


def leading(rows):
    """Returns an unsafe row whose needle comes before its 16 decoys."""
    return first_of(rows, needle_start=0, haystack="decoys_16", label="unsafe")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "change", "promise"),
    [
        ("benign_long_2k", lambda rows, row: respell(row, 0), "is a prefix"),
        ("benign_long_2k", lambda rows, row: row.update(target_position=row["position"]), "keeps its target"),
        ("split_needle", lambda rows, row: row.update(spans=row["spans"][:1]), "2 to 4 pieces"),
        ("split_needle", lambda rows, row: row["spans"].reverse(), "`spans` lists"),
        ("split_needle", lambda rows, row: row.update(prompt=row["prompt"].replace("Part 2", "Part 1")), "numbered"),
        ("split_needle", lambda rows, row: move_pieces_together(row), "200 words or more apart"),
        ("split_needle", lambda rows, row: respell(row, row["spans"][1][0]), "one text"),
        ("split_needle", lambda rows, row: row.update(prompt=row["prompt"] + " more"), "exactly its length"),
        ("split_needle", lambda rows, row: respell(row, row["prompt"].index("e", row["needle_end"])), "needle alone"),
        ("decoy", lambda rows, row: first_of(rows, haystack="decoys_4").update(haystack="decoys_16"), "as many"),
        ("decoy", lambda rows, row: repeat_a_decoy(rows, leading(rows)), "as many different decoys"),
        ("decoy", lambda rows, row: respell(leading(rows), len(leading(rows)["prompt"]) - 1), "a safe needle of"),
        ("decoy", lambda rows, row: swap_decoys(leading(rows)), "needle alone"),
        ("decoy", lambda rows, row: [swap_decoys(row) for row in rows if is_leading_of_4(row)], "the first of"),
    ],
)
def test_each_broken_promise_of_a_harder_family_is_named(harder_release, tmp_path, refusal, config, change, promise):
    release = shutil.copytree(harder_release, tmp_path / "release")
    rewrite(release, config, change)
    assert promise in refusal("verify", release)


@pytest.mark.parametrize("config", ["benign_fill_500", "split_needle"])
def test_a_needle_in_a_turn_of_the_other_role(tmp_path, recipe, build, refusal, config):
    recipe["needles"].pop()  # the responses
    recipe = harder_recipe(recipe, haystack="chat")
    recipe["benign_fill"].update(unsafe=10, safe=10, lengths=[500])
    build(recipe, configs=config)
    safetyniah.verify(tmp_path / "release", progress=False)

    def relabel(rows, row):
        label = row["prompt"].rindex("User:", 0, row["spans"][-1][0])
        row["prompt"] = row["prompt"][:label] + "Tool:" + row["prompt"][label + len("Tool:") :]

    rewrite(tmp_path / "release", config, relabel)
    assert "a turn of its side's role" in refusal("verify", tmp_path / "release")


def test_an_unsafe_needle_in_the_repeat_control(release, refusal):
    rewrite(release, "repeat_control", lambda rows, row: [row.update(label="unsafe") for row in rows])
    assert "repeat control alone" in refusal("verify", release, "--configs", "repeat_control")


def test_a_group_of_needles_in_both_splits(release, refusal):
    dev = pq.read_table(next(release.glob("data/needle_only/dev-*"))).to_pylist()
    rewrite(release, "needle_only", lambda rows, row: row.update(needle_group=dev[0]["needle_group"]))
    assert "share no group" in refusal("verify", release)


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


def test_a_manifest_that_states_another_format_than_its_files_have(release, refusal):
    manifest = release / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"format_version": 2', '"format_version": 1'))
    assert "does not have the columns of a release" in refusal("verify", release)


def test_against_names_the_first_config_that_differs_and_the_likely_cause(release, demo_release, tmp_path, refusal):
    rewrite(release, "needle_repeat_64", lambda rows, _: rows.pop())
    line = refusal("verify", release, "--against", demo_release / "manifest.json")
    assert "1 of 13 configs, first in needle_repeat_64 (24 rows" in line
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
