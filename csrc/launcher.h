// Where kernels run: on which target, and on which threads.
#pragma once

#include <string>

#include "checks.h"
#include "dispatch.h"
#include "runtime.h"

namespace flash_elmo {

class Launcher {
 public:
  Launcher(const std::string& target, int threads, bool beside_torch = false)
      : target_(find_target(target)), threads_(threads), beside_torch_(beside_torch) {
    require(threads > 0, "there must be at least one thread");
  }

  // body(target, threads). It may run many kernels, and torch's threads are borrowed once for all.
  template <class Body>
  void launch(Body body) const {
    auto call = [&] { body(target_, threads_); };
    if (!beside_torch_ || threads_ == 1) return call();
    on_torch_threads(threads_, [](void* own) { (*static_cast<decltype(call)*>(own))(); }, &call);
  }

 private:
  const Target& target_;
  int threads_;
  bool beside_torch_;
};

}  // namespace flash_elmo
