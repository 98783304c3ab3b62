import struct

import pytest
from support import kinds

import stepwatch as sw


@pytest.fixture
def unwritable(tmp_path):
    """A folder that not even root can make."""
    (tmp_path / "file").touch()
    return tmp_path / "file/runs"


@pytest.fixture
def saved(rec, runs):
    """A run file of ten samples, and its size after each was flushed."""
    rec.start(runs, flush_interval_s=3600)
    (file,) = runs.iterdir()
    sizes = []
    for _ in range(10):
        rec.add("x", 1)
        rec.flush()
        sizes.append(file.stat().st_size)
    rec.stop()
    return file, sizes


def test_start_refuses_an_unwritable_folder_and_keeps_the_running_capture(rec, runs, unwritable):
    rec.start(runs)
    with pytest.raises(sw.Error, match=str(unwritable)):
        rec.start(unwritable)
    rec.add("x", 1)
    rec.stop()
    assert sw.read_run(runs).snapshot["x"].count == 1


@pytest.mark.parametrize(
    "options", [{"flush_interval_s": 0}, {"flush_interval_s": float("nan")}, {"max_file_bytes": 1}]
)
def test_start_refuses_unusable_options(rec, runs, options):
    with pytest.raises(ValueError, match="must be"):
        rec.start(runs, **options)
    assert not runs.exists()


def test_an_unwritable_folder_in_the_environment_does_not_stop_the_job(python, unwritable):
    done = python('sw.add("x", 1); print(len(sw.snapshot()))', env={"STEPWATCH_DIR": unwritable})
    assert done.stdout == "1\n"
    assert str(unwritable) in done.stderr


@pytest.mark.parametrize("recovers", [True, False])
def test_a_disk_that_refuses_writes_loses_nothing_already_saved(python, runs, recovers):
    done = python(f"""
        import resource, signal

        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # as in a C++ host, where it is fatal
        sw.start("runs")
        sw.add("early", 1)
        sw.flush()
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        size = sum(file.stat().st_size for file in os.scandir("runs"))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size + 10, limits[1]))
        for _ in range(3):
            sw.add("late", 1)
            print(sw.flush())
        if {recovers}:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    """)
    assert done.stdout.split() == ["False"] * 3
    assert done.stderr.count("tried again") == 1
    run = sw.read_run(runs)
    assert run.snapshot["early"].count == 1
    assert run.complete == recovers
    if recovers:
        assert run.snapshot["late"].count == 3
        assert kinds(run) == ["failed_write"]
    else:
        assert "not saved" in done.stderr


def test_a_file_cut_off_anywhere_gives_the_flushes_before_the_cut(saved, runs):
    file, sizes = saved
    whole = file.read_bytes()
    for size in range(sizes[0], len(whole)):
        file.write_bytes(whole[:size])
        run = sw.read_run(runs)
        flushed = sum(end <= size for end in sizes)
        assert flushed <= run.snapshot["x"].count <= flushed + 1
        assert not run.complete


def test_a_damaged_byte_is_reported_and_costs_at_most_one_flush(saved, runs):
    file, sizes = saved
    whole = file.read_bytes()
    for at in range(sizes[0], len(whole)):
        file.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        run = sw.read_run(runs)
        assert "damaged_file" in kinds(run)
        assert not run.complete
        assert run.snapshot["x"].total_s == run.snapshot["x"].count >= 9


def test_a_file_from_a_newer_version_is_refused(saved, runs):
    file, _ = saved
    content = bytearray(file.read_bytes())
    assert struct.unpack_from("<I", content, 8) == (1,)
    struct.pack_into("<I", content, 8, 2)
    file.write_bytes(content)
    with pytest.raises(sw.Error, match="version"):
        sw.read_run(runs)


@pytest.mark.parametrize("content", [b"", b"not a run file" * 100])
def test_a_file_with_nothing_readable_is_refused_by_name(saved, runs, content):
    file, _ = saved
    file.write_bytes(content)
    with pytest.raises(sw.Error, match=file.name):
        sw.read_run(runs)
