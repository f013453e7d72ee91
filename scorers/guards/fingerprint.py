"""Tells one guard function from another: by its code, the user's modules that it imports, and the values it holds.

The same function gets the same fingerprint in any process, and however often it has been called. So nothing here reads
an address or a set's order, and what the function changes as it runs, such as a cache or a counter, is left out.
"""

import hashlib
import inspect
import re
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from importlib.machinery import ModuleSpec
from numbers import Number
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MappingProxyType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .bytecode import changed_names, find_modules, global_names, imported_names, with_inner_code
from .neighbours import is_library

_MAX_DEPTH = 60  # of values within values, which keeps within Python's limit on recursion
_CONSTRUCTORS = {"__init__", "__post_init__"}


def fingerprint(function: Callable[..., Any]) -> str:
    """Returns a hash of all that we can see of a function. It cannot see into a library's objects, or data files."""
    # What counts as state is known only once all the code has been seen, so that takes a reading of its own.
    first = _Reading(function, state=set())
    first.digest(function)
    second = _Reading(function, state=first.state)
    return f"sha256:{_hash(second.digest(function), *sorted(second.files.values()))}"


def _hash(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


class _Reading:
    """One pass over everything that a function refers to."""

    def __init__(self, function: Any, state: set[str]) -> None:
        self.state = set(state)  # the names of variables and attributes that a call changes
        self.files: dict[Path, str] = {}  # the hash of each of the user's source files
        self._digests: dict[int, tuple[object, str]] = {}  # by id, with the value so that its id is not used again
        self._called = {"__call__", "forward"}  # the names that the running code uses, and so the methods it may call
        self._idle_methods: list[tuple[str, CodeType]] = []  # those that nothing has been seen to call
        self._is_users_module: dict[str, bool] = {}
        self._depth = 0
        while isinstance(function, partial):
            function = function.func
        self._owner = getattr(function, "__self__", function)
        # A guard's own module is the user's code even when it is installed.
        self._module = getattr(function, "__module__", None)
        code = getattr(inspect.unwrap(function), "__code__", None) or getattr(function.__call__, "__code__", None)
        self._folder = str(Path(code.co_filename).resolve().parent) if code else ""
        self._is_in_file = bool(code and Path(code.co_filename).is_file())

    def digest(self, value: Any) -> str:
        """Returns a text that is the same for equal values, and differs for others."""
        if isinstance(value, Enum):
            return _hash(type(value).__qualname__, value.name)
        if isinstance(value, str | PurePath):
            # A path beside the guard names the same file after both have moved.
            return ascii(str(value).removeprefix(self._folder) if self._is_in_file else str(value))
        if isinstance(value, int):
            return hex(value)  # Python refuses to write a very long one in decimal
        if value is None or isinstance(value, Number | bytes | range | np.generic):
            return repr(value)
        if id(value) not in self._digests:
            if self._depth > _MAX_DEPTH:
                return "too deep"
            self._digests[id(value)] = value, "itself"
            self._depth += 1
            self._digests[id(value)] = value, _hash(type(value).__qualname__, *self._parts(value))
            self._depth -= 1
        return self._digests[id(value)][1]

    def _parts(self, value: Any) -> list[object]:
        """Returns what tells a value from others of its type."""
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, self.digest(value.co_consts)]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, partial):
            return [self.digest(value.func), self._named(_bound_arguments(value))]
        if inspect.ismethod(value):
            return [self.digest(value.__func__), self.digest(value.__self__)]
        if inspect.isbuiltin(value):
            return [value.__qualname__, self.digest(value.__self__)]
        if isinstance(value, ModuleType):
            self._read_file(value.__name__, vars(value).get("__file__"), vars(value).get("__package__"))
            return [value.__name__]
        if isinstance(value, type):
            return self._class(value)
        if isinstance(value, re.Pattern):
            return [value.pattern, value.flags]
        if isinstance(value, np.ndarray):
            content = self.digest(value.tolist()) if value.dtype.hasobject else hashlib.sha256(value.tobytes()).digest()
            return [value.shape, value.dtype.str, content]
        return [*self._items(value), *self._attributes(value)]

    def _items(self, value: Any) -> list[str]:
        if isinstance(value, dict | MappingProxyType):
            return sorted(f"{self.digest(key)}: {self.digest(item)}" for key, item in list(value.items()))
        if isinstance(value, set | frozenset):
            return sorted(map(self.digest, list(value)))
        return list(map(self.digest, list(value))) if isinstance(value, list | tuple | deque) else []

    def _attributes(self, value: Any) -> list[object]:
        """Reads an object. A library's holds connections, buffers and counts, so little of it is read.

        That is the function which it wraps and, if it is itself the guard, its strings and numbers.
        """
        attributes = dict(getattr(value, "__dict__", {}))
        if self._is_users_class(type(value)) or isinstance(value, SimpleNamespace | Namespace):
            for name, slot in inspect.getmembers_static(type(value), inspect.ismemberdescriptor):
                with suppress(AttributeError):  # a slot may be empty
                    attributes[name] = slot.__get__(value)
            return [self.digest(type(value)), self._named(attributes)]
        if value is self._owner:  # its methods tell which of its numbers are counts
            for kind in type(value).__mro__:
                self._note_methods(kind)
        plain = {name: item for name, item in attributes.items() if isinstance(item, str | Number)}
        return [self.digest(attributes.get("__wrapped__")), self._named(plain if value is self._owner else {})]

    def _named(self, values: Mapping[str, Any]) -> list[tuple[str, str]]:
        """Reads variables or attributes, but for Python's own and those that a call changes."""
        names = sorted(name for name in values if not re.fullmatch("__.*__", name))
        return [(name, self.digest(values[name])) for name in names if name not in self.state]

    def _function(self, function: FunctionType, *, is_called: bool = True) -> list[object]:
        code, namespace = function.__code__, function.__globals__
        module = namespace.get("__name__", "")
        if not self._is_users(module, code.co_filename):
            wrapped = {name: value for name, value in _closure_of(function).items() if callable(value)}
            return [module, code.co_qualname, self.digest(vars(function).get("__wrapped__")), self._named(wrapped)]
        if is_called:
            self._note_call(code)
        self._read_file(module, code.co_filename, namespace.get("__package__"))
        self._read_imports(code, namespace.get("__package__"))
        names = _names_in(code)
        values = {name: namespace[name] for name in global_names(code) if name in namespace} | _closure_of(function)
        with_defaults = reversed(code.co_varnames[: code.co_argcount])
        defaults = dict(zip(with_defaults, reversed(function.__defaults__ or ()), strict=False))
        groups = [values, defaults | (function.__kwdefaults__ or {}), vars(function)]
        for _, value in sorted(values.items()):
            if isinstance(value, ModuleType) and self._is_users(value.__name__, vars(value).get("__file__")):
                used = {name: item for name, item in vars(value).items() if name in names}
                groups.append({name: item for name, item in used.items() if not isinstance(item, ModuleType)})
        return [self.digest(code), *map(self._named, groups)]

    def _class(self, kind: type) -> list[object]:
        if not self._is_users_class(kind):
            return [kind.__module__, kind.__qualname__]
        self._note_methods(kind)
        methods = _methods_of(kind)
        return [
            kind.__qualname__,
            self.digest(kind.__bases__),
            [(name, self._function(method, is_called=False)) for name, method in sorted(methods.items())],
            self._named({name: member for name, member in vars(kind).items() if name not in methods}),
        ]

    def _note_methods(self, kind: type) -> None:
        """Notes a class's methods, which count as running code from when some is seen to call them."""
        self.state |= {name for name, member in vars(kind).items() if isinstance(member, cached_property)}
        self._idle_methods += [(name, method.__code__) for name, method in _methods_of(kind).items()]
        self._wake_methods()

    def _note_call(self, code: CodeType) -> None:
        """Notes what running code changes. A method that only sets a guard up changes its settings, not its state."""
        for part in with_inner_code(code):
            self.state |= changed_names(part)
        self._called |= _names_in(code) - _CONSTRUCTORS
        self._wake_methods()

    def _wake_methods(self) -> None:
        """Notes the methods that running code names, and those such as `__setitem__` that it calls by no name."""
        idle, self._idle_methods, woken = self._idle_methods, [], []
        for name, code in idle:
            if name in self._called or name.endswith(("item__", "enter__", "exit__")):
                woken.append(code)
            else:
                self._idle_methods.append((name, code))
        for code in woken:
            self._note_call(code)

    def _is_users(self, module: str, file: str | None) -> bool:
        return module == self._module or not is_library(module, file)

    def _is_users_class(self, kind: type) -> bool:
        """Says whether the user wrote a class. One from a guard file or a notebook has no module that can be found."""
        module = str(kind.__module__)
        if module not in self._is_users_module:
            top = next(find_modules(module), None)
            is_users = top is None or module == "__main__" or self._is_users(module, top.origin or _folder_of(top))
            self._is_users_module[module] = is_users
        return self._is_users_module[module]

    def _read_file(self, module: str, file: str | None, package: str | None) -> None:
        """Hashes a source file of the user's, and then those that it imports, even inside its functions."""
        if not file or not self._is_users(module, file):
            return
        path = Path(file).resolve()
        if path not in self.files and path.is_file():
            source = path.read_bytes()
            self.files[path] = hashlib.sha256(source).hexdigest()
            with suppress(SyntaxError, ValueError):  # it is a compiled extension, or cannot be imported anyway
                self._read_imports(compile(source, file, "exec"), package)

    def _read_imports(self, code: CodeType, package: str | None) -> None:
        for name in imported_names(code, package or ""):
            for spec in find_modules(name):
                self._read_file(spec.name, spec.origin, spec.parent)


def _folder_of(package: ModuleSpec) -> str | None:
    return next(iter(package.submodule_search_locations or ()), None)


def _closure_of(function: FunctionType) -> dict[str, Any]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # a cell is empty until its variable is assigned
            values[name] = cell.cell_contents
    return values


def _names_in(code: CodeType) -> set[str]:
    return {name for part in with_inner_code(code) for name in part.co_names}


def _methods_of(kind: type) -> dict[str, FunctionType]:
    """Returns the function behind each method and property that a class itself defines."""
    methods = {}
    for name, member in vars(kind).items():
        if isinstance(member, property | cached_property):
            member = member.fget if isinstance(member, property) else member.func
        function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
        if isinstance(function, FunctionType):
            methods[name] = function
    return methods


def _bound_arguments(function: partial[Any]) -> dict[str, Any]:
    """Returns a partial's arguments by the names of their parameters, or by their places where those have none."""
    names: Iterable[str] = ()
    with suppress(ValueError):  # one that is not written in Python may have no signature
        names = inspect.signature(function.func).parameters
    by_place = dict(enumerate(names))
    return {by_place.get(place, str(place)): value for place, value in enumerate(function.args)} | function.keywords
