// These are the records of the ops that compute each element by itself.
#include <algorithm>
#include <cmath>

#include "scull/tools/conform/op_record.h"

namespace scull {
namespace {

using enum DType;
using Cases = std::vector<OpCase>;

Reference Map(const std::function<double(double, double)>& function,
              std::optional<DType> result = {}) {
  return [=](const Arrays& x, const Attrs&) -> Arrays {
    return {Array(result.value_or(x[0].dtype), CommonDims(x),
                  [&](const Ints& at) { return function(x[0][at], x.back()[at]); })};
  };
}

// 37 elements end in part of a vector on every target.
Cases UnaryCases(double low = -2, double high = 2) {
  return {{{In({"n", 37}, low, high)}},
          {{Exactly({9}, {0, -1, 0.5, 1.5, 2.5, -2.5, kInf, -kInf, kNan})}, {}, false},
          {{In({}, low, high)}}};
}

Cases BinaryCases(double low = -2, double second_low = -2) {
  const auto pair = [&](const Shape& a, const Shape& b) -> OpCase {
    return {{In(a, low), In(b, second_low)}};
  };
  return {pair({"n", 19}, {"n", 19}),
          {{Exactly({8}, {0, 1, -1, 0, kInf, kNan, 2, -kInf}),
            Exactly({8}, {0, 0, -1, 2, kInf, 1, kNan, 1})},
           {},
           false},
          pair({}, {"n", 2}),
          pair({"n", 1, 3}, {4, 1})};
}

OpRecord Unary(const char* type, double (*function)(double), double low = -2, double high = 2) {
  return {type, kFloats, kDifferentiable, Map([=](double x, double) { return function(x); }),
          UnaryCases(low, high)};
}

OpRecord Binary(const char* type, Takes takes, double (*function)(double, double)) {
  return {type, takes, kDifferentiable, Map(function), BinaryCases()};
}

OpRecord Comparison(const char* type, const std::function<bool(double, double)>& function) {
  return {type, kAll, kNoGradient, Map(function, kBool), BinaryCases()};
}

OpRecord Bitwise(const char* type, const std::function<int64_t(int64_t, int64_t)>& function) {
  return {type, kBits, kNoGradient, Map(function), BinaryCases()};
}

// Integers truncate, and give 0 for a divisor of 0.
OpRecord Division(const char* type, double (*function)(double, double)) {
  const Reference reference = [function](const Arrays& x, const Attrs& attrs) {
    const auto whole = [&](double a, double b) { return b == 0 ? 0 : std::trunc(function(a, b)); };
    return IsFloat(x[0].dtype) ? Map(function)(x, attrs) : Map(whole)(x, attrs);
  };
  return {type, kNumbers, kDifferentiable, reference, BinaryCases(-2, 0.5)};
}

Arrays Not(const Arrays& x, const Attrs& attrs) {
  return Map([&](double a, double) { return x[0].dtype == kBool ? 1 - a : -1 - a; })(x, attrs);
}

Arrays Cast(const Arrays& x, const Attrs& attrs) {
  const DType to = ParseDType(attrs.String("dtype")).value();
  const auto convert = [&](double a, double) -> double {
    if (to == kBool) return a != 0;
    if (IsFloat(to) || !IsFloat(x[0].dtype)) return a;
    const bool byte = to == kUInt8;
    return std::isnan(a) ? 0
                         : std::clamp(std::trunc(a), byte ? 0 : -0x1p31, byte ? 255 : 0x1p31 - 1);
  };
  return Map(convert, to)(x, attrs);
}

Arrays Where(const Arrays& x, const Attrs&) {
  return {Array(x[1].dtype, CommonDims(x),
                [&](const Ints& at) { return x[0][at] != 0 ? x[1][at] : x[2][at]; })};
}

double Hash(double key, double counter) {
  return static_cast<double>(static_cast<int64_t>(ReferenceHash(key, counter)));
}

Cases HashCases() {
  return {{{Int64s({}, 1e12, 2e12), Int64s({"n", 37}, -1e11, 1e11)}},
          {{Int64s({"n", 1}, -9, 9), Int64s({5}, 0, 5)}}};
}

Arrays Gelu(const Arrays& x, const Attrs& attrs) {
  const bool approximate = attrs.String("approximate") == "tanh";
  return Map([=](double v, double) {
    if (!approximate) return v * std::erfc(-v / std::sqrt(2)) / 2;
    return v * (1 + std::tanh(std::sqrt(2 / M_PI) * (v + 0.044715 * v * v * v))) / 2;
  })(x, attrs);
}

// By a central difference of the formula above.
Arrays GeluGrad(const Arrays& x, const Attrs& attrs) {
  const auto at = [&](double step) {
    return Gelu(Map([=](double v, double) { return v + step; })({x[0]}, attrs), attrs)[0];
  };
  constexpr double kStep = 1e-3;
  const auto across = [&](double step) {
    return Map([](double a, double b) { return a - b; })({at(step), at(-step)}, attrs)[0];
  };
  const Arrays slope = Map([](double near, double far) { return (8 * near - far) / (12 * kStep); })(
      {across(kStep), across(2 * kStep)}, attrs);
  return Map([](double a, double b) { return a * b; })({slope[0], x[1]}, attrs);
}

}  // namespace

std::vector<OpRecord> ElementWiseRecords() {
  return {
      {"gelu_grad",
       kFloats,
       kDifferentiable,
       GeluGrad,
       {{{In({"n", 37}, -5, 5), In({"n", 37})}},
        {{In({"n", 37}, -5, 5), In({"n", 37})}, {{"approximate", "tanh"}}}}},
      Unary(
          "sigmoid", [](double x) { return (1 + std::tanh(x / 2)) / 2; }, -8, 8),
      {"gelu",
       kFloats,
       kDifferentiable,
       Gelu,
       {{{In({"n", 37}, -5, 5)}}, {{In({"n", 37}, -5, 5)}, {{"approximate", "tanh"}}}},
       Always},
      {"cast",
       kAll,
       kDifferentiable,
       Cast,
       {{{In({"n", 37})}, {{"dtype", "float64"}}},
        {{In({"n", 37})}, {{"dtype", "float32"}}, false},
        {{Exactly({6}, {0, 0.5, -1, kNan, kInf, -kInf})}, {{"dtype", "bool"}}, false},
        {{Exactly({6}, {0, 2.9, -2.9, kNan, kInf, -kInf})}, {{"dtype", "int32"}}, false},
        {{In({"n", 37}, -40, 40)}, {{"dtype", "uint8"}}}}},
      {"neg", kNumbers, kDifferentiable, Map([](double x, double) { return -x; }), UnaryCases()},
      {"abs", kNumbers, kDifferentiable, Map([](double x, double) { return std::abs(x); }),
       UnaryCases()},
      {"relu", kAll, kDifferentiable, Map([](double x, double) { return x < 0 ? 0 : x; }),
       UnaryCases()},
      Unary("floor", std::floor),
      Unary("round", std::nearbyint),
      Unary("sqrt", std::sqrt, 0.1, 9),
      Unary("exp", std::exp, -5, 3),
      Unary("expm1", std::expm1),
      Unary("log", std::log, 0.1, 9),
      Unary("log1p", std::log1p, -0.9, 3),
      Unary("tanh", std::tanh, -4, 4),
      Unary("erf", std::erf, -4, 4),
      Unary("sin", std::sin, -10, 10),
      Unary("cos", std::cos, -10, 10),
      Binary("add", kNumbers, [](double a, double b) { return a + b; }),
      Binary("sub", kNumbers, [](double a, double b) { return a - b; }),
      Binary("mul", kNumbers, [](double a, double b) { return a * b; }),
      Binary("maximum", kAll, [](double a, double b) { return a > b || std::isnan(a) ? a : b; }),
      Binary("minimum", kAll, [](double a, double b) { return a < b || std::isnan(a) ? a : b; }),
      Division("div", [](double a, double b) { return a / b; }),
      Division("rem", std::fmod),
      {"pow", kFloats, kDifferentiable, Map([](double a, double b) { return std::pow(a, b); }),
       BinaryCases(0.3)},
      {"where",
       kAll,
       kDifferentiable,
       Where,
       {{{In({"n", 19}, -1, 1, kBool), In({"n", 19}), In({"n", 19})}},
        {{In({"n", 1, 3}, -1, 1, kBool), In({2, 1}), In({})}}}},
      {"not", kBits, kNoGradient, Not, UnaryCases()},
      Bitwise("and", std::bit_and()),
      Bitwise("or", std::bit_or()),
      Bitwise("xor", std::bit_xor()),
      Comparison("equal", std::equal_to()),
      Comparison("less", std::less()),
      Comparison("less_equal", std::less_equal()),
      {"hash", kIntegers, kNoGradient, Map(Hash), HashCases()},
      {"hash_to_uniform", kIntegers, kNoGradient, Map(ReferenceUniform, kFloat32), HashCases()},
  };
}

}  // namespace scull
