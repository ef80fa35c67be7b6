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

int64_t PassesOf(int64_t depth, int64_t most) {
  return std::max<int64_t>(DivideUp(depth, most), 1);
}

// Rows that lie a multiple of 512 bytes apart crowd into a few sets of the cache.
bool Crowds(int64_t stride) { return stride % 128 == 0; }

// Whether the tiles can read a b of words where it lies, and lose less by it than a copy costs.
bool ReadsInPlace(const Gemm& gemm, Matrix b, int64_t depth) {
  if (b.column_stride != 1 || gemm.columns % kStrip != 0 || gemm.b_input.mean != nullptr)
    return false;
  const bool aligned =
      reinterpret_cast<uintptr_t>(b.data.data) % 64 == 0 && b.row_stride % kStrip == 0;
  return gemm.rows <= kGroupUnit ||
         (aligned && !Crowds(b.row_stride) && std::abs(b.row_stride) * depth <= kMostSpanInPlace);
}

// The memory of a block of `m`, or none if neither of its strides is 1.
Lookahead Over(Matrix m, int64_t rows, int64_t columns, Lookahead* then = nullptr) {
  if (m.column_stride != 1) {
    m = m.Transposed();
    std::swap(rows, columns);
  }
  return {m.data.floats(), WordsFor(columns, m.data.narrow), m.column_stride == 1 ? rows : 0,
          m.data.narrow ? m.row_stride / 2 : m.row_stride, then};
}

// Whether an a that is not row-major is copied into strips.
bool PacksA(const Gemm& gemm) {
  const int64_t stride = gemm.a.column_stride;
  if (gemm.a_rows != nullptr || stride == 1) return false;
  return gemm.pairs || gemm.a.data.narrow ||
         (gemm.columns > kStrip && (Crowds(stride) || std::abs(stride) > kMostUnpackedStride));
}

class Passes {
 public:
  Passes(const Gemm& gemm, float* scratch)
      : gemm_(gemm),
        makes_pairs_(gemm.pairs && gemm.a_rows == nullptr),
        packs_a_(PacksA(gemm)),
        words_(WordsFor(gemm.depth, makes_pairs_)),
        // If both a and b must be packed, the cache has room for less of each.
        count_(PassesOf(words_, MaxDepth(makes_pairs_) / (packs_a_ && !gemm.packed.data ? 2 : 1))),
        b_panel_(scratch),
        a_panel_(scratch + PackedFloats(std::min(words_, MaxDepth(makes_pairs_)), gemm.columns)) {}

  void Run() const {
    for (int64_t pass = 0; pass < count_; ++pass) {
      const Range words = Piece(words_, count_, pass, kStrip);
      Product product{.columns = gemm_.columns,
                      .depth = words.size(),
                      .c_row = gemm_.c_stride,
                      .column_bias = pass == 0 ? gemm_.column_bias : nullptr,
                      .accumulate = gemm_.accumulate || pass > 0,
                      .pairs = gemm_.pairs};
      ReadB(words, product);
      if (gemm_.a_depth) product.a_depth = gemm_.a_depth + words.begin;
      RunGroups(product, words,
                pass + 1 < count_ ? Piece(words_, count_, pass + 1, kStrip) : Range{0, 0});
    }
  }

 private:
  // The part of the depth that these words hold.
  Range DepthOf(Range words) const {
    return makes_pairs_ ? Range{2 * words.begin, std::min(2 * words.end, gemm_.depth)} : words;
  }

  const float* PackedAt(Range words) const {
    const PackedMatrix& packed = gemm_.packed;
    return packed.data + PackedFloats(words.begin, packed.columns) +
           packed.first_column * words.size();
  }

  // Points the product at this pass's part of b, which is packed first if need be.
  void ReadB(Range words, Product& product) const {
    product.b_strip = words.size() * kStrip;
    if (gemm_.packed.data) {
      product.b = PackedAt(words);
      return;
    }
    const Range depth = DepthOf(words);
    const Matrix b = gemm_.b.From(depth.begin, 0);
    if (!makes_pairs_ && !b.data.narrow && ReadsInPlace(gemm_, b, depth.size())) {
      product.b = b.data.floats();
      product.b_step = b.row_stride;
      product.b_strip = kStrip;
      return;
    }
    product.b = b_panel_;
    PackStrips(b, depth.size(), gemm_.columns, b_panel_, makes_pairs_, gemm_.b_input);
  }

