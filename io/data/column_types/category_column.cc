// The type `category`. A feature is an int64: its place in the vocabulary from 1, or 0 if it has
// none. A label is the place of its class, from 0.
#include <algorithm>

#include "scull/io/data/column_types/id_vectors.h"
#include "scull/io/data/column_types/token_tally.h"
#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/columns/column_fitter.h"
#include "scull/io/data/columns/spellings.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

constexpr int64_t kDefaultCategoryCount = 10'000;
// More features than this share kCategoriesField, so that the model's ops do not grow with them.
constexpr size_t kMostOwnFields = 100;

// With the words that the user lists as missing made empty.
std::string_view CellOf(const Column& column, const RowView& row, size_t cell) {
  return IsAmong(column.missing, row.cells[cell]) ? "" : row.cells[cell];
}

class CategoryFitter final : public ColumnFitter {
 public:
  CategoryFitter(const ColumnSetup& setup, Column& column) : setup_(setup), column_(column) {}

  absl::Status Add(const RowView& row, size_t cell) override {
    ++rows_;
    ++names_.counts[CategoryOf(CellOf(column_, row, cell))];
    if (!setup_.is_label()) names_.ForgetRare(setup_.options.size);
    if (setup_.is_label() && names_.counts.size() > kMaxClasses)
      return InvalidArgument(row.Where(cell), ": the label has over ", kMaxClasses, " classes");
    return {};
  }

  absl::Status Finish(std::vector<std::string>& notes) override {
    if (column_.merges_spellings) MergeSpellings(notes);
    if (setup_.is_label()) return ChooseClasses();
    column_.vocabulary = names_.Vocabulary(setup_.options.size, kDefaultCategoryCount);
    int64_t known = 0;
    for (const std::string& name : column_.vocabulary) {
      if (!name.empty()) known += names_.counts.at(name);
    }
    if (!setup_.table->is_plain)
      column_.known_share = static_cast<double>(known) / static_cast<double>(rows_);
    return {};
  }

 private:
  void MergeSpellings(std::vector<std::string>& notes) {
    const std::string example = names_.MergeSpellings();
    if (example.empty()) return;
    notes.push_back(Text("one spelling for each value of ", Quoted(column_.name), ", such as ",
                         example, " (to keep them apart, set ", setup_.Key(), ".exact)"));
  }

  // Classes are in numeric order if they are numbers, false comes before true, and any others are
  // in the order of their code points.
  absl::Status ChooseClasses() {
    std::vector<std::string>& classes = column_.vocabulary;
    classes = NamesOf(names_.counts);
    std::ranges::sort(classes);
    const auto truth = [](const std::string& name) { return TruthOf(Lowercase(name)); };
    if (!SortIfNumbers(classes) && column_.merges_spellings &&
        std::ranges::all_of(classes, &std::optional<bool>::has_value, truth)) {
      std::ranges::stable_sort(classes, {}, truth);
    }
    if (classes.size() < 2) {
      return InvalidArgument("the label ", Quoted(column_.name), " has only one class, ",
                             Quoted(classes[0]));
    }
    for (const std::string& name : classes) {
      if (!IsMissing(name) || Lowercase(name) == "none" || setup_.options.type) continue;
      return InvalidArgument("the label ", Quoted(column_.name), " has cells with ", Quoted(name),
                             "; if those rows have no label, leave the cells empty or list that in "
                             "data.missing, and if that is a class, give the label the type "
                             "category under columns");
    }
    return {};
  }

  const ColumnSetup& setup_;
  Column& column_;
  int64_t rows_ = 0;
  TokenTally names_;
};

class CategoryEncoder final : public ColumnEncoder {
 public:
  CategoryEncoder(const Column& column, bool is_label)
      : ColumnEncoder(column),
        is_label_(is_label),
        finder_(column, is_label),
        row_dims_(column.own_field.empty() ? Ints() : Ints{1}) {}

  std::vector<Field> Fields() const override {
    return {{column().field, DType::kInt64, row_dims_}};
  }

  absl::StatusOr<std::vector<Tensor>> Encode(const EncodingJob& job, size_t cell) const override {
    Ints ids;
    for (const RowView& row : job.rows) {
      SCULL_ASSIGN_OR_RETURN(const int64_t place, PlaceOf(row, cell));
      ids.push_back(is_label_ ? place : place + 1);
    }
    Ints dims = row_dims_;
    dims.insert(dims.begin(), std::ssize(ids));
    return OneTensor(dims, ids);
  }

