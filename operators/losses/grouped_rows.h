// What the ranking losses and metrics all start from: a score, a relevance and a group for each
// row.
#pragma once

#include "scull/framework/builder.h"

namespace scull {

// Each is [batch].
struct GroupedRows {
  Var scores;
  Var relevance;  // In the type that it was given in, so that no two values round to one.
  Var groups;
};

// Each argument is [batch] or [batch, 1]. The scores are floats, and the groups are integers that
// are the same for the rows of one group. A relevance that is below 0 or not finite refuses the
// run.
GroupedRows CheckedGroupedRows(const Var& scores, const Var& relevance, const Var& groups);

// For the entries that a config names. Unless there are groups, fails the builder with the advice
// to set data.group. Returns whether there are.
bool CheckHasGroups(Builder builder, const Var& groups, const char* entry);

}  // namespace scull
