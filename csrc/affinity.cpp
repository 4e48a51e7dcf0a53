#include "affinity.h"

#include <algorithm>
#include <thread>

#ifdef __linux__
#include <dlfcn.h>
#include <link.h>
#include <sched.h>

#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace flash_elmo {
namespace {

bool binding_is_asked_for() {
  for (const char* name : {"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY"})
    if (std::getenv(name)) return true;
  return false;
}

// Several packages bring a copy of their own, each under another name.
std::vector<std::string> openmp_libraries() {
  std::vector<std::string> paths;
  const auto note = [](dl_phdr_info* library, size_t, void* found) {
    for (const char* name : {"libgomp", "libomp", "libiomp"})
      if (std::strstr(library->dlpi_name, name))
        static_cast<std::vector<std::string>*>(found)->push_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(note, &paths);
  return paths;
}

void add_places(void* openmp, cpu_set_t& cpus) {
  const auto places = reinterpret_cast<int (*)()>(dlsym(openmp, "omp_get_num_places"));
  const auto size_of = reinterpret_cast<int (*)(int)>(dlsym(openmp, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(openmp, "omp_get_place_proc_ids"));
  if (!places || !size_of || !list) return;
  for (int place = 0; place < places(); ++place) {
    std::vector<int> ids(size_of(place));
    list(place, ids.data());
    for (int id : ids) CPU_SET(id, &cpus);
  }
}

// Empty on a machine with more CPUs than a set can hold.
cpu_set_t process_cpus() {
  cpu_set_t cpus{};
  if (sched_getaffinity(0, sizeof cpus, &cpus) || !binding_is_asked_for()) return cpus;
  for (const std::string& path : openmp_libraries())
    if (void* openmp = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD)) add_places(openmp, cpus);
  return cpus;
}

}  // namespace

int usable_cpus() {
  const cpu_set_t cpus = process_cpus();
  return CPU_COUNT(&cpus) ? CPU_COUNT(&cpus) : CPU_SETSIZE;
}

void unbind_thread() {
  if (!binding_is_asked_for()) return;
  const cpu_set_t cpus = process_cpus();
  sched_setaffinity(0, sizeof cpus, &cpus);
}

}  // namespace flash_elmo

#else
int flash_elmo::usable_cpus() { return std::max<int>(1, std::thread::hardware_concurrency()); }
void flash_elmo::unbind_thread() {}
#endif
