// Int8MaxPool takes the maximum of each window, with vectors along the channels. Signed bytes have
// their top bit flipped on the way in and out, so that one unsigned comparison serves both types.
//
// Few channels would leave most of a vector empty. A vector then runs along the row instead, and
// gives the maxima of several adjacent windows at once.
#include <algorithm>
#include <cstring>

#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/int8/int8.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/int8/int8_pool.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/gemm/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<uint8_t> d8;
constexpr auto kBytes = static_cast<int64_t>(hn::MaxLanes(d8));
// The most channels that count as few, and the bytes that one move of such a pixel takes.
constexpr int64_t kFewChannels = 16;

// For each of `count` adjacent bytes from x[first] on, up to a vector of them, the largest over
// these taps.
HWY_INLINE hn::Vec<decltype(d8)> Largest(const uint8_t* x, int64_t count, Range rows,
                                         int64_t row_step, Range columns, int64_t column_step,
                                         hn::Vec<decltype(d8)> flip, int64_t first) {
  auto largest = hn::Zero(d8);
  for (int64_t i = rows.begin; i < rows.end; ++i) {
    for (int64_t j = columns.begin; j < columns.end; ++j) {
      const uint8_t* tap = x + (first + i * row_step + j * column_step);
      largest = hn::Max(largest, hn::Xor(LoadUpTo(d8, tap, count), flip));
    }
  }
  return hn::Xor(largest, flip);
}

// These rows of the result, counted through the batch.
void MaxPoolRowsOnTarget(const Int8PoolSpec& spec, const uint8_t* x, uint8_t* y,
                         Range output_rows) {
  const auto flip = hn::Set(d8, spec.dtype == DType::kInt8 ? 0x80 : 0);
  const WindowAxis height = spec.pool.height, width = spec.pool.width;
  const int64_t channels = spec.pool.channels, row_bytes = width.input * channels;
  const int64_t row_step = height.dilation * row_bytes, column_step = width.dilation * channels;
  const int64_t window_step = width.stride * channels;
  // How many windows one vector serves, and the columns of output whose windows have no padding.
  const int64_t together = channels > 0 && channels <= std::min(kFewChannels, kBytes)
                               ? (kBytes - channels) / window_step + 1
                               : 1;
  const Range whole = Inside(-width.pad_before, width.stride, width.output,
                             width.input - (width.kernel - 1) * width.dilation);
  const uint8_t* const y_end = y + output_rows.end * width.output * channels;
  y += output_rows.begin * width.output * channels;
  int64_t image = output_rows.begin / height.output, row = output_rows.begin % height.output;
  while (y != y_end) {
    const int64_t top = row * height.stride - height.pad_before;
    const Range rows = Inside(top, height.dilation, height.kernel, height.input);
    for (int64_t column = 0; column < width.output;) {
      const int64_t left = column * width.stride - width.pad_before;
      const int64_t first = (image * height.input + top) * row_bytes + left * channels;
      if (together > 1 && column >= whole.begin && column < whole.end) {
        const int64_t windows = std::min(together, whole.end - column);
        HWY_ALIGN uint8_t maxima[kBytes + kFewChannels] = {};
        hn::Store(Largest(x, (windows - 1) * window_step + channels, rows, row_step,
                          {0, width.kernel}, column_step, flip, first),
                  d8, maxima);
        for (int64_t i = 0; i < windows; ++i, y += channels) {
          // A move of a fixed size is one instruction. Later pixels overwrite what it adds.
          if (y_end - y >= kFewChannels) {
            std::memcpy(y, maxima + i * window_step, kFewChannels);
          } else {
            std::memcpy(y, maxima + i * window_step, channels);
          }
        }
        column += windows;
        continue;
      }
      const Range columns = Inside(left, width.dilation, width.kernel, width.input);
      for (int64_t channel = 0; channel < channels; channel += kBytes) {
        StoreUpTo(Largest(x, channels - channel, rows, row_step, columns, column_step, flip,
                          first + channel),
                  d8, y + channel, channels - channel);
      }
      y += channels;
      ++column;
    }
    if (++row == height.output) {
      row = 0;
      ++image;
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
  // A task takes several short rows, since starting on one costs as much as a few windows do.
  constexpr int64_t kLeastTaskSteps = 1024;
  const int64_t rows = pool.batch * pool.height.output;
  const int64_t task_rows = dense::DivideUp(kLeastTaskSteps, std::max<int64_t>(steps, 1));
  ForEach(work.parallel, dense::DivideUp(rows, task_rows),
          kStepNanoseconds * static_cast<double>(steps * task_rows), [&](int64_t task, int) {
            const dense::Range own = {task * task_rows, std::min(rows, (task + 1) * task_rows)};
            SCULL_DISPATCH(MaxPoolRowsOnTarget)(spec, x, y, own);
          });
}

}  // namespace scull::cpu
#endif
