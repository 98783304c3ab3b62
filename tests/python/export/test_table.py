import pytest
from support import row

import stepwatch as sw


@pytest.fixture
def snapshot(rec, clock, spend):
    spend("données", 0.1)
    with rec.section("forward"):
        spend("attention", 0.6)
    clock.advance(0.3)
    rec.bump("cache_hit", 3000)
    rec.bump("cache_miss", 1000)
    rec.work(tokens=30, padded_tokens=40)
    rec.step()
    return rec.snapshot()


def test_the_table_is_a_tree_with_the_largest_share_first(snapshot):
    table = snapshot.format_table("epoch 1")
    assert table.startswith("epoch 1\n")
    assert "60.0%  ██████ " in row(table, "forward")
    assert "30.0%" in row(table, "unattributed")
    assert table.index("forward") < table.index("attention") < table.index("données")
    assert row(table, "attention").index("attention") > row(table, "forward").index("forward")


def test_the_table_shows_work_counters_and_rates(snapshot):
    table = str(snapshot)
    assert "30 tokens/s, 25.0% padding" in table
    assert "3,000" in row(table, "cache_hit")
    assert "75.0%" in row(table, "cache_hit_rate")


@pytest.mark.parametrize(
    ("seconds", "shown"),
    [(5e-9, "5 ns"), (5e-6, "5.00 µs"), (0.05, "50.0 ms"), (5, "5.00 s"), (86400, "24.0 h")],
)
def test_units_suit_each_figure(rec, seconds, shown):
    rec.add("x", seconds)
    assert shown in row(rec.format_table(), "x")


@pytest.mark.parametrize("width", [60, 80, 100])
def test_the_table_fits_its_width(snapshot, width):
    assert max(map(len, snapshot.format_table(width=width).splitlines())) <= width


def test_colour_and_unicode_are_options(snapshot):
    assert "\x1b[" in snapshot.format_table(color=True)
    assert "\x1b" not in snapshot.format_table()
    assert snapshot.format_table(unicode=False).isascii()


def test_control_characters_in_a_name_do_not_reach_the_terminal(rec):
    rec.add("red\x1b[31m\nline", 1)
    assert all(line.isprintable() for line in rec.format_table().splitlines())
    assert "\nline" not in rec.format_table()


def test_an_empty_table_says_so(rec):
    assert "Nothing was recorded" in rec.format_table()


def test_the_function_formats_a_snapshot_or_the_process_recorder(snapshot):
    sw.reset()
    sw.add("global", 1)
    assert "global" in sw.format_table()
    assert sw.format_table(snapshot, "title") == snapshot.format_table("title")
