// These rules import the window functions and the Fourier transforms. A complex number is a last
// axis of size 2.
#include <numbers>

#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/tensor/indexing.h"

namespace scull {
namespace {

// A transform is a product with a square matrix, whose memory this bounds.
constexpr int64_t kLongestTransform = 4096;

// The float64 angle of `steps`, where `period` of them make a whole turn.
Var Turned(const Var& steps, const Dim& period) {
  const Var turn = DimValue(steps.builder(), period, DType::kFloat64);
  return Cast(steps, DType::kFloat64) * (2 * std::numbers::pi) / turn;
}

RuleResult CosineWindow(const NodeUse& use, double constant, double first, double second) {
  SCULL_ASSIGN_OR_RETURN(const Dim size, KnownSize(use, 0));
  SCULL_ASSIGN_OR_RETURN(const DType dtype, TypeAttribute(use, "output_datatype", DType::kFloat32));
  const Var angle =
      Turned(Iota(use.builder(), {size}, 0), use.Flag("periodic", true) ? size : size - 1);
  const Var arch = constant - first * Cos(angle);
  return Vars{Cast(arch + second * Cos(2 * angle), dtype)};
}

RuleResult Hann(const NodeUse& use) { return CosineWindow(use, 0.5, 0.5, 0); }
RuleResult Blackman(const NodeUse& use) { return CosineWindow(use, 0.42, 0.5, 0.08); }
RuleResult Hamming(const NodeUse& use) {
  const double alpha = use.opset() < 29 ? 25.0 / 46 : 0.54;
  return CosineWindow(use, use.Float("alpha", alpha), use.Float("beta", 1 - alpha), 0);
}

// Transforms the axis before the last of x, as if it were cut or padded with zeros to `length`.
absl::StatusOr<Var> Transformed(const Var& x, const Dim& length, bool one_sided, bool inverse) {
  const Dim parts = x.dim(-1);
  if (parts != 1 && parts != 2)
    return InvalidArgument("the signal's last axis is ", parts, ", expected 1 or 2");
  if (length == 0) return InvalidArgument("the length is 0");
  if (length.is_constant() && length.value() > kLongestTransform)
    return Unsupported("a transform of more than ", kLongestTransform, " points");
  if (one_sided && inverse) return Unsupported("a one-sided inverse");
  const Builder builder = x.builder();
  const Dim read = Min(x.dim(-2), length), bins = one_sided ? length / 2 + 1 : length;
  const Var time = Iota(builder, {read, 1}, 0), frequency = Iota(builder, {bins}, 0);
  const Var steps = time * frequency;
  const Var angle = Turned(Remainder(steps, DimValue(builder, length)), length);
  const Var cosine = Cos(angle), sine = inverse ? Sin(angle) : -Sin(angle);
  const Var signal = Cast(Slice(x, -2, 0, read), DType::kFloat64);
  const auto times = [&](int part, const Var& matrix) {
    return Matmul(Squeeze(Slice(signal, -1, part, 1), -1), matrix);
  };
  Var real = times(0, cosine), imaginary = times(0, sine);
  if (parts == 2) {
    real = real - times(1, sine);
    imaginary = imaginary + times(1, cosine);
  }
  const Var y = Stack({real, imaginary}, {.axis = -1});
  return Cast(inverse ? y / DimValue(builder, length, DType::kFloat64) : y, x.dtype());
}

RuleResult Dft(const NodeUse& use) {
  const Var x = use.x();
  int64_t given = use.Int("axis", use.opset() < 20 ? 1 : -2);
  if (use.x(2)) {
    SCULL_ASSIGN_OR_RETURN(given, KnownInt(use, 2));
  }
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, x.rank()));
  if (axis == x.rank() - 1) return InvalidArgument("the axis cannot be the last");
  SCULL_ASSIGN_OR_RETURN(const Dim length, use.x(1) ? KnownSize(use, 1) : x.dim(axis));
  SCULL_ASSIGN_OR_RETURN(const Var y, Transformed(MovedAxis(x, axis, x.rank() - 2), length,
                                                  use.Flag("onesided"), use.Flag("inverse")));
  return Vars{MovedAxis(y, x.rank() - 2, axis)};
}

RuleResult Stft(const NodeUse& use) {
  // PyTorch leaves the last axis of a real signal out.
  const Var x = WithTrailingAxes(use.x(), 3), window = use.x(2);
  SCULL_RETURN_IF_ERROR(ExpectRank(x, "the signal", 3, 3));
  SCULL_ASSIGN_OR_RETURN(const int64_t step, KnownInt(use, 1));
  if (step < 1) return InvalidArgument("frame_step is ", step, ", expected 1 or more");
  SCULL_ASSIGN_OR_RETURN(const Dim length, use.x(3) ? KnownSize(use, 3)
                                           : window ? window.dim(0)
                                                    : x.dim(1));
  const Var starts = Iota(use.builder(), {(x.dim(1) - length) / step + 1, 1}, 0) * step;
  Var frames = Gather(x, starts + Iota(use.builder(), {length}, 0), {.axis = 1});
  if (window) frames = frames * Unsqueeze(InShape(window, {length}, "the window"), 1);
  SCULL_RETURN_IF_ERROR(use.builder().status());
  SCULL_ASSIGN_OR_RETURN(const Var y,
                         Transformed(frames, length, use.Flag("onesided", true), false));
  return Vars{y};
}

}  // namespace

Rules SignalRules() {
  return {
      {"HannWindow", 1, 1, "output_datatype periodic", Hann},
      {"HammingWindow", 1, 1, "alpha beta output_datatype periodic", Hamming},
      {"BlackmanWindow", 1, 1, "output_datatype periodic", Blackman},
      {"DFT", 1, 3, "axis inverse onesided", Dft},
      {"STFT", 2, 4, "onesided", Stft},
  };
}

}  // namespace scull
