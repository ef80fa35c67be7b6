// Connectionist temporal classification trains a model to give a sequence of labels, such as the
// letters of a spoken word, without being told where in the input each one lies.
//
// The model scores each position for each class. One class is the blank. A choice of a class for
// each position spells the labels that are left once repeats are joined and blanks are dropped.
//
// `logits` is [batch, length, classes]. `lengths`, if given, is [batch], and positions from a row's
// length on are padding.
#pragma once

#include <string>

#include "scull/operators/options.h"

namespace scull {

struct CtcLossOptions {
  SCULL_OPTIONS((std::string, reduction, "mean",
                 "Of each row's loss over its number of labels; or sum, or none."),
                (int64_t, blank, 0, "The class that stands for no label."),
                (bool, zero_infinity, false,
                 "A row that is too short for its labels costs 0, and does not refuse the run."));
};
// Minus the logarithm of the probability of all the choices that spell a row's labels, as PyTorch's
// ctc_loss of the log softmax. `labels` is [batch, most labels], filled up with negative numbers.
Var CtcLoss(const Arg& logits, const Arg& labels, const CtcLossOptions& options = {},
            const Var& lengths = {}, const Var& sample_weights = {});

struct CtcDecodeOptions {
  SCULL_OPTIONS((int64_t, blank, 0, "The class that stands for no label."));
};
// What the likeliest class of each position spells, as int64 [batch, length], filled up with -1.
Var CtcDecode(const Arg& logits, const CtcDecodeOptions& options = {}, const Var& lengths = {});

}  // namespace scull
