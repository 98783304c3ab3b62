"""The first screen: which run it is, the verdict, the headline figures and the goodput."""

import datetime
import shlex
from dataclasses import dataclass
from typing import Any

from stepwatch._core import Basis, Finding, Goodput, Rates, Run, Snapshot, StepStats
from stepwatch._report import text
from stepwatch._report.palette import NEUTRAL
from stepwatch._report.ranks import main_process

MOST_FINDINGS = 50
_LONGEST_COMMAND = 4000
_SEVERITIES = ("error", "warning", "info")
_VERDICTS = {
    "stall": "The job stalled",
    "slowdown": "Steps slowed down",
    "straggler": "One rank holds the others up",
    "spike": "Some steps spiked",
    "bottleneck": "A bottleneck limits the steps",
    "memory_growth": "Memory keeps growing",
    "incomplete": "The run has not finished",
    "wall_coverage": "The timings do not add up to the wall time",
}


@dataclass
class Tile:
    name: str
    value: float
    shown: str
    note: str
    basis: str = ""


def heading(run: Run) -> dict[str, Any]:
    processes = run.processes
    first = main_process(run)
    hosts = {process.host for process in processes}
    started = datetime.datetime.fromtimestamp(first.started_unix_s, datetime.timezone.utc)
    size = text.counted(len(processes), "process", "processes")
    steps = text.counted(run._headline.steps, "step")
    if len(run.ranks) > 1:
        size = text.counted(len(run.ranks), "rank")
    where = first.host if len(hosts) == 1 else text.counted(len(hosts), "host")
    facts = [
        f"{started:%Y-%m-%d %H:%M} UTC",
        text.time(run.snapshot.elapsed_s) + ("" if run.complete else ", incomplete"),
        steps if run.snapshot.steps.count else "",
        f"{size} on {where}",
        first.device,
    ]
    short = run._short_command
    is_cut = short.partition(" ")[2] != " ".join(first.command[1:])
    return {
        "id": run.id,
        "title": text.printable(short) or run.id,
        "command": text.label(shlex.join(first.command), _LONGEST_COMMAND) if is_cut else "",
        "facts": [fact for fact in facts if fact],
    }


def by_severity(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity))


def verdict(findings: list[Finding]) -> dict[str, Any]:
    """Sum up findings that are in order of severity."""
    problems = [finding for finding in findings if finding.severity != "info"]
    if problems:
        tone: str = problems[0].severity
        kinds = {finding.kind for finding in problems if finding.severity == tone}
        title = next((_VERDICTS[kind] for kind in _VERDICTS if kind in kinds), "Needs a look")
        amounts = {level: sum(f.severity == level for f in problems) for level in _SEVERITIES}
        note = ", ".join(text.counted(n, level) for level, n in amounts.items() if n)
    elif any(finding.kind == "all_clear" for finding in findings):
        tone, title, note = "clear", "All clear", ""
    else:
        tone, title, note = "info", "No verdict", "Nothing was found wrong, nor shown to be healthy"
    return {
        "tone": tone,
        "title": title,
        "note": note,
        "findings": findings[:MOST_FINDINGS],
        "cap": text.cap_note(MOST_FINDINGS, len(findings), "findings: the most severe"),
    }


def tiles(snapshot: Snapshot) -> list[Tile]:
    found = []
    steps, throughput, profile = snapshot.steps, snapshot.throughput, snapshot.profile
    if steps.p50_s is not None:
        note = f"mean {text.time(steps.mean_s)}, p99 {text.time(steps.p99_s)}"
        found.append(Tile("Median step", steps.p50_s, text.time(steps.p50_s), note))
        settled = throughput.run.steps > 0 and throughput.warmup.steps > 0
        rates = throughput.run if settled else steps
        found += _rate_tiles(rates, "after warm-up" if settled else "all steps", throughput.basis)
    elif profile is not None:
        if profile.total_s is not None:
            note = f"{text.time(profile.covered_s)} in operations"
            found.append(Tile("Profiled", profile.total_s, text.time(profile.total_s), note))
        found += _rate_tiles(profile.decode.rates, "in decode", profile.basis)
        if profile.tokens_per_s is not None and profile.decode.rates.tokens_per_s is None:
            rate, note = profile.tokens_per_s, f"{text.count(profile.tokens)} tokens"
            found.append(Tile("Tokens a second", rate, text.number(rate), note))
    first_token = snapshot.requests.first_token
    if first_token.p50_s is not None:
        note = f"median; p99 {text.time(first_token.p99_s)}"
        found.append(Tile("First token", first_token.p50_s, text.time(first_token.p50_s), note))
    return found


def memory_tiles(run: Run) -> list[Tile]:
    headline = run._headline
    if headline.peak_gpu_bytes is not None:
        size, note = headline.peak_gpu_bytes, "in use on the fullest GPU"
    elif headline.peak_resident_bytes is not None:
        size, note = headline.peak_resident_bytes, "resident in the largest process"
    else:
        return []
    shown = f"{size / 2**30:,.2f} GiB" if size >= 2**30 else f"{size / 2**20:,.0f} MiB"
    return [Tile("Peak memory", size, shown, note)] if headline.steps else []


def _rate_tiles(rates: Rates | StepStats, span: str, basis: Basis | None) -> list[Tile]:
    found = []
    if rates.tokens_per_s is not None:
        found.append(
            Tile("Tokens a second", rates.tokens_per_s, text.number(rates.tokens_per_s), span)
        )
    elif rates.samples_per_s is not None:
        found.append(
            Tile("Samples a second", rates.samples_per_s, text.number(rates.samples_per_s), span)
        )
    of = text.basis(basis)
    if rates.mfu is not None:
        note = f"{text.number(rates.tflops)} TFLOP/s {span}"
        found.append(Tile("MFU", rates.mfu, text.percent(rates.mfu), note, of))
    elif rates.tflops is not None:
        note = f"{span}; no peak for an MFU"
        found.append(Tile("TFLOP/s", rates.tflops, text.number(rates.tflops), note, of))
    if rates.mbu is not None:
        note = f"{text.giga(rates.bytes_per_s)} GB/s {span}"
        found.append(Tile("MBU", rates.mbu, text.percent(rates.mbu), note, of))
    return found


def goodput(of: Goodput | None) -> dict[str, Any] | None:
    if of is None or of.wall_s <= 0:
        return None
    parts = [
        ("productive steps", of.productive_s, "var(--clear)"),
        ("start-up and compilation", of.startup_s, "#7d8aa5"),
        ("evaluation", of.evaluation_s, "#5b8fb9"),
        ("checkpoints", of.checkpoints_s, "#8d79b8"),
        ("slowdowns and spikes", of.slowdowns_s, "var(--warning)"),
        ("stalls", of.stalls_s, "var(--error)"),
        ("between steps", of.between_steps_s, "#b39b72"),
        ("shutdown", of.shutdown_s, "#6f9c9a"),
        ("other", of.other_s - of.between_steps_s - of.shutdown_s, NEUTRAL),
    ]
    # A part too small to be a nanosecond is only the rounding of a subtraction.
    return {"share": of.share, "wall_s": of.wall_s, "parts": [p for p in parts if p[1] >= 1e-9]}
