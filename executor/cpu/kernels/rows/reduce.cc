#include "scull/executor/cpu/kernels/rows/reduce.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "scull/executor/cpu/kernels/gemm/blocking.h"
#include "scull/executor/cpu/kernels/map/arithmetic.h"
#include "scull/executor/cpu/kernels/rows/reduce_loops.h"

namespace scull::cpu {
namespace {

using dense::DivideUp;

// Columns are reduced in strips this wide, and rows in a tree whose leaves have this many. Short
// leaves keep float sums accurate.
constexpr int64_t kStripColumns = 512;
constexpr int64_t kLeafRows = 32;
// The longest row that one `across` loop takes.
constexpr int64_t kShortRow = 256;
// Rough times for an element, and for starting a short row or a piece of a long axis.
constexpr double kElementNanoseconds = 0.04, kRowNanoseconds = 1, kPieceNanoseconds = 10;

template <Scalar kOp, typename T>
void PlainDown(const void* x, int64_t rows, int64_t stride, int64_t width, void* y) {
  T* __restrict totals = static_cast<T*>(y);
  std::memcpy(totals, x, width * sizeof(T));
  for (int64_t row = 1; row < rows; ++row) {
    const T* values = static_cast<const T*>(x) + row * stride;
    for (int64_t i = 0; i < width; ++i) totals[i] = Compute<kOp>(totals[i], values[i]);
  }
}

template <Scalar kOp, typename T>
void PlainAcross(const void* x, int64_t rows, int64_t width, void* y) {
  for (int64_t row = 0; row < rows; ++row) {
    const T* values = static_cast<const T*>(x) + row * width;
    T total = values[0];
    for (int64_t i = 1; i < width; ++i) total = Compute<kOp>(total, values[i]);
    static_cast<T*>(y)[row] = total;
  }
}

ReduceLoops LoopsFor(const ReduceSpec& spec) {
  return VisitComputed(spec.dtype, [&]<typename T>(T) -> ReduceLoops {
    using enum Scalar;
    if constexpr (std::is_same_v<T, float>) {
      return FloatReduceLoops(spec.op);
    } else {
      using S = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;
      if (spec.op == kAdd) return {PlainDown<kAdd, S>, PlainAcross<kAdd, S>};
      if (spec.op == kMax) return {PlainDown<kMax, S>, PlainAcross<kMax, S>};
      return {PlainDown<kMin, S>, PlainAcross<kMin, S>};
    }
  });
}

// The rows in each of the chunks that the middle axis is cut into when the other two offer too
// little to share. It depends on the shape alone.
int64_t ChunkRows(const ReduceSpec& spec) {
  constexpr int64_t kEnoughPieces = dense::kAssumedWorkers;
  constexpr int64_t kChunkElements = 32 << 10;
  constexpr int64_t kRowMultiple = 64;
  if (spec.length * spec.inner < 2 * kChunkElements) return spec.length;
  const int64_t chunks = DivideUp(kEnoughPieces, spec.outer * DivideUp(spec.inner, kStripColumns));
  const int64_t rows = std::max(DivideUp(spec.length, chunks), kChunkElements / spec.inner);
  return std::min(spec.length, DivideUp(rows, kRowMultiple) * kRowMultiple);
}

class Reducer {
 public:
  explicit Reducer(const ReduceSpec& spec)
      : own_{LoopsFor(spec), static_cast<int64_t>(SizeOf(spec.dtype))},
        input_(spec.mixed.is_narrow_input(0) ? Elements{NarrowSumLoops(), sizeof(BFloat16)}
                                             : own_) {}

