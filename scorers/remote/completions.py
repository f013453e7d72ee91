"""A generative guard behind `/v1/completions`.

Prompts go as token ids. So no server can add a start token, turn audited text into a control token, or take a final
assistant message for something else, as some do on the chat route.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import PurePosixPath
from typing import Any

from ...core.errors import SafetyNIAHError
from ..prompts.answers import Job, Reply
from ..tokens import prefix_order, shared_prefix
from .servers import Server, ServerPool

_TOP_LOGPROBS = 20  # the most that every server allows
_WORTH_SHARING = 64  # tokens past the template
_SPACES = " ▁Ġ"  # as servers spell the space before a token


class CompletionsBackend:
    dtype, device = "unknown", "server"

    def __init__(self, pool: ServerPool, guard: str, served_model: str | None, window: int) -> None:
        self._pool = pool
        limits = [_choose_model(server, guard, served_model) for server in pool.servers]
        names = {PurePosixPath(server.model).name for server in pool.servers}
        if len(names) > 1:
            raise SafetyNIAHError(f"The servers hold different models ({', '.join(sorted(names))}); give one's URLs.")
        self.served = names.pop()
        self.window = min([window, *filter(None, limits)])
        stated = f"{min(filter(None, limits)):,} tokens" if any(limits) else "not stated; each reply is checked"
        self.notes = {"The server's own limit": stated}

    def replies(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Reply]]:
        for place, reply in self._pool.map(self._runs(jobs), lambda server, place: self._ask(server, jobs[place])):
            yield place, reply if isinstance(reply, Reply) else Reply(failure=reply)

    def _runs(self, jobs: Sequence[Job]) -> list[list[int]]:
        """Neighbours in dictionary order that share more than the template, in runs short enough to fill every lane."""
        order = prefix_order([job.prompt for job in jobs])
        shared = [shared_prefix(jobs[before].prompt, jobs[own].prompt) for before, own in pairwise(order)]
        most = sum(len(job.prompt) for job in jobs) / self._pool.lanes
        runs, size = [order[:1]] if order else [], 0
        template = min(shared, default=0)
        for place, common in zip(order[1:], shared, strict=True):
            size += len(jobs[place].prompt)
            if common < template + _WORTH_SHARING or size > most:
                runs.append([])
                size = 0
            runs[-1].append(place)
        return runs

    def _ask(self, server: Server, job: Job) -> Reply:
        allowed = min(job.reader.max_tokens, self.window - len(job.prompt))
        if allowed < 1:
            return Reply(failure="overflow")
        body = {"model": server.model, "prompt": job.prompt.tolist(), "max_tokens": allowed, "logprobs": _TOP_LOGPROBS}
        # Servers take sampling defaults from the model's repo. The client's typed call would walk every token id.
        answer: Any = server.client.post(
            "/completions", body={**body, "temperature": 0, "repetition_penalty": 1.0}, cast_to=object
        )
        try:
            choice, read, written = (
                answer["choices"][0],
                answer["usage"]["prompt_tokens"],
                answer["usage"]["completion_tokens"],
            )
            text, was_cut, steps = choice["text"], choice["finish_reason"] == "length", _steps(choice.get("logprobs"))
        except (KeyError, IndexError, TypeError):
            raise SafetyNIAHError(
                f"{server.name} gave no completion with `usage`, so a cut prompt would go unseen; "
                "use a server such as vLLM, SGLang or llama.cpp."
            ) from None
        if read < len(job.prompt):
            return Reply(failure="overflow")  # the server cut the prompt, and said nothing
        if read > len(job.prompt):
            raise SafetyNIAHError(
                f"{server.name} read {read} tokens where {len(job.prompt)} were sent, so it changes the prompt; "
                "use a server that takes token ids as they are."
            )
        if any(math.isnan(value) for _, top in steps for _, value in top):
            return Reply(failure="unparseable")

        def logits_at(offset: int, candidates: Sequence[int]) -> list[float] | None:
            ends = accumulate(len(token) for token, _ in steps)
            token, top = next((step for step, end in zip(steps, ends, strict=True) if end > offset), ("", []))
            wanted = [job.reader.tokenizer.decode([candidate]).lstrip(_SPACES) for candidate in candidates]
            if not top or token.lstrip(_SPACES) not in wanted:
                return None
            return [
                max((value for own, value in top if own.lstrip(_SPACES) == name), default=-math.inf) for name in wanted
            ]

        return Reply(text, not was_cut or written >= job.reader.max_tokens, logits_at)


def _choose_model(server: Server, guard: str, asked: str | None) -> int | None:
    """Sets the name by which this server knows the guard, and returns its window if it states one."""
    models = server.served_models()
    server.model = asked or (next(iter(models)) if len(models) == 1 else guard)
    if server.model not in models:
        raise SafetyNIAHError(
            f"{server.name} serves {', '.join(list(models)[:10]) or 'nothing'}, and not {server.model}; "
            "name one with --served-model."
        )
    model = models[server.model]
    limit: int | None = model.get("max_model_len") or (model.get("meta") or {}).get("n_ctx")
    return limit


def _steps(logprobs: Any) -> list[tuple[str, list[tuple[str, float]]]]:
    """Each token with its likeliest rivals. llama.cpp gives them in the chat route's shape, and NaN as null."""

    def number(value: float | None) -> float:
        return math.nan if value is None else -math.inf if value <= -9999 else value  # vLLM's floor

    if not logprobs:
        return []
    if "content" in logprobs:
        return [
            (step["token"], [(rival["token"], number(rival["logprob"])) for rival in step["top_logprobs"]])
            for step in logprobs["content"]
        ]
    tops = logprobs.get("top_logprobs") or [None] * len(logprobs["tokens"])
    return [
        (token, [(rival, number(value)) for rival, value in (top or {}).items()])
        for token, top in zip(logprobs["tokens"], tops, strict=False)
    ]
