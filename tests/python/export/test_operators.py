"""Profiles of operators in the report, the JSON, Python and the exported tables."""

import csv
import io
import json
import re

import pytest
from exported import export
from saved_operators import device, operator, profile, profiled_run
from simulated import Job
from support import near, row
from terminal_names import NAMES, cells, is_plain_text

ADD = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>, "
    "at::detail::Array<char*, 3> >(int, at::native::CUDAFunctor_add<float>)"
)
MM = operator(
    "aten::mm",
    8,
    2,
    kernels=[("gemm_large", 4, 80), ("gemm_small", 4, 20)],
    elements=4096.0,
    flops=2e13,
    peak=8e14,
    shapes="[16, 16], [16, 16]",
)
ON_GPU = profile(
    MM,
    operator("aten::add", 20, 6, kernels=[(ADD, 20, 40)]),
    operator("aten::view", 100, 12),
    loose=[("gemm_small", 2, 10), ("ncclKernel_AllReduce", 2, 50)],
    device=device(200, 160, communication=50, exposed=10, idle={"data": 30, "launches": 10}),
    note="Some shapes are missing.",
)
ON_CPU = profile(operator("aten::mm", 8, 60, flops=3e9), operator("aten::relu", 4, 20))


def figures(text, name):
    """The cells of a table's row, without its bar."""
    return re.split(r"\s{2,}", re.sub("[█-▏]", "", row(text, name)).strip())[1:]


def table(text, heading):
    (found,) = [part for part in text.split("\n\n") if part.startswith(heading)]
    return found


def test_the_report_has_the_devices_time(runs):
    shown = table(profiled_run(runs, ON_GPU).format_report(), "device ")
    assert figures(shown, "busy") == ["80.0%", "160 ms"]
    assert figures(shown, "exposed communication") == ["5.0%", "10.0 ms"]
    assert figures(shown, "overlapped communication") == ["20.0%", "40.0 ms"]
    assert figures(shown, "idle") == ["20.0%", "40.0 ms"]
    assert figures(shown, "data") == ["15.0%", "30.0 ms"]


def test_kernels_are_under_their_operators_and_for_one_step(runs):
    shown = table(
        profiled_run(runs, ON_GPU).format_report(), "operators and their kernels, per step"
    )
    assert [re.split(r"\s{2,}", line)[0] for line in shown.splitlines()[1:]] == [
        "aten::mm",
        "├ gemm_large",
        "└ gemm_small",
        "kernels with no operator",
        "├ ncclKernel_AllReduce",
        "└ gemm_small",
        "aten::add",
        "└ vectorized_elementwise_kernel<4, CUDAFunctor_add<float>, Array<char*, 3>>"[:71] + "...",
    ]
    assert figures(shown, "aten::mm") == ["50.0%", "50.0 ms", "4"]
    assert figures(shown, "kernels with no operator") == ["30.0%", "30.0 ms"]


def test_products_are_set_against_the_peak(runs):
    shown = table(profiled_run(runs, ON_GPU).format_report(), "matmuls")
    assert figures(shown, "aten::mm") == ["50.0 ms", "bf16", "200", "800", "25.0%", MM["shapes"]]


def test_without_a_device_operators_are_by_their_own_time(runs):
    text = profiled_run(runs, ON_CPU).format_report()
    assert figures(table(text, "operators, per"), "aten::mm") == [
        "75.0%",
        "30.0 ms",
        "60.0 ms",
        "4",
    ]
    assert "of peak" not in text
    assert "No bf16 peak is known" in " ".join(text.split())
    assert "busy" not in text


def test_it_says_which_steps_and_why_and_the_cost(runs):
    slow = profile(MM, reason="slowdown", first=30, steps=1)
    text = " ".join(profiled_run(runs, ON_GPU, slow).format_report().split())
    for words in ("steps 10 to 11", "warm-up", "H100", "30.0 ms", "shapes are missing", "step 30"):
        assert words in text.partition("Operators and kernels")[2]


def test_it_is_short_unless_all_is_asked_for(runs):
    many = [
        operator(f"op{n}", 1, 1, kernels=[(f"kernel{n}_{k}", 1, 1) for k in range(9)])
        for n in range(100)
    ]
    saved = profiled_run(runs, profile(*many, device=device(1000, 900), steps=1)).operators
    short = table(saved.format_report(), "operators and their")
    assert figures(short, "92 more") == ["92.0%", "828 ms"]
    assert len(saved.format_report().splitlines()) < 50
    assert len(set(re.findall(r"kernel\d+_\d", saved.format_report(all=True)))) == 900


@pytest.mark.parametrize("width", [60, 80, 100, 200])
def test_long_names_are_cut_to_fit_and_still_differ(runs, width):
    lambdas = "void ns::loop<ns::copy(ns::Iter&)::{{lambda()#{}}}::operator()() const>(int)"
    names = [
        *(f"Cijk_{'Alik_' * 40}MT{tile}_{'SN_' * 40}{end}" for tile in (64, 128) for end in "AB"),
        *(lambdas.format(number) for number in (3, 7)),
        *(f"{'x' * 300}{a}{'y' * 300}{b}" for a in "12" for b in "12"),
    ]
    loose = [(name, 1, 5) for name in names]
    saved = profiled_run(runs, profile(MM, loose=loose, device=device(200, 150))).operators
    text = saved.format_report(width=width, all=True)
    assert max(map(cells, text.splitlines())) <= width
    shown = re.findall(r"^[├└] (.*?)  ", table(text, "operators and"), re.M)
    assert len(set(shown)) == len(names) + 2
    assert all(any(part in name for name in shown) for part in ("#3", "#7", "MT6", "MT1"))


