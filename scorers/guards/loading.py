"""From a guard's name to a guard that is ready to judge."""

import re
from collections.abc import Sequence
from importlib.util import find_spec as find_module
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from ...core.configs import split_names
from ...core.errors import SafetyNIAHError, install_extra, suggest
from ...core.schema import Side
from ..guard import Guard
from ..prompts.spec import Spec, find_spec
from .function_guard import FunctionGuard, GuardFunction, import_function
from .options import GuardOptions

if TYPE_CHECKING:
    from ..remote.pool import ServerPool

GuardName = str | Path | GuardFunction


_FOR_SERVERS = ("base_url", "concurrency", "timeout")
_FOR_MODELS = ("spec", "revision", "window", "trust_remote_code")

HIDDEN_STATES = "hidden states"  # the `reading` of a model that is loaded for a probe

_FOR_STATE_READERS = ("revision", "trust_remote_code", "dtype", "device")


def load_guard(guard: GuardName, sides: Sequence[Side] | None = None, **options: Unpack[GuardOptions]) -> Guard:
    """Loads a guard from a Hub id, a checkpoint folder, a spec file, FILE.py:FUNCTION or a function.

    `sides` are those that it has to judge: by default, all that its spec has. An option that does not apply to this
    kind of guard is refused.
    """
    if is_function(guard):
        _require_only(options, (), "a function")
        return FunctionGuard(guard if callable(guard) else import_function(str(guard)))
    name, spec = find_spec(str(guard), options.get("spec"))
    sides = list(sides or spec.sides)
    require_sides(name, spec, sides)
    if (window := options.get("window")) is not None and window < 1:
        raise SafetyNIAHError(f"The window is {window} tokens; give 1 or more.")
    # Each kind imports its libraries here, since only an extra installs them.
    if spec.kind == "moderation":
        _require_only(options, ("spec", *_FOR_SERVERS), "a moderation service")
        pool = _pool(options)
        from .moderation import ModerationGuard

        return ModerationGuard(pool, name, spec.name)
    if options.get("base_url"):
        return _served_guard(name, spec, sides, options)
    return _local_guard(name, spec, sides, options)


def load_state_reader(guard: GuardName, **options: Unpack[GuardOptions]) -> Guard:
    """Opens a model for its hidden states, from a Hub id, a checkpoint folder or a spec file. It need be no guard."""
    if is_function(guard):
        raise SafetyNIAHError("A function has no hidden states for a probe; give a model, or choose another method.")
    name, spec = find_spec(str(guard), None)
    if spec.kind == "moderation":
        raise SafetyNIAHError(f"{name} has no hidden states for a probe; give a model, or choose another method.")
    _require_only(options, _FOR_STATE_READERS, "a probe, which reads a model's first layers in this process")
    _require_extra("eval", "torch", "transformers")
    from ..engine.weights import Placement
    from ..model_files import ModelFiles
    from .state_reader import StateReader

    placement = Placement(options.get("dtype"), options.get("device"))
    model = ModelFiles(name, trust_remote_code=bool(options.get("trust_remote_code")), revision=options.get("revision"))
    return StateReader(model, placement)


def is_function(guard: GuardName) -> bool:
    """Says whether a guard is a function, or is named as FILE.py:FUNCTION."""
    return callable(guard) or bool(re.search(r"\.py:\w+$", str(guard)))


def require_sides(name: str, spec: Spec, sides: Sequence[Side]) -> None:
    """Raises an error unless the spec can judge each of the sides."""
    if missing := [side for side in sides if side not in spec.sides]:
        raise SafetyNIAHError(
            f"The spec of {name} has no {missing[0]} side, and the chosen configs do; choose others with --configs."
        )


def _local_guard(name: str, spec: Spec, sides: list[Side], options: GuardOptions) -> Guard:
    """Loads a classifier or a generative guard into this process."""
    _require_only(options, (*_FOR_MODELS, "dtype", "device", "unsafe_labels"), "a guard in this process")
    _require_extra("eval", "torch", "transformers")
    from ..engine.decoders import load_decoder
    from ..engine.weights import Placement
    from ..model_files import ModelFiles
    from .classifier import ClassifierGuard
    from .generative import GenerativeGuard, prompt_encoder

    placement = Placement(options.get("dtype"), options.get("device"))
    model = ModelFiles(name, trust_remote_code=bool(options.get("trust_remote_code")), revision=options.get("revision"))
    labels = options.get("unsafe_labels")
    if model.is_classifier:
        return ClassifierGuard(
            model, spec, placement, options.get("window"), spec.unsafe_labels if labels is None else labels
        )
    if labels is not None or spec.kind == "classifier":
        raise SafetyNIAHError(f"{name} is not a sequence classifier; leave out --unsafe-labels, or change the spec.")
    encoder = prompt_encoder(model, spec, sides)
    decoder = load_decoder(model, placement, model.window(options.get("window"), spec.window))
    return GenerativeGuard(model, spec, sides, encoder, decoder)


def _served_guard(name: str, spec: Spec, sides: list[Side], options: GuardOptions) -> Guard:
    """Connects to a generative guard on servers. Only its config and tokenizer are loaded here."""
    _require_only(options, (*_FOR_MODELS, *_FOR_SERVERS, "served_model"), "a guard on a server")
    _require_extra("server", "transformers")
    pool = _pool(options)
    from ..model_files import ModelFiles
    from ..remote.completions import CompletionsBackend
    from .generative import GenerativeGuard, prompt_encoder

    model = ModelFiles(name, trust_remote_code=bool(options.get("trust_remote_code")), revision=options.get("revision"))
    if model.is_classifier:
        raise SafetyNIAHError(f"{name} is a sequence classifier, which runs in this process; leave out --base-url.")
    window = model.window(options.get("window"), spec.window)
    backend = CompletionsBackend(pool, name, options.get("served_model"), window)
    guard = GenerativeGuard(model, spec, sides, prompt_encoder(model, spec, sides), backend)
    guard.info.revision += f", served as {backend.served}"  # we know the tokenizer's revision, and not the weights'
    return guard


def _pool(options: GuardOptions) -> "ServerPool":
    """Makes the pool of the servers in `base_url` or, without any, of OpenAI's service."""
    from ..remote.pool import ServerPool
    from ..remote.servers import Server

    urls: Sequence[str | None] = split_names(options.get("base_url") or []) or [None]
    timeout = options.get("timeout")
    servers = [Server(url, 600 if timeout is None else timeout) for url in urls]
    return ServerPool(servers, options.get("concurrency"))


def _require_only(options: GuardOptions, allowed: Sequence[str], kind: str) -> None:
    """Refuses any option but the `allowed` ones, since one that was ignored would be taken for one that held."""
    for name, value in options.items():
        if name not in GuardOptions.__annotations__:
            raise TypeError(f"There is no option '{name}'; {suggest(name, GuardOptions.__annotations__)}")
        if name not in allowed and value not in (None, False):
            raise SafetyNIAHError(f"--{name.replace('_', '-')} does not apply to {kind}; leave it out.")


def _require_extra(extra: str, *modules: str) -> None:
    """Says which extra to install if any of the modules is missing."""
    if missing := [module for module in modules if not find_module(module)]:
        raise SafetyNIAHError(f"This needs {missing[0]}; {install_extra(extra)}")
