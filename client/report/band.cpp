#include "client/report/band.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace geosweep {
namespace {

using Points = std::span<const CurvePoint>;

// The share of the stretches that is spread evenly over the logarithm of the step.
constexpr double kLogarithmicShare = 0.2;

// The steps at which stretches should end.
std::vector<int64_t> stretch_ends(std::span<const Points> curves, size_t limit) {
  std::vector<int64_t> steps;
  for (const Points& curve : curves) {
    const auto merged = std::ssize(steps);
    for (const CurvePoint& point : curve) steps.push_back(point.step);
    std::ranges::inplace_merge(steps, steps.begin() + merged);
    steps.erase(std::ranges::unique(steps).begin(), steps.end());
  }
  if (steps.size() <= limit) return steps;

  const auto length = static_cast<double>(steps.back() - steps.front());
  const auto slot = [&](int64_t step) {
    const auto offset = static_cast<double>(step - steps.front());
    const double share = (1 - kLogarithmicShare) * offset / length +
                         kLogarithmicShare * std::log1p(offset) / std::log1p(length);
    return std::min(static_cast<size_t>(share * static_cast<double>(limit - 1)), limit - 2);
  };
  std::vector<int64_t> ends;
  for (size_t i = 0; i + 2 < steps.size(); ++i) {
    if (slot(steps[i]) != slot(steps[i + 1])) ends.push_back(steps[i]);
  }
  ends.insert(ends.end(), steps.end() - 2, steps.end());
  return ends;
}

// Takes the points up to step `end` from the front of each curve. Each must have one.
Stretch take_stretch(std::span<Points> curves, int64_t end) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  Stretch stretch{.first = end, .last = end, .low = kInfinity, .high = -kInfinity};
  for (Points& curve : curves) {
    const Points taken(curve.begin(), std::ranges::upper_bound(curve, end, {}, &CurvePoint::step));
    const auto weight = static_cast<double>(taken.size() * curves.size());
    for (const CurvePoint& point : taken) {
      stretch.mean += point.value / weight;
      stretch.low = std::min(stretch.low, point.value);
      stretch.high = std::max(stretch.high, point.value);
    }
    stretch.first = std::min(stretch.first, taken.front().step);
    stretch.count += std::ssize(taken);
    curve = curve.subspan(taken.size());
  }
  return stretch;
}

}  // namespace

std::vector<Stretch> band_of(std::span<const std::vector<CurvePoint>> curves, size_t limit) {
  std::vector<std::vector<CurvePoint>> finite(curves.begin(), curves.end());
  std::vector<Points> left;
  for (std::vector<CurvePoint>& curve : finite) {
    std::erase_if(curve, [](const CurvePoint& point) { return !std::isfinite(point.value); });
    if (!curve.empty()) left.emplace_back(curve);
  }

  const std::vector<int64_t> ends = stretch_ends(left, limit);
  std::vector<Stretch> band;
  for (const int64_t end : ends) {
    const bool splits_every_curve = std::ranges::all_of(
        left, [&](Points curve) { return curve.front().step <= end && end < curve.back().step; });
    if (splits_every_curve || end == ends.back()) band.push_back(take_stretch(left, end));
  }
  return band;
}

}  // namespace geosweep
