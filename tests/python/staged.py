"""Loops as an adapter records them, on a manual clock."""

from simulated import Job

from stepwatch import _core


class Loop(Job):
    def __init__(self, folder, **options):
        super().__init__(folder, **options)
        self.stages = _core.Stages(self.recorder)

    def begin(self, name):
        self.stages.begin(name, None, "")

    def stage(self, path, seconds):
        names = path.split("/")
        for name in names:
            self.begin(name)
        self.clock.advance(seconds)
        for _ in names:
            self.stages.end()

    def gap(self, place, seconds):
        self.clock.advance(seconds)
        self.stages.name_gap(place)

    def train(self, count=1, *, loss=0.0, log=0.0, scale=1.0, flops=None):
        """Steps of 32 samples, with 30 ms in sections."""
        for _ in range(count):
            self.gap("after optimizer", log)
            self.stage("forward", 0.010 * scale)
            self.gap("between forward and backward", loss)
            self.stage("backward", 0.015 * scale)
            self.stage("optimizer", 0.005 * scale)
            self.stages.work("training", [], None, None, 32, flops)
            self.stages.hold_step(True)
            self.stages.commit_step()
        return self

    def outside(self, path, seconds):
        self.stage(path, seconds)
        self.stages.skip_time()
        return self

    def between_epochs(self, seconds):
        self.gap("between epochs", seconds)
        self.stages.skip_time()
        return self
