#include "scull/executor/cpu/kernels/support/strided.h"

#include <algorithm>
#include <cstring>

#include "scull/executor/cpu/kernels/support/odometer.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/support/strided.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/support/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::HWY_NAMESPACE {
namespace {

// Some rows of a view. Their copy is dense.
struct Block {
  int64_t rows, columns, row_stride, column_stride;
};

template <typename T>
void CopyElements(Block block, const T* from, T* HWY_RESTRICT to) {
  for (int64_t row = 0; row < block.rows; ++row, to += block.columns) {
    const T* source = from + row * block.row_stride;
#pragma GCC unroll 4
    for (int64_t i = 0; i < block.columns; ++i) {
      std::memcpy(to + i, source + i * block.column_stride, sizeof(T));
    }
  }
}

template <typename T>
void CopyRows(Block block, const T* from, T* to) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = kLanesOf<hn::ScalableTag<T>>;
  constexpr int64_t kLongRowVectors = 16;  // Longer rows are left to memcpy.
  const int64_t last = block.columns - kLanes;
  for (int64_t row = 0; row < block.rows; ++row, to += block.columns) {
    const T* source = from + row * block.row_stride;
    if (last < 0) {
      StoreFirst(LoadFirst(d, source, block.columns), d, to, block.columns);
    } else if (last > kLongRowVectors * kLanes) {
      std::memcpy(to, source, block.columns * sizeof(T));
    } else {
      for (int64_t i = 0; i < last; i += kLanes) hn::StoreU(hn::LoadU(d, source + i), d, to + i);
      hn::StoreU(hn::LoadU(d, source + last), d, to + last);
    }
  }
}

// A row's last vector spills into the rows after it, which then overwrite the excess.
template <typename T>
void FillRows(Block block, const T* from, T* to) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = kLanesOf<hn::ScalableTag<T>>;
  int64_t room = block.rows * block.columns;
  for (int64_t row = 0; row < block.rows; ++row, to += block.columns, room -= block.columns) {
    T value;
    std::memcpy(&value, from + row * block.row_stride, sizeof(T));
    const auto lanes = hn::Set(d, value);
    int64_t i = 0;
    for (; i + kLanes < block.columns; i += kLanes) hn::StoreU(lanes, d, to + i);
    if (i + kLanes <= room) {
      hn::StoreU(lanes, d, to + i);
    } else {
      StoreFirst(lanes, d, to + i, block.columns - i);
    }
  }
}

#if HWY_TARGET != HWY_SCALAR

// Each round moves one bit of an element's lane number into its vector number. Out of line, or
// the compiler prepares every address of every square ahead of the caller's loops.
template <typename D, typename T>
HWY_NOINLINE void TransposeSquare(D d, const T* from, int64_t from_stride, T* to,
                                  int64_t to_stride) {
  constexpr int64_t kSide = kLanesOf<D>;
  hn::Vec<D> square[kSide];
#pragma GCC unroll 16
  for (int64_t i = 0; i < kSide; ++i) square[i] = hn::LoadU(d, from + i * from_stride);
#pragma GCC unroll 4
  for (int64_t round = 1; round < kSide; round *= 2) {
    hn::Vec<D> next[kSide];
#pragma GCC unroll 8
    for (int64_t i = 0; i < kSide / 2; ++i) {
      next[i] = hn::ConcatEven(d, square[2 * i + 1], square[2 * i]);
      next[i + kSide / 2] = hn::ConcatOdd(d, square[2 * i + 1], square[2 * i]);
    }
#pragma GCC unroll 16
    for (int64_t i = 0; i < kSide; ++i) square[i] = next[i];
  }
#pragma GCC unroll 16
  for (int64_t i = 0; i < kSide; ++i) hn::StoreU(square[i], d, to + i * to_stride);
}

// For a row stride of 1. Uses the largest squares that fit; the last ones overlap their neighbours.
template <typename D, typename T>
void Transpose(D d, Block block, const T* from, T* to) {
  constexpr int64_t kSide = kLanesOf<D>;
  if (block.rows < kSide || block.columns < kSide) {
    if constexpr (kSide > 4) {
      Transpose(hn::Half<D>(), block, from, to);
    } else {
      CopyElements(block, from, to);
    }
    return;
  }
  for (int64_t next_row = 0; next_row < block.rows; next_row += kSide) {
    const int64_t row = std::min(next_row, block.rows - kSide);
    for (int64_t next_column = 0; next_column < block.columns; next_column += kSide) {
      const int64_t column = std::min(next_column, block.columns - kSide);
      TransposeSquare(d, from + row + column * block.column_stride, block.column_stride,
                      to + row * block.columns + column, block.columns);
    }
  }
}

// For a row stride of 1 and three columns: the planes of a colour image.
template <typename T>
void InterleaveThree(Block block, const T* from, T* to) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = kLanesOf<hn::ScalableTag<T>>;
  if (block.rows < kLanes) return CopyElements(block, from, to);
  for (int64_t next_row = 0; next_row < block.rows; next_row += kLanes) {
    const int64_t row = std::min(next_row, block.rows - kLanes);
    hn::StoreInterleaved3(hn::LoadU(d, from + row), hn::LoadU(d, from + row + block.column_stride),
                          hn::LoadU(d, from + row + 2 * block.column_stride), d, to + 3 * row);
  }
}

