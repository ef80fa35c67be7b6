#include "scull/io/data/splits/group_choice.h"

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>

#include "scull/io/bytes/running_checksum.h"

namespace scull {
namespace {

// With more groups than this, trying every exchange would be slow, and would gain little.
constexpr size_t kMostExchangedGroups = 200;
constexpr int kMostRounds = 10;
// A smaller fall of the cost is only rounding.
constexpr double kLeastGain = 1e-9;

// The groups that are held out so far. A stratum is a set of rows that should give its share: the
// first is all rows, and the others are the classes.
class Choice {
 public:
  Choice(const RowKeys& groups, const std::vector<RowKeys>& classes, double fraction, bool stratify)
      : fraction_(fraction), rows_of_group_(groups.names.size()), is_held_(groups.names.size()) {
    strata_.push_back({.is_weighed = true});
    for (const size_t group : groups.of_row) Count(group, 0);
    for (const RowKeys& label : classes) {
      const size_t first = strata_.size();
      strata_.resize(first + label.names.size(), {.is_weighed = stratify});
      for (size_t row = 0; row < label.of_row.size(); ++row)
        Count(groups.of_row[row], first + label.of_row[row]);
    }
  }

  const std::vector<bool>& is_held() const { return is_held_; }
  bool is_empty() const { return strata_[0].held == 0; }

  // Moves the group to the other side, and returns the rise of the cost.
  double Move(size_t group) {
    is_held_[group] = !is_held_[group];
    double rise = 0;
    for (const auto& [index, rows] : rows_of_group_[group]) {
      Stratum& stratum = strata_[index];
      rise -= Cost(stratum);
      if (stratum.held == stratum.rows) --untrained_strata_;
      stratum.held += is_held_[group] ? rows : -rows;
      if (stratum.held == stratum.rows) ++untrained_strata_;
      rise += Cost(stratum);
    }
    return rise;
  }

  bool trains_every_class() const { return untrained_strata_ == 0; }

  // Moves these groups if that gives a better choice, and says whether it did.
  bool Improve(std::initializer_list<size_t> groups) {
    double rise = 0;
    for (const size_t group : groups) rise += Move(group);
    if (rise < -kLeastGain && trains_every_class() && !is_empty()) return true;
    for (const size_t group : groups) Move(group);
    return false;
  }

 private:
  struct Stratum {
    bool is_weighed = false;
    int64_t rows = 0, held = 0;
  };

  void Count(size_t group, size_t stratum) {
    ++rows_of_group_[group][stratum];
    ++strata_[stratum].rows;
  }

  // As in a chi-squared statistic, a row too many counts for more in a rare class.
  double Cost(const Stratum& stratum) const {
    const auto rows = static_cast<double>(stratum.rows);
    const double excess = static_cast<double>(stratum.held) - fraction_ * rows;
    return stratum.is_weighed ? excess * excess / rows : 0;
  }

  double fraction_;
  std::vector<std::map<size_t, int64_t>> rows_of_group_;  // By stratum.
  std::vector<bool> is_held_;
  std::vector<Stratum> strata_;
  int64_t untrained_strata_ = 0;
};

// The groups in an order that looks random.
std::vector<size_t> OrderOfGroups(const RowKeys& groups) {
  std::vector<uint64_t> hashes;
  for (const std::string& name : groups.names) {
    RunningChecksum sum(name.empty() ? hashes.size() : 0);
    sum.Add(name);
    hashes.push_back(sum.value());
  }
  std::vector<size_t> order(hashes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t group) { return hashes[group]; });
  return order;
}

// For where every group is far larger than the share.
void HoldOutBestGroup(const std::vector<size_t>& order, Choice& choice) {
  std::optional<size_t> best;
  double least_rise = std::numeric_limits<double>::infinity();
  for (const size_t group : order) {
    const double rise = choice.Move(group);
    if (rise < least_rise && choice.trains_every_class()) {
      least_rise = rise;
      best = group;
    }
    choice.Move(group);
  }
  if (best) choice.Move(*best);
}

bool ExchangeGroups(const std::vector<size_t>& order, Choice& choice) {
  bool has_improved = false;
  for (const size_t held : order) {
    for (const size_t trained : order) {
      if (choice.is_held()[held] && !choice.is_held()[trained])
        has_improved |= choice.Improve({held, trained});
    }
  }
  return has_improved;
}

}  // namespace

std::vector<bool> ChooseGroups(const RowKeys& groups, const std::vector<RowKeys>& classes,
                               double fraction, bool stratify) {
  Choice choice(groups, classes, fraction, stratify);
  const std::vector<size_t> order = OrderOfGroups(groups);
  bool has_improved = true;
  for (int round = 0; round < kMostRounds && has_improved; ++round) {
    has_improved = false;
    for (const size_t group : order) has_improved |= choice.Improve({group});
    if (choice.is_empty()) HoldOutBestGroup(order, choice);
    if (order.size() <= kMostExchangedGroups) has_improved |= ExchangeGroups(order, choice);
  }
  return choice.is_held();
}

}  // namespace scull
