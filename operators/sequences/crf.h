// A linear-chain conditional random field tags each position of a sequence, and learns which tags
// may follow which. The score of a row of tags is the sum of each position's score for its tag, of
// a learned score for each pair of neighbours, and of learned scores for the first and last tags.
#pragma once

#include <string>

#include "scull/operators/losses/losses.h"

namespace scull {

class Crf {
 public:
  // `scores` is [batch, length, tags]. Declares the parameters "name.transitions", whose element
  // (i, j) is for tag j after tag i, "name.start_transitions" and "name.end_transitions".
  //
  // `mask`, if given, is [batch, length], and is 0 or false at the positions to pass over. Those
  // may be anywhere, as padding and the later pieces of a word are.
  Crf(const std::string& name, const Arg& scores, const Var& mask = {});

  // Minus the logarithm of the probability of each row's `tags`, which are [batch, length]. A tag
  // that the mask does not hide must be a class number. The mean is over the rows.
  Var Loss(const Arg& tags, const LossOptions& options = {}, const Var& sample_weights = {}) const;

  // The row of tags with the highest score, as int64 [batch, length], with -1 where the mask is 0.
  Var Decode() const;

 private:
  // Before a row's first position, it is in a state of its own, whose number follows the tags'.
  Var AtStart() const;
  Var WithoutStart(const Var& of_tags) const;

  std::string name_;
  Var scores_, real_;  // With the length first: [length, batch, tags] and [length, batch, 1].
  Var transitions_;    // [tags + 1, tags], from each state.
  Var endings_;        // [tags + 1].
};

}  // namespace scull
