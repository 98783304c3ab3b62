"""Imports an adapter once the package it adapts has been imported, in whichever order."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any


def import_after(package: str, adapter: str) -> None:
    if package in sys.modules:
        _import_adapter(adapter)
    else:
        sys.meta_path.insert(0, _Watcher(package, adapter))


def _import_adapter(adapter: str) -> None:
    try:
        __import__(adapter)
    except Exception as error:
        if not os.environ.get("STEPWATCH_QUIET"):
            print(f"stepwatch: {adapter} is off: {error!r}", file=sys.stderr)


class _Watcher:
    """A finder that only wraps the loader of one package.

    It is never removed: another thread may be walking `sys.meta_path`.
    """

    def __init__(self, package: str, adapter: str) -> None:
        self._package = package
        self._adapter = adapter
        self._searching = False

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._package or self._searching:
            return None
        from importlib.util import find_spec

        self._searching = True
        try:
            spec = None if name in sys.modules else find_spec(name)
        finally:
            self._searching = False
        if spec is not None and spec.loader is not None:
            spec.loader = _ThenImport(spec.loader, self._adapter)  # type: ignore[assignment]
        return spec


class _ThenImport:
    def __init__(self, loader: Any, adapter: str) -> None:
        self._loader = loader
        self._adapter = adapter

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _import_adapter(self._adapter)
