// Summaries of a series with one value a step.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace geosweep {

struct Curve {
  std::vector<int64_t> steps;
  std::vector<double> values;
};

// At most max(max_points, 5) of the curve's own points: the first, the last, and the lowest and
// highest of each of equal stretches. A stretch with values that are not finite keeps one as well.
Curve thinned(const Curve& curve, int64_t max_points);

// The counts behind OLMo 2's spike score. They add up over runs.
struct Outliers {
  int64_t found = 0;
  int64_t judged = 0;

  Outliers& operator+=(const Outliers& other);
  std::optional<double> percentage() const;
};

// Values at least 7 standard deviations from the mean of the 1,000 finite ones before them. The
// first 1,000 are not judged. After them, a value that is not finite is an outlier.
Outliers count_outliers(std::span<const double> values);

}  // namespace geosweep
