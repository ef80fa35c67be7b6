// Vectors run along the channels of one pixel. Where the channels end inside a vector, it is still
// loaded and stored whole if its row has room: pixels are written in order, so the next one
// overwrites the excess.
#include "scull/executor/cpu/kernels/pool.h"

#include <algorithm>
#include <limits>

#include "scull/executor/cpu/kernels/blocking.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/pool.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
#include "scull/executor/cpu/kernels/partial-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace {

HWY_INLINE int64_t Start(const WindowAxis& axis, int64_t output) {
  return output * axis.stride - axis.pad_before;
}

HWY_INLINE Range RealTaps(const WindowAxis& axis, int64_t output) {
  return Inside(Start(axis, output), axis.dilation, axis.kernel, axis.input);
}

// This axis's factor of the divisor of an average.
HWY_INLINE int64_t CountedTaps(const WindowAxis& axis, int64_t output, bool count_padding) {
  if (!count_padding) return RealTaps(axis, output).size();
  const int64_t padded = axis.pad_before + axis.input + axis.pad_after;
  return Inside(output * axis.stride, axis.dilation, axis.kernel, padded).size();
}

// One window of an output row.
struct Window {
  int64_t column;
  Range taps;       // Those inside the input row.
  int64_t counted;  // As CountedTaps.
  bool roomy;       // Whole vectors fit the input row and the output row.
};

// Pools or unpools one row at a time with vectors D. kWidth is the width of the window, or 0 for
// any.
template <class D, int kWidth>
class Rows {
 public:
  explicit Rows(const PoolSpec& spec) : spec_(spec) {
    const WindowAxis& width = spec.width;
    const int64_t excess = DivideUp(RoundUp(spec.channels, kStep) - spec.channels, spec.channels);
    const int64_t reach = (width.kernel - 1) * width.dilation + excess;
    roomy_ = Inside(-width.pad_before, width.stride, std::max<int64_t>(width.output - excess, 0),
                    width.input - reach);
  }

  // Output row `row` of the image `x`, into `y` and `taps`, which point at that row.
  template <bool kMax>
  HWY_INLINE void Pool(const float* x, int64_t row, float* y, uint8_t* taps) const {
    const WindowAxis &height = spec_.height, &width = spec_.width;
    const int64_t channels = spec_.channels, x_row = width.input * channels;
    const Range rows = RealTaps(height, row);
    const int64_t counted_rows = CountedTaps(height, row, spec_.count_padding);
    const int64_t top = Start(height, row) * x_row;
    ForWindows([&](const Window& window) HWY_ATTR __attribute__((always_inline)) {
      for (int64_t channel = 0; channel < channels; channel += kStep) {
        const int64_t count = window.roomy ? kStep : channels - channel;
        auto result = hn::Set(d, kMax ? -std::numeric_limits<float>::infinity() : 0.0F);
        auto winner = hn::Zero(kWords);
        for (int64_t i = rows.begin; i < rows.end; ++i) {
          const int64_t first =
              top + i * height.dilation * x_row + Start(width, window.column) * channels + channel;
          for (int64_t j = window.taps.begin; j < window.taps.end; ++j) {
            const auto value = LoadUpTo(d, x + (first + j * width.dilation * channels), count);
            if constexpr (kMax) {
              // A NaN beats any number, and nothing beats a NaN.
              const auto wins = hn::AndNot(hn::Le(value, result), hn::Eq(result, result));
              result = hn::IfThenElse(wins, value, result);
              winner = hn::IfThenElse(hn::RebindMask(kWords, wins),
                                      hn::Set(kWords, i * width.kernel + j), winner);
            } else {
              result = hn::Add(result, value);
            }
          }
        }
        const int64_t at = window.column * channels + channel;
        if constexpr (!kMax) result = Share(result, counted_rows * window.counted);
        StoreUpTo(result, d, y + at, count);
        if (kMax && taps) StoreUpTo(hn::TruncateTo(kBytes, winner), kBytes, taps + at, count);
      }
    });
  }

