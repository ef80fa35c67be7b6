#include "scull/estimator/metrics/ranked_groups.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>

namespace scull {
namespace {

using Rows = std::span<const RankedRow>;

bool IsRelevant(const RankedRow& row) { return row.relevance > 0; }

// Cuts the rows wherever `field` changes.
std::vector<Rows> RunsOfEqual(Rows rows, double RankedRow::* field) {
  std::vector<Rows> runs;
  while (!rows.empty()) {
    size_t size = 1;
    while (size < rows.size() && rows[size].*field == rows[0].*field) ++size;
    runs.push_back(rows.first(size));
    rows = rows.subspan(size);
  }
  return runs;
}

std::vector<Rows> Ties(RankedGroup group) { return RunsOfEqual(group, &RankedRow::score); }

// The expected `gain` at each of the first k places. Any row of a tie is as likely at each of the
// tie's places, so they all get its mean.
std::vector<double> ExpectedGains(RankedGroup group, int64_t k, double (*gain)(const RankedRow&)) {
  std::vector<double> gains;
  for (const Rows tie : Ties(group)) {
    double sum = 0;
    for (const RankedRow& row : tie) sum += gain(row);
    gains.insert(gains.end(), tie.size(), sum / static_cast<double>(tie.size()));
  }
  gains.resize(std::min<int64_t>(k, std::ssize(gains)));
  return gains;
}

std::vector<double> RelevanceFromHighest(RankedGroup group) {
  std::vector<double> relevance;
  for (const RankedRow& row : group) relevance.push_back(row.relevance);
  std::ranges::sort(relevance, std::greater());
  return relevance;
}

// Counts numbers from 0 to size - 1, in a Fenwick tree: both operations take logarithmic time.
class Tally {
 public:
  explicit Tally(size_t size) : counts_(size + 1) {}

  void Add(size_t number) {
    for (size_t at = number + 1; at < counts_.size(); at += LowestBit(at)) ++counts_[at];
  }
  double CountBelow(size_t number) const {
    double count = 0;
    for (size_t at = number; at > 0; at -= LowestBit(at)) count += counts_[at];
    return count;
  }

 private:
  static size_t LowestBit(size_t at) { return at & ~(at - 1); }

  std::vector<double> counts_;
};

}  // namespace

std::vector<RankedGroup> RelevantGroups(std::vector<RankedRow>& rows) {
  std::ranges::sort(rows, std::greater(), [](const RankedRow& row) {
    return std::tuple(row.group, row.score, row.relevance);
  });
  std::vector<RankedGroup> groups = RunsOfEqual(rows, &RankedRow::group);
  std::erase_if(groups, [](RankedGroup group) { return std::ranges::none_of(group, IsRelevant); });
  return groups;
}

GroupResult ReciprocalRankOf(RankedGroup group, int64_t k) {
  double expected = 0;
  double none_yet = 1;  // The chance that no earlier place has a relevant row.
  int64_t place = 1;
  for (const Rows tie : Ties(group)) {
    const auto relevant = static_cast<double>(std::ranges::count_if(tie, IsRelevant));
    for (size_t left = tie.size(); left > 0; --left, ++place) {
      if (place > k || none_yet == 0) return {expected};
      const double chance = relevant / static_cast<double>(left);
      expected += none_yet * chance / static_cast<double>(place);
      none_yet *= 1 - chance;
    }
  }
  return {expected};
}

GroupResult NdcgOf(RankedGroup group, int64_t k) {
  const std::vector<double> gains =
      ExpectedGains(group, k, [](const RankedRow& row) { return row.relevance; });
  const std::vector<double> best_gains = RelevanceFromHighest(group);
  double gained = 0, best = 0;
  for (size_t i = 0; i < gains.size(); ++i) {
    const double discount = std::log2(static_cast<double>(i + 2));
    gained += gains[i] / discount;
    best += best_gains[i] / discount;
  }
  return {gained / best};
}

GroupResult PrecisionOf(RankedGroup group, int64_t k) {
  const auto one_if_relevant = [](const RankedRow& row) { return IsRelevant(row) ? 1.0 : 0.0; };
  double relevant = 0;
  for (const double gain : ExpectedGains(group, k, one_if_relevant)) relevant += gain;
  return {relevant / static_cast<double>(k)};
}

GroupResult ConcordanceOf(RankedGroup group) {
  const std::vector<double> relevance = RelevanceFromHighest(group);
  // A row's level is the number of rows that are more relevant, and so should be ahead of it.
  const auto level_of = [&](const RankedRow& row) -> size_t {
    return std::ranges::lower_bound(relevance, row.relevance, std::greater()) - relevance.begin();
  };
  GroupResult pairs{.sum = 0, .weight = 0};
  Tally seen(group.size());
  for (const Rows tie : Ties(group)) {
    // A more relevant row is in both halves if it is ahead, and only in the second if it is tied.
    for (const RankedRow& row : tie) pairs.sum += seen.CountBelow(level_of(row)) / 2;
    for (const RankedRow& row : tie) seen.Add(level_of(row));
    for (const RankedRow& row : tie) pairs.sum += seen.CountBelow(level_of(row)) / 2;
  }
  for (const RankedRow& row : group) pairs.weight += static_cast<double>(level_of(row));
  return pairs;
}

}  // namespace scull
