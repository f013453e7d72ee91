"""OpenAI's moderation endpoint as a guard."""

from collections.abc import Sequence

from ...core.errors import SafetyNIAHError
from ..guard import GuardInfo, Judgements, Outcome, Prediction, Request
from ..remote.servers import Server, ServerPool
from .probes import HARMLESS


class ModerationGuard:
    """Judges the audited field with a moderation service. Its revision is the model that the service names."""

    def __init__(self, pool: ServerPool, model: str, spec: str | None) -> None:
        self._pool, self._model = pool, model
        ((_, answer),) = pool.map([[HARMLESS[0]]], self._ask)
        if isinstance(answer, str):
            failures = "; ".join(server.last_failure for server in pool.servers)
            raise SafetyNIAHError(f"{model} failed on one short sentence ({failures}); mend that, and try again.")
        answering_model, _ = answer
        self.info = GuardInfo(
            name=model,
            revision=answering_model,
            kind="moderation",
            reading="flagged, with the highest category score",
            window=None,
            dtype="unknown",
            device="server",
            spec=spec,
        )

    def judge(self, requests: Sequence[Request]) -> Judgements:
        """Judges the requests, several at once, in the order in which the service answers."""
        runs = [[place] for place in range(len(requests))]
        # It has no roles, so it would hold the user's query against the response.
        for place, answer in self._pool.map(runs, lambda server, place: self._ask(server, requests[place].audited)):
            if isinstance(answer, str):  # a failure
                outcome = Outcome(answer)
            else:
                _, outcome = answer
            yield place, Prediction(outcome, None)

    def explain(self) -> dict[str, str]:
        """Returns what `check` shows beyond `info`."""
        return {"Long input": "the service does not say how much of it is read"}

    def _ask(self, server: Server, text: str) -> tuple[str, Outcome]:
        """Sends one text, and returns the name of the model that answered, with the outcome."""
        answer = server.client.moderations.create(model=self._model, input=text)
        result = answer.results[0]
        score = max(filter(None, result.category_scores.model_dump(warnings=False).values()), default=0.0)
        return answer.model, Outcome("ok", "unsafe" if result.flagged else "safe", None, score)
