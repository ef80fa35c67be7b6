// This file plans attention and its gradient as matrix products, with a kernel over the rows of
// scores between them. The scores exist only in scratch, for a bounded chunk of the batch at a
// time.
#include "scull/executor/gpu/codegen/attention/attention.h"

namespace scull::gpu {
namespace {

// A box of the batch, whose matrices follow each other in row-major order.
struct Chunk {
  Ints dims, corner;
  int64_t first_matrix;
};

// Cuts the batch into chunks of at most `most` matrices.
std::vector<Chunk> ChunksOf(const Ints& batch, int64_t most) {
  if (batch.empty()) return {Chunk{}};
  const Ints steps = DenseStrides(batch);
  size_t cut = 0;  // The axis that is cut into runs. Those before it are taken point by point.
  while (steps[cut] > most) ++cut;
  std::vector<Chunk> chunks;
  for (int64_t first = 0; first < Count(batch); first += Count(chunks.back().dims)) {
    Chunk chunk{batch, Ints(batch.size()), first};
    for (size_t axis = 0; axis <= cut; ++axis) {
      chunk.corner[axis] = first / steps[axis] % batch[axis];
      chunk.dims[axis] = 1;
    }
    chunk.dims[cut] = std::min(most / steps[cut], batch[cut] - chunk.corner[cut]);
    chunks.push_back(chunk);
  }
  return chunks;
}

std::vector<Chunk> ChunksOf(const Plan& plan, const ScullAttention& attention) {
  const int64_t bytes = Count({attention.queries, attention.keys}) * SizeOf(SCULL_FLOAT32);
  return ChunksOf(DimsOf(attention.batch), std::max<int64_t>(1, plan.budget_bytes() / bytes));
}

class ChunkPlanner {
 public:
  ChunkPlanner(Plan& plan, const ScullAttention& attention, const Chunk& chunk)
      : plan_(plan), call_(attention), chunk_(chunk) {}

  void AddForward() {
    AddOverScores(kMask).Writes("log_sums", plan_.Output(1).Plus(first_row_)).Do(R"(
float origin = -INFINITY, powers = 0;
FOR_COLUMNS origin = fmax(origin, SCORE);
origin = LARGEST(origin);
if (origin == -INFINITY) origin = 0;  // Every key is hidden, and -inf minus itself is NaN.
FOR_COLUMNS powers += exp(SCORE - origin);
powers = SUM(powers);
if (powers < 1) powers = 1;
FOR_COLUMNS scores[start + j] = DROPPED(exp(SCORE - origin) / powers, NUMBER);
if (is_leader) log_sums[row] = origin + log(powers);)");
    Multiply(call_.queries, call_.value_features, call_.keys, Scores(scores_),
             Of(plan_.Input(kValue), call_.value), Of(plan_.Output(0), call_.y));
  }

  // A log sum near a large mask has lost its digits, so the weights are made to add up to 1 again.
  void AddGradient() {
    const Matrices dy = Of(plan_.Input(kDy), call_.y);
    const Scratch gradients(plan_, rows_ * call_.keys);
    Multiply(call_.queries, call_.keys, call_.value_features, dy,
             Of(plan_.Input(kValue), call_.value).Transposed(), Scores(gradients));
    AddOverScores(kGradientsMask)
        .Reads("log_sums", plan_.Input(kLogSums).Plus(first_row_))
        .Reads("row_sums", plan_.Input(kRowSums).Plus(first_row_))
        .Writes("gradients", gradients)
        .Do(R"(
const float origin = log_sums[row];
float powers = 0;
FOR_COLUMNS powers += exp(SCORE - origin);
powers = SUM(powers);
if (powers == 0) powers = 1;
FOR_COLUMNS {
  const float weight = exp(SCORE - origin) / powers, dropped = DROPPED(weight, NUMBER);
  gradients[start + j] = (dropped * gradients[start + j] - weight * row_sums[row]) * scale;
  scores[start + j] = dropped;
})");
    Multiply(call_.queries, call_.features, call_.keys, Scores(gradients), key_,
             Of(plan_.Output(kQuery), call_.dquery));
    Multiply(call_.keys, call_.features, call_.queries, Scores(gradients).Transposed(), query_,
             Of(plan_.Output(kKey), call_.dkey));
    Multiply(call_.keys, call_.value_features, call_.queries, Scores(scores_).Transposed(), dy,
             Of(plan_.Output(kValue), call_.dvalue));
  }

