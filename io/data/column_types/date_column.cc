// The type `date`. It fills a place in kNumbersField with its days since 1970, which carry the
// trend, and one more for each part of the calendar that the training rows can teach.
#include <algorithm>
#include <limits>

#include "absl/strings/str_replace.h"
#include "scull/io/bytes/errors.h"
#include "scull/io/data/column_types/numeric_kind.h"
#include "scull/io/data/columns/dates.h"
#include "scull/io/data/columns/spellings.h"

namespace scull {
namespace {

struct DatePart {
  const char* name;
  // The dates must cover this many days, or the part would only repeat the trend.
  double least_span;
  double (*of)(const Date& date);
};

constexpr DatePart kDateParts[] = {
    {"days", 0, [](const Date& date) { return date.days; }},
    {"weekday", 7,  // Monday is 0.
     [](const Date& date) -> double { return static_cast<int>(absl::GetWeekday(date.written)); }},
    {"day_of_month", 60, [](const Date& date) -> double { return date.written.day(); }},
    {"day_of_year", 365, [](const Date& date) -> double { return absl::GetYearDay(date.written); }},
    {"hour", 1,
     [](const Date& date) { return date.written.hour() + date.written.minute() / 60.0; }}};

// Spreadsheets count days from 1900 or from 1904, so the number alone does not tell the date.
bool LooksLikeDayNumber(std::string_view text, DecimalMark mark) {
  const std::optional<double> number = ParseNumber(text, mark);
  return number && *number >= 10'000 && *number < 80'000;
}

class DateColumn final : public NumericKind {
 public:
  std::string name() const override { return "date"; }

  absl::StatusOr<bool> Suits(const ColumnSetup& setup) const override {
    const ColumnProfile& profile = setup.profile;
    if (profile.IsUsual(profile.seasons, TotalOf(profile.MissingWords()))) return false;
    return profile.IsUsual(profile.dates, TotalOf(profile.MissingWords()));
  }

  absl::Status Start(const ColumnSetup& setup, Column& column) const override {
    const DateOrderEvidence& evidence = setup.profile.date_order;
    const std::string& given = setup.options.date_order;
    if (setup.profile.dates > 0) AddMissingWords(setup, column);
    column.date_order = given.empty() ? ToString(evidence.Order()) : given;
    if (!column.date_order.empty() || evidence.unsure_cell().empty()) return {};
    return InvalidArgument("no date in the column ", Quoted(column.name), " shows whether ",
                           Quoted(evidence.unsure_cell()),
                           " starts with the day, the month or the year; set ", setup.Key(),
                           ".order to day_first, month_first or year_first");
  }

  std::vector<StoredMember> Members(Column& column) const override {
    std::vector<StoredMember> members = NumericKind::Members(column);
    members.push_back({"order", &column.date_order, 3});
    return members;
  }

  absl::StatusOr<std::unique_ptr<ColumnEncoder>> NewEncoder(const Column& column,
                                                            ColumnRole role) const override {
    if (ParseDateOrder(column.date_order)) return NumericKind::NewEncoder(column, role);
    return InvalidArgument("the order is ", Quoted(column.date_order),
                           ", expected day_first, month_first or year_first");
  }

  std::string Describe(const Column& column) const override {
    std::vector<std::string> parts = {"trend"};
    for (size_t i = 1; i < column.values.size(); ++i) parts.push_back(column.values[i].part);
    const std::string order = column.date_order.empty() ? "" : Text(" (", column.date_order, ")");
    return absl::StrReplaceAll(Text("a date", order, ", as its ", NameList(parts)), {{"_", " "}}) +
           DescribeEmptyCells(column);
  }

  std::vector<std::string> Parts() const override { return NamesOf(kDateParts); }

  bool Uses(size_t part, std::span<const NumberSample> samples) const override {
    return !samples[part].is_constant() && samples[0].UsualRange() >= kDateParts[part].least_span;
  }

  absl::Status Read(const Column& column, const RowView& row, size_t cell,
                    std::span<double> parts) const override {
    const std::string text = Narrowed(row.cells[cell]);
    std::ranges::fill(parts, std::numeric_limits<double>::quiet_NaN());
    if (IsAmong(column.missing, row.cells[cell])) return {};
    const DateOrder order = ParseDateOrder(column.date_order).value_or(DateOrder::kUnsure);
    if (const std::optional<Date> date = ParseDate(text, order)) {
      for (size_t part = 0; part < parts.size(); ++part) parts[part] = kDateParts[part].of(*date);
      return {};
    }
    if (SaysEmpty(text)) return {};
    const std::string subject = Text(row.Where(cell), ": ", Quoted(row.cells[cell]));
    if (LooksLikeDayNumber(text, row.Mark(cell))) {
      return Damaged(subject,
                     " is not a date, but may be a spreadsheet's number for one; give the "
                     "cells a date format there, and save the file again");
    }
    if (!DateOrderEvidence().Add(text))
      return Damaged(subject, " is not a date; correct it, or list it in data.missing");
    if (order == DateOrder::kUnsure)
      return Damaged(subject,
                     " may start with the day, the month or the year; write it like 2024-01-31");
    return Damaged(subject, " does not fit the column's order, ", order);
  }
};

}  // namespace

const ColumnKind& DateKind() {
  static const DateColumn kind;
  return kind;
}

}  // namespace scull
