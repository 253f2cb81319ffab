#include "worker/trainer/process.h"

#include <malloc.h>

#include <cstdlib>

namespace geosweep {

void tune_process() {
  // Each step frees and allocates the same tensors. By default malloc hands large ones back to the
  // kernel, and every page of them faults again in the next step.
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
  // By default an idle OpenMP thread spins for 200 ms, on a core that another trainer may need.
  setenv("KMP_BLOCKTIME", "1", /*overwrite=*/0);
}

}  // namespace geosweep
