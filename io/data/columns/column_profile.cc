#include "scull/io/data/columns/column_profile.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

using enum ColumnType;

// The sample ends once it has this many different values, so that a wide table takes little memory.
constexpr size_t kMostDistinct = 200;
// A label of whole numbers may be a category if it has at most this many different ones.
constexpr size_t kMostNumberedClasses = 20;
constexpr int64_t kRowsToSuspectId = 20;
// A column is text if its cells average this many words.
constexpr int64_t kWordsInText = 3;
// The share of different values from which a column may be text, a label's numbers do not count as
// repeating, and a column may be an id.
constexpr double kDistinctInText = 0.3, kDistinctInQuantity = 0.51, kDistinctInId = 0.95;

bool NamesImage(std::string_view cell) {
  const std::string ending = Lowercase(cell.substr(std::min(cell.size(), cell.rfind('.'))));
  return ending == ".png" || ending == ".jpg" || ending == ".jpeg";
}

// Such as 31/01/2024, 1/31/24, 31.01.2024, 31-Jan-24 or January 31, 2024, with any time after it.
bool IsLocalDate(std::string_view cell) {
  constexpr size_t kLongest = 32;
  if (cell.size() > kLongest) return false;
  const std::vector<std::string> parts = absl::StrSplit(
      absl::AsciiStrToLower(std::string(cell)), absl::ByAnyChar("/.-, "), absl::SkipEmpty());
  if (parts.size() < 3) return false;
  const auto is_digits = [](const std::string& part, size_t count) {
    return part.size() == count && std::ranges::all_of(part, absl::ascii_isdigit);
  };
  const auto is_day = [&](const std::string& part) {
    return is_digits(part, 1) || is_digits(part, 2);
  };
  const auto is_month = [](const std::string& part) {
    return std::ranges::any_of(std::array{"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug",
                                          "sep", "oct", "nov", "dec"},
                               [&](const char* month) { return part.starts_with(month); });
  };
  // Versions and addresses have dots too.
  const bool has_year = is_digits(parts[2], 4) ||
                        (is_digits(parts[2], 2) && cell.find('.') == std::string_view::npos);
  return has_year && (is_day(parts[0]) ? is_day(parts[1]) || is_month(parts[1])
                                       : is_month(parts[0]) && is_day(parts[1]));
}

// Counts spaces. In scripts that have none, such as Chinese, Japanese and Thai, it counts the
// characters instead, by their first bytes in UTF-8.
int64_t RoughWordCount(std::string_view cell) {
  return 1 + std::ranges::count_if(cell, [](unsigned char c) {
           return c == ' ' || (c >= 0xE3 && c <= 0xE9) || c == 0xE0;
         });
}

}  // namespace

void ColumnProfile::Add(const RowView& row, size_t cell) {
  const std::string_view text = Trimmed(row.cells[cell]);
  if (IsMissing(text)) return;
  ++filled_;
  // A number with the other mark counts, so that the error for it names the cause.
  std::optional<double> number = ParseNumber(text, row.Mark(cell));
  if (!number) number = ParseNumber(text, DecimalMark::kPoint);
  if (!number) number = ParseNumber(text, DecimalMark::kComma);
  if (number) {
    ++numbers_;
    wholes_ += *number == std::floor(*number);
    zero_padded_ += text.size() > 1 && text[0] == '0' &&
                    text.find_first_not_of("0123456789") == std::string_view::npos;
    rises_ += *number > last_number_;
    last_number_ = *number;
  } else {
    if (first_other_.empty()) first_other_ = Quoted(text);
    dates_ += ParseDate(text).has_value();
    local_dates_ += IsLocalDate(text);
    images_ += NamesImage(text);
  }
  words_ += RoughWordCount(text);
  if (distinct_.size() < kMostDistinct) {
    ++sampled_;
    distinct_.insert(number ? std::hash<double>()(*number) : std::hash<std::string_view>()(text));
  }
}

bool ColumnProfile::IsUsual(int64_t count) const {
  const int64_t others = filled_ - count;
  return count > others && (others <= 2 || others * 10 <= filled_);
}

bool ColumnProfile::IsMostlyDistinct(double share) const {
  return static_cast<double>(distinct_.size()) >= share * static_cast<double>(sampled_);
}

std::optional<ColumnType> ColumnProfile::FeatureType() const {
  if (filled_ == 0) return std::nullopt;
  if (IsUsual(numbers_)) return zero_padded_ > 0 && wholes_ == numbers_ ? kCategory : kNumber;
  if (IsUsual(dates_)) return kDate;
  if (IsUsual(images_)) return kImage;
  return words_ >= kWordsInText * filled_ && IsMostlyDistinct(kDistinctInText) ? kWords : kCategory;
}

ColumnType ColumnProfile::LabelType(std::optional<ColumnType> if_numbers) const {
  if (!IsUsual(numbers_)) return kCategory;
  if (if_numbers) return *if_numbers;
  const bool has_few_values = distinct_.size() <= kMostNumberedClasses &&
                              (distinct_.size() <= 2 || !IsMostlyDistinct(kDistinctInQuantity));
  return wholes_ == numbers_ && (has_few_values || zero_padded_ > 0) ? kCategory : kNumber;
}

std::string ColumnProfile::Doubt(const std::string& name, ColumnType type) const {
  if (type != kDate && local_dates_ > 0 && IsUsual(local_dates_ + dates_)) {
    return Text("its cells such as ", first_other_, " are taken as ", type,
                "; to be dates, they must all be like 2024-01-31");
  }
  const std::string folded = FoldedName(name);
  const bool is_named_so = folded == "id" || folded == "index" || name.ends_with("Id") ||
                           name.ends_with("ID") || name.ends_with("_id") || name.ends_with(" id");
  const bool is_counter =
      type == kNumber && wholes_ == filled_ && (is_named_so || rises_ + 1 >= filled_);
  if ((type == kCategory || is_counter) && IsMostlyDistinct(kDistinctInId) &&
      (filled_ >= kRowsToSuspectId || is_named_so))
    return "it looks like an id, which predicts nothing; list it under keep or ignore";
  if (type == kCategory && 2 * numbers_ > filled_ && !first_other_.empty())
    return Text("most cells are numbers, but it is a category for those such as ", first_other_);
  return "";
}

}  // namespace scull
