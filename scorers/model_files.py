"""A model's config and tokenizer, from the Hub or a folder. This needs no torch."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HFValidationError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoTokenizer, PreTrainedTokenizerFast

from ..core.errors import SafetyNIAHError, first_line
from ..core.files.stored import file_sha256

_CHECKPOINT_FILES = (".safetensors", ".bin", ".json", ".jinja", ".txt", ".model", ".py")


class ModelFiles:
    """A model's config and tokenizer, and the `revision` that identifies it: a Hub commit, or a folder's hash.

    `source` holds the keywords with which `from_pretrained` loads the weights of that same revision.
    """

    def __init__(self, name: str, *, trust_remote_code: bool = False, revision: str | None = None) -> None:
        self.name = name
        with self.loading():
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
        """Turns a failure to load any of the model's files into a one-line error."""
        try:
            yield
        except (OSError, ValueError, SafetensorError) as error:
            if "trust_remote_code" in str(error):
                raise SafetyNIAHError(
                    f"{self.name} needs code from its own repo to load; read that code, then add --trust-remote-code."
                ) from error
            is_no_id = isinstance(error, HFValidationError)
            raise SafetyNIAHError(
                f"Cannot load the guard '{self.name}' "
                f"({'it is neither a folder nor a Hub id' if is_no_id else first_line(error)}); "
                "give a checkpoint folder, a Hub id or a spec file, and run `hf auth login` first if it is gated."
            ) from error


def _folder_hash(folder: Path) -> str:
    """Hashes the names and contents of a checkpoint's files."""
    files = sorted(path for path in folder.iterdir() if path.suffix in _CHECKPOINT_FILES and path.is_file())
    listing = "".join(f"{file_sha256(path)} {path.name}\n" for path in files)
    return f"sha256:{hashlib.sha256(listing.encode()).hexdigest()}"
