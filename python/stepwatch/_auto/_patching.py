"""Puts code round a framework's functions, so that a fault in it never reaches the program."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias

from torch.compiler import is_dynamo_compiling

from stepwatch._import_hook import warn_off

# Called with the result, or with FAILED.
Leave: TypeAlias = Callable[[Any], None]
# Called with the arguments. Without a Leave, the call is not recorded.
Enter: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any]], Leave | None]

FAILED = object()
_INHERITED = object()


class _NeverBusy:
    busy = False


class Adapter:
    """Hooks that are turned off together, by the first error in any of them."""

    def __init__(self, name: str, recover: Callable[[], None]) -> None:
        self.on = True
        self._name = name
        self._recover = recover
        self._undo: list[Callable[[], object]] = []

    def attempt(self, action: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return action(*arguments) if self.on else None
        except Exception as error:
            self.fail(error)
            return None
        except BaseException:
            self._recover()
            raise

    def fail(self, error: Exception) -> None:
        if self.on:
            self.on = False
            warn_off(f"automatic recording of {self._name}", error)
        self._recover()

    def on_removal(self, undo: Callable[[], object]) -> None:
        self._undo.append(undo)

    def remove(self) -> None:
        self.on = False
        while self._undo:
            self._undo.pop()()

    def wrap(self, owner: Any, name: str, enter: Enter, unless: Any = _NeverBusy) -> None:
        """While `unless.busy`, a call goes straight through."""
        original = getattr(owner, name)
        self.replace(
            owner, name, _named_as(original, self.recorded(original, enter, unless), owner)
        )

    def recorded(
        self, original: Callable[..., Any], enter: Enter, unless: Any = _NeverBusy
    ) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            if is_dynamo_compiling() or unless.busy:
                return original(*args, **kwargs)
            try:
                leave = enter(args, kwargs) if self.on else None
            except Exception as error:
                leave = None
                self.fail(error)
            except BaseException:  # Ctrl-C, with a stage half begun
                self._recover()
                raise
            if leave is None:
                return original(*args, **kwargs)
            result = FAILED
            try:
                result = original(*args, **kwargs)
                return result
            finally:
                try:
                    leave(result)
                except Exception as error:
                    self.fail(error)
                except BaseException:
                    self._recover()
                    raise

        return call

    def replace(self, owner: Any, name: str, replacement: Any) -> None:
        before = vars(owner).get(name, _INHERITED)

        def restore() -> None:
            if vars(owner).get(name) is not replacement:
                return  # another tool has wrapped it since, and keeps calling it
            if before is _INHERITED:
                delattr(owner, name)
            else:
                setattr(owner, name, before)

        setattr(owner, name, replacement)
        self.on_removal(restore)


def _named_as(original: Any, wrapper: Callable[..., Any], owner: Any) -> Callable[..., Any]:
    functools.update_wrapper(wrapper, original)
    if isinstance(owner, ModuleType):
        wrapper.__module__ = owner.__name__  # where pickle will find this very function
    return wrapper


def hide_from_compiler() -> None:
    """Keep torch.compile from taking the adapters' own frames for code to compile.

    The public `torch.compiler.disable` would break the graph where one of them is inlined.
    """
    from torch._dynamo.eval_frame import skip_code

    for name, module in list(sys.modules.items()):
        if name.startswith("stepwatch."):
            for code in _code_of(module, name):
                skip_code(code)


def _code_of(holder: object, module: str) -> Iterator[CodeType]:
    for value in list(vars(holder).values()):
        if isinstance(value, FunctionType) and value.__globals__.get("__name__") == module:
            yield from _with_nested(value.__code__)
        elif isinstance(value, type) and value.__module__ == module and value is not holder:
            yield from _code_of(value, module)


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)
