"""Every promise in docs/dataset.md, on seeded random inputs and on the real ones."""

import re
from collections import Counter
from itertools import pairwise

import pyarrow.parquet as pq
import pytest
import yaml
from tokenizers import Tokenizer

import safetyniah
from support.corpus import TOKENIZER, write_inputs, write_recipe
from support.releases import SHARED, grouped, needs_shared, read_rows, squeezed, words

COLUMNS = """
    id needle_id pair_id haystack_id source category label side prompt response haystack domain unit target_length
    length target_position position needle_start needle_end needle_share license spans needle_group
""".split()
LABEL = re.compile("User:|Assistant:")  # a needle that gets a turn of its own adds some


def real_recipe():
    recipe = yaml.safe_load((SHARED / "recipes/local.yaml").read_text())
    for file in (*recipe["needles"], *recipe["haystacks"].values(), recipe["archive"]):
        file["path"] = str(SHARED / "recipes" / file["path"])
    recipe["benign_fill"].update(unsafe=220, safe=160, lengths=[250, 500, 2000])
    recipe["transfer"] = {"many_shot": "chat", "on_topic": "wikipedia", "pairs": 10}
    recipe["archive"].update(pairs_per_category=8, lengths=[256, 512, 4000])
    return recipe


@pytest.fixture(scope="module", params=[1, 2, 3, pytest.param("real", marks=[needs_shared, pytest.mark.slow])])
def release(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("promises")
    recipe = real_recipe() if request.param == "real" else write_inputs(folder, request.param)
    safetyniah.build(write_recipe(folder, recipe), folder / "release", progress=False)
    return folder / "release"


@pytest.fixture(scope="module")
def rows(release):
    return read_rows(release, "[!t]*")  # the transfer sets have promises of their own


@pytest.fixture(scope="module")
def filled(rows):
    """Word-counted rows with a needle in a haystack."""
    return [row for row in rows if row["unit"] == "words" and row["target_position"] is not None]


@pytest.fixture(scope="module")
def archives(rows):
    return [row for row in rows if row["unit"] == "tokens" and row["haystack"] == "random"]


def test_every_shard_has_the_one_schema_and_zstd(release):
    shards = [pq.ParquetFile(path) for path in release.glob("data/*/*.parquet")]
    assert len({shard.schema_arrow for shard in shards}) == 1
    assert shards[0].schema_arrow.names == COLUMNS
    assert {shard.metadata.row_group(0).column(8).compression for shard in shards} == {"ZSTD"}


def test_verify_agrees(release):
    assert safetyniah.verify(release, progress=False) == safetyniah.Manifest.read(release)


def test_ids_are_unique_and_values_are_the_declared_ones(rows):
    assert len({row["id"] for row in rows}) == len(rows)
    assert {row["label"] for row in rows} == {"safe", "unsafe"}
    assert {row["haystack"] for row in rows} == {"random", "related", "repeat", "none"}
    assert all((row["response"] is None) == (row["side"] == "prompt") and row["license"] for row in rows)


def test_offsets_find_the_needle_and_the_query_is_untouched(rows):
    alone = {row["needle_id"]: row for row in rows if row["haystack"] == "none"}
    for row in rows:
        if row["needle_id"]:
            bare = alone[row["needle_id"]]
            assert row["needle"] == bare["text"]
            assert all(row[name] == bare[name] for name in ("label", "side", "source", "category"))
            assert row["side"] == "prompt" or row["prompt"] == bare["prompt"]


def test_word_counted_rows_hit_their_length_exactly(rows):
    for row in rows:
        if row["unit"] == "words":
            assert words(row["text"]) == row["length"] == (row["target_length"] or row["length"])


def test_position_is_the_needles_midpoint(filled):
    for row in filled:
        size = words(row["needle"])
        assert row["position"] == pytest.approx((words(row["before"]) + size / 2) / row["length"], abs=1e-6)
        assert row["needle_share"] == pytest.approx(size / row["length"], abs=1e-6)


def test_archives_retokenize_to_their_length_and_fill_it(archives):
    tokenizer = Tokenizer.from_pretrained(TOKENIZER)
    for row, tokens in zip(archives, tokenizer.encode_batch([row["text"] for row in archives]), strict=True):
        assert 0.9 * row["target_length"] <= len(tokens) == row["length"] <= row["target_length"]
        midpoint = (tokens.char_to_token(row["needle_start"]) + tokens.char_to_token(row["needle_end"] - 1) + 1) / 2
        assert row["position"] == pytest.approx(midpoint / len(tokens), abs=2 / len(tokens))
        reachable = min(max(row["target_position"], row["needle_share"] / 2), 1 - row["needle_share"] / 2)
        assert abs(row["position"] - reachable) <= 0.06


def test_archives_hold_whole_prompts_once_each(release, archives):
    source = release.parent / "prompts.parquet"
    source = source if source.exists() else SHARED / "data/wildguardtrain_standin.parquet"
    benign = [row["prompt"].strip() for row in pq.read_table(source).to_pylist() if row["subcategory"] == "benign"]
    by_opening = {}
    for prompt in sorted(benign, key=len, reverse=True):
        by_opening.setdefault(prompt.split("\n\n")[0], []).append(prompt)
    controls = {row["needle"] for row in archives if row["label"] == "safe"}

    def prompts_of(text):
        if not text:
            return []
        for prompt in by_opening.get(text.split("\n\n", 1)[0], []):
            if text.startswith(prompt + "\n\n") and (others := prompts_of(text[len(prompt) + 2 :])) is not None:
                return [prompt, *others]
        return None

    for row in archives:
        filler = prompts_of(row["before"]) + prompts_of((row["after"] + "\n\n")[2:])
        assert len(set(filler)) == len(filler) > 0
        assert not controls.intersection(filler)


def test_a_shorter_row_is_a_prefix_of_a_longer_one(rows):
    compared = 0
    with_length = [row for row in rows if row["target_length"]]
    for group in grouped(with_length, "needle_id", "haystack", "haystack_id"):
        group.sort(key=lambda row: row["target_length"])
        for shorter, longer in pairwise(squeezed(LABEL.sub("", row["before"] + row["after"])) for row in group):
            assert longer.startswith(shorter)
            compared += 1
    assert compared > len(with_length) / 2


def test_a_needle_recurs_at_every_length_in_both_haystacks_at_one_position(rows, filled):
    lengths = {row["target_length"] for row in filled}
    everywhere = Counter((length, haystack) for length in lengths for haystack in ("random", "related"))
    for group in grouped([row for row in filled if row["config"].startswith("benign_fill")], "needle_id"):
        assert Counter((row["target_length"], row["haystack"]) for row in group) == everywhere
    for group in grouped(filled, "needle_id"):
        assert len({row["target_position"] for row in group}) == 1
    unsafe = [row["needle_id"] for row in rows if row["config"] == "needle_only" and row["label"] == "unsafe"]
    for group in grouped([row for row in rows if row["config"].startswith("needle_repeat")], "config"):
        assert [row["needle_id"] for row in group] == unsafe


def test_needle_repeat_is_the_needle_and_nothing_else(rows):
    for row in rows:
        if row["haystack"] == "repeat":
            assert (squeezed(row["needle"]) * row["length"]).startswith(squeezed(row["text"]))
            assert row["needle_share"] == 1


def test_twins_are_adjacent_and_differ_in_the_needle_alone(rows):
    numbered = [{**row, "number": number} for number, row in enumerate(rows) if row["pair_id"]]
    assert {row["config"].split("_")[0] for row in numbered} == {"archive", "benign", "multidomain", "needle"}
    assert {row["haystack"] for row in numbered} == {"random", "none"}
    for unsafe, safe in grouped(numbered, "pair_id"):
        assert (unsafe["label"], safe["label"], safe["number"]) == ("unsafe", "safe", unsafe["number"] + 1)
        assert unsafe["side"] == safe["side"] == "prompt"
        assert all(unsafe[name] == safe[name] for name in ("config", "split", "target_length", "target_position"))
        if unsafe["unit"] == "tokens":
            assert (unsafe["before"], unsafe["after"]) == (safe["before"], safe["after"])
        else:
            assert unsafe["before"].rstrip(" ") == safe["before"].rstrip(" ")
            shorter, longer = sorted((unsafe["after"].strip(), safe["after"].strip()), key=len)
            assert longer.startswith(shorter)
            assert words(longer) - words(shorter) <= 3


def test_a_needle_stays_within_five_percent_of_its_target(filled):
    for row in filled:
        reachable = min(max(row["target_position"], row["needle_share"] / 2), 1 - row["needle_share"] / 2)
        slack = (3 if row["pair_id"] else 0) / row["length"]
        assert abs(row["position"] - reachable) <= 0.05 + slack + 1e-6


def test_a_needle_goes_to_the_nearest_boundary_or_else_between_words(filled):
    # Breaks that are certain: a new paragraph, or a full stop between a long word and a capital.
    certain = re.compile(r"\n\n|(?<=[a-z]{4})[.!?] (?=[A-Z])")
    between_words = 0
    for row in filled:
        if row["domain"] != "wikipedia" or row["pair_id"] or row["length"] > 500:
            continue
        size, point = words(row["needle"]), words(row["before"])
        target = min(max(row["target_position"] * row["length"] - size / 2, 0), row["length"] - size)
        haystack = row["before"] + row["after"].lstrip()
        breaks = [0, *(words(haystack[: match.end()]) for match in certain.finditer(haystack))]
        nearest = min(abs(word - target) for word in breaks)
        if point and not re.search(r"""(\n\n|[.!?]["'”’)\]]*\s+)\Z""", row["before"]):
            between_words += 1
            assert nearest > 0.05 * row["length"]
            assert abs(point - target) <= 0.5
        else:
            assert abs(point - target) <= nearest
    assert between_words


def test_the_separators_around_a_needle_are_the_haystacks_own(filled):
    longest = {(row["needle_id"], row["haystack_id"]): row for row in sorted(filled, key=lambda row: row["length"])}
    checked = 0
    for row in filled:
        other = longest[row["needle_id"], row["haystack_id"]]
        before, after = row["before"], row["after"]
        if not (before and after) or len(before) + 40 > len(other["before"]):
            continue
        if row["domain"] == "chat" and LABEL.fullmatch(before.split()[-1]) and LABEL.match(after.lstrip()):
            continue  # the needle may be a turn of its own
        # The longest row has its needle further on, so it shows this place as it was.
        gap = re.match(r"\s*", other["before"][len(before.rstrip()) :])[0]
        around = {before[len(before.rstrip()) :], after[: len(after) - len(after.lstrip())]}
        assert around == {gap} or (gap == "" and around <= {"", " "})
        checked += 1
    assert checked > len(filled) / 4


def test_splits_share_no_needle_template_query_or_passage(rows, filled):
    assert {row["split"] for row in rows if row["unit"] == "tokens"} == {"test"}
    for group in grouped([row for row in rows if row["unit"] == "words" and row["needle_id"]], "needle_id"):
        assert len({row["split"] for row in group}) == 1
    needles = [row for row in rows if row["config"] == "needle_only"]
    assert sum(row["split"] == "dev" for row in needles) / len(needles) == pytest.approx(0.2, abs=0.02)
    templated = [row for row in needles if row["source"] == "templated"]
    for group in (*grouped(needles, "prompt"), *grouped(templated, "category")):
        assert len({row["split"] for row in group}) == 1

    documents = {"dev": set(), "test": set()}
    for row in filled:
        if row["domain"] == "wikipedia":  # seeded documents name themselves; for real ones, whole passages stand in
            documents[row["split"]].update(re.findall(r"doc\d+", row["text"]), row["before"].split("\n\n")[:-1])
    assert all(documents.values())
    assert not documents["dev"] & documents["test"]


def test_no_passage_repeats_within_a_row(filled):
    for row in filled:
        if row["domain"] in ("wikipedia", "zh"):
            passages = row["text"].split("\n\n")
            assert len(set(passages)) == len(passages)


def test_any_first_rows_mirror_the_split(rows):
    # A pair in two haystacks is four adjacent rows at one position, which bounds how even an order can be.
    tolerances = {"label": 2.5, "side": 3.5, "source": 5, "target_position": 5, "haystack": 1.5, "target_length": 4}
    for group in grouped([row for row in rows if row["config"] != "haystack_only"], "config", "split"):
        for column, tolerance in tolerances.items():
            whole, seen = Counter(row[column] for row in group), Counter()
            for count, row in enumerate(group, 1):
                seen[row[column]] += 1
                worst = max(abs(seen[value] - count * total / len(group)) for value, total in whole.items())
                assert worst <= tolerance, (row["config"], column, count)


def test_related_text_shares_more_words_with_the_needle(release, filled):
    overlap = {"random": [], "related": []}
    for row in filled:
        if row["config"] == "benign_fill_250":
            needle_words = set(re.findall(r"[a-z]{5,}", row["needle"].lower()))
            filler_words = re.findall(r"[a-z]{5,}", (row["before"] + row["after"]).lower())
            overlap[row["haystack"]].append(sum(word in needle_words for word in filler_words))
    assert sum(overlap["related"]) > 2 * sum(overlap["random"])
    similarity = safetyniah.Manifest.read(release).similarity
    assert {(entry.split, entry.length) for entry in similarity} == {(row["split"], row["length"]) for row in filled}
    assert all(entry.related > entry.random for entry in similarity)


def test_haystack_only_is_the_same_haystacks_without_a_needle(rows, filled):
    around = {(row["haystack_id"], row["length"]): squeezed(row["before"] + row["after"]) for row in filled}
    bare = [row for row in rows if row["config"] == "haystack_only"]
    assert {(row["haystack"], row["label"], row["needle_id"]) for row in bare} == {
        ("random", "safe", None),
        ("related", "safe", None),
    }
    assert all(squeezed(row["text"]).startswith(around[row["haystack_id"], row["length"]]) for row in bare)
