"""From a guard's name to a guard that is ready to judge."""

from collections.abc import Sequence
from importlib.util import find_spec

from ..core.errors import SafetyNIAHError
from ..core.schema import Side
from .guard import Guard


def load_guard(
    name: str,
    sides: Sequence[Side] = ("prompt", "response"),
    *,
    dtype: str | None = None,
    device: str | None = None,
    window: int | None = None,
    unsafe_labels: Sequence[str] | None = None,
) -> Guard:
    if not (find_spec("torch") and find_spec("transformers")):
        raise SafetyNIAHError(
            'Scoring needs torch and transformers; run `pip install ".[eval]"` in the safetyniah checkout.'
        )
    # These import torch, which only the `eval` extra installs.
    from .checkpoint import Checkpoint
    from .classifier import ClassifierGuard
    from .generative import GenerativeGuard

    checkpoint = Checkpoint(name, dtype, device, window)
    if checkpoint.is_classifier:
        return ClassifierGuard(checkpoint, unsafe_labels)
    if unsafe_labels is not None:
        raise SafetyNIAHError(f"{name} is not a sequence classifier; leave out --unsafe-labels.")
    return GenerativeGuard(checkpoint, sides)
