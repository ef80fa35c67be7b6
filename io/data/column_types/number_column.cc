// The type `number`. As a feature it is a place in kNumbersField, and as a label a float32 field.
#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/ascii.h"
#include "scull/io/data/column_types/class_ids.h"
#include "scull/io/data/column_types/numeric_kind.h"
#include "scull/io/data/columns/spellings.h"
#include "scull/io/data/columns/units.h"
#include "scull/io/data/numbers/transforms.h"

namespace scull {
namespace {

// A column with no more different values than this loses little as a category.
constexpr double kFewValues = 20;
// Up to this many, it loses less than it would if its words were all taken as empty.
constexpr double kSomeValues = 100;
// With more patterns than this, such as "about 0" and "0 lb", the cells are codes or text.
constexpr size_t kFewPatterns = 4;
// The unit of a column of times such as 13:45.
constexpr char kClockUnit[] = "hours since midnight";

// The unit that more than a tenth of the cells have; empty if there is none.
std::string UnitOf(const ColumnProfile& profile) {
  const auto& units = profile.units.counts;
  const auto most =
      std::ranges::max_element(units, {}, [](const auto& unit) { return unit.second; });
  if (most == units.end() || most->second < 2 || most->second * 10 <= profile.filled) return "";
  // Beside 950, the k of 1.2k is no unit that could be dropped.
  const bool multiplies = NameHasWord(
      most->first, {"k", "m", "b", "mn", "bn", "thousand", "million", "billion", "lakh", "crore"});
  return multiplies && profile.numbers.count > 0 ? "" : most->first;
}

// Whether they are the same, or the singular and the plural of a word such as "day". Shorter units
// are left apart, as "ms" is no plural of "m".
bool AreOneUnit(std::string_view a, std::string_view b) {
  if (a.size() > b.size()) std::swap(a, b);
  return a == b || (a.size() >= 3 && b == Text(a, "s"));
}

// Whether the cells are such as TRUE and FALSE, of which some may be written 1 and 0.
bool HoldsTruths(const ColumnProfile& profile) {
  const std::vector<std::string> words = NamesOf(profile.spellings.counts);
  const NumberProfile& numbers = profile.numbers;
  return numbers.are_whole() && numbers.least >= 0 && numbers.greatest <= 1 && AreTruths(words) &&
         std::ranges::any_of(words, [](const auto& word) { return TruthOf(word).has_value(); });
}

// Whether the cells that are not numbers are values in their own right, as in 1, 2, 3+ or 9, 10, J.
bool HasOtherValues(const ColumnProfile& profile) {
  const std::map<std::string, int64_t> missing = profile.MissingWords();
  const std::string unit = UnitOf(profile);
  int64_t words = 0;
  for (const auto& [spelling, count] : profile.spellings.counts) {
    const std::optional<Quantity> quantity = SplitUnit(spelling);
    if (SaysNoValue(spelling) || (quantity && quantity->unit == SpellingOf(unit))) continue;
    if (!unit.empty() || (count > 1 && !missing.contains(spelling))) return true;
    if (count > 1) words += count;
  }
  return words * 10 > profile.filled;
}

// Whether several words fill over a third of the cells, as S, M and L may among sizes in numbers.
bool HasManyWords(const ColumnProfile& profile) {
  std::map<std::string, int64_t> words = profile.MissingWords();
  std::erase_if(words, [](const auto& word) { return SaysNoValue(word.first); });
  return words.size() > 1 && 3 * TotalOf(words) > profile.filled;
}

// Whether some of the whole numbers have a capital letter in front, as the codes V20 and C536379
// do. One or two such cells may be slips.
bool HasLetteredCodes(const ColumnProfile& profile) {
  int64_t lettered = 0;
  for (const auto& [pattern, count] : profile.patterns.counts) {
    if (pattern.size() == 2 && absl::ascii_isupper(pattern[0])) lettered += count;
  }
  return profile.numbers.are_whole() && lettered > 2;
}

// Whether some of the whole numbers have a letter from the start of the alphabet behind them, as
// the house numbers 37a and 37b do. Unless the name says so, one or two such cells may be slips.
bool HasHouseNumbers(const ColumnProfile& profile, const std::string& name) {
  int64_t lettered = 0;
  for (const auto& [pattern, count] : profile.patterns.counts) {
    const std::string spelling = SpellingOf(pattern);
    if (spelling == "0k" || spelling == "0m") return false;  // Then b is for billions.
    if (spelling == "0a" || spelling == "0b") lettered += count;
  }
  const bool is_named =
      NameHasWord(name, {"house", "hausnummer", "housenumber", "street", "address", "door", "flat",
                         "apartment", "room", "no", "nr"});
  return profile.numbers.count > 0 && profile.numbers.are_whole() && lettered > (is_named ? 0 : 2);
}

// Whether the words after the numbers name different things, as in "90 min" and "2 Seasons" or in
// the streets of addresses. In "5 kg" and "300 g" they are two units of one measurement.
bool HasUnrelatedUnits(const ColumnProfile& profile) {
  const std::string usual = SpellingOf(UnitOf(profile));
  if (usual.empty()) return false;
  const bool is_measurement = IsKnownUnit(usual);
  int64_t unrelated = 0;
  for (const auto& [written, count] : profile.units.counts) {
    const std::string unit = SpellingOf(written);
    if (AreOneUnit(unit, usual) || unit.starts_with(usual + " ")) continue;
    if (!is_measurement || !IsKnownUnit(unit)) unrelated += count;
  }
  return unrelated > (is_measurement ? 2 : 0);
}

bool HoldsTimesOfDay(const ColumnProfile& profile) {
  return profile.times_of_day > 0 &&
         profile.times_of_day + TotalOf(profile.MissingWords()) == profile.filled;
}

bool HoldsNumbers(const ColumnProfile& profile) {
  const std::string unit = UnitOf(profile);
  const int64_t readable =
      profile.numbers.count + (unit.empty() ? 0 : profile.units.counts.at(unit));
  const bool has_few_values = profile.distinct.Count() <= kFewValues;
  if (HoldsTruths(profile) || (has_few_values && HasOtherValues(profile))) return false;
  if (profile.distinct.Count() <= kSomeValues && HasManyWords(profile)) return false;
  if (HasUnrelatedUnits(profile)) return false;
  const int64_t missing = TotalOf(profile.MissingWords());
  if (profile.IsUsual(readable, missing)) return true;
  // Numbers in mixed units, or with words around some, would be useless as a category. As a number
  // column they are refused, by the first cell that cannot be read.
  const auto& patterns = profile.patterns.counts;
  const bool are_set_apart = std::ranges::all_of(patterns, [](const auto& pattern) {
    return pattern.first.find_first_of(" <>~") != std::string::npos;
  });
  return !has_few_values && readable > 0 && patterns.size() <= kFewPatterns &&
         (are_set_apart || 2 * profile.numbers.count > profile.filled) &&
         profile.IsUsual(profile.numbers.count + TotalOf(patterns), missing);
}

// Whether training saw only 0 and 1, for which later data may say FALSE and TRUE.
bool IsZeroOrOne(const Column& column) {
  return !column.values.empty() && column.values[0].knots == std::vector<double>{0, 1};
}

class NumberColumn final : public NumericKind {
 public:
  std::string name() const override { return "number"; }
  bool can_be_label() const override { return true; }

