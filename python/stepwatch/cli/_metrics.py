"""The options of the commands that give Prometheus metrics."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from stepwatch._export import DEFAULT_MAX_NAMES, prometheus_options

F = TypeVar("F", bound=Callable[..., Any])


def metric_options(command: F) -> F:
    """Give a command the arguments `labels` and `max_names`."""
    command = click.option(
        "--max-names",
        metavar="N",
        type=click.IntRange(min=0),
        default=DEFAULT_MAX_NAMES,
        show_default=True,
        help="The limit on sections that get Prometheus series, and on counters and gauges.",
    )(command)
    return click.option(
        "--label",
        "labels",
        metavar="NAME=VALUE",
        multiple=True,
        callback=_read_labels,
        help="A label for every Prometheus series. May be repeated.",
    )(command)


def _read_labels(_context: object, _option: object, given: tuple[str, ...]) -> dict[str, str]:
    labels = {}
    for pair in given:
        name, equals, value = pair.partition("=")
        if not equals:
            raise click.BadParameter(f"{pair!r} is not NAME=VALUE")
        labels[name] = value
    try:
        prometheus_options(labels, DEFAULT_MAX_NAMES).check_for_runs()
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    return labels
