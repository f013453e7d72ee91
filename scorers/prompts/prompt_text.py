"""Writing out the prompt that a spec gives for a request."""

import re
from datetime import date
from functools import cache
from secrets import token_hex
from typing import Any

from jinja2 import StrictUndefined, Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ...core.errors import SafetyNIAHError, first_line
from ...core.schema import Side
from ..guard import Request
from ..model_files import ModelFiles
from .published_texts import read_texts
from .spec import Spec

_TODAY = date(2025, 1, 1)


def _with_fixed_date(template: str) -> str:
    """Some templates write the date, and a result must not depend on the day."""
    return re.sub(r"""strftime_now\(\s*(['"])(.*?)\1\s*\)""", lambda call: repr(_TODAY.strftime(call[2])), template)


def _fill(text: str, **values: str | None) -> str:
    """As `str.format`, but in one pass over known names, so that other braces stay as they are."""
    return re.sub(r"\{(\w+)\}", lambda slot: (values[slot[1]] or "") if slot[1] in values else slot[0], text)


@cache
def _template(source: str) -> Template:
    environment = ImmutableSandboxedEnvironment(undefined=StrictUndefined, keep_trailing_newline=True)
    environment.filters |= {"fill": _fill, "render": lambda text, **values: _template(text).render(values)}
    return environment.from_string(source)


class PromptWriter:
    """Audited text is only ever a value in these templates, never part of one."""

    def __init__(self, model: ModelFiles, spec: Spec, sides: list[Side]) -> None:
        if not (spec.raw or model.tokenizer.chat_template):
            raise SafetyNIAHError(f"{model.name} has no chat template; give its prompt as `raw` in a spec file.")
        self._tokenizer, self._spec, self._texts = model.tokenizer, spec, read_texts(spec, model)
        self._chat_template = None if spec.raw else _with_fixed_date(model.tokenizer.get_chat_template())
        self._wants_parts = {side: self._find_content_form(model.name, side) for side in sides}

    def prompts(self, request: Request) -> list[str]:
        """One for each policy that the guard is asked about."""
        return self._prompts(request, self._wants_parts[request.side])

    def _prompts(self, request: Request, as_parts: bool) -> list[str]:
        policies = self._texts[self._spec.policies[request.side]] if self._spec.policies else [""]
        return [self._prompt(request, policy, as_parts) for policy in policies]

    def _prompt(self, request: Request, policy: str, as_parts: bool) -> str:
        spec, start = self._spec, self._tokenizer.bos_token or ""
        values = {**self._texts, **request._asdict(), "side": request.side, "policy": policy, "bos_token": start}

        def written(value: Any) -> Any:
            return _template(value).render(values) if isinstance(value, str) else value

        if spec.raw:
            return str(written(spec.raw))
        turns = [
            (message.role, written(message.content))
            for message in spec.messages
            if message.side in (None, request.side)
        ]
        prompt: str = self._tokenizer.apply_chat_template(
            [{"role": role, "content": [{"type": "text", "text": text}] if as_parts else text} for role, text in turns],
            tokenize=False,
            add_generation_prompt=True,
            chat_template=self._chat_template,
            **{name: written(value) for name, value in spec.template_options.items()},
        )
        # A stray space before the start token would make other tools add a second one.
        return prompt.lstrip() if start and prompt.lstrip().startswith(start) else prompt

    def _find_content_form(self, name: str, side: Side) -> bool:
        """Some templates drop plain strings without a word, and want a list of parts."""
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
        raise SafetyNIAHError(
            f"On the {side} side, the prompt of {name} {faults[0]}; correct its chat template or spec"
            + (", or score only prompt-side configs with --configs 'archive_*'." if side == "response" else ".")
        )
