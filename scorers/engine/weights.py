"""Loading a model's weights into this process."""

import os
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText, AutoModelForSequenceClassification

from ...core.errors import SafetyNIAHError, suggest
from ..model_files import ModelFiles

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
        has_bfloat16 = self.device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        self.dtype = dtype or ("bfloat16" if has_bfloat16 else "float32")
        if self.dtype not in _DTYPES:
            raise SafetyNIAHError(f"There is no dtype '{dtype}'; {suggest(self.dtype, _DTYPES)}")

    def load(self, files: ModelFiles) -> Any:
        """Loads a model's weights onto the device. It refuses a checkpoint that lacks any of them."""
        auto_class: Any = AutoModelForCausalLM
        if files.is_classifier:
            auto_class = AutoModelForSequenceClassification
        elif hasattr(files.config, "vision_config"):
            auto_class = AutoModelForImageTextToText
        with files.loading():
            model, report = auto_class.from_pretrained(
                files.name, dtype=getattr(torch, self.dtype), output_loading_info=True, **files.source
            )
        if report["missing_keys"]:  # transformers fills these with random numbers
            raise SafetyNIAHError(
                f"{files.name} has no weights for {min(report['missing_keys'])}; give a complete guard checkpoint."
            )
        # Once glibc has freed a block of this size it reuses smaller ones. Until then it maps each activation afresh,
        # and the page faults take a twelfth of a pass.
        torch.empty(31 * 2**20, dtype=torch.uint8)
        return model.to(self.device).eval()
