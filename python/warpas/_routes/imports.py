"""Acts on a module once the program has imported it, and replaces names that were imported from it."""

import sys
from collections.abc import Callable, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class _Finder(MetaPathFinder):
    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self.name, self.action = name, action
        self.is_done = self._is_searching = False

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname != self.name or self.is_done or self._is_searching:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(fullname, path, target) for each in later if hasattr(each, "find_spec"))
        # Numba-CUDA's finder asks all the others in its turn.
        self._is_searching = True
        try:
            spec = next(filter(None, specs), None)
        finally:
            self._is_searching = False
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader, self)
        return spec


class _Loader(Loader):
    def __init__(self, loader: Loader, finder: _Finder) -> None:
        self._loader, self._finder = loader, finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._loader
        if module.__spec__:
            module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._finder.action()
        # It stays in the list, which another thread may be walking.
        self._finder.is_done = True


def after_import(name: str, action: Callable[[], None]) -> None:
    """Runs `action` at the end of the import of `name`, before the importer sees the module."""
    sys.meta_path.insert(0, _Finder(name, action))


def rebind(old: type, new: type, in_module: Callable[[str], bool]) -> None:
    """Replaces `old` among the globals of the chosen modules, as if they had imported `new`."""
    for name, module in list(sys.modules.items()):
        if issubclass(type(module), ModuleType) and in_module(name):
            # `vars` would wake a module that is loaded lazily.
            names = object.__getattribute__(module, "__dict__")
            names.update({key: new for key, value in list(names.items()) if value is old})
