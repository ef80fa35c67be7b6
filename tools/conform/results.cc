#include "scull/tools/conform/results.h"

#include "scull/framework/backward.h"
#include "scull/framework/primitives.h"

namespace scull {

void AddResults(Builder builder, const Vars& outputs, const NamedVars& sources) {
  Var loss = builder.Scalar(0, DType::kFloat64);
  Vars weighted, weights;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Var y = builder.Name(Text("y", i), outputs[i]);
    if (sources.empty() || !IsFloat(y.dtype())) continue;
    weighted.push_back(y);
    weights.push_back(builder.Input(Text("dy", i), y.dtype(), y.shape()));
    loss = loss + Cast(ReduceSum(y * weights.back()), DType::kFloat64);
  }
  if (sources.empty()) return;
  Vars inputs;
  for (const auto& [name, source] : sources) inputs.push_back(source);
  builder.Name("loss", loss);
  const auto in_role = builder.InRole(Role::kBackward);
  // Not from the loss, so that the gradients need no kernels but their own.
  const Vars gradients = Pullback(builder, weighted, weights, inputs);
  auto gradient = gradients.begin();
  for (const auto& [name, source] : sources) {
    builder.Name("d." + name, *gradient ? *gradient : FullLike(source, 0));
    ++gradient;
  }
}

std::vector<std::string> ResultNames(const Program& program) {
  std::vector<std::string> names;
  for (int i = 0; program.FindVar(Text("y", i)) != nullptr; ++i) names.push_back(Text("y", i));
  for (const VarDesc& var : program.vars()) {
    if (var.name.starts_with("d.")) names.push_back(var.name);
  }
  return names;
}

TensorMap OfKind(const Program& program, VarKind kind, const TensorMap& values) {
  TensorMap chosen;
  for (const VarDesc& var : program.VarsOfKind(kind)) {
    if (values.contains(var.name)) chosen[var.name] = *values.at(var.name).Cast(var.type.dtype);
  }
  return chosen;
}

absl::StatusOr<TensorMap> Fetch(const Executor& executor, const Program& program,
                                const TensorMap& values, const std::vector<std::string>& names) {
  Scope scope(OfKind(program, VarKind::kState, values));
  SCULL_ASSIGN_OR_RETURN(
      const std::vector<Tensor> fetched,
      executor.Run(program, OfKind(program, VarKind::kInput, values), names, scope));
  SCULL_ASSIGN_OR_RETURN(const TensorMap state, scope.GetAll());
  TensorMap results;
  for (size_t i = 0; i < names.size(); ++i) results[names[i]] = fetched[i];
  for (const auto& [name, value] : state) results["next." + name] = value;
  return results;
}

Tensor TensorOf(const Ints& dims, const std::vector<double>& values, DType dtype) {
  return Tensor::FromValues(dims, values).value().Cast(dtype).value();
}

std::vector<double> DoublesOf(const Tensor& tensor) {
  const Tensor wide = *tensor.Cast(DType::kFloat64);
  return {wide.data<double>().begin(), wide.data<double>().end()};
}

}  // namespace scull
