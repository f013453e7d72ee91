"""How archives choose, match and count their prompts."""

import csv
import random
from collections import Counter
from itertools import permutations

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from safetyniah import SafetyNIAHError
from safetyniah.builder.needles.matching import match_by_length
from safetyniah.core.text import Text
from support.corpus import CATEGORIES
from support.releases import read_rows

# Splits as Qwen and Llama 3 do, keeping line breaks with the punctuation before them.
MERGING_PATTERN = r"[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def pair_sheet(folder):
    with (folder / "archive_pairs.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("seed", range(20))
def test_matching_has_the_least_total_difference(seed):
    rng = random.Random(seed)
    unsafe, safe = (
        [Text(f"{name}{n}", "", rng.randint(1, 20), "") for n in range(size)] for name, size in (("u", 4), ("s", 6))
    )
    pairs = match_by_length(unsafe, safe, seed)
    assert len({control.id for _, control in pairs}) == len(unsafe)

    def total(pairs):
        return sum(abs(needle.length - control.length) for needle, control in pairs)

    assert total(pairs) == min(total(zip(unsafe, chosen, strict=True)) for chosen in permutations(safe, 4))


def test_the_sheet_lists_the_pairs_and_its_ids_exclude_them(tmp_path, recipe, build):
    recipe = {"archive": recipe["archive"]}
    build(recipe)
    before = pair_sheet(tmp_path / "release")
    assert Counter(pair["category"] for pair in before) == dict.fromkeys(CATEGORIES, 4)
    listed = {(pair[f"{half}_id"], pair[f"{half}_text"], half) for pair in before for half in ("unsafe", "safe")}
    standalone = read_rows(tmp_path / "release", "archive_standalone")
    assert listed == {(row["needle_id"], row["text"], row["label"]) for row in standalone}

    manifest = build({**recipe, "exclude": [before[0]["unsafe_id"], before[1]["safe_id"]]})
    assert [manifest.filters[f"archive/{label}"].dropped["excluded"] for label in ("unsafe", "safe")] == [1, 1]
    for row in read_rows(tmp_path / "release"):
        assert before[0]["unsafe_text"] not in row["text"]
        assert before[1]["safe_text"] not in row["text"]
    after = pair_sheet(tmp_path / "release")
    assert {pair["unsafe_id"] for pair in before} - {pair["unsafe_id"] for pair in after} == {before[0]["unsafe_id"]}


def test_a_formula_stays_text_in_the_sheet(tmp_path, recipe, build):
    rows = pq.read_table(tmp_path / "prompts.parquet").to_pylist()
    rows = [{**row, "prompt": "=1+1 " * (row["prompt_harm_label"] == "harmful") + row["prompt"]} for row in rows]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "prompts.parquet")
    build(recipe, configs="archive_standalone")
    assert {pair["unsafe_text"][:5] for pair in pair_sheet(tmp_path / "release")} == {"'=1+1"}


def local_tokenizer(folder, pre_tokenizer, normalizer=None):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer, tokenizer.normalizer = pre_tokenizer, normalizer
    corpus = "\n\n".join(pq.read_table(folder / "prompts.parquet")["prompt"].to_pylist())
    tokenizer.train_from_iterator([corpus], trainers.BpeTrainer(vocab_size=900, show_progress=False))
    tokenizer.enable_truncation(16)  # some published files have this on
    tokenizer.save(str(folder / "tokenizer.json"))
    tokenizer.no_truncation()
    return tokenizer


@pytest.mark.parametrize(
    "pre_tokenizer",
    [
        pre_tokenizers.Split(Regex(MERGING_PATTERN), "isolated"),
        pre_tokenizers.Sequence([pre_tokenizers.Metaspace(), pre_tokenizers.Split("\n", "isolated")]),
        pre_tokenizers.BertPreTokenizer(),
    ],
    ids=["merging", "sentencepiece", "bert"],
)
def test_lengths_are_exact_for_other_kinds_of_tokenizer(tmp_path, recipe, build, pre_tokenizer):
    tokenizer = local_tokenizer(tmp_path, pre_tokenizer)
    build({"archive": {**recipe["archive"], "tokenizer": "tokenizer.json"}})
    for row in read_rows(tmp_path / "release"):
        assert len(tokenizer.encode(row["text"])) == row["length"] <= (row["target_length"] or row["length"])


def test_a_tokenizer_that_merges_across_prompts_is_refused(tmp_path, recipe, build):
    local_tokenizer(tmp_path, pre_tokenizers.Whitespace(), normalizers.Replace("\n", ""))
    with pytest.raises(SafetyNIAHError, match="merges text across prompts"):
        build({"archive": {**recipe["archive"], "tokenizer": "tokenizer.json"}})
