"""What the page says in words: which run it is, the verdict, and how the checks came out."""

import datetime
import shlex
from typing import Any

from stepwatch._core import Finding, FindingType, Run, Snapshot, counted
from stepwatch._report import text
from stepwatch._report.ranks import main_process

MOST_FINDINGS = 50
_LONGEST_COMMAND = 4000
_SEVERITIES = ("error", "warning", "info")
_ABOUT_THE_STEPS = "The steps themselves were also checked."  # as in finding_catalogue.hpp
_VERDICTS = {row.kind: row.title for row in FindingType.all() if row.title}
_PASSES_IF = {row.kind: row.passes_if for row in FindingType.all()}


def heading(run: Run, steps: int) -> dict[str, Any]:
    processes = run.processes
    first = main_process(run)
    hosts = {process.host for process in processes}
    started = datetime.datetime.fromtimestamp(first.started_unix_s, datetime.timezone.utc)
    size = counted(len(processes), "process")
    if len(run.ranks) > 1:
        size = counted(len(run.ranks), "rank")
    where = first.host if len(hosts) == 1 else counted(len(hosts), "host")
    facts = [
        f"{started:%Y-%m-%d %H:%M} UTC",
        text.time(run.snapshot.elapsed_s) + ("" if run.complete else ", incomplete"),
        counted(steps, "step") if steps else "",
        f"{size} on {where}" if where else size,
        first.device,
    ]
    if not first.started_unix_s and not steps:  # torch's dumps
        facts = [size]
    short = run._short_command
    is_cut = short.partition(" ")[2] != " ".join(first.command[1:])
    return {
        "id": run.id,
        "title": text.printable(short) or run.id,
        "command": text.label(shlex.join(first.command), _LONGEST_COMMAND) if is_cut else "",
        "facts": [fact for fact in facts if fact],
    }


def paragraphs(finding: Finding) -> list[str]:
    """The message with its advice, and then what it adds about the steps, if anything."""
    first, *about_the_steps = finding.message.partition(_ABOUT_THE_STEPS)
    parts = [f"{first.strip()} {finding.advice or ''}".strip(), "".join(about_the_steps)]
    return [part for part in parts if part]


def by_severity(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: _SEVERITIES.index(finding.severity))


def verdict(findings: list[Finding]) -> dict[str, Any]:
    """Sum up findings that are in order of severity."""
    problems = [finding for finding in findings if finding.severity != "info"]
    if problems:
        tone: str = problems[0].severity
        kinds = {finding.kind for finding in problems if finding.severity == tone}
        title = next((_VERDICTS[kind] for kind in _VERDICTS if kind in kinds), "Needs attention")
        amounts = {level: sum(f.severity == level for f in problems) for level in _SEVERITIES}
        note = ", ".join(counted(n, level) for level, n in amounts.items() if n)
    elif any(finding.kind == "all_clear" for finding in findings):
        tone, title, note = "clear", "No fault was found", ""
    else:
        tone, title, note = (
            "info",
            "No verdict",
            "No problem was found, but that does not show that the run is healthy",
        )
    return {
        "tone": tone,
        "title": title,
        "note": note,
        "findings": findings[:MOST_FINDINGS],
        "cap": text.cap_note(MOST_FINDINGS, len(findings), "findings: the most severe"),
    }


def checks(snapshot: Snapshot) -> list[dict[str, str]]:
    scopes = {"steps": snapshot.checks}
    if snapshot.profile is not None:
        scopes["profile"] = snapshot.profile.checks
    return [
        {"scope": scope, "kind": kind, "outcome": outcome, "meaning": _PASSES_IF.get(kind, "")}
        for scope, outcomes in scopes.items()
        if set(outcomes.values()) - {"not_applicable"}
        for kind, outcome in outcomes.items()
    ]
