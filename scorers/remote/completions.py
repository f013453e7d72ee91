"""A generative guard behind `/v1/completions`.

Prompts go as token ids. So no server can add a start token, turn audited text into a control token, or take a final
assistant message for something else, as some do on the chat route.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt

from ...core.errors import SafetyNIAHError
from ..prompts.answers import AnswerReader, Job, Reply
from ..tokens import prefix_order, shared_prefix
from .logprobs import TOP_LOGPROBS, Logprobs, has_nan, label_logprobs
from .pool import ServerPool
from .retries import Query
from .served_models import choose_model
from .servers import Server, TooLongError

_WORTH_SHARING = 64  # tokens past the template
# A prompt of this many tokens fills llama.cpp's batch. More at once gain nothing, and push each other out of its cache.
_LLAMA_CPP_BATCH = 512
_SETTINGS = {
    "logprobs": TOP_LOGPROBS,
    "return_token_ids": True,  # vLLM and SGLang then list the answer's ids
    "return_tokens_as_token_ids": True,  # and vLLM names the likeliest tokens by id
    # Servers take sampling defaults from the model's repo.
    "temperature": 0,
    "repetition_penalty": 1.0,
}


class _Answer(BaseModel):
    text: str
    finish_reason: Literal["stop", "length", "eos", "eos_token"]  # any other, such as "abort", is no whole answer
    logprobs: Logprobs | None = None
    token_ids: list[NonNegativeInt] | None = None


class _Usage(BaseModel):
    prompt_tokens: PositiveInt  # without it, a cut prompt would go unseen
    completion_tokens: NonNegativeInt


class _Completion(BaseModel):
    model: str | None = None
    choices: Annotated[list[_Answer], Field(min_length=1, max_length=1)]
    usage: _Usage


class CompletionsBackend:
    """Gets a generative guard's replies from a pool of servers, and sees to it that none cuts a prompt unnoticed."""

    dtype, device = "unknown", "server"

    def __init__(self, pool: ServerPool, guard: str, served_model: str | None, window: int) -> None:
        self._pool = pool
        models = [choose_model(server, guard, served_model) for server in pool.servers]
        self._long_rows_alone = not pool.is_concurrency_given and all(model.owned_by == "llamacpp" for model in models)
        self._answer_tokens: dict[AnswerReader, int] = {}  # the most that a verdict has taken to be settled
        names = {PurePosixPath(server.model).name for server in pool.servers}
        if len(names) > 1:
            raise SafetyNIAHError(f"The servers hold different models ({', '.join(sorted(names))}); give one's URLs.")
        self.served = names.pop()
        stated_limits = [model.window for model in models if model.window]
        self.window = min([window, *stated_limits])
        stated = f"{min(stated_limits):,} tokens" if stated_limits else "not stated; each reply is checked"
        self.notes = {"The server's own limit": stated}

    def replies(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Reply]]:
        """Yields each job's reply with its place, as the servers answer."""
        places: Sequence[int] = range(len(jobs))
        if self._long_rows_alone:
            long_runs, short_places = [], []
            for run in self._runs(jobs, places, lanes=1):
                if max(len(jobs[place].prompt) for place in run) >= _LLAMA_CPP_BATCH:
                    long_runs.append(run)
                else:
                    short_places += run
            # Left to choose, it takes an empty slot for a prompt that shares less than a tenth with the last.
            yield from self._send(jobs, long_runs, lanes=1, settings={"id_slot": 0})
            places = short_places
        lanes = self._pool.concurrency
        yield from self._send(jobs, self._runs(jobs, places, lanes), lanes, settings={})

    def _send(
        self, jobs: Sequence[Job], runs: list[list[int]], lanes: int, settings: dict[str, int]
    ) -> Iterator[tuple[int, Reply]]:
        """Yields the replies to the jobs in `runs`. `settings` are added to each request."""
        queries = [
            Query(len(job.prompt), partial(self._ask, job, settings), partial(self._ask_filler, job)) for job in jobs
        ]
        for place, reply in self._pool.map(runs, queries, lanes):
            yield place, reply if isinstance(reply, Reply) else Reply(failure=reply)

    def _runs(self, jobs: Sequence[Job], places: Sequence[int], lanes: int) -> list[list[int]]:
        """Groups the places of jobs that share more than the template, in runs short enough to fill every lane."""
        order = [places[number] for number in prefix_order([jobs[place].prompt for place in places])]
        shared = [shared_prefix(jobs[before].prompt, jobs[after].prompt) for before, after in pairwise(order)]
        template_tokens = min(shared, default=0)
        tokens_per_lane = sum(len(jobs[place].prompt) for place in places) / (lanes * len(self._pool.servers))
        runs = [order[:1]] if order else []
        run_tokens = 0
        for place, shared_tokens in zip(order[1:], shared, strict=True):
            run_tokens += len(jobs[place].prompt)
            if shared_tokens < template_tokens + _WORTH_SHARING or run_tokens > tokens_per_lane:
                runs.append([])
                run_tokens = 0
            runs[-1].append(place)
        return runs

    async def _ask(self, job: Job, settings: dict[str, int], server: Server) -> Reply:
        """Gets one job's reply. It asks for no more tokens than verdicts have needed, and again if this needs more."""
        room = self._room_for_answer(job)
        if room < 1:
            return Reply(failure="overflow")
        usual = min(room, self._answer_tokens.get(job.reader, room))
        reply = await self._ask_for_tokens(job, settings, server, usual)
        if usual < room and not reply.failure and job.reader.parse(reply.text, reply.finished) is None:
            reply = await self._ask_for_tokens(job, settings, server, room)
        if needed := _tokens_to_settle(job.reader, reply):
            self._answer_tokens[job.reader] = max(needed, self._answer_tokens.get(job.reader, 0))
        return reply

    async def _ask_for_tokens(self, job: Job, settings: dict[str, int], server: Server, max_tokens: int) -> Reply:
        completion = await _complete(server, job.prompt.tolist(), max_tokens, **settings)
        (answer,) = completion.choices
        steps = answer.logprobs.steps(answer.token_ids) if answer.logprobs else []
        if has_nan(steps):
            return Reply(failure="unparseable")
        is_finished = answer.finish_reason != "length" or completion.usage.completion_tokens >= job.reader.max_tokens
        return Reply(answer.text, is_finished, partial(label_logprobs, job.reader.tokenizer, answer.text, steps))

    async def _ask_filler(self, job: Job, server: Server, tokens: int) -> None:
        """Sends the job's request with one harmless token, so many times over, in place of its prompt."""
        filler = job.reader.tokenizer.encode("of the", add_special_tokens=False).ids[-1]
        await _complete(server, [filler] * tokens, max(1, self._room_for_answer(job)))

    def _room_for_answer(self, job: Job) -> int:
        return min(job.reader.max_tokens, self.window - len(job.prompt))