  // Points the product at some rows of this pass's part of a. `packed_rows` are where each row
  // starts if a is packed.
  void ReadA(Range rows, Range depth, const int64_t* packed_rows, Product& product) const {
    if (gemm_.a_rows || packs_a_) {
      product.a = packs_a_ ? a_panel_ : gemm_.a.data.floats();
      product.a_rows = (packs_a_ ? packed_rows : gemm_.a_rows) + rows.begin;
      product.a_step = kStrip;
      return;
    }
    const Matrix a = gemm_.a.From(rows.begin, depth.begin);
    const Factors factors = a.column_stride == 1
                                ? AsFactors({a.data, rows.size(), depth.size(), a.row_stride},
                                            gemm_.a_input.From(depth.begin), makes_pairs_, a_panel_)
                                : Factors{a.data.floats(), a.row_stride};
    product.a = factors.data;
    product.a_row = factors.stride;
    product.a_step = a.column_stride;
  }

  // `next_words` are those of the pass after this one, whose operands are asked for meanwhile.
  void RunGroups(Product product, Range words, Range next_words) const {
    const Range depth = DepthOf(words), next = DepthOf(next_words);
    const bool row_major = !gemm_.a_rows && gemm_.a.column_stride == 1;
    const bool finishes = gemm_.epilogue != nullptr && words.end == words_;
    const bool rounds =
        finishes && gemm_.stages && gemm_.pairs && gemm_.epilogue->allows_rounding();
    product.relu = finishes && (rounds || !gemm_.stages) && gemm_.epilogue->is_only_relu();
    const int64_t most_rows =
        packs_a_ ? 4 * kGroupUnit
                 : std::clamp(kGroupFloats / words.size() / kGroupUnit * kGroupUnit, kGroupUnit,
                              kMostGroupRows);
    // A short last group would leave its tiles half empty, so it joins the one before.
    const int64_t groups =
        std::max<int64_t>((gemm_.rows + most_rows - kGroupUnit / 2) / most_rows, 1);
    int64_t packed_rows[kMostPackedRows];
    if (packs_a_) {
      PackStrips(gemm_.a.From(0, depth.begin).Transposed(), depth.size(), gemm_.rows, a_panel_,
                 makes_pairs_);
      for (int64_t i = 0; i < gemm_.rows; ++i)
        packed_rows[i] = i / kStrip * kStrip * words.size() + i % kStrip;
    }
    Lookahead next_a = row_major || gemm_.a_rows || next.size() == 0
                           ? Lookahead()
                           : Over(gemm_.a.From(0, next.begin), gemm_.rows, next.size());
    Lookahead next_pass =
        gemm_.packed.data ? Lookahead(PackedAt(next_words),
                                      PackedFloats(next_words.size(), gemm_.columns), 1, 0, &next_a)
                          : Over(gemm_.b.From(next.begin, 0), next.size(), gemm_.columns, &next_a);
    const int64_t asking_groups = std::min<int64_t>(groups, kMostAskingGroups),
                  pass_lines = DivideUp(next_pass.lines(), asking_groups);
    for (int64_t group = 0; group < groups; ++group) {
      const Range rows{group * most_rows,
                       group + 1 == groups ? gemm_.rows : (group + 1) * most_rows};
      const bool asks = group + asking_groups >= groups;
      const int64_t first_row = gemm_.first_row + rows.begin;
      // This group's addend is needed first, then the next group's rows, and then the next pass.
      Lookahead* const last = asks ? &next_pass : nullptr;
      const int64_t next_count = row_major ? std::min(most_rows, gemm_.rows - rows.end) : 0;
      Lookahead next_rows =
          next_count > 0 ? Over(gemm_.a.From(rows.end, depth.begin), next_count, depth.size(), last)
                         : Lookahead(nullptr, 0, 0, 0, last);
      const Reals addend =
          finishes ? gemm_.epilogue->AddendAt(first_row, gemm_.first_column) : Reals();
      Lookahead ahead = addend ? Over({addend, gemm_.epilogue->channels(), 1}, rows.size(),
                                      gemm_.columns, &next_rows)
                               : next_rows;
      product.ahead_lines = ahead.lines() + (asks ? pass_lines - next_pass.lines() : 0);
      if (rounds) {
        product.narrow_c = gemm_.epilogue->ResultAt(first_row, gemm_.first_column).halves();
        product.narrow_row = gemm_.epilogue->channels();
      }
      ReadA(rows, depth, packed_rows, product);
      product.rows = rows.size();
      // With one pass, each staged group is done with before the next, which can use its memory.
      product.c = gemm_.stages && count_ == 1 ? gemm_.c : gemm_.c + rows.begin * gemm_.c_stride;
      product.c_rows = gemm_.c_rows ? gemm_.c_rows + rows.begin : nullptr;
      product.row_bias = gemm_.row_bias && depth.begin == 0 ? gemm_.row_bias + rows.begin : nullptr;
      product.ahead = product.ahead_lines > 0 ? &ahead : nullptr;
      Multiply(product);
      if (!finishes || product.relu) continue;
      const Rows sums = rounds
                            ? Rows{product.narrow_c, rows.size(), gemm_.columns, product.narrow_row}
                            : Rows{product.c, rows.size(), gemm_.columns, gemm_.c_stride};
      gemm_.epilogue->Store(sums, first_row, gemm_.first_column, gemm_.part);
    }
  }

