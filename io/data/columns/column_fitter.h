// A ColumnFitter sees one column's cell in each training row, and gathers what its type needs: a
// mean and a deviation, a vocabulary, or a length.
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
  // The fitted column. A label's classes are in numeric order if they are numbers, and otherwise in
  // the order of their code points.
  Column Finish() const;
  int64_t CountOf(const std::string& category) const { return counts_.at(category); }

 private:
  void Count(const std::string& token);
  // The most frequent tokens, in alphabetical order. A label keeps all of its classes.
  std::vector<std::string> Vocabulary(int64_t default_size) const;
  // The max_length of a column of word pieces.
  int64_t PieceCount() const;

  Column column_;
  ColumnOptions options_;
  bool is_label_;
  int64_t rows_ = 0;
  double mean_ = 0, squares_ = 0;  // Welford's running mean and sum of squared deviations.
  int64_t longest_ = 1;            // The most words or pieces in a row.
  // Set only if the longest row is to decide how many word pieces a row has.
  std::optional<BertTokenizer> tokenizer_;
  std::unordered_map<std::string, int64_t> counts_;
};

}  // namespace scull
