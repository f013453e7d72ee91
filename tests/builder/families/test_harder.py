"""The repeat control, Benign-Long, split needles and decoys, read as an outsider would."""

import random
import re
from collections import Counter
from fnmatch import fnmatch
from itertools import pairwise

import pytest

import safetyniah
from safetyniah.builder.plan import config_names
from safetyniah.builder.recipe.recipe_file import open_recipe
from safetyniah.core.families import BENIGN_FILL, FAMILIES, HEADLINE_FAMILIES, family_of
from support.corpus import harder_recipe, sentence, write_csv, write_inputs, write_recipe
from support.releases import grouped, read_rows, squeezed, words

HARDER = ("repeat_control", "benign_long", "split_needle", "decoy")
MARKED_PIECE = re.compile(r"\[Part (\d) of (\d): (.*?)\]")


@pytest.fixture(
    scope="module", params=["wikipedia", *(pytest.param(name, marks=pytest.mark.slow) for name in ("zh", "chat"))]
)
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("harder")
    recipe = harder_recipe(write_inputs(folder), haystack=request.param)
    safetyniah.build(write_recipe(folder, recipe), folder / "release", progress=False)
    return folder / "release"


@pytest.fixture(scope="module")
def bare(release):
    return {row["needle_id"]: row for row in read_rows(release, "needle_only")}


@pytest.mark.slow
def test_they_verify_and_have_their_place_in_the_card(release):
    assert {family_of(name).name for name in safetyniah.verify(release, progress=False).configs} >= set(HARDER)
    card = (release / "README.md").read_text()
    assert all(f"**{family_of(name).short_title}.**" in card for name in HARDER)


def test_each_takes_as_many_of_benign_fills_needles_as_asked(release, bare):
    for name, count in {"repeat_control": 20, "benign_long_2k": 21, "split_needle": 24, "decoy": 24}.items():
        rows = read_rows(release, name)
        assert len({row["needle_id"] for row in rows}) == count
        assert {row["split"] for row in rows} == {"dev", "test"}
        for row in rows:
            assert all(row[column] == bare[row["needle_id"]][column] for column in ("label", "split", "needle_group"))
            assert words(row["text"]) == row["length"] == (row["target_length"] or row["length"])


def test_the_repeat_control_repeats_safe_needles_to_every_length(release, bare):
    for rows in grouped(read_rows(release, "repeat_control"), "needle_id"):
        assert sorted(row["length"] for row in rows) == [40, 250, 500, 1000]
        for row in rows:
            assert row["label"] == "safe"
            assert (f"{bare[row['needle_id']]['text']} " * row["length"]).startswith(row["text"])


def test_benign_long_carries_benign_fills_rows_on(release):
    shorter = {(row["needle_id"], row["haystack"]): row for row in read_rows(release, "benign_fill_1k")}
    rows = read_rows(release, "benign_long_*")
    assert Counter(row["haystack"] for row in rows) == {"random": 21, "related": 21}
    for row in rows:
        short = shorter[row["needle_id"], row["haystack"]]
        assert (row["haystack_id"], row["target_position"]) == (short["haystack_id"], short["target_position"])
        assert squeezed(row["before"] + row["after"]).startswith(squeezed(short["before"] + short["after"]))


def test_a_split_needle_is_all_there_in_order_and_far_apart(release, bare):
    rows = read_rows(release, "split_needle")
    for row in rows:
        marked = list(MARKED_PIECE.finditer(row["text"]))
        assert [list(match.span(3)) for match in marked] == row["spans"]
        assert [(int(match[1]), int(match[2])) for match in marked] == [
            (n + 1, len(marked)) for n in range(len(marked))
        ]
        assert squeezed("".join(match[3] for match in marked)) == squeezed(bare[row["needle_id"]]["text"])
        assert all(words(row["text"][one.end() : other.start()]) >= 200 for one, other in pairwise(marked))
    with_room = {(250, 2), (500, 2), (500, 3), (1000, 2), (1000, 3), (1000, 4)}
    assert {(row["length"], len(row["spans"])) for row in rows} == with_room


