"""Verdicts from counts and order alone, on dumps that a test double writes."""

import json

import pytest
from simulated import of_kind, only
from simulated_dumps import Rank, ranks_after_steps, write_dumps

import stepwatch as sw

PAIRS = {"1": [0, 1], "2": [2, 3]}


@pytest.fixture(params=[False, True], ids=["whole", "only unfinished"])
def verdict(runs, request):
    def verdict(ranks):
        return only(sw.read_run(write_dumps(runs, ranks, only_unfinished=request.param)), "stall")

    return verdict


def issue(ranks, which, *arguments, **options):
    for rank in which:
        ranks[rank].issue(*arguments, **options)
    return ranks


def test_ranks_that_issued_no_more_are_named_together(verdict):
    finding = verdict(issue(ranks_after_steps(8), [0, 1, 2, 4, 5, 7], "0"))
    assert (finding.cause, finding.ranks, finding.rank) == ("own_code", [3, 6], None)
    assert finding.message == (
        "Ranks 3 and 6 are stuck in their own code, with no collective under way. Ranks 0-2, 4, 5 "
        "and 7 wait in all_reduce #21 (1,024 bytes) of the default group."
    )
    assert finding.evidence == {"waiting_ranks": 6}


def test_waits_are_followed_through_groups_and_sends_to_their_root(verdict):
    ranks = ranks_after_steps(6, {**PAIRS, "3": [0, 2, 4], "4": [4, 5]})
    ranks[0].issue("1").issue("0")
    ranks[2].issue("3", "recv 0").issue("2")
    ranks[3].issue("2")
    ranks[4].issue("3", "recv 2")
    ranks[5].issue("4")
    finding = verdict(ranks)
    assert (finding.cause, finding.ranks) == ("own_code", [1])
    assert "Rank 0 waits in all_reduce #21 (1,024 bytes) of group 1. Ranks 2-5 wait for those" in (
        finding.message
    )


def test_a_rank_that_goes_on_issuing_while_its_device_has_failed_is_named(verdict):
    ranks = ranks_after_steps(4, PAIRS)
    ranks[3].issue("2").issue("0")
    ranks[2].done("2").issue("0")
    finding = verdict(issue(ranks, [0, 1], "0"))
    assert (finding.cause, finding.ranks) == ("device", [3])
    assert "Ranks 0-2 wait in all_reduce #21" in finding.message


def test_a_device_that_never_starts_the_collective_is_named_where_starts_are_recorded(verdict):
    ranks = issue(ranks_after_steps(), [0, 2, 3], "0", state="started")
    finding = verdict(issue(ranks, [1], "0"))
    assert (finding.cause, finding.ranks) == ("device", [1])


@pytest.mark.parametrize("odd", [{"name": "all_reduce_barrier"}, {"elements": 1}])
def test_the_rank_with_another_collective_or_size_is_named(verdict, odd):
    ranks = issue(ranks_after_steps(), [0, 1, 3], "0")
    finding = verdict(issue(ranks, [2], "0", **odd))
    assert (finding.cause, finding.ranks) == ("mismatch", [2])


def test_of_two_ranks_that_differ_it_is_the_one_that_left_its_routine(runs):
    ranks = ranks_after_steps(2)
    ranks[0].issue("0", "broadcast")
    ranks[1].issue("0")
    assert only(sw.read_run(write_dumps(runs / "whole", ranks)), "stall").ranks == [0]
    without_history = write_dumps(runs / "unfinished", ranks, only_unfinished=True)
    assert only(sw.read_run(without_history), "stall").ranks == [0, 1]


def test_sizes_may_differ_in_an_all_to_all(verdict):
    ranks = ranks_after_steps()
    for rank in ranks:
        rank.issue("0", "all_to_all", elements=100 + rank.rank)
    finding = verdict(ranks)
    assert (finding.cause, finding.ranks) == ("network", [])
    assert "Ranks 0-3 wait in all_to_all #21" in finding.message


def test_a_rank_that_issues_two_groups_in_the_other_order_is_named(verdict):
    ranks = ranks_after_steps(4, {"1": range(4)})
    for rank in ranks:
        for group in "10" if rank.rank == 3 else "01":
            rank.issue(group)
    finding = verdict(ranks)
    assert (finding.cause, finding.ranks) == ("mismatch", [3])


def test_two_ranks_that_both_receive_first_are_named_and_not_those_behind_them(verdict):
    ranks = issue(ranks_after_steps(4, PAIRS), [2, 3], "0")
    ranks[0].issue("1", "recv 1")
    ranks[1].issue("1", "recv 0")
    finding = verdict(ranks)
    assert (finding.cause, finding.ranks) == ("mismatch", [0, 1])


