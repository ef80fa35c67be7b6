// These functions compute each Activation and its slope on vectors.
#if defined(SCULL_KERNELS_ACTIVATIONS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULL_KERNELS_ACTIVATIONS_INL_H_
#undef SCULL_KERNELS_ACTIVATIONS_INL_H_
#else
#define SCULL_KERNELS_ACTIVATIONS_INL_H_
#endif

#include <numbers>

#include "scull/executor/cpu/kernels/rows/row_sums-inl.h"
#include "scull/executor/cpu/kernels/support/math-inl.h"
#include "scull/executor/cpu/kernels/support/specs.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::dense::HWY_NAMESPACE {
namespace math = cpu::HWY_NAMESPACE;

// Every activation but the ReLUs is x times a gate, which rises from 0 to 1. Each of these
// functions returns a gate, and sets its derivative.

HWY_INLINE Vector HardSwishGate(Vector x, Vector& derivative) {
  const Vector line = hn::MulAdd(x, Set(1.0F / 6), Set(0.5F));
  derivative =
      hn::IfThenZeroElse(hn::Or(hn::Le(line, hn::Zero(d)), hn::Ge(line, Set(1))), Set(1.0F / 6));
  return math::AtMost(Relu(line), 1);
}

HWY_INLINE Vector SwishGate(Vector x, Vector& derivative) {
  const Vector power = math::ExpUpToOne(hn::Neg(hn::Abs(x)));
  const Vector larger = hn::Div(Set(1), hn::Add(Set(1), power)), smaller = hn::Mul(power, larger);
  derivative = hn::Mul(larger, smaller);
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), smaller, larger);
}

// The normal distribution's share below x, and its density there, from one exponential. The tail is
// formula 26.2.17 of Abramowitz and Stegun, whose error is below 7.5e-8.
HWY_INLINE Vector GeluGate(Vector x, Vector& derivative) {
  derivative = hn::Mul(math::ExpUpToOne(hn::Mul(hn::Mul(x, x), Set(-0.5F))), Set(0.3989422804F));
  const Vector t = hn::Div(Set(1), hn::MulAdd(hn::Abs(x), Set(0.2316419F), Set(1)));
  const Vector tail = hn::Mul(
      hn::Mul(derivative, t),
      math::Polynomial(t, 0.319381530F, -0.356563782F, 1.781477937F, -1.821255978F, 1.330274429F));
  return hn::IfThenElse(hn::Lt(x, hn::Zero(d)), tail, hn::Sub(Set(1), tail));
}

// GELU's tanh form, written as the sigmoid of a cubic.
HWY_INLINE Vector TanhGeluGate(Vector x, Vector& derivative) {
  constexpr auto kLinear = static_cast<float>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  constexpr float kCubic = 0.044715F * kLinear;
  const Vector square = hn::Mul(x, x);
  const Vector gate = SwishGate(hn::Mul(x, math::Polynomial(square, kLinear, kCubic)), derivative);
  derivative = hn::Mul(derivative, math::Polynomial(square, kLinear, 3 * kCubic));
  return gate;
}

// Calls `visit(x, gate, derivative, value)` for each of the vectors, and replaces `value` by what
// that returns. The choice of gate is made once, outside the loop.
template <int kCount, typename F>
HWY_INLINE void ForGates(Activation activation, const Vector (&x)[kCount], Vector (&values)[kCount],
                         const F& visit) {
  const auto loop = [&](auto gate_of) SCULL_INLINE_LAMBDA {
    SCULL_UNROLLED for (int i = 0; i < kCount; ++i) {
      Vector derivative;
      const Vector gate = gate_of(x[i], derivative);
      values[i] = visit(x[i], gate, derivative, values[i]);
    }
  };
  if (activation == Activation::kHardSwish) return loop(HardSwishGate);
  if (activation == Activation::kSwish) return loop(SwishGate);
  activation == Activation::kGelu ? loop(GeluGate) : loop(TanhGeluGate);
}

// Replaces each value by its activation. A NaN stays NaN. Here and in PullBack, kOnlyRelu promises
// that the activation is at most a ReLU, which leaves the code for the others out of the loop.
template <bool kOnlyRelu, int kCount>
HWY_INLINE void Activate(Activation activation, Vector (&values)[kCount]) {
  if (activation == Activation::kNone) return;
  if (kOnlyRelu || activation == Activation::kRelu) {
    SCULL_UNROLLED for (Vector& value : values) value = Relu(value);
  } else if (activation == Activation::kRelu6) {
    SCULL_UNROLLED for (Vector& value : values) value = math::AtMost(Relu(value), 6);
  } else {
    ForGates(activation, values, values,
             [](Vector x, Vector gate, Vector, Vector)
                 SCULL_INLINE_LAMBDA { return hn::Mul(x, gate); });
  }
}

// Turns gradients of the activation's results into those of its inputs, which are `x`.
template <bool kOnlyRelu, int kCount>
HWY_INLINE void PullBack(Activation activation, const Vector (&x)[kCount],
                         Vector (&gradients)[kCount]) {
  if (activation == Activation::kNone) return;
  if (kOnlyRelu || activation == Activation::kRelu) {
    SCULL_UNROLLED for (int i = 0; i < kCount; ++i) gradients[i] =
        hn::IfThenElseZero(hn::Gt(x[i], hn::Zero(d)), gradients[i]);
  } else if (activation == Activation::kRelu6) {
    SCULL_UNROLLED for (int i = 0; i < kCount; ++i) gradients[i] =
        hn::IfThenZeroElse(hn::Or(hn::Le(x[i], hn::Zero(d)), hn::Ge(x[i], Set(6))), gradients[i]);
  } else {
    ForGates(activation, x, gradients,
             [](Vector input, Vector gate, Vector derivative, Vector gradient) SCULL_INLINE_LAMBDA {
               return hn::Mul(gradient, hn::MulAdd(input, derivative, gate));
             });
  }
}

}  // namespace scull::cpu::dense::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
