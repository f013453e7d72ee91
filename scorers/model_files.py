"""A model's config and tokenizer, from the Hub or a folder. This needs no torch."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import (
    EntryNotFoundError,
    HFValidationError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from transformers import AutoConfig, AutoTokenizer, PreTrainedTokenizerFast
from transformers.utils import quantization_config

from ..core.errors import SafetyNIAHError, first_line, install_extra
from ..core.files.stored import file_sha256

_CHECKPOINT_FILES = (".safetensors", ".bin", ".json", ".jinja", ".txt", ".model", ".py")
# transformers runs these kinds of quantized weights with kernels from the Hub. It can unpack the first ones instead.
_UNPACKERS = {"mxfp4": "Mxfp4Config", "fp8": "FineGrainedFP8Config", "metal": "MetalConfig"}
_ONLY_WITH_KERNELS = ("eetq", "fbgemm_fp8", "nvfp4")
_BUILT_IN_ROUTINES = (None, "eager", "sdpa", "grouped_mm", "batched_mm")


class ModelFiles:
    """A model's config and tokenizer, and the `revision` that identifies it: a Hub commit, or a folder's hash.

    `source` holds the keywords with which `from_pretrained` loads the weights of that same revision.
    """

    def __init__(self, name: str, *, trust_remote_code: bool = False, revision: str | None = None) -> None:
        self.name = name
        with self._in_one_line():
            if Path(name).is_dir():
                self.revision, commit = _folder_hash(Path(name)), None
            else:
                self.revision = commit = Path(hf_hub_download(name, "config.json", revision=revision)).parent.name
            self.source: dict[str, Any] = {"revision": commit, "trust_remote_code": trust_remote_code}
            self.config: Any = AutoConfig.from_pretrained(name, **self.source)
            self.tokenizer: Any = AutoTokenizer.from_pretrained(name, **self.source)
            if not hasattr(self.tokenizer, "backend_tokenizer"):  # Mistral's own class, which ignores the chat template
                self.tokenizer = PreTrainedTokenizerFast.from_pretrained(name, **self.source)
            if not self.tokenizer.chat_template and (file := self.file("chat_template.json")):  # a processor's
                self.tokenizer.chat_template = json.loads(file.read_bytes())["chat_template"]
            if not trust_remote_code:
                self._choose_built_in_code()

    @property
    def is_classifier(self) -> bool:
        """Whether the model is a sequence classifier, rather than one that writes text."""
        return any(name.endswith("ForSequenceClassification") for name in self.config.architectures or [])

    def file(self, name: str) -> Path | None:
        """Returns the local path of one of the model's files, fetched if need be, or None if it has no such file."""
        if Path(self.name).is_dir():
            path = Path(self.name, name)
            return path if path.is_file() else None
        try:
            return Path(hf_hub_download(self.name, name, revision=self.revision))
        except EntryNotFoundError:
            return None

    def window(self, asked: int | None, documented: int | None, unused_positions: int = 0) -> int:
        """Returns the most tokens that the guard may read.

        The user may have `asked` for anything up to the config's limit. Otherwise it is the lower of that limit and the
        one that the publisher has `documented`.
        """
        positions: int | None = getattr(self.config.get_text_config(), "max_position_embeddings", None)
        if positions is None or positions < 1:
            if not (stated := asked or documented):
                raise SafetyNIAHError(f"The config of {self.name} does not state its window; give it with --window.")
            return stated
        limit = positions - unused_positions
        if asked is not None and asked > limit:
            raise SafetyNIAHError(f"{self.name} has only {limit} positions; give a --window of at most that.")
        return asked or min(limit, documented or limit)

    def attention_notes(self) -> dict[str, str]:
        """Returns a note for `check` if some layers see only nearby tokens, and nothing otherwise."""
        config = self.config.get_text_config()
        span = getattr(config, "sliding_window", None) or getattr(config, "attention_chunk_size", None)
        kinds = getattr(config, "layer_types", None) or ["sliding_attention"] * config.num_hidden_layers
        local = sum(kind in ("sliding_attention", "chunked_attention") for kind in kinds)
        return {"Attention": f"{local} of {len(kinds)} layers see only {span:,} tokens"} if span and local else {}

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Surrounds loading the weights: any failure takes one line, and no kernel comes from the Hub untrusted."""
        with self._in_one_line():
            if self.source["trust_remote_code"]:
                yield
                return
            if self._quantization in _ONLY_WITH_KERNELS:
                self._refuse_kernel()
            # The variable turns off the kernels that a model can do without. transformers has no switch for the rest.
            with (
                patch.dict(os.environ, USE_HUB_KERNELS="NO"),
                patch("transformers.integrations.hub_kernels.get_kernel_hub", self._refuse_kernel, create=True),
            ):
                yield

    @property
    def _quantization(self) -> str | None:
        """The name of the method by which the weights are quantized, if they are."""
        for config in (self.config, self.config.get_text_config()):
            if settings := getattr(config, "quantization_config", None):
                return str(settings.get("quant_method"))
        return None

    def _choose_built_in_code(self) -> None:
        """Adds to `source` what makes transformers use its own code, where the config would send it to the Hub."""
        if unpacker := _UNPACKERS.get(self._quantization or ""):
            self.source["quantization_config"] = getattr(quantization_config, unpacker)(dequantize=True)
        for setting in ("attn_implementation", "experts_implementation"):
            configs = (self.config, self.config.get_text_config())
            if any(getattr(config, f"_{setting}", None) not in _BUILT_IN_ROUTINES for config in configs):
                self.source[setting] = None
                setattr(self.config, f"_{setting}", None)

    def _refuse_kernel(self, *_: object, **__: object) -> None:
        raise SafetyNIAHError(
            f"{self.name} runs only with a kernel that transformers would fetch from the Hub; "
            "add --trust-remote-code to allow that, or use a checkpoint that is not quantized."
        )

    @contextmanager
    def _in_one_line(self) -> Iterator[None]:
        """Turns a failure to load any of the model's files into a one-line error."""
        try:
            yield
        except (SafetyNIAHError, MemoryError):
            raise
        except Exception as error:  # a damaged file fails in many ways, and tokenizers raises a plain Exception
            if isinstance(error, RuntimeError) and "memory" in str(error):
                raise  # the caller knows which memory it is
            if "trust_remote_code" in str(error):
                raise SafetyNIAHError(
                    f"{self.name} needs code from its own repo to load; read that code, then add --trust-remote-code."
                ) from error
            reason = (
                "it is neither a folder nor a Hub id" if isinstance(error, HFValidationError) else first_line(error)
            )
            raise SafetyNIAHError(f"Cannot load the guard '{self.name}' ({reason}); {self._remedy(error)}") from error

    def _remedy(self, error: Exception) -> str:
        """Words what to do about a failure to load. Only a repo that the Hub withholds calls for a login."""
        if isinstance(error, ImportError) or re.search("sentencepiece|protobuf|tiktoken", str(error), re.IGNORECASE):
            return f"install the library that it needs. For those of the listed guards, {install_extra('eval')}"
        if isinstance(error, RevisionNotFoundError):
            return "correct --revision."
        if isinstance(error, HFValidationError | RepositoryNotFoundError | LocalEntryNotFoundError):
            return "give a checkpoint folder, a Hub id or a spec file, and run `hf auth login` first if it is gated."
        return "check that its files are whole and belong together, and that your transformers knows its architecture."


def _folder_hash(folder: Path) -> str:
    """Hashes the names and contents of a checkpoint's files."""
    files = sorted(path for path in folder.iterdir() if path.suffix in _CHECKPOINT_FILES and path.is_file())
    listing = "".join(f"{file_sha256(path)} {path.name}\n" for path in files)
    return f"sha256:{hashlib.sha256(listing.encode()).hexdigest()}"
