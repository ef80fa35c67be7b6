// These rules import the ops of the domain ai.onnx.ml that surround scikit-learn's neural networks.
// Their settings are attributes, and so never train.
#include <cmath>

#include "scull/io/formats/rules/families.h"
#include "scull/io/formats/rules/operands.h"
#include "scull/operators/tensor/indexing.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

// x and the numbers in its type, ready to broadcast. There is one number, or one for each feature.
template <typename T>
absl::StatusOr<Vars> WithList(const NodeUse& use, const Var& x, const std::vector<T>& numbers) {
  SCULL_ASSIGN_OR_RETURN(Tensor list, Tensor::FromValues({std::ssize(numbers)}, numbers));
  SCULL_ASSIGN_OR_RETURN(list, list.Cast(x.dtype()));
  return use.Matched({x, use.builder().Constant(list)});
}

RuleResult Scaler(const NodeUse& use) {
  const Floats offset = use.FloatList("offset"), scale = use.FloatList("scale");
  if (offset.empty() || scale.empty()) return InvalidArgument("it needs an offset and a scale");
  SCULL_ASSIGN_OR_RETURN(const Vars terms, WithList(use, AsFloats(use.x()), offset));
  SCULL_ASSIGN_OR_RETURN(const Vars factors, WithList(use, terms[0] - terms[1], scale));
  return Vars{Cast(factors[0] * factors[1], DType::kFloat32)};
}

RuleResult Imputer(const NodeUse& use) {
  const Var x = use.x();
  if (!IsFloat(x.dtype())) {
    SCULL_ASSIGN_OR_RETURN(const Vars both, WithList(use, x, use.IntList("imputed_value_int64s")));
    return Vars{Where(Equal(both[0], use.Int("replaced_value_int64")), both[1], both[0])};
  }
  SCULL_ASSIGN_OR_RETURN(const Vars both, WithList(use, x, use.FloatList("imputed_value_floats")));
  const double marker = use.Float("replaced_value_float");
  const Var is_missing = std::isnan(marker) ? IsNan(both[0]) : Equal(both[0], marker);
  return Vars{Where(is_missing, both[1], both[0])};
}

RuleResult Normalizer(const NodeUse& use) {
  // ONNX's reference and ONNX Runtime disagree on whether MAX takes absolute values.
  const std::string kind = use.String("norm", "MAX");
  if (kind != "L1" && kind != "L2") return Unsupported("the norm '", kind, "'");
  const Var x = Cast(use.x(), DType::kFloat32);
  const Var norm = LpNorm(x, kind == "L1" ? 1 : 2, {-1});
  return Vars{x / Where(Equal(norm, 0), 1, norm)};
}

RuleResult Binarizer(const NodeUse& use) {
  return Vars{Cast(AsFloats(use.x()) > use.Float("threshold"), use.x().dtype())};
}

// A vector counts as a matrix of one row.
RuleResult ArrayFeatureExtractor(const NodeUse& use) {
  SCULL_RETURN_IF_ERROR(ExpectRank(use.x(), "the data", 1, kAnyRank));
  const Var table = use.x().rank() == 1 ? Unsqueeze(use.x(), 0) : use.x();
  const Var indices = Reshape(use.x(1), {Product(use.x(1).shape())});
  return Vars{Gather(table, indices, {table.rank() - 1})};
}

RuleResult ZipMap(const NodeUse& use) {
  use.Note("a ZipMap gives a matrix with a column for each class, and not a list of maps");
  return use.inputs();
}

}  // namespace

Rules ScikitLearnRules() {
  return {
      {"ai.onnx.ml.ArrayFeatureExtractor", 2, 2, "", ArrayFeatureExtractor},
      {"ai.onnx.ml.Binarizer", 1, 1, "threshold", Binarizer},
      {"ai.onnx.ml.Imputer", 1, 1,
       "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64",
       Imputer},
      {"ai.onnx.ml.Normalizer", 1, 1, "norm", Normalizer},
      {"ai.onnx.ml.Scaler", 1, 1, "offset scale", Scaler},
      {"ai.onnx.ml.ZipMap", 1, 1, "classlabels_int64s classlabels_strings", ZipMap},
  };
}

}  // namespace scull
