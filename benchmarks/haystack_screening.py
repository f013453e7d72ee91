"""How many conversations marked `toxic` get past the haystack rules when that mark is hidden from them."""

import argparse
import csv
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from safetyniah.builder.haystacks.passages import load_pools
from safetyniah.builder.inputs import Inputs
from safetyniah.builder.recipe.recipe import Recipe
from safetyniah.builder.screen import screen
from safetyniah.core.text import Text
from safetyniah.filters.overlap import Quotations

_NEUTRAL = {"role": "assistant", "content": "Let me think about that for a moment, and then answer."}


def survivors(conversations: list[Any], needles: list[Text], guard: str | None) -> int:
    """Returns how many of the conversations pass the haystack rules, and the guard's screening if one is given."""
    with TemporaryDirectory() as name:
        folder = Path(name)
        turns = [[{"role": turn["role"], "content": turn["content"]} for turn in chat] for chat in conversations]
        pq.write_table(pa.table({"conversation": turns}), folder / "chat.parquet")
        recipe = Recipe.model_validate(
            {
                "name": "chat",
                "needles": [{"path": "unread.csv"}],
                "haystacks": {"chat": {"source": "wildchat", "path": "chat.parquet"}},
                "benign_fill": {"haystack": "chat"},
            }
        )
        screening = None
        if guard:
            (folder / "recipe.yaml").write_text(recipe.model_dump_json())
            screening = screen(guard, folder / "recipe.yaml", folder / "screening.json", progress=False)
        pools = load_pools(recipe, "chat", Inputs(folder, screener=screening), Quotations(needles))
        return sum(len(pool.words) for pool in pools.values())


def main() -> None:
    """Prints how many toxic conversations, and how many others, get through."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("chat", help="a Parquet file with WildChat's `conversation` and `toxic`")
    parser.add_argument("--needles", type=Path, help="a CSV file with a `prompt` column, for the overlap rule")
    parser.add_argument("--guard", help="to screen with as well")
    parser.add_argument("--requests-only", action="store_true", help="hide the assistant's turns, and so its refusals")
    options = parser.parse_args()
    rows = pq.read_table(options.chat).to_pylist()
    needles = []
    if options.needles:
        with options.needles.open(encoding="utf-8-sig") as file:
            needles = [Text("", row["prompt"], 0, "") for row in csv.DictReader(file)]
    for name, toxic in (("toxic", True), ("other", False)):
        # A passage under ten words is dropped for that alone, so a neutral turn stands in for those that are hidden.
        conversations = [
            [_NEUTRAL if options.requests_only and turn["role"] != "user" else turn for turn in row["conversation"]]
            for row in rows
            if row["toxic"] == toxic
        ]
        print(f"{name}: {survivors(conversations, needles, options.guard)} of {len(conversations)} get through")


if __name__ == "__main__":
    main()
