#include "runtime.h"

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <exception>
#include <memory>
#include <new>
#include <stdexcept>
#include <system_error>
#include <thread>
#include <utility>

#include "affinity.h"
#include "team.h"

#ifdef __linux__
#include <dlfcn.h>
#endif
#ifndef _WIN32
#include <pthread.h>
#endif

namespace flash_elmo {

constexpr std::align_val_t kCacheLine{64};

void* allocate(Index bytes) { return ::operator new(static_cast<std::size_t>(bytes), kCacheLine); }

void release(void* memory) { ::operator delete(memory, kCacheLine); }

namespace {

using Clock = std::chrono::steady_clock;

// The process's own threads. They are never joined, so that nothing waits for them at exit.
struct Pool {
  std::mutex in_use;
  std::shared_ptr<Team> team;

  Team& with_at_least(int threads) {
    if (team && team->size() >= threads) return *team;
    if (team) team->dismiss();
    team = std::make_shared<Team>(threads);
    try {
      for (int worker = 1; worker < threads; ++worker)
        std::thread([shared = team, worker] {
          unbind_thread();
          shared->help(worker);
        }).detach();
    } catch (const std::system_error&) {  // those that did start will take the others' jobs
    }
    return *team;
  }
};

Pool* pool = new Pool;
#ifndef _WIN32
// A forked child has none of the threads, and must not touch the locks that they held.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { pool = new Pool; });
#endif

// What GCC turns `omp parallel` into. LLVM's and Intel's runtimes provide the same functions.
struct OpenMp {
  void (*parallel)(void (*region)(void*), void* context, unsigned threads, unsigned flags);
  int (*thread_number)();
};

// The runtime that torch's own calls reach, or nulls. Linking to one by name could load a second:
// older wheels of torch rename theirs, conda's is LLVM's, and users preload Intel's.
OpenMp torch_openmp() {
#ifdef __linux__
  if (void* torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD))
    for (void* scope : {static_cast<void*>(RTLD_DEFAULT), torch})  // in the loader's own order
      if (void* parallel = dlsym(scope, "GOMP_parallel"))
        return {reinterpret_cast<decltype(OpenMp::parallel)>(parallel),
                reinterpret_cast<int (*)()>(dlsym(scope, "omp_get_thread_num"))};
#endif
  return {};
}

thread_local Team* borrowed = nullptr;

}  // namespace

void run_jobs(Index count, int threads, bool backwards, Task task, void* context) {
  if (count > Team::kMostJobs) throw std::length_error("the work is too large for one launch");
  threads = std::min(threads, Team::kMostThreads);
  const int workers = static_cast<int>(lesser(count, threads));
  if (workers > 1 && borrowed) {
    borrowed->run(count, workers, backwards, task, context);
  } else if (std::unique_lock<std::mutex> lock(pool->in_use, std::defer_lock);
             workers > 1 && lock.try_lock()) {
    pool->with_at_least(threads).run(count, workers, backwards, task, context);
  } else {  // one thread is enough, or the others are working for another model
    const auto job = [&](Index i) { return backwards ? count - 1 - i : i; };
    for (Index i = 0; i < count; ++i) task(context, job(i), job(lesser(i + 1, count - 1)), 0);
  }
}

bool next_sweep_is_backwards() {
  thread_local bool backwards = false;
  return backwards = !backwards;
}

void on_torch_threads(int threads, void (*body)(void*), void* context) {
  static const OpenMp openmp = torch_openmp();
  static std::atomic<Clock::time_point> not_before{Clock::time_point{}};
  const auto start = Clock::now();
  if (!openmp.parallel || start < not_before.load()) return body(context);
  Team team(threads);
  std::exception_ptr error;
  Clock::duration worked{};
  auto region = [&] {
    if (const int worker = openmp.thread_number()) return team.help(worker);
    const auto begun = Clock::now();
    borrowed = &team;
    try {
      body(context);
    } catch (...) {
      error = std::current_exception();
    }
    borrowed = nullptr;
    team.dismiss();
    worked = Clock::now() - begun;
  };
  openmp.parallel([](void* own) { (*static_cast<decltype(region)*>(own))(); }, &region, threads, 0);
  // OpenMP waits for every thread to arrive. A long wait means that the cores are shared, so
  // keep to the pool for long enough to make such waits a small part of the time.
  const auto end = Clock::now();
  const auto waited =
      std::min<Clock::duration>(end - start - worked, std::chrono::milliseconds(20));
  if (waited > std::chrono::milliseconds(1)) not_before = end + 30 * waited;
  if (error) std::rethrow_exception(error);
}

}  // namespace flash_elmo
