#include "worker/trainer/loop.h"

#include <c10/util/Exception.h>

#include <chrono>
#include <cmath>
#include <iostream>
#include <new>

#include "common/error.h"
#include "common/parameters.h"
#include "worker/trainer/output.h"
#include "worker/trainer/process.h"
#include "worker/trainer/state.h"
#include "worker/trainer/trainer.h"

namespace geosweep {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// On a CPU one evaluation of a large model can outlast a worker's patience with a silent trainer.
constexpr Seconds kLongestSilence{10};

class Loop {
 public:
  Loop(const Job& job, const Config& config)
      : job_(job),
        config_(config),
        trainer_(job, config),
        step_(job.start_step),
        checkpoint_step_(job.start_step) {
    if (job.resume_from) restore_state(job, trainer_.state());
    std::cerr << config.norm << ": " << trainer_.parameter_count() << " parameters, device "
              << job.device << ", threads " << job.threads << ", micro-batch "
              << trainer_.micro_batch() << ", from step " << step_ << '\n';
  }

  int run() {
    while (step_ < config_.steps) {
      const std::optional<double> loss = train_step();
      if (!loss) return terminate();
      if (!std::isfinite(*loss)) return 0;
      const bool last = step_ == config_.steps;
      if ((last || step_ % config_.eval_every == 0) && !std::isfinite(evaluate())) return 0;
      // After the evaluation, since a resumed run does not repeat any of this step.
      if (!last && checkpoint_is_due()) checkpoint(snapshot(trainer_.state()));
    }
    if (config_.keep_weights) {
      print(checkpoint_line(step_, save_state(job_, step_, trainer_.weights())));
    }
    output_.wait();
    return 0;
  }

 private:
  // The loss, or nothing if SIGTERM came first.
  std::optional<double> train_step() {
    const auto started = Clock::now();
    const auto result = trainer_.train_step(step_ + 1, [this] {
      break_silence();
      return !termination_requested();
    });
    if (!result) return std::nullopt;
    training_time_ += Clock::now() - started;
    print(metrics_line(
        ++step_, {{"loss", result->loss}, {"grad_norm", result->grad_norm}, {"lr", result->lr}}));
    return result->loss;
  }

  double evaluate() {
    const auto [loss, layers] = trainer_.evaluate([this] { break_silence(); });
    // A line for each block keeps a deep model's lines short.
    for (size_t k = 0; k < layers.size(); ++k) {
      Metrics metrics;
      for (const auto& [name, value] : layers[k]) {
        metrics.emplace_back("layer/" + std::to_string(k) + "/" + name, value);
      }
      print(metrics_line(step_, metrics));
    }
    const double tokens = static_cast<double>(step_ - job_.start_step) *
                          static_cast<double>(config_.batch_size * config_.seq_len);
    print(metrics_line(
        step_, {{"val_loss", loss}, {"tokens_per_second", tokens / training_time_.count()}}));
    return loss;
  }

  bool checkpoint_is_due() const {
    if (config_.checkpoint_every) return step_ % *config_.checkpoint_every == 0;
    return Clock::now() - checkpoint_time_ >= Seconds(job_.checkpoint_seconds);
  }

  // Writes in the background, so `state` must not change. A run is worth more than its checkpoint,
  // and carries on when the disk is full.
  void checkpoint(NamedTensors state) {
    output_.print_later([this, step = step_, state = std::move(state)] {
      try {
        return checkpoint_line(step, save_state(job_, step, state));
      } catch (const std::exception& error) {
        std::cerr << "no checkpoint of step " + std::to_string(step) + ": " + error.what() + "\n";
        return std::string();
      }
    });
    checkpoint_step_ = step_;
    checkpoint_time_ = Clock::now();
  }

  int terminate() {
    if (step_ > checkpoint_step_) checkpoint(trainer_.state());
    output_.wait();
    return kExitTerminated;
  }

  void break_silence() {
    if (Clock::now() - print_time_ > kLongestSilence) print(metrics_line(step_, {}));
  }

  void print(const std::string& line) {
    output_.print(line);
    print_time_ = Clock::now();
  }

  const Job& job_;
  const Config config_;
  Trainer trainer_;
  int64_t step_;  // the last one finished
  int64_t checkpoint_step_;
  Clock::time_point checkpoint_time_ = Clock::now();
  Clock::time_point print_time_ = Clock::now();
  Seconds training_time_{};
  Output output_{std::cout};  // last, so that its thread ends first
};

void check(const Job& job, const Config& config) {
  if (!job.dataset) throw bad_input("the job has no \"dataset\"");
  if (job.ranks != 1) throw bad_input("this trainer runs on one device; set ranks: 1");
  if (job.start_step > 0 && !job.resume_from) {
    throw bad_input("the job has a \"start_step\" and no \"resume_from\"");
  }
  if (job.start_step >= config.steps) {
    throw bad_input("the job's \"start_step\" must be less than its steps");
  }
}

}  // namespace

int train(const Job& job) {
  const Config config = make_config(job.params);
  check(job, config);
  try {
    return Loop(job, config).run();
  } catch (const c10::Error& error) {
    const std::string message = error.what_without_backtrace();
    // The CPU allocator throws the base class.
    if (dynamic_cast<const c10::OutOfMemoryError*>(&error) == nullptr &&
        message.find("DefaultCPUAllocator") == std::string::npos) {
      throw failure(message);
    }
    std::cerr << message << '\n';
    throw std::bad_alloc();
  }
}

}  // namespace geosweep
