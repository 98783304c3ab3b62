"""gpt2's `generate`: the share of its large modules against torch.profiler's, and what it costs."""

import statistics
import time

import torch
from transformers import AutoModelForCausalLM

import stepwatch as sw

LARGE = ("lm_head", "attn", "mlp")
ROUNDS = 7

model = AutoModelForCausalLM.from_pretrained("openai-community/gpt2")
prompt = torch.arange(100, 116)[None]


def generate(tokens: int = 20) -> float:
    start = time.perf_counter()
    options = {"min_new_tokens": tokens, "max_new_tokens": tokens, "pad_token_id": 0}
    model.generate(prompt, attention_mask=torch.ones_like(prompt), **options)
    return time.perf_counter() - start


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

        def enter(*_, label=label):
            ranges.append(torch.profiler.record_function(label).__enter__())

        def leave(*_):
            ranges.pop().__exit__(None, None, None)

        hooks += [module.register_forward_pre_hook(enter), module.register_forward_hook(leave)]
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        generate()
    for hook in hooks:
        hook.remove()
    totals = {event.key: event.cpu_time_total for event in profile.key_averages()}
    return [totals[name] / totals["root"] for name in LARGE]


def speed_ratio() -> float:
    plain_s = generate(40)
    with sw.profile_module(model):
        return plain_s / generate(40)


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
