// Threads and scratch memory, compiled once for the baseline instruction set.
#pragma once

#include "array.h"

namespace flash_elmo {

// Call task(context, job, next, worker) once for each job in [0, count), and wait for all.
// Each worker goes through its own run of jobs, so that it meets the same weights every time, and
// then helps its neighbour from the far end. `next` is the job that it will probably take next.
using Task = void (*)(void* context, Index job, Index next, int worker);
void run_jobs(Index count, int threads, bool backwards, Task task, void* context);

// Uninitialised memory that starts on a cache line.
void* allocate(Index bytes);
void release(void* memory);

namespace {

// body(job, next, worker), which must not throw.
template <class Body>
void parallel_for(Index count, int threads, bool backwards, Body body) {
  const Task task = [](void* context, Index job, Index next, int worker) {
    (*static_cast<Body*>(context))(job, next, worker);
  };
  run_jobs(count, threads, backwards, task, &body);
}

// body(begin, end, worker) over [0, count), in one piece for each thread.
template <class Body>
void parallel_for(Index count, int threads, Body body) {
  const Index pieces = lesser(count, threads);
  parallel_for(pieces, threads, false, [&](Index piece, Index, int worker) {
    body(count * piece / pieces, count * (piece + 1) / pieces, worker);
  });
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
