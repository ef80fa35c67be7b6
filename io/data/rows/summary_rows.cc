#include "scull/io/data/rows/summary_rows.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "scull/io/data/rows/column_reader.h"

namespace scull {
namespace {

// A lone name needs less proof in this many last rows, of a file that has at least so many.
constexpr int64_t kLastRows = 5, kRowsToTrustName = 20;
constexpr size_t kLongestName = 60;

struct SummaryWord {
  const char* text;
  bool is_mean = false;
};
// "Gesamt" and "Summe" are what a German spreadsheet writes.
constexpr SummaryWord kWords[] = {
    {"total"}, {"totals"}, {"grand total"}, {"subtotal"},      {"sub-total"}, {"sub total"},
    {"sum"},   {"summe"},  {"gesamt"},      {"average", true}, {"avg", true}, {"mean", true}};

struct SummaryName {
  const SummaryWord* word = nullptr;
  bool is_alone = false;  // The cell has no other word.
};

std::optional<SummaryName> SummaryNameIn(std::string_view cell) {
  cell = Trimmed(cell);
  if (cell.ends_with(':')) cell.remove_suffix(1);
  if (cell.size() < 3 || cell.size() > kLongestName) return std::nullopt;
  if (!absl::ascii_isalpha(cell.front()) && !absl::ascii_isalpha(cell.back())) return std::nullopt;
  const absl::string_view text(cell.data(), cell.size());
  std::optional<SummaryName> name;
  for (const SummaryWord& word : kWords) {
    const absl::string_view wanted = word.text;
    if (absl::EqualsIgnoreCase(text, wanted)) return SummaryName{&word, true};
    if (text.size() <= wanted.size()) continue;
    const bool starts = text[wanted.size()] == ' ' && absl::StartsWithIgnoreCase(text, wanted);
    const bool ends =
        text[text.size() - wanted.size() - 1] == ' ' && absl::EndsWithIgnoreCase(text, wanted);
    if (starts || ends) name = SummaryName{&word, false};
  }
  return name;
}

// Whether most cells are blank, leaving aside the one with the row's name.
bool IsMostlyBlank(Cells cells) {
  return 2 * std::ranges::count(cells, "", Trimmed) > std::ssize(cells) - 1;
}

// A row's cells as numbers; no value for a cell that is none.
using Numbers = std::vector<std::optional<double>>;

// The sums of some rows, for each column.
class Sums {
 public:
  explicit Sums(size_t columns) : columns_(columns) {}

  void Add(const Numbers& row) {
    ++rows_;
    for (size_t i = 0; i < row.size(); ++i) {
      if (!row[i]) continue;
      columns_[i].sum += *row[i];
      columns_[i].least = std::min(columns_[i].least, *row[i]);
      columns_[i].greatest = std::max(columns_[i].greatest, *row[i]);
      ++columns_[i].count;
    }
  }

  // Whether at least half of the row's numbers are these sums, or most are these means. The others
  // may be such as a year, or the ratio of two sums.
  bool AreIn(const Numbers& row, bool as_means) const {
    int64_t compared = 0, equal = 0;
    for (size_t i = 0; i < row.size(); ++i) {
      const OfColumn& column = columns_[i];
      if (!row[i] || column.count == 0 || column.Largest() == 0) continue;
      if (as_means && column.least == column.greatest) continue;  // Any row would match.
      ++compared;
      equal += as_means ? column.HasMean(*row[i]) : IsRounded(*row[i], column.sum);
    }
    // Neighbouring rows often share some number, such as a year.
    if (rows_ == 1 && equal < compared) return false;
    return equal > 0 && 2 * equal >= compared + (as_means ? 1 : 0);
  }

  // Whether one of the row's numbers is the sum of its column, and no single row comes near that.
  bool HasOneSumIn(const Numbers& row) const {
    for (size_t i = 0; i < row.size(); ++i) {
      const OfColumn& column = columns_[i];
      if (row[i] && column.count > 1 && std::abs(column.sum) > 2 * column.Largest() &&
          IsRounded(*row[i], column.sum))
        return true;
    }
    return false;
  }

  // Whether one of the row's numbers is far beyond all that were added.
  bool AreDwarfedBy(const Numbers& row) const {
    for (size_t i = 0; i < row.size(); ++i) {
      if (row[i] && columns_[i].count > 1 && std::abs(*row[i]) > 3 * columns_[i].Largest())
        return true;
    }
    return false;
  }

