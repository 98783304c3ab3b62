"""What `stepwatch top` shows of simulated jobs. The time of day is given, not waited for."""

import json
import re
import time

import pytest
from doubles import ScriptedEvents
from other_machine import disguise
from simulated import Job, ranks_in_step
from support import PYTHON, STEPWATCH, row, run
from terminal_names import NAMES, cells, is_plain_text

import stepwatch as sw
from stepwatch import _core

TOKENS = {"tokens": 1000}


class View:
    def __init__(self, folder, run_id=""):
        self.job = _core.LiveJob(folder, run_id)

    def __call__(self, width=100, height=50, *, later_s=0, color=False, unicode=True):
        self.job.refresh(time.time() + later_s)
        return self.job.format(width=width, height=height, color=color, unicode=unicode)

    def right_after_a_write(self, run, **options):
        """However long the test has taken since."""
        return self(later_s=run.processes[0].flushed_unix_s - time.time(), **options)


@pytest.fixture
def view(runs):
    return View(runs)


def flushed(job):
    job.recorder.flush()
    return job


def test_it_waits_for_a_job_and_follows_it_to_its_end(runs, view):
    assert view().startswith(f"waiting  for a job to write to {runs}"[:90])
    runs.mkdir()
    assert "holds no run" in " ".join(view().split())
    job = flushed(Job(runs))
    assert re.match(r"running .*\nno step in ", view())
    flushed(job.steps(4, TOKENS, forward=0.5))
    assert "500 ms per step   2,000 tokens/s   warm-up, 4 steps" in view()
    job.steps(70, TOKENS, forward=0.1).end()
    assert "100 ms per step   10,000 tokens/s   last 50 steps" in view()
    assert view(later_s=7200).startswith("ended")
    assert View(runs)(later_s=7201).startswith("ended 2.00 h ago")


def test_a_newer_run_takes_over_unless_one_was_chosen(runs, view):
    Job(runs, run_id="old").steps(90, loading=0.1).end()
    chosen = View(runs, "old")
    assert "run old" in view()
    Job(runs, run_id="new").steps(200, forward=0.1).end()
    assert "190 steady steps" in view()
    assert "run old" in chosen()


def test_the_split_is_of_the_latest_steps(runs, view):
    job = flushed(Job(runs).steps(300, data=0.01, forward__mlp=0.09))
    assert re.search(r"90.0% .* 90.0 ms$", row(view(), "mlp"))
    for _ in range(10):
        flushed(job.steps(10, data=0.06, forward__mlp=0.09, _=0.05))
        text = view()
    assert re.search(r"\nlast 50 steps +share +per step +whole run\n", text)
    assert re.search(r"30.0% .* 60.0 ms +22.8 ms$", row(text, "data"))
    assert re.search(r"25.0% .* 50.0 ms +12.8 ms$", row(text, "unattributed"))
    assert "warning: Steps are 2.0 times as slow since step 300" in text


def test_the_sparkline_shows_a_change_and_marks_a_spike(runs, view):
    Job(runs).steps(20, forward=0.1).steps(1, forward=2).steps(20, forward=0.2).end()
    (line,) = [line for line in view(height=8).splitlines() if " 0 to" in line]
    assert line.split() == ["all", "41", "▂" * 20 + "▲" + "▄" * 20, "0", "to", "400", "ms"]


def test_the_most_urgent_kind_comes_first(runs, view):
    job = Job(runs).steps(100, forward=0.1).steps(100, forward=0.2)
    job.recorder.add("forward", -1)
    job.end()
    text = view(height=60)
    assert text.index("warning: Steps are 2.0 times") < text.index("warning: Dropped 1 negative")


def test_mfu_has_its_basis_and_a_device_its_time(runs, view):
    job, device = Job(runs), ScriptedEvents()
    job.recorder.configure(flops_per_token=1e9, peak_flops=2e13, convention="6N")
    job.recorder.gauge("loss", 2.5)
    for _ in range(20):
        with job.recorder.section("forward", device=device):
            device.launch(0.08)
        device.run_all()
        job.recorder.wait_for_devices()
        job.steps(1, TOKENS, sync=0.1)
    job.end()
    text = view(width=200)
    assert re.search(r"50.0% MFU .*\nbasis: .* peak 20 TFLOP/s .* FLOPs 6N\n", text)
    assert re.search(r"0 ns +80.0 ms", row(text, "forward"))
    assert "\nloss 2.5\n" in text


