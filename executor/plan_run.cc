#include "scull/executor/plan_run.h"

#include <cstring>

#include "absl/strings/str_replace.h"

namespace scull {
namespace {

absl::Status RunCheck(const CheckSpec& check, const void* const* inputs) {
  const int64_t count = ElementCount(check.dims);
  const void* fault = std::memchr(inputs[0], 0, count);
  if (fault == nullptr) return {};
  const int64_t at = static_cast<const char*>(fault) - static_cast<const char*>(inputs[0]);

  std::string message = check.message;
  for (size_t i = 0; i < check.shown.size(); ++i) {
    const std::string value = VisitDType(check.shown[i].dtype, [&]<typename T>(T) {
      return Text(static_cast<const T*>(inputs[i + 1])[check.shown[i].is_scalar ? 0 : at]);
    });
    absl::StrReplaceAll({{Text("{", i, "}"), value}}, &message);
  }
  if (check.dims.empty()) return InvalidArgument(message);
  const int64_t row = at / (count / check.dims[0]);
  return WithBatchRow(InvalidArgument(message, ", in row ", row, " of the batch"), row);
}

}  // namespace

void PlanRun::Launch(int step, const cpu::Parallel& parallel) {
  if (failed_.load(std::memory_order_relaxed)) return;
  const PlanStep& planned = plan_.steps[step];
  const auto pointer = [this](const Address& address) {
    return blocks_[address.block] + address.offset;
  };
  const void* inputs[kMaxMapInputs] = {};
  void* outputs[kMaxMapOutputs] = {};
  for (size_t i = 0; i < planned.inputs.size(); ++i) inputs[i] = pointer(planned.inputs[i]);
  for (size_t i = 0; i < planned.outputs.size(); ++i) outputs[i] = pointer(planned.outputs[i]);
  if (planned.writes_state && !wrote_state_.load(std::memory_order_relaxed)) wrote_state_ = true;

  const absl::Status status =
      planned.kernel.kernel == Kernel::kCheck
          ? RunCheck(planned.check, inputs)
          : device_.Launch(planned.kernel, inputs, outputs, {pointer(planned.scratch), parallel});
  if (!status.ok() && !failed_.exchange(true)) {
    status_ = WithContext(status, Text("op '", plan_.summary.steps[step].name, "'"));
  }
}

}  // namespace scull