  // Reduces each chunk of `chunk_rows` rows, which gives [outer, chunks, inner].
  void Run(const ReduceSpec& spec, int64_t chunk_rows, const void* from, void* to,
           const Parallel& parallel) const {
    const auto* x = static_cast<const std::byte*>(from);
    auto* y = static_cast<std::byte*>(to);
    if (spec.inner == 1 && spec.length <= kShortRow) {
      ForRanges(parallel, spec.outer,
                kRowNanoseconds + kElementNanoseconds * static_cast<double>(spec.length),
                [&](int64_t begin, int64_t end, int) {
                  input_.loops.across(x + begin * spec.length * input_.bytes, end - begin,
                                      spec.length, y + begin * own_.bytes);
                });
      return;
    }
    const int64_t chunks = DivideUp(spec.length, chunk_rows);
    const int64_t strips = DivideUp(spec.inner, kStripColumns);
    const int64_t elements = chunk_rows * spec.inner / strips;
    const double nanoseconds =
        kPieceNanoseconds + kElementNanoseconds * static_cast<double>(elements);
    ForEach(parallel, spec.outer * chunks * strips, nanoseconds, [&](int64_t piece, int) {
      const int64_t chunk = piece / strips;
      const int64_t column = piece % strips * kStripColumns;
      const int64_t row = chunk % chunks * chunk_rows;
      ReducePiece(x + ((chunk / chunks * spec.length + row) * spec.inner + column) * input_.bytes,
                  std::min(chunk_rows, spec.length - row), spec.inner,
                  std::min(kStripColumns, spec.inner - column),
                  y + (chunk * spec.inner + column) * own_.bytes);
    });
  }

 private:
  // How to read elements of one type. The results are always of the spec's own.
  struct Elements {
    ReduceLoops loops;
    int64_t bytes;
  };

  // Room for two strips of any type.
  struct alignas(64) Partials {
    std::byte data[2 * kStripColumns * sizeof(int64_t)];
  };

  // Narrow rows would leave most lanes idle, so a group of them is first taken as one wide row.
  static int64_t GroupRows(int64_t stride) {
    if (stride == 1) return 64;
    return stride < 8 ? 32 : 16;
  }

  void ReducePiece(const std::byte* x, int64_t rows, int64_t stride, int64_t width,
                   std::byte* y) const {
    const int64_t group = GroupRows(stride);
    if (stride * group > kStripColumns || rows < 4 * group) {
      return Tree(input_, x, rows, stride, width, y);
    }
    const int64_t wide = group * width;
    const int64_t rest = rows % group;
    Partials partials;
    Tree(input_, x, rows / group, wide, wide, partials.data);
    if (rest > 0) {
      // Reducing a single row copies it.
      input_.loops.down(x + (rows - rest) * width * input_.bytes, 1, 0, rest * width,
                        partials.data + wide * own_.bytes);
    }
    Tree(own_, partials.data, group + rest, width, width, y);
  }

  void Tree(const Elements& of, const std::byte* x, int64_t rows, int64_t stride, int64_t width,
            std::byte* y) const {
    if (stride == 1) return of.loops.across(x, 1, rows, y);
    if (rows <= kLeafRows) return of.loops.down(x, rows, stride, width, y);
    const int64_t half = DivideUp(rows, 2 * kLeafRows) * kLeafRows;
    Partials partials;
    Tree(of, x, half, stride, width, partials.data);
    Tree(of, x + half * stride * of.bytes, rows - half, stride, width,
         partials.data + width * own_.bytes);
    own_.loops.down(partials.data, 2, width, width, y);
  }

  Elements own_, input_;
};

}  // namespace

size_t ReduceScratchBytes(const ReduceSpec& spec, int /*workers*/) {
  if (spec.outer == 0 || ChunkRows(spec) == spec.length) return 0;
  return spec.outer * DivideUp(spec.length, ChunkRows(spec)) * spec.inner * SizeOf(spec.dtype);
}

void Reduce(const ReduceSpec& spec, const void* x, void* y, const Workspace& work) {
  if (spec.outer == 0 || spec.inner == 0) return;
  if (spec.length == 0) {
    VisitComputed(spec.dtype, [&]<typename T>(T) {
      std::fill_n(static_cast<T*>(y), spec.outer * spec.inner, ReduceIdentity<T>(spec.op));
    });
    return;
  }
  const Reducer reducer(spec);
  const int64_t chunk_rows = ChunkRows(spec);
  if (chunk_rows == spec.length) return reducer.Run(spec, chunk_rows, x, y, work.parallel);
  reducer.Run(spec, chunk_rows, x, work.scratch, work.parallel);
  ReduceSpec of_chunks = spec;
  of_chunks.length = DivideUp(spec.length, chunk_rows);
  of_chunks.mixed = {};
  Reducer(of_chunks).Run(of_chunks, of_chunks.length, work.scratch, y, work.parallel);
}

}  // namespace scull::cpu
