#include "scull/executor/cpu/kernels/gemm/gemm.h"

#include <algorithm>
#include <cstdlib>

namespace scull::cpu::dense {
namespace {

// A group of a's rows has about this many floats, and a whole number of tiles on every target.
constexpr int64_t kGroupFloats = 3072, kGroupUnit = 12, kMostGroupRows = 8 * kGroupUnit;

// A pass's part of b is read in place only if it spans at most this many floats.
constexpr int64_t kMostSpanInPlace = 1 << 14;
// A column-major a is packed if its columns lie further apart than this.
constexpr int64_t kMostUnpackedStride = 128;
// Only the last groups prefetch for the next pass, since what comes too early evicts data that is
// still in use, and is evicted itself.
constexpr int64_t kMostAskingGroups = 16;

int64_t PassesOf(int64_t depth, int64_t most = kMaxDepth) {
  return std::max<int64_t>(DivideUp(depth, most), 1);
}

// Rows that lie a multiple of 512 bytes apart crowd into a few sets of the cache.
bool Crowds(int64_t stride) { return stride % 128 == 0; }

// Whether the tiles can read b where it lies, and lose less by it than a copy costs.
bool ReadsInPlace(const Gemm& gemm, Matrix b, int64_t depth) {
  if (b.column_stride != 1 || gemm.columns % kStrip != 0 || gemm.b_input.mean != nullptr)
    return false;
  const bool aligned = reinterpret_cast<uintptr_t>(b.data) % 64 == 0 && b.row_stride % kStrip == 0;
  return gemm.rows <= kGroupUnit ||
         (aligned && !Crowds(b.row_stride) && std::abs(b.row_stride) * depth <= kMostSpanInPlace);
}

// The memory of a block of `m`, or none if neither of its strides is 1.
Lookahead Over(Matrix m, int64_t rows, int64_t columns, Lookahead* then = nullptr) {
  if (m.column_stride == 1) return {m.data, columns, rows, m.row_stride, then};
  return {m.data, rows, m.row_stride == 1 ? columns : 0, m.column_stride, then};
}

class Passes {
 public:
  Passes(const Gemm& gemm, float* scratch)
      : gemm_(gemm),
        packs_a_(
            !gemm.a_rows && gemm.a.column_stride != 1 && gemm.columns > kStrip &&
            (Crowds(gemm.a.column_stride) || std::abs(gemm.a.column_stride) > kMostUnpackedStride)),
        // If both a and b must be packed, the cache has room for less of each.
        count_(PassesOf(gemm.depth, packs_a_ && !gemm.packed.data ? kMaxDepth / 2 : kMaxDepth)),
        b_panel_(scratch),
        a_panel_(scratch + PackedFloats(std::min(gemm.depth, kMaxDepth), gemm.columns)) {}

  void Run() const {
    for (int64_t pass = 0; pass < count_; ++pass) {
      const Range depth = Piece(gemm_.depth, count_, pass, kStrip);
      Product product{.columns = gemm_.columns,
                      .depth = depth.size(),
                      .c_row = gemm_.c_stride,
                      .column_bias = pass == 0 ? gemm_.column_bias : nullptr,
                      .accumulate = gemm_.accumulate || pass > 0};
      ReadB(depth, product);
      if (gemm_.a_depth) product.a_depth = gemm_.a_depth + depth.begin;
      RunGroups(product, depth,
                pass + 1 < count_ ? Piece(gemm_.depth, count_, pass + 1, kStrip) : Range{0, 0});
    }
  }

 private:
  const float* PackedAt(Range depth) const {
    const PackedMatrix& packed = gemm_.packed;
    return packed.data + PackedFloats(depth.begin, packed.columns) +
           packed.first_column * depth.size();
  }

  // Points the product at this pass's part of b, which is packed first if need be.
  void ReadB(Range depth, Product& product) const {
    product.b_strip = depth.size() * kStrip;
    if (gemm_.packed.data) {
      product.b = PackedAt(depth);
      return;
    }
    const Matrix b = gemm_.b.From(depth.begin, 0);
    if (ReadsInPlace(gemm_, b, depth.size())) {
      product.b = b.data;
      product.b_step = b.row_stride;
      product.b_strip = kStrip;
      return;
    }
    product.b = b_panel_;
    PackStrips(b, depth.size(), gemm_.columns, b_panel_);
    for (int64_t column = 0; gemm_.b_input.mean != nullptr && column < gemm_.columns;
         column += kStrip) {
      float* strip = b_panel_ + column * depth.size();
      CopyRows({strip, depth.size(), std::min(kStrip, gemm_.columns - column), kStrip},
               gemm_.b_input.From(column), strip, kStrip);
    }
  }

