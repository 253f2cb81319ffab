#include "worker/trainer/model/decoder.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/pow.h>
#include <ATen/ops/scaled_dot_product_attention.h>

#include <optional>
#include <string>

namespace geosweep {
namespace {

using at::Tensor;

// Rotary positions as GPT-NeoX lays them out: element i of a head pairs with element i + D/2, and
// at position t the pair turns by t / 10000^(2i/D).
class Rotary {
 public:
  Rotary(int64_t length, int64_t head_size, at::Device device) {
    const Tensor rates = at::pow(10000, at::arange(0, head_size, 2, at::kDouble) / -head_size);
    const Tensor angles = at::arange(length, at::kDouble).view({length, 1, 1}) * rates;
    cos_ = at::cat({angles.cos(), angles.cos()}, -1).to(device, at::kFloat);
    signed_sin_ = at::cat({-angles.sin(), angles.sin()}, -1).to(device, at::kFloat);
  }

  // x is (B, T, H, D).
  Tensor operator()(const Tensor& x) const {
    return (x * cos_).addcmul(x.roll(x.size(-1) / 2, -1), signed_sin_).to(x.scalar_type());
  }

 private:
  Tensor cos_, signed_sin_;  // (T, 1, D)
};

class Attention {
 public:
  Attention(const Site& site, Scales scales, std::optional<Rotary> rotary)
      : heads_(site.config.heads), rotary_(std::move(rotary)) {
    const int64_t width = site.config.width;
    qkv_ = site.weights.matrix(site.prefix + "qkv", 3 * width, width);
    qkv_.detach().narrow(0, 2 * width, width).mul_(scales.value);
    output_ = site.weights.matrix(site.prefix + "output", width, width, scales.output);
  }

  Tensor operator()(const Tensor& x) const {
    const auto qkv = at::linear(x, qkv_).unflatten(-1, {3, heads_, -1}).unbind(2);  // (B, T, H, D)
    const Tensor q = rotary_ ? (*rotary_)(qkv[0]) : qkv[0];
    const Tensor k = rotary_ ? (*rotary_)(qkv[1]) : qkv[1];
    const Tensor y = at::scaled_dot_product_attention(  // (B, H, T, D)
        q.transpose(1, 2), k.transpose(1, 2), qkv[2].transpose(1, 2), {}, 0, /*is_causal=*/true);
    return at::linear(y.transpose(1, 2).flatten(2), output_);
  }

 private:
  int64_t heads_;
  std::optional<Rotary> rotary_;
  Tensor qkv_;     // (3C, C)
  Tensor output_;  // (C, C)
};

class FeedForward {
 public:
  FeedForward(const Site& site, Scales scales) {
    const int64_t width = site.config.width;
    expand_ = site.weights.matrix(site.prefix + "expand", 4 * width, width, scales.expand);
    output_ = site.weights.matrix(site.prefix + "output", width, 4 * width, scales.output);
  }

  Tensor operator()(const Tensor& x) const {
    return at::linear(at::gelu(at::linear(x, expand_)), output_);
  }

 private:
  Tensor expand_;  // (4C, C)
  Tensor output_;  // (C, 4C)
};

}  // namespace

Decoder::Decoder(const Config& config, int64_t vocab_size, Weights& weights)
    : config_(config), norm_(make_norm(config.norm)) {
  const Scales scales = norm_->scales(config);

  embedding_ = weights.matrix("embedding", vocab_size, config.width);
  std::optional<Rotary> rotary;
  if (config.positions == "learned") {
    positions_ = weights.matrix("positions", config.seq_len, config.width);
  } else {
    rotary.emplace(config.seq_len, config.width / config.heads, weights.device());
  }
  after_embedding_ = norm_->after_embedding({config, weights, "first."});

  for (int64_t k = 0; k < config.layers; ++k) {
    const Site attention{config, weights, block_prefix(k) + "attention.", k};
    const Site feed_forward{config, weights, block_prefix(k) + "feed_forward.", k};
    blocks_.push_back({{Attention(attention, scales, rotary), norm_->update(attention)},
                       {FeedForward(feed_forward, scales), norm_->update(feed_forward)}});
  }

  before_head_ = norm_->before_head({config, weights, "final.", config.layers});
  head_ = config.tie_embeddings ? embedding_ : weights.matrix("head", vocab_size, config.width);
}

Tensor Decoder::total_loss(const Tensor& windows, Probe* probe) const {
  const Tensor inputs = windows.slice(1, 0, -1), targets = windows.slice(1, 1);  // (B, T)
  Tensor x = at::embedding(embedding_, inputs);                                  // (B, T, C)
  if (positions_.defined()) x = x + positions_;
  x = after_embedding_(x);
  for (int64_t k = 0; k < config_.layers; ++k) x = block(k, x, probe);
  const Tensor logits = at::linear(before_head_(x), head_).flatten(0, 1);  // (B·T, V)
  return at::cross_entropy_loss(logits.to(at::kFloat), targets.flatten(), {}, at::Reduction::Sum);
}

Tensor Decoder::block(int64_t k, const Tensor& x, Probe* probe) const {
  const auto apply = [&](const Sublayer& sublayer, const Tensor& state) {
    if (probe == nullptr) return sublayer.update(state, sublayer.f);
    return sublayer.update(state, [&](const Tensor& input) {
      Tensor s = sublayer.f(input);
      for (const auto& [name, values] :
           norm_->observe(config_, probe->sample(state), probe->sample(s))) {
        probe->add(k, name, values);
      }
      return s;
    });
  };
  Tensor y = apply(blocks_[k].attention, x);
  y = apply(blocks_[k].feed_forward, y);
  if (probe != nullptr) probe->add_motion(k, probe->sample(x), probe->sample(y));
  return y;
}

}  // namespace geosweep
