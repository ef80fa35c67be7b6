// How the dense kernels cut up their work and their scratch.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "scull/executor/cpu/kernels/support/parallel.h"
#include "scull/executor/cpu/kernels/support/ranges.h"
#include "scull/executor/cpu/kernels/support/specs.h"

namespace scull::cpu::dense {

constexpr int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return DivideUp(a, b) * b; }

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

inline int64_t BatchOffset(const Extent& batch, const Strides& strides, int64_t index) {
  int64_t offset = 0;
  for (int axis = batch.rank - 1; axis >= 0; --axis) {
    offset += index % batch.dims[axis] * strides.of[axis];
    index /= batch.dims[axis];
  }
  return offset;
}

// Asks for `count` floats to be brought near the core. The tiles read many short pieces side by
// side, which the hardware does not recognise as one stream.
inline void Prefetch(const float* data, int64_t count) {
  for (int64_t i = 0; i < count; i += 16) __builtin_prefetch(data + i, 0, 2);
}

// Sets offsets[i] to i * step.
inline void FillSteps(int64_t* offsets, int64_t count, int64_t step) {
  for (int64_t i = 0; i < count; ++i) offsets[i] = i * step;
}

// Work is counted in the multiply-adds of a large product.
inline constexpr int64_t kWorkPerNanosecond = 100;
// The least work in a task that is worth sharing.
inline constexpr int64_t kTaskWork = 5000 * kWorkPerNanosecond;

// Calls `body(item, worker)` for each of a positive number of items.
template <typename F>
void ForItems(const Parallel& parallel, int64_t items, int64_t total_work, const F& body) {
  const double nanoseconds = static_cast<double>(total_work) / kWorkPerNanosecond;
  ForRanges(parallel, items, nanoseconds / items, [&](int64_t begin, int64_t end, int worker) {
    for (int64_t item = begin; item < end; ++item) body(item, worker);
  });
}

// An array in scratch, aligned to 64 bytes.
template <typename T>
struct Slot {
  size_t offset = 0;
  bool shared = false;
};

// Scratch as arrays that all workers share, followed by arrays of which each has its own.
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
