"""The callbacks and the profiler, in the real Trainers."""

import lightning
import pytest
import torch
import transformers
from auto_doubles import (
    BACKWARD,
    FETCH,
    FORWARD,
    LOSS,
    PLAIN_STEP,
    ROWS,
    UPDATE,
    Parts,
    hide_other_tests_objects,  # noqa: F401
    recording,
    splits,
    toy_llama,
    work,
)
from support import PROGRAMS, PYTHON, STEPWATCH, run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import stepwatch as sw
from stepwatch.integrations import huggingface
from stepwatch.integrations.lightning import StepwatchCallback, StepwatchProfiler

pytestmark = pytest.mark.filterwarnings("ignore")
ACCUMULATED = {name: 2 * time for name, time in PLAIN_STEP.items()} | {"optimizer": UPDATE}


@pytest.fixture
def parts(clock):
    return Parts(clock)


def scalars(folder):
    (file,) = folder.rglob("events.out.*")
    events = EventAccumulator(str(file)).Reload()
    return {tag: [each.value for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_a_hugging_face_trainer_logs_the_figures(rec, parts, tmp_path):
    def collate(rows):
        parts.fetch()
        return transformers.default_data_collator(rows)

    model = toy_llama()
    model.lm_head.register_forward_hook(parts.forward)
    model.lm_head.weight.register_hook(parts.backward)
    rows = [{"input_ids": [3] * 4, "attention_mask": [1, 1, 1, 0], "labels": [3] * 4}] * 16
    arguments = transformers.TrainingArguments(
        tmp_path,
        max_steps=4,
        per_device_train_batch_size=1,
        gradient_accumulation_steps=2,
        logging_steps=2,
        eval_strategy="steps",
        eval_steps=2,
        save_steps=2,
        report_to="tensorboard",
        use_cpu=True,
    )
    rec.configure(peak_flops=1000)
    with recording(rec):
        trainer = transformers.Trainer(
            model, arguments, collate, rows, rows[:2], callbacks=[huggingface.StepwatchCallback()]
        )
        trainer.train()
    step = {"data": 2 * FETCH, "forward": 2 * FORWARD, "backward": 2 * BACKWARD}
    assert splits(rec)[1:] == [step] * 3  # Accelerate fetches one batch ahead
    assert (rec.snapshot()["eval"].count, rec.snapshot()["checkpoint"].count) == (2, 2)

    duration = sum(step.values())
    expected = {
        "step_time_s": duration,
        "time_s/data": step["data"],
        "time_s/backward": step["backward"],
        "tokens_per_s": 6 / duration,
        "mfu": sw.Model.from_config(model).train_flops([3, 3]) / duration / 1000,
    }
    _first, logged = [entry for entry in trainer.state.log_history if "loss" in entry]
    events = scalars(tmp_path)
    for name, value in expected.items():
        assert logged[f"stepwatch/{name}"] == pytest.approx(value)
        assert events[f"train/stepwatch/{name}"][1] == pytest.approx(value)


class Automatic(lightning.LightningModule):
    def __init__(self, parts):
        super().__init__()
        self.parts, self.model = parts, parts.model()

    def training_step(self, batch):
        return self.parts.loss(self.model(batch))

    def validation_step(self, batch):
        self.parts.loss(self.model(batch))

    def configure_optimizers(self):
        return self.parts.optimizer(self.model)


class Manual(Automatic):
    def __init__(self, parts):
        super().__init__(parts)
        self.automatic_optimization = False

    def training_step(self, batch):
        self.manual_backward(super().training_step(batch))
        self.optimizers().step()


class TwoOptimizers(Manual):
    def training_step(self, batch):
        for optimizer in self.optimizers():
            self.manual_backward(self.parts.loss(self.model(batch)))
            optimizer.step()

    def configure_optimizers(self):
        return [self.parts.optimizer(self.model) for _ in range(2)]


def fit(module, batches, folder, *, callback=True, profiler=False, **options):
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=2,
        log_every_n_steps=2,
        enable_progress_bar=False,
        default_root_dir=folder,
        callbacks=[StepwatchCallback()] if callback else [],
        profiler=StepwatchProfiler() if profiler else None,
        **options,
    )
    trainer.fit(module, batches, module.parts.loader(3))
    return trainer


@pytest.mark.parametrize("profiler", [False, True], ids=["", "profiler"])
@pytest.mark.parametrize("callback", [False, True], ids=["", "callback"])
@pytest.mark.parametrize(
    ("kind", "accumulate", "step"),
    [
        (Automatic, 1, PLAIN_STEP),
        (Automatic, 2, ACCUMULATED),
        (Manual, 1, PLAIN_STEP),
        (TwoOptimizers, 1, ACCUMULATED | {"data": FETCH, "optimizer": 2 * UPDATE}),
    ],
    ids=["automatic", "accumulating", "manual", "two optimizers"],
)
def test_lightning_steps(rec, parts, tmp_path, kind, accumulate, step, callback, profiler):
    options = {"callback": callback, "profiler": profiler, "accumulate_grad_batches": accumulate}
    rec.configure(peak_flops=1)
    with recording(rec):
        fit(kind(parts), parts.loader(2 * accumulate), tmp_path, **options)
    assert splits(rec) == [step] * 4
    assert work(rec, "samples") == [accumulate * ROWS] * 4
    snap = rec.snapshot()
    assert snap["eval", "forward"].count == 2 + 2 * 3  # with the sanity check
    assert snap["checkpoint"].count == 2
    if callback:
        events = scalars(tmp_path)
        assert set(events["stepwatch/step_time_s"]) == {sum(step.values())}
        assert set(events["stepwatch/time_s/forward"]) == {step["forward"]}
        assert events["stepwatch/mfu"][-1] == pytest.approx(snap.steps.mfu)


def test_the_profiler_adds_any_iterable_callbacks_and_own_blocks(rec, parts, tmp_path):
    class Batches:
        def __len__(self):
            return 2

        def __iter__(self):
            for _ in range(2):
                parts.fetch()
                yield torch.ones(ROWS, 4)

    class Profiled(Automatic):
        def training_step(self, batch):
            with self.trainer.profiler.profile("augment"):
                parts.lose()
            return super().training_step(batch)

    with recording(rec):
        trainer = fit(Profiled(parts), Batches(), tmp_path, profiler=True)
        summary = trainer.profiler.summary()
    assert splits(rec) == [PLAIN_STEP | {"augment": LOSS}] * 4
    assert ("callbacks", "StepwatchCallback") in rec.snapshot()
    assert "augment" in summary


@pytest.mark.parametrize("package", ["lightning", "pytorch_lightning"])
def test_lightning_unmodified_under_the_command(runs, tmp_path, package):
    command = PYTHON, PROGRAMS / "plain_lightning.py", package
    done = run(
        STEPWATCH, "run", "-o", runs, *command, cwd=tmp_path, env={"STEPWATCH_PEAK_TFLOPS": 1}
    )
    assert " is off" not in done.stderr
    snap = sw.read_run(runs).snapshot
    assert (snap.steps.count, snap.steps.work.samples, snap["checkpoint"].count) == (6, 12, 2)
    assert snap.steps.mfu > 0
    assert "eval" in snap
    assert not {("eval",), ("checkpoint",)} & set(snap.steps.split)
