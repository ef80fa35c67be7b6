#include "scull/executor/cpu/kernels/matmul.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "scull/executor/cpu/kernels/blocking.h"
#include "scull/executor/cpu/kernels/packing.h"
#include "scull/executor/cpu/kernels/tiles.h"

namespace scull::cpu {
namespace dense {
namespace {

// A block of c, and the part of a that one pass over it reads, fit the second-level cache.
constexpr int64_t kBlockRows = 384;
constexpr int64_t kBlockColumns = 256;

int64_t BatchCount(const MatmulSpec& spec) {
  int64_t count = 1;
  for (int axis = 0; axis < spec.batch.rank; ++axis) count *= spec.batch.dims[axis];
  return count;
}

int64_t BatchOffset(const Extent& batch, const Strides& strides, int64_t index) {
  int64_t offset = 0;
  for (int axis = batch.rank - 1; axis >= 0; --axis) {
    offset += index % batch.dims[axis] * strides.of[axis];
    index /= batch.dims[axis];
  }
  return offset;
}

// T is double or unsigned, whose wrapping arithmetic gives the bits of signed types too.
template <typename T>
void PlainMatmul(const MatmulSpec& spec, const void* a, const void* b, void* c,
                 const Parallel& parallel) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const int64_t rows = BatchCount(spec) * spec.m;
  ForItems(parallel, rows, rows * spec.n * spec.k * kStrip, [&](int64_t row, int) {
    const int64_t index = row / spec.m;
    const T* a_row = static_cast<const T*>(a) + BatchOffset(spec.batch, spec.a_batch, index) +
                     row % spec.m * spec.a_row_stride;
    const T* b_matrix = static_cast<const T*>(b) + BatchOffset(spec.batch, spec.b_batch, index);
    T* c_row = static_cast<T*>(c) + row * spec.n;
    std::fill_n(c_row, spec.n, T{0});
    for (int64_t k = 0; k < spec.k; ++k) {
      const Wide factor = a_row[k * spec.a_column_stride];
      const T* b_row = b_matrix + k * spec.b_row_stride;
      for (int64_t j = 0, n = spec.n, step = spec.b_column_stride; j < n; ++j) {
        c_row[j] = static_cast<T>(c_row[j] + factor * b_row[j * step]);
      }
    }
  });
}

enum class Method {
  kDirect,      // Vectors run along the rows of b and c.
  kTransposed,  // The same for the transposed product, so that a is packed in place of b.
  kDots,        // Vectors run along k.
};

// Rough cycles for broadcasting `rows` against `columns` that lie `column_stride` apart.
double TileCycles(int64_t rows, int64_t columns, int64_t depth, int64_t depth_stride,
                  int64_t column_stride) {
  const int64_t strips = DivideUp(columns, kStrip);
  const double multiply = std::max(rows * strips * (strips == 1 ? 0.6 : 0.5), 4.0);
  const double pack = column_stride == 1 ? 0.5 : (depth_stride == 1 ? 3 : 16);
  return depth * (multiply + strips * pack);
}

Method ChooseMethod(const MatmulSpec& spec) {
  const auto m = spec.m, n = spec.n, k = spec.k;
  const double direct = TileCycles(m, n, k, spec.b_row_stride, spec.b_column_stride);
  const double transposed =
      TileCycles(n, m, k, spec.a_column_stride, spec.a_row_stride) + 4.0 * n * DivideUp(m, kStrip);
  if (spec.a_column_stride == 1 && spec.b_row_stride == 1 && std::min(m, n) < kStrip) {
    const double dots = (DivideUp(k, kStrip) * (std::min(m, n) < 3 ? 1 : 0.6) + 5) * m * n;
    if (dots < std::min(direct, transposed)) return Method::kDots;
  }
  return transposed < direct ? Method::kTransposed : Method::kDirect;
}

// A float32 product, cut into blocks of c. The method depends on the spec alone and no block splits
// k, so the blocks are free to follow the number of workers.
class FloatMatmul {
 public:
  FloatMatmul(const MatmulSpec& spec, int workers)
      : spec_(spec),
        method_(ChooseMethod(spec)),
        rows_(method_ == Method::kTransposed ? spec.n : spec.m),
        columns_(method_ == Method::kTransposed ? spec.m : spec.n),
        batches_(BatchCount(spec)),
        // A thin product is bound by loads, and takes as long as a thicker one.
        work_(batches_ * std::max<int64_t>(spec.m, 6) * std::max<int64_t>(spec.n, 6) * spec.k),
        row_blocks_(DivideUp(rows_, kBlockRows)),
        column_blocks_(DivideUp(columns_, kBlockColumns)) {
    SplitFor(std::min<int64_t>(workers, work_ / kTaskWork));
    if (method_ != Method::kDots) panel_ = layout_.PerWorker<float>(kPanelFloats);
    if (method_ == Method::kTransposed) {
      block_ = layout_.PerWorker<float>(std::min(rows_, kBlockRows) *
                                        RoundUp(std::min(columns_, kBlockColumns), kStrip));
    }
  }

