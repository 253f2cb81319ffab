#include "worker/trainer/schedule.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace geosweep {
namespace {

int64_t divide_up(int64_t count, int64_t divisor) { return (count + divisor - 1) / divisor; }

double ratio(int64_t part, int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

double learning_rate(const Config& config, int64_t step) {
  if (step <= config.warmup_steps) return config.lr * ratio(step, config.warmup_steps);
  if (config.lr_schedule == "constant") return config.lr;
  const double progress = ratio(step - config.warmup_steps, config.steps - config.warmup_steps);
  const double left = config.lr_schedule == "linear"
                          ? 1 - progress
                          : (1 + std::cos(std::numbers::pi * progress)) / 2;
  return config.lr * (config.min_lr_ratio + (1 - config.min_lr_ratio) * left);
}

int64_t micro_batch_size(const Config& config, int64_t vocab_size, double activation_bytes,
                         int out_of_memory_count) {
  if (config.micro_batch_size) return std::min(*config.micro_batch_size, config.batch_size);
  // A block saves about 20 floats for each unit of width, and the loss holds three sets of logits.
  const int64_t floats_per_token = 20 * config.layers * config.width + 3 * vocab_size;
  const double sequence_bytes =
      4 * static_cast<double>(config.seq_len) * static_cast<double>(floats_per_token);
  const auto fitting = static_cast<int64_t>(activation_bytes / sequence_bytes);
  const int64_t passes = divide_up(config.batch_size, std::max<int64_t>(1, fitting));
  int64_t size = divide_up(config.batch_size, passes);
  for (int i = 0; i < out_of_memory_count && size > 1; ++i) size = divide_up(size, 2);
  return size;
}

}  // namespace geosweep
