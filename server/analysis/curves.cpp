#include "server/analysis/curves.h"

#include <algorithm>
#include <cmath>
#include <set>

namespace geosweep {
namespace {

constexpr size_t kScoreWindow = 1000;
constexpr double kScoreDeviations = 7;

struct Moments {
  double count = 0;
  double mean = 0;
  double squares = 0;  // of the distances from the mean
};

Moments merged(const Moments& a, const Moments& b) {
  if (a.count == 0) return b;
  const double count = a.count + b.count;
  const double gap = b.mean - a.mean;
  return {count, a.mean + gap * b.count / count,
          a.squares + b.squares + gap * gap * a.count * b.count / count};
}

// The moments of the last kScoreWindow values. It only ever merges: a running sum from which values
// are subtracted would keep the rounding error of a huge loss long after that has left the window.
class SlidingMoments {
 public:
  bool full() const { return !tails_.empty(); }
  Moments moments() const { return merged(head_, tails_[block_.size()]); }

  void push(double value) {
    block_.push_back(value);
    head_ = merged(head_, {1, value, 0});
    if (block_.size() < kScoreWindow) return;
    tails_.resize(kScoreWindow);
    Moments tail;
    for (size_t i = kScoreWindow; i-- > 0;) tails_[i] = tail = merged(tail, {1, block_[i], 0});
    block_.clear();
    head_ = {};
  }

 private:
  std::vector<double> block_;   // the newest values
  Moments head_;                // of block_
  std::vector<Moments> tails_;  // of the block before, from each index to its end
};

std::set<size_t> extremes(const std::vector<double>& values, size_t begin, size_t end) {
  std::optional<size_t> lowest, highest, non_finite;
  for (size_t i = begin; i < end; ++i) {
    if (!std::isfinite(values[i])) {
      non_finite = non_finite.value_or(i);
      continue;
    }
    if (!lowest || values[i] < values[*lowest]) lowest = i;
    if (!highest || values[i] > values[*highest]) highest = i;
  }
  std::set<size_t> indices;
  for (const std::optional<size_t>& index : {lowest, highest, non_finite}) {
    if (index) indices.insert(*index);
  }
  return indices;
}

}  // namespace

Curve thinned(const Curve& curve, int64_t max_points) {
  const auto budget = static_cast<size_t>(std::max<int64_t>(max_points, 5));
  if (curve.values.size() <= budget) return curve;

  Curve result;
  const auto keep = [&](size_t index) {
    result.steps.push_back(curve.steps[index]);
    result.values.push_back(curve.values[index]);
  };
  const size_t inner = curve.values.size() - 2;
  const bool all_finite = std::all_of(curve.values.begin() + 1, curve.values.end() - 1,
                                      [](double value) { return std::isfinite(value); });
  const size_t stretches = (budget - 2) / (all_finite ? 2 : 3);

  keep(0);
  for (size_t i = 0; i < stretches; ++i) {
    const size_t begin = 1 + inner * i / stretches;
    const size_t end = 1 + inner * (i + 1) / stretches;
    for (const size_t index : extremes(curve.values, begin, end)) keep(index);
  }
  keep(inner + 1);
  return result;
}

Outliers& Outliers::operator+=(const Outliers& other) {
  found += other.found;
  judged += other.judged;
  return *this;
}

std::optional<double> Outliers::percentage() const {
  if (judged == 0) return std::nullopt;
  return 100 * static_cast<double>(found) / static_cast<double>(judged);
}

Outliers count_outliers(std::span<const double> values) {
  Outliers outliers;
  SlidingMoments window;
  for (const double value : values) {
    if (window.full()) {
      const Moments before = window.moments();
      const double distance = std::abs(value - before.mean);
      const double limit = kScoreDeviations * std::sqrt(before.squares / before.count);
      ++outliers.judged;
      if (!std::isfinite(value) || (distance > 0 && distance >= limit)) ++outliers.found;
    }
    if (std::isfinite(value)) window.push(value);
  }
  return outliers;
}

}  // namespace geosweep
