// Compute carries out one scalar instruction on single values, as scalar.h defines it. The portable
// loops of maps, reductions and scatters are built from it.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "scull/framework/primitives/scalar.h"
#include "scull/framework/types/dtype.h"

namespace scull::cpu {

// Calls `visit(T{})` with the unsigned T of `bytes` bytes, for code that only moves elements.
template <typename Visitor>
constexpr decltype(auto) VisitSize(size_t bytes, Visitor&& visit) {
  if (bytes == 4) return visit(uint32_t{});
  if (bytes == 8) return visit(uint64_t{});
  if (bytes == 2) return visit(uint16_t{});
  return visit(uint8_t{});
}

// As VisitDType, for code that computes. That never meets a 16-bit float, since the executor casts
// those to float32 first.
template <typename Visitor>
constexpr decltype(auto) VisitComputed(DType dtype, Visitor&& visit) {
  return VisitDType(dtype, [&]<typename T>(T) { return visit(Widened<T>{}); });
}

// The type in which T's sums and products wrap, where T's own might overflow.
template <typename T>
using Wrapping = std::conditional_t<std::is_floating_point_v<T>, T,
                                    std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>>;

template <typename T>
bool IsNan(T a) {
  return std::is_floating_point_v<T> && std::isnan(a);
}

template <Scalar kOp, typename T>
T Compute(T a) {
  using enum Scalar;
  if constexpr (kOp == kNeg) return static_cast<T>(-static_cast<Wrapping<T>>(a));
  if constexpr (kOp == kAbs) {
    if constexpr (std::is_floating_point_v<T>) return std::fabs(a);
    return std::is_unsigned_v<T> || a > 0 ? a : Compute<kNeg>(a);
  }
  if constexpr (kOp == kNot) return static_cast<T>(~a);
  if constexpr (kOp == kFloor) return std::floor(a);
  if constexpr (kOp == kRound) return std::nearbyint(a);
  if constexpr (kOp == kSqrt) return std::sqrt(a);
  if constexpr (kOp == kExp) return std::exp(a);
  if constexpr (kOp == kExpm1) return std::expm1(a);
  if constexpr (kOp == kLog) return std::log(a);
  if constexpr (kOp == kLog1p) return std::log1p(a);
  if constexpr (kOp == kTanh) return std::tanh(a);
  if constexpr (kOp == kErf) return std::erf(a);
  if constexpr (kOp == kSin) return std::sin(a);
  if constexpr (kOp == kCos) return std::cos(a);
}

// Comparisons give a uint8_t, which compilers vectorise more readily than a bool.
template <Scalar kOp, typename T>
auto Compute(T a, T b) {
  using enum Scalar;
  using W = Wrapping<T>;
  if constexpr (kOp == kAdd) return static_cast<T>(static_cast<W>(a) + static_cast<W>(b));
  if constexpr (kOp == kSub) return static_cast<T>(static_cast<W>(a) - static_cast<W>(b));
  if constexpr (kOp == kMul) return static_cast<T>(static_cast<W>(a) * static_cast<W>(b));
  if constexpr ((kOp == kDiv || kOp == kRem) && std::is_integral_v<T>) {
    if (b == 0) return T{0};
    // The lowest value over -1 would trap.
    if (std::is_signed_v<T> && b == static_cast<T>(-1))
      return kOp == kDiv ? Compute<kNeg>(a) : T{0};
    return static_cast<T>(kOp == kDiv ? a / b : a % b);
  } else if constexpr (kOp == kDiv) {
    return a / b;
  } else if constexpr (kOp == kRem) {
    return std::fmod(a, b);
  }
  if constexpr (kOp == kPow) return std::pow(a, b);
  if constexpr (kOp == kMax) return a > b || IsNan(a) ? a : b;
  if constexpr (kOp == kMin) return a < b || IsNan(a) ? a : b;
  if constexpr (kOp == kAnd) return static_cast<T>(a & b);
  if constexpr (kOp == kOr) return static_cast<T>(a | b);
  if constexpr (kOp == kXor) return static_cast<T>(a ^ b);
  if constexpr (kOp == kEqual) return static_cast<uint8_t>(a == b);
  if constexpr (kOp == kLess) return static_cast<uint8_t>(a < b);
  if constexpr (kOp == kLessEqual) return static_cast<uint8_t>(a <= b);
}

}  // namespace scull::cpu
