// What a column's cells suggest about its type.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_set>
#include <vector>

#include "scull/io/data/preprocessing.h"
#include "scull/io/data/rows/column_reader.h"

namespace scull {

class ColumnProfile {
 public:
  void Add(const RowView& row, size_t cell);

  // No value if every cell is missing.
  std::optional<ColumnType> FeatureType() const;
  ColumnType LabelType(std::optional<ColumnType> if_numbers) const;
  // Whether the cells that are not missing are numbers, but for a few slips.
  bool HoldsNumbers() const { return IsUsual(numbers_); }
  // What is odd about using it as that type; "" if nothing is.
  std::string Doubt(const std::string& name, ColumnType type) const;

 private:
  bool IsUsual(int64_t count) const;
  bool IsMostlyDistinct(double share) const;

  // Of the cells that are not missing.
  int64_t filled_ = 0, numbers_ = 0, wholes_ = 0, zero_padded_ = 0, dates_ = 0, images_ = 0;
  int64_t local_dates_ = 0, words_ = 0, rises_ = 0;
  double last_number_ = 0;
  std::string first_other_;  // That is not a number.
  // The hashes of the first cells.
  int64_t sampled_ = 0;
  std::unordered_set<size_t> distinct_;
};

}  // namespace scull
