// The parts of Fit that only a forecast has. The first comes before the columns are fitted, and the
// second after.
#pragma once

#include "scull/io/data/fit_options.h"

namespace scull {

// Settles the time and the series of data.train, and puts them into data.preprocessing.
absl::Status StartForecast(const FitOptions& options, FittedData& data);

// Settles the step, the window and the use of each column. `all_rows` are those that have a label,
// held out or not. Only their times are read.
absl::Status FinishForecast(const RawData& all_rows, const ForecastOptions& options,
                            FittedData& data);

}  // namespace scull
