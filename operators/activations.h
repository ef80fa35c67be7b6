// Activation functions.
#pragma once

#include "scull/operators/options.h"

namespace scull {

Var Relu(const Arg& x);

struct SoftmaxOptions {
  SCULL_OPTIONS((int64_t, axis, -1, "The axis of the classes."));
};
Var Softmax(const Arg& x, const SoftmaxOptions& options = {});
Var LogSoftmax(const Arg& x, const SoftmaxOptions& options = {});

}  // namespace scull
