// This file fills kPlainLoops with a portable loop for each instruction and element type.
#include <cstring>
#include <type_traits>

#include "scull/executor/cpu/kernels/map/map_loops.h"

namespace scull::cpu {
namespace {

using enum Scalar;

template <size_t kBytes>
void CopyLoop(const void* a, const void*, const void*, const void*, void* result, int64_t count) {
  if (result != a) std::memcpy(result, a, count * kBytes);
}

uint8_t LogicalNot(uint8_t a) { return a ^ 1; }

// Bools are read as bytes, which compilers vectorise more readily.
template <typename T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <typename T, Scalar kOp>
constexpr MapLoop Loop() {
  if constexpr (Arity(kOp) == 1) {
    return UnaryLoop<T, T, Compute<kOp, T>>;
  } else {
    return BinaryLoop<kOp, Stored<T>>;
  }
}

template <typename T, Scalar... kOps>
constexpr void AddLoops(MapLoops& loops) {
  ((loops[LoopId(kOps, DTypeOf<T>())] = Loop<T, kOps>()), ...);
}

template <typename T>
constexpr void AddArithmetic(MapLoops& loops) {
  constexpr DType kType = DTypeOf<T>();
  AddLoops<T, kMax, kMin, kEqual, kLess, kLessEqual>(loops);
  if constexpr (kType == DType::kBool) {
    loops[LoopId(kNot, kType)] = UnaryLoop<uint8_t, uint8_t, LogicalNot>;
  } else {
    AddLoops<T, kNeg, kAbs, kAdd, kSub, kMul, kDiv, kRem>(loops);
  }
  if constexpr (IsInteger(kType)) AddLoops<T, kNot>(loops);
  if constexpr (IsFloat(kType)) {
    AddLoops<T, kFloor, kRound, kSqrt, kExp, kExpm1, kLog, kLog1p, kTanh, kErf, kSin, kCos, kPow>(
        loops);
  } else {
    AddLoops<T, kAnd, kOr, kXor>(loops);
  }
}

// A 16-bit float is only moved and cast.
template <typename T>
constexpr void AddLoopsOfType(MapLoops& loops) {
  constexpr DType kType = DTypeOf<T>();
  if constexpr (!kIsHalf<T>) AddArithmetic<T>(loops);
  loops[LoopId(kSelect, kType)] = SelectLoop<Stored<T>>;
  loops[FillLoopId(kType)] = FillLoop<Stored<T>>;
  for (int i = 0; i < kDTypeCount; ++i) {
    const auto to = static_cast<DType>(i);
    loops[CastLoopId(kType, to)] =
        VisitDType(to, []<typename To>(To) { return kCastLoop<Stored<T>, To>; });
  }
  loops[CastLoopId(kType, kType)] = CopyLoop<sizeof(T)>;
}

constexpr MapLoops MakeLoops() {
  MapLoops loops = {};
  for (int i = 0; i < kDTypeCount; ++i) {
    VisitDType(static_cast<DType>(i), [&]<typename T>(T) { AddLoopsOfType<T>(loops); });
  }
  return loops;
}

}  // namespace

constinit const MapLoops kPlainLoops = MakeLoops();

}  // namespace scull::cpu
