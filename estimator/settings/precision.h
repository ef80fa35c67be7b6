// How run.precision is spelled, and what it is where the user has not said.
#pragma once

#include <string>
#include <string_view>

#include "scull/executor/options.h"
#include "scull/framework/status.h"
#include "scull/io/formats/import/import_report.h"

namespace scull {

// "float32" or "bfloat16".
std::string ToString(RunPrecision precision);
absl::StatusOr<RunPrecision> ParsePrecision(std::string_view name);

// bfloat16 if the file's weights are stored so, and this device multiplies it faster than float32.
RunPrecision DefaultPrecision(const ImportReport& import, const std::string& device);

// Refuses a precision that the options' device would ignore. A device that cannot be found passes,
// since opening it gives the better error.
absl::Status CheckPrecision(const ExecutorOptions& options);

}  // namespace scull
