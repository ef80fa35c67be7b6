#include "scull/executor/cpu/kernels/gemm/matmul.h"

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "scull/executor/cpu/kernels/gemm/gemm.h"
#include "scull/executor/cpu/kernels/map/arithmetic.h"

namespace scull::cpu {
namespace dense {
namespace {

// A block has enough rows to repay packing b for it.
constexpr int64_t kBlockRows = 768;
// The workers that blocks are cut for, where the bits would otherwise depend on their number.
constexpr int kAssumedWorkers = 8;

// Cutting k gives at most this many tasks, each of at least this depth.
constexpr int64_t kMostDepthTasks = 16, kLeastPartDepth = 2048;
// With b packed already, each worker may get this many blocks, of at least this many rows.
constexpr int64_t kShortBlocksPerWorker = 8, kShortBlockRows = 48;
// With this many blocks for each worker, it no longer matters whether they divide evenly.
constexpr int64_t kEnoughBlocksPerWorker = 4;

// T is double or unsigned, whose wrapping arithmetic gives the bits of signed types too.
template <typename T>
void PlainMatmul(const MatmulSpec& spec, const void* a, const void* b, void* c,
                 const Parallel& parallel) {
  using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  const int64_t rows = PointsOf(spec.batch) * spec.m;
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

// The costs of the methods, in rough cycles. They choose the method, and so decide the bits.
//
// One multiply-add of a strip, in a tile that reuses what it loads, and in a tile one strip wide.
constexpr double kStripCycles = 0.5, kNarrowStripCycles = 0.6;
// However small a tile is, each step waits for the one before it.
constexpr double kLeastStepCycles = 4;
// Packing one strip of b: by a copy, by a transposition, or one element at a time.
constexpr double kCopyCycles = 0.5, kTransposeCycles = 3, kGatherCycles = 16;
// Turning one strip of a transposed result back.
constexpr double kRestoreCycles = 4;
// One strip of a dot product; it costs more in a result with fewer than kThinDots rows or columns.
constexpr double kDotCycles = 0.6, kThinDotCycles = 1;
constexpr int64_t kThinDots = 3;
// Adding up the lanes of a finished dot product.
constexpr double kLaneSumCycles = 5;

double PackCycles(int64_t depth_stride, int64_t column_stride) {
  if (column_stride == 1) return kCopyCycles;
  return depth_stride == 1 ? kTransposeCycles : kGatherCycles;
}

// The cost of a product in the tiles, where the strides are those of the operand that is packed.
double TileCycles(int64_t rows, int64_t columns, int64_t depth, int64_t depth_stride,
                  int64_t column_stride) {
  const int64_t strips = DivideUp(columns, kStrip);
  const double strip_cycles = strips == 1 ? kNarrowStripCycles : kStripCycles;
  const double multiply = std::max(rows * strips * strip_cycles, kLeastStepCycles);
  return depth * (multiply + strips * PackCycles(depth_stride, column_stride));
}

Method ChooseMethod(const MatmulSpec& spec) {
  const auto m = spec.m, n = spec.n, k = spec.k;
  if (spec.fusion.packed || spec.fusion.normalizes_input || spec.fusion.moments)
    return Method::kDirect;
  const double direct = TileCycles(m, n, k, spec.b_row_stride, spec.b_column_stride);
  const double transposed = TileCycles(n, m, k, spec.a_column_stride, spec.a_row_stride) +
                            kRestoreCycles * n * DivideUp(m, kStrip);
  if (spec.a_column_stride == 1 && spec.b_row_stride == 1 && std::min(m, n) < kStrip) {
    const double strip_cycles = std::min(m, n) < kThinDots ? kThinDotCycles : kDotCycles;
    const double dots = (DivideUp(k, kStrip) * strip_cycles + kLaneSumCycles) * m * n;
    if (dots < std::min(direct, transposed)) return Method::kDots;
  }
  return transposed < direct ? Method::kTransposed : Method::kDirect;
}

// A float32 product, cut into blocks of c. The method and any cuts in k depend on the spec alone,
// so the blocks are free to follow the number of workers.
class Blocks {
 public:
  Blocks(const MatmulSpec& spec, int workers)
      : spec_(spec),
        method_(ChooseMethod(spec)),
        rows_(method_ == Method::kTransposed ? spec.n : spec.m),
        columns_(method_ == Method::kTransposed ? spec.m : spec.n),
        batches_(PointsOf(spec.batch)),
        // A thin product is bound by loads, and takes as long as a thicker one.
        work_(batches_ * std::max<int64_t>(spec.m, kTileRows) *
              std::max<int64_t>(spec.n, kTileRows) * spec.k) {
    const bool row_major =
        (method_ == Method::kTransposed ? spec.b_row_stride : spec.a_column_stride) == 1;
    const int64_t most_rows =
        row_major && method_ == Method::kDirect ? kBlockRows : kMostPackedRows;
    row_blocks_ = DivideUp(rows_, most_rows);
    column_blocks_ = DivideUp(columns_, kBlockColumns);
    // A small result of long sums, such as a weight's gradient, is shared out along k instead.
    const Fusion& fusion = spec.fusion;
    if (batches_ == 1 && !fusion.packed && !fusion.addend && !fusion.relu && !fusion.moments)
      parts_ = std::max<int64_t>(
          std::min(kMostDepthTasks / (row_blocks_ * column_blocks_), spec.k / kLeastPartDepth), 1);
    // With nothing to pack, short blocks cost little, and let cores of unequal speed even out.
    if (workers > 1 && fusion.packed && !fusion.moments) {
      const int64_t wanted =
          std::min<int64_t>(kShortBlocksPerWorker * workers, work_ / (4 * kTaskWork));
      row_blocks_ = std::max(row_blocks_,
                             std::min(rows_ / kShortBlockRows, DivideUp(wanted, column_blocks_)));
    }
    SplitFor(std::min<int64_t>(fusion.moments ? kAssumedWorkers : workers, work_ / kTaskWork));
    if (method_ != Method::kDots)
      panels_ = layout_.PerWorker<float>(GemmScratchFloats(columns_, spec.k));
    if (method_ == Method::kTransposed)
      block_ = layout_.PerWorker<float>(
          PackedFloats(std::min(rows_, most_rows), std::min(columns_, kBlockColumns)));
    if (parts_ > 1) sums_ = layout_.Shared<float>(parts_ * spec.m * spec.n);
    if (fusion.moments) moments_ = MomentParts(row_blocks_, spec.n, layout_);
  }

  size_t ScratchBytes(int workers) const { return layout_.Bytes(workers); }

  void Run(const FusedOperands& operands, Normalized normalized, const Workspace& work) const {
    const Epilogue epilogue(spec_.fusion, operands, spec_.n, moments_, work);
    const int64_t blocks = row_blocks_ * column_blocks_, size = spec_.m * spec_.n;
    float* c = parts_ > 1 ? layout_.Get(work, sums_) : operands.result;
    // A worker takes adjacent blocks. They share rows, which that worker wrote in the kernel
    // before, unless b is so much larger than a that it should be read only once.
    const bool by_columns = columns_ > 4 * rows_;
    ForItems(work.parallel, batches_ * parts_ * blocks, work_, [&](int64_t item, int worker) {
      const int64_t index = item / blocks, block = item % blocks, batch = index / parts_;
      const Range depth = Piece(spec_.k, parts_, index % parts_, kStrip);
      const int64_t row_block = by_columns ? block % row_blocks_ : block / column_blocks_,
                    column_block = by_columns ? block / row_blocks_ : block % column_blocks_;
      Range rows = Piece(rows_, row_blocks_, row_block, kTileRows);
      Range columns = Piece(columns_, column_blocks_, column_block, kStrip);
      if (method_ == Method::kTransposed) std::swap(rows, columns);
      const Matrix a{operands.first + BatchOffset(spec_.batch, spec_.a_batch, batch),
                     spec_.a_row_stride, spec_.a_column_stride};
      const Matrix b{operands.second + BatchOffset(spec_.batch, spec_.b_batch, batch),
                     spec_.b_row_stride, spec_.b_column_stride};
      const bool packed = spec_.fusion.packed;
      RunBlock({.rows = rows.size(),
                .columns = columns.size(),
                .depth = depth.size(),
                .a = a.From(rows.begin, depth.begin),
                .b = packed ? Matrix{} : b.From(depth.begin, columns.begin),
                .packed =
                    packed ? PackedMatrix{operands.second, spec_.n, columns.begin} : PackedMatrix(),
                .a_input = normalized == Normalized::kA ? operands.input.From(depth.begin)
                                                        : Normalization(),
                .b_input = normalized == Normalized::kB ? operands.input.From(columns.begin)
                                                        : Normalization(),
                .c = c + index * size + rows.begin * spec_.n + columns.begin,
                .c_stride = spec_.n,
                .column_bias =
                    operands.bias && depth.begin == 0 ? operands.bias + columns.begin : nullptr,
                .epilogue = &epilogue,
                .first_row = batch * spec_.m + rows.begin,
                .first_column = columns.begin,
                .part = row_block},
               work, worker);
    });
    epilogue.Finish();
    if (parts_ > 1) SumPartsInto(operands.result, c, size, parts_, work.parallel);
  }

 private:
  // Adds blocks until each worker has an equal share. Columns are cut first, because blocks that
  // share columns each pack them.
  void SplitFor(int64_t workers) {
    while (workers > 1) {
      const int64_t blocks = batches_ * parts_ * row_blocks_ * column_blocks_;
      if (blocks % workers == 0 || blocks >= kEnoughBlocksPerWorker * workers) return;
      const bool has_rows = rows_ >= (row_blocks_ + 1) * 2 * kTileRows;
      if (columns_ >= (column_blocks_ + 1) * kPanel &&
          rows_ / row_blocks_ < 2 * columns_ / column_blocks_) {
        ++column_blocks_;
      } else if (has_rows) {
        ++row_blocks_;
      } else if (columns_ > column_blocks_ * kPanel) {
        ++column_blocks_;
      } else {
        return;
      }
    }
  }

  void RunBlock(const Gemm& gemm, const Workspace& work, int worker) const {
    if (method_ == Method::kDirect) return RunGemm(gemm, layout_.Get(work, panels_, worker));
    if (method_ == Method::kDots) {
      int64_t a_rows[kMostPackedRows], b_columns[kBlockColumns];
      FillSteps(a_rows, gemm.rows, gemm.a.row_stride);
      FillSteps(b_columns, gemm.columns, gemm.b.column_stride);
      if (gemm.column_bias)
        CopyMatrix({gemm.column_bias, 0, 1}, gemm.rows, gemm.columns, gemm.c, gemm.c_stride);
      Dot({.rows = gemm.rows,
           .columns = gemm.columns,
           .length = gemm.depth,
           .a = gemm.a.data,
           .a_rows = a_rows,
           .b = gemm.b.data,
           .b_rows = b_columns,
           .c = gemm.c,
           .c_stride = gemm.c_stride,
           .accumulate = gemm.column_bias != nullptr});
    } else {
      float* block = layout_.Get(work, block_, worker);
      const int64_t stride = RoundUp(gemm.rows, kStrip);
      RunGemm({.rows = gemm.columns,
               .columns = gemm.rows,
               .depth = gemm.depth,
               .a = gemm.b.Transposed(),
               .b = gemm.a.Transposed(),
               .c = block,
               .c_stride = stride,
               .row_bias = gemm.column_bias},
              layout_.Get(work, panels_, worker));
      CopyMatrix({block, 1, stride}, gemm.rows, gemm.columns, gemm.c, gemm.c_stride);
    }
    gemm.epilogue->Apply({gemm.first_row, gemm.first_row + gemm.rows},
                         {gemm.first_column, gemm.first_column + gemm.columns}, 0);
  }

  const MatmulSpec& spec_;
  Method method_;
  int64_t rows_, columns_, batches_, work_, row_blocks_, column_blocks_, parts_ = 1;
  ScratchLayout layout_;
  Slot<float> panels_, block_, sums_;
  MomentParts moments_;
};

}  // namespace

void FloatMatmul(const MatmulSpec& spec, const FusedOperands& operands, Normalized normalized,
                 const Workspace& work) {
  Blocks(spec, work.parallel.workers).Run(operands, normalized, work);
}

}  // namespace dense

bool MatmulSupports(const MatmulSpec& spec) {
  const Fusion& fusion = spec.fusion;
  if (fusion.normalizes_input || fusion.moments) return false;
  return (spec.dtype == DType::kFloat32 && spec.k > 0) ||
         !(fusion.packed || fusion.bias || fusion.addend || fusion.relu);
}

std::optional<PackSpec> MatmulPacking(const MatmulSpec& spec) {
  if (spec.dtype != DType::kFloat32 || spec.k * spec.n == 0 || dense::PointsOf(spec.batch) != 1 ||
      dense::ChooseMethod(spec) == dense::Method::kDots) {
    return std::nullopt;
  }
  return PackSpec{.layout = PackSpec::Layout::kStrips,
                  .groups = 1,
                  .depth = spec.k,
                  .columns = spec.n,
                  .depth_stride = spec.b_row_stride,
                  .column_stride = spec.b_column_stride,
                  .floats = dense::PackedFloats(spec.k, spec.n)};
}

size_t MatmulScratchBytes(const MatmulSpec& spec, int workers) {
  if (spec.dtype != DType::kFloat32 || dense::PointsOf(spec.batch) * spec.m * spec.n * spec.k == 0)
    return 0;
  return dense::Blocks(spec, workers).ScratchBytes(workers);
}

void Matmul(const MatmulSpec& spec, const FusedOperands& operands, const Workspace& work) {
  const int64_t outputs = dense::PointsOf(spec.batch) * spec.m * spec.n;
  if (outputs == 0) return;
  if (spec.k == 0) {
    std::memset(operands.result, 0, outputs * SizeOf(spec.dtype));
    return;
  }
  VisitComputed(spec.dtype, [&]<typename T>(T) {
    if constexpr (std::is_same_v<T, float>) {
      dense::FloatMatmul(spec, operands, dense::Normalized::kA, work);
    } else if constexpr (std::is_same_v<T, double>) {
      dense::PlainMatmul<T>(spec, operands.first, operands.second, operands.result, work.parallel);
    } else if constexpr (!std::is_same_v<T, bool>) {
      dense::PlainMatmul<std::make_unsigned_t<T>>(spec, operands.first, operands.second,
                                                  operands.result, work.parallel);
    }
  });
}

}  // namespace scull::cpu
