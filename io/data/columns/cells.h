// What the text in a table's cell means. Nothing here depends on the locale.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace scull {

// With kUnsure, a number such as 1,234 is not read.
enum class DecimalMark : uint8_t { kPoint, kComma, kUnsure };

// Without spaces at either end, no-break spaces included.
std::string_view Trimmed(std::string_view text);
// Equal for names that differ only in case, spaces, hyphens and underscores.
std::string FoldedName(std::string_view name);
// A cell as a category: trimmed, composed, with single spaces, and 1 for 1.0.
std::string CategoryOf(std::string_view cell);
// Shortened and quoted, for a message.
std::string Quoted(std::string_view cell);

// Whether a cell among numbers stands for none, as "", NA and null do.
bool IsMissing(std::string_view cell);
// Also takes groups of thousands, a currency sign, a percent sign and (1) for -1. Always finite.
std::optional<double> ParseNumber(std::string_view cell, DecimalMark mark);
// Days since 1970, from 2024-01-31 with an optional time and zone.
std::optional<double> ParseDate(std::string_view cell);

// Works out the decimal mark from cells that are numbers by only one of them.
class DecimalEvidence {
 public:
  void Add(std::string_view cell);
  void Add(const DecimalEvidence& other);
  // `otherwise` if the cells show nothing.
  DecimalMark Mark(DecimalMark otherwise) const;
  // Whether some cell such as 1,234 was seen.
  bool has_unsure_comma() const { return has_unsure_comma_; }

 private:
  int64_t points_ = 0;
  int64_t commas_ = 0;
  bool has_unsure_comma_ = false;
};

}  // namespace scull
