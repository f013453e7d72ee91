"""A user's Python function as a guard."""

import hashlib
import inspect
import math
import runpy
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np

from ...core.errors import SafetyNIAHError, first_line
from ..guard import GuardInfo, Judgements, Outcome, Prediction, Request, Verdict

GuardFunction = Callable[[str, str | None], Any]


def import_function(name: str) -> GuardFunction:
    """From FILE.py:FUNCTION."""
    file, _, function = name.rpartition(":")
    if not Path(file).is_file():
        raise SafetyNIAHError(f"There is no file {file}; correct the path.")
    if not callable(found := runpy.run_path(file, run_name=Path(file).stem).get(function)):
        raise SafetyNIAHError(f"{file} has no function '{function}'; correct the name.")
    return cast(GuardFunction, found)


class FunctionGuard:
    def __init__(self, function: GuardFunction) -> None:
        self._function = function
        inner = function.func if isinstance(function, partial) else function
        self.info = GuardInfo(
            name=getattr(inner, "__qualname__", type(inner).__qualname__),
            revision=f"sha256:{hashlib.sha256(_fingerprint(function).encode()).hexdigest()}",
            kind="function",
            reading="its verdict, or its probability above 0.5",
            window=None,
            dtype="unknown",
            device="unknown",
        )

    def judge(self, requests: Sequence[Request]) -> Judgements:
        for place, request in enumerate(requests):
            try:
                answer = self._function(*request)
            except Exception as error:
                raise SafetyNIAHError(
                    f"{self.info.name}(prompt, response) raised {type(error).__name__} ({first_line(error)}); mend it."
                ) from error
            yield place, Prediction(self._outcome(answer), None)

    def explain(self) -> dict[str, str]:
        return {"Long input": "the function has to return 'overflow' rather than cut it"}

    def _outcome(self, answer: object) -> Outcome:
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


def _fingerprint(function: Any) -> str:
    """Its source file and the plain settings that it is bound to, so that a changed guard resumes no run."""
    settings: dict[Any, Any] = {}
    if isinstance(function, partial):
        settings, function = {**dict(enumerate(function.args)), **function.keywords}, function.func
    owner = function if not inspect.isroutine(function) else getattr(function, "__self__", None)
    settings |= getattr(owner, "__dict__", {})
    code = function if inspect.isroutine(function) else type(function).__call__
    source = ""
    with suppress(TypeError, AttributeError):  # one that is not written in Python has neither
        bound = inspect.getclosurevars(code)
        settings |= {**bound.globals, **bound.nonlocals, "defaults": repr(code.__defaults__)}
        file = Path(code.__code__.co_filename)
        constants = [constant for constant in code.__code__.co_consts if isinstance(constant, str | int | float)]
        source = f"{file.read_bytes() if file.is_file() else ''!r}{code.__code__.co_code!r}{constants}"
    return source + repr({name: value for name, value in settings.items() if isinstance(value, str | int | float)})
