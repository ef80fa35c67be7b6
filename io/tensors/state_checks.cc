#include "scull/io/tensors/state_checks.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/cleanup/cleanup.h"

namespace scull {
namespace {

template <typename T>
absl::Status CheckFiniteValues(const std::string& name, std::span<const T> values) {
  const auto bad =
      std::ranges::find_if(values, [](Widened<T> value) { return !std::isfinite(value); });
  if (bad == values.end()) return absl::OkStatus();
  return InvalidArgument("tensor '", name, "' holds ", *bad, " at element ", bad - values.begin());
}

std::vector<std::string> Misfits(const Program& program, const TensorMap& tensors) {
  std::vector<std::string> misfits;
  for (const VarDesc& state : program.VarsOfKind(VarKind::kState)) {
    const auto found = tensors.find(state.name);
    if (found == tensors.end()) {
      misfits.push_back(Text("'", state.name, "' ", state.type, " is missing"));
    } else if (Type{found->second.dtype(), ToShape(found->second.dims())} != state.type) {
      misfits.push_back(
          Text("'", state.name, "' is ", found->second, " but the model has ", state.type));
    }
  }
  return misfits;
}

absl::Status Report(const std::vector<std::string>& misfits) {
  if (misfits.empty()) return absl::OkStatus();
  constexpr size_t kMostShown = 6;
  std::string message = misfits[0];
  for (size_t i = 1; i < std::min(misfits.size(), kMostShown); ++i) message += "; " + misfits[i];
  if (misfits.size() > kMostShown) message += Text("; and ", misfits.size() - kMostShown, " more");
  return absl::FailedPreconditionError(message);
}

}  // namespace

absl::Status CheckFinite(const std::string& name, const Tensor& tensor) {
  const absl::Cleanup evict = [&tensor] { tensor.Evict(); };
  SCULL_RETURN_IF_ERROR(CheckFiniteValues(name, tensor.data<float>()));
  SCULL_RETURN_IF_ERROR(CheckFiniteValues(name, tensor.data<BFloat16>()));
  SCULL_RETURN_IF_ERROR(CheckFiniteValues(name, tensor.data<Float16>()));
  return CheckFiniteValues(name, tensor.data<double>());
}

absl::StatusOr<TensorMap> SelectState(const Program& program, const TensorMap& tensors) {
  SCULL_RETURN_IF_ERROR(Report(Misfits(program, tensors)));
  TensorMap selected;
  for (const VarDesc& state : program.VarsOfKind(VarKind::kState)) {
    selected.emplace(state.name, tensors.at(state.name));
  }
  return selected;
}

absl::Status CheckIsExactState(const Program& program, const TensorMap& tensors) {
  std::vector<std::string> misfits = Misfits(program, tensors);
  for (const auto& [name, tensor] : tensors) {
    const VarDesc* state = program.FindVar(name);
    if (state == nullptr || state->kind != VarKind::kState) {
      misfits.push_back(Text("'", name, "' ", tensor, " is not in the model"));
    }
  }
  return Report(misfits);
}

}  // namespace scull
