"""The wrappers behind `timed`, one for each kind of function."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from typing import Any

from stepwatch import _core

Function = Callable[..., Any]
MakeSection = Callable[[], _core.Section]


def decorate(recorder: _core.Recorder | None, name: Any, **options: Any) -> Any:
    given = {key: value for key, value in options.items() if value is not None}
    if name is None or isinstance(name, str):
        return lambda function: wrap(function, recorder, name, given)
    return wrap(name, recorder, None, given)


def wrap(
    function: Any, recorder: _core.Recorder | None, name: str | None, options: dict[str, Any]
) -> Any:
    """`options` are those of `section`."""
    if isinstance(function, staticmethod | classmethod):
        return type(function)(wrap(function.__func__, recorder, name, options))
    if isinstance(function, type):
        raise TypeError(
            f"timed takes a function, not the class {function.__name__}: time its methods"
        )
    if not callable(function):
        raise TypeError(f"timed takes a name or a function, not {type(function).__name__}")
    label = _default_name(function) if name is None else name
    source = _core if recorder is None else recorder

    def section() -> _core.Section:
        return source.section(label, **options)

    section()  # a bad layer is reported here, not at the first call
    body = function if inspect.isroutine(function) else type(function).__call__
    fitting = (make for is_kind, make in _WRAPPERS if is_kind(function) or is_kind(body))
    make_wrapper = next(fitting, _wrap_plain)
    if make_wrapper in (_wrap_generator, _wrap_async_generator) and {"flops", "bytes"} & {*options}:
        raise TypeError(f"the generator {label} cannot declare flops or bytes: use a section in it")
    wrapper = make_wrapper(function, section)
    # torch.compile counts recompiles by code object, and gives up after eight of a shared one.
    wrapper.__code__ = wrapper.__code__.replace()
    return functools.wraps(function)(wrapper)


def _default_name(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name: str = getattr(function, "__qualname__", type(function).__qualname__)
    return name.rpartition("<locals>.")[2]


def _wrap_plain(function: Function, section: MakeSection) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with section():
            return function(*args, **kwargs)

    return wrapper


def _wrap_coroutine(function: Function, section: MakeSection) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with section():
            return await function(*args, **kwargs)

    return wrapper


def _wrap_generator(function: Function, section: MakeSection) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        generator = function(*args, **kwargs)
        running = section()
        _core.begin_slices(running)
        resume, value = generator.send, None
        try:
            while True:
                with running:
                    try:
                        item = [resume(value)]
                    except StopIteration as end:
                        return end.value
                try:
                    resume, value = generator.send, (yield item.pop())
                except BaseException as error:
                    resume, value = generator.throw, error
        finally:
            value = None  # an exception held here would keep its own frame alive
            _core.finish_slices(running)

    return wrapper


def _wrap_async_generator(function: Function, section: MakeSection) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator = function(*args, **kwargs)
        running = section()
        _core.begin_slices(running)
        resume: Callable[[Any], Awaitable[Any]] = functools.partial(_first_send, generator)
        value = None
        try:
            while True:
                with running:
                    try:
                        item = [await resume(value)]
                    except StopAsyncIteration:
                        return
                try:
                    resume, value = generator.asend, (yield item.pop())
                except BaseException as error:
                    resume, value = generator.athrow, error
        finally:
            value = None
            _core.finish_slices(running)

    return wrapper


def _first_send(generator: AsyncGenerator[Any, Any], value: None) -> Awaitable[Any]:
    """Start a generator unseen by the event loop, which would close it and its wrapper at once."""
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(firstiter=None, finalizer=lambda _: None)
    try:
        return generator.asend(value)
    finally:
        sys.set_asyncgen_hooks(*hooks)


_WRAPPERS: tuple[tuple[Callable[[Any], bool], Callable[[Function, MakeSection], Function]], ...] = (
    (inspect.iscoroutinefunction, _wrap_coroutine),
    (inspect.isgeneratorfunction, _wrap_generator),
    (inspect.isasyncgenfunction, _wrap_async_generator),
)
