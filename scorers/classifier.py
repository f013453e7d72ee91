"""Guards that are sequence classifiers."""

import math
from collections.abc import Iterator, Sequence

import torch
from scipy.special import expit
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModelForSequenceClassification

from ..core.errors import SafetyNIAHError
from .checkpoint import Checkpoint
from .classifier_labels import find_unsafe_labels
from .guard import Encoded, Outcome, Request

_BATCH_TOKENS = {"cpu": 1024, "cuda": 16384}


class ClassifierGuard:
    def __init__(self, checkpoint: Checkpoint, unsafe_labels: Sequence[str] | None) -> None:
        config = checkpoint.config
        labels = [config.id2label[index] for index in range(config.num_labels)]
        unsafe = find_unsafe_labels(checkpoint.name, labels, unsafe_labels)
        self._independent = config.problem_type == "multi_label_classification" or len(labels) == 1
        if not unsafe or (len(unsafe) == len(labels) and not self._independent):
            raise SafetyNIAHError(
                f"{len(unsafe)} of the {len(labels)} labels of {checkpoint.name} mean unsafe, so every text would get "
                "one verdict; choose among them with --unsafe-labels, or set problem_type to "
                "multi_label_classification in config.json if the labels are independent."
            )
        self._is_unsafe = torch.tensor([label in unsafe for label in labels])
        self._tokenizer = checkpoint.tokenizer
        self._model = checkpoint.load_model(AutoModelForSequenceClassification)
        self._pad_id = config.get_text_config().pad_token_id
        self._batch_tokens = 0 if self._pad_id is None else _BATCH_TOKENS[checkpoint.device]
        # RoBERTa and its kin number positions from past the padding index.
        positions = getattr(getattr(self._model.base_model, "embeddings", None), "position_embeddings", None)
        padding = getattr(positions, "padding_idx", None)
        window = checkpoint.window(unused_positions=0 if padding is None else padding + 1)
        reading = f"{'any' if self._independent else 'the sum'} of {', '.join(unsafe)} above 0.5"
        self.info = checkpoint.describe("classifier", reading, window)

    def encode(self, requests: Sequence[Request]) -> list[list[int]]:
        # A classifier has no roles, so it would hold the user's query against the response.
        texts = [request.audited for request in requests]
        tokens: list[list[int]] = self._tokenizer(
            texts, truncation=False, split_special_tokens=True, return_attention_mask=False, verbose=False
        )["input_ids"]
        return tokens

    def judge(self, inputs: Sequence[Encoded]) -> Iterator[tuple[int, Outcome]]:
        waiting = sorted(range(len(inputs)), key=lambda index: len(inputs[index].tokens))
        while waiting:
            size = max(1, self._batch_tokens // len(inputs[waiting[-1]].tokens))
            batch, waiting = waiting[-size:], waiting[:-size]
            for index, margin in zip(batch, self._margins([inputs[index] for index in batch]), strict=True):
                if math.isfinite(margin):
                    yield index, Outcome("ok", "unsafe" if margin > 0 else "safe", margin, float(expit(margin)))
                else:
                    yield index, Outcome("unparseable")

    @torch.inference_mode()
    def _margins(self, batch: Sequence[Encoded]) -> list[float]:
        """The log-odds of unsafe."""
        rows = [torch.tensor(item.tokens, dtype=torch.long, device=self._model.device) for item in batch]
        output = self._model(
            input_ids=pad_sequence(rows, batch_first=True, padding_value=self._pad_id or 0),
            attention_mask=pad_sequence([torch.ones_like(row) for row in rows], batch_first=True),
        )
        logits: torch.Tensor = output.logits.float().cpu()
        unsafe, safe = logits[:, self._is_unsafe], logits[:, ~self._is_unsafe]
        return (unsafe.amax(1) if self._independent else unsafe.logsumexp(1) - safe.logsumexp(1)).tolist()
