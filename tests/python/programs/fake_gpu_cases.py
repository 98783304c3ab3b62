"""What other tests take for granted of the fake GPU."""

import copy
import io
import time

import fake_gpu
import pytest
import torch
import transformers

GPU = "fake_gpu"


def operators_cost_what_is_set_and_the_host_does_not_wait():
    fake_gpu.settings.operator_s = 0.01
    start, launches, waits = fake_gpu.mark(), fake_gpu.launches(), fake_gpu.waits()
    fake_gpu.spin(0.2)
    total = torch.ones(2, 4, device=GPU).view(8).sum()
    assert (fake_gpu.launches() - launches, fake_gpu.waits()) == (3, waits)
    assert fake_gpu.since(start).busy_s == pytest.approx(0.22)
    assert total.item() == 8
    assert time.monotonic() >= start.reached_s + 0.22
    assert fake_gpu.waits() == waits + 1


def events_and_marks_show_idle_time():
    start, end = (torch.Event(GPU, enable_timing=True) for _ in range(2))
    first = fake_gpu.mark()
    start.record()
    time.sleep(0.02)
    fake_gpu.spin(0.03)
    end.record()
    truth = fake_gpu.since(first)
    end.synchronize()
    assert end.query()
    assert truth.idle_s >= 0.02
    assert 0.05 <= start.elapsed_time(end) / 1000 <= truth.elapsed_s


def copies_take_time_by_size_and_block_unless_told_not_to():
    fake_gpu.settings.copy_bytes_per_s = 1e5
    busy_s, waits, data = fake_gpu.busy_s(), fake_gpu.waits(), torch.ones(1000).pin_memory()
    moved = data.to(GPU, non_blocking=True)
    assert (fake_gpu.busy_s() - busy_s, fake_gpu.waits()) == (pytest.approx(0.04), waits)
    assert torch.equal(moved.cpu(), data)
    assert (fake_gpu.busy_s() - busy_s, fake_gpu.waits()) == (pytest.approx(0.08), waits + 1)
    assert fake_gpu.current_stream().query()


def a_full_queue_holds_the_host_up():
    fake_gpu.settings.queue_depth = 2
    began = time.monotonic()
    for _ in range(5):
        fake_gpu.spin(0.02)
    assert time.monotonic() - began >= 0.06


def streams_and_devices_run_side_by_side_until_joined():
    main, side = fake_gpu.current_stream(), torch.Stream(GPU)
    start = fake_gpu.mark()
    with side:
        fake_gpu.spin(0.3)
    fake_gpu.spin(0.4, "fake_gpu:1")
    assert fake_gpu.since(start).busy_s == 0
    main.wait_stream(side)
    assert fake_gpu.since(start).elapsed_s >= 0.3
    moved = (torch.ones(2, device="fake_gpu:1") * 2).to("fake_gpu:0")
    assert fake_gpu.since(start).elapsed_s >= 0.4
    assert (moved.device.index, moved.tolist()) == (0, [2, 2])


def training_gives_the_cpus_results_and_can_be_saved():
    nn = torch.nn
    here = nn.Sequential(nn.Conv1d(2, 4, 3), nn.BatchNorm1d(4), nn.LayerNorm(6), nn.Linear(6, 1))
    there = copy.deepcopy(copy.deepcopy(here).to("fake_gpu:1"))
    batch = torch.randn(3, 2, 8)
    for model, inputs in ((here, batch), (there, batch.to("fake_gpu:1"))):
        model(inputs).square().mean().backward()
        torch.optim.SGD(model.parameters(), 0.1).step()
    torch.save(there.state_dict(), saved := io.BytesIO())
    loaded = torch.load(io.BytesIO(saved.getvalue()))
    torch.testing.assert_close({k: v.cpu() for k, v in loaded.items()}, dict(here.state_dict()))
    with torch.autocast(GPU, torch.bfloat16):
        assert there[3](torch.ones(6, device="fake_gpu:1")).dtype == torch.bfloat16


def trainer_and_generate_run_on_it():
    config = transformers.LlamaConfig(
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        vocab_size=64,
        pad_token_id=0,
    )
    model = transformers.LlamaForCausalLM(config)
    rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(3, 64, (8, 6))]
    options = {"per_device_train_batch_size": 2, "max_steps": 3, "disable_tqdm": True}
    arguments = transformers.TrainingArguments("trained", report_to=[], **options)
    assert transformers.Trainer(model, arguments, train_dataset=rows).train().global_step == 3
    assert model.device.type == GPU
    prompt = torch.tensor([[3, 4, 5]])
    there = model.generate(prompt.to(GPU), max_new_tokens=4, do_sample=False)
    assert there.tolist() == model.cpu().generate(prompt, max_new_tokens=4).tolist()


CASES = [
    operators_cost_what_is_set_and_the_host_does_not_wait,
    events_and_marks_show_idle_time,
    copies_take_time_by_size_and_block_unless_told_not_to,
    a_full_queue_holds_the_host_up,
    streams_and_devices_run_side_by_side_until_joined,
    training_gives_the_cpus_results_and_can_be_saved,
    trainer_and_generate_run_on_it,
]

if __name__ == "__main__":
    torch.manual_seed(0)
    settings = fake_gpu.settings
    defaults = settings.operator_s, settings.copy_bytes_per_s, settings.queue_depth
    for case in CASES:
        case()
        fake_gpu.synchronize()
        settings.operator_s, settings.copy_bytes_per_s, settings.queue_depth = defaults
    print(f"{len(CASES)} cases passed")
