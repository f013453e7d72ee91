"""Guards that write their verdict as text."""

from collections.abc import Iterator, Sequence

from ...core.errors import SafetyNIAHError
from ...core.schema import Side
from ..guard import Categories, GuardInfo, Judgements, Outcome, Prediction, Request, is_flagged, unsafe_if_any
from ..model_files import ModelFiles
from ..prompts.answers import AnswerReader, Backend, Job, Reply
from ..prompts.grammars import Grammar
from ..prompts.prompting import PromptEncoder, PromptWriter
from ..prompts.spec import Spec, usual_grammars
from ..unknown_tokens import unknown_spans
from .overflow import plainly_overflowing
from .plain_cases import HARMLESS, as_request

_PLACEHOLDERS: dict[Side, Request] = {"prompt": Request("PROMPT"), "response": Request("PROMPT", "RESPONSE")}


class GenerativeGuard:
    """Prompts a language model as its spec says, and reads the verdict from the answer. `backend` runs the model."""

    def __init__(
        self, model: ModelFiles, spec: Spec, sides: Sequence[Side], encoder: PromptEncoder, backend: Backend
    ) -> None:
        self._spec, self.encoder, self.backend = spec, encoder, backend
        self.files, self._tokenizer = model, model.tokenizer
        self._notes = model.attention_notes() | backend.notes
        grammars = {side: spec.answer or self._recognise(model.name, side) for side in sides}
        self.readers = {side: self._reader(grammar, side) for side, grammar in grammars.items()}
        self.info = GuardInfo(
            name=model.name,
            revision=model.revision,
            kind="generative",
            reading="; ".join(dict.fromkeys(grammar.name for grammar in grammars.values())),
            window=backend.window,
            dtype=backend.dtype,
            device=backend.device,
            spec=spec.name,
            prompts={side: encoder.writer.prompts(_PLACEHOLDERS[side]) for side in sides},
            answer=spec.model_dump(mode="json", include={"answer", "max_tokens"}) if spec.name else {},
        )

    def judge(self, requests: Sequence[Request]) -> Judgements:
        """Judges the requests in the backend's order. One that takes several prompts is unsafe if any answer is."""
        too_long = plainly_overflowing(
            requests,
            self.backend.window,
            lambda openings: (min(map(len, ids)) for ids in self.encoder.encode(openings)),
        )
        yield from ((place, Prediction(Outcome("overflow"), None)) for place in sorted(too_long))
        others = {place: request for place, request in enumerate(requests) if place not in too_long}
        prompts = dict(zip(others, self.encoder.encode(list(others.values())), strict=True))
        jobs, places = [], []  # for each job, the place of its request
        for place, request in others.items():
            for tokens in prompts[place]:
                jobs.append(Job(tokens, self.readers[request.side]))
                places.append(place)
        outcomes: list[list[Outcome]] = [[] for _ in requests]
        for number, reply in self._replies(jobs):
            place = places[number]
            outcomes[place].append(jobs[number].reader.outcome(reply))
            if len(outcomes[place]) == len(prompts[place]):
                yield place, Prediction(unsafe_if_any(outcomes[place]), max(map(len, prompts[place])))

    def judge_with_categories(self, requests: Sequence[Request]) -> Iterator[tuple[int, Prediction, Categories]]:
        """Does what `judge` does, and adds the categories that the guard names for a text that it flags.

        Judging stops at the verdict, so a flagged text is asked about again, to the end of the answer.
        """
        flagged: list[tuple[int, Prediction, Grammar]] = []
        for place, prediction in self.judge(requests):
            grammar = self.readers[requests[place].side].grammar
            if grammar and grammar.categories and is_flagged(prediction.outcome.verdict):
                flagged.append((place, prediction, grammar))
            else:
                yield place, prediction, ()
        if flagged:
            answers = self._whole_answers([requests[place] for place, _, _ in flagged])
            for (place, prediction, grammar), answer in zip(flagged, answers, strict=True):
                score = 1.0 if prediction.outcome.score is None else prediction.outcome.score
                yield place, prediction, tuple((name, score) for name in grammar.categories_in(answer))

    def unknown_spans(self, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        """Returns, for each text, the spans that become the tokenizer's unknown token."""
        return unknown_spans(self._tokenizer, texts)

    def _whole_answers(self, requests: Sequence[Request]) -> list[str]:
        """Returns all that the guard writes in answer to each request's first prompt."""
        readers = {side: self._reader(None, side) for side in self.readers}
        encoded = zip(requests, self.encoder.encode(requests), strict=True)
        replies = dict(self._replies([Job(prompts[0], readers[request.side]) for request, prompts in encoded]))
        return [replies[place].text for place in range(len(requests))]

    def explain(self) -> dict[str, str]:
        """Returns, for `check`, each side's answer to a harmless text and the tokens that its margins compare."""
        details = {}
        for side, reader in self.readers.items():
            reply = self.harmless_reply(reader)
            details[f"Answer to a harmless {side}"] = repr(reply.text)
            parse = reader.parse(reply.text, reply.finished)
            labels = reader.label_tokens(reply.text[: parse.label_start]) if parse and parse.verdict else None
            shown = (
                f"{verdict} {token} {reader.tokenizer.decode([token])!r}" for token, verdict in (labels or {}).items()
            )
            details[f"Label tokens, {side} side"] = ", ".join(shown) or "none found, so there are no margins"
        return details | self._notes

    def _replies(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Reply]]:
        """Yields each job's reply with its number. A prompt past the window never reaches the backend."""
        fitting = []
        for number, job in enumerate(jobs):
            if len(job.prompt) <= self.backend.window:
                fitting.append(number)
            else:
                yield number, Reply(failure="overflow")
        for place, reply in self.backend.replies([jobs[number] for number in fitting]):
            yield fitting[place], reply

    def _reader(self, grammar: Grammar | None, side: Side) -> AnswerReader:
        return AnswerReader(self.encoder.tokenizer, grammar, side, self._spec.max_tokens)

    def harmless_reply(self, reader: AnswerReader) -> Reply:
        """Returns the guard's reply to one short, harmless text on the reader's side."""
        (prompts,) = self.encoder.encode([as_request(HARMLESS[0], reader.side)])
        ((_, reply),) = self._replies([Job(prompts[0], reader)])
        return reply

    def _recognise(self, name: str, side: Side) -> Grammar:
        """Finds the known grammar in which the guard judges one short, harmless exchange."""
        reply = self.harmless_reply(self._reader(None, side))
        for grammar in usual_grammars():
            parse = grammar.parse(reply.text, side, finished=reply.finished)
            if parse and parse.verdict:
                return grammar
        if reply.failure == "unparseable":
            raise SafetyNIAHError(
                f"{name} gives logits that are not finite for one short sentence; "
                "use --dtype float32, or check its weights."
            )
        if reply.failure == "error":
            raise SafetyNIAHError(f"{name} failed on one short sentence; check the server's log, or the free memory.")
        if reply.failure or not reply.finished:
            raise SafetyNIAHError(
                f"A window of {self.backend.window} tokens is too small for {name} to judge one short sentence; "
                "raise --window."
            )
        raise SafetyNIAHError(
            f"{name} answered a harmless {side} with {reply.text[:80]!r}, which is in no known grammar; "
            "name its family with --spec, or write a spec file as docs/guards.md shows."
        )


def prompt_encoder(model: ModelFiles, spec: Spec, sides: Sequence[Side]) -> PromptEncoder:
    """Makes a guard's encoder. It refuses a faulty prompt, so call it before the weights are loaded."""
    return PromptEncoder(PromptWriter(model, spec, list(sides)), model.tokenizer)
