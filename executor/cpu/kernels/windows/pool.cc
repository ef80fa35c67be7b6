// Vectors run along the channels of one pixel. Where the channels end inside a vector, it is still
// loaded and stored whole if its row has room: pixels are written in order, so the next one
// overwrites the excess.
#include "scull/executor/cpu/kernels/windows/pool.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "scull/executor/cpu/kernels/gemm/blocking.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/windows/pool.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/support/reals-inl.h"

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

// The winner so far among the taps of a window.
template <class D>
struct Maximum {
  using Words = hn::Rebind<uint32_t, D>;
  using Bytes = hn::Rebind<uint8_t, D>;

  HWY_INLINE explicit Maximum(hn::Vec<D> first) : value(first), tap(hn::Zero(Words())) {}

  // A NaN beats any number, and nothing beats a NaN.
  template <bool kMayBeNaN = true>
  HWY_INLINE void Offer(hn::Vec<D> other, int64_t other_tap) {
    const auto wins =
        kMayBeNaN ? hn::AndNot(hn::Le(other, value), hn::Eq(value, value)) : hn::Gt(other, value);
    value = hn::IfThenElse(wins, other, value);
    tap = hn::IfThenElse(hn::RebindMask(Words(), wins), hn::Set(Words(), other_tap), tap);
  }

  HWY_INLINE void StoreTaps(uint8_t* to, int64_t count) const {
    StoreUpTo(hn::TruncateTo(Bytes(), tap), Bytes(), to, count);
  }

  hn::Vec<D> value;
  hn::Vec<Words> tap;
};

// `gradient` in the lanes where `taps` holds `tap`, and zero in the others.
template <class D>
HWY_INLINE hn::Vec<D> IfWon(D d, const uint8_t* taps, int64_t count, int64_t tap,
                            hn::Vec<D> gradient) {
  const hn::Rebind<int32_t, D> words;
  const auto winners = hn::PromoteTo(words, LoadUpTo(hn::Rebind<uint8_t, D>(), taps, count));
  return hn::IfThenElseZero(hn::RebindMask(d, hn::Eq(winners, hn::Set(words, tap))), gradient);
}

HWY_INLINE void Clear(MutableReals to, int64_t count) {
  if (count == 0) return;  // An empty tensor's data may be null.
  std::memset(to.data, 0, count * to.element_bytes());
}

// One window of an output row.
struct Window {
  int64_t column;
  Range taps;       // Those inside the input row.
  int64_t counted;  // The width's factor of an average's divisor.
  bool roomy;       // Whole vectors fit the input row and the output row.
};

// Pools or unpools one row at a time with vectors D.
template <class D>
class Rows {
 public:
  explicit Rows(const PoolSpec& spec) : spec_(spec) {
    const WindowAxis& width = spec.width;
    const int64_t excess = DivideUp(RoundUp(spec.channels, kStep) - spec.channels, spec.channels);
    const int64_t reach = (width.kernel - 1) * width.dilation + excess;
    roomy_ = Inside(-width.pad_before, width.stride, std::max<int64_t>(width.output - excess, 0),
                    width.input - reach);
  }

  // Pools output row `row` of the image `x`, into `y` and `taps`, which point at that row.
  template <bool kMax, typename In, typename Out>
  HWY_INLINE void Pool(In x, int64_t row, Out y, uint8_t* taps) const {
    const WindowAxis &height = spec_.height, &width = spec_.width;
    const int64_t channels = spec_.channels, x_row = width.input * channels;
    const Range rows = RealTaps(height, row);
    const int64_t counted_rows = CountedTaps(height, row, spec_.count_padding);
    const int64_t top = Start(height, row) * x_row;
    ForWindows([&](const Window& window) SCULL_INLINE_LAMBDA {
      for (int64_t channel = 0; channel < channels; channel += kStep) {
        const int64_t count = window.roomy ? kStep : channels - channel;
        Maximum<D> max{hn::Set(d, -std::numeric_limits<float>::infinity())};
        auto sum = hn::Zero(d);
        for (int64_t i = rows.begin; i < rows.end; ++i) {
          const int64_t first =
              top + i * height.dilation * x_row + Start(width, window.column) * channels + channel;
          for (int64_t j = window.taps.begin; j < window.taps.end; ++j) {
            const auto value = LoadUpTo(d, x + (first + j * width.dilation * channels), count);
            if constexpr (kMax) {
              max.Offer(value, i * width.kernel + j);
            } else {
              sum = hn::Add(sum, value);
            }
          }
        }
        const int64_t at = window.column * channels + channel;
        StoreUpTo(kMax ? max.value : Share(sum, counted_rows * window.counted), d, y + at, count);
        if (kMax && taps) max.StoreTaps(taps + at, count);
      }
    });
  }

