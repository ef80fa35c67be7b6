// What Fit (fit.h) is asked, and what it gives.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scull/io/data/preprocessing.h"

namespace scull {

// Column names match as headers do: in any case, and with or without spaces.
struct FitOptions {
  std::vector<std::string> labels = {};
  // The type of a label whose cells are all numbers, unless `columns` gives it one. With kYesNo,
  // the labels have that type if all of them can, and otherwise kNumber applies. With kTags,
  // numbers are classes. A label is inferred to be tags only with kTags or with no value.
  std::optional<ColumnType> label_type = {};
  // The class that is to be number 1 of two.
  std::string positive = {};
  // Columns that are not features. Those in `keep` are carried to the predictions.
  std::vector<std::string> keep = {}, ignore = {};
  std::map<std::string, ColumnOptions> columns = {};
  // Whether the only features are the columns that `columns` lists.
  bool only_listed = false;
  ImageOptions image = {};
  // The fraction of the rows to hold out; nothing is fitted on them. With `stratify`, and if the
  // first label is a category, each of its classes gives its share.
  double validation = 0;
  bool stratify = true;
  // Which rows those are. By default they are the latest if `time` is given, whole groups if
  // `group` is, the latest if the rows are ordered by a date, and otherwise random ones.
  std::optional<SplitBy> split = {};
  // As TimeColumns::names.
  std::optional<std::vector<std::string>> time = {};
  // The column that names the groups. It is no feature unless `columns` lists it.
  std::string group = {};
  // Forecasts the label from its own past, in place of predicting it row by row.
  std::optional<ForecastOptions> forecast = {};
  // Cells that count as empty in every column, besides the usual ones such as NA.
  std::vector<std::string> missing = {};
  // Fits as release 0.1.0 did. Features are sorted by name, numbers are scaled by their mean and
  // deviation, a date is only its days, spellings stay apart, and no id or summary row is left out.
  // A checkpoint of that release resumes only with this; see tests/tools/stored/stopped_table.
  bool plain = false;
  // Whether `group` also becomes Preprocessing::group, as ranking needs.
  bool keeps_groups_together = false;
};

struct FittedData {
  Preprocessing preprocessing;
  RawData train;
  std::optional<RawData> held_out;
  // For each label that is a category, by its field: how many training rows each class has.
  std::map<std::string, Ints> class_counts;
  // Sentences for the user. A note says what was used or guessed, and completes "using ...".
  std::vector<std::string> notes, warnings;
};

}  // namespace scull
