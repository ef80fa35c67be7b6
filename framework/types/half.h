// BFloat16 and Float16 are the two 16-bit floats. They are storage types: a value becomes a float
// wherever it is used, so arithmetic on them is float32, and only storing rounds.
//
// BFloat16 is the upper half of a float32, with its range and 8 significant bits. Float16 is IEEE
// 754's binary16, with 11 significant bits and a largest value of 65,504.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

namespace scull {

template <int kExponentBits>
struct Half {
  Half() = default;
  // Rounds to the nearest value, and a tie to the even one. A number that is too large becomes
  // infinite, and a NaN stays one.
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  constexpr explicit Half(Number value) : bits(Round(static_cast<double>(value))) {}

  // NOLINTNEXTLINE(google-explicit-constructor): this loses nothing, as float to double does not.
  constexpr operator float() const {
    if constexpr (kExponentBits == 8) return std::bit_cast<float>(uint32_t{bits} << 16);
    constexpr int kFloatFractionBits = 23, kFloatBias = 127;
    const uint32_t magnitude = bits & ~kSign, sign = (uint32_t{bits} & kSign) << 16;
    // Moved to a float's places, a number is too small by the difference of the two biases.
    const uint32_t moved = magnitude << (kFloatFractionBits - kFractionBits);
    if (magnitude >= kInfinity) return std::bit_cast<float>(sign | 0x7f800000 | moved);
    const auto scale = std::bit_cast<float>((2 * kFloatBias - kBias) << kFloatFractionBits);
    return std::bit_cast<float>(sign | moved) * scale;
  }

  static constexpr Half FromBits(uint16_t stored) { return std::bit_cast<Half>(stored); }

  static constexpr int kFractionBits = 15 - kExponentBits, kBias = (1 << (kExponentBits - 1)) - 1;
  static constexpr uint16_t kSign = 0x8000, kInfinity = ((1 << kExponentBits) - 1) << kFractionBits;
  static constexpr uint16_t kQuietNan = kInfinity | 1 << (kFractionBits - 1);

  uint16_t bits;

 private:
  static constexpr uint16_t Round(double value) {
    constexpr int kDoubleFractionBits = 52, kDoubleBias = 1023;
    constexpr uint64_t kLeadingOne = uint64_t{1} << kDoubleFractionBits;
    const auto wide = std::bit_cast<uint64_t>(value);
    const auto sign = static_cast<uint16_t>(wide >> 48 & kSign);
    if (value != value) return sign | kQuietNan;
    const int exponent = static_cast<int>(wide >> kDoubleFractionBits & 0x7ff) - kDoubleBias;
    if (exponent > kBias) return sign | kInfinity;
    // Below the least normal exponent, each step down loses one more bit.
    const int kept_exponent = exponent < 1 - kBias ? 1 - kBias : exponent;
    const int dropped = kDoubleFractionBits - kFractionBits + kept_exponent - exponent;
    if (dropped > kDoubleFractionBits + 1) return sign;
    const uint64_t significand = kLeadingOne | (wide & (kLeadingOne - 1));
    const uint64_t under_half = (uint64_t{1} << (dropped - 1)) - 1,
                   odd = significand >> dropped & 1;
    // The leading one, and any carry from rounding, add themselves to the exponent's field.
    const uint64_t field = static_cast<uint64_t>(kept_exponent + kBias - 1) << kFractionBits;
    return sign | static_cast<uint16_t>(field + ((significand + under_half + odd) >> dropped));
  }
};

using BFloat16 = Half<8>;
using Float16 = Half<5>;

template <typename T>
inline constexpr bool kIsHalf = std::is_same_v<T, BFloat16> || std::is_same_v<T, Float16>;

// The built-in type in which arithmetic on T is done.
template <typename T>
using Widened = std::conditional_t<kIsHalf<T>, float, T>;

}  // namespace scull

template <int kExponentBits>
struct std::numeric_limits<scull::Half<kExponentBits>> {
  using Half = scull::Half<kExponentBits>;
  static constexpr bool is_specialized = true, is_signed = true, is_integer = false;
  static constexpr bool has_infinity = true, has_quiet_NaN = true;
  static constexpr int digits = Half::kFractionBits + 1;
  static constexpr Half min() { return Half::FromBits(1 << Half::kFractionBits); }
  static constexpr Half denorm_min() { return Half::FromBits(1); }
  static constexpr Half max() { return Half::FromBits(Half::kInfinity - 1); }
  static constexpr Half lowest() { return Half::FromBits(Half::kSign | max().bits); }
  static constexpr Half epsilon() { return Half(1.0 / (1 << Half::kFractionBits)); }
  static constexpr Half infinity() { return Half::FromBits(Half::kInfinity); }
  static constexpr Half quiet_NaN() { return Half::FromBits(Half::kQuietNan); }
};
