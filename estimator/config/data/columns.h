// FitColumns fits the preprocessing of a table or a folder of images. It reads the keys of `data`
// that say what the columns are, and lets an imported model's file decide what they leave open.
#pragma once

#include <string>
#include <vector>

#include "scull/estimator/config/data/column_context.h"
#include "scull/io/data/fit.h"
#include "scull/io/formats/imported_model.h"

namespace scull {

// Fits the preprocessing that the config asks for. Whatever it infers for an import, it writes into
// the config.
absl::StatusOr<FittedData> FitColumns(ColumnContext& context);

// The steps of FitColumns. The first comes before the fit, and the others adjust its result.
absl::Status ReadTextColumn(ColumnContext& context, FitOptions& options);
absl::Status SettleImages(ColumnContext& context, Preprocessing& preprocessing);
absl::Status SettleNumbers(ColumnContext& context, Preprocessing& preprocessing);
absl::Status SettleClasses(ColumnContext& context, FittedData& fitted);

// Reads the keys of data.image as they stand, and infers nothing.
absl::StatusOr<ImageOptions> ReadImageOptions(const ConfigNode& image);

// The features that the model was trained on, if it is an export of Scull's; otherwise none.
std::vector<Column> StoredFeatures(const ImportedModel& model);

// The imported model's own tensor that a loss compares with this label. No value if new layers give
// what the loss reads, or if no loss reads the label.
std::optional<std::string> ImportedOutputFor(const Column& label, const ColumnContext& context,
                                             const Preprocessing& preprocessing);

}  // namespace scull
