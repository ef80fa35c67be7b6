// A config's job gets a Reviewer (reporting/review.h), which the run calls once it has written
// export/final. It reads the job's evaluation rows once, in an order that the run's seed shuffles:
//
//   final_model    loads the export, and sets the bounds on memory and work
//   targets        pairs each label with the output that predicts it, and learns the baselines
//   label_tally    turns the rows into scores, and curves or residuals
//   input_columns  describes the columns, and finds each one in a batch
//   importance     shuffles them in the first rows
#pragma once

#include <memory>
#include <string>

#include "scull/estimator/config/data/data.h"

namespace scull {

// `config` is resolved, and `label` is the field that a loss reads unless it names a target.
std::shared_ptr<const Reviewer> MakeReviewer(const ConfigNode& config, const JobData& data,
                                             const std::string& label);

}  // namespace scull