  // Input row `row`, at `dx`, from the image `dy` and its `taps`.
  template <bool kMax>
  HWY_INLINE void Unpool(const float* dy, const uint8_t* taps, int64_t row, float* dx) const {
    const WindowAxis &height = spec_.height, &width = spec_.width;
    const int64_t channels = spec_.channels;
    const bool overlaps = Overlaps(height) || Overlaps(width);
    const bool covers = !overlaps && width.stride == width.kernel && width.pad_before >= 0 &&
                        Start(width, width.output) >= width.input;
    bool written = false;
    for (int64_t i = 0; i < height.kernel; ++i) {
      const int64_t start = row + height.pad_before - i * height.dilation;
      const int64_t dy_row = start / height.stride;
      if (start < 0 || start % height.stride != 0 || dy_row >= height.output) continue;
      if (!written && !covers) std::fill_n(dx, width.input * channels, 0.0F);
      written = true;
      const int64_t counted_rows = CountedTaps(height, dy_row, spec_.count_padding);
      ForWindows([&](const Window& window) HWY_ATTR __attribute__((always_inline)) {
        for (int64_t j = window.taps.begin; j < window.taps.end; ++j) {
          float* to = dx + (Start(width, window.column) + j * width.dilation) * channels;
          for (int64_t channel = 0; channel < channels; channel += kStep) {
            const int64_t count = window.roomy ? kStep : channels - channel;
            const int64_t at = (dy_row * width.output + window.column) * channels + channel;
            auto value = LoadUpTo(d, dy + at, count);
            if constexpr (kMax) {
              const auto winner = hn::PromoteTo(kWords, LoadUpTo(kBytes, taps + at, count));
              const auto won = hn::Eq(winner, hn::Set(kWords, i * width.kernel + j));
              value = hn::IfThenElseZero(hn::RebindMask(d, won), value);
            } else {
              value = Share(value, counted_rows * window.counted);
            }
            if (!covers) {
              value = hn::IfThenElseZero(hn::FirstN(d, std::min(channels - channel, kStep)), value);
              if (overlaps) value = hn::Add(value, LoadUpTo(d, to + channel, count));
            }
            StoreUpTo(value, d, to + channel, count);
          }
        }
      });
    }
    if (!written) std::fill_n(dx, width.input * channels, 0.0F);
  }

 private:
  static constexpr D d{};
  static constexpr hn::Rebind<uint32_t, D> kWords{};
  static constexpr hn::Rebind<uint8_t, D> kBytes{};
  static constexpr int64_t kStep = hn::MaxLanes(D());

  static bool Overlaps(const WindowAxis& axis) {
    return (axis.kernel - 1) * axis.dilation >= axis.stride;
  }

  static HWY_INLINE hn::Vec<D> Share(hn::Vec<D> sum, int64_t divisor) {
    return divisor == 0 ? hn::Zero(d) : hn::Div(sum, hn::Set(d, static_cast<float>(divisor)));
  }

  // Visits the windows of a row in order. The roomy ones get a copy of `visit` with no edge cases.
  template <typename F>
  HWY_INLINE void ForWindows(const F& visit) const {
    const WindowAxis& width = spec_.width;
    const int64_t kernel = kWidth > 0 ? kWidth : width.kernel;
    const bool counts_all =
        !spec_.count_padding || std::min(width.pad_before, width.pad_after) >= 0;
    for (int64_t column = 0; column < width.output; ++column) {
      if (column == roomy_.begin && counts_all) {
        for (; column < roomy_.end; ++column) visit(Window{column, {0, kernel}, kernel, true});
        if (column == width.output) return;
      }
      visit(Window{column, RealTaps(width, column), CountedTaps(width, column, spec_.count_padding),
                   false});
    }
  }

  PoolSpec spec_;
  Range roomy_;
};

// The operands of any of the four kernels.
struct Operands {
  const float* from;
  float* to;
  const uint8_t* read_taps;
  uint8_t* written_taps;
};

