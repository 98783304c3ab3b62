"""Profiles a torch module by submodule and layer, through its public hooks."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from typing import Any, Literal

import torch

from stepwatch import _core
from stepwatch._profiler import Profiler
from stepwatch._streams import resolve
from stepwatch.integrations._torch_names import Part, parts_of

Kind = Literal["prefill", "decode", "forward"]


class _Calls(threading.local):
    """One thread's open pass, and the open operations in it."""

    def __init__(self) -> None:
        self.current: _core.ProfiledPass | None = None
        self.open: list[tuple[Part, _core.OpenOperation]] = []

    def cancel(self) -> None:
        while self.open:
            self.open.pop()[1].cancel()
        if self.current is not None:
            self.current.cancel()
        self.current = None


class ModuleProfiler(Profiler):
    """What `profile_module` returns. As a context manager, it removes itself at the end.

    Only the root has hooks all the time: the submodules get theirs for the sampled passes.
    """

    def __init__(
        self, module: Any, *, sample_every: int, device: Any = None, **options: Any
    ) -> None:
        if not isinstance(module, torch.nn.Module) or isinstance(module, torch.jit.ScriptModule):
            raise TypeError(f"expected an eager torch.nn.Module, not {type(module).__name__}")
        if "call_cost_s" not in options:
            options["call_cost_s"] = _cost_of_hooks(moving=sample_every != 1)
        super().__init__(sample_every=sample_every, **options)
        self._stream(device)  # a device that is not there is an error now, not in a hook
        self._device = device
        self._calls = _Calls()
        self._root, *self._parts = parts_of(module)
        self._declare_parts()
        self._part_hooks: list[Any] = []
        self._root_hooks = [
            module.register_forward_pre_hook(self._guarded(self._enter_root), with_kwargs=True),
            module.register_forward_hook(self._guarded(self._leave_root), always_call=True),
        ]

    def remove(self) -> None:
        """Take every hook off the module. What was recorded stays."""
        self._calls.cancel()
        _remove_all(self._root_hooks)
        _remove_all(self._part_hooks)

    def __enter__(self) -> ModuleProfiler:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()

    def _declare_parts(self) -> None:
        for part in (self._root, *self._parts):
            # A container's name may read as a role, as "out_proj" does.
            if part.role != "other" or next(part.module.children(), None) is not None:
                self.set_role(part.name, part.role)
        layers = [part.layer for part in self._parts if part.layer is not None]
        if layers:
            self.set_num_layers(max(layers) + 1)

    def _guarded(self, action: Callable[..., None]) -> Callable[..., None]:
        def hook(module: Any, *arguments: Any) -> None:
            # A copy of the module has copies of the hooks.
            if torch.compiler.is_compiling() or module is not self._root.module:
                return
            try:
                action(*arguments)
            except Exception as error:
                self._give_up(error)

        return hook

    def _give_up(self, error: Exception) -> None:
        self.remove()
        print(f"stepwatch: the module is no longer profiled: {error!r}", file=sys.stderr)

    def _stream_of(self, part: Part) -> _core.Stream | None:
        if self._device is not None:
            return resolve(self._device)
        if part.weight is None or part.weight.is_cpu or part.weight.is_meta:
            return None
        return resolve(part.weight.device)

    def _enter_root(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        calls = self._calls
        calls.cancel()  # what Ctrl-C left open
        kind = _kind_of(self._root.module, kwargs)
        if not self._samples_next(kind):
            _remove_all(self._part_hooks)
        elif not self._part_hooks:
            self._part_hooks = [hook for part in self._parts for hook in self._hook(part)]
        stream = self._stream_of(self._root)
        calls.current = self._begin_pass(kind, stream, _tokens_of(kind, args, kwargs), None, None)
        if calls.current.sampled:
            calls.open.append((self._root, self._begin(self._root.name, None, stream)))

    def _leave_root(self, _args: object, _output: object) -> None:
        calls = self._calls
        while calls.open:
            calls.open.pop()[1].end()
        if calls.current is not None:
            calls.current.end()
        calls.current = None

    def _hook(self, part: Part) -> tuple[Any, Any]:
        calls = self._calls

        def enter(_module: Any, _args: object) -> None:
            if torch.compiler.is_compiling() or not calls.open:
                return
            try:
                calls.open.append((part, self._begin(part.name, part.layer, self._stream_of(part))))
            except Exception as error:
                self._give_up(error)

        def leave(_module: Any, _args: object, _output: object) -> None:
            if not torch.compiler.is_compiling() and calls.open and calls.open[-1][0] is part:
                calls.open.pop()[1].end()

        return (
            part.module.register_forward_pre_hook(enter),
            part.module.register_forward_hook(leave, always_call=True),
        )


def _remove_all(hooks: list[Any]) -> None:
    while hooks:
        hooks.pop().remove()


def _kind_of(module: Any, kwargs: dict[str, Any]) -> Kind:
    if module.training and torch.is_grad_enabled():
        return "forward"
    # The cache's keyword differs between releases of transformers.
    caches = (value for value in kwargs.values() if hasattr(value, "get_seq_length"))
    cache = next(caches, kwargs.get("past_key_values"))
    if cache is None:
        return "prefill" if kwargs.get("use_cache") else "forward"
    length = cache.get_seq_length() if hasattr(cache, "get_seq_length") else len(cache)
    if isinstance(length, torch.Tensor) and not length.is_cpu:
        # Reading it would wait for the device.
        ids = kwargs.get("input_ids")
        length = ids is not None and ids.shape[-1] == 1
    return "decode" if length else "prefill"


def _tokens_of(kind: Kind, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int | None:
    """Count a batch's real tokens, where that needs no wait for a device."""
    candidates = kwargs.get("decoder_input_ids"), kwargs.get("input_ids"), *args[:1]
    ids = next((each for each in candidates if isinstance(each, torch.Tensor)), None)
    if ids is None or ids.ndim != 2 or ids.is_floating_point():
        return None
    mask = kwargs.get("attention_mask")
    if kind == "decode" or not isinstance(mask, torch.Tensor) or mask.shape != ids.shape:
        return int(ids.numel())
    if mask.is_cpu:
        return int(mask.count_nonzero())
    return int(ids.numel()) if len(ids) == 1 else None


def _cost_of_hooks(*, moving: bool) -> float:
    """Measure what timing one submodule costs, with the coming and going of its hooks."""
    steps = 16
    pipeline = torch.nn.Sequential(*(torch.nn.Identity() for _ in range(steps)))

    def fastest(before: Callable[[], None]) -> float:
        times = []
        for _round in range(6):
            start = time.perf_counter()
            before()
            pipeline(None)
            times.append(time.perf_counter() - start)
        return min(times)

    bare_s = fastest(lambda: None)
    with ModuleProfiler(
        pipeline, sample_every=1, recorder=_core.Recorder(), call_cost_s=0
    ) as profiler:
        hooked_s = fastest(lambda: _remove_all(profiler._part_hooks if moving else []))
    return max(hooked_s - bare_s, 0) / steps
