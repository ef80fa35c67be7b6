// The closed set of scalar instructions behind every element-wise op. Depends on the standard
// library alone, so that the kernels can include it.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "scull/framework/types/half.h"

namespace scull {

// Operands have one type, which is also the result's unless a comment says otherwise. No input is
// undefined behaviour: integers wrap, and floats follow IEEE 754, infinities and NaN included.
enum class Scalar : uint8_t {
  // One operand.
  kCast,  // Any type to any type, as CastScalar.
  kNeg,   // Numbers.
  kAbs,   // Numbers.
  kNot,   // Bool; bitwise on integers.
  // One float operand.
  kFloor,
  kRound,  // Halves go to the even neighbour.
  kSqrt,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kTanh,
  kErf,
  kSin,
  kCos,
  // Two operands.
  kAdd,        // Numbers.
  kSub,        // Numbers.
  kMul,        // Numbers.
  kDiv,        // Numbers. Integers truncate, and x / 0 is 0.
  kRem,        // Numbers. Takes the dividend's sign, as fmod; an integer x % 0 is 0.
  kPow,        // Floats.
  kMax,        // Any type. NaN if either operand is.
  kMin,        // Any type. NaN if either operand is.
  kAnd,        // Bool; bitwise on integers.
  kOr,         // Bool; bitwise on integers.
  kXor,        // Bool; bitwise on integers.
  kEqual,      // Any type, to bool.
  kLess,       // Any type, to bool.
  kLessEqual,  // Any type, to bool.
  // Threefry-2x32 with 20 rounds, of an int64 key and an int64 counter. Word 0 of the key, the
  // counter and the result is the low half.
  kHash,     // To int64.
  kUniform,  // To float32 in [0, 1): the top 24 bits of kHash's word 0, times 2^-24.
  // Three operands.
  kSelect,  // The second where the first, a bool, is true, and otherwise the third.
};

// The number of operands. The instructions above are listed by that number, and must stay so.
constexpr int Arity(Scalar op) {
  if (op == Scalar::kSelect) return 3;
  return op < Scalar::kAdd ? 1 : 2;
}

// As static_cast, except that a float becomes an integer by truncating and saturating, with NaN
// as 0.
template <typename To, typename From>
constexpr To CastScalar(From value) {
  if constexpr (kIsHalf<From> && !std::is_same_v<From, To>) {
    return CastScalar<To>(static_cast<float>(value));
  } else if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                       !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) return Limits::max();
    if (value > static_cast<From>(Limits::lowest())) return static_cast<To>(value);
    return value < 0 ? Limits::lowest() : To{0};
  } else {
    return static_cast<To>(value);
  }
}

}  // namespace scull
