// Small models for the tests of shapes, each with a Predictor that chooses shapes and one that
// does not.
#pragma once

#include <functional>

#include "scull/estimator/predictor.h"
#include "scull/operators/operators.h"
#include "scull/tests/support/programs.h"

namespace scull {

inline constexpr int64_t kWidth = 8, kVocabulary = 50;

// Declares only the inputs that a model asks for.
struct Inputs {
  Var x() { return builder.Input("x", DType::kFloat32, {"batch", "length", kWidth}); }
  Var row() { return builder.Input("row", DType::kFloat32, {"batch", kWidth}); }
  Var ids() { return builder.Input("ids", DType::kInt64, {"batch", "length"}); }
  Var mask() { return builder.Input("mask", DType::kInt64, {"batch", "length"}); }

  Builder builder{StandardOps()};
};

using ModelBody = std::function<Vars(Inputs&)>;

inline InferenceModel ModelOf(const ModelBody& body) {
  Inputs inputs;
  Signature signature{kDefaultSignature};
  for (const Var& output : body(inputs))
    signature.outputs.emplace_back(Text("y", signature.outputs.size()), output.name());
  const absl::StatusOr<ProgramPair> programs = inputs.builder.Build();
  EXPECT_OK(programs);
  Scope scope;
  EXPECT_OK(Executor({.threads = 1}).Run(programs.value().startup, {}, {}, scope));
  return {WithSignatures(programs->main, {signature}).value(), scope.GetAll().value()};
}

// Every input that a model may have. A mask has holes anywhere, and some of its rows are all 0.
inline TensorMap RandomCall(int64_t rows, int64_t length, std::mt19937& random) {
  Ints ids, mask;
  for (int64_t row = 0; row < rows; ++row) {
    const bool is_hidden = random() % 5 == 0;
    for (int64_t at = 0; at < length; ++at) {
      ids.push_back(static_cast<int64_t>(random() % kVocabulary));
      mask.push_back(!is_hidden && random() % 4 != 0 ? 1 : 0);
    }
  }
  return {{"x", RandomTensor({rows, length, kWidth}, random())},
          {"row", RandomTensor({rows, kWidth}, random())},
          {"ids", Tensor::FromValues({rows, length}, ids).value()},
          {"mask", Tensor::FromValues({rows, length}, mask).value()}};
}

// A stack of layers, which makes a program too large to count as tiny.
inline Var Deep(Var x, int layers = 30) {
  for (int layer = 0; layer < layers; ++layer)
    x = x + Tanh(Linear(Text("deep", layer), x, {.units = kWidth})) * 0.1;
  return x;
}

// An encoder with a table of 100 positions. It gives each token's vector, and their masked mean.
inline Vars SmallEncoder(Inputs& in) {
  const Var ids = in.ids(), mask = in.mask();
  Var x = Embedding("words", ids, {.rows = kVocabulary, .units = kWidth}) +
          Embedding("places", Iota(in.builder, {1, ids.dim(1)}, 1), {.rows = 100, .units = kWidth});
  x = x + MultiHeadAttention("attention", x, {.heads = 2}, {.key_padding_mask = Equal(mask, 0)});
  x = LayerNorm("norm", Deep(x, 8));
  const Var weights = Unsqueeze(Cast(mask, DType::kFloat32), 2);
  return {x, ReduceSum(x * weights, {1}) / Maximum(ReduceSum(weights, {1}), 1)};
}

struct Predictors {
  explicit Predictors(const ModelBody& body) : Predictors(ModelOf(body)) {}
  explicit Predictors(const InferenceModel& model)
      : shaped(Predictor::Create(model, {{.threads = 1}}).value()),
        exact(
            Predictor::Create(model, {.executor = {.threads = 1}, .exact_shapes = true}).value()) {}

  // Expects what a run at the call's own shape gives: the same error, or the same within rounding.
  void ExpectExact(const TensorMap& call, const absl::StatusOr<TensorMap>& outputs) const {
    const absl::StatusOr<TensorMap> expected = exact.Predict(call);
    ASSERT_EQ(outputs.status(), expected.status());
    if (!expected.ok()) return;
    ASSERT_EQ(NamesOf(*outputs), NamesOf(*expected));
    for (const auto& [name, value] : *expected)
      EXPECT_TRUE(IsClose(outputs->at(name), value, 1e-5)) << name;
  }
  void ExpectExact(const TensorMap& call) const { ExpectExact(call, shaped.Predict(call)); }
  int64_t compilations() const { return shaped.executor().compilations(); }

  Predictor shaped, exact;
};

}  // namespace scull
