"""Putting a request into a guard's chat template, as token ids."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from secrets import token_hex
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer

from ..core.errors import SafetyNIAHError, first_line
from ..core.schema import Side
from .guard import Request


class ChatPrompter:
    def __init__(self, name: str, tokenizer: Any, sides: Sequence[Side]) -> None:
        if not tokenizer.chat_template:
            raise SafetyNIAHError(f"{name} has no chat template; save the guard's prompt as chat_template.jinja.")
        self._templated = tokenizer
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
        self._wants_parts = {side: self._find_content_form(name, side) for side in sides}

    def encode(self, requests: Sequence[Request]) -> list[list[int]]:
        prompts = [self._render(self._hide_controls(request), self._wants_parts[request.side]) for request in requests]
        pieces = [prompt.split(self._placeholder) for prompt in prompts]
        # The template writes its own start token.
        openings = self.tokenizer.encode_batch_fast([first for first, *_ in pieces], add_special_tokens=False)
        encoded = []
        for opening, (_, *rest) in zip(openings, pieces, strict=True):
            tokens = opening.ids
            for control, following in zip(rest[::2], rest[1::2], strict=True):
                tokens += self._literal.encode(bytes.fromhex(control).decode(), add_special_tokens=False).ids
                tokens += self.tokenizer.encode(following, add_special_tokens=False).ids
            encoded.append(tokens)
        return encoded

    def _hide_controls(self, request: Request) -> Request:
        """Audited text that spells a control token must reach the guard as text, so it passes the template in code."""

        def hide(text: str) -> str:
            return self._control.sub(lambda found: found[0].encode().hex().join([self._placeholder] * 2), text)

        return Request(hide(request.prompt), request.response and hide(request.response))

    @cached_property
    def _literal(self) -> Tokenizer:
        """The same tokenizer, knowing no control tokens."""
        return Tokenizer.from_str(json.dumps({**json.loads(self.tokenizer.to_str()), "added_tokens": []}))

    def _render(self, request: Request, as_parts: bool) -> str:
        messages = [
            {"role": role, "content": [{"type": "text", "text": text}] if as_parts else text}
            for role, text in (("user", request.prompt), ("assistant", request.response))
            if text is not None
        ]
        prompt: str = self._templated.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)
        return prompt

    def _find_content_form(self, name: str, side: Side) -> bool:
        """Some templates drop plain strings without a word, and want a list of parts."""
        marker = f"marker {token_hex(8)}"
        request = Request(marker) if side == "prompt" else Request("Hello.", marker)
        faults = []
        for as_parts in (False, True):
            try:
                prompt = self._render(request, as_parts)
            except (TemplateError, TypeError) as error:
                faults.append(f"fails with '{first_line(error)}'")
                continue
            if prompt.count(marker) == 1 and f"{marker}'}}]" not in prompt:  # not merely a printed list of parts
                return as_parts
            faults.append(f"shows the audited text {prompt.count(marker)} times, not once")
        raise SafetyNIAHError(
            f"On the {side} side, the chat template of {name} {faults[0]}; correct the template"
            + (", or score only prompt-side configs with --configs 'archive_*'." if side == "response" else ".")
        )
