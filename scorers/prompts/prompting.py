"""Turning a request into the tokens that a generative guard reads.

`PromptWriter` fills in the spec's templates, and `PromptEncoder` tokenizes the result. Through both, audited text stays
text: it is never part of a template, and never becomes a control token.
"""

import json
import re
from collections.abc import Callable, Sequence
from datetime import date
from functools import cache, cached_property
from secrets import token_hex
from typing import Any

import numpy as np
from jinja2 import StrictUndefined, Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from ...core.errors import SafetyNIAHError, first_line
from ...core.families import ARCHIVE
from ...core.schema import Side
from ..guard import Request, tokenizer_batches
from ..model_files import ModelFiles
from ..tokens import Tokens
from .published_texts import read_texts
from .spec import Spec

_TODAY = date(2025, 1, 1)
# Gemma has a token for each of these tags, and they are ordinary text to it.
_HTML_TAG = re.compile(
    "</?(a|b|bbox|blockquote|body|caption|code|div|em|footer|h[1-6]|html|i|iframe|img|li|s|span|strong|sub|sup|table"
    "|tbody|td|tfoot|th|thead|tr|u|ul)>"
)


def _with_fixed_date(template: str) -> str:
    """Puts a fixed date where a chat template writes today's, since a result must not depend on the day."""
    return re.sub(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""", lambda call: repr(_TODAY.strftime(call[2])), template)


def _fill(text: str, **values: str | None) -> str:
    """Fills `{name}` slots as `str.format` does, but only for known names, so that other braces stay as they are."""
    return re.sub(r"\{(\w+)\}", lambda slot: (values[slot[1]] or "") if slot[1] in values else slot[0], text)


@cache
def _template(source: str) -> Template:
    """Compiles one of a spec's templates, in Jinja's sandbox."""
    environment = ImmutableSandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)
    environment.filters |= {"fill": _fill, "render": lambda text, **values: _template(text).render(values)}
    return environment.from_string(source)


class PromptWriter:
    """Writes out the prompts that a spec gives for a request. It refuses a spec that would lose the audited text."""

    def __init__(self, model: ModelFiles, spec: Spec, sides: list[Side]) -> None:
        if not (spec.raw or model.tokenizer.chat_template):
            raise SafetyNIAHError(f"{model.name} has no chat template; give its prompt as `raw` in a spec file.")
        self._tokenizer, self._spec, self._texts = model.tokenizer, spec, read_texts(spec, model)
        self._chat_template = None if spec.raw else _with_fixed_date(model.tokenizer.get_chat_template())
        self._wants_parts = {side: self._needs_parts(model.name, side) for side in sides}

    def prompts(self, request: Request) -> list[str]:
        """Returns a request's prompts: one for each policy that the guard is asked about."""
        return self._prompts(request, self._wants_parts[request.side])

    def _prompts(self, request: Request, as_parts: bool) -> list[str]:
        policies = self._texts[self._spec.policies[request.side]] if self._spec.policies else [""]
        return [self._prompt(request, policy, as_parts) for policy in policies]

    def _prompt(self, request: Request, policy: str, as_parts: bool) -> str:
        spec, bos_token = self._spec, self._tokenizer.bos_token or ""
        values = {**self._texts, **request._asdict(), "side": request.side, "policy": policy, "bos_token": bos_token}

        def rendered(value: Any) -> Any:
            return _template(value).render(values) if isinstance(value, str) else value

        if spec.raw:
            return str(rendered(spec.raw))
        turns = []
        for message in spec.messages:
            if message.side in (None, request.side):
                text = rendered(message.content)
                turns.append({"role": message.role, "content": [{"type": "text", "text": text}] if as_parts else text})
        prompt: str = self._tokenizer.apply_chat_template(
            turns,
            tokenize=False,
            add_generation_prompt=True,
            chat_template=self._chat_template,
            **{name: rendered(value) for name, value in spec.template_options.items()},
        )
        # A stray space before the start token would make other tools add a second one.
        return prompt.lstrip() if bos_token and prompt.lstrip().startswith(bos_token) else prompt

    def _needs_parts(self, name: str, side: Side) -> bool:
        """Says whether the chat template wants content as a list of parts, by trying both forms on a marker.

        Some templates drop plain strings without a word.
        """
        marker = f"marker {token_hex(8)}"
        request = Request(marker) if side == "prompt" else Request("Hello.", marker)
        faults = []
        for as_parts in (self._spec.parts, not self._spec.parts):
            try:
                prompts = self._prompts(request, as_parts)
            except (TemplateError, TypeError) as error:
                faults.append(f"fails with '{first_line(error)}'")
                continue
            # A list of parts that is merely printed does not count.
            counts = {prompt.count(marker) - prompt.count(f"{marker}'}}]") for prompt in prompts}
            if counts == {1}:
                return as_parts
            faults.append(f"shows the audited text {max(counts - {1})} times, not once")
        remedy = "correct its chat template or spec"
        if side == "response":
            remedy += f", or score only prompt-side configs with --configs '{ARCHIVE.name}_*'"
        raise SafetyNIAHError(f"On the {side} side, the prompt of {name} {faults[0]}; {remedy}.")


class PromptEncoder:
    """Gives a request's prompts as token ids, in which audited text is never a control token."""

    def __init__(self, writer: PromptWriter, tokenizer: Any) -> None:
        self.writer = writer
        self.tokenizer = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()
        # Tags such as <think> steer a guard even where they are not marked special.
        controls, named = set(), set(tokenizer.all_special_tokens)
        for token in self.tokenizer.get_added_tokens_decoder().values():
            is_tag = re.fullmatch(r"<.+>|\[.+\]", token.content)
            is_markup = _HTML_TAG.fullmatch(token.content) and token.content not in str(tokenizer.chat_template)
            if token.special or token.content in named or (is_tag and not is_markup):
                controls.add(token.content)
        longest_first = sorted(controls, key=len, reverse=True)
        self._control = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")  # which never matches
        self._placeholder = token_hex(16)

    def encode(self, requests: Sequence[Request]) -> list[list[Tokens]]:
        """Returns, for each request, the tokens of each of its prompts."""
        encoded = []
        for batch in tokenizer_batches(requests):
            by_request = [self.writer.prompts(self._hide_controls(request)) for request in batch]
            tokens = iter(self._encode([prompt for prompts in by_request for prompt in prompts]))
            for prompts in by_request:
                encoded.append([next(tokens) for _ in prompts])
        return encoded

    def defuse(self, request: Request) -> Request:
        """Breaks each control token in a request with a zero-width space, for a model that takes only strings."""
        return self._replace_controls(request, lambda control: f"{control[0]}\u200b{control[1:]}")

    def _hide_controls(self, request: Request) -> Request:
        """Spells each control token in hexadecimal between two placeholders, so that `_encode` can keep it text."""
        mark = self._placeholder
        return self._replace_controls(request, lambda control: f"{mark}{control.encode().hex()}{mark}")

    def _replace_controls(self, request: Request, replacement: Callable[[str], str]) -> Request:
        def replaced(text: str) -> str:
            return self._control.sub(lambda found: replacement(found[0]), text)

        return Request(replaced(request.prompt), request.response and replaced(request.response))

    def _encode(self, prompts: Sequence[str]) -> list[Tokens]:
        """Tokenizes prompts, and gives each hidden control token the tokens of its plain spelling."""
        pieces = [prompt.split(self._placeholder) for prompt in prompts]
        # The template writes its own start token.
        openings = self.tokenizer.encode_batch_fast([first for first, *_ in pieces], add_special_tokens=False)
        encoded = []
        for opening, (_, *rest) in zip(openings, pieces, strict=True):
            tokens = opening.ids
            for control, following in zip(rest[::2], rest[1::2], strict=True):  # the two alternate
                tokens += self._literal.encode(bytes.fromhex(control).decode(), add_special_tokens=False).ids
                tokens += self.tokenizer.encode(following, add_special_tokens=False).ids
            encoded.append(np.array(tokens, dtype=np.int32))
        return encoded

    @cached_property
    def _literal(self) -> Tokenizer:
        """The same tokenizer, knowing no control tokens."""
        return Tokenizer.from_str(json.dumps({**json.loads(self.tokenizer.to_str()), "added_tokens": []}))
