#include "scull/io/data/splits/held_out_rows.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>

#include "scull/io/data/splits/group_choice.h"
#include "scull/io/data/splits/row_keys.h"
#include "scull/io/data/splits/row_times.h"
#include "scull/io/datasets/stratified.h"

namespace scull {
namespace {

// The time of a row that has none. It is before every cut, so the row is trained on.
constexpr double kNoTime = -std::numeric_limits<double>::infinity();

// The rows that a split would hold out.
struct Cut {
  int64_t rows() const { return std::ranges::count(is_held, true); }

  std::vector<bool> is_held;  // For each row.
  std::vector<std::string> notes, warnings;
};

absl::Status Apply(const Cut& cut, FittedData& data) {
  size_t row = 0;
  SCULL_ASSIGN_OR_RETURN(data.held_out, SelectRows(data.train, {}, [&](const RowView&) -> bool {
                           return cut.is_held[row++];
                         }));
  data.train = OtherRows(data.train, *data.held_out);
  std::ranges::copy(cut.notes, std::back_inserter(data.notes));
  std::ranges::copy(cut.warnings, std::back_inserter(data.warnings));
  return {};
}

// If `classes` is not null, each class of that label gives its share.
absl::StatusOr<RawData> RandomRows(const RawData& data, double fraction, const Column* classes) {
  std::vector<std::string> columns;
  std::map<std::string, int64_t> counts;
  const auto class_of = [&](const RowView& row) {
    return classes == nullptr ? "" : ClassOf(*classes, row.cells[0]);
  };
  if (classes == nullptr) {
    counts[""] = data.row_count();
  } else {
    columns = {classes->name};
    SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data, columns));
    SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) {
      ++counts[class_of(row)];
      return absl::OkStatus();
    }));
  }
  auto sampler = StratifiedSampler<std::string>::Create(counts, fraction, 0);
  if (!sampler.ok())
    return InvalidArgument(sampler.status().message(), "; set data.validation to 0");
  return SelectRows(data, columns,
                    [&](const RowView& row) { return sampler->Takes(class_of(row)); });
}

absl::StatusOr<Cut> CutByGroup(const std::string& column, const RowKeys& groups,
                               const std::vector<RowKeys>& classes, double fraction,
                               bool stratify) {
  const std::vector<bool> chosen = ChooseGroups(groups, classes, fraction, stratify);
  const int64_t held_groups = std::ranges::count(chosen, true);
  if (held_groups == 0) {
    return InvalidArgument(
        "no group of ", Quoted(column), " can be held out, as ",
        chosen.size() == 1 ? "there is only one" : "each has a class that no other has",
        "; name another column in data.group, or set data.split: random");
  }
  Cut cut;
  for (const size_t group : groups.of_row) cut.is_held.push_back(chosen[group]);
  cut.notes.push_back(Text("a split by group: ", held_groups, " of the ", chosen.size(),
                           " groups of ", Quoted(column), " are held out"));
  if (const int64_t alone = std::ranges::count(groups.names, ""); alone > 0)
    cut.notes.push_back(Text("each of ", alone, " rows with no ", Quoted(column), " as a group"));
  return cut;
}

absl::StatusOr<std::vector<double>> ReadTimes(const RawData& data, const TimeColumns& time) {
  std::vector<double> times;
  SCULL_ASSIGN_OR_RETURN(const ColumnReader reader, ColumnReader::Of(data, time.names));
  SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) {
    times.push_back(MomentOf(row, time).value_or(Moment{kNoTime}).value);
    return absl::OkStatus();
  }));
  return times;
}

// Gives each row the first time of its group, so that a cut leaves the groups whole.
void MoveToStartsOfGroups(const RowKeys& groups, std::vector<double>& times) {
  std::vector<double> starts(groups.names.size(), kNoTime);
  for (size_t row = 0; row < times.size(); ++row) {
    double& start = starts[groups.of_row[row]];
    if (start == kNoTime || (times[row] != kNoTime && times[row] < start)) start = times[row];
  }
  for (size_t row = 0; row < times.size(); ++row) times[row] = starts[groups.of_row[row]];
}

// The time from which on the rows come nearest to `fraction` of all. It is never the earliest.
std::optional<double> FirstHeldTime(std::vector<double> times, double fraction) {
  const double wanted = fraction * static_cast<double>(times.size());
  std::erase(times, kNoTime);
  std::ranges::sort(times, std::greater());
  std::optional<double> best;
  double least_miss = std::numeric_limits<double>::infinity();
  for (size_t held = 1; held < times.size(); ++held) {
    const double miss = std::abs(static_cast<double>(held) - wanted);
    if (times[held] == times[held - 1] || miss >= least_miss) continue;
    least_miss = miss;
    best = times[held - 1];
  }
  return best;
}

