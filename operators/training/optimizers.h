// The standard optimizers, with PyTorch's formulas and defaults. Each function returns an Optimizer
// to pass to Minimize.
#pragma once

#include "scull/operators/training/update_rule.h"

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
// Nesterov's accelerated gradient.
Optimizer Nag(const MomentumOptions& options = {});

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

struct AdamaxOptions {
  SCULL_OPTIONS((Schedule, learning_rate, 2e-3, "A number or a schedule."),
                (double, beta1, 0.9, "The decay of the gradient's average."),
                (double, beta2, 0.999, "The decay of the largest gradient."),
                (double, epsilon, 1e-8, "Added to the divisor."),
                (double, weight_decay, 0, "Times the parameter, added to the gradient."));
};
Optimizer Adamax(const AdamaxOptions& options = {});

struct AdagradOptions {
  SCULL_OPTIONS((Schedule, learning_rate, 1e-2, "A number or a schedule."),
                (double, learning_rate_decay, 0,
                 "Divides the rate by 1 + this * finished updates."),
                (double, initial_accumulator, 0, "Where the sum of squares starts."),
                (double, epsilon, 1e-10, "Added to the divisor."),
                (double, weight_decay, 0, "Times the parameter, added to the gradient."));
};
Optimizer Adagrad(const AdagradOptions& options = {});

struct AdadeltaOptions {
  SCULL_OPTIONS((Schedule, learning_rate, 1.0, "A number or a schedule."),
                (double, rho, 0.9, "The decay of both averages."),
                (double, epsilon, 1e-6, "Added under both square roots."),
                (double, weight_decay, 0, "Times the parameter, added to the gradient."));
};
Optimizer Adadelta(const AdadeltaOptions& options = {});

struct RmsPropOptions {
  SCULL_OPTIONS((Schedule, learning_rate, 1e-2, "A number or a schedule."),
                (double, alpha, 0.99, "The decay of the squared gradient's average."),
                (double, epsilon, 1e-8, "Added to the divisor."),
                (double, momentum, 0, "The share of the velocity that is kept."),
                (bool, centered, false, "Divide by the gradient's standard deviation."),
                (double, weight_decay, 0, "Times the parameter, added to the gradient."));
};
Optimizer RmsProp(const RmsPropOptions& options = {});

struct RPropOptions {
  SCULL_OPTIONS((Schedule, learning_rate, 1e-2, "Each weight's first step."),
                (double, eta_minus, 0.5, "Shrinks a step when its gradient changes sign."),
                (double, eta_plus, 1.2, "Grows a step when its gradient keeps its sign."),
                (double, min_step, 1e-6, "The smallest step."),
                (double, max_step, 50, "The largest step."),
                (double, weight_decay, 0, "Times the parameter, added to the gradient."));
};
// Follows only the signs of the gradients, so it wants large or whole batches.
Optimizer RProp(const RPropOptions& options = {});

struct AsgdOptions {
  SCULL_OPTIONS((Schedule, learning_rate, 1e-2, "A number or a schedule."),
                (double, lambd, 1e-4, "Decays the weights and the rate."),
                (double, alpha, 0.75, "The power in the rate's decay."),
                (int64_t, t0, 1'000'000, "The update after which averaging starts."),
                (double, weight_decay, 0, "Times the parameter, added to the gradient."));
};
// Evaluation and export use the averaged weights. Its updates are always dense.
Optimizer Asgd(const AsgdOptions& options = {});

struct LambOptions {
  SCULL_OPTIONS((Schedule, learning_rate, 1e-3, "A number or a schedule."),
                (double, beta1, 0.9, "The decay of the gradient's average."),
                (double, beta2, 0.999, "The decay of the squared gradient's average."),
                (double, epsilon, 1e-6, "Added to the divisor."),
                (double, weight_decay, 0.01, "Times the parameter, added to Adam's direction."));
};
// Adam's direction, scaled for each parameter to that parameter's norm: You et al., "Large batch
// optimization for deep learning", with bias correction. Its updates are always dense.
Optimizer Lamb(const LambOptions& options = {});

struct RangerOptions {
  SCULL_OPTIONS((Schedule, learning_rate, 1e-3, "A number or a schedule."),
                (double, beta1, 0.95, "The decay of the gradient's average."),
                (double, beta2, 0.999, "The decay of the squared gradient's average."),
                (double, epsilon, 1e-5, "Added to the divisor."),
                (double, weight_decay, 0, "Times the rate, the share of the parameter removed."),
                (int64_t, k, 6, "The updates between two moves of the slow weights."),
                (double, alpha, 0.5, "How far the slow weights move towards the fast ones."),
                (bool, centralize, true, "Take each output unit's mean out of its gradient."));
};
// RAdam (Liu et al.) inside Lookahead (Zhang et al.), with gradient centralisation (Yong et al.).
// Its updates are always dense.
Optimizer Ranger(const RangerOptions& options = {});

}  // namespace scull
