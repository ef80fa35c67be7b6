#include "scull/operators/losses/embedding_losses.h"

#include <cmath>

#include "scull/framework/primitives.h"
#include "scull/operators/losses/loss_entries.h"
#include "scull/operators/losses/loss_parts.h"
#include "scull/operators/losses/losses.h"
#include "scull/operators/nn/activations.h"
#include "scull/operators/nn/normalization.h"

namespace scull {
namespace {

// The number of texts in a row, or 0 unless the embeddings are floats [batch, texts, width].
int64_t TextCount(const Var& embeddings) {
  if (embeddings.rank() != 3 || !IsFloat(embeddings.dtype())) return 0;
  return embeddings.dim(1).is_constant() ? embeddings.dim(1).value() : 0;
}

Var WrongTexts(const Var& embeddings, const char* expected) {
  return embeddings.builder().Fail(Text("the embeddings are ", embeddings.type(),
                                        ", expected floats [batch, texts, width] with ", expected));
}

Var Normalised(const Var& embeddings) { return L2Norm(embeddings, {.axis = 2}); }

// [batch, 1, width] and [batch, texts - 1, width].
Var Anchors(const Var& embeddings) { return Slice(embeddings, 1, 0, 1); }
Var Candidates(const Var& embeddings) { return Slice(embeddings, 1, 1, embeddings.dim(1) - 1); }

// These compare each anchor with the other texts of its own row, and give [batch, texts - 1].
Var CosinesWithAnchor(const Var& embeddings) {
  const Var unit = Normalised(embeddings);
  const Var anchors = Anchors(unit);
  return ReduceSum(anchors * Candidates(unit), {2});
}

Var DistancesFromAnchor(const Var& embeddings) {
  constexpr double kLeastSquare = 1e-24;  // The slope of a root is infinite at 0.
  const Var anchors = Anchors(embeddings);
  return Sqrt(Maximum(ReduceSum(Square(anchors - Candidates(embeddings)), {2}), kLeastSquare));
}

void CheckPositive(const Builder& builder, const char* option, double value) {
  CheckOption(builder, value > 0 && std::isfinite(value), option, value, "more than 0");
}

}  // namespace

Var CosineOfPairs(const Arg& embeddings) {
  if (TextCount(embeddings) < 2) return WrongTexts(embeddings, "2 or more texts");
  return Squeeze(CosinesWithAnchor(Slice(embeddings, 1, 0, 2)), 1);
}

Var InBatchLoss(const Arg& embeddings, const InBatchLossOptions& options,
                const Var& sample_weights) {
  Builder builder = embeddings.builder();
  const auto in_scope = builder.InScope("in_batch");
  CheckPositive(builder, "scale", options.scale);
  const int64_t candidates_in_row = TextCount(embeddings) - 1;
  if (candidates_in_row < 1) return WrongTexts(embeddings, "an anchor and a positive");
  const Dim rows = embeddings.dim(0), width = embeddings.dim(2);

  const Var unit = Normalised(embeddings);
  const Var anchors = Squeeze(Anchors(unit), 1);
  const Var candidates = Reshape(Candidates(unit), {rows * candidates_in_row, width});
  const Var logits = Matmul(anchors, candidates, {.transpose_b = true}) * options.scale;
  const Var own_positives = Iota(builder, {rows}, 0) * candidates_in_row;
  return SoftmaxCrossEntropy(logits, own_positives, {.reduction = options.reduction},
                             sample_weights);
}

Var TripletLoss(const Arg& embeddings, const TripletLossOptions& options,
                const Var& sample_weights) {
  Builder builder = embeddings.builder();
  const auto in_scope = builder.InScope("triplet");
  const bool is_cosine = options.distance == "cosine";
  CheckOption(builder, is_cosine || options.distance == "euclidean", "distance", options.distance,
              "cosine or euclidean");
  CheckNonNegative(builder, "margin", options.margin);
  const int64_t negatives = TextCount(embeddings) - 2;
  if (negatives < 1) return WrongTexts(embeddings, "an anchor, a positive and a negative");

  const Var distances =
      is_cosine ? 1 - CosinesWithAnchor(embeddings) : DistancesFromAnchor(embeddings);
  const Var to_positive = Slice(distances, 1, 0, 1);
  const Var losses = Relu(to_positive - Slice(distances, 1, 1, negatives) + options.margin);
  return ReducedLoss(losses, {}, sample_weights, options.reduction);
}

Var CosineLoss(const Arg& embeddings, const Arg& target, const CosineLossOptions& options,
               const Var& sample_weights) {
  Builder builder = embeddings.builder();
  const auto in_scope = builder.InScope("cosine");
  CheckPositive(builder, "most", options.most);
  if (TextCount(embeddings) != 2) return WrongTexts(embeddings, "2 texts");
  if (!target) return builder.Fail("cosine needs a target, which says how alike the texts are");
  const Var cosines = CosineOfPairs(embeddings);
  const Var error = cosines - TargetLike(cosines, target) / options.most;
  return ReducedLoss(Square(error), {}, sample_weights, options.reduction);
}

void AddEmbeddingLosses(Catalogue& catalogue) {
  catalogue.losses.Add<InBatchLossOptions>(
      "in_batch", "An anchor should pick its positive among the batch's texts. Takes no target.",
      [](const LossCall& call, const InBatchLossOptions& options) {
        return InBatchLoss(call.prediction, options, call.sample_weights);
      });
  catalogue.losses.Add<TripletLossOptions>(
      "triplet", "An anchor should be nearer to its positive than its negative. Takes no target.",
      [](const LossCall& call, const TripletLossOptions& options) {
        return TripletLoss(call.prediction, options, call.sample_weights);
      });
  catalogue.AddLoss<CosineLossOptions>(
      "cosine", "The squared error of the cosine of two embeddings.", CosineLoss);
}

}  // namespace scull
