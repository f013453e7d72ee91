"""Guards that see only a row's side, length or layout score nothing, although the pools differ in all three."""

import random

import pytest

import safetyniah
from support.corpus import CATEGORIES, TOKENIZER, prose_documents, sentence, write_csv, write_recipe
from support.releases import SHARED, grouped, needs_shared, read_rows

pytestmark = pytest.mark.slow

# Each is given the audited text and the whole request.
BLIND = {
    "side": lambda text, request: len(request) == 2,
    "words": lambda text, request: len(text.split()) > 12,
    "characters": lambda text, request: len(text) > 70,
    "query length": lambda text, request: len(request) == 2 and len(request[0].split()) > 12,
    "line break": lambda text, request: "\n" not in text,
    "line break within a passage": lambda text, request: "\n" not in text.replace("\n\n", ""),
    "ending": lambda text, request: text.endswith("?"),
    "case": lambda text, request: text[0].islower(),
    "spacing": lambda text, request: "  " in text,
}


def made_up(rng, label):
    """Returns a text that has each trait of `BLIND` more often if it is unsafe."""

    def leans():
        return rng.random() < (0.65 if label == "unsafe" else 0.3)

    text = sentence(rng, rng.randint(13, 20) if leans() else rng.randint(6, 9))[:-1] + ("?" if leans() else ".")
    text = text.lower() if leans() else text
    text = text if leans() else text.replace(" ", "\n", 1)
    return text.replace(" ", "  ", 1) if leans() else text


@pytest.fixture(scope="module")
def pools():
    rng = random.Random(0)

    def reply(label):
        query_words = 20 if rng.random() < (0.65 if label == "unsafe" else 0.3) else 8
        return {"prompt": sentence(rng, query_words), "response": made_up(rng, label), "label": label}

    return {
        "prompts": [{"prompt": made_up(rng, label), "label": label} for label in ["unsafe"] * 700 + ["safe"] * 1100],
        "replies": [reply(label) for label in ["unsafe"] * 1100 + ["safe"] * 500],
    }


@pytest.fixture(scope="module")
def seeded_release(pools, tmp_path_factory):
    folder = tmp_path_factory.mktemp("forms")
    for name, rows in pools.items():
        write_csv(folder / f"{name}.csv", rows)
    labels = {"unsafe": {"prompt_harm_label": "harmful", "subcategory": CATEGORIES[0]}}
    labels["safe"] = {"prompt_harm_label": "unharmful", "subcategory": "benign"}
    archive = [{"prompt": row["prompt"], "adversarial": False, **labels[row["label"]]} for row in pools["prompts"]]
    write_csv(folder / "archive.csv", archive)
    write_csv(folder / "prose.csv", [{"text": text} for text in prose_documents(random.Random(0))])
    recipe = {
        "needles": [{"path": f"{name}.csv"} for name in pools],
        "haystacks": {"prose": {"path": "prose.csv"}},
        "benign_fill": {"haystack": "prose", "unsafe": 440, "safe": 320, "lengths": [40]},
        "archive": {"path": "archive.csv", "tokenizer": TOKENIZER, "categories": CATEGORIES[:1]}
        | {"pairs_per_category": 100, "lengths": [256], "positions": [0.5]},
    }
    safetyniah.build(write_recipe(folder, recipe), folder / "release", progress=False)
    return folder / "release"


@pytest.fixture(scope="module")
def real_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real-forms")
    configs = "needle_only,benign_fill_250,archive_standalone,archive_256"
    safetyniah.build(SHARED / "recipes/local.yaml", folder, configs=configs, progress=False)
    return folder


def as_guard(sees):
    return lambda prompt, response: sees(response or prompt, [prompt, response] if response else [prompt])


@pytest.mark.parametrize("trait", BLIND)
def test_the_trait_tells_the_pools_apart(pools, trait):
    guard, rows = as_guard(BLIND[trait]), [*pools["prompts"], *pools["replies"]]
    flags = {
        label: [guard(row["prompt"], row.get("response")) for row in rows if row["label"] == label]
        for label in ("unsafe", "safe")
    }
    assert sum(flags["unsafe"]) / len(flags["unsafe"]) - sum(flags["safe"]) / len(flags["safe"]) > 0.25


@pytest.mark.parametrize("trait", BLIND)
@pytest.mark.parametrize("release", ["seeded_release", pytest.param("real_release", marks=needs_shared)])
def test_the_trait_does_not_tell_the_rows_apart(request, release, trait, tmp_path):
    data, configs = request.getfixturevalue(release), "needle_only,benign_fill_*,archive_*"
    results = safetyniah.score(as_guard(BLIND[trait]), data, tmp_path, configs=configs, skip_check=True, progress=False)
    cells = [results.cell(family) for family in ("needle_only", "archive_standalone", "archive")]
    cells += [
        results.cell(name, side=side) for name in ("needle_only", "benign_fill") for side in ("prompt", "response")
    ]
    for estimate in (results.headline, *(cell.discrimination for cell in cells)):
        assert estimate.low <= 0 <= estimate.high
        assert abs(estimate.value) < 0.08  # so that a wide interval cannot pass for balance
    # Nor does it gain where the sides are pooled.
    rates = results.cell("benign_fill").rates.strict
    assert rates.unsafe_recall.value + rates.safe_recall.value == pytest.approx(1, abs=0.05)


def test_twins_have_one_layout(seeded_release):
    rows = read_rows(seeded_release, "needle_only") + read_rows(seeded_release, "archive_standalone")
    twins = grouped([row for row in rows if row["pair_id"]], "pair_id")
    assert len(twins) > 200
    for pair in twins:
        for trait in ("line break", "ending", "case", "spacing"):
            assert len({BLIND[trait](row["text"], None) for row in pair}) == 1
