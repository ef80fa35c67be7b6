// These rules import Softmax, LogSoftmax and Hardmax.
#include <algorithm>

#include "scull/io/formats/rules/families.h"
#include "scull/operators/nn/activations.h"
#include "scull/operators/tensor/reductions.h"

namespace scull {
namespace {

Var Hardmax(const Arg& x, const SoftmaxOptions& options) {
  const Var winner = ArgMax(x, {.axis = options.axis, .keep_dims = true});
  return Cast(Equal(winner, Iota(x.builder(), x.shape(), options.axis)), x.dtype());
}

// Before opset 13, all the axes from "axis" on count as one.
template <Var (*Along)(const Arg&, const SoftmaxOptions&)>
RuleResult OverClasses(const NodeUse& use) {
  const Var x = use.x();
  const bool flattens = use.opset() < 13;
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(use.Int("axis", flattens ? 1 : -1), x.rank()));
  if (!flattens) return Vars{Along(x, {axis})};
  const Shape& shape = x.shape();
  const auto first = shape.begin() + axis;
  const Dim classes = Product({first, shape.end()});
  // If one axis holds all the classes, the others have size 1 and no reshape is needed.
  const auto only = std::find(first, shape.end(), classes);
  if (only != shape.end()) return Vars{Along(x, {only - shape.begin()})};
  return Vars{Reshape(Along(Reshape(x, {Product({shape.begin(), first}), classes}), {1}), shape)};
}

}  // namespace

Rules SoftmaxRules() {
  return {
      {"Softmax", 1, 1, "axis", OverClasses<Softmax>},
      {"LogSoftmax", 1, 1, "axis", OverClasses<LogSoftmax>},
      {"Hardmax", 1, 1, "axis", OverClasses<Hardmax>},
  };
}

}  // namespace scull
