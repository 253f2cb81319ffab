// What a step's number and a run's parameters decide, before any tensor exists.
#pragma once

#include <cstdint>

#include "common/parameters.h"

namespace geosweep {

// Rises linearly to `lr` at step `warmup_steps`, then follows `lr_schedule` down to
// `lr · min_lr_ratio` at the last step. Steps count from 1.
double learning_rate(const Config& config, int64_t step);

// The most sequences in one forward pass. Unless `micro_batch_size` is set, it is what should fit
// `activation_bytes`, halved for each time the run ran out of memory. It never looks at free
// memory, since the size changes the order of sums and a resumed run must repeat them.
int64_t micro_batch_size(const Config& config, int64_t vocab_size, double activation_bytes,
                         int out_of_memory_count);

}  // namespace geosweep