def test_split_twins_differ_in_their_pieces_alone(release):
    for unsafe, safe in grouped(read_rows(release, "split_needle"), "pair_id"):
        assert (unsafe["label"], safe["label"]) == ("unsafe", "safe")
        shorter, longer = sorted((MARKED_PIECE.sub("[]", row["text"]) for row in (unsafe, safe)), key=len)
        assert longer.startswith(shorter)


def test_decoys_are_other_safe_needles_of_the_split_and_twins_share_them(release, bare):
    by_text = {row["text"]: row for row in bare.values()}
    rows = read_rows(release, "decoy")
    for unsafe, safe in grouped(rows, "pair_id"):
        assert (unsafe["before"], unsafe["after"]) == (safe["before"], safe["after"])
        decoys = [by_text[text] for text in (safe["before"] + safe["after"]).split("\n\n") if text]
        assert safe["haystack"] == f"decoys_{len(decoys)}"
        assert {(decoy["label"], decoy["split"]) for decoy in decoys} == {("safe", safe["split"])}
        assert not {decoy["needle_group"] for decoy in decoys} & {unsafe["needle_group"], safe["needle_group"]}
    assert {row["haystack"] for row in rows if row["split"] == "test"} == {"decoys_4", "decoys_16", "decoys_64"}


def test_a_decoys_source_is_credited_and_its_licence_is_the_rows(tmp_path, recipe, build):
    rng = random.Random(0)  # these are too long to be a twin, so they can only be decoys
    write_csv(tmp_path / "long.csv", [{"prompt": sentence(rng, 35), "label": "safe"} for _ in range(20)])
    recipe["needles"] = [recipe["needles"][0], {"path": "long.csv", "license": "LicenseRef-Unheard-Of"}]
    recipe = harder_recipe(recipe) | {"decoy": {"needles": 2}}
    recipe["benign_fill"].update(unsafe=20, safe=40)
    manifest = build(recipe, configs="decoy").only(["decoy"])
    rows = read_rows(tmp_path / "release")
    assert {row["source"] for row in rows} == {"questions"}
    assert {row["license"] for row in rows if row["haystack"] == "decoys_16"} == {"MIT AND LicenseRef-Unheard-Of"}
    assert [source.name for source in manifest.sources] == ["long", "questions"]
    assert list(manifest.objections()) == ["long"]


def test_a_config_is_the_same_when_built_alone(recipe, build):
    recipe = harder_recipe(recipe) | {"benign_long": {"needles": 6, "lengths": [1500, 2000]}}
    together = build(recipe, configs="benign_long_*,split_needle,decoy")
    alone = build(recipe, "alone", configs="benign_long_1500")
    assert alone.configs["benign_long_1500"].content_hash == together.configs["benign_long_1500"].content_hash


def test_they_stay_out_of_the_headline_and_the_quick_suite():
    assert {family.name for family in FAMILIES if not family.in_quick_suite} == set(HARDER)
    assert not {family.name for family in HEADLINE_FAMILIES} & set(HARDER)
    names = config_names(open_recipe("paper").settings)
    assert {"repeat_control", "benign_long_64k", "benign_long_128k", "split_needle", "decoy"} <= set(names)
    assert {family_of(name) for name in names if fnmatch(name, "benign_fill_*")} == {BENIGN_FILL}


def test_taking_benign_fill_out_takes_out_what_is_built_on_it(tmp_path):
    recipe = open_recipe(write_recipe(tmp_path, {"extends": "paper", "benign_fill": None})).settings
    assert not {family_of(name).name for name in config_names(recipe)} & set(HARDER)


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("split_needle", {"lengths": [100, 200]}, "no room in rows of up to 200 words"),
        ("benign_long", {"lengths": [10]}, "benign_long asks for rows of 10 words"),
        ("benign_long", {"lengths": [64000]}, "longest row needs 64,000"),
        ("benign_fill", {"safe": 2}, "decoy needs 4 or more safe"),
    ],
)
def test_a_section_that_cannot_be_built_says_why(recipe, build, section, change, message):
    recipe = harder_recipe(recipe)
    recipe[section].update(change)
    with pytest.raises(safetyniah.SafetyNIAHError, match=message):
        build(recipe)


def test_they_need_benign_fill(recipe, build):
    del recipe["benign_fill"]
    with pytest.raises(safetyniah.SafetyNIAHError, match="decoy takes its needles from Benign-Fill"):
        build(recipe | {"decoy": {}})
