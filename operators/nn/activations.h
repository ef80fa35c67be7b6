// The activation functions, with PyTorch's formulas and defaults.
#pragma once

#include <string>

#include "scull/operators/options.h"

namespace scull {

Var Relu(const Arg& x);
Var Sigmoid(const Arg& x);
// x * Sigmoid(x), also known as SiLU.
Var Swish(const Arg& x);
// x * HardSigmoid(x).
Var HardSwish(const Arg& x);

struct GeluOptions {
  SCULL_OPTIONS((std::string, approximate, "none", "Or tanh."));
};
Var Gelu(const Arg& x, const GeluOptions& options = {});

struct HardSigmoidOptions {
  SCULL_OPTIONS((double, alpha, 1.0 / 6, "The slope. ONNX's default is 0.2."),
                (double, beta, 0.5, "The value at 0."));
};
// alpha * x + beta, kept within [0, 1].
Var HardSigmoid(const Arg& x, const HardSigmoidOptions& options = {});

struct LeakyReluOptions {
  SCULL_OPTIONS((double, negative_slope, 0.01, "The slope below 0."));
};
Var LeakyRelu(const Arg& x, const LeakyReluOptions& options = {});

struct PReluOptions {
  SCULL_OPTIONS((bool, per_channel, false, "Learn a slope for each position on axis 1."),
                (Initializer, weight_init, {}, "By default 0.25."));
};
// LeakyRelu whose slope is "name.weight", which is [1] or [channels].
Var PRelu(const std::string& name, const Arg& x, const PReluOptions& options = {});

struct EluOptions {
  SCULL_OPTIONS((double, alpha, 1, "The result tends to -alpha far below 0."));
};
Var Elu(const Arg& x, const EluOptions& options = {});

struct SoftplusOptions {
  SCULL_OPTIONS((double, beta, 1, "The sharpness of the bend."));
};
// log(1 + exp(beta * x)) / beta, in a form that does not overflow.
Var Softplus(const Arg& x, const SoftplusOptions& options = {});

struct GluOptions {
  SCULL_OPTIONS((int64_t, axis, -1, "The axis to cut in two."));
};
// The first half of x, times the sigmoid of the second.
Var Glu(const Arg& x, const GluOptions& options = {});

struct SoftmaxOptions {
  SCULL_OPTIONS((int64_t, axis, -1, "The axis of the classes."));
};
Var Softmax(const Arg& x, const SoftmaxOptions& options = {});
Var LogSoftmax(const Arg& x, const SoftmaxOptions& options = {});

}  // namespace scull
