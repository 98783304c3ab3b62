import json
import re

import pytest
from manual import samples
from markdown_it import MarkdownIt
from simulated import Job, ranks_in_step
from support import STEPWATCH, row, run
from terminal_names import NAMES, cells, is_plain_text
from test_cli_report import in_a_terminal

import stepwatch as sw


def save(folder, forward_s, steps=60, run_id="job", **more):
    job = Job(folder, run_id=run_id)
    job.steps(steps, {"tokens": 1000}, data=0.02, forward=forward_s, **more).end()
    return folder


@pytest.fixture
def base(tmp_path):
    return save(tmp_path / "base", 0.08)


@pytest.fixture
def slower(tmp_path):
    return save(tmp_path / "slower", 0.09, logging=0.002)


def compare(*arguments, **options):
    return run(STEPWATCH, "compare", *arguments, **options)


def as_json(*arguments, **options):
    return json.loads(compare(*arguments, "--json", **options).stdout)


def test_piped_text_says_what_changed_and_why(base, slower):
    done = compare(base, slower)
    assert "Slower: time per token +12.0% (95% interval +12.0% to +12.0%)." in done.stdout
    assert re.search(r"80.0 ms +90.0 ms +\+10.0 ms .* \+12.5%", row(done.stdout, "forward"))
    assert re.search(r" - +2.00 ms +\+2.00 ms .* new", row(done.stdout, "logging"))
    assert row(compare(slower, base).stdout, "logging").endswith("gone")
    assert is_plain_text(done.stdout)
    assert done.stderr == ""


def test_a_terminal_gets_colour_unless_told_not_to(base, slower):
    assert "\x1b[31mSlower" in in_a_terminal(STEPWATCH, "compare", base, slower, columns=80)
    plain = in_a_terminal(STEPWATCH, "compare", base, slower, columns=60, NO_COLOR=1)
    assert "\x1b" not in plain
    assert 40 < max(map(len, plain.splitlines())) <= 60


def test_the_gate_sets_the_exit_status_in_every_form(base, slower):
    assert "Gate failed" in compare(base, slower, "--fail-above", 5, status=1).stdout
    assert "Gate passed" in compare(base, slower, "--fail-above", "15%").stdout
    assert as_json(base, slower, "--fail-above", 5, status=1)["gate"] == "failed"
    done = compare(base, slower, "--fail-above", 5, "--markdown", status=1)
    assert "Gate failed: the time per token is over the limit of +5%" in done.stderr
    assert done.stderr in done.stdout


def test_too_few_steps_are_said_to_be_so(base, tmp_path):
    short = save(tmp_path / "short", 0.5, steps=25)
    text = compare(base, short, "--fail-above", 5).stdout
    assert "Too few steps to judge: time per token +420.0%." in text
    assert "Gate not applied: there are too few steps" in text
    compare(base, short, "--fail-above", 5, "--warmup", 5, status=1)


