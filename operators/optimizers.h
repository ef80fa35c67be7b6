// Optimizers, with PyTorch's formulas and defaults.
#pragma once

#include "scull/operators/minimize.h"

namespace scull {

struct SgdOptions {
  SCULL_OPTIONS((Schedule, learning_rate, 1e-3, "A number or a schedule."),
                (double, weight_decay, 0, "Times the parameter, added to the gradient."));
};
Optimizer Sgd(const SgdOptions& options = {});

struct MomentumOptions {
  SCULL_OPTIONS((Schedule, learning_rate, 1e-3, "A number or a schedule."),
                (double, momentum, 0.9, "The share of the velocity that is kept."),
                (double, weight_decay, 0, "Times the parameter, added to the gradient."));
};
Optimizer Momentum(const MomentumOptions& options = {});

struct AdamOptions {
  SCULL_OPTIONS((Schedule, learning_rate, 1e-3, "A number or a schedule."),
                (double, beta1, 0.9, "The decay of the gradient's average."),
                (double, beta2, 0.999, "The decay of the squared gradient's average."),
                (double, epsilon, 1e-8, "Added to the divisor."),
                (double, weight_decay, 0, "Times the parameter, added to the gradient."));
};
Optimizer Adam(const AdamOptions& options = {});

struct AdamWOptions {
  SCULL_OPTIONS((Schedule, learning_rate, 1e-3, "A number or a schedule."),
                (double, beta1, 0.9, "The decay of the gradient's average."),
                (double, beta2, 0.999, "The decay of the squared gradient's average."),
                (double, epsilon, 1e-8, "Added to the divisor."),
                (double, weight_decay, 0.01,
                 "Times the rate, the share of the parameter removed."));
};
Optimizer AdamW(const AdamWOptions& options = {});

}  // namespace scull
