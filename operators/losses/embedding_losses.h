// Losses that teach a model to embed related texts near each other, with the formulas of
// sentence-transformers.
//
// `embeddings` is floats [batch, texts, width], and need not be normalised. The texts of a row are
// its anchor, the anchor's positive, and then any negatives. `sample_weights` is as in losses.h.
#pragma once

#include <string>

#include "scull/operators/options.h"

namespace scull {

// The cosine of each row's first two texts, as [batch]. It is 0 if either is all zeros.
Var CosineOfPairs(const Arg& embeddings);

struct InBatchLossOptions {
  SCULL_OPTIONS((std::string, reduction, "mean", "Or sum, or none."),
                (double, scale, 20, "Multiplies the cosines before the softmax."));
};
// MultipleNegativesRankingLoss: the cross-entropy of picking each anchor's own positive, by cosine,
// among all positives and negatives of the batch. A larger batch is thus a harder task.
Var InBatchLoss(const Arg& embeddings, const InBatchLossOptions& options = {},
                const Var& sample_weights = {});

struct TripletLossOptions {
  SCULL_OPTIONS((std::string, reduction, "mean", "Or sum, or none."),
                (std::string, distance, "cosine", "1 minus the cosine; or euclidean."),
                (double, margin, 0.25,
                 "How much farther a negative should be. The default suits unit lengths."));
};
// max(0, distance to the positive - distance to a negative + margin), for each of a row's one or
// more negatives. The defaults are not those of sentence-transformers, euclidean and 5, because
// normalised embeddings are never more than 2 apart.
Var TripletLoss(const Arg& embeddings, const TripletLossOptions& options = {},
                const Var& sample_weights = {});

struct CosineLossOptions {
  SCULL_OPTIONS((std::string, reduction, "mean", "Or sum, or none."),
                (double, most, 1, "The target of texts that mean the same, such as 5."));
};
// CosineSimilarityLoss: the squared error of the cosine of a row's two texts against target / most.
Var CosineLoss(const Arg& embeddings, const Arg& target, const CosineLossOptions& options = {},
               const Var& sample_weights = {});

}  // namespace scull
