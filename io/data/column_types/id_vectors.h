// Turns the ids of categories and of texts into their parts of the vector of all features.
#pragma once

#include <cstdint>
#include <string>

#include "scull/framework/tensor.h"
#include "scull/framework/var.h"

namespace scull {

inline constexpr int64_t kTextUnits = 64;
// The longest max_length of a text.
inline constexpr int64_t kMostTokens = 1 << 20;

// How many values stand for one of `count` ids. A few ids are one-hot, and more are embedded.
int64_t WidthOfIds(int64_t count);

// `ids` is [batch]. With `has_unknown`, id 0 gives zeros, since training may never have met it.
Var VectorOfId(const std::string& name, const Var& ids, int64_t count, bool has_unknown);
// The same for many columns that have an unknown id, in a few ops. `ids` is [batch, columns].
Vars VectorsOfIds(const std::string& name, const Var& ids, const Ints& counts);
// The mean of kTextUnits learned values for each token that is not padding.
Var VectorOfText(const std::string& name, const Var& ids, int64_t count, int64_t padding);

}  // namespace scull
