// A language model's loss. A score for each token of the vocabulary at each position would take
// more memory than the rest of the step, so the loss includes the last layer and never stores them
// all.
#pragma once

#include "scull/framework/builder.h"

namespace scull {

// The cross-entropy of each row, as [rows], where the logits are `features` [rows, width] times the
// transpose of `weight` [classes, width]. A row whose label is negative costs no work, and gives 0.
Var LinearCrossEntropy(const Arg& features, const Arg& weight, const Arg& labels);

// The mean loss of predicting each token from the features of the position before it. `features` is
// [batch, length, width], and `labels` is [batch, length]: as in transformers, it holds the ids
// themselves, with a negative number for each token that does not count.
Var NextTokenLoss(const Arg& features, const Arg& weight, const Arg& labels);

}  // namespace scull