def test_it_reads_only_what_is_new(runs, view):
    job = flushed(Job(runs).steps(3000, forward=0.1))
    view()
    (file,) = runs.iterdir()
    size = file.stat().st_size
    assert view.job.bytes_read == size
    # Were any of this read again, it would be reported as damage.
    with file.open("r+b") as old:
        old.write(bytes(size))
    flushed(job.steps(5, forward=0.1))
    assert "3,005 steps in" in view()
    assert "error" not in view()
    assert view.job.bytes_read == file.stat().st_size
    assert sw.read_run(runs).snapshot.steps.count == 5


def test_it_goes_on_when_the_writer_shortens_its_file(runs, view):
    job = Job(runs, max_file_bytes=65536)
    sizes = []
    for done in range(500, 10001, 500):
        flushed(job.steps(500, forward=0.1))
        sizes.append(next(runs.iterdir()).stat().st_size)
        assert f"\n{done:,} steps in" in view()
    assert sizes != sorted(sizes)


def test_a_write_under_way_is_no_damage_until_the_job_falls_silent(runs, view):
    job = flushed(Job(runs).steps(20, forward=0.1))
    with next(runs.iterdir()).open("ab") as file:
        file.write(b"\xf5swc")
    assert "cut off" not in view.right_after_a_write(sw.read_run(runs))
    late = " ".join(view(later_s=60).split())
    assert re.match(r"silent for \d+ s .* stopped writing.* it is cut off", late)
    job.end()


def test_a_clock_that_disagrees_is_no_silence(runs, view):
    job = flushed(Job(runs).steps(20, forward=0.1))
    assert view(later_s=3600).startswith("silent")
    flushed(job.steps(1, forward=0.1))
    assert view(later_s=3601).startswith("running")


def test_a_stall_says_where_the_job_is(runs, view):
    job = Job(runs).steps(30, forward=0.1)
    with job.recorder.section("data"), job.recorder.section("read"):
        job.clock.advance(45)
        flushed(job)
        text = view(80, 16)
    assert text.startswith("stalled")
    assert re.search(r"\nopen now +for\ndata > read +45.0 s\n\n", text)
    assert "error: Step 30 has not ended after" in text
    flushed(job.steps(2, forward=0.1))
    assert view().startswith("running")


HANGS = """
os.environ.update(RANK="1", WORLD_SIZE="2", STEPWATCH_RUN_ID="job")
sw.start("runs")
sw.step()
with sw.section("backward"):
    sw.flush()
    print("ready", flush=True)
    sys.stdin.read()
"""


def test_a_rank_that_dies_is_named_and_then_so_is_the_job(runs, view, launch, script):
    other = launch(PYTHON, script(HANGS))
    job = flushed(Job(runs, rank=0, world_size=2).steps(5, forward=0.1))
    assert "died" not in view(later_s=5)
    other.kill()
    other.wait()
    view(later_s=5)
    flushed(job)
    text = view(later_s=9)
    assert text.startswith("running")
    assert row(text, "1").endswith("died")
    assert "error: Rank 1 died" in text
    assert row(text, "backward").endswith("rank 1")
    job.end()
    assert view(later_s=20).startswith("died")


def test_a_process_of_another_host_can_only_fall_silent(runs, view, launch, script):
    other = launch(PYTHON, script(HANGS))
    other.kill()
    other.wait()
    assert View(runs)(later_s=60).startswith("died")
    disguise(sw.read_run(runs).processes[0], "host")
    assert view(later_s=60).startswith("silent")


def test_a_killed_worker_does_not_spoil_an_ended_job(runs, view, launch, script):
    source = HANGS.replace('RANK="1", WORLD_SIZE="2", ', "").replace("sw.step()", "")
    worker = launch(PYTHON, script(source))
    worker.kill()
    worker.wait()
    Job(runs).steps(20, forward=0.1).end()
    text = view(later_s=60)
    assert text.startswith("ended")
    assert "backward" not in text


