// The runs of the simulation, and what each one's trainer prints when nothing disturbs it.
#pragma once

#include <cstdint>
#include <format>
#include <limits>
#include <random>
#include <string>
#include <vector>

#include "server/store/catalog.h"

namespace geosweep::sim {

// The standard distributions differ between libraries, and a seed must mean the same everywhere.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}
  int below(size_t bound) { return int(engine_() % bound); }
  bool one_in(size_t odds) { return below(odds) == 0; }

 private:
  std::mt19937_64 engine_;
};

struct Script {
  enum class Fate { kHealthy, kSpikes, kDiverges, kCrashes };
  static constexpr int64_t kSteps = 14;
  static constexpr int64_t kFatefulStep = 10;

  RunId id;
  Fate fate = Fate::kHealthy;
  int ranks = 1;
  int64_t checkpoint_every = 3;

  double loss(int64_t step) const {
    if (step == kFatefulStep && fate == Fate::kDiverges) {
      return std::numeric_limits<double>::infinity();
    }
    const bool is_high = fate == Fate::kSpikes && step >= kFatefulStep && step < kFatefulStep + 2;
    return (is_high ? 9.0 : 3.0) - 0.01 * double(step);
  }

  RunState calm_state() const {
    if (fate == Fate::kCrashes) return RunState::kFailed;
    return fate == Fate::kDiverges ? RunState::kDiverged : RunState::kSucceeded;
  }
};

inline std::vector<Script> make_scripts(Dice& dice) {
  std::vector<Script> scripts(size_t(2 + dice.below(4)));
  int number = 0;
  for (Script& script : scripts) {
    script = {.id = RunId(std::format("{:016x}", number++)),
              .fate = dice.one_in(8) ? Script::Fate::kCrashes : Script::Fate(dice.below(3)),
              .ranks = dice.one_in(4) ? 2 + dice.below(2) : 1,
              .checkpoint_every = 2 + dice.below(6)};
  }
  return scripts;
}

inline Submission submission_of(const std::string& name, int priority,
                                const std::vector<Script>& scripts) {
  Submission submission{.name = SweepName(name), .trainer = "sim", .priority = priority};
  for (const Script& script : scripts) {
    submission.runs.push_back(
        {.facts = {script.id, {.trainer = "sim", .ranks = script.ranks}, Script::kSteps, 1},
         .patience = 500,
         .params = "{}"});
  }
  return submission;
}

}  // namespace geosweep::sim