// A model cannot predict a class that it never saw, so such rows go back to training, with the
// rest of their groups. `groups` may be null.
void TrainOnNewClasses(const RowKeys& classes, const RowKeys* groups, Cut& cut) {
  std::vector<bool> is_trained(classes.names.size());
  const size_t rows = cut.is_held.size();
  for (size_t row = 0; row < rows; ++row) {
    if (!cut.is_held[row]) is_trained[classes.of_row[row]] = true;
  }
  std::vector<std::string> names;
  for (size_t i = 0; i < is_trained.size(); ++i) {
    if (!is_trained[i]) names.push_back(Quoted(classes.names[i]));
  }
  if (names.empty()) return;
  const auto unit_of = [&](size_t row) { return groups == nullptr ? row : groups->of_row[row]; };
  std::vector<bool> goes_back(rows);
  for (size_t row = 0; row < rows; ++row) {
    if (!is_trained[classes.of_row[row]]) goes_back[unit_of(row)] = true;
  }
  const int64_t before = cut.rows();
  for (size_t row = 0; row < rows; ++row) {
    if (goes_back[unit_of(row)]) cut.is_held[row] = false;
  }
  cut.warnings.push_back(Text("only the held-out period has the ",
                              names.size() == 1 ? "class " : "classes ", NameList(names), ", so ",
                              before - cut.rows(), " of its rows are trained on and not scored"));
}

std::string TimeText(double value, const TimeColumns& time) {
  if (!time.are_dates()) return Text(value);
  const absl::CivilSecond written = Moment{value}.Written();
  const absl::CivilDay day(written);
  return written == day ? absl::FormatCivilTime(day) : absl::FormatCivilTime(written);
}

absl::StatusOr<Cut> CutByTime(const TimeColumns& time, std::vector<double> times,
                              const RowKeys* groups, const std::vector<RowKeys>& classes,
                              double fraction) {
  if (groups != nullptr) MoveToStartsOfGroups(*groups, times);
  const std::optional<double> first = FirstHeldTime(times, fraction);
  if (!first) {
    return InvalidArgument("a split by time needs ", groups == nullptr ? "rows" : "groups",
                           " that start at two different times, and by ", Describe(time),
                           " there are none; name another column in data.time");
  }
  Cut cut;
  for (const double value : times) cut.is_held.push_back(value >= *first);
  cut.notes.push_back(Text("a split by time: by ", Describe(time), ", the ",
                           groups == nullptr ? "rows from " : "groups that start from ",
                           TimeText(*first, time), " on are held out"));
  if (const int64_t undated = std::ranges::count(times, kNoTime); undated > 0)
    cut.notes.push_back(Text("the ", undated, " rows that have no time for training only"));
  for (const RowKeys& label : classes) TrainOnNewClasses(label, groups, cut);
  if (cut.rows() > 0) return cut;
  return InvalidArgument("the latest rows by ", Describe(time),
                         " have only classes that no earlier row has; set data.split: random");
}

// Whether the times mostly rise, or mostly fall. They may start again, as where one series follows
// another. In rows of a random order about half of the changes go each way.
bool AreOrdered(std::vector<double> times) {
  constexpr size_t kFewestRows = 20;
  constexpr int64_t kFewestChangesWithTurns = 20;
  const size_t rows = times.size();
  std::erase(times, kNoTime);
  if (times.size() < kFewestRows || 2 * times.size() < rows) return false;
  int64_t rises = 0, falls = 0;
  for (size_t row = 1; row < times.size(); ++row) {
    if (times[row] > times[row - 1]) ++rises;
    if (times[row] < times[row - 1]) ++falls;
  }
  const int64_t changes = rises + falls, turns = std::min(rises, falls);
  if (turns == 0) return changes >= 2;
  return changes >= kFewestChangesWithTurns && 4 * turns <= changes;
}

// How many times too many, or too few, rows the cut holds out.
double MissOf(const Cut& cut, double fraction) {
  const double wanted = std::max(1.0, fraction * static_cast<double>(cut.is_held.size()));
  const double ratio = static_cast<double>(cut.rows()) / wanted;
  return std::max(ratio, 1 / ratio);
}

// Why the cut is no good as a default; empty if it is.
std::string FaultOf(const Cut& cut, const std::vector<RowKeys>& classes, double fraction) {
  constexpr double kGreatestMiss = 4;
  if (MissOf(cut, fraction) > kGreatestMiss || 2 * cut.rows() > std::ssize(cut.is_held))
    return Text("it would hold out ", cut.rows(), " of ", cut.is_held.size(), " rows");
  for (const RowKeys& label : classes) {
    std::vector<bool> is_scored(label.names.size());
    for (size_t row = 0; row < cut.is_held.size(); ++row) {
      if (cut.is_held[row]) is_scored[label.of_row[row]] = true;
    }
    if (std::ranges::count(is_scored, true) < 2) return "the latest rows have only one class";
  }
  return "";
}

// The first time by which the rows are ordered, with each row's.
struct OrderingTime {
  TimeColumns columns;
  std::vector<double> times;
};

