// Int8MaxPool.
#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/int8/int8.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/int8/int8_pool.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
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
namespace dense {
namespace {

HWY_EXPORT(MaxPoolRowOnTarget);

void MaxPoolRow(const Int8PoolSpec& spec, const uint8_t* x, uint8_t* y, int64_t row) {
  HWY_DYNAMIC_DISPATCH(MaxPoolRowOnTarget)(spec, x, y, row);
}

}  // namespace

}  // namespace dense

void Int8MaxPool(const Int8PoolSpec& spec, const uint8_t* x, uint8_t* y, const Workspace& work) {
  const PoolSpec& pool = spec.pool;
  const int64_t vectors = pool.width.output * dense::DivideUp(pool.channels, 64) *
                          (pool.height.kernel * pool.width.kernel + 4);
  ForRanges(work.parallel, pool.batch * pool.height.output, 0.7 * static_cast<double>(vectors),
            [&](int64_t begin, int64_t end, int) {
              for (int64_t row = begin; row < end; ++row) dense::MaxPoolRow(spec, x, y, row);
            });
}

}  // namespace scull::cpu
#endif
