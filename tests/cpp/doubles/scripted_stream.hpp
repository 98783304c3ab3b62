// A test double for a device: work is queued by hand, and runs only when the test says so.
#pragma once

#include <gtest/gtest.h>

#include <mutex>
#include <stepwatch/stream.hpp>
#include <string>
#include <utility>

namespace stepwatch::test {

class ScriptedStream : public EventBackend {
 public:
  explicit ScriptedStream(std::string name = "scripted") : name_(std::move(name)) {}

  void launch(Seconds work) {
    const std::scoped_lock lock(mutex_);
    queued_ += work;
  }
  void run_all() {
    const std::scoped_lock lock(mutex_);
    reached_ = records_;
  }

  [[nodiscard]] std::string label() const override { return name_; }

  Event record(Event spare) override {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(fail_next_record, false)) throw Error("the record failed");
    if (capturing) return nullptr;
    auto* mark = static_cast<Mark*>(spare);
    if (mark != nullptr) {
      EXPECT_LE(mark->number, reached_) << "an unfinished event was reused";
    } else {
      mark = new Mark;
      ++made;
    }
    *mark = {.number = ++records_, .time = queued_};
    return mark;
  }
  bool is_done(Event event) override {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(fail_next_query, false)) throw Error("the query failed");
    return mark_of(event).number <= reached_;
  }
  bool wait(Event event) override {
    const std::scoped_lock lock(mutex_);
    ++waits;
    reached_ = std::max(reached_, mark_of(event).number);
    return true;
  }
  Seconds elapsed(Event start, Event end) override {
    const std::scoped_lock lock(mutex_);
    EXPECT_LE(mark_of(end).number, reached_);
    return mark_of(end).time - mark_of(start).time;
  }
  void destroy(Event event) noexcept override {
    const std::scoped_lock lock(mutex_);
    ++destroyed;
    delete &mark_of(event);
  }

  bool capturing = false;
  bool fail_next_record = false;
  bool fail_next_query = false;
  int made = 0;
  int destroyed = 0;
  int waits = 0;

 private:
  struct Mark {
    int number = 0;
    Seconds time{};
  };

  static const Mark& mark_of(Event event) { return *static_cast<Mark*>(event); }

  std::string name_;
  std::mutex mutex_;
  Seconds queued_{};
  int records_ = 0;
  int reached_ = 0;
};

}  // namespace stepwatch::test
