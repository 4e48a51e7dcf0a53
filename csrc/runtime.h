// Threads and scratch memory, compiled once for the baseline instruction set.
#pragma once

#include "array.h"

namespace flash_elmo {

// Call task(context, worker) for each worker in [0, workers), in parallel, and wait for all.
void run_workers(int workers, void (*task)(void* context, int worker), void* context);

// Uninitialised memory that starts on a cache line.
void* allocate(Index bytes);
void release(void* memory);

namespace {

// Give each worker one run of [0, count), as body(begin, end, worker). The body must not throw.
template <class Body>
void parallel_for(Index count, int threads, Body body) {
  const int workers = static_cast<int>(lesser(count, threads));
  auto share = [&](int worker) {
    body(count * worker / workers, count * (worker + 1) / workers, worker);
  };
  run_workers(
      workers, [](void* context, int worker) { (*static_cast<decltype(share)*>(context))(worker); },
      &share);
}

template <class T>
class Scratch {
 public:
  explicit Scratch(Index count) : data_(static_cast<T*>(allocate(count * sizeof(T)))) {}
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { release(data_); }
  T* at(Index offset) const { return data_ + offset; }

 private:
  T* data_;
};

}  // namespace
}  // namespace flash_elmo
