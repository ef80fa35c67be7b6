// This file fills VectorLoops, whose loops are compiled for each vector target: those for float32
// and random bits, and the integer and bool loops that masks and labels use.
#include <algorithm>

#include "scull/executor/cpu/kernels/map/map_loops.h"

#define HWY_TARGET_INCLUDE "scull/executor/cpu/kernels/map/map_vector_loops.cc"
#include "hwy/foreach_target.h"
#include "scull/executor/cpu/kernels/support/reals-inl.h"
#include "scull/executor/cpu/kernels/support/threefry-inl.h"

HWY_BEFORE_NAMESPACE();
namespace scull::cpu::HWY_NAMESPACE {
namespace {

template <auto kFunction, typename... Pointers>
HWY_INLINE void Transform(float* result, int64_t count, Pointers... operands) {
  const FloatTag d;
  int64_t i = 0;
#pragma GCC unroll 2
  for (; i + kFloatLanes <= count; i += kFloatLanes) {
    hn::StoreU(kFunction(hn::LoadU(d, static_cast<const float*>(operands) + i)...), d, result + i);
  }
  if (i == count) return;
  StoreFirst(kFunction(LoadFirst(d, static_cast<const float*>(operands) + i, count - i)...), d,
             result + i, count - i);
}

template <int kArity, auto kFunction>
void FloatLoop(const void* a, const void* b, const void* c, const void* d, void* result,
               int64_t count) {
  auto* floats = static_cast<float*>(result);
  if constexpr (kArity == 1) Transform<kFunction>(floats, count, a);
  if constexpr (kArity == 2) Transform<kFunction>(floats, count, a, b);
  if constexpr (kArity == 3) Transform<kFunction>(floats, count, a, b, c);
  if constexpr (kArity == 4) Transform<kFunction>(floats, count, a, b, c, d);
}

HWY_INLINE Floats Negative(Floats a) { return hn::Neg(a); }
HWY_INLINE Floats Root(Floats a) { return hn::Sqrt(a); }
HWY_INLINE Floats Sum(Floats a, Floats b) { return a + b; }
HWY_INLINE Floats Difference(Floats a, Floats b) { return a - b; }
HWY_INLINE Floats Product(Floats a, Floats b) { return a * b; }
HWY_INLINE Floats Quotient(Floats a, Floats b) { return a / b; }
HWY_INLINE Floats ProductPlus(Floats a, Floats b, Floats c) { return hn::MulAdd(a, b, c); }
HWY_INLINE Floats ProductMinus(Floats a, Floats b, Floats c) { return hn::MulSub(a, b, c); }
HWY_INLINE Floats MinusProduct(Floats a, Floats b, Floats c) { return hn::NegMulAdd(a, b, c); }
HWY_INLINE Floats TwoProducts(Floats a, Floats b, Floats c, Floats d) {
  return hn::MulAdd(a, b, c * d);
}
HWY_INLINE Floats ProductPlusSquare(Floats a, Floats b, Floats c, Floats d) {
  return TwoProducts(a, b, c, d * d);
}
HWY_INLINE Floats OverRoot(Floats a, Floats b, Floats c) { return a / (hn::Sqrt(b) + c); }
HWY_INLINE Floats OverScaledRoot(Floats a, Floats b, Floats c, Floats d) {
  return a / hn::MulAdd(hn::Sqrt(b), c, d);
}
HWY_INLINE Floats IfEqual(Floats a, Floats b, Floats c, Floats d) {
  return hn::IfThenElse(hn::Eq(a, b), c, d);
}
HWY_INLINE Floats IfLess(Floats a, Floats b, Floats c, Floats d) {
  return hn::IfThenElse(hn::Lt(a, b), c, d);
}
HWY_INLINE Floats IfLessEqual(Floats a, Floats b, Floats c, Floats d) {
  return hn::IfThenElse(hn::Le(a, b), c, d);
}

HWY_INLINE WordPair LoadPair(const int64_t* from) {
  WordPair pair;
  hn::LoadInterleaved2(WordTag(), reinterpret_cast<const uint32_t*>(from), pair.low, pair.high);
  return pair;
}

HWY_INLINE void StoreRandom(WordPair bits, int64_t* to) {
  hn::StoreInterleaved2(bits.low, bits.high, WordTag(), reinterpret_cast<uint32_t*>(to));
}

HWY_INLINE void StoreRandom(WordPair bits, float* to) {
  hn::StoreU(UniformOf(bits), FloatTag(), to);
}

template <typename R>
HWY_NOINLINE void HashBatch(const int64_t* keys, const int64_t* counters, R* result) {
  WordPair key[kHashVectors], bits[kHashVectors];
  HWY_UNROLL(4) for (int i = 0; i < kHashVectors; ++i) {
    key[i] = LoadPair(keys + i * kFloatLanes);
    bits[i] = LoadPair(counters + i * kFloatLanes);
  }
  Threefry(key, bits);
  HWY_UNROLL(4)
  for (int i = 0; i < kHashVectors; ++i) StoreRandom(bits[i], result + i * kFloatLanes);
}

template <typename R>
void HashLoop(const void* a, const void* b, const void*, const void*, void* result, int64_t count) {
  const auto* keys = static_cast<const int64_t*>(a);
  const auto* counters = static_cast<const int64_t*>(b);
  int64_t i = 0;
  for (; i + kHashBatch <= count; i += kHashBatch) {
    HashBatch(keys + i, counters + i, static_cast<R*>(result) + i);
  }
  if (i == count) return;
  int64_t last_keys[kHashBatch] = {};
  int64_t last_counters[kHashBatch] = {};
  R last_results[kHashBatch];
  std::copy(keys + i, keys + count, last_keys);
  std::copy(counters + i, counters + count, last_counters);
  HashBatch(last_keys, last_counters, last_results);
  std::copy_n(last_results, count - i, static_cast<R*>(result) + i);
}

// Casts floats to bytes as CastScalar does: they saturate, and NaN gives 0.
template <typename Byte>
void ByteCastLoop(const void* a, const void*, const void*, const void*, void* result,
                  int64_t count) {
  const FloatTag d;
  const hn::Rebind<Byte, FloatTag> bytes;
  const auto cast = [&](Floats x) HWY_ATTR {
    const Floats number = hn::IfThenZeroElse(hn::IsNaN(x), x);
    return hn::DemoteTo(bytes,
                        hn::ConvertTo(IntTag(), hn::Min(hn::Max(number, Splat(-128)), Splat(255))));
  };
  const auto* from = static_cast<const float*>(a);
  auto* to = static_cast<Byte*>(result);
  int64_t i = 0;
  for (; i + kFloatLanes <= count; i += kFloatLanes)
    hn::StoreU(cast(hn::LoadU(d, from + i)), bytes, to + i);
  for (; i < count; ++i) to[i] = CastScalar<Byte>(from[i]);
}

void WidenLoop(const void* a, const void*, const void*, const void*, void* result, int64_t count) {
  ForVectors(count, [&](int64_t at, int64_t lanes) SCULL_INLINE_LAMBDA {
    StoreUpTo(LoadUpTo(d, static_cast<const BFloat16*>(a) + at, lanes), d,
              static_cast<float*>(result) + at, lanes);
  });
}

// Unlike the kernels' own stores, a cast keeps denormals on every CPU.
void NarrowLoop(const void* a, const void*, const void*, const void*, void* result, int64_t count) {
  ForVectors(count, [&](int64_t at, int64_t lanes) SCULL_INLINE_LAMBDA {
    const auto bits = RoundedBits(LoadUpTo(d, static_cast<const float*>(a) + at, lanes));
    StoreUpTo(hn::TruncateTo(HalvesTag(), bits), HalvesTag(), static_cast<uint16_t*>(result) + at,
              lanes);
  });
}

// A plain loop, compiled with this target's instructions.
template <MapLoop kLoop>
void OnTarget(const void* a, const void* b, const void* c, const void* d, void* result,
              int64_t count) {
  kLoop(a, b, c, d, result, count);
}

template <typename T, Scalar... kOps>
constexpr void AddPlainLoops(MapLoops& loops) {
  ((loops[LoopId(kOps, DTypeOf<T>())] = OnTarget<BinaryLoop<kOps, T>>), ...);
  loops[FillLoopId(DTypeOf<T>())] = OnTarget<FillLoop<T>>;
  loops[LoopId(Scalar::kSelect, DTypeOf<T>())] = OnTarget<SelectLoop<T>>;
}

constexpr MapLoops MakeLoops() {
  using enum Scalar;
  constexpr DType kFloat = DType::kFloat32;
  MapLoops loops = {};
  loops[LoopId(kNeg, kFloat)] = FloatLoop<1, Negative>;
  loops[LoopId(kAbs, kFloat)] = FloatLoop<1, Magnitude>;
  loops[LoopId(kFloor, kFloat)] = FloatLoop<1, RoundDown>;
  loops[LoopId(kRound, kFloat)] = FloatLoop<1, RoundToEven>;
  loops[LoopId(kSqrt, kFloat)] = FloatLoop<1, Root>;
  loops[LoopId(kExp, kFloat)] = FloatLoop<1, Exp>;
  loops[LoopId(kExpm1, kFloat)] = FloatLoop<1, Expm1>;
  loops[LoopId(kLog, kFloat)] = FloatLoop<1, Log>;
  loops[LoopId(kLog1p, kFloat)] = FloatLoop<1, Log1p>;
  loops[LoopId(kTanh, kFloat)] = FloatLoop<1, Tanh>;
  loops[LoopId(kErf, kFloat)] = FloatLoop<1, Erf>;
  loops[LoopId(kSin, kFloat)] = FloatLoop<1, Sinusoid<0>>;
  loops[LoopId(kCos, kFloat)] = FloatLoop<1, Sinusoid<1>>;
  loops[LoopId(kAdd, kFloat)] = FloatLoop<2, Sum>;
  loops[LoopId(kSub, kFloat)] = FloatLoop<2, Difference>;
  loops[LoopId(kMul, kFloat)] = FloatLoop<2, Product>;
  loops[LoopId(kDiv, kFloat)] = FloatLoop<2, Quotient>;
  loops[LoopId(kMax, kFloat)] = FloatLoop<2, Maximum>;
  loops[LoopId(kMin, kFloat)] = FloatLoop<2, Minimum>;
  loops[LoopId(Wide::kMulAdd)] = FloatLoop<3, ProductPlus>;
  loops[LoopId(Wide::kMulSub)] = FloatLoop<3, ProductMinus>;
  loops[LoopId(Wide::kNegMulAdd)] = FloatLoop<3, MinusProduct>;
  loops[LoopId(Wide::kTwoProducts)] = FloatLoop<4, TwoProducts>;
  loops[LoopId(Wide::kProductPlusSquare)] = FloatLoop<4, ProductPlusSquare>;
  loops[LoopId(Wide::kOverRoot)] = FloatLoop<3, OverRoot>;
  loops[LoopId(Wide::kOverScaledRoot)] = FloatLoop<4, OverScaledRoot>;
  loops[LoopId(Wide::kSelectEqual)] = FloatLoop<4, IfEqual>;
  loops[LoopId(Wide::kSelectLess)] = FloatLoop<4, IfLess>;
  loops[LoopId(Wide::kSelectLessEqual)] = FloatLoop<4, IfLessEqual>;
  loops[LoopId(kHash, DType::kInt64)] = HashLoop<int64_t>;
  loops[LoopId(kUniform, DType::kInt64)] = HashLoop<float>;
  loops[CastLoopId(DType::kBFloat16, kFloat)] = WidenLoop;
  loops[CastLoopId(kFloat, DType::kBFloat16)] = NarrowLoop;
  loops[CastLoopId(DType::kBool, kFloat)] = OnTarget<kCastLoop<uint8_t, float>>;
  loops[CastLoopId(DType::kUInt8, kFloat)] = OnTarget<kCastLoop<uint8_t, float>>;
  loops[CastLoopId(DType::kInt8, kFloat)] = OnTarget<kCastLoop<int8_t, float>>;
  loops[CastLoopId(kFloat, DType::kUInt8)] = ByteCastLoop<uint8_t>;
  loops[CastLoopId(kFloat, DType::kInt8)] = ByteCastLoop<int8_t>;
  loops[CastLoopId(DType::kInt64, kFloat)] = OnTarget<kCastLoop<int64_t, float>>;
  AddPlainLoops<float, kEqual, kLess, kLessEqual>(loops);
  AddPlainLoops<int64_t, kAdd, kEqual, kLess, kLessEqual>(loops);
  return loops;
}

constexpr MapLoops kLoops = MakeLoops();

const MapLoops* LoopsOfTarget() { return &kLoops; }

}  // namespace
}  // namespace scull::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace scull::cpu {

const MapLoops& VectorLoops() { return *SCULL_DISPATCH(LoopsOfTarget)(); }

}  // namespace scull::cpu
#endif
