// A model that takes sequences of any length should still do so after training on tensors, whose
// rows are all equally long. WithFreeLength opens that axis again for evaluation and prediction.

#include "scull/estimator/config/context.h"

namespace scull {
namespace {

constexpr char kSharedLength[] = "length";

struct FreeAxis {
  size_t axis = 0;  // Of a row.
  std::string name;
};
using FreeAxes = std::map<std::string, FreeAxis>;  // By field.

// The first axis that the model's file leaves open in each sequence that it takes.
FreeAxes DeclaredAxes(const Network& network, const ConfigContext& context) {
  FreeAxes axes;
  for (const auto& [name, shape] : network.declared_shapes) {
    const Field* field = context.FindField(name);
    if (field == nullptr || shape.size() != field->row_dims.size() + 1 || shape.size() > 3)
      continue;
    for (size_t axis = 0; axis < field->row_dims.size(); ++axis) {
      const std::string symbol = shape[axis + 1].symbol();
      if (!symbol.empty() && symbol != kBatchSymbol) axes.emplace(name, FreeAxis{axis, symbol});
    }
  }
  return axes;
}

// Adds the other fields that have a value for each position, as a mask or the tokens' labels do.
FreeAxes WithCompanions(FreeAxes axes, const ConfigContext& context) {
  const auto [first_name, first] = *axes.begin();
  const int64_t length = context.FindField(first_name)->row_dims[first.axis];
  for (const Field& field : context.fields) {
    if (!field.row_dims.empty() && field.row_dims[0] == length)
      axes.emplace(field.name, FreeAxis{0, first.name});
  }
  return axes;
}

// Some exporters give each input's length a name of its own, though they must all be equal.
FreeAxes UnderOneName(FreeAxes axes) {
  for (auto& [field, axis] : axes) axis.name = kSharedLength;
  return axes;
}

// Training keeps the length of its data, for which it is quickest.
ModelFunction Freed(const ModelFunction& model, const FreeAxes& axes) {
  return [model, axes](const Features& in, Mode mode) {
    if (mode == Mode::kTrain) return model(in, mode);
    Features freed = in;
    for (Field field : in.fields()) {
      const auto found = axes.find(field.name);
      if (found == axes.end() || found->second.axis >= field.row_dims.size()) continue;
      field.row_dims[found->second.axis] = kAnyLength;
      field.length_name = found->second.name;
      freed = freed.With(field, [builder = in.builder(), field] {
        return Features(builder, {field})[field.name];
      });
    }
    return model(freed, mode);
  };
}

absl::Status TryBuilding(const ModelFunction& model, const ConfigContext& context) {
  for (const Mode mode : {Mode::kEval, Mode::kPredict}) {
    const Builder trial(context.typed.catalogue().ops);
    model(Features(trial, context.fields), mode);
    SCULL_RETURN_IF_ERROR(trial.status());
  }
  return {};
}

}  // namespace

absl::StatusOr<ModelFunction> WithFreeLength(const ModelFunction& model, const Network& network,
                                             ConfigNode& node, ConfigContext& context) {
  if (!node.AsBool().value_or(true)) return model;
  // The preprocessing of a table says how long its texts are.
  const FreeAxes declared = context.preprocessing ? FreeAxes() : DeclaredAxes(network, context);
  if (declared.empty()) {
    if (node.is_null()) return model;
    return node.Error("needs tensors as data, and an import or a program that takes any length");
  }
  const FreeAxes all = WithCompanions(declared, context);
  absl::Status failure;
  for (const FreeAxes& axes : {all, UnderOneName(all), declared, UnderOneName(declared)}) {
    const ModelFunction freed = Freed(model, axes);
    const absl::Status built = TryBuilding(freed, context);
    if (built.ok()) {
      node.Set("true");
      return freed;
    }
    failure.Update(built);
  }
  if (!node.is_null()) return WithContext(failure, node.Where());
  context.Infer(node, "false", "the model does not build for other lengths than the data's");
  return model;
}

}  // namespace scull
