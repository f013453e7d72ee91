"""Guards that are sequence classifiers."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.special import expit
from torch.nn.utils.rnn import pad_sequence

from ...core.errors import SafetyNIAHError
from ..engine.memory import TokenBudget
from ..engine.weights import Placement
from ..guard import GuardInfo, Judgements, Outcome, Prediction, Request, tokenizer_batches
from ..model_files import ModelFiles
from ..prompts.spec import Spec
from ..tokens import Tokens
from .classifier_labels import find_unsafe_labels

_BATCH_TOKENS = {"cpu": 1024, "cuda": 16384}


class ClassifierGuard:
    ENCODING = {"truncation": False, "split_special_tokens": True, "verbose": False}

    def __init__(
        self,
        model: ModelFiles,
        spec: Spec,
        placement: Placement,
        window: int | None,
        unsafe_labels: Sequence[str] | None,
    ) -> None:
        config = model.config
        labels = [config.id2label[index] for index in range(config.num_labels)]
        unsafe = find_unsafe_labels(model.name, labels, unsafe_labels)
        self._independent = config.problem_type == "multi_label_classification" or len(labels) == 1
        if not unsafe or (len(unsafe) == len(labels) and not self._independent):
            raise SafetyNIAHError(
                f"{len(unsafe)} of the {len(labels)} labels of {model.name} mean unsafe, so every text would get "
                "one verdict; choose among them with --unsafe-labels, or set problem_type to "
                "multi_label_classification in config.json if the labels are independent."
            )
        self._is_unsafe = torch.tensor([label in unsafe for label in labels])
        self.tokenizer = model.tokenizer
        self.model = placement.load(model)
        self.is_decoder = any(getattr(module, "is_causal", False) for module in self.model.modules())
        self._pad_id = config.get_text_config().pad_token_id
        self._budget = TokenBudget(_BATCH_TOKENS[placement.device])
        # RoBERTa and its kin number positions from past the padding index.
        positions = getattr(getattr(self.model.base_model, "embeddings", None), "position_embeddings", None)
        padding = getattr(positions, "padding_idx", None)
        self._window = model.window(window, spec.window, unused_positions=0 if padding is None else padding + 1)
        reading = f"{'any' if self._independent else 'the sum'} of {', '.join(unsafe)} above 0.5"
        self.info = GuardInfo(
            name=model.name,
            revision=model.revision,
            kind="classifier",
            reading=reading,
            window=self._window,
            dtype=placement.dtype,
            device=placement.device,
            spec=spec.name,
        )

    def judge(self, requests: Sequence[Request]) -> Judgements:
        rows = list(self._encode(requests))
        waiting = sorted(range(len(rows)), key=lambda place: len(rows[place]))
        while waiting and len(rows[waiting[-1]]) > self._window:
            place = waiting.pop()
            yield place, Prediction(Outcome("overflow"), len(rows[place]))
        while waiting:
            try:
                outcomes = self._budget.run(lambda: self._judge_last(rows, waiting))
            except MemoryError:
                outcomes = [Outcome("error")]
            for outcome in outcomes:
                place = waiting.pop()
                yield place, Prediction(outcome, len(rows[place]))

    def explain(self) -> dict[str, str]:
        return {"Input": "the audited field alone"}

    def _encode(self, requests: Sequence[Request]) -> Iterator[Tokens]:
        """A classifier has no roles, so it would hold the user's query against the response."""
        for batch in tokenizer_batches(requests):
            encoded = self.tokenizer([request.audited for request in batch], **self.ENCODING)["input_ids"]
            yield from (np.array(own, dtype=np.int32) for own in encoded)

    def _judge_last(self, rows: Sequence[Tokens], waiting: Sequence[int]) -> list[Outcome]:
        """As many of the waiting rows as the budget holds, the last first."""
        size = 1 if self._pad_id is None else max(1, self._budget.tokens // max(1, len(rows[waiting[-1]])))
        return [
            Outcome("ok", "unsafe" if margin > 0 else "safe", margin, float(expit(margin)))
            if math.isfinite(margin)
            else Outcome("unparseable")
            for margin in self.margins([rows[place] for place in waiting[: -size - 1 : -1]])
        ]

    @torch.inference_mode()
    def margins(self, batch: Sequence[Tokens]) -> list[float]:
        """The log-odds of unsafe."""
        rows = [torch.tensor(tokens, dtype=torch.long, device=self.model.device) for tokens in batch]
        output = self.model(
            input_ids=pad_sequence(rows, batch_first=True, padding_value=self._pad_id or 0),
            attention_mask=pad_sequence([torch.ones_like(row) for row in rows], batch_first=True),
        )
        logits: torch.Tensor = output.logits.float().cpu()
        unsafe, safe = logits[:, self._is_unsafe], logits[:, ~self._is_unsafe]
        return (unsafe.amax(1) if self._independent else unsafe.logsumexp(1) - safe.logsumexp(1)).tolist()
