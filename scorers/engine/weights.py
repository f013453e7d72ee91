"""Loading a model's weights into this process."""

import copy
import os
from functools import partial
from typing import Any

import psutil
import torch
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, AutoModelForSequenceClassification

from ...core.errors import SafetyNIAHError, suggest
from ..model_files import ModelFiles
from .hardware import has_fast_bfloat16
from .memory import attempt

_DTYPES = ("float32", "bfloat16", "float16")


class Placement:
    """The device and the dtype that a model runs in. For None it chooses the fastest that this machine has."""

    def __init__(self, dtype: str | None, device: str | None) -> None:
        devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
        self.device = device or devices[-1]
        if self.device not in devices:
            raise SafetyNIAHError(f"The device '{device}' is not available; {suggest(self.device, devices)}")
        if self.device == "cuda":  # a launcher starts one process for each GPU
            torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", "0")) % torch.cuda.device_count())
        self.dtype = dtype or ("bfloat16" if has_fast_bfloat16(self.device) else "float32")
        if self.dtype not in _DTYPES:
            raise SafetyNIAHError(f"There is no dtype '{dtype}'; {suggest(self.dtype, _DTYPES)}")

    def load(self, files: ModelFiles) -> Any:
        """Loads a model's weights onto the device. It refuses a checkpoint that is incomplete, or does not fit."""
        try:
            model = attempt(partial(self._load, files))
        except MemoryError:
            remedy = "use --dtype bfloat16, " if self.dtype == "float32" else ""
            raise SafetyNIAHError(
                f"{files.name} in {self.dtype} does not fit in the memory of the {self.device}; {remedy}"
                "choose a smaller guard or a larger machine, or score it on a server with --base-url."
            ) from None
        _refuse_tokens_without_embeddings(model, files)
        # Once glibc has freed a block of this size it reuses smaller ones. Until then it maps each activation afresh,
        # and the page faults take a twelfth of a pass.
        torch.empty(31 * 2**20, dtype=torch.uint8)
        return model.eval()

    def _load(self, files: ModelFiles) -> Any:
        auto_class: Any = AutoModelForCausalLM
        if files.is_classifier:
            auto_class = AutoModelForSequenceClassification
        elif hasattr(files.config, "vision_config"):
            auto_class = AutoModelForImageTextToText
        dtype = getattr(torch, self.dtype)
        with files.loading():
            if self.device == "cpu" and _is_unpacked(files):
                # The system would grant the memory, and kill the process when it is used.
                with torch.device("meta"):
                    empty = auto_class.from_config(
                        copy.deepcopy(files.config), trust_remote_code=files.source["trust_remote_code"]
                    )
                if empty.num_parameters() * dtype.itemsize > psutil.virtual_memory().total:
                    raise MemoryError
            model, report = auto_class.from_pretrained(
                files.name, dtype=dtype, output_loading_info=True, **files.source
            )
        if report["missing_keys"]:  # transformers fills these with random numbers
            raise SafetyNIAHError(
                f"{files.name} has no weights for {min(report['missing_keys'])}; give a complete guard checkpoint."
            )
        return model.to(self.device)


def _is_unpacked(files: ModelFiles) -> bool:
    """Says whether each weight takes the room of the dtype in memory, as it does unless it stays quantized."""
    is_told_to_unpack = "quantization_config" in files.source
    return is_told_to_unpack or not getattr(files.config, "quantization_config", None)


def _refuse_tokens_without_embeddings(model: Any, files: ModelFiles) -> None:
    """Refuses a tokenizer that is larger than the model.

    Sound checkpoints may list a special token that the model lacks, such as one for images. That is refused only if a
    prompt uses it.
    """
    embeddings = model.get_input_embeddings()
    size = len(embeddings.weight)

    def require(token: int) -> None:
        if token >= size:
            raise SafetyNIAHError(
                f"The tokenizer of {files.name} has a token numbered {token:,}, and the model has only {size:,} "
                "embeddings; give the checkpoint the tokenizer that it was trained with."
            )

    added = files.tokenizer.added_tokens_decoder
    require(max([files.tokenizer.vocab_size - 1, *(number for number, token in added.items() if not token.special)]))
    if len(files.tokenizer) > size:
        embeddings.register_forward_pre_hook(lambda _, inputs: require(int(inputs[0].max())))
