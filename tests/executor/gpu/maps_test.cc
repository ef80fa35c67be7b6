// Every scalar operation in every type, on every pair of hard values.
#include <limits>

#include "scull/tests/executor/gpu/on_gpu.h"

namespace scull {
namespace {

using enum DType;

template <typename T>
std::vector<T> HardValues() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {Limits::lowest(), Limits::max()};
  for (const int value : {0, 1, -1, 2, 7, -7, 100}) values.push_back(static_cast<T>(value));
  if constexpr (std::is_floating_point_v<T>) {
    values.insert(values.end(), {-0.0, 0.5, -2.5, 0x1p-20, 255.5, -40000, 0x1p31, 0x1p63, 0x1p64,
                                 Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()});
  }
  return values;
}

// Each program costs a compilation, so one map holds many operations and a row shows each.
class Rows {
 public:
  Rows(Comparison& comparison, DType dtype, int64_t count) {
    VisitDType(dtype, [&]<typename T>(T) {
      const std::vector<T> values = HardValues<T>();
      const int64_t size = std::ssize(values);
      std::vector<T> first, second;
      std::vector<int32_t> rows;
      for (int64_t i = 0; i < count * size * size; ++i) {
        first.push_back(values[i / size % size]);
        second.push_back(values[i % size]);
        rows.push_back(i / size / size);
      }
      a = comparison.Input(*Tensor::FromValues({count, size, size}, first));
      b = comparison.Input(*Tensor::FromValues({count, size, size}, second));
      row_ = comparison.Input(*Tensor::FromValues({count, size, size}, rows));
    });
  }

  Var Of(const Vars& results) const {
    Var all = results[0];
    for (int i = 1; i < std::ssize(results); ++i) all = Where(Equal(row_, i), results[i], all);
    return all;
  }

  Var a, b;

 private:
  Var row_;
};

void AddArithmetic(Comparison& comparison, DType dtype) {
  const Rows rows(comparison, dtype, 14);
  const Var &a = rows.a, &b = rows.b;
  Vars results = {Where(a < b, a, Cast(a <= b, dtype)), Cast(Equal(a, b), dtype)};
  // Which of two zeros is the larger is left open.
  const Var other = IsFloat(dtype) ? Where(Equal(a, b), a, b) : b;
  results.insert(results.end(), {Maximum(a, other), Minimum(a, other)});
  if (dtype != kBool)
    results.insert(results.end(), {-a, Abs(a), a + b, a - b, a * b, Remainder(a, b)});
  if (IsInteger(dtype)) results.push_back(a / b);
  if (IsFloat(dtype)) {
    results.insert(results.end(), {Floor(a), Round(a)});
  } else {
    results.insert(results.end(), {~a & b, a | b, a ^ b});
  }
  comparison.Add(Text("arithmetic in ", DTypeName(dtype)), rows.Of(results));
}

void AddFunctions(Comparison& comparison, DType dtype) {
  const Rows rows(comparison, dtype, 11);
  const Var &a = rows.a, &b = rows.b;
  const bool is_single = dtype == kFloat32;
  comparison.Add(Text("functions in ", DTypeName(dtype)),
                 rows.Of({a / b, Sqrt(a), Exp(a), Expm1(a), Log(a), Log1p(a), Tanh(a), Erf(a),
                          Sin(a), Cos(a), Pow(a, b)}),
                 is_single ? 2e-6 : 4e-15, is_single ? 1e-30 : 1e-300);
}

void AddCasts(Comparison& comparison, DType from) {
  const Rows rows(comparison, from, kDTypeCount);
  Vars results;
  for (const ElementType& type : kElementTypes) {
    if (IsHalf(type.dtype)) continue;  // It would take the whole map to the CPU.
    const Var cast = Cast(rows.a, type.dtype);
    // A float shows as itself, and an integer by its remainder, which a float64 holds exactly.
    results.push_back(
        Cast(IsInteger(cast.dtype()) && SizeOf(cast.dtype()) == 8 ? Remainder(cast, 1000003) : cast,
             kFloat64));
  }
  comparison.Add(Text("casts from ", DTypeName(from)), rows.Of(results));
}

TEST_F(Gpu, MapsMatchTheCpu) {
  Comparison comparison;
  for (const ElementType& type : kElementTypes) {
    if (!IsHalf(type.dtype)) AddArithmetic(comparison, type.dtype);
  }
  for (const DType dtype : {kFloat32, kFloat64}) AddFunctions(comparison, dtype);
  for (const DType dtype : {kFloat32, kFloat64, kInt8, kUInt32, kInt64, kUInt64})
    AddCasts(comparison, dtype);

  const Rows keys(comparison, kInt64, 2);
  comparison.Add("random bits", keys.Of({Hash(keys.a, keys.b),
                                         Cast(HashToUniform(keys.a, keys.b) * 0x1p24, kInt64)}));
  // Whole numbers, since the CPU rounds a product and a sum as one.
  const auto whole = [&](const Ints& dims) { return comparison.Integers(dims, 1, 999, kFloat32); };
  const Var x = whole({3, 5, 7, 11});
  const Var turned = Transpose(Reverse(x, {.axes = {1, 3}}), {2, 0, 3, 1});
  comparison.Add("strides", turned * whole({3, 1, 5}) + whole({}) +
                                Cast(Iota(comparison.builder, turned.shape(), 2), kFloat32));
  comparison.Check({"map"});
}

}  // namespace
}  // namespace scull
