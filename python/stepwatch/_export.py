"""Handing what was recorded to Prometheus, Perfetto, speedscope and pprof."""

from __future__ import annotations

from stepwatch import _core

TYPE_CHECKING = False
if TYPE_CHECKING:
    import os
    from collections.abc import Iterable, Mapping

DEFAULT_MAX_NAMES = _core.PrometheusOptions().max_names


def prometheus_options(
    labels: Mapping[str, object] | None, max_names: int
) -> _core.PrometheusOptions:
    if max_names < 0:
        raise ValueError(f"max_names must not be negative, and is {max_names}")
    options = _core.PrometheusOptions()
    options.labels = {as_text(name): as_text(value) for name, value in (labels or {}).items()}
    options.max_names = min(max_names, 2**63)
    return options


def as_text(value: object) -> str:
    """Spell out the surrogates of an argument or a variable that was not UTF-8."""
    return str(value).encode(errors="backslashreplace").decode()


def to_prometheus(
    source: _core.Recorder | _core.Run | None = None,
    *,
    labels: Mapping[str, object] | None = None,
    max_names: int = DEFAULT_MAX_NAMES,
) -> str:
    """Return Prometheus's text format of a recorder or a saved run; by default of this process.

    A reset does not lower it. `labels` go on every series. At most `max_names` sections have
    series, and as many counters and gauges.
    """
    options = prometheus_options(labels, max_names)
    return _core.to_prometheus(_core.process_recorder if source is None else source, options)


def write_prometheus(
    path: str | os.PathLike[str],
    source: _core.Recorder | _core.Run | None = None,
    *,
    labels: Mapping[str, object] | None = None,
    max_names: int = DEFAULT_MAX_NAMES,
) -> None:
    """Replace a file with `to_prometheus`'s text, in one move. Raises `Error` if it cannot."""
    options = prometheus_options(labels, max_names)
    _core.write_prometheus(path, _core.process_recorder if source is None else source, options)


def write_trace(path: str | os.PathLike[str], run: _core.Run, *, ranks: Iterable[int] = ()) -> None:
    """Write a saved run as Chrome trace JSON, for Perfetto; by default with all its ranks."""
    _core.write_trace(path, run, list(ranks))


def write_speedscope(
    path: str | os.PathLike[str], run: _core.Run, *, ranks: Iterable[int] = ()
) -> None:
    """Write a saved run's stacks for speedscope. Raises `Error` if it has none."""
    _core.write_speedscope(path, run, list(ranks))


def write_pprof(path: str | os.PathLike[str], run: _core.Run, *, ranks: Iterable[int] = ()) -> None:
    """Write a saved run's stacks for pprof. Raises `Error` if it has none."""
    _core.write_pprof(path, run, list(ranks))
