"""The figures that read best as tables, and the checks on the measurement."""

from dataclasses import dataclass

from stepwatch._core import ProfileReport, Rates, Snapshot
from stepwatch._report import text
from stepwatch._report.distributions import request_figures

_MOST_ROWS = 40
_RATES = ["time", "tokens/s", "samples/s", "TFLOP/s", "MFU", "HFU", "GB/s", "MBU"]
_CONTRACTS = {
    "wall_coverage": "What was timed covers the wall time",
    "sync_fidelity": "Work was timed, and not only its launch",
    "token_accounting": "The output head ran once for each token",
    "gemm_dominance": "Matrix products take most of the time",
    "unbalanced": "Every start has its stop",
    "overhead": "Measuring costs little",
}


@dataclass
class Table:
    title: str
    headings: list[str]
    rows: list[list[str]]
    note: str


def table(title: str, headings: list[str], rows: list[list[str]], note: str = "") -> Table:
    """Cap the rows, and leave out the columns in which nothing was measured."""
    shown = rows[:_MOST_ROWS]
    kept = [at for at in range(len(headings)) if any(row[at] != text.DASH for row in shown)]
    return Table(
        title,
        [headings[at] for at in kept],
        [[row[at] for at in kept] for row in shown],
        f"{note} {text.cap_note(len(shown), len(rows), 'rows')}".strip(),
    )


def figure_tables(snapshot: Snapshot) -> list[Table]:
    profile = snapshot.profile
    found = [
        _throughput(snapshot),
        _metered_sections(snapshot),
        *([] if profile is None else [_phases(profile), _operations(profile)]),
        _requests(snapshot),
        _streams(snapshot),
        _counters(snapshot),
    ]
    return [one for one in found if one.rows]


def checks(snapshot: Snapshot) -> list[dict[str, str]]:
    scopes = {"steps": snapshot.checks}
    if snapshot.profile is not None:
        scopes["profile"] = snapshot.profile.checks
    return [
        {"scope": scope, "kind": kind, "outcome": outcome, "meaning": _CONTRACTS.get(kind, "")}
        for scope, outcomes in scopes.items()
        if set(outcomes.values()) - {"not_applicable"}
        for kind, outcome in outcomes.items()
    ]


def _basis_note(basis: str) -> str:
    return basis and f"Basis: {basis}"


def _rate_rows(spans: dict[str, Rates]) -> list[list[str]]:
    return [
        [
            name,
            text.count(rates.steps),
            text.time(rates.wall_s),
            text.number(rates.tokens_per_s),
            text.number(rates.samples_per_s),
            text.number(rates.tflops),
            text.percent(rates.mfu),
            text.percent(rates.hfu),
            text.giga(rates.bytes_per_s),
            text.percent(rates.mbu),
        ]
        for name, rates in spans.items()
        if rates.steps
    ]


def _throughput(snapshot: Snapshot) -> Table:
    of = snapshot.throughput
    spans = {"warm-up": of.warmup, "after warm-up": of.run, "last window": of.window}
    rows = [row for row in _rate_rows(spans) if set(row[3:]) != {text.DASH}]
    return table("Throughput", ["span", "steps", *_RATES], rows, _basis_note(text.basis(of.basis)))


def _phases(profile: ProfileReport) -> Table:
    phases = {"prefill": profile.prefill, "decode": profile.decode, "forward": profile.forward}
    rows = _rate_rows({name: phase.rates for name, phase in phases.items()})
    note = _basis_note(text.basis(profile.basis))
    return table("Phases", ["phase", "passes", *_RATES], rows, note)


def _operations(profile: ProfileReport) -> Table:
    shares = {name: percent / 100 for name, percent in profile.percentage_breakdown().items()}
    rows = [
        [
            text.label(operation.name),
            text.percent(shares.get(operation.name)),
            text.time(operation.own_s),
            text.time(operation.total_s),
            text.time(operation.device.total_s if operation.device else None),
            text.count(operation.count),
            text.time(operation.p50_s),
            text.time(operation.p99_s),
        ]
        for operation in profile.sorted_by_time()
    ]
    headings = ["operation", "share", "own", "total", "device", "calls", "p50", "p99"]
    return table("Operations", headings, rows)


def _metered_sections(snapshot: Snapshot) -> Table:
    rows = [
        [
            text.path_label(path),
            text.count(rates.calls),
            text.number(rates.tflops),
            text.percent(rates.mfu),
            text.giga(rates.bytes_per_s),
            text.percent(rates.mbu),
            rates.bound or text.DASH,
        ]
        for path, stats in snapshot.sections.items()
        if (rates := stats.throughput) is not None
    ]
    headings = ["section", "calls", "TFLOP/s", "MFU", "GB/s", "MBU", "bound by"]
    note = _basis_note(text.basis(snapshot.throughput.basis))
    return table("Metered sections", headings, rows, note)


def _requests(snapshot: Snapshot) -> Table:
    rows = [
        [name, text.count(of.count), *map(text.time, (of.mean_s, of.p50_s, of.p99_s, of.max_s))]
        for name, of in request_figures(snapshot).items()
    ]
    return table("Requests", ["time", "count", "mean", "p50", "p99", "max"], rows)


def _streams(snapshot: Snapshot) -> Table:
    rows = [
        [text.label(name), *map(text.time, (of.wall_s, of.timed_s, of.outside_s))]
        for name, of in snapshot.streams.items()
    ]
    return table("Device streams", ["stream", "wall", "in sections", "outside them"], rows)


def _counters(snapshot: Snapshot) -> Table:
    counters, rates, gauges = snapshot.counters, snapshot.rates, snapshot.gauges
    rows = [
        [
            text.label(name),
            text.number(counters.get(name)),
            text.percent(rates.get(name)),
            text.number(gauges.get(name)),
        ]
        for name in sorted(counters | rates | gauges)
    ]
    return table("Counters and gauges", ["name", "total", "hit rate", "last value"], rows)
