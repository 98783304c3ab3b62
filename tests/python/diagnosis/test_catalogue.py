"""The catalogue of findings, and their advice in every output."""

import json
import re

from manual import page_named, prose
from simulated import Job, only

import stepwatch as sw
from stepwatch._core import FindingType

ADD_WORKERS = "Add loader workers or prefetching, and check the storage that they read."


def catalogue():
    """The severities and the causes of each kind, in order."""
    kinds = {}
    for row in FindingType.all():
        severities, causes = kinds.setdefault(row.kind, (set(), set()))
        severities |= {row.severity, row.mild_severity}
        causes |= {row.cause} - {""}
    return kinds


def test_the_docs_list_each_kind_with_its_severities_in_order():
    rows = re.findall(r"^\| \[`(\w+)`\]\(#\1\) \| (.*?) \|", prose(page_named("findings.md")), re.M)
    assert [(kind, set(severities.split(", "))) for kind, severities in rows] == [
        (kind, severities) for kind, (severities, _) in catalogue().items()
    ]


def test_each_kind_has_an_entry_with_its_causes_its_rule_and_its_remedy():
    page = prose(page_named("findings.md"))
    entries = re.findall(r"^### `(\w+)`\n(.*?)(?=^#)", page, re.M | re.S)
    listed = [
        (kind, set(re.findall(r"^\| `(?!cause`)(\w+)`", text, re.M))) for kind, text in entries
    ]
    assert listed == [(kind, causes) for kind, (_, causes) in catalogue().items()]
    parts = re.compile(r"\n\w.*\n\*\*How it is found\.\*\* \S.*\n\*\*What to do\.\*\* \S", re.S)
    assert [kind for kind, text in entries if not parts.match(text)] == []


def test_every_warning_and_error_has_advice():
    assert {row.severity for row in FindingType.all() if not row.advice} == {"info"}


ASKS_FOR_SECTIONS = re.compile(
    r"\bsections?\b|\btimed?\b.* (parts|blocks|between)|\bmeasure\b", re.I
)


def test_a_program_with_no_sections_of_its_own_is_not_told_to_add_any_nor_given_an_error():
    rows = FindingType.all()
    assert sum(bool(ASKS_FOR_SECTIONS.search(row.advice)) for row in rows) > 10
    for row in rows:
        finding = row.if_automatic()
        assert not ASKS_FOR_SECTIONS.search(finding.advice or ""), finding
        assert bool(finding.advice) == bool(row.advice)
        assert (finding.severity != "error") if row.passes_if else finding.severity == row.severity


def test_advice_is_apart_from_the_evidence_and_shown_after_it(runs):
    run = Job(runs).steps(50, data=0.04, compute=0.06).end()
    finding = only(run, "bottleneck")
    assert finding.message.endswith("at most 67% faster.")
    assert finding.advice == ADD_WORKERS
    (saved,) = json.loads(run.to_json())["findings"]
    assert (saved["message"], saved["advice"]) == (finding.message, ADD_WORKERS)
    for text in (run.format_report(), run.to_html()):
        assert f"67% faster. {ADD_WORKERS}" in " ".join(text.split())


def test_with_nothing_to_do_there_is_no_advice(runs):
    run = Job(runs).steps(50, compute=0.1).end()
    assert only(run, "all_clear").advice is None
    assert json.loads(run.to_json())["findings"][0]["advice"] is None


def test_the_page_is_titled_by_the_most_urgent_kind(runs):
    job = Job(runs).steps(100, data=0.05, compute=0.05).steps(100, data=0.05, compute=0.15)
    page = job.end().to_html()
    assert "Data loading is a bottleneck" in page
    assert "Steps slowed down" in page
    assert "A bottleneck limits the steps" not in page


def test_a_comparison_shows_advice(runs):
    run = Job(runs).steps(50, compute=0.1).end()
    result = sw.compare_runs(run, run)
    for text in (repr(result), result.to_markdown()):
        assert "the same run. Give two different runs." in " ".join(text.split())
