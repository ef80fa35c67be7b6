#include "scull/tools/support/placement.h"

namespace scull {

void AddPlacement(const PlanSummary& plan, Report& report) {
  Report::Table steps{{"name", "kernel", "device", "flops", "moved_bytes", "reason"}};
  int64_t on_device = 0, on_cpu = 0, copies = 0;
  for (const StepSummary& step : plan.steps) {
    const bool is_copy = step.kernel == "upload" || step.kernel == "download";
    if (step.kernel != "check") ++(is_copy ? copies : step.device == "cpu" ? on_cpu : on_device);
    // A step's bytes are those read and those written.
    steps.rows.push_back({step.name, step.kernel, step.device, static_cast<int64_t>(step.flops),
                          static_cast<int64_t>(is_copy ? step.bytes / 2 : 0), step.reason});
  }
  report.Add("device_kernels", on_device);
  report.Add("cpu_kernels", on_cpu);
  report.Add("copies", copies);
  report.Add("bytes_to_device", static_cast<int64_t>(plan.bytes_to_device));
  report.Add("bytes_from_device", static_cast<int64_t>(plan.bytes_from_device));
  report.Add("device_working_bytes", static_cast<int64_t>(plan.device_arena_bytes));
  report.AddTable("placement", std::move(steps));
}

}  // namespace scull
