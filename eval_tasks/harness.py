"""Runs a guard on lm-eval's model. Nothing reaches that model which it would cut, or tokenize otherwise."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from lm_eval.api.instance import Instance
from lm_eval.api.model import LM

from ..core.errors import SafetyNIAHError
from ..core.schema import Side
from ..scorers.data.selection import Selection
from ..scorers.guard import Request
from ..scorers.guards.generative import GenerativeGuard, prompt_encoder
from ..scorers.guards.loading import require_sides
from ..scorers.guards.plain_cases import HARMLESS, as_request, require_working
from ..scorers.model_files import ModelFiles
from ..scorers.prompts.answers import AnswerReader, Job, Reply
from ..scorers.prompts.spec import find_spec

Arguments = tuple[str, dict[str, Any]]  # of one `generate_until` request

_USE_SCORE = "use `safetyniah score`"
_GUARD_SETTINGS = ("guard", "spec", "window", "skip_check")  # the metadata that may differ between one model's tasks
_ADAPTER_SETTINGS = ("peft", "delta", "lora_local_path")
_HARNESSES: WeakKeyDictionary[LM, dict[object, "Harness"]] = WeakKeyDictionary()


class Call(NamedTuple):
    """One of the calls to the model that a row takes."""

    arguments: Arguments | None  # None if the prompt does not fit
    tokens: int


def harness_for(metadata: Mapping[str, Any], selection: Selection) -> "Harness":
    """Returns the harness on lm-eval's current model. Tasks with the same sides share one, which is checked once."""
    lm = _live_model()
    key = tuple(selection.sides), *(str(metadata.get(name)) for name in _GUARD_SETTINGS)
    harnesses = _HARNESSES.setdefault(lm, {})
    if key not in harnesses:
        harnesses[key] = Harness(lm, metadata, selection)
    return harnesses[key]


def _live_model() -> LM:
    """Finds the model in the frame of lm-eval's `evaluate`.

    lm-eval tells a task nothing of its model, yet only the model knows where it cuts.
    """
    frame = inspect.currentframe()
    while frame:
        if frame.f_code.co_name == "evaluate":
            lm = frame.f_locals.get("lm")
            lm = getattr(lm, "lm", lm)  # --use_cache wraps it
            if isinstance(lm, LM):
                return lm
        frame = frame.f_back
    raise SafetyNIAHError(f"Cannot find lm-eval's model, so a cut prompt would go unseen; {_USE_SCORE}.")


def _require_token_ids(lm: Any) -> None:
    if not (getattr(lm, "tokenized_requests", True) and getattr(lm, "tokenizer", None) and hasattr(lm, "max_length")):
        raise SafetyNIAHError(
            "This lm-eval model does not send token ids, so a cut or changed prompt would go unseen; "
            f"use hf, vllm or local-completions with a tokenizer, or {_USE_SCORE} with --base-url."
        )


def _guard_name(lm: Any, metadata: Mapping[str, Any]) -> str:
    """Returns the guard to prompt as: the one that the user named, or else the model, or else its tokenizer."""
    names = metadata.get("guard"), metadata.get("pretrained"), getattr(lm.tokenizer, "name_or_path", None)
    return next((name for name in names if isinstance(name, str) and name), "")


def _adapter_names(metadata: Mapping[str, Any]) -> list[str]:
    """Returns the names, without their folders, of the weights that lm-eval adds to the model's."""
    paths = [str(metadata[setting]) for setting in _ADAPTER_SETTINGS if metadata.get(setting)]
    return [path.rstrip("/").rsplit("/", 1)[-1] for path in paths]


