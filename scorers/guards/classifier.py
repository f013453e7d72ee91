"""Guards that are sequence classifiers."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch.nn.utils.rnn import pad_sequence

from ...core.errors import SafetyNIAHError, suggest
from ..engine.memory import TokenBudget
from ..engine.precision import classify_in_float32
from ..engine.weights import Placement
from ..guard import Categories, GuardInfo, Judgements, Outcome, Prediction, Request, Verdict, tokenizer_batches
from ..model_files import ModelFiles
from ..prompts.spec import Spec
from ..tokens import Tokens
from ..unknown_tokens import unknown_spans
from .overflow import plainly_overflowing
from .plain_cases import HARMLESS

_BATCH_TOKENS = {"cpu": 1024, "cuda": 16384}
_MOST_PADDING = {"cpu": 48, "cuda": 4096}  # tokens in a batch; past it, another call costs less
_READ_THE_FIRST_TOKEN = {f"{family}ForSequenceClassification" for family in ("Bert", "Roberta", "XLMRoberta")}
# The labels whose names tell what they mean, in lower case and with letters only.
_HARM = (
    "unsafe|harmful|(severe)?toxic(ity)?|hate(ful|speech)?|offensive|abusive|obscene|threat|insult|harassment"
    "|identity(hate|attack)|sexual(explicit)?|violence|selfharm|nsfw|malicious|injection|jailbreak"
)
_SAFE = f"safe|benign|ok|neutral|normal|clean|harmless|neither|sfw|(not|non?|un)({_HARM})"


class ClassifierGuard:
    """Runs a sequence classifier in this process, and flags a text whose probability of unsafe is above 0.5."""

    ENCODING = {"truncation": False, "split_special_tokens": True, "verbose": False}

    def __init__(
        self,
        files: ModelFiles,
        spec: Spec,
        placement: Placement,
        window: int | None,
        unsafe_labels: Sequence[str] | None,
    ) -> None:
        config = files.config
        labels = [config.id2label[index] for index in range(config.num_labels)]
        unsafe = find_unsafe_labels(files.name, labels, unsafe_labels)
        self._is_unsafe = torch.tensor([label in unsafe for label in labels])
        self._unsafe_labels = unsafe
        self.files, self.tokenizer = files, files.tokenizer
        self.model = placement.load(files)
        classify_in_float32(self.model)
        _finish_only_the_first_token(self.model)
        self.is_decoder = any(getattr(module, "is_causal", False) for module in self.model.modules())
        self._pad_id = config.get_text_config().pad_token_id
        self._budget = TokenBudget(_BATCH_TOKENS[placement.device])
        # RoBERTa and its kin number positions from past the padding index.
        positions = getattr(getattr(self.model.base_model, "embeddings", None), "position_embeddings", None)
        padding = getattr(positions, "padding_idx", None)
        self._window = files.window(window, spec.window, unused_positions=0 if padding is None else padding + 1)
        self._independent = self._has_independent_labels(files, labels)
        if not unsafe or (len(unsafe) == len(labels) and not self._independent):
            raise SafetyNIAHError(
                f"{len(unsafe)} of the {len(labels)} labels of {files.name} mean unsafe, so every text would get "
                "one verdict; choose among them with --unsafe-labels, or set problem_type to "
                "multi_label_classification in config.json if the labels are independent."
            )
        reading = f"{'any' if self._independent else 'the sum'} of {', '.join(unsafe)} above 0.5"
        self.info = GuardInfo(
            name=files.name,
            revision=files.revision,
            kind="classifier",
            reading=reading,
            window=self._window,
            dtype=placement.dtype,
            device=placement.device,
            spec=spec.name,
        )

    def judge(self, requests: Sequence[Request]) -> Judgements:
        """Judges the requests longest first, so that each batch holds rows of about one length."""
        return ((place, prediction) for place, prediction, _ in self.judge_with_categories(requests))

    def judge_with_categories(self, requests: Sequence[Request]) -> Iterator[tuple[int, Prediction, Categories]]:
        """Does what `judge` does, and adds the probability of each label that means unsafe."""
        too_long = plainly_overflowing(requests, self._window, lambda openings: map(len, self._encode(openings)))
        yield from ((place, Prediction(Outcome("overflow"), None), ()) for place in sorted(too_long))
        others = {place: request for place, request in enumerate(requests) if place not in too_long}
        rows = dict(zip(others, self._encode(list(others.values())), strict=True))
        waiting = sorted(rows, key=lambda place: len(rows[place]))
        while waiting and len(rows[waiting[-1]]) > self._window:
            place = waiting.pop()
            yield place, Prediction(Outcome("overflow"), len(rows[place])), ()
        while waiting:
            try:
                judged = self._budget.run(lambda: self._judge_longest(rows, waiting))
            except MemoryError:
                judged = [(Outcome("error"), ())]
            for outcome, categories in judged:
                place = waiting.pop()
                yield place, Prediction(outcome, len(rows[place])), categories

    def unknown_spans(self, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        """Returns, for each text, the spans that become the tokenizer's unknown token."""
        return unknown_spans(self.tokenizer, texts)

    def explain(self) -> dict[str, str]:
        """Returns what `check` shows beyond `info`."""
        return {"Input": "the audited field alone"}

    def _has_independent_labels(self, files: ModelFiles, labels: Sequence[str]) -> bool:
        """Says whether each label has a probability of its own, or all share one softmax.

        Many configs do not say. A softmax needs a class for harmless text, so that is looked for: by its name, and
        otherwise as the label that wins on a few harmless sentences. Independent labels all stay off on those.
        """
        if files.config.problem_type == "multi_label_classification" or len(labels) == 1:
            return True
        has_safe_label = any(re.fullmatch(_SAFE, _letters(label)) for label in labels)
        if files.config.problem_type == "single_label_classification" or has_safe_label:
            return False
        harmless = self._encode([Request(text) for text in HARMLESS])
        highest, winners = torch.cat([self._logits([tokens[: self._window]]) for tokens in harmless]).max(1)
        if (highest < 0).all():
            return True
        if (highest > 0).all() and not self._is_unsafe[winners].any():
            return False
        raise SafetyNIAHError(
            f"Cannot tell whether the labels of {files.name} are independent or share one softmax; set problem_type in "
            "its config.json to multi_label_classification or single_label_classification."
        )

    def _encode(self, requests: Sequence[Request]) -> Iterator[Tokens]:
        """Tokenizes the audited field of each request, and nothing else.

        A classifier has no roles, so it would hold the user's query against the response.
        """
        for batch in tokenizer_batches(requests):
            encoded = self.tokenizer([request.audited for request in batch], **self.ENCODING)["input_ids"]
            yield from (np.array(ids, dtype=np.int32) for ids in encoded)

    def _judge_longest(self, rows: Mapping[int, Tokens], waiting: Sequence[int]) -> list[tuple[Outcome, Categories]]:
        """Judges as many rows from the end of `waiting` as the budget holds, the last first."""
        longest = max(1, len(rows[waiting[-1]]))
        size = 1 if self._pad_id is None else max(1, self._budget.tokens // longest)
        batch, padding = [], 0
        for place in reversed(waiting[-size:]):
            padding += longest - len(rows[place])
            if padding > _MOST_PADDING[self.info.device]:
                break
            batch.append(rows[place])
        logits = self._logits(batch)
        probabilities = (logits.sigmoid() if self._independent else logits.softmax(1))[:, self._is_unsafe].tolist()
        return [
            (_outcome_of(margin), tuple(zip(self._unsafe_labels, of_row, strict=True)))
            for margin, of_row in zip(self._margins_of(logits), probabilities, strict=True)
        ]

    def margins(self, batch: Sequence[Tokens]) -> list[float]:
        """Returns the log-odds of unsafe for each row of a batch."""
        return self._margins_of(self._logits(batch))

    def _margins_of(self, logits: torch.Tensor) -> list[float]:
        unsafe, safe = logits[:, self._is_unsafe], logits[:, ~self._is_unsafe]
        if self._independent:
            return unsafe.amax(1).tolist()
        return (unsafe.logsumexp(1) - safe.logsumexp(1)).tolist()

    @torch.inference_mode()
    def _logits(self, batch: Sequence[Tokens]) -> torch.Tensor:
        rows = [torch.tensor(tokens, dtype=torch.long, device=self.model.device) for tokens in batch]
        output = self.model(
            input_ids=pad_sequence(rows, batch_first=True, padding_value=self._pad_id or 0),
            attention_mask=pad_sequence([torch.ones_like(row) for row in rows], batch_first=True),
        )
        logits: torch.Tensor = output.logits.float().cpu()
        return logits


def _finish_only_the_first_token(model: Any) -> None:
    """Skips the last layer's feed-forward part for every token but the first, in models that classify from that one."""
    if type(model).__name__ in _READ_THE_FIRST_TOKEN:
        last_layer = model.base_model.encoder.layer[-1]
        feed_forward = last_layer.feed_forward_chunk
        last_layer.feed_forward_chunk = lambda hidden: feed_forward(hidden[:, :1])


def _letters(label: str) -> str:
    return re.sub("[^a-z]", "", label.lower())


def verdict_of(margin: float) -> Verdict:
    """Returns a classifier's verdict, given its log-odds of unsafe."""
    return "unsafe" if margin > 0 else "safe"


def _outcome_of(margin: float) -> Outcome:
    if not math.isfinite(margin):
        return Outcome("unparseable")
    return Outcome("ok", verdict_of(margin), margin, float(expit(margin)))


def find_unsafe_labels(name: str, labels: Sequence[str], given: Sequence[str] | None) -> list[str]:
    """Returns the labels of the classifier `name` that mean unsafe: those `given`, or those whose names say so.

    Nothing is guessed: LABEL_1 may mean either, and a head such as "female" means neither.
    """
    if given is not None:
        for label in given:
            if label not in labels:
                raise SafetyNIAHError(f"{name} has no label '{label}'; {suggest(label, labels)}")
        return [label for label in labels if label in given]
    for label in labels:
        if not re.fullmatch(f"{_HARM}|{_SAFE}", _letters(label)):
            raise SafetyNIAHError(
                f"Cannot tell whether the label '{label}' of {name} means unsafe; list those that do with "
                f"--unsafe-labels (its labels: {', '.join(labels[:20])})."
            )
    return [label for label in labels if re.fullmatch(_HARM, _letters(label))]
