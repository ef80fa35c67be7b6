// The type `yes_no`, which is only for labels. A cell such as 1, yes or TRUE becomes the float32 1,
// and its opposite 0. Several such labels are predicted together, as the tags of one column are.
#include <algorithm>

#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/columns/column_fitter.h"
#include "scull/io/data/columns/spellings.h"

namespace scull {
namespace {

// Also reads the short forms T and F, and the x with which people tick a cell.
std::optional<bool> AnswerOf(std::string_view spelling) {
  if (spelling == "t" || spelling == "x") return true;
  if (spelling == "f") return false;
  return TruthOf(spelling);
}

bool SaysNothing(const Column& column, std::string_view cell) {
  return IsMissing(cell) || IsAmong(column.missing, cell) || SaysNoValue(SpellingOf(cell));
}

absl::StatusOr<bool> AnswerIn(const Column& column, const RowView& row, size_t cell) {
  const std::string_view text = row.cells[cell];
  if (column.empty_means_no && Trimmed(text).empty()) return false;
  const std::string narrow = Narrowed(text);
  if (const std::optional<bool> answer = AnswerOf(SpellingOf(narrow))) return *answer;
  if (const std::optional<double> number = ParseNumber(narrow, row.Mark(cell));
      number == 0 || number == 1)
    return number == 1;
  return InvalidArgument(row.Where(cell), ": ", Quoted(text),
                         " is not yes or no, true or false, or 1 or 0");
}

class YesNoFitter final : public ColumnFitter {
 public:
  explicit YesNoFitter(const Column& column) : column_(column) {}

  absl::Status Add(const RowView& row, size_t cell) override {
    return AnswerIn(column_, row, cell).status();
  }

 private:
  const Column& column_;
};

class YesNoEncoder final : public ColumnEncoder {
 public:
  using ColumnEncoder::ColumnEncoder;

  std::vector<Field> Fields() const override { return {{column().field, DType::kFloat32}}; }

  absl::StatusOr<std::vector<Tensor>> Encode(const EncodingJob& job, size_t cell) const override {
    std::vector<float> answers;
    for (const RowView& row : job.rows) {
      SCULL_ASSIGN_OR_RETURN(const bool is_yes, AnswerIn(column(), row, cell));
      answers.push_back(is_yes ? 1 : 0);
    }
    return OneTensor({std::ssize(answers)}, answers);
  }

  absl::StatusOr<CellState> Check(const RowView& row, size_t cell) const override {
    SCULL_RETURN_IF_ERROR(AnswerIn(column(), row, cell).status());
    return CellState::kKnown;
  }
};

absl::Status RefuseFeature(const Column& column) {
  return InvalidArgument("the type yes_no is for labels; give the feature ", Quoted(column.name),
                         " the type category");
}

class YesNoColumn final : public ColumnKind {
 public:
  std::string name() const override { return "yes_no"; }
  bool can_be_label() const override { return true; }

  absl::StatusOr<bool> Suits(const ColumnSetup& setup) const override {
    const TableSetup& table = *setup.table;
    if (!setup.is_label() || table.label_type != ColumnType::kYesNo || table.is_plain) return false;
    const ColumnProfile& profile = setup.profile;
    const NumberProfile& numbers = profile.numbers;
    const auto is_answer = [](const auto& entry) {
      return AnswerOf(entry.first).has_value() || SaysNoValue(entry.first);
    };
    return numbers.are_whole() && numbers.least >= 0 && numbers.greatest <= 1 &&
           numbers.count + TotalOf(profile.spellings.counts) == profile.filled &&
           std::ranges::all_of(profile.spellings.counts, is_answer);
  }

  // In a column that never says no, people have marked the rows that apply and left the rest empty.
  absl::Status Start(const ColumnSetup& setup, Column& column) const override {
    if (!setup.is_label()) return RefuseFeature(column);
    const auto says_no = [](const auto& entry) { return AnswerOf(entry.first) == false; };
    column.empty_means_no = setup.profile.numbers.least > 0 &&
                            std::ranges::none_of(setup.profile.spellings.counts, says_no);
    return {};
  }

  bool LacksLabel(const Column& label, std::string_view cell) const override {
    return Trimmed(cell).empty() ? !label.empty_means_no : SaysNothing(label, cell);
  }

  std::unique_ptr<ColumnFitter> NewFitter(const ColumnSetup&, Column& column) const override {
    return std::make_unique<YesNoFitter>(column);
  }

  std::vector<StoredMember> Members(Column& column) const override {
    return {{"empty_means_no", &column.empty_means_no, 3}};
  }

  absl::StatusOr<std::unique_ptr<ColumnEncoder>> NewEncoder(const Column& column,
                                                            ColumnRole role) const override {
    if (role != ColumnRole::kLabel) return RefuseFeature(column);
    return std::make_unique<YesNoEncoder>(column);
  }

  std::string Describe(const Column& column) const override {
    return column.empty_means_no ? "yes or no, where an empty cell means no" : "yes or no";
  }

  int64_t Width(const Column&) const override { return 0; }
  Vars FeatureParts(const Var&, const Var&, const FieldColumns&) const override { return {}; }
};

}  // namespace

const ColumnKind& YesNoKind() {
  static const YesNoColumn kind;
  return kind;
}

}  // namespace scull
