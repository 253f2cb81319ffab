// Settings of the whole process.
#pragma once

namespace geosweep {

// Sets malloc and OpenMP up for a training loop. Call it before LibTorch does any work.
void tune_process();

}  // namespace geosweep