  const Gemm& gemm_;
  const bool makes_pairs_, packs_a_;
  const int64_t words_, count_;
  float *b_panel_, *a_panel_;
};

// Packs some words of a filter's depth for a few of its outputs. Word c * taps + t is tap t of the
// channels 2 c and 2 c + 1.
void PackChannelPairs(const PackSpec& spec, Reals filter, Range words, int64_t columns, float* to) {
  constexpr int64_t kRowWords = kMaxDepth + 2 * kMostPairedTaps + kStrip;
  alignas(64) float rows[kStrip * kRowWords];
  const int64_t taps = spec.taps;
  const Range pairs{words.begin / taps, DivideUp(words.end, taps)};
  const int64_t whole_pairs = std::min(pairs.end, spec.depth / 2) - pairs.begin;
  for (int64_t first = 0; first < columns; first += kStrip) {
    const int64_t width = std::min(kStrip, columns - first);
    for (int64_t i = 0; i < width; ++i) {
      const Reals even = filter + ((first + i) * spec.column_stride + 2 * pairs.begin * taps);
      PairRows({even, pairs.size(), taps, 2 * taps}, even + taps, whole_pairs, {},
               {rows + i * kRowWords, taps});
    }
    PackStrips({rows + words.begin % taps, 1, kRowWords}, words.size(), width,
               to + first * words.size());
  }
}

}  // namespace

void PackMatrix(const PackSpec& spec, Reals b, float* to, const Parallel& parallel) {
  const bool pairs = spec.mixed.pairs;
  const int64_t all_words = WordsFor(spec.depth, pairs) * std::max<int64_t>(spec.taps, 1);
  const int64_t passes = PassesOf(all_words, MaxDepth(pairs && spec.taps == 0)),
                panels = DivideUp(spec.columns, kPanel);
  const auto pack = [&](int64_t item, int) {
    const int64_t group = item / panels / passes, column = item % panels * kPanel;
    const int64_t columns = std::min(kPanel, spec.columns - column);
    const Range words = Piece(all_words, passes, item / panels % passes, kStrip);
    const Matrix panel =
        Matrix{b + group * spec.group_stride, spec.depth_stride, spec.column_stride}.From(0,
                                                                                          column);
    float* strips =
        to + PackedFloats(group * all_words + words.begin, spec.columns) + column * words.size();
    if (spec.taps != 0) return PackChannelPairs(spec, panel.data, words, columns, strips);
    const Range depth = pairs ? Range{2 * words.begin, std::min(2 * words.end, spec.depth)} : words;
    PackStrips(panel.From(depth.begin, 0), depth.size(), columns, strips, pairs);
  };
  ForItems(parallel, spec.groups * passes * panels, spec.floats * kPackingWork, pack);
}

int64_t StagedRows(int64_t rows, int64_t depth_words) {
  return depth_words > kMaxDepth / 2 ? rows : std::min(rows, kMostGroupRows + kGroupUnit);
}

int64_t GemmScratchFloats(int64_t columns, int64_t depth, bool pairs) {
  const int64_t pass = RoundUp(std::min(depth, MaxDepth(pairs)), kStrip);
  return PackedFloats(pass, std::min(columns, kBlockColumns)) + PackedFloats(pass, kMostPackedRows);
}

void RunGemm(const Gemm& gemm, float* scratch) { Passes(gemm, scratch).Run(); }

}  // namespace scull::cpu::dense
