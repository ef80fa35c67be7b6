// Reads the keys of `data` that say how the rows are split and what is forecast, and writes back
// what a fit has inferred for them.
#pragma once

#include "scull/estimator/config/syntax/node.h"
#include "scull/io/data/fit.h"

namespace scull {

// Reads data.split, data.time, data.group and data.forecast.
absl::Status ReadSplitKeys(const ConfigNode& data, const RawData& rows, FitOptions& options);

// Fills in those of the keys that the job leaves out.
void WriteSplitKeys(const FittedData& fitted, ConfigNode& data);

}  // namespace scull