  absl::StatusOr<CellState> Check(const RowView& row, size_t cell) const override {
    SCULL_ASSIGN_OR_RETURN(const int64_t place, PlaceOf(row, cell));
    if (place >= 0)
      return column().vocabulary[place].empty() ? CellState::kEmpty : CellState::kKnown;
    return IsMissing(CellOf(column(), row, cell)) ? CellState::kEmpty : CellState::kUnknown;
  }

 private:
  // -1 for a feature's category that is not in the vocabulary.
  absl::StatusOr<int64_t> PlaceOf(const RowView& row, size_t cell) const {
    const int64_t place = finder_.Find(CellOf(column(), row, cell));
    if (place >= 0 || !is_label_) return place;
    const std::string name = CategoryOf(row.cells[cell]);
    return InvalidArgument(row.Where(cell), ": the class ", Quoted(name),
                           " is not in the training data", DidYouMean(name, column().vocabulary));
  }

  bool is_label_;
  CategoryFinder finder_;
  Ints row_dims_;
};

// One id is for a category that is not in the vocabulary.
int64_t IdCount(const Column& column) { return std::ssize(column.vocabulary) + 1; }

class CategoryColumn final : public ColumnKind {
 public:
  std::string name() const override { return "category"; }
  bool can_be_label() const override { return true; }

  absl::StatusOr<bool> Suits(const ColumnSetup&) const override { return true; }
  bool IsId(const ColumnSetup& setup) const override {
    return setup.profile.LooksLikeId(setup.name);
  }

  absl::Status Start(const ColumnSetup& setup, Column& column) const override {
    const NumberProfile& numbers = setup.profile.numbers;
    column.holds_numbers =
        setup.is_label() && setup.profile.IsUsual(numbers.count - numbers.fullwidth);
    column.merges_spellings = !setup.table->is_plain && !setup.options.exact;
    return {};
  }

  std::string CommonField(size_t count, bool is_plain) const override {
    return count > kMostOwnFields && !is_plain ? kCategoriesField : "";
  }

  bool LacksLabel(const Column& label, std::string_view cell) const override {
    return ColumnKind::LacksLabel(label, cell) || (label.holds_numbers && IsMissing(cell));
  }

  std::unique_ptr<ColumnFitter> NewFitter(const ColumnSetup& setup, Column& column) const override {
    return std::make_unique<CategoryFitter>(setup, column);
  }

  std::vector<StoredMember> Members(Column& column) const override {
    return {{"vocabulary", &column.vocabulary},
            {"holds_numbers", &column.holds_numbers},
            {"merges_spellings", &column.merges_spellings, 3},
            {"own_field", &column.own_field, 3}};
  }

  absl::StatusOr<std::unique_ptr<ColumnEncoder>> NewEncoder(const Column& column,
                                                            ColumnRole role) const override {
    const bool is_label = role == ColumnRole::kLabel;
    if (is_label && column.vocabulary.empty()) return InvalidArgument("the label has no classes");
    return std::make_unique<CategoryEncoder>(column, is_label);
  }

  std::string Describe(const Column& column) const override {
    std::vector<std::string> names;
    std::ranges::transform(column.vocabulary, std::back_inserter(names), Quoted);
    if (names.empty()) return "a category whose values never repeat";
    return Text("a category with ", names.size(),
                names.size() == 1 ? " value: " : " values: ", NameList(names, 4));
  }

  int64_t Width(const Column& column) const override { return WidthOfIds(IdCount(column)); }

  Vars FeatureParts(const Var& raw, const Var&, const FieldColumns& columns) const override {
    const Column& first = *columns[0];
    if (first.own_field.empty())
      return {VectorOfId(first.field, raw, IdCount(first), /*has_unknown=*/true)};
    Ints counts;
    for (const Column* column : columns) counts.push_back(IdCount(*column));
    return VectorsOfIds(first.field, raw, counts);
  }
};

}  // namespace

const ColumnKind& CategoryKind() {
  static const CategoryColumn kind;
  return kind;
}

}  // namespace scull