  // `next` is the depth of the pass after this one, whose operands are asked for meanwhile.
  void RunGroups(Product product, Range depth, Range next) const {
    const Matrix a = gemm_.a.From(0, gemm_.a_rows ? 0 : depth.begin);
    const bool row_major = !gemm_.a_rows && a.column_stride == 1;
    const bool finishes = gemm_.epilogue != nullptr && depth.end == gemm_.depth;
    product.relu = finishes && gemm_.epilogue->is_only_relu();
    const int64_t most_rows =
        packs_a_ ? 4 * kGroupUnit
                 : std::clamp(kGroupFloats / depth.size() / kGroupUnit * kGroupUnit, kGroupUnit,
                              kMostGroupRows);
    // A short last group would leave its tiles half empty, so it joins the one before.
    const int64_t groups =
        std::max<int64_t>((gemm_.rows + most_rows - kGroupUnit / 2) / most_rows, 1);
    int64_t packed_rows[kMostPackedRows];
    if (packs_a_) {
      PackStrips(a.Transposed(), depth.size(), gemm_.rows, a_panel_);
      for (int64_t i = 0; i < gemm_.rows; ++i)
        packed_rows[i] = i / kStrip * kStrip * depth.size() + i % kStrip;
    }
    Lookahead next_a = row_major || gemm_.a_rows || next.size() == 0
                           ? Lookahead()
                           : Over(gemm_.a.From(0, next.begin), gemm_.rows, next.size());
    Lookahead next_pass =
        gemm_.packed.data
            ? Lookahead(PackedAt(next), PackedFloats(next.size(), gemm_.columns), 1, 0, &next_a)
            : Over(gemm_.b.From(next.begin, 0), next.size(), gemm_.columns, &next_a);
    const int64_t asking_groups = std::min<int64_t>(groups, kMostAskingGroups),
                  pass_lines = DivideUp(next_pass.lines(), asking_groups);

    for (int64_t group = 0; group < groups; ++group) {
      const Range rows{group * most_rows,
                       group + 1 == groups ? gemm_.rows : (group + 1) * most_rows};
      const bool asks = group + asking_groups >= groups;
      Lookahead ahead(nullptr, 0, 0, 0, asks ? &next_pass : nullptr);
      product.ahead_lines = asks ? pass_lines : 0;
      product.a_step = packs_a_ ? kStrip : a.column_stride;
      if (gemm_.a_rows || packs_a_) {
        product.a = packs_a_ ? a_panel_ : a.data;
        product.a_rows = (packs_a_ ? packed_rows : gemm_.a_rows) + rows.begin;
      } else {
        product.a = a.From(rows.begin, 0).data;
        product.a_row = a.row_stride;
      }
      if (row_major && group + 1 < groups) {
        const int64_t count = std::min(most_rows, gemm_.rows - rows.end);
        ahead = Over(a.From(rows.end, 0), count, depth.size(), asks ? &next_pass : nullptr);
        product.ahead_lines += count * DivideUp(depth.size(), kStrip);
      }
      if (gemm_.a_input.mean != nullptr) {
        CopyRows({product.a, rows.size(), depth.size(), a.row_stride},
                 gemm_.a_input.From(depth.begin), a_panel_, RoundUp(depth.size(), kStrip));
        product.a = a_panel_;
        product.a_row = RoundUp(depth.size(), kStrip);
      }
      product.rows = rows.size();
      product.c = gemm_.c + rows.begin * gemm_.c_stride;
      product.c_rows = gemm_.c_rows ? gemm_.c_rows + rows.begin : nullptr;
      product.row_bias = gemm_.row_bias && depth.begin == 0 ? gemm_.row_bias + rows.begin : nullptr;
      product.ahead = product.ahead_lines > 0 ? &ahead : nullptr;
      Multiply(product);
      if (!finishes || product.relu) continue;
      gemm_.epilogue->Apply({gemm_.first_row + rows.begin, gemm_.first_row + rows.end},
                            {gemm_.first_column, gemm_.first_column + gemm_.columns}, gemm_.part);
    }
  }

  const Gemm& gemm_;
  const bool packs_a_;
  const int64_t count_;
  float *b_panel_, *a_panel_;
};

}  // namespace

void PackMatrix(const PackSpec& spec, const float* b, float* to, const Parallel& parallel) {
  const int64_t passes = PassesOf(spec.depth), panels = DivideUp(spec.columns, kPanel);
  ForItems(
      parallel, spec.groups * passes * panels, spec.floats * kPackingWork, [&](int64_t item, int) {
        const int64_t group = item / panels / passes, column = item % panels * kPanel;
        const Range depth = Piece(spec.depth, passes, item / panels % passes, kStrip);
        const Matrix matrix{b + group * spec.group_stride, spec.depth_stride, spec.column_stride};
        PackStrips(matrix.From(depth.begin, column), depth.size(),
                   std::min(kPanel, spec.columns - column),
                   to + PackedFloats(group * spec.depth + depth.begin, spec.columns) +
                       column * depth.size());
      });
}

int64_t GemmScratchFloats(int64_t columns, int64_t depth) {
  const int64_t pass = RoundUp(std::min(depth, kMaxDepth), kStrip);
  return PackedFloats(pass, std::min(columns, kBlockColumns)) + PackedFloats(pass, kMostPackedRows);
}

void RunGemm(const Gemm& gemm, float* scratch) { Passes(gemm, scratch).Run(); }

}  // namespace scull::cpu::dense
