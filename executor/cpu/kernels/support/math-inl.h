// These are the float32 functions of a map, such as exp, log and sin, on vectors. Each reduces its
// argument to a small range and evaluates a polynomial there. They are good to a few ulp with or
// without fused multiply-add, and right on infinities, NaN, zeros and denormals.
#if defined(SCULL_KERNELS_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SCULL_KERNELS_MATH_INL_H_
#undef SCULL_KERNELS_MATH_INL_H_
#else
#define SCULL_KERNELS_MATH_INL_H_
#endif

#include <cmath>
#include <limits>

#include "scull/executor/cpu/kernels/support/lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::HWY_NAMESPACE {

using IntTag = hn::RebindToSigned<FloatTag>;
using Ints = hn::Vec<IntTag>;

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr int kMantissaBits = 23;
// Adding this to a small number rounds it, and leaves the integer in the low bits.
inline constexpr float kRounder = 0x1.8p23F;
// ln 2 in two parts, the first so short that its products with exponents are exact.
inline constexpr float kLn2High = 0x1.62e4p-1F;
inline constexpr float kLn2Low = 0x1.7f7d1cp-20F;

HWY_INLINE Ints SplatInt(int32_t value) { return hn::Set(IntTag(), value); }
HWY_INLINE Ints BitsOf(Floats x) { return hn::BitCast(IntTag(), x); }
HWY_INLINE Floats FromBits(Ints bits) { return hn::BitCast(FloatTag(), bits); }
HWY_INLINE Floats Magnitude(Floats x) { return hn::AndNot(Splat(-0.0F), x); }

// AtMost and AtLeast leave a NaN as it is.
HWY_INLINE Floats AtMost(Floats x, float limit) {
  return hn::IfThenElse(hn::Gt(x, Splat(limit)), Splat(limit), x);
}
HWY_INLINE Floats AtLeast(Floats x, float limit) {
  return hn::IfThenElse(hn::Lt(x, Splat(limit)), Splat(limit), x);
}

// Coefficients start with the constant term.
template <typename... Rest>
HWY_INLINE Floats Polynomial([[maybe_unused]] Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return Splat(first);
  } else {
    return hn::MulAdd(Polynomial(x, rest...), x, Splat(first));
  }
}

// Highway's portable Round and Floor lose the sign of zero and misround just below a half.
HWY_INLINE Floats RoundToEven(Floats x) {
  const Floats size = Magnitude(x);
  const Floats no_fraction = Splat(0x1p23F);
  return hn::IfThenElse(hn::Lt(size, no_fraction),
                        hn::CopySignToAbs(size + no_fraction - no_fraction, x), x);
}

HWY_INLINE Floats RoundDown(Floats x) {
  const Floats nearest = RoundToEven(x);
  return hn::IfThenElse(hn::Gt(nearest, x), nearest - Splat(1), nearest);
}

// The exponent must be in [-126, 127].
HWY_INLINE Floats PowerOfTwo(Ints exponent) {
  return FromBits(hn::ShiftLeft<kMantissaBits>(exponent + SplatInt(127)));
}

// e^x = 2^exponent * (1 + fraction).
struct Exponential {
  Ints exponent;
  Floats fraction;
};

// |x| may be up to about 150, or x may be NaN.
HWY_INLINE Exponential SplitExp(Floats x) {
  const Floats shifted = hn::MulAdd(x, Splat(1.44269504F), Splat(kRounder));
  const Floats n = shifted - Splat(kRounder);
  const Floats r = hn::NegMulAdd(n, Splat(kLn2Low), hn::NegMulAdd(n, Splat(kLn2High), x));
  const Floats series =
      Polynomial(r, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);
  return {BitsOf(shifted) - BitsOf(Splat(kRounder)), hn::MulAdd(r * r, series, r)};
}

HWY_INLINE Floats Exp(Floats x) {
  // Masked logits come here as -inf, and some processors are slow to underflow.
  const auto vanishes = hn::Lt(x, Splat(-104));
  const Exponential e = SplitExp(hn::IfThenZeroElse(vanishes, AtMost(x, 89)));
  // The power of two is applied in two halves, so that the result can be denormal or infinite.
  const Ints half = hn::ShiftRight<1>(e.exponent);
  const Floats scale = PowerOfTwo(half);
  return hn::IfThenZeroElse(vanishes,
                            hn::MulAdd(e.fraction, scale, scale) * PowerOfTwo(e.exponent - half));
}

// A shorter Exp for an x that is at most about 0. It gives 0 in place of a denormal. At 89 its
// result is not finite, and beyond that it is meaningless.
HWY_INLINE Floats ExpUpToOne(Floats x) {
  const auto vanishes = hn::Lt(x, Splat(-87));
  const Exponential e = SplitExp(hn::IfThenZeroElse(vanishes, x));
  const Floats scale = PowerOfTwo(e.exponent);
  return hn::IfThenZeroElse(vanishes, hn::MulAdd(e.fraction, scale, scale));
}

HWY_INLINE Floats Expm1(Floats x) {
  const Exponential e = SplitExp(AtLeast(AtMost(x, 89), -20));
  const Floats scale = PowerOfTwo(e.exponent - SplatInt(1));  // The whole power might overflow.
  const Floats half = hn::MulAdd(e.fraction, scale, scale - Splat(0.5F));
  return hn::IfThenElse(hn::Lt(Magnitude(x), Splat(0x1p-25F)), x, half + half);
}

HWY_INLINE Floats Tanh(Floats x) {
  const Floats size = AtMost(Magnitude(x), 10);
  const Exponential e = SplitExp(size + size);
  const Floats scale = PowerOfTwo(e.exponent);
  const Floats expm1 = hn::MulAdd(e.fraction, scale, scale - Splat(1));
  return hn::CopySign(expm1 / (expm1 + Splat(2)), x);
}

