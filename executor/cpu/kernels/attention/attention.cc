#include "scull/executor/cpu/kernels/attention/attention.h"

#include <algorithm>

#include "scull/executor/cpu/kernels/gemm/gemm.h"
#include "scull/executor/cpu/kernels/rows/row_kernels.h"

namespace scull::cpu {
namespace {

using namespace dense;  // NOLINT(google-build-using-namespace): this file is made of its pieces.

constexpr int64_t kBlockQueries = 11 * kTileRows;
// The softmax of one score, in multiply-adds, and how many times as much the gradient takes in all.
constexpr int64_t kSoftmaxWork = 32, kGradientFactor = 3;

// The blocks of queries and the layout of scratch. `stride` is that of a block's rows of scores.
struct Plan {
  Plan(const AttentionSpec& spec, bool gradient)
      : blocks(DivideUp(spec.queries, kBlockQueries)),
        stride(OddLines(spec.keys)),
        work(PointsOf(spec.batch) * spec.queries * spec.keys *
             (spec.features + spec.value_features + kSoftmaxWork) *
             (gradient ? kGradientFactor : 1)) {
    const int64_t rows = std::min(spec.queries, kBlockQueries);
    keys_across = layout.PerWorker<float>(PackedFloats(spec.features, spec.keys));
    weights = layout.PerWorker<float>(rows * stride);
    down = layout.PerWorker<float>(
        PackedFloats(spec.keys, gradient ? spec.features : spec.value_features));
    if (!gradient) return;
    values_across = layout.PerWorker<float>(PackedFloats(spec.value_features, spec.keys));
    gradients = layout.PerWorker<float>(rows * stride);
    block =
        layout.PerWorker<float>(PackedFloats(rows, std::max(spec.features, spec.value_features)));
  }

  int64_t blocks, stride, work;
  ScratchLayout layout;
  // These are packed with the keys along the columns ("across") or along the depth ("down").
  Slot<float> keys_across, values_across, down;
  Slot<float> weights, gradients, block;
};

// One point of the batch, on one worker.
class Head {
 public:
  Head(const AttentionSpec& spec, const Plan& plan, int64_t index, const Workspace& work,
       int worker)
      : spec_(spec), plan_(plan), index_(index), work_(work), worker_(worker) {}

  float* Get(Slot<float> slot) const { return plan_.layout.Get(work_, slot, worker_); }

  template <typename T>
  T* Row(T* data, const Matrices& matrices, int64_t row = 0) const {
    return data + BatchOffset(spec_.batch, matrices.batch, index_) + row * matrices.row_stride;
  }

  Matrix Of(const float* data, const Matrices& matrices, int64_t row = 0) const {
    return {Row(data, matrices, row), matrices.row_stride, 1};
  }

  Range Queries(int64_t block) const {
    return Piece(spec_.queries, plan_.blocks, block, kTileRows);
  }
  // The number of keys that any of the queries may see.
  int64_t Keys(Range queries) const {
    return spec_.causal ? std::min(spec_.keys, queries.end) : spec_.keys;
  }

  // to = rows * what `across` holds.
  void Scores(Matrix rows, Range queries, int64_t features, Slot<float> across,
              Slot<float> to) const {
    Multiply({.rows = queries.size(),
              .columns = RoundUp(Keys(queries), kStrip),
              .depth = features,
              .a = rows.data,
              .a_row = rows.row_stride,
              .b = Get(across),
              .b_strip = features * kStrip,
              .c = Get(to),
              .c_row = plan_.stride});
  }

