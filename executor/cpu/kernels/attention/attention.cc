#include "scull/executor/cpu/kernels/attention/attention.h"

#include <algorithm>

#include "scull/executor/cpu/kernels/attention/score_loops.h"
#include "scull/executor/cpu/kernels/gemm/gemm.h"

namespace scull::cpu {
namespace {

using namespace dense;  // NOLINT(google-build-using-namespace): this file is made of its pieces.

constexpr int64_t kBlockQueries = 11 * kTileRows;
// The softmax of one score, in multiply-adds, and how many times as much the gradient takes in all.
constexpr int64_t kSoftmaxWork = 32, kGradientFactor = 3;

// The blocks of queries and the layout of scratch.
struct Plan {
  Plan(const AttentionSpec& spec, bool gradient)
      : heads(PointsOf(spec.batch)),
        blocks(DivideUp(spec.queries, kBlockQueries)),
        stride(OddLines(spec.keys)),
        work(heads * spec.queries * spec.keys *
             (spec.features + spec.value_features + kSoftmaxWork) *
             (gradient ? kGradientFactor : 1)),
        key_sums(spec.keys * spec.features),
        sums(RoundUp(key_sums + spec.keys * spec.value_features, kStrip)) {
    const int64_t rows = std::min(spec.queries, kBlockQueries);
    const int64_t features = std::max(spec.features, spec.value_features);
    keys_across = layout.PerWorker<float>(PackedFloats(spec.features, spec.keys));
    down = layout.PerWorker<float>(PackedFloats(spec.keys, features));
    weights = layout.PerWorker<float>(rows * stride);
    block = layout.PerWorker<float>(PackedFloats(rows, features));
    if (spec.mixed.pairs) paired = layout.PerWorker<float>(rows * stride);
    if (!gradient) return;
    values_across = layout.PerWorker<float>(PackedFloats(spec.value_features, spec.keys));
    gradients = layout.PerWorker<float>(rows * stride);
    dropped = spec.dropout > 0 ? layout.PerWorker<float>(rows * stride) : weights;
    // A part packs the keys and values again, besides keeping sums of its own.
    parts = std::min(blocks, PartsOfSum(work, heads * sums * (kSumWork + 2 * kPackingWork), heads));
    part_sums =
        parts > 1 ? layout.Shared<float>(heads * parts * sums) : layout.PerWorker<float>(sums);
  }

  int64_t heads, blocks;
  int64_t stride;  // Of a block's rows of scores.
  int64_t work;
  // The gradient cuts each head's blocks into parts. Each has `sums` floats, of which the first
  // `key_sums` are for the keys' gradient and the others for the values'.
  int64_t parts = 1, key_sums, sums;
  ScratchLayout layout;
  // These are packed with the keys along the columns ("across") or along the depth ("down").
  Slot<float> keys_across, values_across, down;
  // These have a row for each query of a block, and a column for each key.
  Slot<float> weights, dropped, gradients, paired;
  // A block's rows of features, on their way into or out of a product.
  Slot<float> block;
  Slot<float> part_sums;
};

// One point of the batch, on one worker.
class Head {
 public:
  Head(const AttentionSpec& spec, const Plan& plan, int64_t index, const Workspace& work,
       int worker)
      : spec_(spec),
        plan_(plan),
        pairs_(spec.mixed.pairs),
        index_(index),
        work_(work),
        worker_(worker) {}

  float* Get(Slot<float> slot) const { return plan_.layout.Get(work_, slot, worker_); }

  template <typename Pointer>
  Pointer Row(Pointer data, const Matrices& matrices, int64_t row = 0) const {
    return data + (BatchOffset(spec_.batch, matrices.batch, index_) + row * matrices.row_stride);
  }
  Matrix Of(Reals data, const Matrices& matrices, int64_t row = 0) const {
    return {Row(data, matrices, row), matrices.row_stride, 1};
  }

  Range Queries(int64_t block) const {
    return Piece(spec_.queries, plan_.blocks, block, kTileRows);
  }
  // The number of keys that any of the queries may see.
  int64_t Keys(Range queries) const {
    return spec_.causal ? std::min(spec_.keys, queries.end + spec_.earlier_keys) : spec_.keys;
  }

  // Each of these packs a matrix with a row for each key.
  void PackAcross(Matrix rows, int64_t features, Slot<float> to) const {
    PackStrips(rows.Transposed(), features, spec_.keys, Get(to), pairs_);
  }
  void PackDown(Matrix rows, int64_t features) const {
    PackStrips(rows, spec_.keys, features, Get(plan_.down), pairs_);
  }

