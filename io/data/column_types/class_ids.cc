#include "scull/io/data/column_types/class_ids.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "scull/io/data/columns/spellings.h"

namespace scull {
namespace {

// Up to this many different numbers are classes if they repeat at all.
constexpr double kFewClasses = 20;
// With fewer rows for each number than this, their counts say nothing.
constexpr double kRowsForEachClass = 5;

// Whether the numbers start at 0 or 1, and leave hardly any out.
bool AreNumberedInTurn(const NumberProfile& numbers) {
  const auto different = static_cast<double>(numbers.histogram.size());
  return (numbers.least == 0 || numbers.least == 1) && different >= 0.9 * numbers.greatest;
}

// Whether the counts are nearly equal, as only a set of classes that was made so has them.
bool AreBalanced(const std::vector<double>& counts) {
  const auto [least, most] = std::ranges::minmax(counts);
  return most - least <= std::max(1.0, std::sqrt(least));
}

// Whether the counts rise or fall along the range, and neighbours have similar ones.
bool AreLikeQuantity(const std::vector<double>& counts) {
  std::array<double, 3> thirds = {};
  size_t jumps = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    thirds[i * 3 / counts.size()] += counts[i];
    if (i == 0) continue;
    const auto [low, high] = std::minmax(counts[i - 1], counts[i]);
    const bool is_beyond_chance = high - low > 3 * std::sqrt(high + low);
    jumps += high > 2 * low && is_beyond_chance;
  }
  const auto [least, most] = std::ranges::minmax(thirds);
  return most > 1.75 * least && jumps * 4 < counts.size();
}

}  // namespace

absl::StatusOr<bool> AreClassIds(const ColumnSetup& label) {
  const ColumnProfile& profile = label.profile;
  const NumberProfile& numbers = profile.numbers;
  if (!numbers.are_whole() || !profile.units.counts.empty()) return false;
  if (profile.HoldsCodes()) return true;
  const double different = profile.distinct.Count();
  const double rows_for_each = static_cast<double>(profile.filled) / different;
  if (different <= 2) return true;
  if (rows_for_each < 2) return false;
  if (different <= kFewClasses) return true;

  if (NameHasWord(label.name,
                  {"count", "cnt",   "num",  "n",      "total",    "amount",  "quantity", "qty",
                   "age",   "price", "cost", "sale",   "score",    "size",    "year",     "month",
                   "week",  "day",   "hour", "minute", "duration", "percent", "rate"}))
    return false;
  if (NameHasWord(label.name, {"class", "classes", "category", "id", "code", "type", "kind",
                               "cluster", "species", "letter", "topic"}))
    return true;
  if (rows_for_each < kRowsForEachClass || !AreNumberedInTurn(numbers)) return false;
  std::vector<double> counts;
  for (const auto& [number, count] : numbers.histogram)
    counts.push_back(static_cast<double>(count));
  if (AreLikeQuantity(counts)) return false;
  if (AreBalanced(counts) || NameHasWord(label.name, {"label"})) return true;
  return InvalidArgument("the label ", Quoted(label.name), " has the whole numbers from ",
                         numbers.least, " to ", numbers.greatest,
                         ", which may be classes or a quantity; set ", label.Key(),
                         " to category or number");
}

}  // namespace scull
