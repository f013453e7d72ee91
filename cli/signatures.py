"""Reading a function's parameters and their descriptions from its source.

Each option is declared once, as a parameter of a Python function. Importing those functions takes a second or more, so
the command line reads their source instead, and `--help` stays instant.
"""

import ast
import re
from pathlib import Path
from typing import NamedTuple

REQUIRED = object()  # stands for the default of a parameter that has none

_PACKAGE = Path(__file__).parents[1]
_GUARD_OPTIONS = ".scorers.guards.options", "GuardOptions"


class Parameter(NamedTuple):
    """One parameter of a function, or one guard option."""

    name: str
    types: set[str]  # the members of its annotation, as written: {"int", "None"} for `int | None`
    default: object
    description: str


class Signature(NamedTuple):
    """What a function's source says of how to call it."""

    summary: str  # the docstring's first line
    parameters: list[Parameter]
    takes_guard_options: bool


def read_signature(module: str, name: str) -> Signature:
    """Reads a function from a module that is named relative to the package, such as `.builder.build`."""
    function = _definition(module, name)
    assert isinstance(function, ast.FunctionDef)
    arguments, descriptions = function.args, _descriptions(function)
    without_default = [None] * (len(arguments.args) - len(arguments.defaults))
    defaults = [*without_default, *arguments.defaults, *arguments.kw_defaults]
    parameters = []
    for argument, default in zip([*arguments.args, *arguments.kwonlyargs], defaults, strict=True):
        value = REQUIRED if default is None else ast.literal_eval(default)
        parameters.append(
            Parameter(argument.arg, _types(argument.annotation), value, descriptions.get(argument.arg, ""))
        )
    summary = (ast.get_docstring(function) or "").partition("\n")[0]
    return Signature(summary, parameters, takes_guard_options=arguments.kwarg is not None)


def read_guard_options() -> list[Parameter]:
    """Reads the options that every command with a guard shares."""
    options = _definition(*_GUARD_OPTIONS)
    descriptions = _descriptions(options)
    types = {
        ast.unparse(line.target): _types(line.annotation) for line in options.body if isinstance(line, ast.AnnAssign)
    }
    return [Parameter(name, types[name], None, descriptions[name]) for name in types]


def _definition(module: str, name: str) -> ast.FunctionDef | ast.ClassDef:
    source = _PACKAGE.joinpath(*module.split(".")).with_suffix(".py").read_bytes()
    definitions = (node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef | ast.ClassDef))
    return next(definition for definition in definitions if definition.name == name)


def _types(annotation: ast.expr | None) -> set[str]:
    return set(ast.unparse(annotation).split(" | ")) if annotation else set()


def _descriptions(definition: ast.FunctionDef | ast.ClassDef) -> dict[str, str]:
    """Reads the `Args:` section. An entry goes on for as long as its lines are indented further."""
    section = (ast.get_docstring(definition) or "").partition("Args:")[2]
    entries = re.findall(r"^ {4}(\w+): (.*(?:\n {5,}.*)*)", section, re.MULTILINE)
    return {name: " ".join(description.split()) for name, description in entries}