  // to = rows * what `across` holds.
  void Scores(Matrix rows, Range queries, int64_t features, Slot<float> across,
              Slot<float> to) const {
    const int64_t words = WordsFor(features, pairs_);
    const Factors a = AsFactors({rows.data, queries.size(), features, rows.row_stride}, {}, pairs_,
                                Get(plan_.block));
    Multiply({.rows = queries.size(),
              .columns = RoundUp(Keys(queries), kStrip),
              .depth = words,
              .a = a.data,
              .a_row = a.stride,
              .b = Get(across),
              .b_strip = words * kStrip,
              .c = Get(to),
              .c_row = plan_.stride,
              .pairs = pairs_});
  }

  // Fills `weights`. The rows' log-sum-exps are either `given` or `found`.
  void Weights(Reals query, const float* mask, Range queries, const float* given,
               float* found) const {
    Scores(Of(query, spec_.query, queries.begin), queries, spec_.features, plan_.keys_across,
           plan_.weights);
    const float* masks = mask ? Row(mask, spec_.mask) : nullptr;
    for (int64_t row = queries.begin; row < queries.end; ++row) {
      float* scores = Get(plan_.weights) + (row - queries.begin) * plan_.stride;
      const int64_t at = index_ * spec_.queries + row, seen = Keys({row, row + 1});
      const float log_sum = ScoresToWeights(scores, seen, spec_.scale,
                                            masks ? masks + row * spec_.mask.row_stride : nullptr,
                                            given ? given + at : nullptr);
      std::fill(scores + seen, scores + Keys(queries), 0.0F);
      if (found) found[at] = log_sum;
    }
  }

  // Applies any dropout to `weights`, and puts the result in `to`.
  void Drop(Range queries, const int64_t* random_key, const int64_t* row_offset,
            Slot<float> to) const {
    for (int64_t i = 0; spec_.dropout > 0 && i < queries.size(); ++i) {
      // The op's own arithmetic wraps around, as this does.
      const uint64_t first = static_cast<uint64_t>(*row_offset) * spec_.scores_per_row +
                             (index_ * spec_.queries + queries.begin + i) * spec_.keys;
      DropWeights(Get(plan_.weights) + i * plan_.stride, Keys(queries), spec_.dropout,
                  spec_.kept_scale, *random_key, static_cast<int64_t>(first),
                  Get(to) + i * plan_.stride);
    }
  }

  // The queries' rows of `to` = factors * what `down` holds.
  void Mix(Slot<float> factors, Range queries, int64_t features, MutableReals to,
           const Matrices& layout) const {
    const Factors a = AsFactors({Get(factors), queries.size(), Keys(queries), plan_.stride}, {},
                                pairs_, Get(plan_.paired));
    const MutableReals rows = Row(to, layout, queries.begin);
    Multiply({.rows = queries.size(),
              .columns = features,
              .depth = WordsFor(Keys(queries), pairs_),
              .a = a.data,
              .a_row = a.stride,
              .b = Get(plan_.down),
              .b_strip = WordsFor(spec_.keys, pairs_) * kStrip,
              .c = to.narrow ? Get(plan_.block) : rows.floats(),
              .c_row = to.narrow ? features : layout.row_stride,
              .pairs = pairs_,
              .narrow_c = to.narrow && pairs_ ? rows.halves() : nullptr,
              .narrow_row = layout.row_stride});
    if (to.narrow && !pairs_)
      CopyRows({Get(plan_.block), queries.size(), features, features}, {}, rows, layout.row_stride);
  }

  // Adds transposed factors * rows to `sums`, which have a row for each key. The first block of a
  // part sets them instead.
  void Spread(Slot<float> factors, Range queries, Matrix rows, int64_t features, float* sums,
              bool is_first) const {
    const int64_t words = WordsFor(queries.size(), pairs_), keys = Keys(queries);
    if (is_first) std::fill(sums + keys * features, sums + spec_.keys * features, 0.0F);
    PackStrips(rows, queries.size(), features, Get(plan_.block), pairs_);
    if (pairs_) {
      PairRows({Get(factors), words, keys, 2 * plan_.stride}, Get(factors) + plan_.stride,
               queries.size() / 2, {}, {Get(plan_.paired), plan_.stride});
    }
    Multiply({.rows = keys,
              .columns = features,
              .depth = words,
              .a = Get(pairs_ ? plan_.paired : factors),
              .a_row = 1,
              .a_step = plan_.stride,
              .b = Get(plan_.block),
              .b_strip = words * kStrip,
              .c = sums,
              .c_row = features,
              .accumulate = !is_first,
              .pairs = pairs_});
  }