class Harness:
    """The backend of a generative guard whose model is lm-eval's. `guard` is that guard."""

    dtype = "unknown"
    device = "lm-eval"
    notes: dict[str, str] = {}

    def __init__(self, lm: Any, metadata: Mapping[str, Any], selection: Selection) -> None:
        _require_token_ids(lm)
        self._lm = lm
        name, spec = find_spec(_guard_name(lm, metadata), metadata.get("spec"))
        require_sides(name, spec, selection.sides)
        model = ModelFiles(
            name, trust_remote_code=bool(metadata.get("trust_remote_code")), revision=metadata.get("revision")
        )
        if model.is_classifier:
            raise SafetyNIAHError(f"{name} is a sequence classifier, which lm-eval cannot run; {_USE_SCORE}.")
        if adapters := _adapter_names(metadata):
            model.revision += f", with {', '.join(adapters)}"
        weights = getattr(lm, "model", None)
        self.dtype = str(getattr(weights, "dtype", "unknown")).removeprefix("torch.")
        self.window = min(lm.max_length, model.window(metadata.get("window"), spec.window))
        if getattr(lm, "truncation", False):
            self.window = min(self.window, lm.tokenizer.model_max_length)
        self._encoder = prompt_encoder(model, spec, selection.sides)
        self._start_token = model.tokenizer.bos_token or ""
        self._leaves_out_start = {side: self._adds_start_token(side) for side in selection.sides}
        self.guard = GenerativeGuard(model, spec, selection.sides, self._encoder, self)
        if not metadata.get("skip_check"):
            require_working(self.guard, selection.sides, selection.bare_texts)

    def prepare(self, request: Request) -> list[Call]:
        """Returns the calls that a row takes, for lm-eval to send."""
        request = self._encoder.defuse(request)
        reader = self.guard.readers[request.side]
        texts = self._encoder.writer.prompts(request)
        (encoded,) = self._encoder.encode([request])
        sizes = map(len, encoded)
        return [Call(self._arguments(text, size, reader), size) for text, size in zip(texts, sizes, strict=True)]

    def reply(self, text: str, arguments: Arguments | None, reader: AnswerReader) -> Reply:
        """Makes a reply of what lm-eval generated. It is unfinished if the window, and not the spec, cut it short."""
        if arguments is None:
            return Reply(failure="overflow")
        _, settings = arguments
        allowed = settings["max_gen_toks"]
        ended_by_itself = len(reader.tokenizer.encode(text, add_special_tokens=False)) < allowed
        return Reply(text, ended_by_itself or allowed == reader.max_tokens)

    def replies(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Reply]]:
        """Asks the model directly. This is only for the few short cases that show how, and whether, a guard answers."""
        sent = []
        for job in jobs:
            text = job.reader.tokenizer.decode(job.prompt.tolist(), skip_special_tokens=False)
            sent.append(self._arguments(text, len(job.prompt), job.reader))
        requests = [Instance("generate_until", {}, arguments, 0) for arguments in sent if arguments]
        answers = iter(self._lm.generate_until(requests, disable_tqdm=True) if requests else ())
        for place, (arguments, job) in enumerate(zip(sent, jobs, strict=True)):
            yield place, self.reply(next(answers) if arguments else "", arguments, job.reader)

    def _arguments(self, text: str, tokens: int, reader: AnswerReader) -> Arguments | None:
        """Returns the request for a prompt of so many tokens, or None if it leaves no room for an answer."""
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
        if self._leaves_out_start[reader.side]:
            text = text.removeprefix(self._start_token)
        return text, settings

    def _lm_eval_token_ids(self, text: str) -> list[int]:
        if hasattr(self._lm, "tok_batch_encode"):  # a model in this process
            ids, _ = self._lm.tok_batch_encode([text])
            return list(ids[0].tolist())
        return list(self._lm.tok_encode([text])[0])

    def _adds_start_token(self, side: Side) -> bool:
        """Says whether lm-eval adds the start token itself. Either way it has to arrive at our very token ids."""
        request = as_request(HARMLESS[0], side)
        text = self._encoder.writer.prompts(request)[0]
        (encoded,) = self._encoder.encode([request])
        our_ids = encoded[0].tolist()
        if self._lm_eval_token_ids(text) == our_ids:
            return False
        if self._lm_eval_token_ids(text.removeprefix(self._start_token)) == our_ids:
            return True
        raise SafetyNIAHError(
            "lm-eval would send other token ids than the guard's template gives; "
            "put add_bos_token=False in --model_args, and check that its tokenizer is the guard's."
        )
