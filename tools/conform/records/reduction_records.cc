// These are the records of reductions, running sums, sorting and matrix products.
#include <algorithm>
#include <cmath>

#include "scull/tools/conform/op_record.h"

namespace scull {
namespace {

// `empty` is the result for no elements.
Reference Reduce(double empty, double (*combine)(double, double)) {
  return [=](const Arrays& x, const Attrs& attrs) -> Arrays {
    Ints kept = x[0].dims, dropped = x[0].dims;
    for (const int64_t axis : attrs.IntList("axes")) {
      kept[x[0].Axis(axis)] = 1;
      dropped[x[0].Axis(axis)] = -1;
    }
    std::erase(dropped, -1);
    Array y(x[0].dtype, kept, empty);
    ForEachIndex(x[0].dims, [&](const Ints& at) { y[at] = combine(y[at], x[0][at]); });
    if (!attrs.Flag("keep_dims")) y.dims = dropped;
    return {y};
  };
}

std::vector<OpCase> ReduceCases() {
  return {{{In({"n", 37})}, {{"axes", Ints{-1}}}},
          {{In({"n", 19})}, {{"axes", Ints{0}}}},
          {{In({"n", 2})}, {{"axes", Ints{}}}},
          {{In({"n", 2, 3})}, {{"axes", Ints{0, 1, 2}}}},
          {{Exactly({3, 3}, {2, 2, 1, 1, kNan, 0, kInf, -kInf, 0})}, {{"axes", Ints{1}}}, false},
          {{In({"n", 3, 2, 5})}, {{"axes", Ints{3, 1}}, {"keep_dims", true}}}};
}

Arrays CumSum(const Arrays& x, const Attrs& attrs) {
  Array y = x[0];
  const size_t axis = y.Axis(attrs.Int("axis"));
  ForEachIndex(y.dims, [&](const Ints& at) {
    if (at[axis] > 0) y[at] += y[With(at, axis, at[axis] - 1)];
  });
  return {y};
}

// An element's place is the number of those that come before it.
Arrays ArgSort(const Arrays& x, const Attrs& attrs) {
  const auto precedes = [descending = attrs.Flag("descending")](double a, double b) {
    if (descending) std::swap(a, b);
    return a < b || (std::isnan(b) && !std::isnan(a));
  };
  Array y(DType::kInt64, x[0].dims);
  const size_t axis = y.Axis(attrs.Int("axis"));
  ForEachIndex(y.dims, [&](const Ints& at) {
    int64_t place = 0;
    for (int64_t i = 0; i < y.dims[axis]; ++i) {
      const double other = x[0][With(at, axis, i)];
      place += i < at[axis] ? !precedes(x[0][at], other) : precedes(other, x[0][at]);
    }
    y[With(at, axis, place)] = static_cast<double>(at[axis]);
  });
  return {y};
}

Ints Flipped(Ints index, bool flip) {
  if (flip) std::swap(index.end()[-1], index.end()[-2]);
  return index;
}

Arrays Matmul(const Arrays& x, const Attrs& attrs) {
  const bool flip_a = attrs.Flag("transpose_a"), flip_b = attrs.Flag("transpose_b");
  const Ints a = Flipped(x[0].dims, flip_a), b = Flipped(x[1].dims, flip_b);
  const Ints dims = CommonDims(
      {Array(x[0].dtype, With(a, a.size() - 1, 1)), Array(x[0].dtype, With(b, b.size() - 2, 1))});
  return {Array(x[0].dtype, dims, [&](const Ints& at) {
    double sum = 0;
    for (int64_t k = 0; k < a.back(); ++k) {
      sum += x[0][Flipped(With(at, at.size() - 1, k), flip_a)] *
             x[1][Flipped(With(at, at.size() - 2, k), flip_b)];
    }
    return sum;
  })};
}

}  // namespace

std::vector<OpRecord> ReductionRecords() {
  return {
      {"reduce_sum", kNumbers, kDifferentiable, Reduce(0, [](double a, double b) { return a + b; }),
       ReduceCases()},
      {"reduce_max", kAll, kDifferentiable,
       Reduce(-kInf, [](double a, double b) { return b > a || std::isnan(b) ? b : a; }),
       ReduceCases()},
      {"reduce_min", kAll, kDifferentiable,
       Reduce(kInf, [](double a, double b) { return b < a || std::isnan(b) ? b : a; }),
       ReduceCases()},
      {"cumsum",
       kNumbers,
       kDifferentiable,
       CumSum,
       {{{In({"n", 19})}, {{"axis", 0}}}, {{In({"n", 5, 2})}, {{"axis", -2}}}}},
      {"argsort",
       kNumbers,
       kNoGradient,
       ArgSort,
       {{{In({"n", 19})}, {{"axis", -1}}},
        {{Exactly({7}, {1, kNan, -kInf, 1, kInf, kNan, 0})}, {{"axis", 0}}},
        {{Exactly({7}, {1, kNan, -kInf, 1, kInf, kNan, 0})}, {{"axis", 0}, {"descending", true}}},
        {{In({"n", 5, 2})}, {{"axis", 1}, {"descending", true}}}}},
      {"matmul",
       kNumbers,
       kDifferentiable,
       Matmul,
       {{{In({"n", 5}), In({5, 19})}},
        {{In({"n", 7}), In({"n", 4})}, {{"transpose_a", true}}},
        {{In({"n", 2, 5}), In({4, 5})}, {{"transpose_b", true}}},
        {{In({"n", 1, 5, 2}), In({3, 4, 5})}, {{"transpose_a", true}, {"transpose_b", true}}}}},
  };
}

}  // namespace scull
