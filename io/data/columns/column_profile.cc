#include "scull/io/data/columns/column_profile.h"

#include <xxhash.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "scull/io/data/columns/image_search.h"
#include "scull/io/data/columns/spellings.h"

namespace scull {
namespace {

// These bound a profile's memory, so that a wide table takes little.
constexpr size_t kMostTallied = 32, kMostHashes = 256, kMostInHistogram = 4096, kFirstCells = 4;
constexpr size_t kLongestTallied = 40;
constexpr size_t kSampledOfFeature = 128, kLongestOfFeature = 200, kLongestOfLabel = 10'000;
// With fewer rows, only its name shows that a column is an id.
constexpr int64_t kRowsToSuspectId = 20;
// A measurement may take each value of a scale once, such as the days of a year, but of no longer.
constexpr int64_t kLongestScale = 366;
// With more repeated words than this, they are values and not ways to say that there is none.
constexpr int64_t kMostMissingWords = 5;

bool HasDigit(std::string_view text) { return std::ranges::any_of(text, absl::ascii_isdigit); }

// A number with the other decimal mark counts, so that the error for it names the cause.
std::optional<double> NumberByAnyMark(std::string_view text, DecimalMark mark) {
  for (const DecimalMark tried : {mark, DecimalMark::kPoint, DecimalMark::kComma}) {
    if (const std::optional<double> number = ParseNumber(text, tried)) return number;
  }
  return std::nullopt;
}

std::string PatternOf(std::string_view text) {
  std::string pattern;
  for (const char c : text) {
    const bool is_in_number = absl::ascii_isdigit(c) || c == '.' || c == ',';
    if (!is_in_number) pattern += c;
    if (is_in_number && !pattern.ends_with('0')) pattern += '0';
  }
  return pattern;
}

// Counts spaces. In scripts that have none, such as Chinese, Japanese and Thai, it counts the
// characters instead, by their first bytes in UTF-8.
int64_t RoughWordCount(std::string_view cell) {
  return 1 + std::ranges::count_if(cell, [](unsigned char c) {
           return c == ' ' || (c >= 0xE3 && c <= 0xE9) || c == 0xE0;
         });
}

bool IsNamedAsId(const std::string& name) {
  const std::string folded = FoldedName(name);
  for (const char* whole : {"index", "idx", "row", "no", "no.", "nr", "#", "unnamed:0", "serial",
                            "rownumber", "rownum", "rowid", "userid", "customerid"}) {
    if (folded == whole) return true;
  }
  return NameHasWord(name, {"id", "uuid", "guid"});
}

// Whether the first number or the name is one that a counter would have.
bool StartsAsCounter(double least, const std::string& name) {
  const bool is_round = least >= 0 && std::fmod(least, 1000) <= 1;  // Such as 0, 1 or 1001.
  const std::string folded = FoldedName(name);
  return is_round || folded.ends_with("id") || folded.ends_with("nr") ||
         folded.ends_with("nummer") ||
         NameHasWord(name, {"no", "num", "number", "numero", "index", "idx", "row", "line", "key",
                            "code", "serial", "seq", "record", "counter"});
}

// Whether most cells are a few numbers with only marks between them, as a time or a blood pressure
// is.
bool HoldsReadings(const ColumnProfile& profile) {
  int64_t readings = 0;
  for (const auto& [pattern, count] : profile.patterns.counts) {
    const std::string folded = FoldedName(pattern);
    for (const char* reading : {"0/0", "0/0mmhg", "0:0", "0:0:0", "0x0", "0x0x0", "0'0\""}) {
      if (folded == reading) readings += count;
    }
  }
  return 2 * std::max(readings, profile.times_of_day) > profile.filled;
}

// Whether unique whole numbers fill their range as row numbers do, even if some rows were removed
// or all were shuffled. Measurements that are so close together would repeat.
bool CountsRows(const NumberProfile& numbers, const std::string& name) {
  const bool are_years = numbers.least >= 1500 && numbers.greatest <= 2200;
  const bool is_named_as_measurement = NameHasWord(
      name, {"age",      "year",   "month",     "week",        "day",   "date", "hour",   "minute",
             "second",   "time",   "timestamp", "t",           "x",     "size", "length", "depth",
             "distance", "height", "weight",    "temperature", "price", "dose"});
  const double range = numbers.greatest - numbers.least + 1;
  if (are_years || is_named_as_measurement || range > 2 * static_cast<double>(numbers.count))
    return false;
  return StartsAsCounter(numbers.least, name) ||
         (numbers.least >= 0 && numbers.count > kLongestScale);
}

}  // namespace

void Tally::Add(const std::string& text) {
  const bool has_room = counts.size() < kMostTallied || counts.contains(text);
  if (has_room && text.size() <= kLongestTallied) ++counts[text];
}

int64_t TotalOf(const std::map<std::string, int64_t>& counts) {
  int64_t total = 0;
  for (const auto& [text, count] : counts) total += count;
  return total;
}

bool DistinctValues::Add(std::string_view bytes) {
  const uint64_t hash = XXH3_64bits(bytes.data(), bytes.size());
  if (least_.size() == kMostHashes && hash > least_.back().hash) return false;
  const auto place = std::ranges::lower_bound(least_, hash, {}, &Entry::hash);
  if (place != least_.end() && place->hash == hash) {
    ++place->count;
    return false;
  }
  least_.insert(place, {hash, 1});
  if (least_.size() > kMostHashes) least_.pop_back();
  return true;
}

double DistinctValues::Count() const {
  if (least_.size() < kMostHashes) return static_cast<double>(least_.size());
  const double share_of_all_hashes = std::ldexp(static_cast<double>(least_.back().hash), -64);
  return (kMostHashes - 1) / share_of_all_hashes;
}

double DistinctValues::ShareSeenOnce() const {
  if (least_.empty()) return 0;
  return static_cast<double>(std::ranges::count(least_, 1, &Entry::count)) /
         static_cast<double>(least_.size());
}

void NumberProfile::Add(double value, std::string_view text, bool keeps_histogram) {
  ++count;
  wholes += value == std::floor(value);
  zero_padded +=
      text.size() > 1 && text[0] == '0' && std::ranges::all_of(text, absl::ascii_isdigit);
  least = std::min(least, value);
  greatest = std::max(greatest, value);
  shortest_text = std::min(shortest_text, text.size());
  longest_text = std::max(longest_text, text.size());
  if (keeps_histogram && histogram.size() < kMostInHistogram) ++histogram[value];
}

void ColumnProfile::Add(std::string_view cell, DecimalMark mark, bool is_label) {
  cell = Trimmed(cell);
  if (IsMissing(cell)) return;
  ++filled;
  words += RoughWordCount(cell);
  if (first_cells.size() < kFirstCells) first_cells.emplace_back(cell);

  const std::string text = Narrowed(cell);
  const bool has_digit = HasDigit(text);
  if (const std::optional<double> number = has_digit ? NumberByAnyMark(text, mark) : std::nullopt) {
    numbers.Add(*number, text, is_label);
    numbers.fullwidth += text != cell;
    const bool is_new = distinct.Add({reinterpret_cast<const char*>(&*number), sizeof(double)});
    if (is_new && is_label) different_cells.push_back(text);
    return;
  }
  const bool has_room =
      is_label ? cell.size() <= kLongestOfLabel
               : cell.size() <= kLongestOfFeature && different_cells.size() < kSampledOfFeature;
  if (distinct.Add(cell) && has_room) different_cells.push_back(text);
  image_names += HasImageEnding(cell);
  if (text.size() <= kLongestTallied) {
    const std::string spelling = SpellingOf(cell);
    spellings.Add(spelling);
    if (!has_digit || SaysNoValue(spelling)) plain_words.Add(spelling);
  }
  if (!has_digit) return;
  dates += date_order.Add(text);
  times_of_day += ParseTimeOfDay(text).has_value();
  seasons += IsSeason(text);
  patterns.Add(PatternOf(text));
  if (const auto quantity = SplitUnit(text); quantity && NumberByAnyMark(quantity->number, mark))
    units.Add(std::string(quantity->unit));
}

bool ColumnProfile::IsUsual(int64_t count, int64_t ignored) const {
  const int64_t all = filled - ignored, others = all - count;
  return count > others && (others <= 2 || others * 10 <= all);
}

bool ColumnProfile::IsUnique() const {
  // The second test finds one value that fills many rows, which the first would hardly notice.
  return distinct.ShareSeenOnce() >= 0.95 && distinct.Count() >= 0.75 * static_cast<double>(filled);
}

bool ColumnProfile::LooksLikeId(const std::string& name) const {
  if (!IsUnique() || !numbers.are_whole()) return false;
  if (IsNamedAsId(name)) return true;
  if (filled < kRowsToSuspectId) return false;
  if (numbers.count == filled && !HoldsCodes()) return CountsRows(numbers, name);
  return !HoldsReadings(*this);
}

bool ColumnProfile::HoldsCodes() const {
  if (!numbers.are_whole() || numbers.zero_padded == 0) return false;
  if (2 * numbers.zero_padded >= numbers.count) return true;
  // About one code in ten starts with a zero. Far fewer are slips.
  const bool have_one_width = numbers.shortest_text == numbers.longest_text;
  return have_one_width && numbers.zero_padded > 1 && 50 * numbers.zero_padded >= numbers.count;
}

std::map<std::string, int64_t> ColumnProfile::MissingWords() const {
  std::map<std::string, int64_t> usual, repeated;
  for (const auto& [spelling, count] : plain_words.counts) {
    if (SaysNoValue(spelling)) {
      usual[spelling] = count;
    } else if (count > 1) {
      repeated[spelling] = count;
    }
  }
  if (std::ssize(repeated) <= kMostMissingWords) usual.merge(repeated);
  return usual;
}

}  // namespace scull
