// These are the records of attention and its gradient, on [batch, length, features], of attention
// with a cache, and of the
// other parts of a transformer: rotary positions and gates.
#include <cmath>
#include <complex>
#include <numbers>

#include "scull/tools/conform/op_record.h"

namespace scull {
namespace {

// The arrays that both ops need, each [batch, queries, keys].
struct Pairs {
  // The optional operands start at `first_optional`.
  Pairs(const Arrays& x, size_t first_optional, const Attrs& attrs)
      : scores(x[0].dtype, With(x[0].dims, 2, x[1].dims[1])), kept(scores.dtype, scores.dims, 1) {
    const double rate = attrs.Float("dropout");
    // They are a mask, or dropout's key and row offset, or all three.
    const bool has_mask = x.size() == first_optional + 1 || x.size() == first_optional + 3;
    ForEachIndex(scores.dims, [&](const Ints& at) {
      for (int64_t i = 0; i < x[0].dims[2]; ++i) {
        scores[at] += attrs.Float("scale") * x[0][With(at, 2, i)] * x[1][{at[0], at[2], i}];
      }
      if (has_mask) scores[at] += x[first_optional][at];
      if (attrs.Flag("causal") && at[2] > at[1]) scores[at] = -kInf;
      if (rate == 0) return;
      const auto row_size = static_cast<double>(scores.dims[1] * scores.dims[2]);
      const double index = static_cast<double>(scores.Offset(at)) + x.back().values[0] * row_size;
      kept[at] = ReferenceUniform(x.end()[-2].values[0], index) >= rate ? 1 / (1 - rate) : 0;
    });
  }

