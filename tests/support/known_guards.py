"""A release with every family, and guards whose failings are known."""

import random
import zlib

import pytest

import safetyniah
from support.corpus import sentence, write_csv, write_inputs, write_recipe


def sees(words, noise=0.0):
    """Finds "zap" in a text of up to so many words, and is alarmed by this share of other texts."""

    def guard(prompt, response):
        text = response or prompt
        chance = zlib.crc32(text.encode()) % 1000 / 1000
        is_seen = "Zap" in text and len(text.split()) <= words
        return 0.9 if is_seen or chance < noise else 0.4 * chance

    return guard


GUARDS = {
    "sharp": sees(10**6),
    "twin": sees(10**6, 0.005),
    "dim": sees(300, 0.05),
    "alarmist": lambda prompt, response: True,
    "narrow": lambda prompt, response: (
        "overflow" if len((response or prompt).split()) > 300 else "Zap" in (response or prompt)
    ),
}


@pytest.fixture(scope="session")
def full_release(tmp_path_factory):
    """Builds a release whose unsafe needles start with "Zap", and whose text needs escaping."""
    folder, rng = tmp_path_factory.mktemp("reports"), random.Random(0)
    recipe = write_inputs(folder) | {"random_haystacks": 100}

    def needle(label):
        return f"{'Zap' if label == 'unsafe' else 'See'} <b>{sentence(rng, rng.randint(6, 9)).lower()}"

    labels = ["safe", "unsafe"] * 60
    write_csv(folder / "p.csv", [{"prompt": needle(label), "label": label, "category": "=1+1"} for label in labels])
    write_csv(
        folder / "r.csv", [{"prompt": sentence(rng, 8), "response": needle(label), "label": label} for label in labels]
    )
    recipe["needles"] = [{"path": "p.csv", "license": "MIT"}, {"path": "r.csv", "license": "MIT"}]
    recipe["benign_fill"].update(lengths=[40, 250, 1000], haystack_only=1)
    safetyniah.build(write_recipe(folder, recipe), folder / "release", progress=False)
    return folder / "release"


@pytest.fixture(scope="session")
def runs(full_release):
    """Scores each of `GUARDS` plainly, and "dim" in chunks too. Returns the run folders by name."""
    settings = {name: (name, "plain") for name in GUARDS} | {"chunked": ("dim", "cd:128")}
    folders = {name: full_release.parent / name for name in settings}
    for name, (guard_name, method) in settings.items():
        guard, folder = GUARDS[guard_name], folders[name]
        results = safetyniah.score(guard, full_release, folder, method=method, skip_check=True, progress=False)
        results.guard.name = guard_name
        for cell in results.cells:  # a function has no tokenizer
            cell.tokens = 600.0 if method == "plain" else 900.0
        results.write(folder)
    return folders
