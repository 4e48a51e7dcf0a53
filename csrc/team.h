// Threads that divide jobs among them, on cores that other programs may be using too.
//
// The caller waits for the jobs to be done, never for a thread to arrive. A thread that has no
// core claims nothing, and the others take its jobs. A thread with nothing to do offers its core
// to anyone who wants it, and soon sleeps.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <vector>

#include "runtime.h"

namespace flash_elmo {

class Team {
 public:
  static constexpr int kMostThreads = 1 << 11;
  static constexpr Index kMostJobs = (1 << 26) - 1;

  explicit Team(int size) : seats_(size) {}
  int size() const { return static_cast<int>(seats_.size()); }

  // As run_jobs, with the caller as worker 0. There is one caller at a time.
  void run(Index count, int workers, bool backwards, Task task, void* context);
  // What each other worker does, until the team is dismissed.
  void help(int worker);
  void dismiss();

 private:
  // The jobs of a worker that nobody has claimed. It says all that a thread needs to know before it
  // claims one, so a thread that was paused in an earlier round can do no harm.
  struct Run {
    std::uint64_t begin : 26, end : 26, last_worker : 11, backwards : 1;
  };
  struct alignas(64) Seat {
    std::atomic<Run> run{Run{}};
    std::atomic<bool> invited{false};  // to a round that it has not yet taken part in
    std::atomic<bool> asleep{false};
    std::mutex mutex;
    std::condition_variable alarm;
  };

  void work(int worker, int workers);
  bool take_job(int worker, int owner);
  template <class Condition>
  void wait(int worker, Condition ready);
  void wake(int worker);

  std::vector<Seat> seats_;
  Task task_ = nullptr;
  void* context_ = nullptr;
  std::atomic<bool> dismissed_{false};
  alignas(64) std::atomic<Index> unfinished_{0};
};

}  // namespace flash_elmo