// Computes `rows` of the result, counted through all images.
template <class D, int kWidth, bool kMax, bool kGradient>
HWY_NOINLINE void RunRows(const PoolSpec& spec, const Operands operands, Range rows) {
  const Rows<D, kWidth> kernel(spec);
  const int64_t x_row = spec.width.input * spec.channels, x_image = spec.height.input * x_row;
  const int64_t y_row = spec.width.output * spec.channels, y_image = spec.height.output * y_row;
  const int64_t height = kGradient ? spec.height.input : spec.height.output;
  int64_t image = rows.begin / height, row = rows.begin % height;
  for (int64_t i = rows.begin; i < rows.end; ++i) {
    if constexpr (kGradient) {
      kernel.template Unpool<kMax>(operands.from + image * y_image,
                                   kMax ? operands.read_taps + image * y_image : nullptr, row,
                                   operands.to + i * x_row);
    } else {
      kernel.template Pool<kMax>(
          operands.from + image * x_image, row, operands.to + i * y_row,
          operands.written_taps ? operands.written_taps + i * y_row : nullptr);
    }
    if (++row == height) {
      row = 0;
      ++image;
    }
  }
}

template <bool kMax, bool kGradient>
void Run(const PoolSpec& spec, const Operands& operands, const Parallel& parallel) {
  const int64_t rows = spec.batch * (kGradient ? spec.height.input : spec.height.output);
  if (rows == 0 || spec.channels == 0) return;
  using Narrow = hn::CappedTag<float, 8>;
  const bool narrow = spec.channels <= 8;
  const auto run =
      spec.width.kernel == 2
          ? (narrow ? RunRows<Narrow, 2, kMax, kGradient> : RunRows<Floats, 2, kMax, kGradient>)
          : (narrow ? RunRows<Narrow, 0, kMax, kGradient> : RunRows<Floats, 0, kMax, kGradient>);
  // A vector of one tap takes about as long as 48 multiply-adds do in a product.
  const int64_t work = spec.batch * spec.height.output * spec.width.output * spec.height.kernel *
                       spec.width.kernel * DivideUp(spec.channels, 16) * 48;
  const int64_t pieces = std::min<int64_t>(rows, parallel.workers);
  ForItems(parallel, pieces, work,
           [&](int64_t piece, int) { run(spec, operands, Piece(rows, pieces, piece)); });
}

void PoolOnTarget(const PoolSpec& spec, bool max, const float* x, float* y, uint8_t* taps,
                  const Parallel& parallel) {
  (max ? Run<true, false> : Run<false, false>)(spec, {x, y, nullptr, taps}, parallel);
}

void UnpoolOnTarget(const PoolSpec& spec, bool max, const float* dy, const uint8_t* taps, float* dx,
                    const Parallel& parallel) {
  (max ? Run<true, true> : Run<false, true>)(spec, {dy, dx, taps, nullptr}, parallel);
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu {
namespace dense {
namespace {

HWY_EXPORT(PoolOnTarget);
HWY_EXPORT(UnpoolOnTarget);

auto Pool() { return &HWY_DYNAMIC_DISPATCH(PoolOnTarget); }
auto Unpool() { return &HWY_DYNAMIC_DISPATCH(UnpoolOnTarget); }

}  // namespace
}  // namespace dense

void MaxPool(const PoolSpec& spec, const float* x, float* y, uint8_t* taps, const Workspace& work) {
  dense::Pool()(spec, /*max=*/true, x, y, taps, work.parallel);
}

void MaxPoolGrad(const PoolSpec& spec, const float* dy, const uint8_t* taps, float* dx,
                 const Workspace& work) {
  dense::Unpool()(spec, /*max=*/true, dy, taps, dx, work.parallel);
}

void AvgPool(const PoolSpec& spec, const float* x, float* y, const Workspace& work) {
  dense::Pool()(spec, /*max=*/false, x, y, nullptr, work.parallel);
}

void AvgPoolGrad(const PoolSpec& spec, const float* dy, float* dx, const Workspace& work) {
  dense::Unpool()(spec, /*max=*/false, dy, nullptr, dx, work.parallel);
}

}  // namespace scull::cpu
#endif
