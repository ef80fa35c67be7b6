// The dense kernels (products, convolutions, norms and pooling) use these helpers to cut up their
// work and their scratch memory.
//
// Most of them are a class whose constructor chooses the blocks and lays out the scratch. The
// kernel's ScratchBytes function and the kernel itself both construct it, so the two agree.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "scull/executor/cpu/kernels/support/odometer.h"
#include "scull/executor/cpu/kernels/support/ranges.h"
#include "scull/executor/cpu/kernels/support/reals.h"

namespace scull::cpu::dense {

constexpr int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return DivideUp(a, b) * b; }

// The floats in a cache line.
inline constexpr int64_t kLineFloats = 16;

// Rounds `count` up to an odd number of cache lines, each of which holds `line` elements. Arrays
// that lie so far apart fall into different sets of the cache, and do not evict each other.
constexpr int64_t OddLines(int64_t count, int64_t line = kLineFloats) {
  const int64_t lines = DivideUp(count, line);
  return (lines % 2 == 0 ? lines + 1 : lines) * line;
}

// The inputs, padding included, from the first tap of `outputs` adjacent windows to the last.
inline int64_t Span(const WindowAxis& axis, int64_t outputs) {
  return (outputs - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1;
}

struct Range {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
};

// Piece `index` of [0, total) cut into `pieces` of nearly equal size at multiples of `unit`.
inline Range Piece(int64_t total, int64_t pieces, int64_t index, int64_t unit = 1) {
  if (pieces == 1) return {0, total};
  const int64_t units = DivideUp(total, unit);
  return {units * index / pieces * unit, std::min(total, units * (index + 1) / pieces * unit)};
}

// The i in [0, count) for which first + i * step is in [0, limit). `step` is positive.
inline Range Inside(int64_t first, int64_t step, int64_t count, int64_t limit) {
  if (first >= 0 && first + (count - 1) * step < limit) return {0, count};
  const int64_t begin = first >= 0 ? 0 : std::min(count, DivideUp(-first, step));
  return {begin, std::clamp(DivideUp(limit - first, step), begin, count)};
}

inline int64_t PointsOf(const Extent& batch) {
  int64_t count = 1;
  for (int axis = 0; axis < batch.rank; ++axis) count *= batch.dims[axis];
  return count;
}

// The offset of the point at row-major position `index` in a batch.
inline int64_t BatchOffset(const Extent& batch, const Strides& strides, int64_t index) {
  return Odometer(batch.rank, batch.dims, strides.of, index).offset();
}

// Asks for `count` numbers to be brought near the core. The tiles read many short pieces side by
// side, which the hardware does not recognise as one stream.
inline void Prefetch(Reals data, int64_t count) {
  const int64_t line = data.narrow ? 2 * kLineFloats : kLineFloats;
  for (int64_t i = 0; i < count; i += line) __builtin_prefetch((data + i).data, 0, 2);
}

// Sets offsets[i] to i * step.
inline void FillSteps(int64_t* offsets, int64_t count, int64_t step) {
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * step;
}

// Work is counted in the multiply-adds of a large product.
inline constexpr int64_t kWorkPerNanosecond = 100;
// The work of moving one float into a packed layout.
inline constexpr int64_t kPackingWork = 32;
// The least work in a task that is worth sharing.
inline constexpr int64_t kTaskWork = 5000 * kWorkPerNanosecond;

// As ForEach, for a positive number of items that take `total_work` together.
template <typename F>
void ForItems(const Parallel& parallel, int64_t items, int64_t total_work, const F& body) {
  const double nanoseconds = static_cast<double>(total_work) / kWorkPerNanosecond;
  ForEach(parallel, items, nanoseconds / items, body);
}

// A sum that is cut into parts has other bits than the whole, so such a cut may not depend on the
// number of workers. It is made for this many.
inline constexpr int64_t kAssumedWorkers = 64;

// The number of parts in which to sum `work`, if there are `blocks` tasks for each part already.
// Each further part costs `part_work`, to store its sums and add them to the others. There are as
// many as kAssumedWorkers can use, unless that would waste more than a small share of the work.
inline int64_t PartsOfSum(int64_t work, int64_t part_work, int64_t blocks = 1) {
  constexpr int64_t kWorkOverWaste = 24;
  const int64_t affordable = std::min(work / (kWorkOverWaste * std::max<int64_t>(part_work, 1)),
                                      work / (blocks * kTaskWork));
  // A power of two is the easiest to share equally.
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(
      std::clamp<int64_t>(affordable, 1, DivideUp(kAssumedWorkers, blocks)))));
}

// A number near `wanted` that the usual numbers of workers can share equally.
inline int64_t ShareableCount(int64_t wanted) {
  if (wanted > kAssumedWorkers) return std::max(kAssumedWorkers, (wanted + 8) / 16 * 16);
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(wanted + wanted / 2)));
}

// The work of storing one float of a part, and of adding it to the total.
inline constexpr int64_t kSumWork = 16;

// The number of parts in which a norm sums over `rows` rows of `width`. A part is long enough to be
// worth a task, but never has more than `most_rows`, which keeps its float32 sums accurate. The
// number follows from the shape alone, so the sums have the same bits on any number of threads.
inline int64_t SummedParts(int64_t rows, int64_t width, int64_t least_rows, int64_t most_rows) {
  constexpr int64_t kLeastElements = 16 << 10;
  const int64_t tasks =
      std::min({rows / least_rows, rows * width / kLeastElements, kAssumedWorkers});
  return std::max(tasks, DivideUp(rows, most_rows));
}

// An array in scratch, aligned to 64 bytes.
template <typename T>
struct Slot {
  size_t offset = 0;
  bool shared = false;
};

// Divides scratch into arrays that all workers share, followed by arrays of which each has its own.
class ScratchLayout {
 public:
  template <typename T>
  Slot<T> Shared(int64_t count) {
    return Add<T>(count, true);
  }
  template <typename T>
  Slot<T> PerWorker(int64_t count) {
    return Add<T>(count, false);
  }

  size_t Bytes(int workers) const { return shared_bytes_ + worker_bytes_ * workers; }

  template <typename T>
  T* Get(const Workspace& work, Slot<T> slot, int worker = 0) const {
    const size_t offset = slot.offset + (slot.shared ? 0 : Bytes(worker));
    return reinterpret_cast<T*>(static_cast<char*>(work.scratch) + offset);
  }

 private:
  template <typename T>
  Slot<T> Add(int64_t count, bool shared) {
    size_t& bytes = shared ? shared_bytes_ : worker_bytes_;
    const Slot<T> slot{bytes, shared};
    bytes += RoundUp(count * sizeof(T), 64);
    return slot;
  }

  size_t shared_bytes_ = 0;
  size_t worker_bytes_ = 0;
};

}  // namespace scull::cpu::dense