  // Writes the head's gradients of the keys and values from their finished sums.
  void StoreSums(const float* sums, MutableReals dkey, MutableReals dvalue) const {
    CopyRows({sums, spec_.keys, spec_.features, spec_.features}, {}, Row(dkey, spec_.dkey),
             spec_.dkey.row_stride);
    CopyRows({sums + plan_.key_sums, spec_.keys, spec_.value_features, spec_.value_features}, {},
             Row(dvalue, spec_.dvalue), spec_.dvalue.row_stride);
  }

 private:
  const AttentionSpec& spec_;
  const Plan& plan_;
  bool pairs_;
  int64_t index_;
  const Workspace& work_;
  int worker_;
};

}  // namespace

size_t AttentionScratchBytes(const AttentionSpec& spec, int workers) {
  return Plan(spec, false).layout.Bytes(workers);
}

size_t AttentionGradScratchBytes(const AttentionSpec& spec, int workers) {
  return Plan(spec, true).layout.Bytes(workers);
}

void Attention(const AttentionSpec& spec, Reals query, Reals key, Reals value, const float* mask,
               const int64_t* random_key, const int64_t* row_offset, MutableReals y,
               float* log_sums, const Workspace& work) {
  const Plan plan(spec, false);
  // With fewer heads than workers, several workers share the blocks of a head.
  const int64_t shares = std::min(plan.blocks, DivideUp(work.parallel.workers, plan.heads));
  ForItems(work.parallel, plan.heads * shares, plan.work, [&](int64_t item, int worker) {
    const Head head(spec, plan, item / shares, work, worker);
    head.PackAcross(head.Of(key, spec.key), spec.features, plan.keys_across);
    head.PackDown(head.Of(value, spec.value), spec.value_features);
    for (int64_t block = item % shares; block < plan.blocks; block += shares) {
      const Range queries = head.Queries(block);
      head.Weights(query, mask, queries, nullptr, log_sums);
      head.Drop(queries, random_key, row_offset, plan.weights);
      head.Mix(plan.weights, queries, spec.value_features, y, spec.y);
    }
  });
}

void AttentionGrad(const AttentionSpec& spec, Reals query, Reals key, Reals value,
                   const float* log_sums, const float* row_sums, Reals dy, const float* mask,
                   const int64_t* random_key, const int64_t* row_offset, MutableReals dquery,
                   MutableReals dkey, MutableReals dvalue, const Workspace& work) {
  const Plan plan(spec, true);
  ForItems(work.parallel, plan.heads * plan.parts, plan.work, [&](int64_t item, int worker) {
    const int64_t index = item / plan.parts, part = item % plan.parts;
    const Head head(spec, plan, index, work, worker);
    float* sums = head.Get(plan.part_sums) + (plan.parts > 1 ? item * plan.sums : 0);
    head.PackDown(head.Of(key, spec.key), spec.features);
    head.PackAcross(head.Of(key, spec.key), spec.features, plan.keys_across);
    head.PackAcross(head.Of(value, spec.value), spec.value_features, plan.values_across);
    // The parts take the blocks in turns, since under a causal mask the later ones are longer.
    for (int64_t block = part; block < plan.blocks; block += plan.parts) {
      const Range queries = head.Queries(block);
      const Matrix gradient = head.Of(dy, spec.y, queries.begin);
      head.Weights(query, mask, queries, log_sums, nullptr);
      head.Drop(queries, random_key, row_offset, plan.dropped);
      head.Spread(plan.dropped, queries, gradient, spec.value_features, sums + plan.key_sums,
                  block == part);
      head.Scores(gradient, queries, spec.value_features, plan.values_across, plan.gradients);
      for (int64_t i = 0, at = 0; i < queries.size(); ++i, at += plan.stride) {
        ToScoreGradients(head.Get(plan.weights) + at, head.Get(plan.dropped) + at,
                         head.Keys(queries), row_sums[index * spec.queries + queries.begin + i],
                         spec.scale, head.Get(plan.gradients) + at);
      }
      head.Mix(plan.gradients, queries, spec.features, dquery, spec.dquery);
      head.Spread(plan.gradients, queries, head.Of(query, spec.query, queries.begin), spec.features,
                  sums, block == part);
    }
    if (plan.parts == 1) head.StoreSums(sums, dkey, dvalue);
  });
  if (plan.parts == 1) return;
  const int64_t sum_work = plan.heads * plan.parts * plan.sums * kSumWork;
  ForItems(work.parallel, plan.heads, sum_work, [&](int64_t index, int worker) {
    const Head head(spec, plan, index, work, worker);
    float* sums = head.Get(plan.part_sums) + index * plan.parts * plan.sums;
    SumParts(sums, spec.keys * (spec.features + spec.value_features), plan.parts, plan.sums);
    head.StoreSums(sums, dkey, dvalue);
  });
}

}  // namespace scull::cpu
