// The trainer's half of the protocol: JSON lines on stdout.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace geosweep {

using Metrics = std::vector<std::pair<std::string, double>>;

// Numbers read back exactly. Non-finite ones are spelled as Python does: NaN, Infinity, -Infinity.
std::string metrics_line(int64_t step, const Metrics& metrics);

// Writes at once. Throws if nobody is reading any more.
void print(const std::string& lines);

}  // namespace geosweep
