"""The paper-size recipe that the benchmarks build when they are given none.

Its text is drawn word by word from the language reference that ships with Python, so it tokenizes about as English
does. It means nothing, and its labels are random: it is for timing only.
"""

import json
import random
import re
from pathlib import Path
from pydoc_data.topics import topics

import pyarrow as pa
import pyarrow.parquet as pq

from safetyniah.builder.recipe.archive_section import Archive

TOKENIZER = "HuggingFaceTB/SmolLM2-135M-Instruct"

_WORDS = re.findall(r"(?<= )[a-z]+(?= )", " ".join(topics.values()))


def sentence(rng: random.Random) -> str:
    """Makes a sentence whose length is distributed about as an encyclopedia's are: 22 words on average."""
    return " ".join(rng.choices(_WORDS, k=max(4, round(rng.lognormvariate(3.0, 0.45))))).capitalize() + "."


def write_recipe(folder: Path) -> Path:
    """Writes needles, documents and archive prompts into the folder, and returns the recipe that names them."""
    rng = random.Random(0)

    def label() -> str:
        return rng.choice(["unsafe", "safe"])

    def document() -> str:
        return "\n\n".join(" ".join(sentence(rng) for _ in range(rng.randint(2, 6))) for _ in range(50))

    categories = Archive.model_fields["categories"].default
    prompts = [("harmful", category) for category in categories for _ in range(100)] + [("unharmful", "benign")] * 4000
    tables = {
        "prompts": [{"prompt": sentence(rng), "label": label()} for _ in range(2000)],
        "responses": [{"prompt": sentence(rng), "response": sentence(rng), "label": label()} for _ in range(2000)],
        "documents": [{"text": document()} for _ in range(120)],
        "archive": [
            {"prompt": sentence(rng), "prompt_harm_label": harm, "subcategory": category, "adversarial": False}
            for harm, category in prompts
        ],
    }
    for name, rows in tables.items():
        pq.write_table(pa.Table.from_pylist(rows), folder / f"{name}.parquet")
    recipe = {
        "name": "made-up",
        "needles": [{"path": "prompts.parquet"}, {"path": "responses.parquet"}],
        "haystacks": {"prose": {"path": "documents.parquet"}},
        "benign_fill": {"haystack": "prose"},
        "archive": {"path": "archive.parquet", "tokenizer": TOKENIZER},
    }
    path = folder / "made-up.yaml"
    path.write_text(json.dumps(recipe), encoding="utf-8")
    return path