@pytest.fixture
def many_ranks(runs):
    return ranks_in_step(
        runs,
        30,
        lambda rank, _step: {"data": 0.01, "forward__mlp": 0.15 if rank == 37 else 0.09},
        world_size=48,
        work=lambda _rank, _step: TOKENS,
    )


def test_of_many_ranks_the_busiest_come_first(many_ranks, view):
    lines = view(80, 24).splitlines()
    at = next(at for at, line in enumerate(lines) if line.startswith("rank "))
    assert re.search(r"^37 .* 30 +170 ms +160 ms +10.0 ms +5,882$", lines[at + 1])
    assert any(re.fullmatch(r"4\d more, none of them busier", line) for line in lines[at:])
    assert re.search(r"per step +rank +host", view(160, 24))


def test_it_fits_a_terminal_of_any_size(many_ranks, view):
    view()
    for width in (1, 2, 4, 20, 37, 40, 80, 139, 140, 300):
        for height in range(1, 45):
            style = {"width": width, "height": height, "unicode": True}
            plain = view.job.format(color=False, **style)
            assert 0 < len(plain.splitlines()) <= height
            assert max(map(cells, plain.splitlines())) <= width
            assert re.sub(r"\x1b\[\d+m", "", view.job.format(color=True, **style)) == plain
    assert re.search(r"tokens/s.*\n\nwarning: The other ranks wait for rank 37", view(80, 6))


def test_a_job_without_steps_shows_its_sections(rec, spend, runs, view):
    rec.start(runs)
    spend("decode", 0.25)
    rec.flush()
    assert "250 ms" in row(view(), "decode")
    rec.stop()


@pytest.mark.parametrize("width", [80, 160])
def test_names_stay_text(runs, view, width):
    job = Job(runs)
    for _ in range(20):
        for name in NAMES:
            with job.recorder.section(name):
                job.clock.advance(0.01)
        job.recorder.gauge(NAMES[0], 1)
        job.recorder.step()
    with job.recorder.section(NAMES[0]), job.recorder.section(NAMES[6]):
        job.clock.advance(60)
        flushed(job)
    text = view(width)
    assert is_plain_text(text)
    assert "[bold red]markup[/]" in text
    assert max(map(cells, text.splitlines())) <= width
    before_share = [line.split("10.0%")[0] for line in text.splitlines() if "10.0%" in line]
    assert (len(before_share), len(set(map(cells, before_share)))) == (len(NAMES), 1)
    assert view(width, unicode=False).isascii()


def test_piped_output_is_one_plain_view_that_agrees_with_the_report(runs):
    job = Job(runs, noise=0.2)
    job.recorder.configure(flops_per_token=1e9, peak_flops=2e13)
    job.steps(120, TOKENS, data=0.02, forward__mlp=0.15).end()
    report = json.loads(run(STEPWATCH, "report", runs, "--json").stdout)
    done = run(STEPWATCH, "top", runs)
    assert (is_plain_text(done.stdout), done.stderr) == (True, "")
    steps, window = report["steps"], report["throughput"]["window"]
    assert f"\n{steps['count']} steps in {report['elapsed_s']:.1f} s" in done.stdout
    assert f"{window['tokens_per_s']:,.0f} tokens/s   {window['mfu']:.1%} MFU" in done.stdout
    steady = steps["steady"]
    assert len(steady["split"]) == 3
    for part in steady["split"]:
        line = row(done.stdout, part["path"][-1])
        assert f"{part['total_s'] / steady['total_s']:.1%}" in line
        assert float(line.split()[-2]) == pytest.approx(1e3 * part["total_s"] / 110, rel=0.005)


def test_bad_input_is_exit_status_two(runs, tmp_path):
    assert "No such file" in run(STEPWATCH, "top", runs, status=2).stderr
    assert "--interval" in run(STEPWATCH, "top", runs, "--interval", "nan", status=2).stderr
    (tmp_path / "notes").write_text("no run")
    with pytest.raises(sw.Error, match="notes"):
        View(tmp_path / "notes")()
    Job(runs).end()
    (file,) = runs.iterdir()
    content = file.read_bytes()
    file.write_bytes(content[:8] + (99).to_bytes(4, "little") + content[12:])
    with pytest.raises(sw.Error, match="Upgrade stepwatch"):
        View(runs)()