  absl::StatusOr<bool> Suits(const ColumnSetup& setup) const override {
    const ColumnProfile& profile = setup.profile;
    if (HoldsTimesOfDay(profile)) {
      return !setup.is_label() && !setup.table->is_plain && profile.distinct.Count() > kFewValues;
    }
    if (!HoldsNumbers(profile)) return false;
    if (!setup.is_label()) {
      return !profile.HoldsCodes() && !HasLetteredCodes(profile) &&
             !HasHouseNumbers(profile, setup.name);
    }
    if (setup.table->label_type) return setup.table->label_type == ColumnType::kNumber;
    SCULL_ASSIGN_OR_RETURN(const bool are_classes, AreClassIds(setup));
    return !are_classes;
  }

  bool IsId(const ColumnSetup& setup) const override {
    const ColumnProfile& profile = setup.profile;
    return profile.numbers.count == profile.filled && profile.LooksLikeId(setup.name);
  }

  absl::Status Start(const ColumnSetup& setup, Column& column) const override {
    column.unit = HoldsTimesOfDay(setup.profile) ? kClockUnit : UnitOf(setup.profile);
    const bool has_numbers = setup.profile.numbers.count > 0 || !column.unit.empty();
    if (has_numbers && !HoldsTruths(setup.profile)) AddMissingWords(setup, column);
    return {};
  }

