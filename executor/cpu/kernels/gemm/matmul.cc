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
// Sums that wait in scratch for further passes must share the cache with b.
constexpr int64_t kStagedBlockRows = 384;
// A part of k is at least this deep. Blocks of the result can be shared out for less, so a float of
// a part counts as more work than usual.
constexpr int64_t kLeastPartDepth = 256, kPartWork = 4 * kSumWork;
// The work of reading a word of a packed b for one more block of rows.
constexpr int64_t kRereadingWork = 4;
// A b of at most this many words is packed once for all the blocks, if there are this many rows.
constexpr int64_t kMostSharedWords = 3 << 20, kLeastSharingRows = 512;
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
  if (spec.a_column_stride == 1 && spec.b_row_stride == 1 && std::min(m, n) < kStrip &&
      !spec.mixed.any()) {
    const double strip_cycles = std::min(m, n) < kThinDots ? kThinDotCycles : kDotCycles;
    const double dots = (DivideUp(k, kStrip) * strip_cycles + kLaneSumCycles) * m * n;
    if (dots < std::min(direct, transposed)) return Method::kDots;
  }
  return transposed < direct ? Method::kTransposed : Method::kDirect;
}

PackSpec PackingOf(const MatmulSpec& spec) {
  return PackSpec{
      .layout = PackSpec::Layout::kStrips,
      .groups = 1,
      .depth = spec.k,
      .columns = spec.n,
      .depth_stride = spec.b_row_stride,
      .column_stride = spec.b_column_stride,
      .floats = PackedFloats(WordsFor(spec.k, spec.mixed.pairs), spec.n),
      .mixed = {.narrow_inputs = spec.mixed.is_narrow_input(1), .pairs = spec.mixed.pairs}};
}

// A float32 product, cut into blocks of c. The method and any cuts in k depend on the spec alone,
// so the blocks are free to follow the number of workers.
class Blocks {
 public:
  Blocks(const MatmulSpec& spec, int workers)
      : spec_(spec),
        method_(ChooseMethod(spec)),
        stages_(spec.mixed.is_narrow_output(0)),
        rows_(method_ == Method::kTransposed ? spec.n : spec.m),
        columns_(method_ == Method::kTransposed ? spec.m : spec.n),
        batches_(PointsOf(spec.batch)),
        // A thin product is bound by loads, and takes as long as a thicker one.
        work_(batches_ * std::max<int64_t>(spec.m, kTileRows) *
              std::max<int64_t>(spec.n, kTileRows) * spec.k) {
    const bool row_major =
        (method_ == Method::kTransposed ? spec.b_row_stride : spec.a_column_stride) == 1;
    const int64_t words = WordsFor(spec.k, spec.mixed.pairs);
    const int64_t tall_rows =
        stages_ && words > MaxDepth(spec.mixed.pairs) ? kStagedBlockRows : kBlockRows;
    const int64_t most_rows = row_major && method_ == Method::kDirect ? tall_rows : kMostPackedRows;
    row_blocks_ = DivideUp(rows_, most_rows);
    column_blocks_ = DivideUp(columns_, kBlockColumns);
    // A small result of long sums, such as a weight's gradient, is shared out along k instead.
    const Fusion& fusion = spec.fusion;
    if (batches_ == 1 && !fusion.packed && !fusion.has_epilogue() && !stages_) {
      parts_ = std::clamp<int64_t>(
          spec.k / kLeastPartDepth, 1,
          PartsOfSum(work_, spec.m * spec.n * kPartWork, row_blocks_ * column_blocks_));
    }
    shares_b_ = (row_major || spec.mixed.pairs) && method_ == Method::kDirect && !fusion.packed &&
                batches_ * parts_ == 1 && rows_ >= kLeastSharingRows &&
                PackingOf(spec).floats <= kMostSharedWords;
    // With nothing to pack, short blocks cost little, and let cores of unequal speed even out.
    if (workers > 1 && (fusion.packed || shares_b_) && !fusion.moments) {
      const int64_t wanted =
          std::min<int64_t>(kShortBlocksPerWorker * workers, work_ / (4 * kTaskWork));
      row_blocks_ = std::max(row_blocks_,
                             std::min(rows_ / kShortBlockRows, DivideUp(wanted, column_blocks_)));
    }
    // Each block of rows is a part of the moments, so only the columns may follow the workers.
    if (fusion.moments) {
      row_blocks_ = std::max(row_blocks_,
                             PartsOfSum(work_, words * columns_ * kRereadingWork, column_blocks_));
      row_blocks_ = std::min(row_blocks_, DivideUp(rows_, kTileRows));
    }
    SplitFor(std::min<int64_t>(workers, work_ / kTaskWork));
    if (shares_b_) shared_b_ = layout_.Shared<float>(PackingOf(spec).floats);
    if (method_ != Method::kDots)
      panels_ = layout_.PerWorker<float>(GemmScratchFloats(columns_, spec.k, spec.mixed.pairs));
    if (method_ == Method::kTransposed)
      block_ = layout_.PerWorker<float>(
          PackedFloats(std::min(rows_, most_rows), std::min(columns_, kBlockColumns)));
    if (stages_) {
      // In a transposed product, the result's rows are the blocks' columns.
      const bool is_direct = method_ == Method::kDirect;
      const int64_t rows = std::min(rows_, most_rows), columns = std::min(columns_, kBlockColumns);
      staged_ = layout_.PerWorker<float>(is_direct ? StagedRows(rows, words) * StagedStride(columns)
                                                   : columns * StagedStride(rows));
    }
    if (parts_ > 1) sums_ = layout_.Shared<float>(parts_ * spec.m * spec.n);
    if (fusion.moments) moments_ = MomentParts(row_blocks_, spec.n, layout_);
  }

