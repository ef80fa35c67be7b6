// Chooses the algorithm for each convolution, from its shape alone.
#include "scull/executor/cpu/kernels/conv.h"

#include <algorithm>

#include "scull/executor/cpu/kernels/conv_bands.h"
#include "scull/executor/cpu/kernels/conv_depthwise.h"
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

// Each of these calls `use` with the algorithm that suits the spec.
template <typename Interleaved, typename Depthwise, typename Windowed, typename F>
auto WithOneOf(const ConvSpec& spec, const F& use) {
  const ConvShape shape(spec);
  if (Interleaves(shape)) return use(Interleaved(shape));
  return shape.depthwise ? use(Depthwise(shape)) : use(Windowed(shape));
}

template <typename F>
auto WithConv(const ConvSpec& spec, const F& use) {
  return WithOneOf<dense::InterleavedConv, dense::DepthwiseConv, dense::WindowConv>(spec, use);
}

template <typename F>
auto WithFilterGrad(const ConvSpec& spec, const F& use) {
  return WithOneOf<dense::InterleavedFilterGrad, dense::DepthwiseFilterGrad,
                   dense::WindowFilterGrad>(spec, use);
}

template <typename F>
auto WithInputGrad(const ConvSpec& spec, const F& use) {
  const ConvShape shape(spec);
  return shape.depthwise ? use(dense::DepthwiseInputGrad(shape))
                         : use(dense::ScatterInputGrad(shape));
}

auto BytesFor(int workers) {
  return [workers](const auto& algorithm) { return algorithm.layout().Bytes(workers); };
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
  return IsEmpty(spec) ? 0 : WithConv(spec, BytesFor(workers));
}

void Conv(const ConvSpec& spec, const float* x, const float* filter, const float* bias, float* y,
          const Workspace& work) {
  if (IsEmpty(spec)) {
    const int64_t count = spec.batch * spec.height.output * spec.width.output * spec.out_channels;
    for (int64_t i = 0; i < count; ++i) y[i] = bias ? bias[i % spec.out_channels] : 0;
    return;
  }
  WithConv(spec, [&](const auto& algorithm) { algorithm.Run(x, filter, bias, y, work); });
}

size_t ConvInputGradScratchBytes(const ConvSpec& spec, int workers) {
  if (IsEmpty(spec)) return 0;
  if (IsPointwise(spec)) return MatmulScratchBytes(PointwiseInputGrad(spec), workers);
  return WithInputGrad(spec, BytesFor(workers));
}

void ConvInputGrad(const ConvSpec& spec, const float* dy, const float* filter, float* dx,
                   const Workspace& work) {
  if (IsEmpty(spec)) {
    std::fill_n(dx, spec.batch * spec.height.input * spec.width.input * spec.in_channels, 0.0F);
  } else if (IsPointwise(spec)) {
    Matmul(PointwiseInputGrad(spec), dy, filter, dx, work);
  } else {
    WithInputGrad(spec, [&](const auto& algorithm) { algorithm.Run(dy, filter, dx, work); });
  }
}

size_t ConvFilterGradScratchBytes(const ConvSpec& spec, int workers) {
  return IsEmpty(spec) ? 0 : WithFilterGrad(spec, BytesFor(workers));
}

void ConvFilterGrad(const ConvSpec& spec, const float* x, const float* dy, float* dfilter,
                    const Workspace& work) {
  if (IsEmpty(spec)) {
    if (spec.out_channels > 0)
      std::fill_n(dfilter, spec.out_channels * ConvShape(spec).depth, 0.0F);
    return;
  }
  WithFilterGrad(spec, [&](const auto& algorithm) { algorithm.Run(x, dy, dfilter, work); });
}

}  // namespace scull::cpu
