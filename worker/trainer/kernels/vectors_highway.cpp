// Highway compiles this file once for each instruction set.
#include "worker/trainer/kernels/vectors.h"

// On x86 this leaves SSE2, AVX2 and AVX-512. The others add nothing for floats.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/trainer/kernels/vectors_highway.cpp"
#include <hwy/foreach_target.h>

#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace geosweep::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
constexpr hn::ScalableTag<float> kFloats;

// Calls body(load, store) for each vector's worth of a row. Past the row's end, load gives zeros
// and store does nothing.
template <typename Body>
HWY_INLINE void for_each_vector(size_t n, Body body) {
  const size_t lanes = hn::Lanes(kFloats);
  size_t i = 0;
  for (; i + lanes <= n; i += lanes) {
    body([=](const float* row) HWY_ATTR { return hn::LoadU(kFloats, row + i); },
         [=](auto value, float* row) HWY_ATTR { hn::StoreU(value, kFloats, row + i); });
  }
  if (i == n) return;
  body([=](const float* row) HWY_ATTR { return hn::LoadN(kFloats, row + i, n - i); },
       [=](auto value, float* row) HWY_ATTR { hn::StoreN(value, kFloats, row + i, n - i); });
}

std::array<float, 3> gram(const float* x, const float* s, size_t n) {
  auto xx = hn::Zero(kFloats), xs = xx, ss = xx;
  for_each_vector(n, [&](auto load, auto) HWY_ATTR {
    const auto xi = load(x), si = load(s);
    xx = hn::MulAdd(xi, xi, xx);
    xs = hn::MulAdd(xi, si, xs);
    ss = hn::MulAdd(si, si, ss);
  });
  return {hn::ReduceSum(kFloats, xx), hn::ReduceSum(kFloats, xs), hn::ReduceSum(kFloats, ss)};
}

std::array<float, 2> project(const float* g, const float* x, const float* s, size_t n) {
  auto gx = hn::Zero(kFloats), gs = gx;
  for_each_vector(n, [&](auto load, auto) HWY_ATTR {
    const auto gi = load(g);
    gx = hn::MulAdd(gi, load(x), gx);
    gs = hn::MulAdd(gi, load(s), gs);
  });
  return {hn::ReduceSum(kFloats, gx), hn::ReduceSum(kFloats, gs)};
}

template <typename Vector>
HWY_INLINE Vector weighted_sum(float a, Vector x, float b, Vector s) {
  return hn::MulAdd(hn::Set(kFloats, a), x, hn::Mul(hn::Set(kFloats, b), s));
}

void combine(float a, const float* x, float b, const float* s, float* out, size_t n) {
  for_each_vector(
      n, [=](auto load, auto store) HWY_ATTR { store(weighted_sum(a, load(x), b, load(s)), out); });
}

void blend_two(const float* x, const float* s, const float* g, Blend first, Blend second,
               size_t n) {
  for_each_vector(n, [=](auto load, auto store) HWY_ATTR {
    const auto xi = load(x), si = load(s), gi = load(g);
    store(hn::MulAdd(hn::Set(kFloats, first.c), gi, weighted_sum(first.a, xi, first.b, si)),
          first.out);
    store(hn::MulAdd(hn::Set(kFloats, second.c), gi, weighted_sum(second.a, xi, second.b, si)),
          second.out);
  });
}

VectorLoops loops() { return {gram, project, combine, blend_two}; }

}  // namespace
}  // namespace geosweep::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace geosweep {

HWY_EXPORT(loops);

VectorLoops vector_loops() { return HWY_DYNAMIC_DISPATCH(loops)(); }

}  // namespace geosweep
#endif
