"""Reading a function's parameters and their descriptions, and the methods, from their source.

Each option is declared once, as a parameter of a Python function. Importing those functions takes a second or more, so
the command line reads their source instead, and `--help` stays instant.
"""

import ast
import re
from collections.abc import Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple

REQUIRED = object()  # stands for the default of a parameter that has none

_PACKAGE = Path(__file__).parents[1]
_GUARD_OPTIONS = ".scorers.guards.options", "GuardOptions"
_METHODS = ".mitigations.registry", "METHODS"
_FOR_PYTHON_ONLY = re.compile(r" In Python, .*?\.(?= |$)")  # a sentence that means nothing on the command line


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


class MethodText(NamedTuple):
    """What the class of a method says of it."""

    form: str
    summary: str
    is_fitted: bool
    is_router: bool


def read_signature(module: str, name: str) -> Signature:
    """Reads a function from a module that is named relative to the package, such as `.builder.build`."""
    _, function = _definition(module, name)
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
    _, options = _definition(*_GUARD_OPTIONS)
    assert isinstance(options, ast.ClassDef)
    descriptions = _descriptions(options)
    types = {
        ast.unparse(line.target): _types(line.annotation) for line in options.body if isinstance(line, ast.AnnAssign)
    }
    return [Parameter(name, types[name], None, descriptions[name]) for name in types]


@cache
def read_methods() -> list[MethodText]:
    """Reads every method that `--method` can name, in the registry's order."""
    registry, listed = _definition(*_METHODS)
    assert isinstance(listed, ast.Tuple)
    methods = []
    for name in map(ast.unparse, listed.elts):
        lineage = list(_lineage(registry, name))
        names = {kind.name for _, kind in lineage}
        form, summary = _constant(*lineage[0], "FORM"), _constant(*lineage[0], "SUMMARY")
        methods.append(MethodText(form, summary, is_fitted="FittedMethod" in names, is_router="Router" in names))
    return methods


def _lineage(module: str, name: str) -> Iterator[tuple[str, ast.ClassDef]]:
    """Yields a class and then its ancestors, each with its module."""
    module, kind = _definition(module, name)
    assert isinstance(kind, ast.ClassDef)
    yield module, kind
    for base in kind.bases:
        yield from _lineage(module, ast.unparse(base))


def _constant(module: str, kind: ast.ClassDef, name: str) -> str:
    """Returns a text that a class sets, to a literal or to the name of one."""
    value: ast.AST = next(value for target, value in _assignments(kind.body) if target == name)
    if isinstance(value, ast.Name):
        _, value = _definition(module, value.id)
    assert isinstance(value, ast.Constant)
    return str(value.value)


def _definition(module: str, name: str) -> tuple[str, ast.AST]:
    """Returns the function, class or value that a name stands for, and its module. It follows imports."""
    for line in _statements(module):
        if isinstance(line, ast.FunctionDef | ast.ClassDef) and line.name == name:
            return module, line
        if isinstance(line, ast.ImportFrom) and name in (alias.name for alias in line.names):
            imported = resolve_name(f"{'.' * line.level}{line.module}", f"safetyniah{module}".rpartition(".")[0])
            return _definition(imported.removeprefix("safetyniah"), name)
    return module, dict(_assignments(_statements(module)))[name]


@cache
def _statements(module: str) -> list[ast.stmt]:
    return ast.parse(_PACKAGE.joinpath(*module.split(".")).with_suffix(".py").read_bytes()).body


def _assignments(lines: list[ast.stmt]) -> Iterator[tuple[str, ast.expr]]:
    for line in lines:
        if isinstance(line, ast.Assign):
            yield from ((ast.unparse(target), line.value) for target in line.targets)
        elif isinstance(line, ast.AnnAssign) and line.value:
            yield ast.unparse(line.target), line.value


def _types(annotation: ast.expr | None) -> set[str]:
    return set(ast.unparse(annotation).split(" | ")) if annotation else set()


def _descriptions(definition: ast.FunctionDef | ast.ClassDef) -> dict[str, str]:
    """Reads the `Args:` section. An entry goes on for as long as its lines are indented further."""
    section = (ast.get_docstring(definition) or "").partition("Args:")[2]
    entries = re.findall(r"^ {4}(\w+): (.*(?:\n {5,}.*)*)", section, re.MULTILINE)
    return {name: _FOR_PYTHON_ONLY.sub("", " ".join(description.split())) for name, description in entries}
