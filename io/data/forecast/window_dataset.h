// The Dataset that an Encoder gives for a forecast. Each of its rows is one window of one series,
// with the fields that forecast.h lists.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "scull/io/data/preprocessing.h"

namespace scull {

// Refuses a stored forecast that Fit cannot have made.
absl::Status CheckForecast(const Preprocessing& preprocessing);

// For prediction there is one window for each series, which ends at its last label. For other uses
// every full window that a label of `data` follows is a row. `history` may then give earlier rows:
// they are seen in windows, but are never predicted.
absl::StatusOr<DatasetPtr> WindowsOf(const RawData& data, const std::optional<RawData>& history,
                                     DataUse use, const Preprocessing& preprocessing,
                                     const EncoderOptions& options,
                                     std::vector<std::string>& notes);

}  // namespace scull
