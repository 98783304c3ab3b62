"""Finds the program's own lines, as against those of libraries. It runs none of them."""

from __future__ import annotations

import ast
import dis
import functools
import itertools
import linecache
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, TypeAlias

Line: TypeAlias = tuple[str, str, int]  # function, file and number

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_LIBRARIES = (_PACKAGE, os.path.dirname(os.__file__) + os.sep, "<frozen ", "<eval_with_key>")
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
# These are libraries even where they are not installed, as in a checkout.
_FRAMEWORKS = ("torch", "transformers", "accelerate", "lightning", "pytorch_lightning")
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_HAS_LOCALS_COPY = sys.version_info < (3, 13)
_TAKE_LOCALS = frozenset({"locals", "vars"})


def is_own(code: CodeType, names: dict[str, Any]) -> bool:
    """`names` are its globals."""
    file = code.co_filename
    if file.startswith(_LIBRARIES) or any(part in file for part in _INSTALLED):
        return False
    return str(names.get("__name__")).partition(".")[0] not in _FRAMEWORKS


def frames() -> Iterator[FrameType]:
    """This thread's, the innermost first, without stepwatch's."""
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if not frame.f_code.co_filename.startswith(_PACKAGE):
            yield frame
        frame = frame.f_back


def _takes_its_locals(code: CodeType) -> bool:
    """Whether it calls `locals` or `vars` with no argument."""
    return not _TAKE_LOCALS.isdisjoint(code.co_names) and any(
        load.opname == "LOAD_GLOBAL" and load.argval in _TAKE_LOCALS and "CALL" in then.opname
        for load, then in itertools.pairwise(dis.get_instructions(code))
    )


def locals_of(frame: FrameType) -> dict[str, Any]:
    """Before Python 3.13 a frame keeps the copy that is read, and so its objects."""
    code = frame.f_code
    if _HAS_LOCALS_COPY and _takes_its_locals(code):
        return {}  # the program may hold that copy, and reading would change it
    kept = frame.f_locals
    if kept is frame.f_globals:
        return kept
    names = dict(kept)
    is_only_ours = sys.getrefcount(kept) <= 3  # the frame's, `kept` and the argument
    if _HAS_LOCALS_COPY and is_only_ours and frame.f_trace is None:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            kept.pop(name, None)
    return names


def own_frame(among: Iterator[FrameType] | None = None) -> FrameType | None:
    return next((each for each in among or frames() if is_own(each.f_code, each.f_globals)), None)


def line_in(code: CodeType, number: int) -> Line:
    name = getattr(code, "co_qualname", code.co_name)
    return name, code.co_filename.encode(errors="replace").decode(), number


def line_of(frame: FrameType | None) -> Line | None:
    return None if frame is None else line_in(frame.f_code, frame.f_lineno or 0)


def own_line() -> Line | None:
    """The innermost that this thread is running."""
    return line_of(own_frame())


def own_code(function: object) -> CodeType | None:
    if type(function) is functools.partial:
        function = function.func
    if type(function) is MethodType:
        function = function.__func__
    if type(function) is FunctionType and is_own(function.__code__, function.__globals__):
        return function.__code__
    return None


def definition_of(function: object) -> Line | None:
    code = own_code(function)
    return None if code is None else line_in(code, code.co_firstlineno)


def source_of_arguments(frame: FrameType) -> Line | None:
    """The function or the slice that made the arguments of the frame's call, if only one did."""
    code = frame.f_code
    if not hasattr(code, "co_positions"):  # before Python 3.11
        return None
    span = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
    body = list(_body_of(code))
    calls = (each for each in body if isinstance(each, ast.Call))
    call = next((c for c in calls if (c.end_lineno, c.end_col_offset) == (span[1], span[3])), None)
    if call is None:
        return None
    sources: set[Line | None] = set()
    for argument in (*call.args, *(keyword.value for keyword in call.keywords)):
        if isinstance(argument, ast.Name):
            earlier = (s for s in _assignments(body, argument.id) if s.lineno < call.lineno)
            last = max(earlier, key=lambda each: each.lineno, default=None)
            argument = argument if last is None else last.value
        for part in ast.walk(argument):
            if isinstance(part, ast.Call) and isinstance(part.func, ast.Name):
                sources.add(definition_of(frame.f_globals.get(part.func.id)))
            elif isinstance(part, ast.Slice) and (part.lower or part.upper):
                sources.add(line_in(code, part.lineno))
    sources.discard(None)
    return sources.pop() if len(sources) == 1 else None