 private:
  static bool IsRounded(double written, double exact) {
    const double error = std::abs(written - exact);
    return error <= 0.005 || error <= 0.001 * std::abs(exact);
  }

  struct OfColumn {
    double Largest() const { return std::max(-least, greatest); }
    bool HasMean(double written) const {
      const double mean = sum / static_cast<double>(count);
      return IsRounded(written, mean) && std::abs(written - mean) <= 0.005 * (greatest - least);
    }

    double sum = 0;
    double least = std::numeric_limits<double>::infinity();
    double greatest = -std::numeric_limits<double>::infinity();
    int64_t count = 0;
  };
  std::vector<OfColumn> columns_;
  int64_t rows_ = 0;
};

// Finds the summary rows of one file, by their numbers in it from 0.
class SummaryFinder {
 public:
  explicit SummaryFinder(const RowSource& source) : source_(source) {
    for (const int64_t rows : source.block_rows) row_count_ += rows;
  }

  absl::StatusOr<std::set<int64_t>> Find() && {
    SCULL_RETURN_IF_ERROR(ReadRows([&](int64_t, Cells cells) {
      for (size_t column = 0; column < cells.size(); ++column) {
        if (const auto name = SummaryNameIn(cells[column])) ++NamedAs(column, *name).count;
      }
    }));
    // Most tables show no sign of a summary, and so need no arithmetic.
    SCULL_ASSIGN_OR_RETURN(const bool may_end_with_sums, LastRowStandsOut());
    if (named_.empty() && !may_end_with_sums) return found_;

    SCULL_RETURN_IF_ERROR(ReadRows([&](int64_t row, Cells cells) { Judge(row, cells); }));
    for (const LoneRow& lone : lone_rows_) SCULL_RETURN_IF_ERROR(JudgeLoneRow(lone));
    for (const auto& [key, named] : named_) {
      if (2 * std::ssize(named.summaries) > named.count)
        found_.insert(named.summaries.begin(), named.summaries.end());
    }
    return found_;
  }

 private:
  // The rows that have one name in one column.
  struct Named {
    int64_t count = 0;
    std::vector<int64_t> summaries;  // Those that look like one.
  };

  // A row at the start or the end whose name no other row has, and which did not add up at once.
  struct LoneRow {
    int64_t row = 0;
    std::string name;
    bool is_mean = false;
    bool is_mostly_blank = false;
    Numbers numbers;
    Sums above;
  };

  absl::Status JudgeLoneRow(const LoneRow& lone) {
    const Sums& others = lone.row == 0 ? after_first_ : lone.above;
    const bool is_far_beyond = others.AreDwarfedBy(lone.numbers);
    const bool has_numbers = std::ranges::any_of(lone.numbers, &std::optional<double>::has_value);
    // A total that is out of date, or was never filled in, still has the look of one.
    const bool looks_like_total =
        !lone.is_mean && lone.is_mostly_blank && (is_far_beyond || !has_numbers);
    if (looks_like_total || others.AreIn(lone.numbers, lone.is_mean) ||
        others.HasOneSumIn(lone.numbers)) {
      found_.insert(lone.row);
    } else if (!lone.is_mean && is_far_beyond) {
      return InvalidArgument(source_.path, ": the row ", Quoted(lone.name),
                             " is far beyond the others, but is not their sum; delete it if it is "
                             "a total, and otherwise give it another name");
    }
    return {};
  }

  Named& NamedAs(size_t column, SummaryName name) {
    return named_[{column, name.word - kWords, name.is_alone}];
  }

  Cells NamedCells(Cells cells) const {
    return cells.first(std::min(cells.size(), source_.columns.size()));
  }

  Numbers NumbersIn(Cells cells) const {
    Numbers numbers(cells.size());
    for (size_t i = 0; i < cells.size(); ++i)
      numbers[i] =
          ParseNumber(cells[i], source_.marks.empty() ? DecimalMark::kPoint : source_.marks[i]);
    return numbers;
  }

  // Whether the last row has a number far beyond those of the rows in the last two blocks.
  absl::StatusOr<bool> LastRowStandsOut() const {
    const size_t blocks = source_.block_rows.size();
    Sums earlier(source_.columns.size());
    Numbers last;
    for (size_t block = blocks - std::min<size_t>(blocks, 2); block < blocks; ++block) {
      SCULL_RETURN_IF_ERROR(source_.read(block, [&](int64_t, Cells cells) {
        earlier.Add(last);
        last = NumbersIn(NamedCells(cells));
        return absl::OkStatus();
      }));
    }
    return earlier.AreDwarfedBy(last);
  }

