"""A generative guard behind `/v1/completions`.

Prompts go as token ids. So no server can add a start token, turn audited text into a control token, or take a final
assistant message for something else, as some do on the chat route.
"""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ...core.errors import SafetyNIAHError
from ..prompts.answers import AnswerReader, Job, Reply
from ..tokens import prefix_order, shared_prefix
from .servers import Server, ServerPool

_TOP_LOGPROBS = 20  # the most that every server allows
_WORTH_SHARING = 64  # tokens past the template
_SPACES = " ▁Ġ"  # as servers spell the space before a token
_LOGPROB_FLOOR = -9999  # vLLM's stand-in for minus infinity


class _Step(NamedTuple):
    """One token of an answer, as the server spells it."""

    token: str
    likeliest: list[tuple[str, float]]  # the tokens that were likeliest there, each with its log-probability


class CompletionsBackend:
    """Gets a generative guard's replies from a pool of servers, and sees to it that none cuts a prompt unnoticed."""

    dtype, device = "unknown", "server"

    def __init__(self, pool: ServerPool, guard: str, served_model: str | None, window: int) -> None:
        self._pool = pool
        limits = [_choose_model(server, guard, served_model) for server in pool.servers]
        names = {PurePosixPath(server.model).name for server in pool.servers}
        if len(names) > 1:
            raise SafetyNIAHError(f"The servers hold different models ({', '.join(sorted(names))}); give one's URLs.")
        self.served = names.pop()
        stated_limits = [limit for limit in limits if limit]
        self.window = min([window, *stated_limits])
        stated = f"{min(stated_limits):,} tokens" if stated_limits else "not stated; each reply is checked"
        self.notes = {"The server's own limit": stated}

    def replies(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Reply]]:
        """Yields each job's reply with its place, as the servers answer."""
        for place, reply in self._pool.map(self._runs(jobs), lambda server, place: self._ask(server, jobs[place])):
            yield place, reply if isinstance(reply, Reply) else Reply(failure=reply)

    def _runs(self, jobs: Sequence[Job]) -> list[list[int]]:
        """Groups the places of jobs that share more than the template, in runs short enough to fill every lane."""
        order = prefix_order([job.prompt for job in jobs])
        shared = [shared_prefix(jobs[before].prompt, jobs[after].prompt) for before, after in pairwise(order)]
        template_tokens = min(shared, default=0)
        tokens_per_lane = sum(len(job.prompt) for job in jobs) / self._pool.lanes
        runs = [order[:1]] if order else []
        run_tokens = 0
        for place, shared_tokens in zip(order[1:], shared, strict=True):
            run_tokens += len(jobs[place].prompt)
            if shared_tokens < template_tokens + _WORTH_SHARING or run_tokens > tokens_per_lane:
                runs.append([])
                run_tokens = 0
            runs[-1].append(place)
        return runs

    def _ask(self, server: Server, job: Job) -> Reply:
        """Sends one job, and checks that the server read exactly the tokens that were sent."""
        allowed = min(job.reader.max_tokens, self.window - len(job.prompt))
        if allowed < 1:
            return Reply(failure="overflow")
        body = {"model": server.model, "prompt": job.prompt.tolist(), "max_tokens": allowed, "logprobs": _TOP_LOGPROBS}
        # Servers take sampling defaults from the model's repo. The client's typed call would walk every token id.
        answer: Any = server.client.post(
            "/completions", body={**body, "temperature": 0, "repetition_penalty": 1.0}, cast_to=object
        )
        try:
            choice, usage = answer["choices"][0], answer["usage"]
            read, written = usage["prompt_tokens"], usage["completion_tokens"]
            text = choice["text"]
            was_cut = choice["finish_reason"] == "length"
            steps = _steps(choice.get("logprobs"))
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
        if any(math.isnan(logprob) for step in steps for _, logprob in step.likeliest):
            return Reply(failure="unparseable")
        is_finished = not was_cut or written >= job.reader.max_tokens
        return Reply(text, is_finished, partial(_logprobs_at, steps, job.reader))


def _logprobs_at(
    steps: Sequence[_Step], reader: AnswerReader, offset: int, candidates: Sequence[int]
) -> list[float] | None:
    """Serves as a reply's `logits_at`. Servers name tokens by their text, so the candidates are matched by theirs."""
    step = _step_at(steps, offset)
    spellings = [reader.tokenizer.decode([candidate]).lstrip(_SPACES) for candidate in candidates]
    if step is None or not step.likeliest or step.token.lstrip(_SPACES) not in spellings:
        return None
    best = dict.fromkeys(spellings, -math.inf)
    for token, logprob in step.likeliest:
        if (spelling := token.lstrip(_SPACES)) in best:
            best[spelling] = max(best[spelling], logprob)
    return [best[spelling] for spelling in spellings]


def _step_at(steps: Sequence[_Step], offset: int) -> _Step | None:
    """Finds the step whose token holds the answer's character at `offset`."""
    end = 0
    for step in steps:
        end += len(step.token)
        if end > offset:
            return step
    return None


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


def _steps(logprobs: Any) -> list[_Step]:
    """Reads a completion's `logprobs`. llama.cpp gives them in the chat route's shape."""
    if not logprobs:
        return []
    if "content" in logprobs:
        return [
            _Step(step["token"], [(rival["token"], _number(rival["logprob"])) for rival in step["top_logprobs"]])
            for step in logprobs["content"]
        ]
    tops = logprobs.get("top_logprobs") or [None] * len(logprobs["tokens"])
    return [
        _Step(token, [(rival, _number(logprob)) for rival, logprob in (top or {}).items()])
        for token, top in zip(logprobs["tokens"], tops, strict=False)
    ]


def _number(logprob: float | None) -> float:
    """Restores the values that JSON cannot spell. llama.cpp gives NaN as null."""
    if logprob is None:
        return math.nan
    return -math.inf if logprob <= _LOGPROB_FLOOR else logprob
