// The type `tags`. A cell lists any number of tags, and becomes float32[vocabulary] with 1 for each
// that it has and 0 for the rest, both as a feature and as a label.
#include <algorithm>
#include <set>

#include "scull/io/data/column_types/tag_evidence.h"
#include "scull/io/data/column_types/token_tally.h"
#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/columns/column_fitter.h"
#include "scull/io/data/columns/spellings.h"
#include "scull/io/data/columns/tag_lists.h"

namespace scull {
namespace {

constexpr int64_t kDefaultFeatureSize = 1000;
constexpr auto kMostTags = static_cast<int64_t>(kMaxClasses);

std::vector<std::string> TagsIn(const Column& column, std::string_view cell) {
  if (IsAmong(column.missing, cell)) return {};
  return SplitTags(cell, column.separator);
}

class TagsFitter final : public ColumnFitter {
 public:
  TagsFitter(const ColumnSetup& setup, Column& column) : setup_(setup), column_(column) {}

  absl::Status Add(const RowView& row, size_t cell) override {
    return setup_.is_label() ? absl::OkStatus() : Count(row, cell);
  }

  absl::Status Finish(std::vector<std::string>& notes) override {
    if (setup_.is_label()) SCULL_RETURN_IF_ERROR(CountAllRows());
    if (column_.merges_spellings) {
      if (const std::string example = tags_.MergeSpellings(); !example.empty()) {
        notes.push_back(Text("one spelling for each tag of ", Quoted(column_.name), ", such as ",
                             example, " (to keep them apart, set ", setup_.Key(), ".exact)"));
      }
    }
    const std::optional<int64_t> size = setup_.options.size;
    column_.vocabulary =
        tags_.Vocabulary(setup_.is_label() ? size.value_or(kMostTags) : size, kDefaultFeatureSize);
    SortIfNumbers(column_.vocabulary);
    if (column_.vocabulary.empty()) {
      return InvalidArgument("the column ", Quoted(column_.name), " has no tag",
                             tags_.counts.empty() ? "" : " that repeats",
                             "; give it another type in ", setup_.Key());
    }
    // So that later data gets a note for every tag of a label that is not in the vocabulary.
    column_.known_share = setup_.is_label() ? 1 : setup_.FilledShare();
    return {};
  }

 private:
  absl::Status Count(const RowView& row, size_t cell) {
    const std::vector<std::string> tags = TagsIn(column_, row.cells[cell]);
    for (const std::string& tag : std::set(tags.begin(), tags.end())) ++tags_.counts[tag];
    if (!setup_.is_label() || setup_.options.size) {
      tags_.ForgetRare(setup_.options.size);
    } else if (std::ssize(tags_.counts) > kMostTags) {
      return InvalidArgument(row.Where(cell), ": the label has over ", kMostTags,
                             " tags; to keep the most frequent, set ", setup_.Key(), ".size");
    }
    return {};
  }

  // A rare tag may be only in the rows that are held out. It still gets an output, so that the
  // metrics count it as missed.
  absl::Status CountAllRows() {
    SCULL_ASSIGN_OR_RETURN(const ColumnReader reader,
                           ColumnReader::Of(setup_.table->data, {column_.name}));
    return reader.ReadAll([this](const RowView& row) { return Count(row, 0); });
  }

  const ColumnSetup& setup_;
  Column& column_;
  TokenTally tags_;
};

class TagsEncoder final : public ColumnEncoder {
 public:
  TagsEncoder(const Column& column, bool is_label)
      : ColumnEncoder(column), is_label_(is_label), finder_(column, /*is_label=*/true) {}

  std::vector<Field> Fields() const override {
    return {{column().field, DType::kFloat32, {std::ssize(column().vocabulary)}}};
  }

  absl::StatusOr<std::vector<Tensor>> Encode(const EncodingJob& job, size_t cell) const override {
    const int64_t width = std::ssize(column().vocabulary);
    SCULL_ASSIGN_OR_RETURN(Tensor tensor,
                           Tensor::Zeros(DType::kFloat32, {std::ssize(job.rows), width}));
    const std::span<float> has_tag = tensor.mutable_data<float>();
    for (int64_t row = 0; row < std::ssize(job.rows); ++row) {
      for (const std::string& tag : TagsIn(column(), job.rows[row].cells[cell])) {
        if (const int64_t place = finder_.Find(tag); place >= 0) has_tag[row * width + place] = 1;
      }
    }
    return std::vector<Tensor>{std::move(tensor)};
  }

