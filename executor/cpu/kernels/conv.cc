// Chooses the algorithm for each convolution, from its shape alone.
#include "scull/executor/cpu/kernels/conv.h"

#include <algorithm>

#include "scull/executor/cpu/kernels/conv_bands.h"
#include "scull/executor/cpu/kernels/conv_interleaved.h"
#include "scull/executor/cpu/kernels/conv_scatter.h"
#include "scull/executor/cpu/kernels/conv_windows.h"
#include "scull/executor/cpu/kernels/matmul.h"
#include "scull/executor/cpu/kernels/tiles.h"

namespace scull::cpu {
namespace {

using dense::ConvShape;

// Whether every sum has no terms, or only padding.
bool IsEmpty(const ConvSpec& spec) {
  return spec.batch == 0 || spec.in_channels == 0 || spec.out_channels == 0 ||
         std::min({spec.height.input, spec.height.output, spec.height.kernel, spec.width.input,
                   spec.width.output, spec.width.kernel}) == 0;
}

double LaneUse(int64_t count) {
  return static_cast<double>(count) / static_cast<double>(dense::RoundUp(count, dense::kStrip));
}

// Whether images fill the lanes so much better than channels do that transposing them pays.
bool Interleaves(const ConvShape& shape) {
  const int64_t channels = shape.depthwise ? shape.out_channels : shape.group_outputs;
  return LaneUse(shape.batch) > 1.3 * LaneUse(channels);
}

// Calls `use` with the chosen one of two algorithms.
template <typename Interleaved, typename Windowed, typename F>
auto WithAlgorithm(const ConvSpec& spec, const F& use) {
  const ConvShape shape(spec);
  return Interleaves(shape) ? use(Interleaved(shape)) : use(Windowed(shape));
}

template <typename Interleaved, typename Windowed>
size_t ScratchBytes(const ConvSpec& spec, int workers) {
  if (IsEmpty(spec)) return 0;
  return WithAlgorithm<Interleaved, Windowed>(
      spec, [&](const auto& algorithm) { return algorithm.layout().Bytes(workers); });
}

// Whether the convolution multiplies each pixel by one matrix.
bool IsPointwise(const ConvSpec& spec) {
  const auto keeps = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 &&
           axis.output == axis.input;
  };
  return spec.groups == 1 && keeps(spec.height) && keeps(spec.width);
}

MatmulSpec PointwiseInputGrad(const ConvSpec& spec) {
  return {.dtype = DType::kFloat32,
          .m = spec.batch * spec.height.input * spec.width.input,
          .n = spec.in_channels,
          .k = spec.out_channels,
          .a_row_stride = spec.out_channels,
          .a_column_stride = 1,
          .b_row_stride = spec.in_channels,
          .b_column_stride = 1};
}

}  // namespace

size_t ConvScratchBytes(const ConvSpec& spec, int workers) {
  return ScratchBytes<dense::InterleavedConv, dense::WindowConv>(spec, workers);
}

void Conv(const ConvSpec& spec, const float* x, const float* filter, const float* bias, float* y,
          const Workspace& work) {
  if (IsEmpty(spec)) {
    const int64_t count = spec.batch * spec.height.output * spec.width.output * spec.out_channels;
    for (int64_t i = 0; i < count; ++i) y[i] = bias ? bias[i % spec.out_channels] : 0;
    return;
  }
  WithAlgorithm<dense::InterleavedConv, dense::WindowConv>(
      spec, [&](const auto& algorithm) { algorithm.Run(x, filter, bias, y, work); });
}

size_t ConvInputGradScratchBytes(const ConvSpec& spec, int workers) {
  if (IsEmpty(spec)) return 0;
  if (IsPointwise(spec)) return MatmulScratchBytes(PointwiseInputGrad(spec), workers);
  return dense::ScatterInputGrad(ConvShape(spec)).layout().Bytes(workers);
}

void ConvInputGrad(const ConvSpec& spec, const float* dy, const float* filter, float* dx,
                   const Workspace& work) {
  if (IsEmpty(spec)) {
    std::fill_n(dx, spec.batch * spec.height.input * spec.width.input * spec.in_channels, 0.0F);
  } else if (IsPointwise(spec)) {
    Matmul(PointwiseInputGrad(spec), dy, filter, dx, work);
  } else {
    dense::ScatterInputGrad(ConvShape(spec)).Run(dy, filter, dx, work);
  }
}

size_t ConvFilterGradScratchBytes(const ConvSpec& spec, int workers) {
  return ScratchBytes<dense::InterleavedFilterGrad, dense::WindowFilterGrad>(spec, workers);
}

void ConvFilterGrad(const ConvSpec& spec, const float* x, const float* dy, float* dfilter,
                    const Workspace& work) {
  if (IsEmpty(spec)) {
    if (spec.out_channels > 0)
      std::fill_n(dfilter, spec.out_channels * ConvShape(spec).depth, 0.0F);
    return;
  }
  WithAlgorithm<dense::InterleavedFilterGrad, dense::WindowFilterGrad>(
      spec, [&](const auto& algorithm) { algorithm.Run(x, dy, dfilter, work); });
}

}  // namespace scull::cpu
