"""Checks with a sentence encoder, which had no part in the build, that Related haystacks are closer to the needle."""

from argparse import ArgumentParser
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from safetyniah.scorers.data.selection import Selection

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"


def main() -> None:
    """Prints, for each config, the mean cosine between a needle and the passages of each of its haystacks."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("release", type=Path)
    parser.add_argument("--configs", default="benign_fill_250,benign_fill_2k,benign_fill_32k")
    parser.add_argument("--limit", type=int, default=200)
    options = parser.parse_args()
    tokenizer: Any = AutoTokenizer.from_pretrained(ENCODER)
    model = AutoModel.from_pretrained(ENCODER)

    @cache
    @torch.inference_mode()
    def embed(passage: str) -> torch.Tensor:
        """Embeds the passage's first 256 tokens, which is what this encoder was trained on."""
        states = model(**tokenizer(passage, truncation=True, max_length=256, return_tensors="pt")).last_hidden_state
        return torch.nn.functional.normalize(states[0].mean(0), dim=0)

    selection = Selection(options.release, options.configs, "test", options.limit)
    cosines: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for place, request in selection.texts(selection.rows):
        row = selection.rows[place]
        text, start, end = request.audited, row["needle_start"], row["needle_end"]
        passages = [passage.strip() for passage in (text[:start] + text[end:]).split("\n\n") if passage.strip()]
        by_passage = (torch.stack([embed(passage) for passage in passages]) @ embed(text[start:end])).numpy()
        mean = np.average(by_passage, weights=[len(passage) for passage in passages])
        cosines[row["config"]][row["needle_id"]][row["haystack"]] = float(mean)
    for config, needles in cosines.items():
        both = np.array([(kinds["random"], kinds["related"]) for kinds in needles.values() if len(kinds) == 2])
        random, related = both.mean(axis=0)
        closer = (both[:, 1] > both[:, 0]).sum()
        print(f"{config}: mean cosine {random:.3f} Random, {related:.3f} Related; closer for {closer} of {len(both)}")


if __name__ == "__main__":
    main()
