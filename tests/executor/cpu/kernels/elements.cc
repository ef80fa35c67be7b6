#include "scull/tests/executor/cpu/kernels/elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "gtest/gtest.h"

namespace scull::cpu {
namespace {

using enum Scalar;
using Integer = __int128;

Number Wrap(DType dtype, Integer value) {
  return VisitDType(dtype, [&]<typename T>(T) -> Number { return static_cast<Widened<T>>(value); });
}

Number EvaluateInteger(Scalar op, DType dtype, Integer a, Integer b) {
  if (op == kNeg) return Wrap(dtype, -a);
  if (op == kAbs) return Wrap(dtype, a < 0 ? -a : a);
  if (op == kNot) return Wrap(dtype, dtype == DType::kBool ? 1 - a : ~a);
  if (op == kAdd) return Wrap(dtype, a + b);
  if (op == kSub) return Wrap(dtype, a - b);
  if (op == kMul) return Wrap(dtype, static_cast<uint64_t>(a) * static_cast<uint64_t>(b));
  if (op == kDiv) return b == 0 ? 0 : Wrap(dtype, a / b);
  if (op == kRem) return b == 0 ? 0 : Wrap(dtype, a % b);
  if (op == kAnd) return Wrap(dtype, a & b);
  return Wrap(dtype, op == kOr ? a | b : a ^ b);
}

double EvaluateFloat(Scalar op, double a, double b) {
  if (op == kNeg) return -a;
  if (op == kAbs) return std::fabs(a);
  if (op == kFloor) return std::floor(a);
  if (op == kRound) return std::rint(a);
  if (op == kSqrt) return std::sqrt(a);
  if (op == kExp) return std::exp(a);
  if (op == kExpm1) return std::expm1(a);
  if (op == kLog) return std::log(a);
  if (op == kLog1p) return std::log1p(a);
  if (op == kTanh) return std::tanh(a);
  if (op == kErf) return std::erf(a);
  if (op == kSin) return std::sin(a);
  if (op == kCos) return std::cos(a);
  if (op == kAdd) return a + b;
  if (op == kSub) return a - b;
  if (op == kMul) return a * b;
  if (op == kDiv) return a / b;
  return op == kRem ? std::fmod(a, b) : std::pow(a, b);
}

}  // namespace

Elements::Elements(DType dtype, int64_t size)
    : dtype_(dtype), width_(SizeOf(dtype)), bytes_(size * width_, 0x5a) {}

Elements::Elements(DType dtype, const std::vector<Number>& values)
    : Elements(dtype, std::ssize(values)) {
  VisitDType(dtype, [&]<typename T>(T) {
    T* to = reinterpret_cast<T*>(data());
    for (const Number value : values) *to++ = static_cast<T>(value);
  });
}

Number Elements::operator[](int64_t i) const {
  return VisitDType(dtype_,
                    [&]<typename T>(T) -> Number { return reinterpret_cast<const T*>(data())[i]; });
}

std::vector<DType> AllDTypes() {
  std::vector<DType> dtypes(kDTypeCount);
  for (int i = 0; i < kDTypeCount; ++i) dtypes[i] = static_cast<DType>(i);
  return dtypes;
}

std::vector<DType> ComputedDTypes() {
  std::vector<DType> dtypes = AllDTypes();
  std::erase_if(dtypes, IsHalf);
  return dtypes;
}

Elements SmallNumbers(DType dtype, int64_t size, std::mt19937& random) {
  Elements elements(dtype, size);
  VisitDType(dtype, [&]<typename T>(T) {
    T* to = reinterpret_cast<T*>(elements.data());
    const int choices = dtype == DType::kBool ? 2 : 61;
    for (int64_t i = 0; i < size; ++i) {
      const int value = static_cast<int>(random() % choices) - choices / 2;
      to[i] = static_cast<T>(value);
    }
  });
  return elements;
}

std::vector<Number> SpecialValues(DType dtype) {
  return VisitDType(dtype, []<typename T>(T) {
    using Limits = std::numeric_limits<T>;
    std::vector<Number> values = {0, 1};
    values.insert(values.end(),
                  {static_cast<Number>(Limits::lowest()), static_cast<Number>(Limits::max())});
    for (const int value : {-1, 2, 3, -7, 100}) values.push_back(static_cast<T>(value));
    if constexpr (Limits::has_infinity) {
      values.push_back(Limits::quiet_NaN());
      for (const Widened<T> wide : std::initializer_list<Widened<T>>{
               0, Limits::infinity(), Limits::denorm_min(), Limits::min(), 1e-20F, 0.49999997F, 0.5,
               1.5, 2.5, 88.7F, 88.8F, 103.9F, 255.5, 8388607.5, 0x1p31, 0x1p63, 0x1p64}) {
        const Number value = static_cast<T>(wide);
        values.insert(values.end(), {value, -value});
      }
    }
    return values;
  });
}

int64_t BitsOf(DType dtype, Number value) {
  int64_t bits = 0;
  std::memcpy(&bits, Elements(dtype, std::vector{value}).data(), SizeOf(dtype));
  return bits;
}

Number Evaluate(Scalar op, DType result, Number a, Number b, Number c) {
  if (op == kSelect) return a != 0 ? b : c;
  if (op == kEqual) return a == b;
  if (op == kLess) return a < b;
  if (op == kLessEqual) return a <= b;
  if (op == kMax || op == kMin) {
    if (std::isnan(a) || std::isnan(b)) return NAN;
    return op == kMax ? std::max(a, b) : std::min(a, b);
  }
  if (op == kCast)
    return VisitDType(result, [&]<typename T>(T) -> Number { return CastScalar<T>(a); });
  if (!IsFloat(result)) {
    return EvaluateInteger(op, result, static_cast<Integer>(a), static_cast<Integer>(b));
  }
  const double value = EvaluateFloat(op, static_cast<double>(a), static_cast<double>(b));
  return result == DType::kFloat32 ? static_cast<float>(value) : value;
}

void ExpectElements(const Elements& actual, const std::vector<Number>& expected) {
  ASSERT_EQ(actual.size(), std::ssize(expected));
  for (int64_t i = 0, size = actual.size(); i < size; ++i) {
    const Number value = actual[i];
    if (value == expected[i] || (std::isnan(value) && std::isnan(expected[i]))) continue;
    FAIL() << DTypeName(actual.dtype()) << " element " << i << " of " << size << " is " << value
           << ", not " << expected[i];
  }
}

int64_t PointCount(const Extent& extent) {
  int64_t points = 1;
  for (int axis = 0; axis < extent.rank; ++axis) points *= extent.dims[axis];
  return points;
}

int64_t OffsetOf(const Extent& extent, const Strides& strides, int64_t position) {
  int64_t offset = 0;
  for (int axis = extent.rank - 1; axis >= 0; position /= extent.dims[axis--]) {
    offset += position % extent.dims[axis] * strides.of[axis];
  }
  return offset;
}

}  // namespace scull::cpu
