#include "scull/executor/cpu/kernels/conv/conv.h"

#include <algorithm>

#include "scull/executor/cpu/kernels/conv/conv_algorithms.h"
#include "scull/executor/cpu/kernels/gemm/gemm.h"
#include "scull/executor/cpu/kernels/gemm/matmul.h"

namespace scull::cpu {
namespace {

using dense::ConvShape, dense::Direction;

// Whether every sum has no terms, or only padding.
bool IsEmpty(const ConvSpec& spec) {
  return spec.batch == 0 || spec.in_channels == 0 || spec.out_channels == 0 ||
         std::min({spec.height.input, spec.height.output, spec.height.kernel, spec.width.input,
                   spec.width.output, spec.width.kernel}) == 0;
}

// Whether images use the vectors so much better than channels do that transposing them pays.
bool Interleaves(const ConvShape& shape) {
  using dense::DivideUp, dense::kStrip;
  // Rough cycles for the multiply-add of one strip, with vectors along the channels or along the
  // images. A thin tile, of one strip or one row, needs a load for each multiplication.
  constexpr double kChannelCycles = 0.55, kImageCycles = 0.6, kThinTileCycles = 0.9;
  // Rough cycles to transpose one strip. An input counts twice.
  constexpr double kTransposeCycles = 6;

  // Both costs are for one output pixel: of one image, and of a strip of images.
  const int64_t strips = shape.depthwise ? DivideUp(shape.out_channels, kStrip)
                                         : shape.groups * DivideUp(shape.group_outputs, kStrip);
  const double by_channels =
      (shape.group_outputs <= kStrip ? kThinTileCycles : kChannelCycles) * shape.depth * strips;

  const double multiply = (shape.group_outputs == 1 ? kThinTileCycles : kImageCycles) *
                          shape.depth * shape.out_channels;
  const int64_t inputs = shape.in_channels * shape.height.stride * shape.width.stride;
  const double by_images = multiply + kTransposeCycles * (2 * inputs + shape.out_channels);
  return by_images * DivideUp(shape.batch, kStrip) < by_channels * shape.batch;
}

bool IsPointwise(const WindowAxis& axis) {
  return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.output == axis.input;
}

// A convolution that multiplies each pixel by one matrix is a product, and so are its gradients.
class Pointwise {
 public:
  explicit Pointwise(const ConvShape& shape) : shape_(shape) {}

  std::optional<PackSpec> Packing() const { return MatmulPacking(AsMatmul()); }
  size_t ScratchBytes() const { return MatmulScratchBytes(AsMatmul(), shape_.workers); }

  void Run(FusedOperands operands, const Workspace& work) const {
    const bool of_filter = shape_.direction == Direction::kFilter;
    if (of_filter) std::swap(operands.first, operands.second);
    FloatMatmul(AsMatmul(), operands, of_filter ? dense::Normalized::kB : dense::Normalized::kA,
                work);
  }

 private:
  // The sizes are m, n and k, and then come the row and column strides of a and of b.
  MatmulSpec AsMatmul() const {
    const int64_t pixels = shape_.batch * shape_.pixels, in = shape_.in_channels,
                  out = shape_.out_channels;
    constexpr DType kFloat = DType::kFloat32;
    if (shape_.direction == Direction::kForward)  // y = x * transposed filter
      return {kFloat, {}, {}, {}, pixels, out, in, in, 1, 1, in, shape_.fusion, shape_.mixed};
    if (shape_.direction == Direction::kInput)  // dx = dy * filter
      return {kFloat, {}, {}, {}, pixels, in, out, out, 1, in, 1, shape_.fusion, shape_.mixed};
    // dfilter = transposed dy * x
    return {kFloat, {}, {}, {}, out, in, pixels, 1, out, in, 1, shape_.fusion, shape_.mixed};
  }

