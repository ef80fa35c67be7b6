#include "scull/tools/conform/judge.h"

#include <algorithm>

#include "scull/tools/conform/results.h"

namespace scull {
namespace {

// The last run's values move by far more than the tolerance, so that stale results cannot pass.
constexpr double kLaterNudge = 0.01;

ExecutorOptions WithEveryStep(ExecutorOptions options) {
  options.passes.spare_copies = false;
  options.passes.winograd = false;  // Its rounding, in a step that falls back, is not the chip's.
  return options;
}

ExecutorOptions InBFloat16(ExecutorOptions options) {
  options.precision = RunPrecision::kBFloat16;
  return options;
}

TensorMap InTypesOf(const Program& program, const TensorMap& values) {
  TensorMap typed = OfKind(program, VarKind::kInput, values);
  typed.merge(OfKind(program, VarKind::kState, values));
  return typed;
}

// Fills floats with NaN, and the other types with 0.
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
    : options_(WithEveryStep(std::move(options))),
      cpu_({.threads = options_.threads, .passes = {.winograd = false}}),
      device_(options_),
      device_in_bfloat16_(InBFloat16(options_)) {}

absl::StatusOr<Verdict> Judge::Try(const Trial& trial) const {
  const Program& program = trial.program;
  const TensorMap first = InTypesOf(program, trial.values);
  const TensorMap feeds = OfKind(program, VarKind::kInput, first);
  const bool is_mixed = trial.rule == Closeness::kMixed;
  const Executor& device = is_mixed ? device_in_bfloat16_ : device_;
  Verdict verdict;
  const absl::StatusOr<PlanSummary> plan = device.Compile(program, feeds, trial.fetches);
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
  const auto launch = [&](const Executor& executor, const TensorMap& values,
                          const TensorMap& expected) {
    const absl::StatusOr<TensorMap> actual = Fetch(executor, program, values, trial.fetches);
    Verdict one = verdict;
    one.device_error = actual.status();
    if (!actual.ok()) return one;
    const Comparison comparison = Compare(*actual, expected, trial.rule, values, cpu);
    one.largest_error = std::max(one.largest_error, comparison.largest_error);
    one.mismatch = comparison.mismatch;
    return one;
  };
  SCULL_ASSIGN_OR_RETURN(const TensorMap expected, cpu(first));
  verdict = launch(device, first, expected);
  if (verdict.failed()) return verdict;

  const absl::Status spoiled = Fetch(device, program, Spoiled(first), trial.fetches).status();
  if (!spoiled.ok() && !absl::IsInvalidArgument(spoiled)) {  // A check may well refuse NaN.
    verdict.device_error = spoiled;
    return verdict;
  }

  TensorMap later =
      trial.other_values ? InTypesOf(program, trial.other_values()) : Nudged(first, kLaterNudge, 0);
  absl::StatusOr<TensorMap> later_expected = cpu(later);
  if (!later_expected.ok()) {  // A check has refused the new values.
    later = first;
    later_expected = expected;
  }
  Verdict last = launch(device, later, *later_expected);
  if (last.failed()) {
    const Executor fresh(is_mixed ? InBFloat16(options_) : options_);
    last.was_right_at_first = !launch(fresh, later, *later_expected).failed();
  }
  return last;
}

}  // namespace scull
