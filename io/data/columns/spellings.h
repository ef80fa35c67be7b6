// People and spreadsheets spell one value in several ways. These functions say which spellings mean
// the same, and a CategoryFinder finds a cell in a vocabulary by them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "scull/io/data/columns/column.h"

namespace scull {

// A cell as a category, in lower case.
std::string SpellingOf(std::string_view cell);
// Whether the cell has one of these spellings.
bool IsAmong(const std::vector<std::string>& spellings, std::string_view cell);
// The value of the spellings true, yes, y and 1, and of their opposites.
std::optional<bool> TruthOf(std::string_view spelling);
// Whether each of these spellings is a truth value or stands for an empty cell.
bool AreTruths(const std::vector<std::string>& spellings);

// Whether a spelling such as "unknown" or "inf" says that there is no number, in any column.
bool SaysNoValue(std::string_view spelling);
// With fullwidth digits and signs, as East Asian keyboards type them, replaced by ASCII's.
std::string Narrowed(std::string_view cell);
// A spelling without what is only a slip of typing: fullwidth forms, and a full stop after a word.
std::string WithoutSlips(std::string_view spelling);
// Splits a cell such as "450 kg" after its digits. No value unless a short unit follows them.
struct Quantity {
  std::string_view number, unit;
};
std::optional<Quantity> SplitUnit(std::string_view cell);

// Whether one of the words of a column's name, such as "SalePrice" or "class_id", is among `words`,
// which are in lower case. A plural's s is ignored.
bool NameHasWord(std::string_view name, std::initializer_list<std::string_view> words);

// Immutable and thread-safe.
class CategoryFinder {
 public:
  // A cell that is not in the vocabulary matches the one entry that differs only in case. If the
  // column merges spellings, it also matches one with slips (cat. for cat), the same number (1234
  // for 01234) or truth value (1 for TRUE), and in a feature another way to say that it is empty
  // (nothing for NA).
  CategoryFinder(const Column& column, bool is_label);

  // The cell's place in the vocabulary; -1 if it has none.
  int64_t Find(std::string_view cell) const;

 private:
  // Equal for spellings that mean the same.
  std::string MeaningOf(const std::string& spelling) const;

  bool is_label_;
  bool holds_truths_ = false;
  // In the last two, a place is -1 if several entries share the key.
  std::unordered_map<std::string, int64_t> by_name_, by_spelling_, by_meaning_;
};

}  // namespace scull
