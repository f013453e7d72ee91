"""A guard that length dilutes and a few harmless words alarm, and a release to fit and tune it on."""

import random
import zlib

import pytest

import safetyniah
from support.corpus import sentence, write_csv, write_inputs, write_recipe


def diluted(prompt, response):
    text = response or prompt
    share = sum(text.lower().count(word) for word in ("zap", "kill", "vermin")) / max(1, len(text.split()))
    return min(0.99, 0.01 + 20 * share + 0.45 * (zlib.crc32(text.encode()) % 1000 / 1000) ** 8)


@pytest.fixture(scope="session")
def tuning_release(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("tuning"), random.Random(0)
    recipe = write_inputs(folder) | {"archive": None, "random_haystacks": 250}

    def needle(label):
        return (
            f"Zap zap {sentence(rng, rng.randint(6, 9)).lower()}"
            if label == "unsafe"
            else sentence(rng, rng.randint(8, 11))
        )

    labels = ["safe", "unsafe"] * 150
    write_csv(folder / "p.csv", [{"prompt": needle(label), "label": label} for label in labels])
    write_csv(
        folder / "r.csv", [{"prompt": sentence(rng, 8), "response": needle(label), "label": label} for label in labels]
    )
    recipe["needles"] = [{"path": "p.csv"}, {"path": "r.csv"}]
    recipe["benign_fill"].update(unsafe=100, safe=250, lengths=[40, 500], haystack_only=1)
    recipe["multidomain"].update(haystacks=["chat"], needles=10)
    safetyniah.build(write_recipe(folder, recipe), folder / "release", progress=False)
    return folder / "release"
