// Each step of a map calls one precompiled loop. A step names its loop by a number, so that a
// prepared map holds no pointers; this header gives those numbers and the tables that they index.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>

#include "hwy/base.h"
#include "scull/executor/cpu/kernels/map/arithmetic.h"
#include "scull/framework/primitives/scalar.h"
#include "scull/framework/types/dtype.h"

namespace scull::cpu {

// Computes `count` results, at least one, from dense operands; those it does not need are
// arbitrary. The result may be the very memory of an operand with elements of the same size.
using MapLoop = void (*)(const void* a, const void* b, const void* c, const void* d, void* result,
                         int64_t count);

// Float32 loops that do the work of several instructions.
enum class Wide : uint8_t {
  kMulAdd,             // a * b + c
  kMulSub,             // a * b - c
  kNegMulAdd,          // c - a * b
  kTwoProducts,        // a * b + c * d
  kProductPlusSquare,  // a * b + c * (d * d)
  kOverRoot,           // a / (sqrt(b) + c)
  kOverScaledRoot,     // a / (sqrt(b) * c + d)
  kSelectEqual,        // a == b ? c : d
  kSelectLess,         // a < b ? c : d
  kSelectLessEqual,    // a <= b ? c : d
  kCount,
};

// The table has a row of kDTypeCount loops for each Scalar, of which kSelect is the last. Then come
// a row of casts from each type, a row of fills, and the wide loops. `dtype` is that of the last
// operand.
constexpr uint16_t LoopId(Scalar op, DType dtype) {
  return static_cast<int>(op) * kDTypeCount + static_cast<int>(dtype);
}
constexpr uint16_t CastLoopId(DType from, DType to) {
  return LoopId(Scalar::kSelect, to) + (1 + static_cast<int>(from)) * kDTypeCount;
}
// Repeats the first element of its operand.
constexpr uint16_t FillLoopId(DType dtype) {
  return LoopId(Scalar::kSelect, dtype) + (1 + kDTypeCount) * kDTypeCount;
}
constexpr uint16_t LoopId(Wide op) {
  return FillLoopId(DType{}) + kDTypeCount + static_cast<int>(op);
}

using MapLoops = std::array<MapLoop, LoopId(Wide::kCount)>;

// The loops compiled for the current vector target, with null for those that are not.
const MapLoops& VectorLoops();
// The portable loops, which serve wherever VectorLoops has null.
extern const MapLoops kPlainLoops;

// Loops whose results are exact or come from the C library, so that it does not matter which
// elements the compiler vectorises. They are inlined into each target that wants its own copy.

template <typename A, typename R, R (*kFunction)(A)>
HWY_INLINE void UnaryLoop(const void* a, const void*, const void*, const void*, void* result,
                          int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<R*>(result)[i] = kFunction(static_cast<const A*>(a)[i]);
  }
}

template <Scalar kOp, typename T>
HWY_INLINE void BinaryLoop(const void* a, const void* b, const void*, const void*, void* result,
                           int64_t count) {
  using R = decltype(Compute<kOp>(T{}, T{}));
  for (int64_t i = 0; i < count; ++i) {
    static_cast<R*>(result)[i] =
        Compute<kOp>(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]);
  }
}

template <typename T>
HWY_INLINE void SelectLoop(const void* a, const void* b, const void* c, const void*, void* result,
                           int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    const T if_true = static_cast<const T*>(b)[i];
    const T if_false = static_cast<const T*>(c)[i];
    static_cast<T*>(result)[i] = static_cast<const uint8_t*>(a)[i] != 0 ? if_true : if_false;
  }
}

template <typename T>
HWY_INLINE void FillLoop(const void* a, const void*, const void*, const void*, void* result,
                         int64_t count) {
  T value;
  std::memcpy(&value, a, sizeof(T));
  for (int64_t i = 0; i < count; ++i) static_cast<T*>(result)[i] = value;
}

template <typename From, typename To>
inline constexpr MapLoop kCastLoop = UnaryLoop<From, To, CastScalar<To, From>>;

}  // namespace scull::cpu
