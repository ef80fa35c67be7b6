#include "scull/executor/runtime/plan_run.h"

#include <algorithm>
#include <cstring>

#include "scull/executor/runtime/cpu_launcher.h"

namespace scull {

PlanRun::PlanRun(const Plan& plan, const Device& device, std::vector<void*> blocks,
                 ReductionQueue* reductions)
    : plan_(plan),
      device_(device),
      blocks_(std::move(blocks)),
      reductions_(reductions),
      earlier_chip_failures_(plan.uses_chip ? device.chip()->failures() : 0) {}

ChipLaunch PlanRun::LaunchOf(const PlanStep& step) const {
  const auto place = [this](const Address& address) { return PlaceOf(address); };
  ScullOperands operands{.size = sizeof(operands), .scratch = place(step.scratch)};
  std::ranges::transform(step.inputs, operands.inputs, place);
  std::ranges::transform(step.outputs, operands.outputs, place);
  return {step.bound.on_chip, operands};
}

absl::Status PlanRun::LaunchOnChip(const PlanStep& step, const cpu::Parallel& parallel) const {
  const Chip& chip = *device_.chip();
  if (step.bound.kernel == &kernels::kUpload)
    return chip.Write(PlaceOf(step.outputs[0]), PointerTo(step.inputs[0]), step.copied_bytes,
                      parallel);
  if (step.bound.kernel == &kernels::kDownload)
    return chip.Read(PointerTo(step.outputs[0]), PlaceOf(step.inputs[0]), step.copied_bytes);
  return chip.Launch(LaunchOf(step));
}

void PlanRun::LaunchStretch(const Stretch& stretch) {
  if (failed_) return;
  const Chip& chip = *device_.chip();
  std::vector<void*> blocks;
  for (const int block : stretch.blocks) blocks.push_back(blocks_[block]);
  const ChipRecording recording = stretch.recordings->For(chip, blocks, [&] {
    std::vector<ChipLaunch> launches;
    for (const int step : stretch.steps) launches.push_back(LaunchOf(plan_.steps[step]));
    return launches;
  });
  if (recording == nullptr) {
    for (const int step : stretch.steps) LaunchAlone(step, {});
    if (!failed_) stretch.recordings->NoteLaunched(chip, std::move(blocks));
    return;
  }
  if (stretch.writes_state) wrote_state_ = true;
  const absl::Status status = chip.Replay(replayed_.emplace_back(recording));
  if (!status.ok()) Fail(status, stretch.steps.front(), stretch.steps.back());
}

absl::Status PlanRun::LaunchCollective(const PlanStep& step) {
  if (step.bound.kernel == &kernels::kAgree) {
    int64_t failures = failed_;
    reductions_->Send(&failures, 1, DType::kInt64);
    SCULL_RETURN_IF_ERROR(reductions_->Receive(nullptr));
    is_agreed_ = failures > 0;
    return failures == 0 ? absl::OkStatus()
                         : absl::Status(kRefusedElsewhere, "another rank refused the run");
  }
  std::byte *from = PointerTo(step.inputs[0]), *to = PointerTo(step.outputs[0]);
  const bool sends = step.bound.kernel == &kernels::kSend;
  if (!sends) SCULL_RETURN_IF_ERROR(reductions_->Receive(from));
  if (sends && failed_) {
    // What the skipped steps left in memory could fail the other ranks' checks, and hide the cause.
    std::memset(to, 0, step.copied_bytes);
  } else if (from != to) {
    std::memcpy(to, from, step.copied_bytes);
  }
  const auto count = static_cast<int64_t>(step.copied_bytes / SizeOf(step.summed_type));
  if (sends) reductions_->Send(to, count, step.summed_type);
  return {};
}

void PlanRun::Launch(int step, const cpu::Parallel& parallel) {
  if (plan_.steps[step].stretch < 0) return LaunchAlone(step, parallel);
  const Stretch& stretch = plan_.stretches[plan_.steps[step].stretch];
  if (step == stretch.steps.back()) LaunchStretch(stretch);
}

void PlanRun::LaunchAlone(int step, const cpu::Parallel& parallel) {
  const PlanStep& planned = plan_.steps[step];
  const bool is_collective = planned.bound.kernel->is_collective;
  if (failed_.load(std::memory_order_relaxed) && !is_collective) return;
  if (planned.writes_state && !wrote_state_.load(std::memory_order_relaxed)) wrote_state_ = true;
  const absl::Status status = [&] {
    if (is_collective) return LaunchCollective(planned);
    if (planned.on_chip) return LaunchOnChip(planned, parallel);
    return CpuLauncher(device_, blocks_.data(), parallel).Launch(planned);
  }();
  if (!evicted_.empty()) {
    for (const Address& input : planned.inputs) evicted_[input.block].Evict();
  }
  if (!status.ok()) Fail(status, step, step);
}

void PlanRun::Fail(const absl::Status& status, int first, int last) {
  if (failed_.exchange(true)) return;
  const std::vector<StepSummary>& steps = plan_.summary.steps;
  status_ = WithContext(status, first == last ? Text("op '", steps[first].name, "'")
                                              : Text("the ops from '", steps[first].name, "' to '",
                                                     steps[last].name, "'"));
}

void PlanRun::Finish() {
  if (!plan_.uses_chip) return;
  const absl::Status status = device_.chip()->Finish(earlier_chip_failures_);
  if (!status.ok() && !failed_.exchange(true)) status_ = status;
}

}  // namespace scull
