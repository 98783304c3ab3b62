"""The checks on the measurement."""

from stepwatch._core import Snapshot

_CONTRACTS = {
    "wall_coverage": "What was timed covers the wall time",
    "sync_fidelity": "Work was timed, and not only its launch",
    "token_accounting": "The output head ran once for each token",
    "gemm_dominance": "Matrix products take most of the time",
    "unbalanced": "Every start has its stop",
    "overhead": "Measuring costs little",
}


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
