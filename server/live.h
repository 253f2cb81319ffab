#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "server/core/views.h"

namespace geosweep {

// Committed since this process started.
struct Totals {
  int64_t points = 0;
  int64_t commits = 0;
  int64_t failed_commits = 0;
  std::array<int64_t, kOutcomeNames.size()> attempts{};  // indexed by Outcome
};

struct Snapshot {
  StateCounts runs{};  // each run once, dropped ones too
  std::vector<SweepView> sweeps;
  std::vector<WorkerView> workers;
  Totals totals;
};

// What only the running coordinator knows. Any thread may call; a call waits for the commit in
// progress, and throws `unavailable` once the server is stopping.
class Live {
 public:
  virtual ~Live() = default;
  virtual Snapshot snapshot() = 0;
  virtual std::vector<Wait> waits(SweepKey sweep) = 0;
};

}  // namespace geosweep
