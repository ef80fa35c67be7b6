// These are the records of the ops that round to levels and read them back.
#include <algorithm>
#include <cmath>

#include "scull/tools/conform/op_record.h"

namespace scull {
namespace {

double ZeroOf(const Attrs& attrs) { return static_cast<double>(attrs.Int("zero_point")); }

Arrays Quantize(const Arrays& x, const Attrs& attrs) {
  const double lowest = attrs.Flag("signed") ? -128 : 0;
  return {Array(lowest < 0 ? DType::kInt8 : DType::kUInt8, x[0].dims, [&](const Ints& at) {
    return std::clamp(std::nearbyint(x[0][at] / x[1][at]) + ZeroOf(attrs), lowest, lowest + 255);
  })};
}

Arrays Dequantize(const Arrays& x, const Attrs& attrs) {
  return {Array(x[1].dtype, x[0].dims, [&](const Ints& at) {
    return (x[0][at] - ZeroOf(attrs)) * x[1][{at[x[0].Axis(attrs.Int("axis"))]}];
  })};
}

Arrays FakeQuant(const Arrays& x, const Attrs& attrs) {
  const double last = std::exp2(attrs.Int("bits")) - 1;
  return {Array(x[0].dtype, x[0].dims, [&](const Ints& at) {
    const double scale = x[1][at], zero = x[2][at];
    if (scale == 0) return x[0][at];
    return (std::clamp(std::nearbyint(x[0][at] / scale) + zero, 0.0, last) - zero) * scale;
  })};
}

Arrays ExpandBlocks(const Arrays& x, const Attrs& attrs) {
  return {Array(x[1].dtype, {x[1].dims[0], x[1].dims[1] * 32}, [&](const Ints& at) {
    const int64_t row = at[0], block = at[1] / 32, place = at[1] % 32;
    const double scale = x[1][{row, block}];
    if (attrs.Int("bits") == 8) return (x[0][at] - 128) * scale;
    const auto byte = static_cast<int64_t>(x[0][{row, block * 16 + place % 16}]);
    return x[2][{place < 16 ? byte % 16 : byte / 16}] * scale;
  })};
}

}  // namespace

// Scales are powers of two, so that no quotient rounds to the other side of a half.
std::vector<OpRecord> QuantizationRecords() {
  const Dim n = "n";
  const OpInput halves = Exactly({n, 19}, {0.25, 0.75, -0.25, -0.75, 1.25, 200, -200, 63.5, 0});
  return {
      {"quantize",
       kFloats,
       kNoGradient,
       Quantize,
       {{{In({n, 37}), Exactly({}, {1.0 / 64})}, {{"zero_point", 100}}},
        {{halves, Exactly({}, {0.5})}, {{"zero_point", -3}, {"signed", true}}}}},
      {"dequantize",
       kFloats,
       kDifferentiable,
       Dequantize,
       {{{In({n, 37}, 0, 256, DType::kUInt8), In({}, 0.01, 0.02)}, {{"zero_point", 100}}},
        {{In({n, 3, 5}, -128, 128, DType::kInt8), In({3}, 0.01, 0.02)}, {{"axis", 1}}}}},
      {"expand_blocks",
       kFloats,
       kNoGradient,
       ExpandBlocks,
       {{{In({n, 64}, 0, 256, DType::kUInt8), In({n, 2}, -0.02, 0.02)}, {{"bits", 8}}},
        {{In({n, 48}, 0, 256, DType::kUInt8), In({n, 3}), In({16}, -1, 1)}, {{"bits", 4}}}},
       Always},
      {"fake_quant",
       kFloats,
       kDifferentiable,
       FakeQuant,
       {{{In({n, 3}), Exactly({3}, {0.125, 0, 0.5}), Exactly({}, {5})}, {{"bits", 4}}, false},
        {{halves, Exactly({}, {0.5}), Exactly({}, {128})}, {{"bits", 8}}, false}}},
  };
}

}  // namespace scull
