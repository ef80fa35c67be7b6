// These rules convert Caffe's activations and arithmetic.
#include <cmath>

#include "scull/io/formats/caffe/layer_use.h"

namespace scull {
namespace {

LayerResult Unary(const LayerUse& use, const char* op, const NetAttrs& attrs = {}) {
  return BlobValues{use.draft.Add(op, {use.x()}, attrs)};
}

LayerResult ReluLayer(const LayerUse& use) {
  const double slope = use.layer.relu_param().negative_slope();
  return slope == 0 ? Unary(use, "Relu") : Unary(use, "LeakyRelu", {{"alpha", slope}});
}

LayerResult Relu6(const LayerUse& use) {
  if (use.layer.relu_param().negative_slope() != 0) return Unsupported("negative_slope");
  return BlobValues{
      use.draft.Add("Clip", {use.x(), use.draft.Constant(0.0), use.draft.Constant(6.0)})};
}

LayerResult Dropout(const LayerUse& use) {
  const BlobValue ratio = use.draft.Constant(use.layer.dropout_param().dropout_ratio());
  return BlobValues{use.draft.Add("Dropout", {use.x(), ratio})};
}

LayerResult PowerLayer(const LayerUse& use) {
  const caffe::Power& settings = use.layer.power_param();
  const BlobValue base = ScaledAndShifted(use.draft, use.x(), settings.scale(), settings.shift());
  if (settings.power() == 1) return BlobValues{use.draft.Add("Identity", {base})};
  return BlobValues{use.draft.Add("Pow", {base, use.draft.Constant(settings.power())})};
}

LayerResult ExpOrLog(const LayerUse& use) {
  const bool is_exp = use.layer.type() == "Exp";
  const caffe::ExpOrLog& settings = is_exp ? use.layer.exp_param() : use.layer.log_param();
  const double base = settings.base(), natural = base == -1 ? 1 : std::log(base);
  if (!std::isfinite(natural) || natural == 0) {
    return InvalidArgument("base is ", base, ", expected -1, or a positive number other than 1");
  }
  const double inner = is_exp ? natural : 1;
  const BlobValue x =
      ScaledAndShifted(use.draft, use.x(), settings.scale() * inner, settings.shift() * inner);
  const BlobValue y = use.draft.Add(use.layer.type(), {x});
  return BlobValues{ScaledAndShifted(use.draft, y, inner / natural, 0)};
}

LayerResult Eltwise(const LayerUse& use) {
  const caffe::Eltwise& settings = use.layer.eltwise_param();
  BlobValues terms = use.bottoms;
  if (settings.coeff_size() > 0 && settings.coeff_size() != std::ssize(terms)) {
    return InvalidArgument("it has ", settings.coeff_size(), " coeff for ", terms.size(),
                           " bottoms");
  }
  if (settings.operation() == caffe::Eltwise::MAX) return BlobValues{use.draft.Add("Max", terms)};
  const bool sums = settings.operation() == caffe::Eltwise::SUM;
  for (int i = 0; sums && i < settings.coeff_size(); ++i) {
    terms[i] = ScaledAndShifted(use.draft, terms[i], settings.coeff(i), 0);
  }
  for (size_t i = 1; i < terms.size(); ++i) {
    terms[0] = use.draft.Add(sums ? "Add" : "Mul", {terms[0], terms[i]});
  }
  return BlobValues{terms[0]};
}

// The squeeze-and-excitation nets' a * x + y, with one a for each row and channel.
LayerResult Axpy(const LayerUse& use) {
  SCULL_ASSIGN_OR_RETURN(const BlobValue gate, use.draft.Aligned(use.x(), use.bottoms[1], 0));
  return BlobValues{
      use.draft.Add("Add", {use.draft.Add("Mul", {use.bottoms[1], gate}), use.bottoms[2]})};
}

}  // namespace

BlobValue ScaledAndShifted(NetDraft& draft, BlobValue x, double scale, double shift) {
  if (scale != 1) x = draft.Add("Mul", {x, draft.Constant(scale)});
  if (shift != 0) x = draft.Add("Add", {x, draft.Constant(shift)});
  return x;
}

std::vector<LayerRule> ElementLayers() {
  return {
      {"ReLU", 1, 1, ReluLayer},
      {"ReLU6", 1, 1, Relu6},
      {"Sigmoid", 1, 1, [](const LayerUse& use) { return Unary(use, "Sigmoid"); }},
      {"TanH", 1, 1, [](const LayerUse& use) { return Unary(use, "Tanh"); }},
      {"AbsVal", 1, 1, [](const LayerUse& use) { return Unary(use, "Abs"); }},
      {"BNLL", 1, 1, [](const LayerUse& use) { return Unary(use, "Softplus"); }},
      {"ELU", 1, 1,
       [](const LayerUse& use) {
         return Unary(use, "Elu", {{"alpha", double{use.layer.elu_param().alpha()}}});
       }},
      {"Softmax", 1, 1,
       [](const LayerUse& use) {
         return Unary(use, "Softmax", {{"axis", int64_t{use.layer.softmax_param().axis()}}});
       }},
      {"Dropout", 1, 1, Dropout},
      {"Power", 1, 1, PowerLayer},
      {"Exp", 1, 1, ExpOrLog},
      {"Log", 1, 1, ExpOrLog},
      {"Eltwise", 2, kAnyInputs, Eltwise},
      {"Axpy", 3, 3, Axpy},
  };
}

}  // namespace scull