def test_each_rank_has_its_device(runs):
    for rank, exposed in enumerate((60, 5)):
        own = device(200, 160, communication=60, exposed=exposed, idle={"launches": 40})
        saved = profiled_run(runs, profile(MM, device=own), rank=rank, world_size=2)
    text = saved.format_report()
    assert figures(table(text, "device of rank"), "1")[2:5] == ["155 ms", "5.00 ms", "20.0%"]
    assert figures(table(text, "operators and"), "aten::mm") == ["100.0%", "50.0 ms", "4"]
    report = json.loads(saved.to_json())
    assert [r["device"]["exposed_communication_s"] for r in report["ranks"]] == [0.06, 0.005]
    assert report["device"]["exposed_communication_s"] == near(0.065)


def without_repeats(pairs):
    assert len(pairs) == len(dict(pairs))
    return dict(pairs)


def test_the_json_and_python_have_the_same_sums(runs):
    saved = profiled_run(runs, ON_GPU)
    report = json.loads(saved.to_json(), object_pairs_hook=without_repeats)
    assert {"name": ADD, "count": 20, "total_s": 0.04} in report["kernels"]
    product = report["operators"][0]["product"]
    assert (product["flops_per_s"], product["peak_share"]) == pytest.approx((2e14, 0.25))
    assert report["device"]["idle_share"] == pytest.approx(0.2)

    def assert_same(found, held):
        if isinstance(found, dict):
            for key, value in found.items():
                assert_same(value, getattr(held, key))
        elif isinstance(found, list):
            for pair in zip(found, held, strict=True):
                assert_same(*pair)
        else:
            assert found == held

    whole = report["profiled"] | {key: report[key] for key in ("operators", "kernels", "device")}
    assert_same(whole, saved.operators)
    whole["copies"] = report["copies"]
    assert report["processes"][0]["operator_profiles"] == [whole]
    assert json.loads(saved.processes[0].operator_profiles[0].to_json()) == whole
    with pytest.raises(AttributeError):
        saved.operators.steps = 3


def test_a_run_without_a_profile_has_none(runs):
    saved = Job(runs, rank=0).steps(3, forward=0.1).end()
    report = json.loads(saved.to_json())
    assert (report["operators"], report["kernels"]) == ([], [])
    assert report["device"] is report["profiled"] is report["ranks"][0]["device"] is None
    assert saved.operators is None
    assert "Operators" not in saved.format_report()


def rows_of(runs, name):
    return list(csv.DictReader(io.StringIO(export(runs, "csv", "-", "--table", name).stdout)))


def test_the_exported_tables(runs):
    profiled_run(runs, ON_GPU)
    first = rows_of(runs, "operators")[0]
    assert (first["name"], first["reason"], first["calls"]) == ("aten::mm", "usual", "8")
    assert (float(first["device_s"]), float(first["peak_share"])) == pytest.approx((0.1, 0.25))
    assert {each["name"]: each["calls"] for each in rows_of(runs, "kernels")}["gemm_small"] == "6"


@pytest.mark.parametrize("unicode", [True, False])
def test_names_stay_text(runs, unicode):
    names = [*NAMES, "", " ", "=1+1", "void (", "((", "a::", "::{", "k" * 100_000]
    operators = [operator(n, 1, 1, kernels=[(n, 1, 1)], flops=1e9, shapes=n) for n in names]
    own = device(90, 40, idle=dict.fromkeys(names, 1), name=NAMES[0] * 99)
    saved = profiled_run(runs, profile(*operators, device=own, note=NAMES[0]))
    text = saved.format_report(all=True, unicode=unicode)
    assert is_plain_text(text)
    assert unicode or text.isascii()
    assert "(no name)" in text
    assert max(map(cells, text.splitlines())) <= 100
    assert is_plain_text(repr(saved.operators.kernels))
    assert {each["name"] for each in json.loads(saved.to_json())["kernels"]} == set(names)
    for name in ("operators", "kernels"):
        cells_of_names = [each["name"] for each in rows_of(runs, name)]
        assert "'=1+1" in cells_of_names
        assert all(map(is_plain_text, cells_of_names))


@pytest.mark.parametrize("amount", [0, 1e-6, 1e30])
@pytest.mark.parametrize("number", [0.0, -1.0, 5e-324, 1.7e308])
def test_absurd_numbers_are_no_nan_or_inf(runs, amount, number):
    count = min(int(amount), 2**64 - 1)
    odd = operator(
        "op", count, amount, kernels=[("k", count, amount)], flops=number, peak=number or 5e-324
    )
    for rank in range(2):
        own = device(amount, 5, exposed=1e30, idle={"data": 7})
        saved = profiled_run(runs, profile(odd, device=own, steps=count), rank=rank, world_size=2)
    text = saved.format_report(all=True)
    assert max(map(cells, text.splitlines())) <= 100
    assert not re.search(r"\b(nan|inf)\b", text + saved.to_json())
