#include "scull/estimator/config/review/importance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace scull {
namespace {

// Columns are grouped before they are measured on fewer rows than this.
constexpr int64_t kFewestRows = 128;
constexpr int64_t kMostRepeats = 5;
// With fewer passes over the rows than this, groups would say next to nothing.
constexpr int64_t kFewestGroupedPasses = 8;
// A 95% interval reaches this many standard errors to each side.
constexpr double kIntervalReach = 1.96;

int64_t RowsIn(const TensorMap& batch) { return batch.begin()->second.dims()[0]; }

double Mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double StandardError(const std::vector<double>& values) {
  const double mean = Mean(values), count = static_cast<double>(values.size());
  double squares = 0;
  for (const double value : values) squares += (value - mean) * (value - mean);
  return std::sqrt(squares / (count - 1) / count);
}

struct Group {
  std::span<const InputColumn> columns;
  ColumnImportance importance;
};

// Compares the model's error on some batches with its error once columns are shuffled.
class Experiment {
 public:
  Experiment(std::span<const TensorMap> batches, const ErrorMeasure& error, int64_t repeats)
      : batches_(batches), error_(error), repeats_(repeats) {}

  absl::Status MeasureIntactRows() {
    SCULL_ASSIGN_OR_RETURN(intact_, Losses({}, 0));
    return {};
  }

  // Each row is compared with itself, so the spread of those differences gives the noise, both from
  // the choice of rows and from the shuffles.
  absl::StatusOr<Group> Shuffle(std::span<const InputColumn> columns) const {
    std::vector<double> rises(intact_.size());
    for (int64_t repeat = 0; repeat < repeats_; ++repeat) {
      SCULL_ASSIGN_OR_RETURN(const std::vector<double> losses, Losses(columns, repeat));
      for (size_t row = 0; row < rises.size(); ++row)
        rises[row] += (losses[row] - intact_[row]) / static_cast<double>(repeats_);
    }
    const double rise = Mean(rises), reach = kIntervalReach * StandardError(rises);
    if (!std::isfinite(reach))
      return InvalidArgument("shuffling '", columns[0].name, "' made a prediction not finite");
    Group group{columns, {{}, InError(rise), InError(rise - reach), InError(rise + reach)}};
    for (const InputColumn& column : columns) group.importance.columns.push_back(column.name);
    return group;
  }

 private:
  // The rows are in a random order, so a rotation is a shuffle in which no row keeps its own cell.
  absl::StatusOr<std::vector<double>> Losses(std::span<const InputColumn> shuffled,
                                             int64_t repeat) const {
    std::vector<double> all;
    for (const TensorMap& batch : batches_) {
      const int64_t distance = 1 + repeat % (RowsIn(batch) - 1);
      SCULL_ASSIGN_OR_RETURN(const std::vector<double> losses,
                             error_.row_losses(WithColumnsRotated(batch, shuffled, distance)));
      all.insert(all.end(), losses.begin(), losses.end());
    }
    return all;
  }

  // Turns a rise of the mean loss into that of the error.
  double InError(double rise) const {
    if (!error_.is_root) return rise;
    const double intact = Mean(intact_);
    return std::sqrt(std::max(0.0, intact + rise)) - std::sqrt(intact);
  }

  std::span<const TensorMap> batches_;
  const ErrorMeasure& error_;
  int64_t repeats_;
  std::vector<double> intact_;  // Each row's loss.
};

// Shuffles the columns in `count` groups of about the same size, and adds those to `groups`.
absl::Status AddGroups(const Experiment& experiment, std::span<const InputColumn> columns,
                       size_t count, std::vector<Group>& groups) {
  for (size_t i = 0; i < count; ++i) {
    const size_t begin = columns.size() * i / count, end = columns.size() * (i + 1) / count;
    SCULL_ASSIGN_OR_RETURN(Group group, experiment.Shuffle(columns.subspan(begin, end - begin)));
    groups.push_back(std::move(group));
  }
  return {};
}

// Spends a quarter of the passes on groups that cover all columns, and the rest on halving.
absl::Status SearchGroups(const Experiment& experiment, std::span<const InputColumn> columns,
                          int64_t passes, std::vector<Group>& groups) {
  SCULL_RETURN_IF_ERROR(AddGroups(experiment, columns, passes / 4, groups));
  const auto gain_from_halving = [](const Group& group) {
    return group.columns.size() > 1 ? group.importance.rise : -HUGE_VAL;
  };
  // There are fewer passes than columns, so a group of several is always left.
  for (int64_t left = passes - passes / 4; left >= 2; left -= 2) {
    const auto chosen = std::ranges::max_element(groups, {}, gain_from_halving);
    const std::span<const InputColumn> halved = chosen->columns;
    groups.erase(chosen);
    SCULL_RETURN_IF_ERROR(AddGroups(experiment, halved, 2, groups));
  }
  return {};
}

}  // namespace

absl::StatusOr<std::optional<Importance>> MeasureImportance(const std::vector<InputColumn>& columns,
                                                            std::span<const TensorMap> batches,
                                                            const ErrorMeasure& error,
                                                            double most_predicted_rows) {
  // More rows lower the noise more than more repeats do. One pass is over the intact rows.
  const int64_t column_count = std::ssize(columns);
  const double affordable_rows = most_predicted_rows / static_cast<double>(column_count + 1);
  int64_t rows = 0;
  size_t used = 0;
  for (; used < batches.size(); ++used) {
    const int64_t with_next = rows + RowsIn(batches[used]);
    if (rows >= kFewestRows && static_cast<double>(with_next) > affordable_rows) break;
    rows = with_next;
  }
  if (rows == 0) return std::nullopt;
  const int64_t passes = static_cast<int64_t>(most_predicted_rows) / rows - 1;
  if (passes < std::min(column_count, kFewestGroupedPasses)) return std::nullopt;
  const int64_t repeats = std::clamp<int64_t>(passes / column_count, 1, kMostRepeats);

  Experiment experiment(batches.first(used), error, repeats);
  SCULL_RETURN_IF_ERROR(experiment.MeasureIntactRows());
  std::vector<Group> groups;
  SCULL_RETURN_IF_ERROR(passes >= column_count
                            ? AddGroups(experiment, columns, columns.size(), groups)
                            : SearchGroups(experiment, columns, passes, groups));
  Importance importance{error.name, rows, repeats};
  for (Group& group : groups) importance.ranking.push_back(std::move(group.importance));
  std::ranges::stable_sort(importance.ranking, std::greater(), &ColumnImportance::rise);
  return importance;
}

}  // namespace scull
