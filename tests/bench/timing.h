#pragma once

#include <algorithm>
#include <chrono>
#include <vector>

namespace geosweep {

template <typename Work>
double milliseconds_of(Work work) {
  using Clock = std::chrono::steady_clock;
  const auto start = Clock::now();
  work();
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

// Quartile 2 is the median.
inline double quartile(std::vector<double> values, size_t which) {
  std::ranges::sort(values);
  return values[(values.size() - 1) * which / 4];
}

}  // namespace geosweep
