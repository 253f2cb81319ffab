#include "worker/trainer/output.h"

#include <cmath>
#include <cstdio>

#include "common/error.h"
#include "common/value.h"

namespace geosweep {
namespace {

std::string number(double value) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  return to_json(Value(value));
}

}  // namespace

std::string metrics_line(int64_t step, const Metrics& metrics) {
  std::string line = "{\"step\": " + std::to_string(step);
  for (const auto& [name, value] : metrics)
    line += ", " + to_json(Value(name)) + ": " + number(value);
  return line + "}\n";
}

void print(const std::string& lines) {
  if (std::fputs(lines.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
    throw failure("cannot write to standard output");
  }
}

}  // namespace geosweep
