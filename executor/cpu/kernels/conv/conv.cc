// Chooses the algorithm for each convolution, from its shape alone.
#include "scull/executor/cpu/kernels/conv/conv.h"

#include <algorithm>

#include "scull/executor/cpu/kernels/conv/conv_bands.h"
#include "scull/executor/cpu/kernels/conv/conv_depthwise.h"
#include "scull/executor/cpu/kernels/conv/conv_interleaved.h"
#include "scull/executor/cpu/kernels/conv/conv_pointwise.h"
#include "scull/executor/cpu/kernels/conv/conv_scatter.h"
#include "scull/executor/cpu/kernels/conv/conv_windows.h"
#include "scull/executor/cpu/kernels/conv/conv_winograd.h"
#include "scull/executor/cpu/kernels/gemm/gemm.h"
#include "scull/executor/cpu/kernels/gemm/matmul.h"
#include "scull/executor/cpu/kernels/gemm/tiles.h"

namespace scull::cpu {
namespace {

using dense::ConvShape, dense::Direction;

// Whether every sum has no terms, or only padding.
bool IsEmpty(const ConvSpec& spec) {
  return spec.batch == 0 || spec.in_channels == 0 || spec.out_channels == 0 ||
         std::min({spec.height.input, spec.height.output, spec.height.kernel, spec.width.input,
                   spec.width.output, spec.width.kernel}) == 0;
}

// Whether images use the vectors so much better than channels do that transposing them pays. The
// costs are rough cycles for one output pixel. A tile of one strip or one row needs a load for each
// multiplication, and runs at little more than half speed.
bool Interleaves(const ConvShape& shape) {
  using dense::DivideUp, dense::kStrip;
  const int64_t strips = shape.depthwise ? DivideUp(shape.out_channels, kStrip)
                                         : shape.groups * DivideUp(shape.group_outputs, kStrip);
  const double by_channels = (shape.group_outputs <= kStrip ? 0.9 : 0.55) * shape.depth * strips;

  const double multiply = (shape.group_outputs == 1 ? 0.9 : 0.6) * shape.depth * shape.out_channels;
  const int64_t inputs = shape.in_channels * shape.height.stride * shape.width.stride;
  const double by_images = multiply + 6.0 * (2 * inputs + shape.out_channels);
  return by_images * DivideUp(shape.batch, kStrip) < by_channels * shape.batch;
}

// Calls `use` with the algorithm that suits the spec, which is not empty.
template <typename F>
auto WithAlgorithm(const ConvSpec& spec, Direction direction, int workers, const F& use) {
  const ConvShape shape(spec);
  const bool of_filter = direction == Direction::kFilter;
  if (direction != Direction::kInput && Interleaves(shape))
    return of_filter ? use(dense::InterleavedFilterGrad(shape))
                     : use(dense::InterleavedConv(shape));
  if (shape.depthwise) return use(dense::Depthwise(shape, direction));
  if (dense::IsPointwise(spec)) return use(dense::Pointwise(shape, direction));
  if (dense::SuitsWinograd(shape))
    return of_filter ? use(dense::WinogradFilterGrad(shape))
                     : use(dense::WinogradConv(shape, direction, workers));
  if (direction == Direction::kInput) return use(dense::ScatterInputGrad(shape));
  return of_filter ? use(dense::WindowFilterGrad(shape)) : use(dense::WindowConv(shape));
}

size_t ScratchBytes(const ConvSpec& spec, Direction direction, int workers) {
  if (IsEmpty(spec)) return 0;
  return WithAlgorithm(spec, direction, workers,
                       [&](const auto& algorithm) { return algorithm.ScratchBytes(workers); });
}

void Run(const ConvSpec& spec, Direction direction, const FusedOperands& operands,
         const Workspace& work) {
  WithAlgorithm(spec, direction, work.parallel.workers,
                [&](const auto& algorithm) { algorithm.Run(operands, work); });
}

bool HasEpilogue(const Fusion& fusion) { return fusion.addend || fusion.relu || fusion.moments; }

}  // namespace

bool ConvSupports(const ConvSpec& spec) {
  const Fusion& fusion = spec.fusion;
  if (!fusion.normalizes_input && !HasEpilogue(fusion)) return true;
  if (IsEmpty(spec)) return false;
  const ConvShape shape(spec);
  return !Interleaves(shape) && (!fusion.moments || spec.groups == 1 || shape.depthwise ||
                                 shape.group_outputs % dense::kStrip == 0);
}

bool ConvInputGradSupports(const ConvSpec& spec) {
  const Fusion& fusion = spec.fusion;
  return !fusion.packed && !fusion.normalizes_input && !fusion.bias && !fusion.moments &&
         !(IsEmpty(spec) && HasEpilogue(fusion));
}

bool ConvFilterGradSupports(const ConvSpec& spec) {
  return !spec.fusion.packed && !spec.fusion.bias && !HasEpilogue(spec.fusion) &&
         ConvSupports(spec);
}

std::optional<PackSpec> ConvPacking(const ConvSpec& spec) {
  if (IsEmpty(spec)) return std::nullopt;
  return WithAlgorithm(spec, Direction::kForward, 1,
                       [](const auto& algorithm) -> std::optional<PackSpec> {
                         if constexpr (requires { algorithm.Packing(); })
                           return algorithm.Packing();
                         return std::nullopt;
                       });
}

void Pack(const PackSpec& spec, const float* weights, float* packed, const Workspace& work) {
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
    operands.result[i] = operands.bias ? operands.bias[i % spec.out_channels] : 0;
}

void ConvInputGrad(const ConvSpec& spec, const FusedOperands& operands, const Workspace& work) {
  if (!IsEmpty(spec)) return Run(spec, Direction::kInput, operands, work);
  std::fill_n(operands.result, spec.batch * spec.height.input * spec.width.input * spec.in_channels,
              0.0F);
}

void ConvFilterGrad(const ConvSpec& spec, const FusedOperands& operands, const Workspace& work) {
  if (!IsEmpty(spec)) return Run(spec, Direction::kFilter, operands, work);
  if (spec.out_channels > 0)
    std::fill_n(operands.result, spec.out_channels * ConvShape(spec).depth, 0.0F);
}

}  // namespace scull::cpu
