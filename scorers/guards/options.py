"""The options that say how to load a guard, which every command that takes a guard shares."""

import inspect
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypedDict, TypeVar

Function = TypeVar("Function", bound=Callable[..., object])


class GuardOptions(TypedDict, total=False):
    """How to load a guard. None is the same as leaving an option out.

    Args:
        spec: A shipped spec's name or a spec file, for a model that no spec lists.
        revision: The branch, tag or commit of a model on the Hub. By default, main.
        window: The most tokens that the guard reads; a longer row overflows. By default, the model's own limit.
        dtype: float32, bfloat16 or float16. By default, bfloat16 if the hardware is fast at it, and else float32.
        device: cpu or cuda. By default, cuda if there is one.
        unsafe_labels: A classifier's labels that mean unsafe, where their names do not tell.
        trust_remote_code: Run the code in the model's repo, and any kernels from the Hub that its weights call for.
        base_url: The addresses of OpenAI-compatible servers that run the guard.
        served_model: The server's name for the guard, if it serves several models.
        concurrency: Requests at once to each server. By default 8, and one for long rows on llama.cpp.
        timeout: Seconds for one request to a server, to the end of its reply. By default, 600.
    """

    spec: str | Path | None
    revision: str | None
    window: int | None
    dtype: str | None
    device: str | None
    unsafe_labels: Sequence[str] | None
    trust_remote_code: bool | None
    base_url: str | Sequence[str] | None
    served_model: str | None
    concurrency: int | None
    timeout: float | None


def lists_guard_options(function: Function) -> Function:
    """Makes `help(function)` show each guard option, with its description, in place of `**guard_options`.

    The function's docstring has to end with its `Args:` section.
    """
    signature = inspect.signature(function)
    named = [parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD]
    options = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in GuardOptions.__annotations__.items()
    ]
    function.__signature__ = signature.replace(parameters=named + options)  # type: ignore[attr-defined]
    descriptions = inspect.cleandoc(GuardOptions.__doc__ or "").partition("Args:")[2]
    function.__doc__ = inspect.cleandoc(function.__doc__ or "") + descriptions
    return function
