#include "scull/operators/nn/dense.h"

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"
#include "scull/operators/nn/gated.h"
#include "scull/operators/nn/layer_parameters.h"
#include "scull/operators/tensor/concatenation.h"

namespace scull {
namespace {

struct MatmulEntryOptions {
  SCULL_OPTIONS((bool, transpose_a, false, "Swap the first input's last two axes."),
                (bool, transpose_b, false, "Swap the second input's last two axes."));
};

Var MatmulEntry(const Var& a, const Var& b, const MatmulEntryOptions& options) {
  return Matmul(a, b, {options.transpose_a, options.transpose_b});
}

}  // namespace

Var Linear(const std::string& name, const Arg& x, const LinearOptions& options) {
  Builder builder = x.builder();
  const auto in_scope = builder.InScope(name);
  CheckOption(builder, options.units > 0, "units", options.units, "1 or more");
  if (!HasFixedFeatures(x, -1)) return builder.Fail(builder.status());

  const int64_t features = x.dim(-1).value();
  const Vars parameters = WeightAndBias(x, {options.units, features}, options.units, options);
  return Affine(x, parameters[0], options.bias ? parameters[1] : Var());
}

Var SwiGlu(const std::string& name, const Arg& x, const SwiGluOptions& options) {
  const auto in_scope = x.builder().InScope(name);
  const LinearOptions wider{.units = options.units, .bias = options.bias};
  const Var gate = Linear("gate_proj", x, wider);
  if (!gate.ok()) return gate;
  return Linear("down_proj", Gated(gate, Linear("up_proj", x, wider)),
                {.units = x.dim(-1).value(), .bias = options.bias});
}

Var DotInteraction(const Vars& inputs, const DotInteractionOptions& options,
                   Builder::Caller caller) {
  const Arg blame(inputs.empty() ? Var() : inputs[0], caller);
  Vars groups;
  for (const Var& x : inputs) {
    CheckOption(x.builder(), x.rank() == 2 || x.rank() == 3, "an input", x.type(),
                "[batch, width] or [batch, count, width]");
    groups.push_back(x.rank() == 2 ? Unsqueeze(x, 1) : x);
  }
  const Var vectors = Concat(groups);
  Builder builder = vectors.builder();
  constexpr int64_t kMostVectors = 1 << 10;
  const Dim count = vectors.dim(1);
  const int64_t diagonal = options.with_self ? 1 : 0;
  if (!CheckOption(
          builder,
          count.is_constant() && count.value() + diagonal > 1 && count.value() <= kMostVectors,
          "the number of vectors", count, Text("a constant, 2 or more, up to ", kMostVectors))) {
    return builder.Fail(builder.status());
  }
  Ints pairs;
  for (int64_t i = 0; i < count.value(); ++i) {
    for (int64_t j = 0; j < i + diagonal; ++j) pairs.push_back(i * count.value() + j);
  }
  const Var products = Matmul(vectors, vectors, {.transpose_b = true});
  const Var index = builder.Constant(*Tensor::FromValues({1, std::ssize(pairs)}, pairs));
  return GatherAlong(Reshape(products, {vectors.dim(0), count * count}), index, 1);
}

void AddDenseLayers(Catalogue& catalogue) {
  AddOps(catalogue, GatedOps());
  catalogue.AddLayer<LinearOptions>("linear", "A fully connected layer on the last axis.", Linear);
  catalogue.AddLayer<SwiGluOptions>("swiglu", "A feed-forward block that is gated by swish.",
                                    SwiGlu);
  catalogue.AddLayer<MatmulEntryOptions>(
      "matmul", "The matrix product of the last two axes; the others broadcast.", MatmulEntry);
  catalogue.AddLayer<DotInteractionOptions>(
      "dot_interaction", "The dot product of each pair of its inputs' vectors.",
      [](const Vars& inputs, const DotInteractionOptions& options) {
        return DotInteraction(inputs, options);
      });
}

}  // namespace scull
