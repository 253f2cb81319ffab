#include "worker/trainer/optimizer.h"

#include <ATen/TensorOperators.h>
#include <ATen/core/grad_mode.h>
#include <ATen/ops/_fused_adamw.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>

#include <cmath>
#include <optional>

#include "common/error.h"
#include "worker/trainer/kernels/geonorm.h"

namespace geosweep {
namespace {

constexpr double kAdamEpsilon = 1e-8;

// Row by row and then in fp64: one fp32 sum over a large embedding loses three digits.
at::Tensor squared_norm(const at::Tensor& gradient) {
  return row_lengths(gradient).to(at::kDouble).square().sum();
}

}  // namespace

Optimizer::Optimizer(const Config& config, const NamedTensors& weights)
    : config_(config), weights_(weights), matrices_{config.weight_decay}, gains_{0} {
  for (const auto& [name, weight] : weights) {
    Group& group = weight.dim() > 1 ? matrices_ : gains_;
    group.weights.push_back(weight);
    group.means.push_back(state_["optimizer.exp_avg." + name] = at::zeros_like(weight));
    group.squares.push_back(state_["optimizer.exp_avg_sq." + name] = at::zeros_like(weight));
  }
}

void Optimizer::clear_gradients() {
  for (const auto& [name, weight] : weights_) weight.mutable_grad().reset();
}

at::Tensor Optimizer::step(int64_t step, double lr) {
  const at::NoGradGuard no_grad;
  std::vector<at::Tensor> squared_norms;
  squared_norms.reserve(weights_.size());
  for (const auto& [name, weight] : weights_) {
    if (!weight.grad().defined()) throw failure("the model never uses its weight \"" + name + "\"");
    squared_norms.push_back(squared_norm(weight.grad()));
  }
  squared_norms_ = at::stack(squared_norms);
  at::Tensor norm = squared_norms_.sum().sqrt();

  // The fused step divides each gradient by this as it goes, which saves clipping a pass.
  std::optional<at::Tensor> divisor;
  if (config_.grad_clip > 0) {
    divisor = ((norm + 1e-6) / config_.grad_clip).clamp_min(1).to(at::kFloat);
  }
  const at::Tensor count = at::full({}, step, norm.options().dtype(at::kFloat));
  for (const Group* group : {&matrices_, &gains_}) {
    if (group->weights.empty()) continue;
    std::vector<at::Tensor> gradients;
    gradients.reserve(group->weights.size());
    for (const at::Tensor& weight : group->weights) gradients.push_back(weight.grad());
    at::_fused_adamw_(group->weights, gradients, group->means, group->squares, {},
                      std::vector(gradients.size(), count), lr, config_.beta1, config_.beta2,
                      group->weight_decay, kAdamEpsilon, /*amsgrad=*/false, /*maximize=*/false,
                      divisor);
  }
  return norm;
}

double Optimizer::grad_norm(const std::string& prefix) const {
  const at::Tensor on_host = squared_norms_.cpu();
  const double* squared = on_host.const_data_ptr<double>();
  double total = 0;
  for (const auto& [name, weight] : weights_) {
    if (name.starts_with(prefix)) total += *squared;
    ++squared;
  }
  return std::sqrt(total);
}

}  // namespace geosweep
