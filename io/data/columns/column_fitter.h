// Gathers one column's statistics or vocabulary.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>

#include "scull/io/data/preprocessing.h"
#include "scull/io/data/rows/column_reader.h"
#include "scull/io/data/text/tokenizer.h"

namespace scull {

class ColumnFitter {
 public:
  ColumnFitter(Column column, const ColumnOptions& options, bool is_label);

  absl::Status Add(const RowView& row, size_t cell);
  // A label's classes are in numeric order if they are numbers, and otherwise by code point.
  Column Finish() const;
  int64_t CountOf(const std::string& category) const { return counts_.at(category); }

 private:
  void Count(const std::string& token);
  // The most frequent, with a limit on their number; in alphabetical order.
  std::vector<std::string> Vocabulary(int64_t default_size) const;
  int64_t PieceCount() const;

  Column column_;
  ColumnOptions options_;
  bool is_label_;
  int64_t rows_ = 0;
  double mean_ = 0, squares_ = 0;
  int64_t longest_ = 1;
  // Only if the longest row decides how many word pieces a row has.
  std::optional<BertTokenizer> tokenizer_;
  std::unordered_map<std::string, int64_t> counts_;
};

}  // namespace scull
