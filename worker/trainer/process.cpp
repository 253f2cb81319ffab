#include "worker/trainer/process.h"

#include <malloc.h>

#include <atomic>
#include <csignal>
#include <cstdlib>

namespace geosweep {
namespace {

std::atomic<bool> terminated = false;

}  // namespace

void tune_process() {
  // Each step frees and allocates the same tensors. By default malloc hands large ones back to the
  // kernel, and every page of them faults again in the next step.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  // By default an idle OpenMP thread spins for 200 ms, on a core that another trainer may need.
  setenv("KMP_BLOCKTIME", "1", /*overwrite=*/0);
}

void catch_termination() {
  struct sigaction action{};
  action.sa_handler = [](int) { terminated = true; };
  action.sa_flags = SA_RESTART;  // a write to a full pipe must carry on
  sigaction(SIGTERM, &action, nullptr);
}

bool termination_requested() { return terminated; }

}  // namespace geosweep
