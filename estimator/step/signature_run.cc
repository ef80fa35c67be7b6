#include "scull/estimator/step/signature_run.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "scull/estimator/step/feeds.h"
#include "scull/framework/transforms.h"
#include "scull/io/inference_model.h"

namespace scull {
namespace {

// A NaN is not followed through a `where`, which is how a program fills in or masks one.
bool NanReachesRounding(const Program& program, const std::string& input) {
  std::set<std::string> reached = {input};
  const auto is_reached = [&](const std::string& name) { return reached.contains(name); };
  for (const OpDesc& op : program.ops()) {
    if (op.type == "where" || std::ranges::none_of(op.inputs, is_reached)) continue;
    if (op.type == "quantize") return true;
    for (const std::string& output : op.outputs) {
      if (IsFloat(program.FindVar(output)->type.dtype)) reached.insert(output);
    }
  }
  return false;
}

std::vector<std::string> RoundedInputsOf(const Program& program) {
  std::vector<std::string> names;
  if (std::ranges::count(program.ops(), "quantize", &OpDesc::type) == 0) return names;
  for (const VarDesc& input : program.VarsOfKind(VarKind::kInput)) {
    if (IsFloat(input.type.dtype) && NanReachesRounding(program, input.name))
      names.push_back(input.name);
  }
  return names;
}

// The position of the tensor's first NaN, or -1.
int64_t FirstNanIn(const Tensor& tensor) {
  if (tensor.dtype() == DType::kFloat32) {
    // The usual input has none, and a loop with no early exit shows that soonest.
    int has_nan = 0;
    for (const float value : tensor.data<float>()) has_nan |= static_cast<int>(std::isnan(value));
    if (has_nan == 0) return -1;
  }
  for (int64_t i = 0; IsFloat(tensor.dtype()) && i < tensor.size(); ++i) {
    if (std::isnan(tensor.At(i))) return i;
  }
  return -1;
}

absl::Status CheckCanBeRounded(const std::string& name, const Tensor& input) {
  const int64_t position = FirstNanIn(input);
  if (position < 0) return {};
  absl::Status error = InvalidArgument(
      "input '", name, "' holds a NaN, which an int8 model cannot represent; fill in the value");
  if (input.rank() == 0) return error;
  return WithBatchRow(std::move(error), position / (input.size() / input.dims()[0]));
}

}  // namespace

absl::StatusOr<TensorMap> SignatureRun::Run(const Executor& executor, const TensorMap& batch,
                                            const Scope& scope) const {
  for (const std::string& name : rounded_inputs) {
    if (batch.contains(name)) SCULL_RETURN_IF_ERROR(CheckCanBeRounded(name, batch.at(name)));
  }
  SCULL_ASSIGN_OR_RETURN(std::vector<Tensor> values,
                         RunOnBatch(executor, program, batch, fetches, scope));
  TensorMap named;
  for (size_t i = 0; i < values.size(); ++i) named.emplace(outputs[i], std::move(values[i]));
  return named;
}

absl::StatusOr<SignatureRuns> SignatureRuns::Of(const Program& program) {
  SignatureRuns all;
  for (const Signature& signature : program.desc().signatures) {
    SignatureRun& run = all.runs_[signature.name];
    for (const auto& [output, var] : signature.outputs) {
      run.outputs.push_back(output);
      run.fetches.push_back(var);
    }
    SCULL_ASSIGN_OR_RETURN(run.program, Prune(program, run.fetches));
    run.inputs = NamesOf(run.program.VarsOfKind(VarKind::kInput));
    run.rounded_inputs = RoundedInputsOf(run.program);
  }
  return all;
}

absl::StatusOr<const SignatureRun*> SignatureRuns::Find(const std::string& name) const {
  if (runs_.empty()) return InvalidArgument("the model gives no predictions");
  if (name.empty() && runs_.size() == 1) return &runs_.begin()->second;
  const std::string wanted = name.empty() ? kDefaultSignature : name;
  if (const auto found = runs_.find(wanted); found != runs_.end()) return &found->second;
  return InvalidArgument("the model has no signature '", wanted, "'", DidYouMean(wanted, Names()));
}

std::vector<std::string> SignatureRuns::Names() const { return NamesOf(runs_); }

}  // namespace scull
