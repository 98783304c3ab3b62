#include "doubles/scripted_stream.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

class DeviceSections : public OnManualClock {
 public:
  // A millisecond on the host.
  void launch(const Name& name, Seconds work, int layer = kNoLayer) {
    const DeviceSection section = recorder.section(name, stream, layer);
    clock.advance(1ms);
    device->launch(work);
  }

  static std::vector<double> device_ms(const StepSeries& steps, const Path& path) {
    std::vector<double> times;
    for (const Step& step : steps)
      times.push_back(step.split.contains(path) ? ms(step.split.at(path).device) : -1);
    return times;
  }

  std::shared_ptr<ScriptedStream> device = std::make_shared<ScriptedStream>();
  Stream stream{device};
};

TEST_F(DeviceSections, ReturnAtOnceAndTheirTimeArrivesLater) {
  launch("forward", 40ms, 2);
  recorder.step();
  const Snapshot early = recorder.snapshot();
  EXPECT_EQ(ms(early.at({"forward"}).total()), 1);
  EXPECT_EQ(early.at({"forward"}).device.count(), 0);
  EXPECT_THAT(kinds(findings(early)), ElementsAre("device_pending"));

  device->run_all();
  const Snapshot late = recorder.snapshot();
  EXPECT_EQ(ms(late.at({"forward"}).device.per_layer.at(2).total()), 40);
  EXPECT_EQ(as_dict(late).at("device_s/forward"), 0.04);
  EXPECT_TRUE(findings(late).empty());
  EXPECT_EQ(device->waits, 0);
}

TEST_F(DeviceSections, AreCreditedToTheStepThatLaunchedThem) {
  start_capture();
  launch("forward", 500ms);  // set-up, in no step
  recorder.begin_step();
  for (int step = 1; step <= 6; ++step) {
    launch("forward", step * 10ms);
    if (step == 2) device->run_all();
    if (step == 2) launch("other", 0ms);  // finds the time of its own step, which is still open
    recorder.step();
    if (step == 4) recorder.flush();  // steps 3 and 4 are on the disk before their time arrives
  }
  recorder.wait_for_devices();
  recorder.stop();

  const stepwatch::Run run = read_run(folder.path());
  for (const StepSeries& steps : {recorder.recent_steps(), read_steps(run.processes.at(0))}) {
    EXPECT_THAT(device_ms(steps, {"forward"}), ElementsAre(10, 20, 30, 40, 50, 60));
  }
  EXPECT_EQ(ms(run.snapshot.steps.split.at({"forward"}).device), 210);
  EXPECT_EQ(ms(run.snapshot.at({"forward"}).device.total()), 710);
  EXPECT_EQ(format_table(run.snapshot), format_table(recorder.snapshot()));
}

TEST_F(DeviceSections, KeepTheirStepsThroughCompaction) {
  start_capture({.max_file_bytes = 64 << 10});
  for (int step = 1; step <= 20'000; ++step) {
    launch("forward", 3ms);
    recorder.step();
    if (step % 100 == 0) recorder.flush();
    if (step % 7 == 0) device->run_all();
  }
  recorder.wait_for_devices();
  recorder.stop();
  const StepSeries rows = read_steps(read_run(folder.path()).processes.at(0));
  EXPECT_LT(rows.size(), 5000);
  for (const Step& row : rows) {
    ASSERT_EQ(ms(row.split.at({"forward"}).device), 3 * static_cast<double>(row.count));
  }
}

TEST_F(DeviceSections, TellTimedWorkFromTheRest) {
  {
    const DeviceSection outer = recorder.section("forward", stream);
    launch("attention", 45ms);
    device->launch(15ms);
  }
  device->launch(30ms);
  device->run_all();
  static_cast<void>(recorder.snapshot());
  clock.advance(99ms);
  recorder.step();
  recorder.wait_for_devices();
  const std::string table = format_table(recorder.snapshot());
  EXPECT_THAT(
      table,
      HasSubstr("scripted: 60.0 ms in timed work (60.0%), 40.0 ms outside timed work (40.0%)"));
  EXPECT_THAT(table, ::testing::ContainsRegex("attention.* 1.00 ms +45.0 ms"));
}

TEST_F(DeviceSections, ThatOverlapCoverTheirStreamOnce) {
  DeviceSection first = recorder.section("a", stream);
  device->launch(10ms);
  DeviceSection second = recorder.section("b", stream);
  device->launch(20ms);
  first.end();
  recorder.wait_for_devices();
  launch("c", 20ms);
  second.end();
  clock.advance(199ms);
  recorder.wait_for_devices();
  const StreamStats stats = recorder.snapshot().streams.at("scripted");
  EXPECT_EQ(ms(stats.timed), 50);
  EXPECT_EQ(ms(stats.outside()), 150);
}

TEST_F(DeviceSections, KeepTheirHostTimeWhenTheDeviceGivesNone) {
  device->capturing = true;
  launch("x", 1ms);
  device->capturing = false;
  device->fail_next_record = true;
  launch("x", 1ms);
  const Snapshot snapshot = recorder.snapshot();
  EXPECT_EQ(snapshot.at({"x"}).count(), 2);
  EXPECT_EQ(snapshot.at({"x"}).device.count(), 0);
  EXPECT_THAT(kinds(findings(snapshot)), ElementsAre("device_error", "graph_capture"));
}

TEST_F(DeviceSections, AreNeverPolledByTheCapturesThread) {
  recorder.start(folder.path(), {.flush_interval = 1ms});
  launch("x", 1ms);
  device->run_all();
  while (read_run(folder.path()).snapshot.device_pending == 0) std::this_thread::sleep_for(1ms);
  EXPECT_EQ(read_run(folder.path()).snapshot.at({"x"}).device.count(), 0);
  recorder.stop();
  EXPECT_EQ(read_run(folder.path()).snapshot.at({"x"}).device.count(), 1);
}

}  // namespace
}  // namespace stepwatch::test
