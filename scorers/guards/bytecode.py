"""Reads what compiled Python imports and what it changes, without running it. A notebook's code has no file to read."""

import dis
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from pkgutil import get_importer
from types import CodeType

_CHANGING_METHODS = {
    *("add", "append", "appendleft", "extend", "insert", "setdefault", "subtract", "update"),
    *("clear", "discard", "move_to_end", "pop", "popitem", "popleft", "remove"),
}
_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST", "LOAD_ATTR", "LOAD_METHOD")


def with_inner_code(code: CodeType) -> Iterator[CodeType]:
    """Yields the code, then that of every function, class and comprehension within it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from with_inner_code(constant)


def global_names(code: CodeType) -> set[str]:
    """Returns the global variables that the code reads."""
    steps = (step for part in with_inner_code(code) for step in dis.get_instructions(part))
    return {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


def changed_names(code: CodeType) -> set[str]:
    """Returns the variables and attributes that outlast a call of the code, and that it assigns to or fills.

    These are `calls` in `calls += 1`, and `cache` in `self.cache[text] = score` or `cache.update(scores)`.
    """
    locals_ = {*code.co_varnames, *code.co_cellvars}
    parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    stands_for: dict[str, str | None] = {name: name for name in parameters}  # what each local variable refers to
    # Every step of `self.cache[text]` starts at the same place in the source, which ties a change to its subject.
    subject_at: dict[object, str | None] = {}
    changed: set[str | None] = set()
    just_loaded = None
    for step in dis.get_instructions(code):
        place = step.positions and (step.positions.lineno, step.positions.col_offset)
        name = step.argval[0] if isinstance(step.argval, tuple) and "FAST" in step.opname else step.argval
        is_attribute = step.opname.endswith(("_ATTR", "_METHOD"))
        if step.opname in ("STORE_SUBSCR", "DELETE_SUBSCR") or (is_attribute and name in _CHANGING_METHODS):
            changed.add(subject_at.get(place))
        elif step.opname.startswith(("STORE_FAST", "STORE_DEREF")) and name in locals_:
            stands_for[name] = just_loaded or stands_for.get(name)
        elif step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR"):
            changed.add(name)
        just_loaded = None
        if step.opname.startswith(_LOADS):
            is_local = not is_attribute and name in locals_
            just_loaded = subject_at[place] = stands_for.get(name) if is_local else name
    return {name for name in changed if name}


def imported_names(code: CodeType, package: str) -> Iterator[str]:
    """Yields the full name of all that the code's import statements may load. `package` is the one that it is in."""
    for part in with_inner_code(code):
        steps = [step for step in dis.get_instructions(part) if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                parent = package.rsplit(".", level.argval - 1)[0] if level.argval else ""
                module = ".".join(filter(None, (parent, step.argval)))
                yield from (module, *(f"{module}.{member}" for member in members.argval or ()))


def find_modules(name: str) -> Iterator[ModuleSpec]:
    """Yields where `import a.b` would find `a` and then `a.b`, for as far as they exist. It runs neither."""
    top, *parts = name.split(".")
    specs = (finder.find_spec(top, None) for finder in sys.meta_path)
    spec = next(filter(None, specs), None) if top else None
    while spec:
        yield spec
        if not parts:
            return
        inner_name = f"{spec.name}.{parts.pop(0)}"
        finders = filter(None, map(get_importer, spec.submodule_search_locations or ()))
        spec = next(filter(None, (finder.find_spec(inner_name) for finder in finders)), None)
