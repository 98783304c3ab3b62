"""Adds stepwatch's metrics to those that a process serves with prometheus_client.

prometheus_client.REGISTRY.register(StepwatchCollector())
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

try:
    from prometheus_client import Metric
except ImportError as error:
    raise ImportError(
        "the collector needs prometheus_client: pip install 'stepwatch[prometheus]'"
    ) from error

from stepwatch import _core
from stepwatch._export import DEFAULT_MAX_NAMES, prometheus_options

__all__ = ["StepwatchCollector"]


class StepwatchCollector:
    """Gives each scrape what `stepwatch.to_prometheus` would, and takes the same arguments."""

    def __init__(
        self,
        recorder: _core.Recorder | None = None,
        *,
        labels: Mapping[str, object] | None = None,
        max_names: int = DEFAULT_MAX_NAMES,
    ) -> None:
        self._recorder = _core.process_recorder if recorder is None else recorder
        self._options = prometheus_options(labels, max_names)
        # A bad label fails here, and not in a scrape that nobody is watching.
        _core.metric_families(self._recorder, self._options)

    def collect(self) -> Iterator[Metric]:
        for name, kind, about, samples in _core.metric_families(self._recorder, self._options):
            # prometheus_client names a counter's family without the suffix of its samples.
            metric = Metric(name.removesuffix("_total"), about, kind)
            for sample in samples:
                metric.add_sample(*sample)
            yield metric
