"""Checks that what a run says of its guard and method is something that this package could have written.

A forger can satisfy all of this. It catches an edit of one field, and it lets the leaderboard show the fields that it
has checked as they are.
"""

import re

from pydantic import ValidationError

from ..core.errors import SafetyNIAHError
from ..mitigations.fitting import FittedMethod, Heads, RoutingTable
from ..mitigations.method import Method
from ..mitigations.probe.probe import Probe
from ..mitigations.registry import parse_method
from ..mitigations.routing import Router, SharpeningRouter
from ..mitigations.sharpening import Sharpening
from ..scorers.guard import GuardInfo
from ..scorers.guards.loading import HIDDEN_STATES
from ..scorers.prompts.grammars import Grammar
from ..scorers.runs.results import PLAIN, RunIdentity
from .origin import Revision, origin_of, quoted, usual_spec

_COMMIT = re.compile(r"[0-9a-f]{40}")
_HASH = re.compile(r"sha256:[0-9a-f]{64}")
_HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)  # the Hub's oldest models have no owner
_CLASSIFIERS_READING = re.compile(r".+ of .+ above [\d.]+", re.DOTALL)
_ABLATION_STEP = re.compile(r"(?P<router>cahr-cd|cahr-ahs), (one setting|plus length|plus side|plus cascade)")


def contradiction_in(run: RunIdentity) -> str | None:
    """Words the first way in which a run's fields contradict one another, or returns None if they agree."""
    return _contradiction_in_guard(run.guard) or _contradiction_in_method(run)


def ablated_router(method: str) -> str | None:
    """Returns the router that `method` is a step of, if it is one of `ablate`'s names such as "cahr-cd, plus side"."""
    step = _ABLATION_STEP.fullmatch(method)
    return step["router"] if step else None


def _contradiction_in_guard(guard: GuardInfo) -> str | None:
    revision = Revision.of(guard)
    is_model = guard.kind in ("generative", "classifier")
    is_generative = guard.kind == "generative"
    is_asked = guard.reading != HIDDEN_STATES  # a probe's model has no prompt, window or answer
    agrees_with_kind = {
        "revision": _revision_fits_kind(guard),
        "device": _device_fits_kind(guard),
        "window": (guard.window is not None) == (is_model and is_asked),
        "spec": (guard.kind != "function" and is_asked) or guard.spec is None,
        "prompts": bool(guard.prompts) == (is_generative and is_asked) and all(guard.prompts.values()),
        "answer": bool(guard.answer) == (is_generative and guard.spec is not None),
        "reading": _reading_fits_kind(guard),
    }
    for field, agrees in agrees_with_kind.items():
        if not agrees:
            return f"its guard's `{field}` does not fit a guard of the kind {guard.kind}"
    if is_generative and bool(revision.served_as) != (guard.device == "server"):
        return "its guard's `revision` and `device` disagree on whether it was served"
    if revision.adapters and guard.device != "lm-eval":
        return "its guard has an adapter, and was not run in lm-eval"
    if is_model and not guard.is_local:
        if not _HUB_NAME.fullmatch(guard.name):
            return f"its guard has a Hub commit, and {quoted(guard.name)} is no Hub id"
        if (spec := usual_spec(guard)) and (spec.kind or "generative") != guard.kind:
            return f"{guard.name} is not of the kind {guard.kind}"
    return None


def _revision_fits_kind(guard: GuardInfo) -> bool:
    if guard.kind == "moderation":
        return True  # it is whatever the service calls its model
    revision = Revision.of(guard).base if guard.kind == "generative" else guard.revision
    return bool(_HASH.fullmatch(revision) or (guard.kind != "function" and _COMMIT.fullmatch(revision)))


def _device_fits_kind(guard: GuardInfo) -> bool:
    if guard.kind == "function":
        return guard.device == "unknown"
    if guard.kind == "moderation":
        return guard.device == "server"
    return guard.device != "unknown" and (guard.kind == "generative" or guard.device not in ("server", "lm-eval"))


def _reading_fits_kind(guard: GuardInfo) -> bool:
    if guard.reading == HIDDEN_STATES:
        return origin_of(guard) in ("hub", "folder")
    if guard.kind == "classifier":
        return bool(_CLASSIFIERS_READING.fullmatch(guard.reading))
    if not (grammar := guard.answer.get("answer")):
        return True
    try:
        return Grammar.model_validate(grammar).name == guard.reading
    except ValidationError:
        return False


def _contradiction_in_method(run: RunIdentity) -> str | None:
    name = ablated_router(run.method) or run.method
    try:
        method = parse_method(name)
    except SafetyNIAHError:
        method = None
    if method is None or method.name != name:
        return f"there is no method {quoted(run.method)}"
    origin = origin_of(run.guard)
    needs_weights = isinstance(method, Sharpening | SharpeningRouter | Probe)
    if (run.guard.reading == HIDDEN_STATES) == method.ASKS_THE_GUARD:
        return f"its guard was not loaded for the method {name}"
    if (origin == "lm-eval" and name != PLAIN) or (needs_weights and origin not in ("hub", "folder")):
        return f"its guard cannot be run with the method {name}"
    if ablated_router(run.method) or _fit_suits(method, run):
        return None
    return f"its fit is not one of the method {name}"


def _fit_suits(method: Method, run: RunIdentity) -> bool:
    """Says whether a run records what its method has to learn, and has no fit if that is nothing."""
    if not isinstance(method, FittedMethod):
        return not run.fitted
    try:
        if isinstance(method, Sharpening | SharpeningRouter):
            method.read_part(run.fitted, "heads", Heads)
        if isinstance(method, Probe):
            return method.heads_of(run.fitted).revision == run.guard.revision
        if isinstance(method, Router):
            table = method.read_part(run.fitted, "table", RoutingTable)
            in_table = {setting for by_length in table.values() for setting in by_length.values()}
            return bool(in_table) and in_table <= {setting.name for setting in method.SETTINGS}
    except SafetyNIAHError:
        return False
    return bool(run.fitted)
