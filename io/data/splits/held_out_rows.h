// Chooses the rows to hold out: at random, by time or by group. There is no seed, so the choice
// depends on the data alone. Every class keeps rows to train on.
#pragma once

#include <string>
#include <vector>

#include "scull/io/data/fit_options.h"

namespace scull {

// Moves about `fraction` of data.train, whose rows all have their labels, to data.held_out, and
// adds notes. `split` says how.
absl::Status HoldOutRows(const RowSplit& split, double fraction, bool stratify, FittedData& data);

// The split that `options` ask for. It is random if they name no time and no group.
absl::StatusOr<RowSplit> SplitFor(const RawData& data, const FitOptions& options);

// Holds out the latest rows if data.train is ordered by a date, and if they make a usable set, and
// then says so in data.preprocessing. Otherwise it holds out none.
absl::Status HoldOutLatestIfOrdered(const FitOptions& options, FittedData& data);

}  // namespace scull
