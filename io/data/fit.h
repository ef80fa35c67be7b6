// Fits preprocessing to raw data. docs/data.md gives the rules that infer each column's type.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scull/io/data/preprocessing.h"

namespace scull {

// Column names match as headers do: in any case, and with or without spaces.
struct FitOptions {
  std::vector<std::string> labels;
  // For a label whose cells are all numbers and that is not in `columns`.
  std::optional<ColumnType> label_type;
  // The class that is to be number 1 of two.
  std::string positive;
  // Neither is a feature.
  std::vector<std::string> keep, ignore;
  std::map<std::string, ColumnOptions> columns;
  // Whether all other columns are ignored.
  bool only_listed = false;
  ImageOptions image;
  // The fraction to hold out, which no feature is fitted on. If the first label is a class, and
  // with `stratify`, each class gives its share.
  double validation = 0;
  bool stratify = true;
};

struct FittedData {
  Preprocessing preprocessing;
  RawData train;
  std::optional<RawData> held_out;
  // For each label that is a class, its training rows in each class.
  std::map<std::string, Ints> class_counts;
  // Show them to the user.
  std::vector<std::string> notes, warnings;
};

// Reads the data a few times, in memory that does not grow with it.
absl::StatusOr<FittedData> Fit(const RawData& data, const FitOptions& options);

// As Fit, with preprocessing that was fitted before and is taken as it stands. It holds out the
// rows that Fit does with the same `validation` and `stratify`.
absl::StatusOr<FittedData> SplitWith(const RawData& data, const Preprocessing& preprocessing,
                                     double validation, bool stratify);

}  // namespace scull