  absl::StatusOr<CellState> Check(const RowView& row, size_t cell) const override {
    const std::vector<std::string> tags = TagsIn(column(), row.cells[cell]);
    const auto is_known = [this](const std::string& tag) { return finder_.Find(tag) >= 0; };
    if (is_label_)
      return std::ranges::all_of(tags, is_known) ? CellState::kKnown : CellState::kUnknown;
    if (IsMissing(row.cells[cell])) return CellState::kEmpty;
    return tags.empty() || std::ranges::any_of(tags, is_known) ? CellState::kKnown
                                                               : CellState::kUnknown;
  }

 private:
  bool is_label_;
  CategoryFinder finder_;
};

// Whether the cells are numbers or dates, whose commas and spaces separate nothing.
bool HoldsQuantities(const ColumnProfile& profile) {
  return profile.numbers.count + TotalOf(profile.units.counts) == profile.filled ||
         profile.IsUsual(profile.dates);
}

class TagsColumn final : public ColumnKind {
 public:
  std::string name() const override { return "tags"; }
  bool can_be_label() const override { return true; }

  absl::StatusOr<bool> Suits(const ColumnSetup& setup) const override {
    if (setup.table->is_plain || HoldsQuantities(setup.profile)) return false;
    const std::optional<ColumnType> asked = setup.table->label_type;
    if (setup.is_label() && asked && asked != ColumnType::kTags) return false;
    const TagEvidence evidence = JudgeTags(setup.profile, setup.is_label());
    if (evidence.verdict != TagVerdict::kDoubtful || !setup.is_label())
      return evidence.verdict == TagVerdict::kTags;
    return InvalidArgument(
        "the label ", Quoted(setup.name), " has cells such as ", Quoted(evidence.example),
        ", which may be one class or a list of tags; set ", setup.Key(), " to category or tags");
  }

  absl::Status Start(const ColumnSetup& setup, Column& column) const override {
    const std::string& given = setup.options.separator;
    // The words of a feature that is said to be tags are judged as those of a label are.
    const bool is_lenient = setup.is_label() || setup.options.type.has_value();
    column.separator = given.empty() ? JudgeTags(setup.profile, is_lenient).separator : given;
    column.merges_spellings = !setup.options.exact;
    return {};
  }

  bool LacksLabel(const Column&, std::string_view) const override { return false; }

  std::unique_ptr<ColumnFitter> NewFitter(const ColumnSetup& setup, Column& column) const override {
    return std::make_unique<TagsFitter>(setup, column);
  }

  std::vector<StoredMember> Members(Column& column) const override {
    return {{"vocabulary", &column.vocabulary, 3},
            {"separator", &column.separator, 3},
            {"merges_spellings", &column.merges_spellings, 3}};
  }

  absl::StatusOr<std::unique_ptr<ColumnEncoder>> NewEncoder(const Column& column,
                                                            ColumnRole role) const override {
    SCULL_RETURN_IF_ERROR(
        CheckRange("the number of tags", std::ssize(column.vocabulary), 1, kMostTags));
    return std::make_unique<TagsEncoder>(column, role == ColumnRole::kLabel);
  }

  std::string Describe(const Column& column) const override {
    std::vector<std::string> names;
    std::ranges::transform(column.vocabulary, std::back_inserter(names), Quoted);
    const std::string form =
        column.separator.empty() ? "in brackets" : Text("separated by ", Quoted(column.separator));
    return Text("any of ", names.size(), " tags, ", form, ": ", NameList(names, 4));
  }

  int64_t Width(const Column& column) const override { return std::ssize(column.vocabulary); }

  Vars FeatureParts(const Var& raw, const Var&, const FieldColumns&) const override {
    return {raw};
  }
};

}  // namespace

const ColumnKind& TagsKind() {
  static const TagsColumn kind;
  return kind;
}

}  // namespace scull
