#include "worker/trainer/trainer.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

#include "common/batches.h"
#include "common/error.h"
#include "worker/trainer/device.h"
#include "worker/trainer/schedule.h"

namespace geosweep {
namespace {

// What the automatic micro-batch aims at. A larger one makes a CPU no faster.
double activation_bytes(at::Device device) { return device.is_cpu() ? 0x1p30 : 0x1p33; }

at::Tensor zero_sum(at::Device device) {
  return at::zeros({}, at::device(device).dtype(at::kDouble));
}

}  // namespace

Trainer::Trainer(const Job& job, const Config& config)
    : config_(config),
      vocab_size_(job.dataset->vocab_size),
      train_tokens_(job.dataset->train, job.dataset->dtype),
      val_tokens_(job.dataset->val, job.dataset->dtype),
      val_offsets_(validation_offsets(val_tokens_.size(), config.seq_len,
                                      config.eval_tokens.value_or(val_tokens_.size()))),
      weights_(config.seed, open_device(job.device, job.threads)),
      model_(config, vocab_size_, weights_),
      optimizer_(config, weights_.all()),
      micro_batch_(micro_batch_size(config, vocab_size_, activation_bytes(weights_.device()),
                                    job.out_of_memory_count)) {}

std::optional<StepResult> Trainer::train_step(int64_t step, const std::function<bool()>& go_on) {
  const std::vector<int64_t> offsets =
      batch_offsets(train_tokens_.size(), config_.seed, step, config_.seq_len, config_.batch_size);
  const int64_t targets = config_.batch_size * config_.seq_len;

  optimizer_.clear_gradients();
  const at::Tensor total = zero_sum(weights_.device());
  for (const Offsets part : micro_batches(offsets)) {
    if (!go_on()) return std::nullopt;
    const at::Tensor loss = total_loss(train_tokens_, part);
    (loss / targets).backward();
    total.add_(loss.detach());
  }
  const double lr = learning_rate(config_, step);
  const at::Tensor grad_norm = optimizer_.step(step, lr);
  return StepResult{(total / targets).item<double>(), grad_norm.item<double>(), lr};
}

Evaluation Trainer::evaluate(const std::function<void()>& on_progress) const {
  const at::NoGradGuard no_grad;
  const at::Tensor total = zero_sum(weights_.device());
  Probe probe(config_, std::ssize(val_offsets_));
  for (const Offsets part : micro_batches(val_offsets_)) {
    total.add_(total_loss(val_tokens_, part, probe.advance(std::ssize(part)) ? &probe : nullptr));
    on_progress();
  }
  Evaluation evaluation{(total / (std::ssize(val_offsets_) * config_.seq_len)).item<double>()};
  for (int64_t k = 0; k < config_.layers; ++k) {
    evaluation.layers.push_back(probe.means(k));
    evaluation.layers.back()["grad_norm"] = optimizer_.grad_norm(Decoder::block_prefix(k));
  }
  return evaluation;
}

NamedTensors Trainer::state() const {
  NamedTensors state = optimizer_.state();
  state.insert(weights().begin(), weights().end());
  return state;
}

int64_t Trainer::parameter_count() const {
  int64_t count = 0;
  for (const auto& [name, weight] : weights_.all()) count += weight.numel();
  return count;
}

std::vector<Trainer::Offsets> Trainer::micro_batches(Offsets offsets) const {
  std::vector<Offsets> parts;
  while (!offsets.empty()) {
    parts.push_back(offsets.first(std::min<size_t>(micro_batch_, offsets.size())));
    offsets = offsets.subspan(parts.back().size());
  }
  return parts;
}

at::Tensor Trainer::total_loss(const TokenFile& tokens, Offsets offsets, Probe* probe) const {
  const int64_t length = config_.seq_len + 1;
  const at::Tensor windows = at::empty({std::ssize(offsets), length}, at::kLong);
  for (size_t row = 0; row < offsets.size(); ++row) {
    const std::span window(windows.data_ptr<int64_t>() + row * length, length);
    tokens.read(offsets[row], window);
    if (const int64_t id = std::ranges::max(window); id >= vocab_size_) {
      throw bad_input("the dataset has the token id " + std::to_string(id) +
                      " and a vocabulary of " + std::to_string(vocab_size_) + "; add it again");
    }
  }
  const Autocast autocast(weights_.device(), config_.precision == "bf16");
  return model_.total_loss(windows.to(weights_.device()), probe);
}

}  // namespace geosweep
