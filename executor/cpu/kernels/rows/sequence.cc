#include "scull/executor/cpu/kernels/rows/sequence.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <type_traits>
#include <utility>

#include "scull/executor/cpu/kernels/map/arithmetic.h"
#include "scull/executor/cpu/kernels/support/ranges.h"

namespace scull::cpu {
namespace {

constexpr int64_t kStripColumns = 256;
// Rough times for one element.
constexpr double kSumNanoseconds = 0.5, kSortNanoseconds = 20;

// Float32 runs in float64, or a long sum would stop growing.
template <typename T>
void SumStrip(const T* x, int64_t rows, int64_t stride, int64_t width, T* __restrict y) {
  using Total = std::conditional_t<std::is_same_v<T, float>, double, T>;
  if (width == 1) {
    Total total = {};
    for (int64_t row = 0; row < rows; ++row) {
      total = Compute<Scalar::kAdd, Total>(total, x[row * stride]);
      y[row * stride] = static_cast<T>(total);
    }
    return;
  }
  Total totals[kStripColumns];
  std::fill_n(totals, width, Total{});
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < width; ++i) {
      totals[i] = Compute<Scalar::kAdd, Total>(totals[i], x[row * stride + i]);
      y[row * stride + i] = static_cast<T>(totals[i]);
    }
  }
}

// A key and a position. No two are equal, so any sort of them is stable.
using SortEntry = std::pair<uint64_t, int64_t>;

// Keys are ordered as their values are, with both zeros equal and every NaN last.
template <typename T>
uint64_t SortKey(T value) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if constexpr (std::is_floating_point_v<T>) {
    if (std::isnan(value)) return ~uint64_t{0};
    const auto bits = std::bit_cast<uint64_t>(std::fabs(static_cast<double>(value)));
    return value < 0 ? kSign - bits : kSign + bits;
  } else {
    return static_cast<uint64_t>(value) ^ (std::is_signed_v<T> ? kSign : 0);
  }
}

}  // namespace

void CumSum(const CumSumSpec& spec, const void* x, void* y, const Workspace& work) {
  if (spec.length == 0) return;
  const int64_t strips = (spec.inner + kStripColumns - 1) / kStripColumns;
  const auto elements = static_cast<double>(spec.length * std::min(spec.inner, kStripColumns));
  ForEach(work.parallel, spec.outer * strips, kSumNanoseconds * elements, [&](int64_t piece, int) {
    const int64_t column = piece % strips * kStripColumns;
    const int64_t offset = piece / strips * spec.length * spec.inner + column;
    VisitComputed(spec.dtype, [&]<typename T>(T) {
      SumStrip(static_cast<const T*>(x) + offset, spec.length, spec.inner,
               std::min(kStripColumns, spec.inner - column), static_cast<T*>(y) + offset);
    });
  });
}

size_t ArgSortScratchBytes(const ArgSortSpec& spec, int workers) {
  return spec.length * sizeof(SortEntry) * workers;
}

void ArgSort(const ArgSortSpec& spec, const void* x, int64_t* positions, const Workspace& work) {
  const uint64_t flip = spec.descending ? ~uint64_t{0} : 0;
  const double nanoseconds = kSortNanoseconds * static_cast<double>(spec.length);
  ForEach(work.parallel, spec.outer * spec.inner, nanoseconds, [&](int64_t line, int worker) {
    SortEntry* entries = static_cast<SortEntry*>(work.scratch) + worker * spec.length;
    const int64_t offset = line / spec.inner * spec.length * spec.inner + line % spec.inner;
    VisitComputed(spec.dtype, [&]<typename T>(T) {
      for (int64_t i = 0; i < spec.length; ++i) {
        entries[i] = {SortKey(static_cast<const T*>(x)[offset + i * spec.inner]) ^ flip, i};
      }
    });
    std::sort(entries, entries + spec.length);
    for (int64_t i = 0; i < spec.length; ++i) {
      positions[offset + i * spec.inner] = entries[i].second;
    }
  });
}

}  // namespace scull::cpu
