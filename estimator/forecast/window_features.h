// A forecast's part of the model (io/data/forecast/forecast.h). Each window is scaled by its own
// deviation, and the network predicts the change from the window's last value in that scale. So a
// trend or a large series looks like any other, and an output of 0 is the naive forecast.
#pragma once

#include "scull/estimator/model_spec.h"
#include "scull/io/data/preprocessing.h"

namespace scull {

// The fields of the known columns, with each step of each window as a row.
Features KnownRows(const Features& in);

// Adds the window's fields to `in`, and scales the label. The features of `in`, and the KnownRows
// in `known`, have been prepared as a table's are.
Features WindowFeatures(const Features& in, const Features& known,
                        const Preprocessing& preprocessing);

// Undoes the scaling of the label.
Var RestoredForecast(const Var& prediction, const Preprocessing& preprocessing);

}  // namespace scull
