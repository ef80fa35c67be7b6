#include "scull/estimator/settings/precision.h"

#include "scull/executor/devices.h"

namespace scull {

std::string ToString(RunPrecision precision) {
  return precision == RunPrecision::kBFloat16 ? "bfloat16" : "float32";
}

absl::StatusOr<RunPrecision> ParsePrecision(std::string_view name) {
  for (const RunPrecision precision : {RunPrecision::kFloat32, RunPrecision::kBFloat16}) {
    if (name == ToString(precision)) return precision;
  }
  return InvalidArgument("the precision is '", name, "', expected float32 or bfloat16");
}

RunPrecision DefaultPrecision(const ImportReport& import, const std::string& device) {
  const bool gains = import.is_stored_in_bfloat16 &&
                     DescribeDevice(device).value_or(DeviceInfo()).has_fast_bfloat16;
  return gains ? RunPrecision::kBFloat16 : RunPrecision::kFloat32;
}

absl::Status CheckPrecision(const ExecutorOptions& options) {
  if (options.precision == RunPrecision::kFloat32) return {};
  const absl::StatusOr<DeviceInfo> device = DescribeDevice(options.device);
  if (!device.ok() || device->has_bfloat16) return {};
  return InvalidArgument("the device '", options.device,
                         "' has no bfloat16; set the precision to float32");
}

}  // namespace scull