def setter_of_attribute(owner: type, name: str) -> Line | None:
    """The method that gives it something other than a constant, after `__init__`."""
    for method_name, method in (each for base in owner.__mro__ for each in vars(base).items()):
        code = own_code(method)
        if code is not None and method_name != "__init__" and name in code.co_names:
            for statement in _assignments(_body_of(code), name):
                if not isinstance(statement.value, ast.Constant):
                    return line_in(code, statement.lineno)
    return None


def keeper_of_result(frame: FrameType) -> tuple[str, Line] | None:
    """The statement that adds up or appends a variable of the frame's line, and its target."""
    code, body = frame.f_code, list(_body_of(frame.f_code))
    names = {e.id for e in body if isinstance(e, ast.Name) and e.lineno == frame.f_lineno}

    def has_tensor(value: ast.AST) -> bool:
        """A method's result, such as that of `.item()`, is taken to have no graph."""
        if isinstance(value, ast.Name):
            return value.id in names
        parts = ast.iter_child_nodes(value)
        return isinstance(value, ast.BinOp | ast.Tuple | ast.Dict) and any(map(has_tensor, parts))

    for each in body:
        target: Any = _target_that_keeps(each, has_tensor)
        if target is not None:
            while isinstance(target, ast.Subscript):  # its key may be a value of the program's
                target = target.value
            return ast.unparse(target), line_in(code, target.lineno)
    return None


def _target_that_keeps(node: ast.AST, has_tensor: Callable[[ast.AST], bool]) -> ast.expr | None:
    match node:
        case ast.AugAssign(target, ast.Add(), value) if has_tensor(value):
            return target
        case ast.Call(ast.Attribute(target, "append"), [value]) if has_tensor(value):
            return target
        case ast.Assign([target], ast.BinOp() as value) if has_tensor(value):
            parts = (each for each in ast.walk(value) if isinstance(each, type(target)))
            others = [ast.unparse(each) for each in parts if not has_tensor(each)]
            return target if ast.unparse(target) in others else None
    return None


def _assignments(body: Any, name: str) -> Iterator[ast.Assign]:
    """To a variable or an attribute."""
    for statement in body:
        for target in statement.targets if isinstance(statement, ast.Assign) else ():
            parts = target.elts if isinstance(target, ast.Tuple) else [target]
            if any(name in (getattr(e, "id", None), getattr(e, "attr", None)) for e in parts):
                yield statement


def _body_of(code: CodeType) -> Iterator[ast.AST]:
    """Its syntax, without that of the functions inside it. Nothing where there is no source."""
    tree = _parse(code.co_filename)
    if tree is not None and code.co_name != "<module>":
        functions = (each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef))
        starts = {min([f.lineno, *(e.lineno for e in f.decorator_list)]): f for f in functions}
        tree = starts.get(code.co_firstlineno)
    pending = [] if tree is None else list(ast.iter_child_nodes(tree))[::-1]
    while pending:
        node = pending.pop()
        if not isinstance(node, _FUNCTIONS):
            yield node
            pending += list(ast.iter_child_nodes(node))[::-1]


@functools.lru_cache(2)
def _parse(file: str) -> ast.AST | None:
    try:
        with warnings.catch_warnings():  # Python gave them when it read the file
            warnings.simplefilter("ignore")
            return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError, RecursionError):
        return None
