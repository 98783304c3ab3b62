"""The checks on the measurement."""

from stepwatch._core import FindingType, Snapshot

_CONTRACTS = {row.kind: row.passes_if for row in FindingType.all()}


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
