"""gpt2's `generate`: the share of its large modules against torch.profiler's, and what it costs."""

import copy
import statistics
import time

import torch
from transformers import AutoModelForCausalLM

import stepwatch as sw

LARGE = ("lm_head", "attn", "mlp")
ROUNDS = 7

model = AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
prompt = torch.arange(100, 116)[None]


def generate() -> None:
    options = {"min_new_tokens": 20, "max_new_tokens": 20, "pad_token_id": 0}
    model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)


def own_shares() -> list[float]:
    with sw.profile_module(model, sample_every=1, print_violations=False) as profiler:
        generate()
    report = profiler.report()
    return [report.operations[name].total_s / report.total_s for name in LARGE]


def torch_shares() -> list[float]:
    """By ranges that torch.profiler times itself, round the same modules."""
    hooks, ranges = [], []
    for name, module in model.named_modules():
        label = name.rpartition(".")[2] or "root"
        if label not in (*LARGE, "root"):
            continue

        def enter(*_: object, label: str = label) -> None:
            ranges.append(torch.profiler.record_function(label).__enter__())

        def leave(*_: object) -> None:
            ranges.pop().__exit__(None, None, None)

        hooks += [module.register_forward_pre_hook(enter), module.register_forward_hook(leave)]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        generate()
    for hook in hooks:
        hook.remove()
    totals = {event.key: event.cpu_time_total for event in profile.key_averages()}
    return [totals[name] / totals["root"] for name in LARGE]


@torch.inference_mode()
def speed_ratio() -> float:
    """Of one-token passes, by two models that share their weights and take turns."""
    twin = copy.deepcopy(model, {id(weight): weight for weight in model.parameters()})
    spent = {model: 0.0, twin: 0.0}
    with sw.profile_module(twin):
        for number in range(100):
            for one in (model, twin) if number % 2 else (twin, model):
                start = time.perf_counter()
                one(prompt[:, :1])
                spent[one] += time.perf_counter() - start
    return spent[model] / spent[twin]


def main() -> None:
    generate()
    rounds = [(own_shares(), torch_shares()) for _ in range(ROUNDS)]
    print("\ngpt2's generate, share of the forward passes   stepwatch  torch.profiler")
    for at, name in enumerate(LARGE):
        own, theirs = (statistics.median(one[side][at] for one in rounds) for side in (0, 1))
        verdict = "met" if abs(own / theirs - 1) <= 0.1 else "MISSED"
        print(f"{name:46} {own:9.1%} {theirs:15.1%}   {own / theirs:.2f}x, within 10%: {verdict}")
    ratios = sorted(speed_ratio() for _ in range(ROUNDS))
    print(
        f"tokens a second at the default sampling, against no profiler: "
        f"{statistics.median(ratios):.3f}x ({ratios[0]:.3f} to {ratios[-1]:.3f})"
    )


if __name__ == "__main__":
    main()
