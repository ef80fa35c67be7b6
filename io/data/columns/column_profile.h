// A ColumnProfile counts how many of a column's cells look like numbers, dates, image paths or
// sentences, and infers the column's type from that. docs/data.md gives the rules.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_set>

#include "scull/io/data/preprocessing.h"
#include "scull/io/data/rows/column_reader.h"

namespace scull {

class ColumnProfile {
 public:
  void Add(const RowView& row, size_t cell);

  // No value if every cell is missing.
  std::optional<ColumnType> FeatureType() const;
  // `if_numbers`, if it is set, is the answer for a column of numbers.
  ColumnType LabelType(std::optional<ColumnType> if_numbers) const;
  // Whether the cells that are not missing are numbers, but for a few slips.
  bool HoldsNumbers() const { return IsUsual(numbers_); }
  // What is odd about using it as that type; "" if nothing is.
  std::string Doubt(const std::string& name, ColumnType type) const;

 private:
  // Whether `count` cells are nearly all: nine in ten, or all but two, and in any case most.
  bool IsUsual(int64_t count) const;
  // Whether at least this share of the sampled cells differ from each other.
  bool IsMostlyDistinct(double share) const;

  // Counts of the cells that are not missing, and of the kinds among them.
  int64_t filled_ = 0, numbers_ = 0, wholes_ = 0, zero_padded_ = 0, dates_ = 0, images_ = 0;
  int64_t local_dates_ = 0, words_ = 0, rises_ = 0;  // A rise is a number above the one before.
  double last_number_ = 0;
  std::string first_other_;  // The first cell that is not a number, quoted.
  // The sample is the first cells. `distinct_` holds their hashes.
  int64_t sampled_ = 0;
  std::unordered_set<size_t> distinct_;
};

}  // namespace scull
