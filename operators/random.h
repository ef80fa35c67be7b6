// Random values. Each depends only on the seed, the number of earlier runs, its place in the model
// and its logical position, and so not on threads, layout or device.
#pragma once

#include "scull/operators/options.h"

namespace scull {

// Float32 in [0, 1), and standard normal. If the first size is symbolic it is taken for the batch,
// and rows are numbered across the whole of it.
Var RandomUniform(Builder builder, const Shape& shape);
Var RandomNormal(Builder builder, const Shape& shape);

// Zeroes each element with probability `rate` and scales the others to keep the mean. The identity
// outside training.
Var Dropout(const Arg& x, double rate);

}  // namespace scull