  size_t ScratchBytes(int workers) const { return layout_.Bytes(workers); }

  void Run(const float* a, const float* b, float* c, const Workspace& work) const {
    const int64_t blocks = row_blocks_ * column_blocks_;
    ForItems(work.parallel, batches_ * blocks, work_, [&](int64_t item, int worker) {
      const int64_t index = item / blocks, block = item % blocks;
      RunBlock({a + BatchOffset(spec_.batch, spec_.a_batch, index), spec_.a_row_stride,
                spec_.a_column_stride},
               {b + BatchOffset(spec_.batch, spec_.b_batch, index), spec_.b_row_stride,
                spec_.b_column_stride},
               c + index * spec_.m * spec_.n, Piece(rows_, row_blocks_, block / column_blocks_),
               Piece(columns_, column_blocks_, block % column_blocks_, kPanel), work, worker);
    });
  }

 private:
  // Adds blocks until each worker has an equal share. Columns are cut first, because blocks that
  // share columns each pack them.
  void SplitFor(int64_t workers) {
    const int64_t panels = DivideUp(columns_, kPanel);
    while (workers > 1) {
      const int64_t blocks = batches_ * row_blocks_ * column_blocks_;
      if (blocks % workers == 0 || blocks >= 4 * workers) return;
      if (columns_ >= (column_blocks_ + 1) * kPanel && (panels % 2 == 0 || panels > 8)) {
        ++column_blocks_;
      } else if (rows_ >= (row_blocks_ + 1) * 12) {
        ++row_blocks_;
      } else if (column_blocks_ < panels) {
        ++column_blocks_;
      } else {
        return;
      }
    }
  }

  void RunBlock(Matrix a, Matrix b, float* c, Range rows, Range columns, const Workspace& work,
                int worker) const {
    const bool transposed = method_ == Method::kTransposed;
    const Matrix left = (transposed ? b.Transposed() : a).From(rows.begin, 0);
    const Matrix right = (transposed ? a.Transposed() : b).From(0, columns.begin);
    int64_t left_rows[kBlockRows];
    FillSteps(left_rows, rows.size(), left.row_stride);
    if (method_ == Method::kDots) {
      int64_t right_columns[kBlockColumns];
      FillSteps(right_columns, columns.size(), right.column_stride);
      Dot({.rows = rows.size(),
           .columns = columns.size(),
           .length = spec_.k,
           .a = left.data,
           .a_rows = left_rows,
           .b = right.data,
           .b_rows = right_columns,
           .c = c + rows.begin * spec_.n + columns.begin,
           .c_stride = spec_.n});
      return;
    }

    float* block =
        transposed ? layout_.Get(work, block_, worker) : c + rows.begin * spec_.n + columns.begin;
    const int64_t block_stride = transposed ? RoundUp(columns.size(), kStrip) : spec_.n;
    int64_t block_rows[kBlockRows];
    FillSteps(block_rows, rows.size(), block_stride);
    MultiplyByMatrix({.rows = rows.size(),
                      .columns = columns.size(),
                      .depth = spec_.k,
                      .a = left.data,
                      .a_rows = left_rows,
                      .c = block,
                      .c_rows = block_rows},
                     left.column_stride, right, layout_.Get(work, panel_, worker));
    if (transposed) {
      CopyMatrix({block, 1, block_stride}, columns.size(), rows.size(),
                 c + columns.begin * spec_.n + rows.begin, spec_.n);
    }
  }

  const MatmulSpec& spec_;
  Method method_;
  int64_t rows_, columns_, batches_, work_, row_blocks_, column_blocks_;
  ScratchLayout layout_;
  Slot<float> panel_, block_;
};

}  // namespace
}  // namespace dense

size_t MatmulScratchBytes(const MatmulSpec& spec, int workers) {
  if (spec.dtype != DType::kFloat32) return 0;
  return dense::FloatMatmul(spec, workers).ScratchBytes(workers);
}

void Matmul(const MatmulSpec& spec, const void* a, const void* b, void* c, const Workspace& work) {
  const int64_t outputs = dense::BatchCount(spec) * spec.m * spec.n;
  if (outputs == 0) return;
  if (spec.k == 0) {
    std::memset(c, 0, outputs * SizeOf(spec.dtype));
    return;
  }
  VisitDType(spec.dtype, [&]<typename T>(T) {
    if constexpr (std::is_same_v<T, float>) {
      dense::FloatMatmul(spec, work.parallel.workers)
          .Run(static_cast<const T*>(a), static_cast<const T*>(b), static_cast<T*>(c), work);
    } else if constexpr (std::is_same_v<T, double>) {
      dense::PlainMatmul<T>(spec, a, b, c, work.parallel);
    } else if constexpr (!std::is_same_v<T, bool>) {
      dense::PlainMatmul<std::make_unsigned_t<T>>(spec, a, b, c, work.parallel);
    }
  });
}

}  // namespace scull::cpu