  const ConvShape& shape_;
};

// Chooses the algorithm for a shape that is not empty. The number of workers plays no part.
dense::ConvAlgorithm AlgorithmFor(const ConvShape& shape) {
  const bool of_input = shape.direction == Direction::kInput;
  const bool of_filter = shape.direction == Direction::kFilter;
  if (!of_input && Interleaves(shape))
    return of_filter ? dense::kInterleavedFilterGrad : dense::kInterleavedConv;
  if (shape.depthwise) return dense::kDepthwise;
  if (shape.groups == 1 && IsPointwise(shape.height) && IsPointwise(shape.width))
    return dense::AlgorithmOf<Pointwise>();
  if (dense::SuitsWinograd(shape))
    return of_filter ? dense::kWinogradFilterGrad : dense::kWinogradConv;
  if (of_input) return dense::kScatterInputGrad;
  return of_filter ? dense::kWindowFilterGrad : dense::kWindowConv;
}

size_t ScratchBytes(const ConvSpec& spec, Direction direction, int workers) {
  if (IsEmpty(spec)) return 0;
  const ConvShape shape(spec, direction, workers);
  return AlgorithmFor(shape).scratch_bytes(shape);
}

void Run(const ConvSpec& spec, Direction direction, const FusedOperands& operands,
         const Workspace& work) {
  const ConvShape shape(spec, direction, work.parallel.workers);
  AlgorithmFor(shape).run(shape, operands, work);
}

// Whether the chosen algorithm can do the spec's precision.
bool SupportsMixed(const ConvSpec& spec, Direction direction) {
  if (!spec.mixed.any()) return true;
  if (IsEmpty(spec)) return false;
  const ConvShape shape(spec, direction);
  if (direction != Direction::kInput && Interleaves(shape)) return false;
  if (!spec.mixed.pairs) return true;
  if (shape.depthwise || shape.taps > dense::kMostPairedTaps) return false;
  // Rounding after Winograd's transforms costs three times the error of rounding the operands. That
  // is small beside a gradient's other noise, but a model's outputs are spared it.
  if (dense::SuitsWinograd(shape)) return direction != Direction::kForward;
  // Each direction needs two of what it pairs.
  if (direction == Direction::kFilter) return spec.batch > 1 || shape.taps == 1;
  return (direction == Direction::kForward ? shape.group_inputs : shape.group_outputs) > 1;
}

bool SupportsForwardFusion(const ConvSpec& spec) {
  const Fusion& fusion = spec.fusion;
  if (!fusion.normalizes_input && !fusion.has_epilogue()) return true;
  if (IsEmpty(spec)) return false;
  const ConvShape shape(spec);
  // Winograd's algorithm reads most pixels several times, which only the cheapest activation
  // repays.
  const Activation on_reading = fusion.input_activation;
  if (on_reading != Activation::kNone && on_reading != Activation::kRelu &&
      dense::SuitsWinograd(shape))
    return false;
  return !Interleaves(shape) && (!fusion.moments || spec.groups == 1 || shape.depthwise ||
                                 shape.group_outputs % dense::kStrip == 0);
}

}  // namespace

bool ConvSupports(const ConvSpec& spec) {
  return SupportsForwardFusion(spec) && SupportsMixed(spec, Direction::kForward);
}

bool ConvInputGradSupports(const ConvSpec& spec) {
  const Fusion& fusion = spec.fusion;
  return !fusion.packed && !fusion.normalizes_input && !fusion.bias && !fusion.moments &&
         !(IsEmpty(spec) && fusion.has_epilogue()) && SupportsMixed(spec, Direction::kInput);
}

bool ConvFilterGradSupports(const ConvSpec& spec) {
  return !spec.fusion.packed && !spec.fusion.bias && !spec.fusion.has_epilogue() &&
         SupportsForwardFusion(spec) && SupportsMixed(spec, Direction::kFilter);
}

std::optional<PackSpec> ConvPacking(const ConvSpec& spec) {
  if (IsEmpty(spec)) return std::nullopt;
  const ConvShape shape(spec);
  return AlgorithmFor(shape).packing(shape);
}

void Pack(const PackSpec& spec, Reals weights, float* packed, const Workspace& work) {
  (spec.layout == PackSpec::Layout::kWinograd ? dense::PackWinograd : dense::PackMatrix)(
      spec, weights, packed, work.parallel);
}

size_t ConvScratchBytes(const ConvSpec& spec, int workers) {
  return ScratchBytes(spec, Direction::kForward, workers);
}
size_t ConvInputGradScratchBytes(const ConvSpec& spec, int workers) {
  return ScratchBytes(spec, Direction::kInput, workers);
}
size_t ConvFilterGradScratchBytes(const ConvSpec& spec, int workers) {
  return ScratchBytes(spec, Direction::kFilter, workers);
}

void Conv(const ConvSpec& spec, const FusedOperands& operands, const Workspace& work) {
  if (!IsEmpty(spec)) return Run(spec, Direction::kForward, operands, work);
  const int64_t count = spec.batch * spec.height.output * spec.width.output * spec.out_channels;
  for (int64_t i = 0; i < count; ++i)
    operands.result.floats()[i] = operands.bias ? operands.bias[i % spec.out_channels] : 0;
}

void ConvInputGrad(const ConvSpec& spec, const FusedOperands& operands, const Workspace& work) {
  if (!IsEmpty(spec)) return Run(spec, Direction::kInput, operands, work);
  std::fill_n(operands.result.floats(),
              spec.batch * spec.height.input * spec.width.input * spec.in_channels, 0.0F);
}

void ConvFilterGrad(const ConvSpec& spec, const FusedOperands& operands, const Workspace& work) {
  if (!IsEmpty(spec)) return Run(spec, Direction::kFilter, operands, work);
  if (spec.out_channels > 0)
    std::fill_n(operands.result.floats(), spec.out_channels * ConvShape(spec).depth, 0.0F);
}

}  // namespace scull::cpu