absl::StatusOr<std::optional<OrderingTime>> FindOrderingTime(const RawData& data,
                                                             const FitOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const auto candidates, FindDateColumns(data, options));
  for (const std::vector<std::string>& names : candidates) {
    absl::StatusOr<TimeColumns> time = TimeColumnsNamed(data, names, options);
    if (!time.ok()) continue;  // Nobody asked for these columns.
    SCULL_ASSIGN_OR_RETURN(std::vector<double> times, ReadTimes(data, *time));
    if (AreOrdered(times)) return OrderingTime{*time, std::move(times)};
    if (!time->starts_with_date || names.size() == 1) continue;
    // The days may be in order though the hours within each are not.
    time->names.resize(1);
    SCULL_ASSIGN_OR_RETURN(times, ReadTimes(data, *time));
    if (AreOrdered(times)) return OrderingTime{*time, std::move(times)};
  }
  return std::nullopt;
}

// The time of a split that names none: that which orders the rows, or else the only date.
absl::StatusOr<TimeColumns> EvidentTime(const RawData& data, const FitOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const auto ordering, FindOrderingTime(data, options));
  if (ordering) return ordering->columns;
  SCULL_ASSIGN_OR_RETURN(const auto candidates, FindDateColumns(data, options));
  if (candidates.size() == 1) return TimeColumnsNamed(data, candidates[0], options);
  return InvalidArgument("a split by time needs data.time, a column of dates or numbers");
}

}  // namespace

absl::Status HoldOutRows(const RowSplit& split, double fraction, bool stratify, FittedData& data) {
  SCULL_RETURN_IF_ERROR(CheckHeldOutFraction(fraction));
  const std::vector<Column>& labels = data.preprocessing.labels;
  if (split.by == SplitBy::kRandom) {
    const bool stratifies = stratify && !labels.empty() && labels[0].type == ColumnType::kCategory;
    SCULL_ASSIGN_OR_RETURN(data.held_out,
                           RandomRows(data.train, fraction, stratifies ? labels.data() : nullptr));
    data.train = OtherRows(data.train, *data.held_out);
    return {};
  }
  SCULL_ASSIGN_OR_RETURN(const std::vector<RowKeys> classes, ReadClasses(data.train, labels));
  RowKeys groups;
  if (split.by == SplitBy::kGroup || !split.group.empty()) {
    SCULL_ASSIGN_OR_RETURN(groups, ReadGroups(data.train, split.group));
  }
  Cut cut;
  if (split.by == SplitBy::kGroup) {
    SCULL_ASSIGN_OR_RETURN(cut, CutByGroup(split.group, groups, classes, fraction, stratify));
  } else {
    SCULL_ASSIGN_OR_RETURN(std::vector<double> times, ReadTimes(data.train, split.time));
    const RowKeys* whole = split.group.empty() ? nullptr : &groups;
    SCULL_ASSIGN_OR_RETURN(cut, CutByTime(split.time, std::move(times), whole, classes, fraction));
  }
  if (MissOf(cut, fraction) > 2) {
    cut.warnings.push_back(Text("the split by ", split.by, " holds out ", cut.rows(), " of ",
                                cut.is_held.size(),
                                " rows, which is as near to data.validation as "
                                "it can come"));
  }
  return Apply(cut, data);
}

absl::StatusOr<RowSplit> SplitFor(const RawData& data, const FitOptions& options) {
  RowSplit split;
  if (!options.group.empty()) {
    SCULL_ASSIGN_OR_RETURN(split.group, ColumnNamed(data, options.group));
    split.by = SplitBy::kGroup;
  }
  if (options.time) {
    SCULL_ASSIGN_OR_RETURN(split.time, TimeColumnsNamed(data, *options.time, options));
    split.by = SplitBy::kTime;
  }
  split.by = options.split.value_or(split.by);
  if (split.by == SplitBy::kGroup && split.group.empty())
    return InvalidArgument("a split by group needs data.group, the column that names the groups");
  if (split.by == SplitBy::kTime && !options.time) {
    SCULL_ASSIGN_OR_RETURN(split.time, EvidentTime(data, options));
  }
  return split;
}

absl::Status HoldOutLatestIfOrdered(const FitOptions& options, FittedData& data) {
  SCULL_RETURN_IF_ERROR(CheckHeldOutFraction(options.validation));
  SCULL_ASSIGN_OR_RETURN(std::optional<OrderingTime> ordering,
                         FindOrderingTime(data.train, options));
  if (!ordering) return {};
  SCULL_ASSIGN_OR_RETURN(const std::vector<RowKeys> classes,
                         ReadClasses(data.train, data.preprocessing.labels));
  const TimeColumns& time = ordering->columns;
  absl::StatusOr<Cut> cut =
      CutByTime(time, std::move(ordering->times), nullptr, classes, options.validation);
  const std::string fault =
      cut.ok() ? FaultOf(*cut, classes, options.validation) : "the latest classes are all new";
  if (!fault.empty()) {
    data.notes.push_back(Text("a random split, and not one by ", Describe(time), ", as ", fault));
    return {};
  }
  cut->notes[0] += " (the rows are in that order; for a random split, set data.split: random)";
  data.preprocessing.split = {.by = SplitBy::kTime, .time = time};
  return Apply(*cut, data);
}

}  // namespace scull
