#pragma once

#include <algorithm>
#include <vector>

namespace geosweep {

// Quartile 2 is the median.
inline double quartile(std::vector<double> values, size_t which) {
  std::ranges::sort(values);
  return values[(values.size() - 1) * which / 4];
}

}  // namespace geosweep