def test_runs_are_chosen_within_one_folder(runs):
    save(runs, 0.08, run_id="first")
    assert "holds only the run first" in compare(runs, status=2).stderr
    save(runs, 0.09, run_id="second")
    save(runs, 0.10, run_id="third")

    def chosen(*arguments):
        result = as_json(*arguments)
        return result["baseline"]["id"], result["candidate"]["id"]

    assert chosen(runs) == ("second", "third")
    assert chosen(runs, "--base-run", "first") == ("first", "third")
    assert chosen(runs, "--base-run", "third", "--new-run", "first") == ("third", "first")
    assert chosen(*sorted(runs.iterdir())[:2]) == ("first", "second")
    assert "first, second, third" in compare(runs, "--base-run", "absent", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent\x1b[2J"], "absent\\x1b[2J"),
        (["base", "--fail-above", "nan"], "not a percentage"),
        (["base", "--fail-above", "-5"], "not a percentage"),
        (["base", "--warmup", "-1"], "--warmup"),
        (["base", "--json", "--markdown"], "not both"),
        (["--new-run", "job"], "needs --base-run"),
        (["base", "--new-run", "\udcff"], "holds no run"),
        (["base", "-o", "absent/out.md"], "cannot write absent/out.md: No such file"),
        (["base", "-o", "base"], "cannot write base: Is a directory"),
    ],
)
def test_bad_input_is_exit_status_two(base, tmp_path, arguments, words):
    done = compare("base", *arguments, cwd=tmp_path, status=2)
    assert words in done.stderr
    assert (done.stdout, list(tmp_path.iterdir())) == ("", [base])


def test_a_file_gets_what_would_be_printed(base, slower, tmp_path):
    target = tmp_path / "summary.md"
    done = compare(base, slower, "--markdown", "-o", target, "--fail-above", 5, status=1)
    printed = compare(base, slower, "--markdown", "--fail-above", 5, status=1).stdout
    assert (done.stdout, target.read_text("utf-8")) == ("", printed)


@pytest.mark.parametrize("world_size", [1, 3])
def test_the_totals_agree_with_the_report(base, runs, world_size):
    ranks_in_step(
        runs,
        80,
        lambda rank, _step: {"data": 1, "forward__mlp": 5 + rank},
        world_size=world_size,
        work=lambda rank, step: {"tokens": 900 + rank + step},
        noise=0.05,
    )
    report = json.loads(run(STEPWATCH, "report", runs, "--json").stdout)
    steps = report["steps"]
    whole = as_json(base, runs, "--warmup", 0)
    assert whole["candidate"]["steps"] * world_size == steps["count"]
    assert whole["per_step"]["candidate_s"] == pytest.approx(steps["mean_s"])
    totals = {
        tuple(s["path"]): s["host"]["candidate_s"] * steps["count"] for s in whole["sections"]
    }
    assert totals == pytest.approx({tuple(s["path"]): s["total_s"] for s in steps["split"]})
    # The report takes the ranks' overlap from when they really started, some milliseconds apart.
    rate = report["throughput"]["run"]["tokens_per_s"]
    per_token = as_json(base, runs)["per_token"]["candidate_s"]
    assert 1 / per_token == pytest.approx(rate, rel=1e-9 if world_size == 1 else 0.01)


def with_names(folder, names):
    job = Job(folder)
    job.recorder.configure(flops_per_step=1, peak_flops=1e3, device=names[0], convention=names[-1])
    for _ in range(40):
        for name in names:
            with job.recorder.section(name):
                job.clock.advance(0.2)
        job.steps(1, forward=0.08)
    return job.end()


def test_names_stay_text_in_a_terminal_and_in_json(base, runs):
    with_names(runs, NAMES)
    text = in_a_terminal(STEPWATCH, "compare", base, runs, columns=80, NO_COLOR=1)
    assert is_plain_text(text.replace("\r\n", "\n"))
    assert max(map(cells, text.splitlines())) <= 80
    assert "[bold red]markup[/]" in text
    rows = [line for line in text.splitlines() if line.endswith(" new")]
    assert (len(rows), len(set(map(cells, rows)))) == (len(NAMES), 1)
    assert compare(base, runs, env={"PYTHONIOENCODING": "ascii"}).stdout.isascii()
    assert {s["path"][0] for s in as_json(base, runs)["sections"]} == {*NAMES, "data", "forward"}


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_a_name_stays_text_in_markdown(tmp_path, name):
    runs = [with_names(tmp_path / "base", ["plain"]), with_names(tmp_path / "new", [name] * 3)]
    result = sw.compare_runs(*runs)
    assert result.cause.section == (name,)
    markdown = result.to_markdown()
    assert is_plain_text(markdown)
    html = MarkdownIt("commonmark").enable("table").render(markdown)
    own = {"p", "strong", "code", "table", "thead", "tbody", "tr", "th", "td", "ul", "li"}
    assert set(re.findall(r"<(\w+)", html)) == own
    tokens = MarkdownIt("commonmark").enable("table").parse(markdown)
    in_cells = [token.children for token in tokens if token.type == "inline" and token.level == 4]
    code = [cell[0].content for cell in in_cells if cell and cell[0].type == "code_inline"]
    assert len(code) == 3
    if name.isprintable():
        assert name in code


def test_many_sections_are_cut_to_the_largest_changes(base, runs):
    save(runs, 0.08, **{f"layer{at}__inner": 1e-4 * at for at in range(1, 101)})
    text = compare(base, runs).stdout
    assert row(text, "layer100").endswith("new")
    assert "178 smaller" in text
    assert len(as_json(base, runs)["sections"]) == 202


def test_the_manuals_samples_run(python, tmp_path):
    save(tmp_path / "runs" / "main", 0.08)
    save(tmp_path / "runs" / "branch", 0.09)
    (in_python,), (in_cpp,) = (
        [each for each in samples("benchmarking.md", language) if "compare_runs" in each]
        for language in ("python", "cpp")
    )
    assert "slower" in python(f"import stepwatch as sw\n{in_python}").stdout
    (tmp_path / "main.cpp").write_text(in_cpp)
    flags = run(STEPWATCH, "config", "--cflags", "--libs").stdout.split()
    run("c++", "-std=c++20", "main.cpp", *flags, cwd=tmp_path)
    assert "Gate failed" in run(tmp_path / "a.out", cwd=tmp_path, status=1).stdout
