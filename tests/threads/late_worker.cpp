// Prints the workers that did a round's jobs, when worker 1 arrives after its own are taken.
// It alone wakes worker 3.
#include <chrono>
#include <cstdio>
#include <thread>

#include "../../csrc/team.h"

using namespace flash_elmo;
using namespace std::chrono_literals;

Team& team = *new Team(4);
std::atomic<int> jobs_of[4];

void arrive(int worker) {
  std::thread([worker] { team.help(worker); }).detach();
}

// Each worker has two jobs. Worker 0 goes on to jobs 3 and 2, and worker 2 stops at its first.
void task(void*, Index job, Index, int worker) {
  ++jobs_of[worker];
  if (job == 2) arrive(1);
  if (job != 2 && (worker == 0 || worker == 3)) return;
  for (int i = 0; i < 2000 && !jobs_of[3]; ++i) std::this_thread::sleep_for(10ms);
}

int main() {
  arrive(2);
  arrive(3);
  std::this_thread::sleep_for(200ms);  // until they are asleep
  team.run(8, 4, false, task, nullptr);
  for (int worker = 0; worker < 4; ++worker)
    if (jobs_of[worker]) std::printf("%d ", worker);
}
