#include "runtime.h"

#include <atomic>
#include <cstddef>
#include <new>
#include <vector>

#if defined(__APPLE__) && !defined(_OPENMP)
#include <dispatch/dispatch.h>
#elif !defined(_OPENMP)
#error "Build with OpenMP: without it the kernels would run on one thread."
#endif

namespace flash_elmo {

constexpr std::align_val_t kCacheLine{64};

void* allocate(Index bytes) { return ::operator new(static_cast<std::size_t>(bytes), kCacheLine); }

void release(void* memory) { ::operator delete(memory, kCacheLine); }

namespace {

template <class Work>
void run_workers(int workers, [[maybe_unused]] int threads, Work work) {
  if (workers == 1) work(0);
  if (workers <= 1) return;
#ifdef _OPENMP
  // Always the whole team: GNU OpenMP ends and restarts threads whenever its size changes.
  // And a loop, because it may grant fewer threads than were asked for.
#pragma omp parallel for num_threads(threads) schedule(static, 1)
  for (int worker = 0; worker < workers; ++worker) work(worker);
#else
  dispatch_apply_f(workers, DISPATCH_APPLY_AUTO, &work, [](void* context, std::size_t worker) {
    (*static_cast<Work*>(context))(static_cast<int>(worker));
  });
#endif
}

struct alignas(64) Run {
  std::atomic<Index> taken{0};  // from either end
};

}  // namespace

void run_jobs(Index count, int threads, bool backwards, Task task, void* context) {
  const int workers = static_cast<int>(lesser(count, threads));
  std::vector<Run> runs(workers);
  run_workers(workers, threads, [&](int worker) {
    const auto work_on = [&](int owner, bool from_the_end) {
      const Index begin = count * owner / workers, size = count * (owner + 1) / workers - begin;
      const auto job = [&](Index i) { return begin + (from_the_end ? size - 1 - i : i); };
      for (Index i = 0; runs[owner].taken++ < size; ++i)
        task(context, job(i), job(lesser(i + 1, size - 1)), worker);
    };
    work_on(worker, backwards);
    work_on((worker + 1) % workers, !backwards);
  });
}

}  // namespace flash_elmo