  std::vector<StoredMember> Members(Column& column) const override {
    std::vector<StoredMember> members = NumericKind::Members(column);
    members.push_back({"unit", &column.unit, 3});
    return members;
  }

  std::string Describe(const Column& column) const override {
    const bool is_logarithmic =
        !column.values.empty() &&
        std::ranges::count(column.values[0].transforms, kLogTransform, &Transform::name) > 0;
    return Text(IsZeroOrOne(column) ? "0 or 1" : "a number", column.unit.empty() ? "" : " in ",
                column.unit, is_logarithmic ? ", on a logarithmic scale" : "",
                column.standardised ? "" : ", not scaled", DescribeEmptyCells(column));
  }

  std::vector<std::string> Parts() const override { return {""}; }

  absl::Status Read(const Column& column, const RowView& row, size_t cell,
                    std::span<double> parts) const override {
    SCULL_ASSIGN_OR_RETURN(parts[0], NumberIn(column, row, cell));
    return {};
  }

 private:
  static absl::StatusOr<double> NumberIn(const Column& column, const RowView& row, size_t cell) {
    constexpr double kEmpty = std::numeric_limits<double>::quiet_NaN();
    const std::string_view text = row.cells[cell];
    if (IsAmong(column.missing, text)) return kEmpty;
    const auto read = [&](std::string_view digits) {
      const std::optional<double> number = ParseNumber(digits, row.Mark(cell));
      return number && std::abs(*number) <= std::numeric_limits<float>::max() ? number
                                                                              : std::nullopt;
    };
    if (IsMissing(text)) return kEmpty;
    if (const std::optional<double> number = read(text)) return *number;

    const std::string narrow = Narrowed(text);
    if (column.unit == kClockUnit) {
      if (const std::optional<double> hours = ParseTimeOfDay(narrow)) return *hours;
    }
    const std::optional<Quantity> quantity = SplitUnit(narrow);
    const bool has_unit = quantity && AreOneUnit(quantity->unit, column.unit);
    if (const std::optional<double> number = read(has_unit ? quantity->number : narrow))
      return *number;
    if (SaysEmpty(text)) return kEmpty;
    if (const std::optional<bool> truth = TruthOf(SpellingOf(text)); truth && IsZeroOrOne(column))
      return *truth ? 1 : 0;

    // The row's own error names the usual causes, such as the decimal mark.
    const absl::Status error = row.Number(cell).status();
    if (ParseNumber(text, DecimalMark::kPoint) || ParseNumber(text, DecimalMark::kComma))
      return error;
    if (has_unit && (ParseNumber(quantity->number, DecimalMark::kPoint) ||
                     ParseNumber(quantity->number, DecimalMark::kComma)))
      return absl::Status(error.code(), Text(error.message(), " as it stands; set csv.decimal"));
    return absl::Status(error.code(),
                        Text(error.message(), column.unit.empty() ? "" : " in ", column.unit,
                             "; correct it, or list it in data.missing"));
  }
};

}  // namespace

const ColumnKind& NumberKind() {
  static const NumberColumn kind;
  return kind;
}

}  // namespace scull
