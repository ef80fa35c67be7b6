// Reads the text of a table's cell as a number or a category, in the forms that
// spreadsheets and people write. Nothing here depends on the locale.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace scull {

// With kUnsure, a number that the two marks would read differently, such as 1,234, is not read.
enum class DecimalMark : uint8_t { kPoint, kComma, kUnsure };

// Without spaces at either end, no-break spaces included.
std::string_view Trimmed(std::string_view text);
// Equal for names that differ only in case, spaces, hyphens and underscores.
std::string FoldedName(std::string_view name);
// A cell as a category: trimmed, in Unicode's composed form, with single spaces, and with 1.0 as 1.
std::string CategoryOf(std::string_view cell);
// Shortened and quoted, for a message.
std::string Quoted(std::string_view cell);

// Whether a cell among numbers stands for none, as "", NA and null do.
bool IsMissing(std::string_view cell);
// Reads a plain number, or one with groups of thousands, a currency sign, a percent sign, or
// brackets for a minus. The result is always finite.
std::optional<double> ParseNumber(std::string_view cell, DecimalMark mark);

// Works out the decimal mark from cells that are numbers by only one of them.
class DecimalEvidence {
 public:
  void Add(std::string_view cell);
  void Add(const DecimalEvidence& other);
  // The mark that more cells need; `otherwise` if there is no majority.
  DecimalMark Mark(DecimalMark otherwise) const;
  // Whether some cell such as 1,234 was seen.
  bool has_unsure_comma() const { return has_unsure_comma_; }

 private:
  int64_t points_ = 0;
  int64_t commas_ = 0;
  bool has_unsure_comma_ = false;
};

}  // namespace scull
