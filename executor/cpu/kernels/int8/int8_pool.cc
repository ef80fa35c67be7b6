// Int8MaxPool takes the maximum of each window, with vectors along the channels. Signed bytes have
// their top bit flipped on the way in and out, so that one unsigned comparison serves both types.
#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/int8/int8.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/int8/int8_pool.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/gemm/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

// One row of the result, counted through the batch.
void MaxPoolRowOnTarget(const Int8PoolSpec& spec, const uint8_t* x, uint8_t* y, int64_t row) {
  const hn::ScalableTag<uint8_t> d;
  constexpr auto kBytes = static_cast<int64_t>(hn::MaxLanes(d));
  const auto flip = hn::Set(d, spec.dtype == DType::kInt8 ? 0x80 : 0);
  const WindowAxis height = spec.pool.height, width = spec.pool.width;
  const int64_t channels = spec.pool.channels;
  const int64_t top = row % height.output * height.stride - height.pad_before;
  const Range rows = Inside(top, height.dilation, height.kernel, height.input);
  x += row / height.output * height.input * width.input * channels;
  y += row * width.output * channels;
  for (int64_t column = 0; column < width.output; ++column, y += channels) {
    const int64_t left = column * width.stride - width.pad_before;
    const Range columns = Inside(left, width.dilation, width.kernel, width.input);
    for (int64_t channel = 0; channel < channels; channel += kBytes) {
      auto largest = hn::Zero(d);
      for (int64_t i = rows.begin; i < rows.end; ++i) {
        const int64_t first =
            ((top + i * height.dilation) * width.input + left) * channels + channel;
        for (int64_t j = columns.begin; j < columns.end; ++j) {
          const uint8_t* tap = x + (first + j * width.dilation * channels);
          largest = hn::Max(largest, hn::Xor(LoadUpTo(d, tap, channels - channel), flip));
        }
      }
      StoreUpTo(hn::Xor(largest, flip), d, y + channel, channels - channel);
    }
  }
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu {

void Int8MaxPool(const Int8PoolSpec& spec, const uint8_t* x, uint8_t* y, const Workspace& work) {
  // A window costs one step for each tap and a few more, for each vector of channels.
  constexpr int64_t kVectorBytes = 64, kExtraSteps = 4;
  constexpr double kStepNanoseconds = 0.7;
  const PoolSpec& pool = spec.pool;
  const int64_t steps = pool.width.output * dense::DivideUp(pool.channels, kVectorBytes) *
                        (pool.height.kernel * pool.width.kernel + kExtraSteps);
  ForEach(work.parallel, pool.batch * pool.height.output,
          kStepNanoseconds * static_cast<double>(steps),
          [&](int64_t row, int) { SCULL_DISPATCH(MaxPoolRowOnTarget)(spec, x, y, row); });
}

}  // namespace scull::cpu
#endif
