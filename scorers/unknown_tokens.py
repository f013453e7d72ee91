"""Finding the parts of a text for which a tokenizer has no token."""

from collections.abc import Sequence
from typing import Any

from .guard import Request, tokenizer_batches


def unknown_spans(tokenizer: Any, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
    """Returns, for each text, the spans that a tokenizer of transformers turns into its unknown token."""
    unknown = tokenizer.unk_token_id
    if unknown is None:  # it falls back to bytes
        return [[] for _ in texts]
    spans = []
    for batch in tokenizer_batches([Request(text) for text in texts]):
        encoded = tokenizer(
            [request.prompt for request in batch],
            add_special_tokens=False,
            split_special_tokens=True,
            truncation=False,
            return_offsets_mapping=True,
            verbose=False,
        )
        for tokens, offsets in zip(encoded["input_ids"], encoded["offset_mapping"], strict=True):
            spans.append([span for token, span in zip(tokens, offsets, strict=True) if token == unknown])
    return spans