  size_t ScratchBytes(int workers) const { return layout_.Bytes(workers); }

  void Run(const FusedOperands& operands, Normalized normalized, const Workspace& work) const {
    const Epilogue epilogue(spec_.fusion, operands, spec_.n, moments_, work);
    const int64_t blocks = row_blocks_ * column_blocks_, size = spec_.m * spec_.n;
    float* c = parts_ > 1 ? layout_.Get(work, sums_) : operands.result.floats();
    const float* packed = spec_.fusion.packed ? operands.second.floats() : nullptr;
    if (shares_b_) {
      PackMatrix(PackingOf(spec_), operands.second, layout_.Get(work, shared_b_), work.parallel);
      packed = layout_.Get(work, shared_b_);
    }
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
      RunBlock({.rows = rows.size(),
                .columns = columns.size(),
                .depth = depth.size(),
                .a = a.From(rows.begin, depth.begin),
                .b = packed ? Matrix{} : b.From(depth.begin, columns.begin),
                .packed = {packed, spec_.n, columns.begin},
                .a_input = normalized == Normalized::kA ? operands.input.From(depth.begin)
                                                        : Normalization(),
                .b_input = normalized == Normalized::kB ? operands.input.From(columns.begin)
                                                        : Normalization(),
                .c = stages_ ? layout_.Get(work, staged_, worker)
                             : c + index * size + rows.begin * spec_.n + columns.begin,
                .c_stride = stages_ ? StagedStride(columns.size()) : spec_.n,
                .column_bias =
                    operands.bias && depth.begin == 0 ? operands.bias + columns.begin : nullptr,
                .epilogue = &epilogue,
                .first_row = batch * spec_.m + rows.begin,
                .first_column = columns.begin,
                .part = row_block,
                .pairs = spec_.mixed.pairs,
                .stages = stages_},
               work, worker);
    });
    epilogue.Finish();
    if (parts_ > 1) SumPartsInto(operands.result.floats(), c, size, parts_, work.parallel);
  }

 private:
  static int64_t StagedStride(int64_t columns) { return RoundUp(columns, kStrip); }

  // Adds blocks until each worker has an equal share. Columns are cut first, because blocks that
  // share columns each pack them.
  void SplitFor(int64_t workers) {
    while (workers > 1) {
      const int64_t blocks = batches_ * parts_ * row_blocks_ * column_blocks_;
      if (blocks % workers == 0 || blocks >= kEnoughBlocksPerWorker * workers) return;
      const bool has_rows = !spec_.fusion.moments && rows_ >= (row_blocks_ + 1) * 2 * kTileRows;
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
           .a = gemm.a.data.floats(),
           .a_rows = a_rows,
           .b = gemm.b.data.floats(),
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
               .row_bias = gemm.column_bias,
               .pairs = gemm.pairs},
              layout_.Get(work, panels_, worker));
      CopyMatrix({block, 1, stride}, gemm.rows, gemm.columns, gemm.c, gemm.c_stride);
    }
    gemm.epilogue->Store({gemm.c, gemm.rows, gemm.columns, gemm.c_stride}, gemm.first_row,
                         gemm.first_column, 0);
  }

  const MatmulSpec& spec_;
  Method method_;
  bool stages_;  // Whether the sums go to `staged_`, since the result is too narrow to hold them.
  bool shares_b_ = false;  // Whether b is first packed into `shared_b_`.
  int64_t rows_, columns_, batches_, work_, row_blocks_, column_blocks_, parts_ = 1;
  ScratchLayout layout_;
  Slot<float> panels_, shared_b_, block_, staged_, sums_;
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
  // A short sum gains nothing from pairs, and may be an outer product that needs all its digits.
  if (spec.mixed.pairs && spec.k < dense::kStrip) return false;
  if (spec.mixed.any() && !spec.mixed.pairs && !spec.mixed.is_narrow_input(1)) {
    // Dot products take only floats, and are worth more than a narrow a or c.
    MatmulSpec plain = spec;
    plain.mixed = {};
    if (dense::ChooseMethod(plain) == dense::Method::kDots) return false;
  }
  return (spec.dtype == DType::kFloat32 && spec.k > 0) ||
         !(fusion.packed || fusion.bias || fusion.has_epilogue() || spec.mixed.any());
}

std::optional<PackSpec> MatmulPacking(const MatmulSpec& spec) {
  if (spec.dtype != DType::kFloat32 || spec.k * spec.n == 0 || dense::PointsOf(spec.batch) != 1 ||
      dense::ChooseMethod(spec) == dense::Method::kDots) {
    return std::nullopt;
  }
  // A product of this many rows hardly notices packing b, and a narrow b is there to save memory.
  if (spec.mixed.is_narrow_input(1) && spec.m >= dense::kLeastSharingRows) return std::nullopt;
  return dense::PackingOf(spec);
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
    std::memset(operands.result.data, 0, outputs * SizeOf(spec.dtype));
    return;
  }
  VisitComputed(spec.dtype, [&]<typename T>(T) {
    if constexpr (std::is_same_v<T, float>) {
      dense::FloatMatmul(spec, operands, dense::Normalized::kA, work);
    } else if constexpr (std::is_same_v<T, double>) {
      dense::PlainMatmul<T>(spec, operands.first.data, operands.second.data, operands.result.data,
                            work.parallel);
    } else if constexpr (!std::is_same_v<T, bool>) {
      dense::PlainMatmul<std::make_unsigned_t<T>>(spec, operands.first.data, operands.second.data,
                                                  operands.result.data, work.parallel);
    }
  });
}

}  // namespace scull::cpu
