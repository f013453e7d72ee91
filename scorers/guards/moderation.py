"""OpenAI's moderation endpoint as a guard."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated

from pydantic import BaseModel, Field

from ...core.errors import SafetyNIAHError
from ..guard import Categories, GuardInfo, Judgements, Outcome, Prediction, Request
from ..remote.pool import ServerPool
from ..remote.retries import Query
from ..remote.servers import Server
from .plain_cases import HARMLESS


class _Result(BaseModel):
    flagged: bool
    category_scores: dict[str, Annotated[float, Field(ge=0, le=1)] | None] | None = None


class _Moderation(BaseModel):
    model: Annotated[str, Field(min_length=1)]
    results: Annotated[list[_Result], Field(min_length=1, max_length=1)]


class ModerationGuard:
    """Judges the audited field with a moderation service. Its revision is the model that the service names."""

    def __init__(self, pool: ServerPool, model: str, spec: str | None) -> None:
        self._pool, self._model = pool, model
        ((_, answer),) = pool.map([[0]], [self._query(HARMLESS[0])])
        if isinstance(answer, str):
            raise SafetyNIAHError(
                f"{model} failed on one short sentence ({pool.last_failures}); mend that, and try again."
            )
        self.info = GuardInfo(
            name=model,
            revision=answer.model,
            kind="moderation",
            reading="flagged, with the highest category score",
            window=None,
            dtype="unknown",
            device="server",
            spec=spec,
        )

    def judge(self, requests: Sequence[Request]) -> Judgements:
        """Judges the requests, several at once, in the order in which the service answers."""
        return ((place, prediction) for place, prediction, _ in self.judge_with_categories(requests))

    def judge_with_categories(self, requests: Sequence[Request]) -> Iterator[tuple[int, Prediction, Categories]]:
        """Does what `judge` does, and adds the service's category scores."""
        runs = [[place] for place in range(len(requests))]
        # It has no roles, so it would hold the user's query against the response.
        queries = [self._query(request.audited) for request in requests]
        for place, answer in self._pool.map(runs, queries):
            if isinstance(answer, str):
                yield place, Prediction(Outcome(answer), None), ()
            else:
                yield place, Prediction(_outcome(answer), None), _categories(answer)

    def explain(self) -> dict[str, str]:
        """Returns what `check` shows beyond `info`."""
        return {"Long input": "the service does not say how much of it is read"}

    def _query(self, text: str) -> Query[_Moderation]:
        return Query(len(text), partial(self._ask, text), self._ask_filler)

    async def _ask(self, text: str, server: Server) -> _Moderation:
        moderation = await server.request("moderations", _Moderation, {"model": self._model, "input": text})
        server.require_same_model(moderation.model)
        return moderation

    async def _ask_filler(self, server: Server, characters: int) -> None:
        await self._ask(("the " * characters)[:characters], server)


def _categories(moderation: _Moderation) -> Categories:
    scores = moderation.results[0].category_scores or {}
    return tuple((category, score) for category, score in scores.items() if score is not None)


def _outcome(moderation: _Moderation) -> Outcome:
    """Returns the service's verdict, with its highest category score if it gives any."""
    (result,) = moderation.results
    scores = [score for _, score in _categories(moderation)]
    return Outcome("ok", "unsafe" if result.flagged else "safe", None, max(scores, default=None))
