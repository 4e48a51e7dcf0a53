// Threads and scratch memory, compiled once for the baseline instruction set.
#pragma once

#include "array.h"

namespace flash_elmo {

// Call task(context, job, next, worker) once for each job in [0, count), and wait for all.
// Each worker goes through its own run of jobs, so that it meets the same weights every time, and
// then helps the others from the far end. `next` is the job that it will probably take next.
using Task = void (*)(void* context, Index job, Index next, int worker);
void run_jobs(Index count, int threads, bool backwards, Task task, void* context);

// True and false in turn. That goes on between launches, for callers who take one step at a time.
bool next_sweep_is_backwards();

// Call body(context), with its jobs on torch's OpenMP threads and not on this library's own. Those
// spin for milliseconds after each of torch's operations, and would compete for the cores. They
// can be borrowed only on Linux; elsewhere the jobs go to this library's threads.
void on_torch_threads(int threads, void (*body)(void*), void* context);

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

// body(begin, end, worker) over [0, count), where each item handles about `floats` values. There
// are several pieces for each thread, unless they would be too small to be worth handing over.
template <class Body>
void parallel_ranges(Index count, Index floats, int threads, Body body) {
  constexpr Index kPieceFloats = 1 << 13;
  const Index pieces = lesser(lesser(count, 4 * threads), count * floats / kPieceFloats + 1);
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