  absl::Status ReadRows(const std::function<void(int64_t row, Cells cells)>& visit) const {
    int64_t row = 0;
    for (size_t block = 0; block < source_.block_rows.size(); ++block) {
      SCULL_RETURN_IF_ERROR(source_.read(block, [&](int64_t, Cells cells) {
        visit(row++, NamedCells(cells));
        return absl::OkStatus();
      }));
    }
    return {};
  }

  bool starts_with_lone_row() const { return !lone_rows_.empty() && lone_rows_[0].row == 0; }

  void Judge(int64_t row, Cells cells) {
    const Numbers numbers = NumbersIn(cells);
    const bool is_at_edge =
        row_count_ >= kRowsToTrustName && (row == 0 || row >= row_count_ - kLastRows);
    bool is_summary = false;
    for (size_t column = 0; column < cells.size(); ++column) {
      const std::optional<SummaryName> name = SummaryNameIn(cells[column]);
      if (!name) continue;
      Named& named = NamedAs(column, *name);
      const bool is_mean = name->word->is_mean;
      // The total of a group of one row repeats that row. So may any row by chance, but then few
      // of the others with its name pass.
      const bool adds_up = all_.AreIn(numbers, is_mean) || group_.AreIn(numbers, is_mean) ||
                           (starts_with_lone_row() && after_first_.AreIn(numbers, is_mean));
      const bool is_noted = !lone_rows_.empty() && lone_rows_.back().row == row;
      if (!adds_up && is_at_edge && name->is_alone && named.count == 1 && !is_noted)
        lone_rows_.push_back({row, std::string(Trimmed(cells[column])), is_mean,
                              IsMostlyBlank(cells), numbers, all_});
      if (!adds_up) continue;
      named.summaries.push_back(row);
      is_summary = true;
    }
    // This finds a total under a name in any language, or under none.
    const bool has_name_or_gap = !std::ranges::all_of(numbers, &std::optional<double>::has_value);
    if (row + 1 == row_count_ && has_name_or_gap && all_.AreIn(numbers, false) &&
        all_.AreDwarfedBy(numbers))
      found_.insert(row);
    if (!is_summary) {
      if (follows_summary_) group_ = Sums(source_.columns.size());
      all_.Add(numbers);
      group_.Add(numbers);
      if (row > 0) after_first_.Add(numbers);
    }
    follows_summary_ = is_summary;
  }

  const RowSource& source_;
  int64_t row_count_ = 0;
  // By the column, the word's place in kWords, and whether it stands alone.
  std::map<std::tuple<size_t, int64_t, bool>, Named> named_;
  // The ordinary rows so far, and the latest run of them.
  Sums all_{source_.columns.size()}, group_{source_.columns.size()};
  Sums after_first_{source_.columns.size()};  // As all_, but without the first row.
  std::vector<LoneRow> lone_rows_;
  bool follows_summary_ = false;
  std::set<int64_t> found_;
};

}  // namespace

bool NamesSummary(std::string_view cell) {
  return SummaryNameIn(cell) && std::ranges::none_of(cell, absl::ascii_isdigit);
}

absl::StatusOr<RawData> WithoutSummaryRows(const RawData& data, std::vector<std::string>& notes) {
  std::set<int64_t> summaries;  // Among all rows of all sources.
  int64_t first_row = 0;
  for (const auto& source : data.row_set().sources) {
    SCULL_ASSIGN_OR_RETURN(const std::set<int64_t> found, SummaryFinder(*source).Find());
    for (const int64_t row : found) summaries.insert(first_row + row);
    for (const int64_t rows : source->block_rows) first_row += rows;
  }
  if (summaries.empty()) return data;
  std::string first;
  SCULL_ASSIGN_OR_RETURN(RawData rest, SelectRows(data, {}, [&](const RowView& row) {
                           const bool is_summary = summaries.contains(row.index);
                           if (is_summary && first.empty()) first = row.Where();
                           return !is_summary;
                         }));
  if (const int64_t count = data.row_count() - rest.row_count(); count > 0) {
    notes.push_back(Text("only the ordinary rows, and not the ", count, " summary ",
                         count == 1 ? "row, " : "rows, such as ", first));
  }
  return rest;
}

}  // namespace scull
