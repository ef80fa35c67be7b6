// Element-wise arithmetic beyond the primitives. Operands broadcast, and have one element type.
#pragma once

#include <optional>
#include <string>

#include "scull/operators/options.h"

namespace scull {

struct ScaleOptions {
  SCULL_OPTIONS((double, factor, 1, "What to multiply by."));
};
Var Scale(const Arg& x, const ScaleOptions& options);

struct FixedBiasOptions {
  SCULL_OPTIONS((double, bias, 0, "What to add."));
};
Var FixedBias(const Arg& x, const FixedBiasOptions& options);

Var Sum(const Vars& terms, Builder::Caller caller = Builder::Caller::current());
// 1 / sqrt(x).
Var Rsqrt(const Arg& x);
// 1 where x is not 0 and 0 elsewhere, in x's type.
Var NonZeroMask(const Arg& x);

struct PowOptions {
  SCULL_OPTIONS((std::optional<double>, exponent, {}, "Required, unless a second input gives it."));
};
// Small whole exponents become products, which are faster than the primitive Pow.
Var Pow(const Arg& x, const PowOptions& options);

struct ClampOptions {
  SCULL_OPTIONS((std::optional<double>, min, {}, "The lower bound; by default none."),
                (std::optional<double>, max, {}, "The upper bound; by default none."));
};
// A value on a bound gets no gradient, and NaN stays.
Var Clamp(const Arg& x, const ClampOptions& options);

struct CompareOptions {
  SCULL_OPTIONS((std::string, relation, "equal",
                 "Or not_equal, less, less_equal, greater, greater_equal."),
                (std::optional<double>, value, {}, "A number in place of the second input."));
};
// Bools. Give either `b` or the option `value`.
Var Compare(const Arg& a, const Var& b, const CompareOptions& options = {});

}  // namespace scull
