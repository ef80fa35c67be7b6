#include "scull/tools/support/plan_report.h"

#include <algorithm>
#include <cmath>

#include "nlohmann/json.hpp"
#include "scull/tools/bench/programs/machine.h"

namespace scull {
namespace {

double PerNanosecond(double amount, const StepSummary& step) {
  return step.seconds > 0 ? 1e-9 * amount / step.seconds : 0;
}

double Percent(double part, double whole) {
  return whole > 0 ? std::round(1000 * part / whole) / 10 : 0;
}

std::vector<StepSummary> SlowestFirst(std::vector<StepSummary> steps) {
  std::ranges::stable_sort(steps, std::greater(), &StepSummary::seconds);
  return steps;
}

std::vector<StepSummary> TotalsByKernel(const std::vector<StepSummary>& steps) {
  std::vector<StepSummary> totals;
  for (const StepSummary& step : steps) {
    auto total = std::ranges::find(totals, step.kernel, &StepSummary::kernel);
    if (total == totals.end()) total = totals.insert(total, {.kernel = step.kernel});
    total->flops += step.flops;
    total->bytes += step.bytes;
    total->seconds += step.seconds;
  }
  return totals;
}

}  // namespace

double FlopsOf(const PlanSummary& plan) {
  double flops = 0;
  for (const StepSummary& step : plan.steps) flops += step.flops;
  return flops;
}

void AddPlacement(const PlanSummary& plan, Report& report) {
  Report::Table steps{{"name", "kernel", "device", "flops", "moved_bytes", "reason"}};
  int64_t on_device = 0, on_cpu = 0, copies = 0, checks = 0;
  for (const StepSummary& step : plan.steps) {
    const bool is_copy = step.kernel == "upload" || step.kernel == "download";
    if (is_copy) {
      ++copies;
    } else if (step.kernel == "check") {
      ++checks;
    } else {
      ++(step.device == "cpu" ? on_cpu : on_device);
    }
    // A step's bytes are those read and those written.
    steps.rows.push_back({step.name, step.kernel, step.device, static_cast<int64_t>(step.flops),
                          static_cast<int64_t>(is_copy ? step.bytes / 2 : 0), step.reason});
  }
  report.Add("device_kernels", on_device);
  report.Add("cpu_kernels", on_cpu);
  report.Add("checks", checks);
  report.Add("copies", copies);
  report.Add("bytes_to_device", static_cast<int64_t>(plan.bytes_to_device));
  report.Add("bytes_from_device", static_cast<int64_t>(plan.bytes_from_device));
  report.Add("device_working_bytes", static_cast<int64_t>(plan.device_arena_bytes));
  report.AddTable("placement", std::move(steps));
}

void AddProfile(const std::vector<StepSummary>& steps, int threads, Report& report) {
  const double peak_gflops = MeasurePeakGflops(threads);
  const double peak_gb_per_s = MeasurePeakGbPerSecond(threads);
  double seconds = 0;
  for (const StepSummary& step : steps) seconds += step.seconds;

  const auto table_of = [](const char* first, const char* second) {
    return Report::Table{{first, second, "ms", "time_percent", "gflops", "fma_percent", "gb_per_s",
                          "bandwidth_percent"}};
  };
  const auto row_of = [&](Report::Value first, Report::Value second, const StepSummary& step) {
    const double gflops = PerNanosecond(step.flops, step);
    const double gb_per_s = PerNanosecond(step.bytes, step);
    return std::vector<Report::Value>{std::move(first),
                                      std::move(second),
                                      1e3 * step.seconds,
                                      Percent(step.seconds, seconds),
                                      gflops,
                                      Percent(gflops, peak_gflops),
                                      gb_per_s,
                                      Percent(gb_per_s, peak_gb_per_s)};
  };
  Report::Table calls = table_of("name", "kernel"), totals = table_of("kernel", "calls");
  for (const StepSummary& step : SlowestFirst(steps))
    calls.rows.push_back(row_of(step.name, step.kernel, step));
  for (const StepSummary& total : SlowestFirst(TotalsByKernel(steps))) {
    const int64_t count = std::ranges::count(steps, total.kernel, &StepSummary::kernel);
    totals.rows.push_back(row_of(total.kernel, count, total));
  }
  report.Add("peak_gflops", peak_gflops);
  report.Add("peak_gb_per_s", peak_gb_per_s);
  report.AddTable("kernels", std::move(calls));
  report.AddTable("kernel_totals", std::move(totals));
}

std::string ChromeTrace(const std::vector<StepSummary>& steps) {
  using Json = nlohmann::json;
  Json events = Json::array();
  double microseconds = 0;
  for (const StepSummary& step : steps) {
    events.push_back({{"name", step.name},
                      {"cat", step.kernel},
                      {"ph", "X"},
                      {"pid", 1},
                      {"tid", 1},
                      {"ts", microseconds},
                      {"dur", 1e6 * step.seconds},
                      {"args",
                       {{"gflops", PerNanosecond(step.flops, step)},
                        {"gb_per_s", PerNanosecond(step.bytes, step)}}}});
    microseconds += 1e6 * step.seconds;
  }
  return Json{{"traceEvents", events}}.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace scull
