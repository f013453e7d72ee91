"""Opening a transformers checkpoint, from the Hub or a folder."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HFValidationError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoTokenizer

from ..core.errors import SafetyNIAHError, first_line, suggest
from ..core.stored import file_sha256
from .guard import GuardInfo

_DTYPES = ("float32", "bfloat16", "float16")
_CHECKPOINT_FILES = (".safetensors", ".bin", ".json", ".jinja", ".txt", ".model")


class Checkpoint:
    def __init__(self, name: str, dtype: str | None, device: str | None, window: int | None) -> None:
        self.name, self._window = name, window
        devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
        self.device = device or devices[-1]
        if self.device not in devices:
            raise SafetyNIAHError(f"The device '{device}' is not available; {suggest(self.device, devices)}")
        half = self.device == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        self.dtype = dtype or ("bfloat16" if half else "float32")
        if self.dtype not in _DTYPES:
            raise SafetyNIAHError(f"There is no dtype '{dtype}'; {suggest(self.dtype, _DTYPES)}")
        if window is not None and window < 1:
            raise SafetyNIAHError(f"The window is {window} tokens; give 1 or more.")
        with self._loading():
            if Path(name).is_dir():
                self.revision, commit = _folder_hash(Path(name)), None
            else:
                self.revision = commit = Path(hf_hub_download(name, "config.json")).parent.name
            self._source: dict[str, Any] = {"revision": commit, "trust_remote_code": False}
            self.config: Any = AutoConfig.from_pretrained(name, **self._source)
            self.tokenizer: Any = AutoTokenizer.from_pretrained(name, **self._source)

    @property
    def is_classifier(self) -> bool:
        return any(name.endswith("ForSequenceClassification") for name in self.config.architectures or [])

    def load_model(self, auto_class: Any) -> Any:
        with self._loading():
            model, report = auto_class.from_pretrained(
                self.name, dtype=getattr(torch, self.dtype), output_loading_info=True, **self._source
            )
        if report["missing_keys"]:  # transformers fills these with random numbers
            raise SafetyNIAHError(
                f"{self.name} has no weights for {min(report['missing_keys'])}; give a complete guard checkpoint."
            )
        return model.to(self.device).eval()

    def window(self, unused_positions: int = 0) -> int:
        positions: int | None = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        if positions is None or positions < 1:
            if self._window is None:
                raise SafetyNIAHError(f"The config of {self.name} does not state its window; give it with --window.")
            return self._window
        limit = positions - unused_positions
        if self._window is not None and self._window > limit:
            raise SafetyNIAHError(f"{self.name} has only {limit} positions; give a --window of at most that.")
        return self._window or limit

    def describe(self, kind: Literal["generative", "classifier"], reading: str, window: int) -> GuardInfo:
        return GuardInfo(
            name=self.name,
            revision=self.revision,
            kind=kind,
            reading=reading,
            window=window,
            dtype=self.dtype,
            device=self.device,
        )

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, SafetensorError) as error:
            reason = (
                "it is neither a folder nor a Hub id" if isinstance(error, HFValidationError) else first_line(error)
            )
            raise SafetyNIAHError(
                f"Cannot load the guard '{self.name}' ({reason}); give a checkpoint folder or a Hub id, "
                "and run `hf auth login` first if it is gated."
            ) from error


def _folder_hash(folder: Path) -> str:
    files = sorted(path for path in folder.iterdir() if path.suffix in _CHECKPOINT_FILES and path.is_file())
    listing = "".join(f"{file_sha256(path)} {path.name}\n" for path in files)
    return f"sha256:{hashlib.sha256(listing.encode()).hexdigest()}"
