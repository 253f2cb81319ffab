// One run's model, optimizer and data: a step and an evaluation. The loop decides when.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/dataset.h"
#include "common/job.h"
#include "common/parameters.h"
#include "worker/trainer/model/decoder.h"
#include "worker/trainer/model/weights.h"
#include "worker/trainer/optimizer.h"

namespace geosweep {

struct StepResult {
  double loss = 0;       // on the step's batch, before the update
  double grad_norm = 0;  // before clipping
  double lr = 0;
};

struct Evaluation {
  double loss = 0;
  std::vector<std::map<std::string, double>> layers;  // named numbers for each block
};

class Trainer {
 public:
  // The job must have a dataset.
  Trainer(const Job& job, const Config& config);

  // Asks `go_on` before each micro-batch. If that says no, nothing has changed and there is no
  // result.
  std::optional<StepResult> train_step(int64_t step, const std::function<bool()>& go_on);

  // Follows a step, whose gradient norms it reports. Calls `on_progress` after each micro-batch.
  Evaluation evaluate(const std::function<void()>& on_progress) const;

  // The live tensors. The state is the weights and the optimizer's: all that carries over a step.
  const NamedTensors& weights() const { return weights_.all(); }
  NamedTensors state() const;

  int64_t parameter_count() const;
  int64_t micro_batch() const { return micro_batch_; }

 private:
  using Offsets = std::span<const int64_t>;

  std::vector<Offsets> micro_batches(Offsets offsets) const;
  at::Tensor total_loss(const TokenFile& tokens, Offsets offsets, Probe* probe = nullptr) const;

  Config config_;
  int64_t vocab_size_;
  TokenFile train_tokens_;
  TokenFile val_tokens_;
  std::vector<int64_t> val_offsets_;
  Weights weights_;
  Decoder model_;
  Optimizer optimizer_;
  int64_t micro_batch_;
};

}  // namespace geosweep