  // Fills `weights`. The rows' log-sum-exps are either `given` or `found`.
  void Weights(const float* query, const float* mask, Range queries, const float* given,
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

  // The queries' rows of `to` = factors * what `down` holds.
  void Mix(Slot<float> factors, Range queries, int64_t features, float* to,
           const Matrices& layout) const {
    Multiply({.rows = queries.size(),
              .columns = features,
              .depth = Keys(queries),
              .a = Get(factors),
              .a_row = plan_.stride,
              .b = Get(plan_.down),
              .b_strip = spec_.keys * kStrip,
              .c = Row(to, layout, queries.begin),
              .c_row = layout.row_stride});
  }

  // The keys' rows of `to` += transposed factors * rows.
  void Spread(Slot<float> factors, Range queries, Matrix rows, int64_t features, float* to,
              const Matrices& layout) const {
    // The first block clears the rows that it does not write, since later blocks add to them.
    for (int64_t key = Keys(queries); queries.begin == 0 && key < spec_.keys; ++key)
      std::fill_n(Row(to, layout, key), features, 0.0F);
    PackStrips(rows, queries.size(), features, Get(plan_.block));
    Multiply({.rows = Keys(queries),
              .columns = features,
              .depth = queries.size(),
              .a = Get(factors),
              .a_row = 1,
              .a_step = plan_.stride,
              .b = Get(plan_.block),
              .b_strip = queries.size() * kStrip,
              .c = Row(to, layout),
              .c_row = layout.row_stride,
              .accumulate = queries.begin > 0});
  }

 private:
  const AttentionSpec& spec_;
  const Plan& plan_;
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

void Attention(const AttentionSpec& spec, const float* query, const float* key, const float* value,
               const float* mask, float* y, float* log_sums, const Workspace& work) {
  const Plan plan(spec, false);
  // With fewer heads than workers, several workers share the blocks of a head.
  const int64_t heads = PointsOf(spec.batch),
                shares = std::min(plan.blocks, DivideUp(work.parallel.workers, heads));
  ForItems(work.parallel, heads * shares, plan.work, [&](int64_t item, int worker) {
    const Head head(spec, plan, item / shares, work, worker);
    PackStrips(head.Of(key, spec.key).Transposed(), spec.features, spec.keys,
               head.Get(plan.keys_across));
    PackStrips(head.Of(value, spec.value), spec.keys, spec.value_features, head.Get(plan.down));
    for (int64_t block = item % shares; block < plan.blocks; block += shares) {
      head.Weights(query, mask, head.Queries(block), nullptr, log_sums);
      head.Mix(plan.weights, head.Queries(block), spec.value_features, y, spec.y);
    }
  });
}

void AttentionGrad(const AttentionSpec& spec, const float* query, const float* key,
                   const float* value, const float* log_sums, const float* row_sums,
                   const float* dy, const float* mask, float* dquery, float* dkey, float* dvalue,
                   const Workspace& work) {
  const Plan plan(spec, true);
  ForItems(work.parallel, PointsOf(spec.batch), plan.work, [&](int64_t index, int worker) {
    const Head head(spec, plan, index, work, worker);
    PackStrips(head.Of(key, spec.key), spec.keys, spec.features, head.Get(plan.down));
    PackStrips(head.Of(key, spec.key).Transposed(), spec.features, spec.keys,
               head.Get(plan.keys_across));
    PackStrips(head.Of(value, spec.value).Transposed(), spec.value_features, spec.keys,
               head.Get(plan.values_across));
    for (int64_t block = 0; block < plan.blocks; ++block) {
      const Range queries = head.Queries(block);
      const Matrix gradient = head.Of(dy, spec.y, queries.begin);
      head.Weights(query, mask, queries, log_sums, nullptr);
      head.Spread(plan.weights, queries, gradient, spec.value_features, dvalue, spec.dvalue);
      head.Scores(gradient, queries, spec.value_features, plan.values_across, plan.gradients);
      for (int64_t i = 0; i < queries.size(); ++i) {
        ToScoreGradients(head.Get(plan.weights) + i * plan.stride, head.Keys(queries),
                         row_sums[index * spec.queries + queries.begin + i], spec.scale,
                         head.Get(plan.gradients) + i * plan.stride);
      }
      head.Mix(plan.gradients, queries, spec.features, dquery, spec.dquery);
      head.Spread(plan.gradients, queries, head.Of(query, spec.query, queries.begin), spec.features,
                  dkey, spec.dkey);
    }
  });
}

}  // namespace scull::cpu
