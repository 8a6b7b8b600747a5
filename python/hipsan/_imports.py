"""Acts when the program imports a library, so that hipsan itself never has to import one."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

Action = Callable[[ModuleType], None]


def before_import(name: str, action: Action) -> None:
    """Calls `action` with the module `name` while that is empty, just before its code runs."""
    _finder.watch(name).before.append(action)


def after_import(name: str, action: Action) -> None:
    """Calls `action` with the module `name` once its code has run, or now if it has."""
    if name in sys.modules:
        action(sys.modules[name])
    else:
        _finder.watch(name).after.append(action)


def after_failed_import(name: str, action: Callable[[ImportError], None]) -> None:
    """Calls `action` if the code of the module `name` raises an `ImportError`."""
    _finder.watch(name).failed.append(action)


class _Actions:
    def __init__(self) -> None:
        self.before: list[Action] = []
        self.after: list[Action] = []
        self.failed: list[Callable[[ImportError], None]] = []


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, actions: _Actions) -> None:
        self._spec = spec
        self._loader: Any = spec.loader
        self._actions = actions

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        for action in self._actions.before:
            action(module)
        try:
            self._loader.exec_module(module)
        except ImportError as error:
            for explain in self._actions.failed:
                explain(error)
            raise
        for action in self._actions.after:
            action(module)


class _Finder:
    """Has the other finders find a watched module, and gives it a `_Loader`."""

    def __init__(self) -> None:
        self._watched: dict[str, _Actions] = {}

    def watch(self, name: str) -> _Actions:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        return self._watched.setdefault(name, _Actions())

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._watched:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is None:
                continue
            if hasattr(spec.loader, "exec_module"):
                loader: Any = _Loader(spec, self._watched[name])
                spec.loader = loader
            return spec
        return None


_finder = _Finder()
