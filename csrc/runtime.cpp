#include "runtime.h"

#include <cstddef>
#include <new>

#if defined(__APPLE__) && !defined(_OPENMP)
#include <dispatch/dispatch.h>
#elif !defined(_OPENMP)
#error "Build with OpenMP: without it the kernels would run on one thread."
#endif

namespace flash_elmo {

constexpr std::align_val_t kCacheLine{64};

void* allocate(Index bytes) { return ::operator new(static_cast<std::size_t>(bytes), kCacheLine); }

void release(void* memory) { ::operator delete(memory, kCacheLine); }

void run_workers(int workers, void (*task)(void*, int), void* context) {
  if (workers == 1) task(context, 0);
  if (workers <= 1) return;
#ifdef _OPENMP
  // A loop, because OpenMP may grant fewer threads than were asked for.
#pragma omp parallel for num_threads(workers) schedule(static, 1)
  for (int worker = 0; worker < workers; ++worker) task(context, worker);
#else
  auto call = [&](std::size_t worker) { task(context, static_cast<int>(worker)); };
  dispatch_apply_f(workers, DISPATCH_APPLY_AUTO, &call, [](void* closure, std::size_t worker) {
    (*static_cast<decltype(call)*>(closure))(worker);
  });
#endif
}

}  // namespace flash_elmo
