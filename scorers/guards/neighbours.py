"""Lets a guard file import the modules beside it, and keeps those from the rest of the process."""

import importlib
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import PathFinder
from pathlib import Path
from threading import RLock
from types import ModuleType

_IMPORTS_LOCK = RLock()  # a process has one path and one table of modules, so guard files take turns


def is_library(name: str, file: str | None) -> bool:
    """Says whether a module is Python's, ours or an installed package's, rather than code that the user edits."""
    if name.partition(".")[0] == "safetyniah" or not file or file in ("built-in", "frozen"):
        return True
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(Path(file).parts)
    return is_installed or file.startswith("<frozen") or Path(file).is_relative_to(sysconfig.get_path("stdlib"))


class Neighbours:
    """The modules in one guard file's folder, as that guard has imported them."""

    def __init__(self, folder: Path) -> None:
        importlib.invalidate_caches()
        self._folder = str(folder)
        self._names = {path.name.partition(".")[0] for path in folder.iterdir()}
        self._names = {name for name in self._names if name.isidentifier() and self._is_neighbour(name)}
        self._imported: dict[str, ModuleType] = {}

    def _is_neighbour(self, name: str) -> bool:
        """Says whether `import name` should give what is in the folder. A library that is in use keeps its name."""
        beside = PathFinder.find_spec(name, [self._folder])
        if beside is None or name in ("__main__", "safetyniah", *sys.builtin_module_names):
            return False
        if not beside.origin:  # a folder without __init__.py gives way to any module of its name
            elsewhere = PathFinder.find_spec(name)
            return not (elsewhere and elsewhere.origin)
        return name not in sys.modules or not is_library(name, getattr(sys.modules[name], "__file__", None))

    @contextmanager
    def importable(self) -> Iterator[None]:
        """Puts the folder first on the path for the block, and its modules in place of any with the same names."""
        with _IMPORTS_LOCK:
            displaced = _take_modules([name for name in self._names if name in sys.modules])
            sys.modules.update(self._imported)
            module_count = len(sys.modules)
            sys.path.insert(0, self._folder)
            # Python would take a .pyc for current after an edit in the same second that keeps the file's size.
            wrote_no_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
            try:
                yield
            finally:
                sys.dont_write_bytecode = wrote_no_bytecode
                with suppress(ValueError):  # the guard may have set a path of its own
                    sys.path.remove(self._folder)
                if len(sys.modules) != module_count:  # a search of all modules is too slow for every call
                    self._imported = _take_modules(self._names)
                for name in self._imported:
                    sys.modules.pop(name, None)
                sys.modules.update(displaced)


def _take_modules(names: Collection[str]) -> dict[str, ModuleType]:
    """Removes these modules and their sub-modules from the process's table, and returns them."""
    if not names:
        return {}
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in names}
