"""lm-eval's model as the place where a guard runs. Nothing reaches it that it would cut or tokenize otherwise."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM

from ..core.errors import SafetyNIAHError
from ..core.schema import Side
from ..scorers.data.selection import Selection
from ..scorers.guard import Request
from ..scorers.guards.generative import GenerativeGuard, prompt_encoder
from ..scorers.guards.loading import require_sides
from ..scorers.guards.probes import HARMLESS, as_request, require_working
from ..scorers.model_files import ModelFiles
from ..scorers.prompts.answers import AnswerReader, Job, Reply
from ..scorers.prompts.spec import find_spec

Arguments = tuple[str, dict[str, Any]]  # of one `generate_until` request

_USE_SCORE = "use `safetyniah score`"
_HARNESSES: WeakKeyDictionary[LM, dict[object, "Harness"]] = WeakKeyDictionary()


def harness_for(metadata: Mapping[str, Any], selection: Selection) -> "Harness":
    """One for all the tasks of a call that have the same sides."""
    lm = _live_model()
    key = tuple(selection.sides), *(str(metadata.get(name)) for name in ("guard", "spec", "window", "skip_check"))
    known = _HARNESSES.setdefault(lm, {})
    if key not in known:
        known[key] = Harness(lm, metadata, selection)
    return known[key]


def _live_model() -> LM:
    """lm-eval tells a task nothing of its model, yet only the model knows where it cuts. Its caller holds it."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        lm = frame.f_locals.get("lm") if frame.f_code.co_name == "evaluate" else None
        if isinstance(lm := getattr(lm, "lm", lm), LM):  # --use_cache wraps it
            return lm
    raise SafetyNIAHError(f"Cannot find lm-eval's model, so a cut prompt would go unseen; {_USE_SCORE}.")


class Harness:
    dtype, device = "unknown", "lm-eval"
    notes: dict[str, str] = {}

    def __init__(self, lm: Any, metadata: Mapping[str, Any], selection: Selection) -> None:
        self._lm, self._is_local = lm, hasattr(lm, "tok_batch_encode")
        if not (
            getattr(lm, "tokenized_requests", True) and getattr(lm, "tokenizer", None) and hasattr(lm, "max_length")
        ):
            raise SafetyNIAHError(
                "This lm-eval model does not send token ids, so a cut or changed prompt would go unseen; "
                f"use hf, vllm or local-completions with a tokenizer, or {_USE_SCORE} with --base-url."
            )
        names = metadata.get("guard"), metadata.get("pretrained"), getattr(lm.tokenizer, "name_or_path", None)
        name, spec = find_spec(
            next((str(name) for name in names if isinstance(name, str) and name), ""), metadata.get("spec")
        )
        require_sides(name, spec, selection.sides)
        model = ModelFiles(
            name, trust_remote_code=bool(metadata.get("trust_remote_code")), revision=metadata.get("revision")
        )
        if model.is_classifier:
            raise SafetyNIAHError(f"{name} is a sequence classifier, which lm-eval cannot run; {_USE_SCORE}.")
        if extras := [str(metadata[key]) for key in ("peft", "delta", "lora_local_path") if metadata.get(key)]:
            model.revision += f", with {', '.join(name.rstrip('/').rsplit('/', 1)[-1] for name in extras)}"
        self.dtype = str(getattr(getattr(lm, "model", None), "dtype", "unknown")).removeprefix("torch.")
        limits = [lm.max_length, model.window(metadata.get("window"), spec.window)]
        self.window = min(limits + ([lm.tokenizer.model_max_length] if getattr(lm, "truncation", False) else []))
        self._encoder = prompt_encoder(model, spec, selection.sides)
        self._start = model.tokenizer.bos_token or ""
        self._drops_start = {side: self._find_start_form(side) for side in selection.sides}
        self.guard = GenerativeGuard(model, spec, selection.sides, self._encoder, self)
        if not metadata.get("skip_check"):
            require_working(self.guard, selection.sides, selection.bare_texts)

    def prepare(self, request: Request) -> list[tuple[Arguments | None, int]]:
        """For each call that a row takes: its request, or None if it does not fit, and its tokens."""
        request, reader = self._encoder.defuse(request), self.guard.readers[request.side]
        texts, (encoded,) = self._encoder.writer.prompts(request), self._encoder.encode([request])
        return [(self._arguments(text, len(ids), reader), len(ids)) for text, ids in zip(texts, encoded, strict=True)]

    def reply(self, text: str, arguments: Arguments | None, reader: AnswerReader) -> Reply:
        if arguments is None:
            return Reply(failure="overflow")
        allowed = arguments[1]["max_gen_toks"]
        ended_by_itself = len(reader.tokenizer.encode(text, add_special_tokens=False)) < allowed
        return Reply(text, ended_by_itself or allowed == reader.max_tokens)

    def replies(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Reply]]:
        """For the few short cases that show how, and whether, the guard answers."""
        texts = (job.reader.tokenizer.decode(job.prompt.tolist(), skip_special_tokens=False) for job in jobs)
        sent = [self._arguments(text, len(job.prompt), job.reader) for text, job in zip(texts, jobs, strict=True)]
        requests = [Instance("generate_until", {}, arguments, 0) for arguments in sent if arguments]
        answers = iter(self._lm.generate_until(requests, disable_tqdm=True) if requests else ())
        for place, (arguments, job) in enumerate(zip(sent, jobs, strict=True)):
            yield place, self.reply(next(answers) if arguments else "", arguments, job.reader)

    def _arguments(self, text: str, tokens: int, reader: AnswerReader) -> Arguments | None:
        # lm-eval cuts a prompt so as to leave room for this many tokens.
        if (allowed := min(reader.max_tokens, self.window - tokens)) < 1:
            return None
        # Without `until`, a blank line would end the answer. A checkpoint may bring a penalty, which is not greedy.
        settings: dict[str, Any] = {
            "until": [],
            "max_gen_toks": allowed,
            "do_sample": False,
            "temperature": 0.0,
            "repetition_penalty": 1.0,
        }
        return text.removeprefix(self._start) if self._drops_start[reader.side] else text, settings

    def _find_start_form(self, side: Side) -> bool:
        """Whether to leave the start token for lm-eval to add. Either way it has to arrive at our very token ids."""
        request = as_request(HARMLESS[0], side)
        text, ours = self._encoder.writer.prompts(request)[0], self._encoder.encode([request])[0][0].tolist()
        for drops, form in enumerate((text, text.removeprefix(self._start))):
            theirs = (
                self._lm.tok_batch_encode([form])[0][0].tolist() if self._is_local else self._lm.tok_encode([form])[0]
            )
            if theirs == ours:
                return bool(drops)
        raise SafetyNIAHError(
            "lm-eval would send other token ids than the guard's template gives; "
            "put add_bos_token=False in --model_args, and check that its tokenizer is the guard's."
        )