  Array scores;
  Array kept;  // Dropout's factor.
};

Arrays Attention(const Arrays& x, const Attrs& attrs) {
  const Pairs pairs(x, 3, attrs);
  Array y(x[0].dtype, With(x[0].dims, 2, x[2].dims[2])), total(y.dtype, With(y.dims, 2, 1));
  ForEachIndex(pairs.scores.dims, [&](const Ints& at) { total[at] += std::exp(pairs.scores[at]); });
  ForEachIndex(pairs.scores.dims, [&](const Ints& at) {
    for (int64_t i = 0; total[at] > 0 && i < y.dims[2]; ++i) {
      y[With(at, 2, i)] +=
          std::exp(pairs.scores[at]) / total[at] * pairs.kept[at] * x[2][{at[0], at[2], i}];
    }
  });
  for (double& value : total.values) value = value > 0 ? std::log(value) : 0;
  return {y, total};
}

Arrays AttentionGrad(const Arrays& x, const Attrs& attrs) {
  const Pairs pairs(x, 6, attrs);
  Arrays gradients;
  for (const int i : {0, 1, 2}) gradients.emplace_back(x[i].dtype, x[i].dims);
  if (attrs.Flag("mask_gradient")) gradients.emplace_back(x[6].dtype, x[6].dims);
  Array total(x[3].dtype, x[3].dims);
  ForEachIndex(pairs.scores.dims, [&](const Ints& at) { total[at] += std::exp(pairs.scores[at]); });
  ForEachIndex(pairs.scores.dims, [&](const Ints& at) {
    const double weight = total[at] > 0 ? std::exp(pairs.scores[at]) / total[at] : 0;
    double dscore = -weight * x[4][at];
    for (int64_t i = 0; i < x[2].dims[2]; ++i) {
      const double dvalue = weight * pairs.kept[at] * x[5][With(at, 2, i)];
      gradients[2][{at[0], at[2], i}] += dvalue;
      dscore += dvalue * x[2][{at[0], at[2], i}];
    }
    for (int64_t i = 0; i < x[0].dims[2]; ++i) {
      const Ints query = With(at, 2, i), key = {at[0], at[2], i};
      gradients[0][query] += attrs.Float("scale") * dscore * x[1][key];
      gradients[1][key] += attrs.Float("scale") * dscore * x[0][query];
    }
    if (attrs.Flag("mask_gradient")) gradients[3][at] += dscore;
  });
  return gradients;
}

OpCase Case(bool backward, const std::vector<OpInput>& optional, const Attrs& attrs) {
  std::vector<OpInput> inputs = {In({"n", 3, 2}), In({"n", 4, 2}), In({"n", 4, 3})};
  if (backward)
    inputs.insert(inputs.end(), {In({"n", 3, 1}, 2, 4), In({"n", 3, 1}), In({"n", 3, 3})});
  inputs.insert(inputs.end(), optional.begin(), optional.end());
  return {inputs, attrs.With("scale", 0.5)};
}

bool NeedsNoMaskGradient(const Arrays& /*x*/, const Attrs& attrs) {
  return !attrs.Flag("mask_gradient");
}

Arrays AttentionWithCache(const Arrays& x, const Attrs& attrs) {
  const Array &query = x[0], &starts = x[5], &past = x[6];
  const int64_t features = query.dims[3], group = query.dims[2] / x[1].dims[2];
  return {Array(query.dtype, query.dims, [&](const Ints& at) {
    const int64_t row = at[0], head = at[2] / group, window = attrs.Int("window");
    const auto earlier = static_cast<int64_t>(past[{row}]), own = earlier + at[1];
    // `part` is 1 for a key and 2 for a value; their caches are two operands further on.
    const auto element = [&](size_t part, int64_t position, int64_t feature) {
      if (position >= earlier) return x[part][{row, position - earlier, head, feature}];
      return x[part + 2]
              [{static_cast<int64_t>(starts[{row}]) + position, head * features + feature}];
    };
    double sum = 0, total = 0;
    for (int64_t seen = own; seen >= 0 && (window == 0 || own - seen < window); --seen) {
      double score = 0;
      for (int64_t i = 0; i < features; ++i) score += query[With(at, 3, i)] * element(1, seen, i);
      const double weight = std::exp(attrs.Float("scale") * score);
      sum += weight * element(2, seen, at[3]);
      total += weight;
    }
    return sum / total;
  })};
}

// The sequences take these numbers of earlier tokens in turn.
OpCase CachedCase(int64_t length, int64_t features, const std::vector<double>& past,
                  int64_t window) {
  constexpr int64_t kCapacity = 37, kKeyHeads = 2;
  const OpInput fresh = In({"n", length, kKeyHeads, features});
  const OpInput cache = In({kCapacity + 9, kKeyHeads * features});
  return {{In({"n", length, 3 * kKeyHeads, features}),
           fresh,
           fresh,
           cache,
           cache,
           Int64s({"n"}, 0, 9),
           {.shape = {"n"}, .dtype = DType::kInt64, .values = past}},
          {{"scale", 0.125}, {"window", window}, {"capacity", kCapacity}}};
}

// Each pair is a complex number, which is multiplied by another.
Arrays Rotate(const Arrays& x, const Attrs&) {
  const int64_t pairs = x[1].dims[1];
  return {Array(x[0].dtype, x[0].dims, [&](const Ints& at) {
    const int64_t pair = at[2] % pairs;
    const std::complex<double> turned =
        std::complex(x[0][With(at, 2, pair)], x[0][With(at, 2, pair + pairs)]) *
        std::complex(x[1][{at[1], pair}], x[2][{at[1], pair}]);
    return at[2] < pairs ? turned.real() : turned.imag();
  })};
}

double Activated(double x, const Attrs& attrs) {
  const double cubic = std::sqrt(8 / std::numbers::pi) * (x + 0.044715 * x * x * x);
  return x / (1 + std::exp(attrs.String("activation") == "swish" ? -x : -cubic));
}

Arrays Gated(const Arrays& x, const Attrs& attrs) {
  return {Array(x[0].dtype, x[0].dims,
                [&](const Ints& at) { return Activated(x[0][at], attrs) * x[1][at]; })};
}

Arrays GatedGrad(const Arrays& x, const Attrs& attrs) {
  const Array dgate(x[0].dtype, x[0].dims, [&](const Ints& at) {
    constexpr double kStep = 1e-3;
    const auto across = [&](double step) {
      return Activated(x[0][at] + step, attrs) - Activated(x[0][at] - step, attrs);
    };
    return (8 * across(kStep) - across(2 * kStep)) / (12 * kStep) * x[1][at] * x[2][at];
  });
  return {dgate, Gated({x[0], x[2]}, attrs)[0]};
}

std::vector<OpCase> GatedCases(size_t operands) {
  const std::vector<OpInput> inputs(operands, In({"n", 19}, -4, 4));
  return {{inputs, {{"activation", "swish"}}}, {inputs, {{"activation", "tanh_gelu"}}}};
}

}  // namespace

std::vector<OpRecord> AttentionRecords() {
  const OpInput key = Int64s({}, 0, 1000), row_offset = Int64s({}, 1, 9);
  // The first query sees no key.
  const OpInput hiding = Exactly({3, 1}, {-kInf, 0, 1});
  return {
      {.type = "attention",
       .takes = kFloats,
       .derivative = kDifferentiable,
       .reference = Attention,
       .cases = {Case(false, {}, {{"causal", true}}), Case(false, {hiding}, {}),
                 Case(false, {In({"n", 1, 4}), key, row_offset}, {{"dropout", 0.25}})},
       .has_fast_kernel = NeedsNoMaskGradient,
       .test_reference = [](const Arrays& x,
                            const Attrs& attrs) { return Attention(x, attrs.Without("dropout")); }},
      {"attention_grad",
       kFloats,
       kNoGradient,
       AttentionGrad,
       {Case(true, {key, row_offset}, {{"causal", true}, {"dropout", 0.25}}),
        Case(true, {In({3, 4})}, {{"mask_gradient", true}}),
        Case(true, {In({3, 4})}, {{"causal", true}})},
       NeedsNoMaskGradient},
      {"attention_with_cache",
       kFloats,
       kNoGradient,
       AttentionWithCache,
       {CachedCase(1, 20, {37, 0, 5}, 0), CachedCase(1, 4, {9, 2, 3}, 4),
        CachedCase(19, 6, {3, 21, 0}, 0), CachedCase(5, 2, {6, 0, 1}, 3)},
       Always},
      {"gated", kFloats, kDifferentiable, Gated, GatedCases(2), Always},
      {"gated_grad", kFloats, kNoGradient, GatedGrad, GatedCases(3), Always},
      {"rotate",
       kFloats,
       kDifferentiable,
       Rotate,
       {{{In({"n", 3, 38}), In({3, 19}), In({3, 19})}}},
       Always},
  };
}

}  // namespace scull