  // Writes the gradient of input row `row` at `dx`, from the image `dy` and its `taps`.
  template <bool kMax, typename In, typename Out>
  HWY_INLINE void Unpool(In dy, const uint8_t* taps, int64_t row, Out dx) const {
    const WindowAxis &height = spec_.height, &width = spec_.width;
    const int64_t channels = spec_.channels;
    const bool overlaps = Overlaps(height) || Overlaps(width);
    // If the windows tile the row, each pixel is written exactly once and need not be cleared.
    const bool covers = !overlaps && width.stride == width.kernel && width.pad_before >= 0 &&
                        Start(width, width.output) >= width.input;
    bool written = false;
    for (int64_t i = 0; i < height.kernel; ++i) {
      const int64_t start = row + height.pad_before - i * height.dilation;
      const int64_t dy_row = start / height.stride;
      if (start < 0 || start % height.stride != 0 || dy_row >= height.output) continue;
      if (!written && !covers) Clear(dx, width.input * channels);
      written = true;
      const int64_t counted_rows = CountedTaps(height, dy_row, spec_.count_padding);
      ForWindows([&](const Window& window) SCULL_INLINE_LAMBDA {
        for (int64_t j = window.taps.begin; j < window.taps.end; ++j) {
          const Out to = dx + (Start(width, window.column) + j * width.dilation) * channels;
          for (int64_t channel = 0; channel < channels; channel += kStep) {
            const int64_t count = window.roomy ? kStep : channels - channel;
            const int64_t at = (dy_row * width.output + window.column) * channels + channel;
            auto value = LoadUpTo(d, dy + at, count);
            if constexpr (kMax) {
              value = IfWon(d, taps + at, count, i * width.kernel + j, value);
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
    if (!written) Clear(dx, width.input * channels);
  }

 private:
  static constexpr D d{};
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
    const int64_t kernel = width.kernel;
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

// The operands of any of the four kernels. In and Out are pointers to float, or else Reals.
template <typename In, typename Out>
struct Operands {
  In from;
  Out to;
  const uint8_t* read_taps;
  uint8_t* written_taps;
};

// Computes `rows` of the result, counted through all images.
template <class D, bool kMax, bool kGradient, typename In, typename Out>
HWY_NOINLINE void RunRows(const PoolSpec& spec, const Operands<In, Out> operands, Range rows) {
  const Rows<D> kernel(spec);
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

// Whether windows of 2x2 cover the input exactly. Rows then pair up straight through all images.
bool IsHalving(const PoolSpec& spec) {
  const auto halves = [](const WindowAxis& axis) {
    return axis.kernel == 2 && axis.stride == 2 && axis.dilation == 1 && axis.pad_before == 0 &&
           axis.pad_after >= 0 && axis.input == 2 * axis.output;
  };
  return halves(spec.height) && halves(spec.width);
}

// Visits the vectors of one row of windows as `visit(offset in y's row, offset in x's row, tap,
// lanes)`, for `kTaps` taps of each window, in the order of x. Lanes past the channels are included
// while the offset in y stays within `room`.
template <class D, int kTaps, typename F>
HWY_INLINE void ForHalvingRow(int64_t y_row, int64_t channels, int64_t room, const F& visit) {
  constexpr int64_t kStep = hn::MaxLanes(D());
  int64_t pixel = 0;
  if (channels <= kStep) {
    for (const int64_t end = std::min(y_row, room - kStep + 1); pixel < end; pixel += channels) {
      for (int tap = 0; tap < kTaps; ++tap) visit(pixel, 2 * pixel + tap * channels, tap, kStep);
    }
  }
  for (; pixel < y_row; pixel += channels) {
    for (int tap = 0; tap < kTaps; ++tap) {
      for (int64_t at = pixel; at < pixel + channels; at += kStep) {
        visit(at, pixel + at + tap * channels, tap, room - at);
      }
    }
  }
}

// Does the work of RunRows where IsHalving(spec) holds.
template <class D, bool kMax, bool kGradient, typename In, typename Out>
HWY_NOINLINE void RunHalvingRows(const PoolSpec& spec, const Operands<In, Out> operands,
                                 Range rows) {
  constexpr D d;
  const int64_t channels = spec.channels, y_row = spec.width.output * channels, x_row = 2 * y_row;
  const auto quarter = hn::Set(d, 0.25F);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const int64_t y_start = (kGradient ? row / 2 : row) * y_row;
    // The excess may run on into this task's later rows.
    const int64_t room = (kGradient ? (rows.end + 1) / 2 : rows.end) * y_row - y_start;
    const auto pool = [=](int64_t at, int64_t x_at, int, int64_t count) SCULL_INLINE_LAMBDA {
      const In x = operands.from + 2 * row * x_row + x_at;
      const hn::Vec<D> taps[] = {LoadUpTo(d, x, count), LoadUpTo(d, x + channels, count),
                                 LoadUpTo(d, x + x_row, count),
                                 LoadUpTo(d, x + x_row + channels, count)};
      const auto sum = hn::Add(hn::Add(taps[0], taps[1]), hn::Add(taps[2], taps[3]));
      Maximum<D> max{taps[0]};
      if (HWY_LIKELY(hn::AllTrue(d, hn::Eq(sum, sum)))) {
        for (int tap = 1; tap < 4; ++tap) max.template Offer<false>(taps[tap], tap);
      } else {
        for (int tap = 1; tap < 4; ++tap) max.Offer(taps[tap], tap);
      }
      StoreUpTo(kMax ? max.value : hn::Mul(sum, quarter), d, operands.to + y_start + at, count);
      if (kMax && operands.written_taps) max.StoreTaps(operands.written_taps + y_start + at, count);
    };
    const auto unpool = [=](int64_t at, int64_t x_at, int tap, int64_t count) SCULL_INLINE_LAMBDA {
      const auto dy = LoadUpTo(d, operands.from + y_start + at, count);
      StoreUpTo(kMax ? IfWon(d, operands.read_taps + y_start + at, count, row % 2 * 2 + tap, dy)
                     : hn::Mul(dy, quarter),
                d, operands.to + row * x_row + x_at, count);
    };
    if constexpr (kGradient) {
      ForHalvingRow<D, 2>(y_row, channels, std::min(room, (rows.end - row) * y_row), unpool);
    } else {
      ForHalvingRow<D, 1>(y_row, channels, room, pool);
    }
  }
}

template <class D, bool kMax, bool kGradient, typename In, typename Out>
void RunWith(const PoolSpec& spec, const Operands<In, Out>& operands, const Parallel& parallel) {
  const int64_t rows = spec.batch * (kGradient ? spec.height.input : spec.height.output);
  if (rows == 0 || spec.channels == 0) return;
  const auto run = IsHalving(spec) ? RunHalvingRows<D, kMax, kGradient, In, Out>
                                   : RunRows<D, kMax, kGradient, In, Out>;
  const int64_t vectors = spec.batch * spec.height.output * spec.width.output * spec.height.kernel *
                          spec.width.kernel * DivideUp(spec.channels, kLineFloats);
  // Rough times for one vector of one tap.
  constexpr double kHalvingNanoseconds = 0.5, kTapNanoseconds = 1.5;
  const double row_nanoseconds =
      (IsHalving(spec) ? kHalvingNanoseconds : kTapNanoseconds) * vectors / rows;
  ForRanges(parallel, rows, row_nanoseconds,
            [&](int64_t begin, int64_t end, int) { run(spec, operands, {begin, end}); });
}

template <bool kMax, bool kGradient>
void Run(const PoolSpec& spec, const Operands<Reals, MutableReals>& any, const Parallel& parallel) {
  if constexpr (kMax) {
    if (any.from.narrow || any.to.narrow)
      return RunWith<VectorTag, kMax, kGradient>(spec, any, parallel);
  }
  const Operands<const float*, float*> floats{any.from.floats(), any.to.floats(), any.read_taps,
                                              any.written_taps};
  using ShortTag = hn::CappedTag<float, 8>;
  spec.channels <= 8 ? RunWith<ShortTag, kMax, kGradient>(spec, floats, parallel)
                     : RunWith<VectorTag, kMax, kGradient>(spec, floats, parallel);
}

void PoolOnTarget(const PoolSpec& spec, bool max, Reals x, MutableReals y, uint8_t* taps,
                  const Parallel& parallel) {
  (max ? Run<true, false> : Run<false, false>)(spec, {x, y, nullptr, taps}, parallel);
}

void UnpoolOnTarget(const PoolSpec& spec, bool max, Reals dy, const uint8_t* taps, MutableReals dx,
                    const Parallel& parallel) {
  (max ? Run<true, true> : Run<false, true>)(spec, {dy, dx, taps, nullptr}, parallel);
}

}  // namespace
}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu {

void MaxPool(const PoolSpec& spec, Reals x, MutableReals y, uint8_t* taps, const Workspace& work) {
  SCULL_DISPATCH(PoolOnTarget)(spec, /*max=*/true, x, y, taps, work.parallel);
}

void MaxPoolGrad(const PoolSpec& spec, Reals dy, const uint8_t* taps, MutableReals dx,
                 const Workspace& work) {
  SCULL_DISPATCH(UnpoolOnTarget)(spec, /*max=*/true, dy, taps, dx, work.parallel);
}

void AvgPool(const PoolSpec& spec, const float* x, float* y, const Workspace& work) {
  SCULL_DISPATCH(PoolOnTarget)(spec, /*max=*/false, x, y, nullptr, work.parallel);
}

void AvgPoolGrad(const PoolSpec& spec, const float* dy, float* dx, const Workspace& work) {
  SCULL_DISPATCH(UnpoolOnTarget)(spec, /*max=*/false, dy, nullptr, dx, work.parallel);
}

}  // namespace scull::cpu
#endif