// log(x) + `correction`, which must be small and is ignored unless x is positive and finite.
HWY_INLINE Floats CorrectedLog(Floats x, Floats correction) {
  // x = 2^n * (1 + f), with 1 + f between the square roots of 1/2 and 2.
  const auto denormal = hn::Lt(x, Splat(std::numeric_limits<float>::min()));
  const Ints bits = BitsOf(hn::IfThenElse(denormal, x * Splat(0x1p24F), x));
  const Ints exponent = hn::ShiftRight<kMantissaBits>(bits - BitsOf(Splat(0.70710678F)));
  const Floats f = FromBits(bits - hn::ShiftLeft<kMantissaBits>(exponent)) - Splat(1);
  const Floats n = hn::ConvertTo(FloatTag(), exponent) - hn::IfThenElseZero(denormal, Splat(24));
  // log(1 + f) = 2 atanh(s), and 2s = f - sf.
  const Floats s = f / (f + Splat(2));
  const Floats z = s * s;
  const Floats tail = hn::NegMulAdd(z, Polynomial(z, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9), f);
  const Floats small = hn::NegMulAdd(s, tail, hn::MulAdd(n, Splat(kLn2Low), correction));
  const Floats finite = hn::MulAdd(n, Splat(kLn2High), f + small);
  const Floats not_positive = hn::IfThenElse(hn::Eq(x, Splat(0)), Splat(-kInfinity),
                                             Splat(std::numeric_limits<float>::quiet_NaN()));
  return hn::IfThenElse(hn::Gt(x, Splat(0)), hn::IfThenElse(hn::Lt(x, Splat(kInfinity)), finite, x),
                        not_positive);
}

HWY_INLINE Floats Log(Floats x) { return CorrectedLog(x, Splat(0)); }

HWY_INLINE Floats Log1p(Floats x) {
  const Floats sum = x + Splat(1);
  const Floats lost = x - (sum - Splat(1));
  return hn::IfThenElse(hn::Eq(sum, Splat(1)), x, CorrectedLog(sum, lost / sum));
}

// The coefficients are least-squares fits at Chebyshev nodes: of erf(x) / x - 1 in x^2 below 1, and
// of log(erfc(x)) in x - 1, weighted by erfc(x), from 1 to 4.
HWY_INLINE Floats Erf(Floats x) {
  const Floats size = AtMost(Magnitude(x), 4);
  const Floats excess =
      Polynomial(size * size, 0.128379166F, -0.37612626F, 0.112835974F, -0.0268543288F,
                 0.00518931216F, -0.000801885501F, 7.88249672e-5F);
  const Exponential erfc =
      SplitExp(Polynomial(size - Splat(1), -1.84960556F, -2.63895869F, -0.843224823F, -0.041033648F,
                          0.00903638173F, -0.00115487631F));
  const Floats large = hn::NegMulAdd(erfc.fraction + Splat(1), PowerOfTwo(erfc.exponent), Splat(1));
  return hn::CopySign(hn::IfThenElse(hn::Lt(size, Splat(1)), hn::MulAdd(size, excess, size), large),
                      x);
}

// Above this, reducing an angle needs more digits of pi than four floats hold.
inline constexpr float kLargeAngle = 6000;

// Replaces the lanes of `y` whose angle is large with the C library's answers.
HWY_NOINLINE inline Floats WithLargeAngles(Floats x, Floats y, bool cosine) {
  HWY_ALIGN float angles[kFloatLanes];
  HWY_ALIGN float results[kFloatLanes];
  hn::Store(x, FloatTag(), angles);
  hn::Store(y, FloatTag(), results);
  for (int64_t i = 0; i < kFloatLanes; ++i) {
    if (std::fabs(angles[i]) > kLargeAngle) {
      results[i] = cosine ? std::cos(angles[i]) : std::sin(angles[i]);
    }
  }
  return hn::Load(FloatTag(), results);
}

// sin(x + kQuarterTurns * pi / 2): 0 gives the sine, and 1 the cosine.
template <int kQuarterTurns>
HWY_INLINE Floats Sinusoid(Floats x) {
  const Floats size = Magnitude(x);
  const Floats shifted = hn::MulAdd(size, Splat(0.636619772F), Splat(kRounder));
  const Floats n = shifted - Splat(kRounder);
  Floats r = size;
  // Pi / 2 in parts, the first three so short that their products with n are exact.
  for (const float part : {0x1.922p0F, -0x1.2aep-18F, -0x1.deap-31F, 0x1.184698p-44F}) {
    r = hn::NegMulAdd(n, Splat(part), r);
  }
  const Floats z = r * r;
  const Floats sine =
      hn::MulAdd(r * z, Polynomial(z, -1.0F / 6, 1.0F / 120, -1.0F / 5040, 1.0F / 362880), r);
  const Floats cosine =
      Polynomial(z, 1.0F, -1.0F / 2, 1.0F / 24, -1.0F / 720, 1.0F / 40320, -1.0F / 3628800);
  const Ints quadrant = BitsOf(shifted) + SplatInt(kQuarterTurns);
  const auto odd = hn::RebindMask(FloatTag(), hn::TestBit(quadrant, SplatInt(1)));
  Floats sign = FromBits(hn::ShiftLeft<30>(quadrant));
  if constexpr (kQuarterTurns == 0) sign = hn::Xor(sign, x);
  const Floats y = hn::Xor(hn::IfThenElse(odd, cosine, sine), hn::And(sign, Splat(-0.0F)));
  if (hn::AllFalse(FloatTag(), hn::Gt(size, Splat(kLargeAngle)))) return y;
  return WithLargeAngles(x, y, kQuarterTurns == 1);
}

}  // namespace scull::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
