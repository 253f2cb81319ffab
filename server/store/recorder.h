#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "server/core/records.h"
#include "server/core/spike_detector.h"
#include "server/store/database.h"

namespace geosweep {

inline constexpr int64_t kMaxLogBytes = 16 << 20;  // for each attempt
inline constexpr size_t kMaxMetricNameBytes = 200;

struct ReportedLine {
  int64_t step = 0;
  std::optional<double> loss;
  std::optional<double> grad_norm;
  std::optional<double> lr;
  std::optional<double> val_loss;
  std::vector<std::pair<std::string, double>> metrics;
};

struct Batch {
  int64_t sequence = 0;
  std::vector<ReportedLine> lines;
  std::string log;
};

// Stores what trainers print, and watches it for spikes. Callers pass only runs whose live attempt
// is the one that reported.
class Recorder {
 public:
  // A reason for the attempt to end.
  struct Finding {
    Outcome outcome = Outcome::kDiverged;
    std::string message;
  };

  explicit Recorder(Database& database) : database_(database) {}

  // Drops all that came after the live attempt's start.
  void rewind(const Run& run);
  // A batch that was stored before is ignored. Nothing after the line with a finding is stored.
  std::optional<Finding> record(const Run& run, const Batch& batch);
  // The trainer has exited 0: was that the last step, and did the run end well?
  std::optional<Finding> finish(const Run& run);
  // Adds the end of the output if the log was cut short.
  void keep_tail(const Run& run, std::string_view tail);
  // A line of our own in the run's log.
  void note(RunKey run, int attempt, const std::string& text);

  // What is forgotten is rebuilt from the database when it is next needed.
  void forget(RunKey run) { curves_.erase(run); }
  void forget_all() { curves_.clear(); }

  int64_t step(RunKey run);
  int64_t take_point_count() { return std::exchange(points_, 0); }

 private:
  struct Curve {
    SpikeDetector detector{std::nullopt};
    int64_t step = 0;
    int64_t loss_step = -1;  // of the last loss that the detector has had
    std::optional<double> loss;
    int64_t sequence = 0;
    int64_t log_bytes = 0;
  };

  Curve& curve_of(const Run& run);
  std::optional<Finding> record_line(const Run& run, Curve& curve, const ReportedLine& line);
  void record_metrics(RunKey run, const ReportedLine& line);
  void record_log(const Run& run, Curve& curve, std::string_view text);
  std::optional<Finding> apply(RunKey run, const SpikeDetector::Verdict& verdict);
  void append_log(RunKey run, int attempt, std::string_view text);

  Database& database_;
  std::unordered_map<RunKey, Curve> curves_;
  int64_t points_ = 0;
};

}  // namespace geosweep
