"""What is public keeps working, so nothing may leave its list.

To list what is new, run this file as a program. It never takes a line out.
"""

import importlib
import inspect
import pkgutil
import re
import subprocess
from pathlib import Path

import click

import stepwatch as sw
from stepwatch import _core, integrations
from stepwatch._iterate import TimedIterable
from stepwatch._torch._modules import ModuleProfiler
from stepwatch.cli import main

LIST = Path(__file__).parents[2] / "fixtures" / "public-api.txt"
PACKAGE = Path(sw.__file__).parent
# Users get these from calls, and never make them.
RETURNED = [ModuleProfiler, TimedIterable, _core.ProfiledPass, _core.OpenOperation]
RETURNED += [sw.AutoRecording, sw.Tick]
PROTOCOLS = {
    "__init__",
    "__call__",
    "__enter__",
    "__iter__",
    "__getitem__",
    "__len__",
    "__contains__",
}


def parameters(function):
    """Each with its place, if it can be given by position."""
    if signatures := getattr(function, "__nb_signature__", None):
        inside = signatures[0][0].partition("(")[2].partition(") ->")[0]
        names = re.findall(r"(?:^|, )(\*(?=,)|\w+(?=: ))", inside)
    else:
        try:
            own = inspect.signature(function).parameters.values()
        except (TypeError, ValueError):
            return []
        names = [each.name for each in own if each.kind <= each.POSITIONAL_OR_KEYWORD]
        names += ["*", *(each.name for each in own if each.kind == each.KEYWORD_ONLY)]
    names = [name for name in names if name not in ("self", "/", "")]
    by_position = names.index("*") if "*" in names else len(names)
    numbered = [f"{place}: {name}" for place, name in enumerate(names[:by_position])]
    return numbered + names[by_position + 1 :]


def python_names(name, value):
    yield f"python {name}"
    if not inspect.isclass(value):
        if callable(value):
            yield from (f"python {name}({each})" for each in parameters(value))
        return
    for member in dir(value):
        owner = next((kind for kind in value.__mro__ if member in vars(kind)), object)
        if (
            member.startswith("_") and member not in PROTOCOLS
        ) or "stepwatch" not in owner.__module__:
            continue
        own = list(python_names(f"{name}.{member}", getattr(value, member)))
        if member == "__init__":  # only its parameters say that users may call it
            yield from own[1:] if value not in RETURNED else ()
        elif not name.startswith("integrations."):  # whose methods are the frameworks'
            yield from own


def python_api():
    for name in sw.__all__:
        yield from python_names(name, getattr(sw, name))
    for kind in RETURNED:
        yield from python_names(kind.__name__, kind)
    for found in pkgutil.iter_modules(integrations.__path__):
        if found.name.startswith("_"):
            continue
        module = importlib.import_module(f"{integrations.__name__}.{found.name}")
        for name, value in vars(module).items():
            if not name.startswith("_") and getattr(value, "__module__", "") == module.__name__:
                yield from python_names(f"integrations.{found.name}.{name}", value)


def native_api():
    library = PACKAGE / "lib" / "libstepwatch.so"
    symbols = subprocess.check_output(["nm", "-DC", "--defined-only", library], text=True)
    for name in re.findall(r" T (stepwatch[\w:]*\w)(?:[(\[]|\n)", symbols):
        if "detail::" not in name or re.search(r"RecorderBase::(?!this_thread)", name):
            yield f"c++ {name}" if "::" in name else f"c {name}"
    headers = PACKAGE / "include" / "stepwatch"
    yield from (f"header {each.name}" for each in headers.glob("*.h*"))
    constants = re.findall(r"\b(STEPWATCH_\w+) = (\d+)", (headers / "stepwatch.h").read_text())
    yield from (f"c {name} = {value}" for name, value in constants)


def command_api():
    for name, command in main.commands.items():
        yield f"command {name}"
        for option in command.params:
            if isinstance(option, click.Option):
                flags = option.opts + option.secondary_opts
                flags += [f"{flags[-1]} {each}" for each in getattr(option.type, "choices", ())]
                yield from (f"command {name} {flag}" for flag in flags)


def public_api():
    return {*python_api(), *native_api(), *command_api()}


def test_nothing_public_is_removed_and_nothing_is_public_by_accident():
    listed, present = set(LIST.read_text().splitlines()), public_api()
    assert sorted(listed - present) == [], "these are public, and must keep working"
    assert sorted(present - listed) == [], "make these private, or list them for good"


if __name__ == "__main__":
    LIST.write_text("\n".join(sorted({*LIST.read_text().splitlines(), *public_api()})) + "\n")
