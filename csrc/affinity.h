// The CPUs on which the process may run.
//
// Asked to bind its threads, OpenMP confines the main thread to one CPU, and every thread that
// starts from there inherits that. The CPUs that OpenMP shares out are still the process's.
#pragma once

namespace flash_elmo {

int usable_cpus();

// Let the calling thread run on any of them.
void unbind_thread();

}  // namespace flash_elmo
