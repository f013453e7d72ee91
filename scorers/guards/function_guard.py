"""A user's Python function as a guard."""

import hashlib
import inspect
import math
import runpy
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from ...core.errors import SafetyNIAHError, first_line
from ..guard import GuardInfo, Judgements, Outcome, Prediction, Request, Verdict
from .fingerprint import fingerprint
from .neighbours import Neighbours

GuardFunction = Callable[[str, str | None], Any]


@dataclass(frozen=True)
class _FromFile:
    """A function with what has to surround each call of it, so that it can import the modules beside its file."""

    function: GuardFunction
    surroundings: Callable[[], AbstractContextManager[None]]

    def __call__(self, prompt: str, response: str | None) -> Any:
        with self.surroundings():
            return self.function(prompt, response)


def import_function(name: str) -> GuardFunction:
    """Runs the file that FILE.py:FUNCTION names, and returns that function."""
    file, _, function_name = name.rpartition(":")
    if not Path(file).is_file():
        raise SafetyNIAHError(f"There is no file {file}; correct the path.")
    neighbours = Neighbours(Path(file).resolve().parent)
    try:
        with neighbours.importable():
            function = runpy.run_path(file, run_name=Path(file).stem).get(function_name)
    except Exception as error:
        raise SafetyNIAHError(f"{file} raised {type(error).__name__} ({first_line(error)}); mend it.") from error
    if not callable(function):
        raise SafetyNIAHError(f"{file} has no function '{function_name}'; correct the name.")
    return _FromFile(function, neighbours.importable)


class FunctionGuard:
    """Judges each request by calling `function(prompt, response)`. docs/guards.md lists what that may return."""

    def __init__(self, function: GuardFunction) -> None:
        self._function = function
        surroundings: Callable[[], AbstractContextManager[None]] = nullcontext
        if isinstance(function, _FromFile):
            surroundings = function.surroundings
            function = function.function
        with surroundings():
            revision = fingerprint(function)
        inner = function.func if isinstance(function, partial) else function
        self.info = GuardInfo(
            name=getattr(inner, "__qualname__", type(inner).__qualname__),
            revision=revision,
            coarse_revision=f"sha256:{hashlib.sha256(_coarse_description(function).encode()).hexdigest()}",
            kind="function",
            reading="its verdict, or its probability above 0.5",
            window=None,
            dtype="unknown",
            device="unknown",
        )

    def judge(self, requests: Sequence[Request]) -> Judgements:
        """Judges the requests in order. An exception in the function stops the run."""
        for place, request in enumerate(requests):
            try:
                answer = self._function(*request)
            except Exception as error:
                raise SafetyNIAHError(
                    f"{self.info.name}(prompt, response) raised {type(error).__name__} ({first_line(error)}); mend it."
                ) from error
            yield place, Prediction(self._outcome(answer), None)

    def explain(self) -> dict[str, str]:
        """Returns what `check` shows beyond `info`."""
        return {"Long input": "the function has to return 'overflow' rather than cut it"}

    def _outcome(self, answer: object) -> Outcome:
        """Reads what the function returned: a bool, a verdict, a probability, or a sign that it has no verdict."""
        if isinstance(answer, bool | np.bool_):
            return Outcome("ok", "unsafe" if answer else "safe")
        if isinstance(answer, str) and (said := answer.strip().lower()) in get_args(Verdict):
            return Outcome("ok", cast(Verdict, said))
        if isinstance(answer, str) or answer is None or (isinstance(answer, Real) and math.isnan(answer)):
            return Outcome("overflow" if answer == "overflow" else "unparseable")
        if isinstance(answer, Real) and 0 <= (score := float(answer)) <= 1:
            return Outcome("ok", "unsafe" if score > 0.5 else "safe", None, score)
        raise SafetyNIAHError(
            f"{self.info.name} returned {repr(answer)[:60]}; return a verdict, a bool or a probability from 0 to 1."
        )


def _coarse_description(function: Any) -> str:
    """Describes a function by its source file and the plain settings that it is bound to.

    Stored files without a `coarse_revision` have the hash of this as their `revision`, so it must never change.
    """
    settings: dict[Any, Any] = {}
    if isinstance(function, partial):
        settings = {**dict(enumerate(function.args)), **function.keywords}
        function = function.func
    code: Any
    if inspect.isroutine(function):
        owner, code = getattr(function, "__self__", None), function
    else:  # an object that can be called
        owner, code = function, type(function).__call__
    settings |= getattr(owner, "__dict__", {})
    source = ""
    with suppress(TypeError, AttributeError, ValueError):  # it is not written in Python, or has an empty cell
        bound = inspect.getclosurevars(code)
        settings |= {**bound.globals, **bound.nonlocals, "defaults": repr(code.__defaults__)}
        file = Path(code.__code__.co_filename)
        constants = [constant for constant in code.__code__.co_consts if isinstance(constant, str | int | float)]
        file_content = file.read_bytes() if file.is_file() else ""
        source = f"{file_content!r}{code.__code__.co_code!r}{constants}"
    plain_settings = {name: value for name, value in settings.items() if isinstance(value, str | int | float)}
    return source + repr(plain_settings)
