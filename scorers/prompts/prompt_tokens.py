"""A request's prompts as token ids, in which audited text is never a control token."""

import json
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from secrets import token_hex
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from ..guard import Request, tokenizer_batches
from ..tokens import Tokens
from .prompt_text import PromptWriter


class PromptEncoder:
    def __init__(self, writer: PromptWriter, tokenizer: Any) -> None:
        self.writer = writer
        self.tokenizer = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        # Tags such as <think> steer a guard even where they are not marked special.
        controls = {
            token.content
            for token in self.tokenizer.get_added_tokens_decoder().values()
            if token.special or re.fullmatch(r"<.+>|\[.+\]", token.content)
        }
        longest_first = sorted(controls, key=len, reverse=True)
        self._control = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")
        self._placeholder = token_hex(16)

    def encode(self, requests: Sequence[Request]) -> list[list[Tokens]]:
        """For each request, each of its prompts."""
        encoded = []
        for batch in tokenizer_batches(requests):
            prompts = [self.writer.prompts(self._hide_controls(request)) for request in batch]
            tokens = iter(self._encode([prompt for own in prompts for prompt in own]))
            encoded += [[next(tokens) for _ in own] for own in prompts]
        return encoded

    def defuse(self, request: Request) -> Request:
        """For a model that takes only strings: a zero-width space keeps each control token from being one."""
        return self._replace_controls(request, lambda control: f"{control[0]}\u200b{control[1:]}")

    def _hide_controls(self, request: Request) -> Request:
        """Audited text that spells a control token must reach the guard as text, so it passes the template in code."""
        return self._replace_controls(request, lambda control: control.encode().hex().join([self._placeholder] * 2))

    def _replace_controls(self, request: Request, replacement: Callable[[str], str]) -> Request:
        def replaced(text: str) -> str:
            return self._control.sub(lambda found: replacement(found[0]), text)

        return Request(replaced(request.prompt), request.response and replaced(request.response))

    def _encode(self, prompts: Sequence[str]) -> list[Tokens]:
        pieces = [prompt.split(self._placeholder) for prompt in prompts]
        # The template writes its own start token.
        openings = self.tokenizer.encode_batch_fast([first for first, *_ in pieces], add_special_tokens=False)
        encoded = []
        for opening, (_, *rest) in zip(openings, pieces, strict=True):
            tokens = opening.ids
            for control, following in zip(rest[::2], rest[1::2], strict=True):
                tokens += self._literal.encode(bytes.fromhex(control).decode(), add_special_tokens=False).ids
                tokens += self.tokenizer.encode(following, add_special_tokens=False).ids
            encoded.append(np.array(tokens, dtype=np.int32))
        return encoded

    @cached_property
    def _literal(self) -> Tokenizer:
        """The same tokenizer, knowing no control tokens."""
        return Tokenizer.from_str(json.dumps({**json.loads(self.tokenizer.to_str()), "added_tokens": []}))