def test_a_send_that_has_met_its_receive_waits_for_the_network(verdict):
    ranks = issue(ranks_after_steps(4, PAIRS), [2, 3], "0")
    ranks[0].issue("1", "send 1")
    ranks[1].issue("1", "recv 0")
    assert verdict(ranks).cause == "network"


def test_a_receive_that_was_issued_long_ahead_hides_no_culprit(verdict):
    ranks = ranks_after_steps(3)
    ranks[0].issue("0", "recv 1").issue("0")
    ranks[1].issue("0", "recv 0").issue("0")
    assert verdict(ranks).ranks == [2]


def test_a_count_of_sends_is_not_taken_for_one_of_collectives(verdict):
    ranks = ranks_after_steps(2)
    ranks[0].done("0", "send 1", times=21).issue("0")
    ranks[1].done("0", "recv 0", times=21)
    finding = verdict(ranks)
    assert (finding.cause, finding.ranks) == ("own_code", [1])


def test_a_batch_of_sends_has_the_state_of_the_entry_that_ends_it(verdict):
    ranks = ranks_after_steps(2, {"1": [0, 1]})
    for rank in ranks:
        rank.issue("1", f"send {1 - rank.rank}").issue("1", f"recv {1 - rank.rank}")
        first = rank.entries[-2]
        rank.entries[-1]["p2p_seq_id"] = first["p2p_seq_id"]
        rank.entries.append(first | {"profiling_name": "nccl:coalesced", "state": "completed"})
    finding = verdict(issue(ranks, [0], "0"))
    assert (finding.cause, finding.ranks) == ("own_code", [1])


def test_a_rank_with_no_dump_is_named_only_if_nothing_else_is_at_fault(runs):
    ranks = issue(ranks_after_steps(), [0, 1], "0")
    run = sw.read_run(write_dumps(runs, ranks[:3]))
    assert (only(run, "stall").ranks, run.missing_ranks) == ([2], [3])
    assert "Nothing is known of rank 3." in only(run, "stall").message
    finding = only(sw.read_run(write_dumps(runs, issue(ranks, [2], "0")[:3])), "stall")
    assert (finding.cause, finding.ranks) == ("no_file", [3])


def test_the_lines_that_issued_the_collectives_are_named(runs):
    library = ("all_reduce", "/venv/lib/python3.11/site-packages/torch/distributed/c10d.py", 9)
    ranks = ranks_after_steps(2)
    for rank in ranks:
        rank.done("0", frames=[library, ("log_loss", "/job/train.py", 31)])
    ranks[0].issue("0", frames=[library, ("reduce_gradients", "/job/train.py", 52)])
    finding = only(sw.read_run(write_dumps(runs, ranks)), "stall")
    assert [(frame.function, frame.line) for frame in finding.frames] == [
        ("log_loss", 31),
        ("reduce_gradients", 52),
    ]
    assert "Rank 1 issued its last collective in log_loss (train.py:31)." in finding.message


def test_dumps_with_nothing_unfinished_give_no_verdict_and_no_all_clear(runs):
    run = sw.read_run(write_dumps(runs, ranks_after_steps()))
    assert [finding.kind for finding in run.findings] == ["no_hang"]
    assert of_kind(run, "stall") == []


def test_every_output_has_the_verdict(runs):
    run = sw.read_run(write_dumps(runs, issue(ranks_after_steps(), [0, 1, 3], "0")))
    saved = json.loads(run.to_json())
    assert saved["findings"][0]["ranks"] == [2]
    (group,) = saved["processes"][0]["process_groups"]
    assert (group["size"], group["issued"], group["completed"]) == (4, 21, 20)
    assert [(each["number"], each["state"]) for each in group["recent"][-2:]] == [
        (20, "completed"),
        (21, "issued"),
    ]
    lines = [" ".join(line.split()) for line in run.format_report().splitlines()]
    assert "the default group 2 20 20" in lines
    assert "0, 1 and 3 21 20 all_reduce #21" in lines
    assert "Rank 2 is stuck in its own code" in run.to_html()


def test_thousands_of_ranks_in_a_chain_lead_to_its_end(runs):
    ranks = [Rank(rank, {str(rank): [rank, (rank + 1) % 3000]}) for rank in range(3000)]
    for rank in ranks[:-1]:
        rank.issue(str(rank.rank), f"recv {rank.rank + 1}")
    finding = only(sw.read_run(write_dumps(runs, ranks)), "stall")
    assert (finding.ranks, finding.evidence["waiting_ranks"]) == ([2999], 2999)
    assert len(finding.message) < 300
