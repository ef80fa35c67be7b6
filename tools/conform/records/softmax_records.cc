// These are the records of softmax and the ops behind the losses.
#include <cmath>

#include "scull/tools/conform/op_record.h"

namespace scull {
namespace {

using Element = std::function<double(const Ints&)>;

// The sum of `element` over the line along `axis` that passes through `at`.
double LineSum(const Array& x, int64_t axis, const Ints& at, const Element& element) {
  double sum = 0;
  for (int64_t i = 0; i < x.dims[x.Axis(axis)]; ++i) sum += element(With(at, x.Axis(axis), i));
  return sum;
}

double Probability(const Array& x, int64_t axis, const Ints& at) {
  if (x[at] == -kInf) return 0;
  return 1 / LineSum(x, axis, at, [&](const Ints& other) { return std::exp(x[other] - x[at]); });
}

// A reference whose result has the first operand's type.
Reference AlongAxis(double (*element)(const Arrays& x, int64_t axis, const Ints& at)) {
  return [element](const Arrays& x, const Attrs& attrs) -> Arrays {
    return {Array(x[0].dtype, x[0].dims,
                  [&](const Ints& at) { return element(x, attrs.Int("axis"), at); })};
  };
}

double Softmax(const Arrays& x, int64_t axis, const Ints& at) {
  return Probability(x[0], axis, at);
}
double LogSoftmax(const Arrays& x, int64_t axis, const Ints& at) {
  return std::log(Softmax(x, axis, at));
}
double SoftmaxGrad(const Arrays& x, int64_t axis, const Ints& at) {
  return LineSum(x[0], axis, at,
                 [&](const Ints& i) { return x[1][i] * x[0][i] * ((i == at) - x[0][at]); });
}
double LogSoftmaxGrad(const Arrays& x, int64_t axis, const Ints& at) {
  return LineSum(x[0], axis, at,
                 [&](const Ints& i) { return x[1][i] * ((i == at) - std::exp(x[0][at])); });
}

Arrays CrossEntropy(const Arrays& x, const Attrs&) {
  return {Array(x[0].dtype, x[1].dims, [&](const Ints& row) {
    const auto label = static_cast<int64_t>(x[1][row]);
    return label < 0 ? 0 : -LogSoftmax(x, 1, {row[0], label});
  })};
}

double CrossEntropyGrad(const Arrays& x, int64_t, const Ints& at) {
  const auto label = static_cast<int64_t>(x[1].values[at[0]]);
  return label < 0 ? 0 : x[2].values[at[0]] * (Softmax(x, 1, at) - (at[1] == label));
}

Arrays LinearCrossEntropy(const Arrays& x, const Attrs& attrs) {
  const int64_t classes = x[1].dims[0];
  const Array logits(x[0].dtype, {x[0].dims[0], classes}, [&](const Ints& at) {
    return LineSum(x[0], 1, {at[0], 0},
                   [&](const Ints& i) { return x[0][i] * x[1][{at[1], i[1]}]; });
  });
  const Array errors(x[0].dtype, logits.dims, [&](const Ints& at) {
    const auto label = static_cast<int64_t>(x[2].values[at[0]]);
    return label < 0 ? 0 : Probability(logits, 1, at) - (at[1] == label);
  });
  const Array gradients(x[0].dtype, x[0].dims, [&](const Ints& at) {
    return LineSum(errors, 1, at, [&](const Ints& i) { return errors[i] * x[1][{i[1], at[1]}]; });
  });
  return {CrossEntropy({logits, x[2]}, attrs)[0], gradients};
}

double WeightedMean(const Arrays& x, int64_t, const Ints& at) {
  return x[1][at] == 0 ? 0 : x[0][at] / x[1][at];
}

std::vector<OpCase> ForwardCases() {
  return {{{In({"n", 19})}, {{"axis", -1}}},
          {{In({"n", 5}, 990, 1010)}, {{"axis", 1}}},
          {{Exactly({1, 1, 3}, {-kInf, 0, 1})}, {{"axis", 2}}, false},
          {{In({"n", 4, 3})}, {{"axis", 1}}}};
}

std::vector<OpCase> BackwardCases(double low, double high) {
  return {{{In({"n", 19}, low, high), In({"n", 19})}, {{"axis", -1}}},
          {{In({"n", 4, 3}, low, high), In({"n", 4, 3})}, {{"axis", 1}}}};
}

}  // namespace

std::vector<OpRecord> SoftmaxRecords() {
  return {
      {"softmax", kFloats, kDifferentiable, AlongAxis(Softmax), ForwardCases(),
       [](const Arrays& x, const Attrs& attrs) {
         return (attrs.Int("axis") + 1) % std::ssize(x[0].dims) == 0 && x[0].dims.back() >= 8;
       }},
      {"log_softmax", kFloats, kDifferentiable, AlongAxis(LogSoftmax), ForwardCases()},
      {"softmax_grad", kFloats, kNoGradient, AlongAxis(SoftmaxGrad), BackwardCases(0, 0.3)},
      {"log_softmax_grad", kFloats, kNoGradient, AlongAxis(LogSoftmaxGrad), BackwardCases(-5, -1)},
      {.type = "softmax_cross_entropy",
       .takes = kFloats,
       .derivative = kDifferentiable,
       .reference = CrossEntropy,
       .cases = {{{In({"n", 19}), Int64s({"n"}, 0, 19)}},
                 {{In({6, 4}, 990, 1010), Int64s({6}, -2, 4)}}},
       .checks_values = true},
      {.type = "linear_cross_entropy",
       .takes = kFloats,
       .derivative = kDifferentiable,
       .reference = LinearCrossEntropy,
       .cases = {{{In({"n", 7}), In({19, 7}), Int64s({"n"}, 0, 19)}},
                 {{In({6, 3}), In({4, 3}), Int64s({6}, -2, 4)}}},
       .has_fast_kernel = Always,
       .checks_values = true},
      {"softmax_cross_entropy_grad",
       kFloats,
       kNoGradient,
       AlongAxis(CrossEntropyGrad),
       {{{In({"n", 19}), Int64s({"n"}, 0, 19), In({"n"})}},
        {{In({6, 4}), Int64s({6}, -2, 4), In({6})}}}},
      {"weighted_mean",
       kFloats,
       kDifferentiable,
       AlongAxis(WeightedMean),
       {{{In({}, 1, 9), In({}, 1, 4)}}, {{In({}, 1, 9), Exactly({}, {0})}, {}, false}}},
  };
}

}  // namespace scull
