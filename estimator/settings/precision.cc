#include "scull/estimator/settings/precision.h"

#include "scull/executor/executor.h"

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
  const bool gains = import.is_stored_in_bfloat16 && device == "cpu" && HasFastBFloat16();
  return gains ? RunPrecision::kBFloat16 : RunPrecision::kFloat32;
}

absl::Status CheckPrecision(const ExecutorOptions& options) {
  if (options.precision == RunPrecision::kFloat32 || options.device == "cpu") return {};
  return InvalidArgument("the precision bfloat16 needs the device 'cpu', not '", options.device,
                         "'; set the precision to float32");
}

}  // namespace scull
