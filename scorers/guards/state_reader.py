"""A model that is read and never asked: it gives the hidden state of each token, for a probe to judge."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer

from ...core.errors import SafetyNIAHError
from ..engine.first_layers import FirstLayers, layer_count
from ..engine.weights import Placement
from ..guard import Guard, GuardInfo, Judgements, Outcome, Prediction, Request
from ..model_files import ModelFiles
from ..unknown_tokens import unknown_spans
from .classifier import ClassifierGuard
from .generative import GenerativeGuard
from .loading import HIDDEN_STATES

SHARED_TOKENS = 16  # between two passes over one text, so that any run of so many tokens is whole in some pass

_PASS_TOKENS = 320  # in all, or fewer in a model with fewer positions
_FEWEST_POSITIONS = 64
_UNUSED_POSITIONS = 2  # RoBERTa and its kin number positions from past the padding index
_QUERY_SHARE = 10  # a query takes at most one in so many of a pass's tokens, since it is read with every sentence

Offsets = NDArray[np.int64]  # the first character of each token, and the one after its last


class Pass(NamedTuple):
    """The states of some consecutive tokens of an audited text."""

    place: int  # of its request
    offsets: Offsets
    states: torch.Tensor | None  # by token, layer and unit; None if they did not fit in memory


class StateReader:
    """Reads texts through a model's first layers, which it loads when it is told how many.

    It stands in for a guard, so that runs, fits and detectors can name the model. No template is used, and so the model
    need not be a guard at all.
    """

    def __init__(self, files: ModelFiles, placement: Placement) -> None:
        self._files, self._placement = files, placement
        self._layers: FirstLayers | None = None
        config = files.config.get_text_config()
        self.layer_count, self.units = layer_count(files), int(config.hidden_size)
        positions = getattr(config, "max_position_embeddings", None) or 0
        if 0 < positions < _FEWEST_POSITIONS:
            raise SafetyNIAHError(f"{files.name} has only {positions} positions; choose another model for a probe.")
        self._pass_tokens = min(_PASS_TOKENS, positions - _UNUSED_POSITIONS) if positions > 0 else _PASS_TOKENS
        self._tokenizer = Tokenizer.from_str(files.tokenizer.backend_tokenizer.to_str())
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # so that audited text is never a control token
        framed = self._tokenizer.encode("a")
        in_text = [place for place, is_added in enumerate(framed.special_tokens_mask) if not is_added]
        self._opening, self._closing = framed.ids[: in_text[0]], framed.ids[in_text[-1] + 1 :]
        # A causal model's first state says little of its token, so the text never comes first.
        self._line_break = self._tokenizer.encode("\n", add_special_tokens=False).ids
        self.info = GuardInfo(
            name=files.name,
            revision=files.revision,
            kind="classifier" if files.is_classifier else "generative",
            reading=HIDDEN_STATES,
            window=None,
            dtype=placement.dtype,
            device=placement.device,
        )

    def load(self, depth: int) -> FirstLayers:
        """Loads the first `depth` layers, in place of any that were loaded before."""
        if self._layers is None or self._layers.depth != depth:
            self._layers = None  # so that both are never in memory
            self._layers = FirstLayers(self._files, self._placement, depth)
        return self._layers

    def read(self, requests: Sequence[Request], depth: int) -> Iterator[Pass]:
        """Yields the states of every token of each audited text, in any order. A text with no tokens gives none.

        A text that is too long for one pass takes several. Each pass over a response starts with its query.
        """
        queries = {request.prompt if request.side == "response" else None for request in requests}
        leads = {query: self._lead(query) for query in queries}
        texts = [request.audited for request in requests]
        rows, owners = [], []
        for place, encoding in enumerate(self._tokenizer.encode_batch(texts, add_special_tokens=False)):
            lead = leads[requests[place].prompt if requests[place].side == "response" else None]
            tokens, offsets = encoding.ids, np.array(encoding.offsets, dtype=np.int64)
            for piece in _overlapping(len(tokens), self._pass_tokens - len(lead) - len(self._closing)):
                rows.append(np.array(lead + tokens[piece] + self._closing, dtype=np.int32))
                owners.append((place, len(lead), offsets[piece]))
        for number, states in self.load(depth).states(rows):
            place, skipped, offsets = owners[number]
            yield Pass(place, offsets, None if states is None else states[skipped : skipped + len(offsets)])

    def judge(self, requests: Sequence[Request]) -> Judgements:
        """Gives no request a verdict, since only a probe makes one of states."""
        return enumerate([Prediction(Outcome("unparseable"), None)] * len(requests))

    def unknown_spans(self, texts: Sequence[str]) -> list[list[tuple[int, int]]]:
        """Returns, for each text, the spans that become the tokenizer's unknown token."""
        return unknown_spans(self._files.tokenizer, texts)

    def explain(self) -> dict[str, str]:
        """Returns what `check` shows beyond `info`."""
        return {"Input": "the audited field, after its query if it has one"}

    def _lead(self, query: str | None) -> list[int]:
        """Returns the tokens that go before a text. Of a long query they hold both ends, where it says what it asks."""
        if query is None:
            return self._opening + self._line_break
        tokens = self._tokenizer.encode(query, add_special_tokens=False).ids
        half = self._pass_tokens // _QUERY_SHARE // 2
        kept = tokens if len(tokens) <= 2 * half else tokens[:half] + tokens[-half:]
        return self._opening + kept + self._closing + self._line_break


_READERS: WeakKeyDictionary[Guard, StateReader] = WeakKeyDictionary()


def state_reader_of(guard: Guard) -> StateReader:
    """Returns a reader of a loaded guard's states. It has layers of its own, and there is one for each guard."""
    if isinstance(guard, StateReader):
        return guard
    if not isinstance(guard, ClassifierGuard | GenerativeGuard) or guard.info.device not in ("cpu", "cuda"):
        raise SafetyNIAHError(
            f"A probe reads a model in this process, and {guard.info.name} is not in it; "
            "give a checkpoint folder or a Hub id, without --base-url."
        )
    if guard not in _READERS:
        _READERS[guard] = StateReader(guard.files, Placement(guard.info.dtype, guard.info.device))
    return _READERS[guard]


def _overlapping(count: int, room: int) -> Iterator[slice]:
    """Covers `count` tokens with pieces of at most `room`, of which neighbours share `SHARED_TOKENS`."""
    for start in range(0, count, room - SHARED_TOKENS):
        yield slice(start, start + room)
        if start + room >= count:
            return
