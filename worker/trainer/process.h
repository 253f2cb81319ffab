// Settings of the whole process.
#pragma once

namespace geosweep {

// Sets malloc and OpenMP up for a training loop. Call it before LibTorch does any work.
void tune_process();

// From this call on, SIGTERM only makes termination_requested() true.
void catch_termination();
bool termination_requested();

}  // namespace geosweep
