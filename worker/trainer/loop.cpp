#include "worker/trainer/loop.h"

#include <c10/util/Exception.h>

#include <chrono>
#include <cmath>
#include <iostream>
#include <new>

#include "common/error.h"
#include "common/parameters.h"
#include "worker/trainer/output.h"
#include "worker/trainer/trainer.h"

namespace geosweep {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

int run_steps(const Job& job, const Config& config) {
  Trainer trainer(job, config);
  std::cerr << config.norm << ": " << trainer.parameter_count() << " parameters, device "
            << job.device << ", threads " << job.threads << ", micro-batch "
            << trainer.micro_batch() << '\n';

  Seconds training{};
  for (int64_t step = 1; step <= config.steps; ++step) {
    const auto started = Clock::now();
    const auto [loss, grad_norm, lr] = trainer.train_step(step);
    training += Clock::now() - started;
    print(metrics_line(step, {{"loss", loss}, {"grad_norm", grad_norm}, {"lr", lr}}));
    if (!std::isfinite(loss)) break;

    if (step == config.steps || step % config.eval_every == 0) {
      const double val_loss = trainer.validation_loss();
      const auto tokens = static_cast<double>(step * config.batch_size * config.seq_len);
      print(metrics_line(
          step, {{"val_loss", val_loss}, {"tokens_per_second", tokens / training.count()}}));
      if (!std::isfinite(val_loss)) break;
    }
  }
  return 0;
}

}  // namespace

int train(const Job& job) {
  if (!job.dataset) throw bad_input("the job has no \"dataset\"");
  if (job.ranks != 1) throw bad_input("this trainer runs on one device; set ranks: 1");
  if (job.start_step != 0) throw bad_input("this trainer starts from step 0");
  try {
    return run_steps(job, make_config(job.params));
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
