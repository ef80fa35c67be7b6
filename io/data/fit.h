// Fits preprocessing to raw data: it infers each column's type, holds out rows for validation, and
// gathers statistics and vocabularies from the rest. docs/reference/data.md gives the rules of the
// inference.
#pragma once

#include "scull/io/data/fit_options.h"

namespace scull {

// Reads the data a few times. Its memory is bounded, but for some tens of bytes a row in a split by
// time or by group, and for the encoded rows of a forecast. The features keep the order of the
// file.
absl::StatusOr<FittedData> Fit(const RawData& data, const FitOptions& options);

// As Fit, with preprocessing that was fitted before and is taken as it stands. It holds out the
// rows that Fit did, given the same `validation` and `stratify`.
absl::StatusOr<FittedData> SplitWith(const RawData& data, const Preprocessing& preprocessing,
                                     double validation, bool stratify);

// As SplitWith, but the rows are split as `options` ask, and not as `preprocessing` says. Of the
// options, only those about the split are read.
absl::StatusOr<FittedData> SplitAnew(const RawData& data, Preprocessing preprocessing,
                                     const FitOptions& options);

}  // namespace scull
