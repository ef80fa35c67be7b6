#include "scull/estimator/step/signature_run.h"

#include "scull/estimator/step/feeds.h"
#include "scull/framework/transforms.h"
#include "scull/io/inference_model.h"

namespace scull {

absl::StatusOr<TensorMap> SignatureRun::Run(const Executor& executor, const TensorMap& batch,
                                            const Scope& scope) const {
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