// For a column stride of 3: one plane of a colour image. The last column is never in a vector,
// whose load would run past it.
template <typename T>
void CopyEveryThird(Block block, const T* from, T* to) {
  const hn::ScalableTag<T> d;
  constexpr int64_t kLanes = kLanesOf<hn::ScalableTag<T>>;
  const int64_t last = block.columns - 1;
  if (last < kLanes) return CopyElements(block, from, to);
  for (int64_t row = 0; row < block.rows; ++row, to += block.columns) {
    const T* source = from + row * block.row_stride;
    for (int64_t next = 0; next < last; next += kLanes) {
      const int64_t i = std::min(next, last - kLanes);
      hn::Vec<decltype(d)> first, second, third;
      hn::LoadInterleaved3(d, source + 3 * i, first, second, third);
      hn::StoreU(first, d, to + i);
    }
    std::memcpy(to + last, source + 3 * last, sizeof(T));
  }
}

#endif

template <typename T>
struct CopyBlock {
  const T* from;

  void operator()(Block block, int64_t offset, T* to) const {
    const T* source = from + offset;
    if (block.column_stride == 1) return CopyRows(block, source, to);
    if (block.column_stride == 0) return FillRows(block, source, to);
#if HWY_TARGET != HWY_SCALAR
    if constexpr (sizeof(T) == 1 || sizeof(T) == 4) {
      if (block.row_stride == 1 && block.columns == 3) return InterleaveThree(block, source, to);
      if (block.column_stride == 3) return CopyEveryThird(block, source, to);
    }
    if constexpr (sizeof(T) == 4) {
      if (block.row_stride == 1) return Transpose(hn::ScalableTag<T>(), block, source, to);
    }
#endif
    CopyElements(block, source, to);
  }
};

// Writes the offsets of a block's elements, plus `base`, instead of their values.
struct NumberBlock {
  uint64_t base;

  void operator()(Block block, int64_t offset, uint64_t* to) const {
    for (int64_t row = 0; row < block.rows; ++row, to += block.columns) {
      uint64_t value = base + offset + row * block.row_stride;
      for (int64_t i = 0; i < block.columns; ++i, value += block.column_stride) to[i] = value;
    }
  }
};

// Cuts a range into blocks of whole rows, and parts of a row at either end.
template <typename T, typename Writer>
void WriteBlocks(const StridedView& view, int64_t begin, int64_t count, T* to, Writer write) {
  const int row_axis = view.extent.rank - 2;
  const int64_t columns = view.columns();
  Odometer row(row_axis + 1, view.extent.dims, view.strides.of, begin / columns);
  for (int64_t column = begin % columns; count > 0; column = 0) {
    Block block = {1, std::min(columns - column, count), view.row_stride(), view.column_stride()};
    if (block.columns == columns) {
      block.rows = view.rows() - row.digit(row_axis);
      if (block.rows * columns > count) block.rows = count / columns;
    }
    write(block, row.offset() + column * block.column_stride, to);
    row.Advance(block.rows);
    to += block.rows * block.columns;
    count -= block.rows * block.columns;
  }
}

template <typename T>
void Read(const StridedView& view, const void* from, int64_t begin, int64_t count, void* to) {
  WriteBlocks(view, begin, count, static_cast<T*>(to), CopyBlock<T>{static_cast<const T*>(from)});
}

void ReadOnTarget(const StridedView& view, size_t element_bytes, const void* from, int64_t begin,
                  int64_t count, void* to) {
  if (element_bytes == 4) return Read<uint32_t>(view, from, begin, count, to);
  if (element_bytes == 8) return Read<uint64_t>(view, from, begin, count, to);
  if (element_bytes == 2) return Read<uint16_t>(view, from, begin, count, to);
  Read<uint8_t>(view, from, begin, count, to);
}

void NumberOnTarget(const StridedView& view, int64_t base, int64_t begin, int64_t count, void* to) {
  WriteBlocks(view, begin, count, static_cast<uint64_t*>(to),
              NumberBlock{static_cast<uint64_t>(base)});
}

}  // namespace
}  // namespace scull::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu {

StridedView Coalesce(const Extent& extent, const Strides& strides) {
  StridedView view = {};
  int32_t& rank = view.extent.rank;
  for (int axis = 0; axis < extent.rank; ++axis) {
    const int64_t size = extent.dims[axis];
    if (size == 1) continue;
    if (rank == 0 || view.strides.of[rank - 1] != size * strides.of[axis]) {
      view.extent.dims[rank++] = 1;
    }
    view.extent.dims[rank - 1] *= size;
    view.strides.of[rank - 1] = strides.of[axis];
  }
  if (rank == 0) return {{2, {1, 1}}, {{0, 1}}};
  if (rank == 1) return {{2, {1, view.extent.dims[0]}}, {{0, view.strides.of[0]}}};
  return view;
}

void ReadStrided(const StridedView& view, size_t element_bytes, const void* from, int64_t begin,
                 int64_t count, void* to) {
  SCULL_DISPATCH(ReadOnTarget)(view, element_bytes, from, begin, count, to);
}

void WriteOffsets(const StridedView& view, int64_t base, int64_t begin, int64_t count, void* to) {
  SCULL_DISPATCH(NumberOnTarget)(view, base, begin, count, to);
}

}  // namespace scull::cpu
#endif
