"""What a module runs as in a loop of inference: a model with a name, or a part of one."""

from __future__ import annotations

import re
import weakref
from collections.abc import Iterator
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any

import torch

from stepwatch._auto import user_code
from stepwatch._auto.turns import InferredModel

# Methods that are a pass of their model. Others, such as `search`, may run several models.
_PASS_METHODS = re.compile(r"forward|encode|decode|embed|features")
_FRAMES_SEARCHED = 4  # from a module's call up to the method that made it
_FRAMES_WITH_NAMES = 24
_MAX_NAMES = 16


class InferredModels:
    def __init__(self) -> None:
        # By a model's id and its method.
        self._known: dict[tuple[int, str], tuple[weakref.ref[Any], InferredModel]] = {}

    def find(self, module: Any, inner: Any) -> tuple[InferredModel, bool | None]:
        """`inner` is the module without its wrappers. Return also whether it is the first part."""
        whole, method = _enclosing_call(module)
        key = id(inner if whole is None else whole), method
        if known := self._known.get(key):
            return known[1], None if whole is None else False
        name = self._name(module, inner, "") if whole is None else self._name(whole, whole, method)
        model = InferredModel(name)
        owner = inner if whole is None else whole
        self._known[key] = weakref.ref(owner, lambda _gone: self._known.pop(key, None)), model
        return model, None if whole is None else True

    def _name(self, module: Any, inner: Any, method: str) -> str:
        is_scripted = issubclass(type(inner), torch.jit.RecursiveScriptModule)
        kind = inner.original_name if is_scripted else type(inner).__name__
        suffix = f".{method}" if method else ""
        taken = {model.name for _reference, model in list(self._known.values())}
        names = [f"{variable}{suffix} ({kind})" for variable in _variables_of(module)]
        names = names or [kind + suffix]
        names += (f"{names[0]} {number}" for number in range(2, _MAX_NAMES))
        return next((name for name in names if name not in taken), names[0])


def _enclosing_call(module: Any) -> tuple[Any, str]:
    """The outermost module that holds this one and is running a pass, and the method's name."""
    whole, method, since_method = None, "", 0
    for frame in user_code.frames():
        code = frame.f_code
        if code.co_argcount and _PASS_METHODS.search(code.co_name):
            caller: Any = user_code.locals_of(frame).get(code.co_varnames[0])
            is_module = issubclass(type(caller), torch.nn.Module) and caller is not module
            if is_module and any(part is module for part in caller.modules()):
                if caller is not whole or method:
                    method = "" if code.co_name == "forward" else code.co_name
                whole, since_method = caller, 0
                continue
        if (since_method := since_method + 1) > _FRAMES_SEARCHED:
            break
    return whole, method


def _variables_of(module: Any) -> Iterator[str]:
    """In the program's own code: globals, then the outer functions' locals, then attributes."""
    own = [each for each in user_code.frames() if user_code.is_own(each.f_code, each.f_globals)]
    frames = own[:_FRAMES_WITH_NAMES][::-1]
    local_names = [user_code.locals_of(frame) for frame in frames]
    for names in (*(frame.f_globals for frame in frames), *local_names):
        for name, value in list(names.items()):
            if value is module and name != "self" and str(name).isidentifier():
                yield name
    for names in local_names:
        for value in names.values():
            yield from _fields_that_hold(module, value)


def _fields_that_hold(module: Any, holder: Any) -> Iterator[str]:
    if type(holder) is dict:
        fields = holder if len(holder) <= _MAX_NAMES else {}
    elif _has_plain_fields(type(holder)):
        fields = object.__getattribute__(holder, "__dict__")
        fields = fields.get("_modules", fields)
    else:
        return
    for name, value in list(fields.items()) if issubclass(type(fields), dict) else ():
        if value is module and type(name) is str and name.isidentifier():
            yield name


def _has_plain_fields(kind: type) -> bool:
    """A proxy's `__dict__` is code of its own, which may load what it stands for."""
    getter = next((vars(each)["__dict__"] for each in kind.__mro__ if "__dict__" in vars(each)), 0)
    is_plain = type(getter) in (GetSetDescriptorType, MemberDescriptorType)
    return is_plain and bool(kind.__dictoffset__) and not issubclass(kind, type)