 private:
  // The chunk's part of an operand.
  Matrices Of(Operand start, const ScullMatrices& layout) const {
    const Ints strides = StridesOver(call_.batch, layout.batch_strides);
    for (size_t axis = 0; axis < strides.size(); ++axis)
      start = start.Plus(chunk_.corner[axis] * strides[axis]);
    return {start, layout.row_stride, 1, strides};
  }

  Matrices Scores(Operand start) const {
    return {start, call_.keys, 1, DenseStrides(chunk_.dims, call_.queries * call_.keys)};
  }

  // Appends c[m, n] = a[m, k] * b[k, n] for each matrix of the chunk.
  void Multiply(int64_t m, int64_t n, int64_t k, const Matrices& a, const Matrices& b,
                const Matrices& c) {
    AddProduct(plan_, {SCULL_FLOAT32, chunk_.dims, m, n, k, a, b, c});
  }

  // Multiplies the queries by the keys, and appends a kernel over the rows of those `scores`. For
  // its column j it has SCORE, which is scaled and masked, and DROPPED(weight, NUMBER).
  Kernel& AddOverScores(int mask_input) {
    Multiply(call_.queries, call_.keys, call_.features, query_, key_.Transposed(), Scores(scores_));
    Kernel& kernel = AddOverRows(plan_, "attention_scores", rows_, call_.keys, 1)
                         .Writes("scores", scores_)
                         .Float("scale", call_.scale)
                         .Int("queries", call_.queries)
                         .Int("causal", call_.causal)
                         .Constant("earlier_scores", SCULL_UINT64, first_row_ * call_.keys)
                         .Do(R"(
const int seen = causal ? row % queries + 1 : width;
#define NUMBER (earlier_scores + start + j)
#define SCORE (j < seen ? fma(scores[start + j], scale, MASK) : -INFINITY))");
    DeclareMask(kernel, plan_.Input(mask_input));
    DeclareDropout(kernel, plan_, call_, mask_input);
    return kernel;
  }

  void DeclareMask(Kernel& kernel, Operand operand) const {
    if (call_.has_mask == 0) {
      kernel.Do("#define MASK 0.0f");
      return;
    }
    const Matrices mask = Of(operand, call_.mask);
    Ints dims = chunk_.dims, strides = mask.batch_strides;
    dims.push_back(call_.queries);
    strides.push_back(mask.row_stride);
    kernel.Reads("mask", mask.start)
        .Offsets("row", dims, {{"mask_row", strides}})
        .Do("#define MASK mask[mask_row + j]");
  }

  Plan& plan_;
  const ScullAttention& call_;
  const Chunk& chunk_;
  const int64_t rows_ = Count({Count(chunk_.dims), call_.queries});
  const int64_t first_row_ = chunk_.first_matrix * call_.queries;
  const Matrices query_ = Of(plan_.Input(kQuery), call_.query);
  const Matrices key_ = Of(plan_.Input(kKey), call_.key);
  const Scratch scores_{plan_, Count({rows_, call_.keys})};
};

}  // namespace

void AddAttentionByProducts(Plan& plan, const ScullAttention& attention, bool is_gradient) {
  for (const Chunk& chunk : ChunksOf(plan, attention)) {
    ChunkPlanner planner(plan, attention, chunk);
    is_gradient ? planner.AddGradient() : planner.AddForward();
  }
}

}  // namespace scull::gpu
