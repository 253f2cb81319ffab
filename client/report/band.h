// The curves of several seeds, as one line in a band.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace geosweep {

struct CurvePoint {
  int64_t step = 0;
  double value = 0;
};

// All that the seeds did from step `first` to step `last`.
struct Stretch {
  int64_t first = 0;
  int64_t last = 0;
  int64_t count = 0;  // of values
  double mean = 0;    // each seed weighs the same
  double low = 0;
  double high = 0;
};

// Puts every finite value of the curves, whose steps must rise, into one of at most `limit`
// stretches (4 or more). So no value lies outside the band, however short its spike.
//
// A curve that fits keeps a stretch for each step. Otherwise stretches are shorter near the start,
// and the last step has its own. Each has values of all the curves that have any: where the seeds
// report at different steps it grows until it does, as the band would else narrow to one seed.
std::vector<Stretch> band_of(std::span<const std::vector<CurvePoint>> curves, size_t limit);

}  // namespace geosweep
