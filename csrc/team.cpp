#include "team.h"

#include <chrono>
#include <thread>

namespace flash_elmo {
namespace {

using Clock = std::chrono::steady_clock;
// Most waits within a kernel are shorter than this, and giving up the core costs a time slice.
constexpr auto kSpin = std::chrono::microseconds(10);
// Long enough for Python to launch the next kernel. Waking a thread takes about half as long.
constexpr auto kYield = std::chrono::microseconds(200);

}  // namespace

void Team::run(Index count, int workers, bool backwards, Task task, void* context) {
  task_ = task;
  context_ = context;
  unfinished_ = count;
  for (int worker = workers - 1; worker >= 0; --worker) {
    Run run{};
    run.begin = count * worker / workers;
    run.end = count * (worker + 1) / workers;
    run.last_worker = workers - 1;
    run.backwards = backwards;
    seats_[worker].run = run;
    seats_[worker].invited = true;
  }
  work(0, workers);
  wait(0, [&] { return unfinished_ == 0; });
}

void Team::help(int worker) {
  Seat& seat = seats_[worker];
  for (;;) {
    wait(worker, [&] { return seat.invited || dismissed_; });
    if (dismissed_) return;
    seat.invited = false;
    // Even if its own jobs have been taken, it has others to wake and to help.
    work(worker, static_cast<int>(seat.run.load().last_worker) + 1);
  }
}

void Team::dismiss() {
  dismissed_ = true;
  for (int worker = 1; worker < size(); ++worker) wake(worker);
}

void Team::work(int worker, int workers) {
  // Each wakes two more, so that the caller need not wake them all.
  for (int other = 2 * worker + 1; other < lesser(2 * worker + 3, workers); ++other) wake(other);
  for (int i = 0; i < workers; ++i)
    while (take_job(worker, (worker + i) % workers)) {
    }
}

// The owner of a run takes its jobs from one end, and the others from the far end.
bool Team::take_job(int worker, int owner) {
  Run run = seats_[owner].run, rest;
  bool from_the_end;
  do {
    if (run.begin == run.end || worker > static_cast<int>(run.last_worker)) return false;
    from_the_end = run.backwards == (owner == worker);
    rest = run;
    from_the_end ? --rest.end : ++rest.begin;
  } while (!seats_[owner].run.compare_exchange_weak(run, rest));
  const Index job = from_the_end ? rest.end : run.begin;
  const Index next = rest.begin == rest.end ? job : from_the_end ? job - 1 : job + 1;
  task_(context_, job, next, worker);
  if (--unfinished_ == 0) wake(0);
  return true;
}

template <class Condition>
void Team::wait(int worker, Condition ready) {
  Seat& seat = seats_[worker];
  for (auto start = Clock::now(); !ready();) {
    const auto waited = Clock::now() - start;
    if (waited > kYield) {
      std::unique_lock<std::mutex> lock(seat.mutex);
      seat.asleep = true;
      if (!ready()) seat.alarm.wait(lock, [&] { return !seat.asleep; });
      seat.asleep = false;
      start = Clock::now();
    } else if (waited > kSpin) {
      std::this_thread::yield();
    }
  }
}

void Team::wake(int worker) {
  Seat& seat = seats_[worker];
  if (!seat.asleep) return;
  {
    const std::lock_guard<std::mutex> lock(seat.mutex);
    seat.asleep = false;
  }
  seat.alarm.notify_one();
}

}  // namespace flash_elmo