def _tokens_to_settle(reader: AnswerReader, reply: Reply) -> int | None:
    """Counts the tokens that a reply took to settle its verdict. None if it has no verdict, or reasons first."""
    parse = reader.parse(reply.text, reply.finished)
    if not (parse and parse.verdict and reader.grammar) or reader.grammar.after_reasoning:
        return None
    for end in range(parse.label_start, len(reply.text) + 1):
        if reader.parse(reply.text[:end], False):
            return len(reader.tokenizer.encode(reply.text[:end], add_special_tokens=False))
    return len(reader.tokenizer.encode(reply.text, add_special_tokens=False)) + 1  # it took the end of the answer


async def _complete(server: Server, prompt: list[int], max_tokens: int, **settings: int) -> _Completion:
    """Asks for a greedy completion, and checks that the server read exactly the tokens that were sent."""
    body = {"model": server.model, "prompt": prompt, "max_tokens": max_tokens, **_SETTINGS, **settings}
    completion = await server.request("completions", _Completion, body)
    server.require_same_model(completion.model)
    counts = f"{server.name} read {completion.usage.prompt_tokens} tokens where {len(prompt)} were sent"
    if completion.usage.prompt_tokens < len(prompt):
        raise TooLongError(counts)  # it cut the prompt, and said nothing
    if completion.usage.prompt_tokens > len(prompt):
        raise SafetyNIAHError(f"{counts}, so it changes the prompt; use a server that takes token ids as they are.")
    return completion
