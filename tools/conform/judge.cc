#include "scull/tools/conform/judge.h"

#include <algorithm>

#include "scull/tools/conform/results.h"

namespace scull {
namespace {

ExecutorOptions WithEveryStep(ExecutorOptions options) {
  options.passes.spare_copies = false;
  options.passes.winograd = false;  // Its rounding, in a step that falls back, is not the chip's.
  return options;
}

TensorMap InTypesOf(const Program& program, const TensorMap& values) {
  TensorMap typed = OfKind(program, VarKind::kInput, values);
  typed.merge(OfKind(program, VarKind::kState, values));
  return typed;
}

// NaN for floats, and 0 for the rest.
TensorMap Spoiled(TensorMap values) {
  for (auto& [name, tensor] : values) {
    std::fill_n(tensor.mutable_bytes(), tensor.byte_size(),
                IsFloat(tensor.dtype()) ? std::byte{0xff} : std::byte{0});
  }
  return values;
}

void NotePlacement(const PlanSummary& plan, Verdict& verdict) {
  for (const StepSummary& step : plan.steps) {
    if (step.kernel == "upload" || step.kernel == "download" || step.kernel == "check") continue;
    if (step.device == "cpu") {
      if (verdict.reason.empty()) verdict.reason = step.reason;
    } else if (std::ranges::count(verdict.chip_kernels, step.kernel) == 0) {
      verdict.chip_kernels.push_back(step.kernel);
    }
  }
}

}  // namespace

std::string Describe(const Attrs& attrs) {
  std::string text;
  for (const auto& [name, attr] : attrs.values())
    text += Text(text.empty() ? "" : ", ", name, "=", attr);
  return text;
}

Judge::Judge(ExecutorOptions options)
    : cpu_({.threads = options.threads, .passes = {.winograd = false}}),
      device_(WithEveryStep(std::move(options))) {}

absl::StatusOr<Verdict> Judge::Try(const Trial& trial) const {
  const Program& program = trial.program;
  const TensorMap first = InTypesOf(program, trial.values);
  const TensorMap feeds = OfKind(program, VarKind::kInput, first);
  Verdict verdict;
  const absl::StatusOr<PlanSummary> plan = device_.Compile(program, feeds, trial.fetches);
  if (!plan.ok()) {
    SCULL_RETURN_IF_ERROR(cpu_.Compile(program, feeds, trial.fetches).status());
    verdict.device_error = plan.status();
    return verdict;
  }
  NotePlacement(*plan, verdict);
  if (verdict.chip_kernels.empty()) return verdict;

  const CpuRun cpu = [&](const TensorMap& values) {
    return Fetch(cpu_, program, values, trial.fetches);
  };
  const auto launch = [&](const TensorMap& values, const TensorMap& expected) {
    const absl::StatusOr<TensorMap> actual = Fetch(device_, program, values, trial.fetches);
    verdict.device_error = actual.status();
    if (!actual.ok()) return;
    const Comparison comparison = Compare(*actual, expected, trial.rule, values, cpu);
    verdict.largest_error = std::max(verdict.largest_error, comparison.largest_error);
    verdict.mismatch = comparison.mismatch;
  };
  SCULL_ASSIGN_OR_RETURN(TensorMap expected, cpu(first));
  launch(first, expected);
  if (verdict.failed()) return verdict;

  const absl::Status spoiled = Fetch(device_, program, Spoiled(first), trial.fetches).status();
  if (spoiled.ok() || absl::IsInvalidArgument(spoiled)) {  // A check may well refuse NaN.
    launch(first, expected);
  } else {
    verdict.device_error = spoiled;
  }
  verdict.was_right_at_first = verdict.failed();
  if (verdict.failed() || trial.later_values.empty()) return verdict;

  const TensorMap later = InTypesOf(program, trial.later_values);
  SCULL_ASSIGN_OR_RETURN(expected, cpu(later));
  launch(later, expected);
  return verdict;
}

}  // namespace scull
