// The type `word_labels`, for a label that lists a class for each word of the text. It becomes
// int64[tokens], in which the first token of each word has that word's class, and all others
// kNoLabel.
#include <algorithm>
#include <map>
#include <set>

#include "scull/io/data/column_types/token_tally.h"
#include "scull/io/data/column_types/word_pieces_encoder.h"
#include "scull/io/data/columns/column_fitter.h"
#include "scull/io/data/text/word_lists.h"

namespace scull {
namespace {

// Prepared data sets write kNoLabel, or null, for a word that does not count.
bool IsNoLabel(const std::string& code) { return code.empty() || code == Text(kNoLabel); }

// A rare class may be only in the rows that are held out, so this reads all rows.
class WordLabelsFitter final : public ColumnFitter {
 public:
  WordLabelsFitter(const ColumnSetup& setup, Column& column) : setup_(setup), column_(column) {}

  absl::Status Finish(std::vector<std::string>&) override {
    std::set<std::string> codes;
    SCULL_ASSIGN_OR_RETURN(const ColumnReader reader,
                           ColumnReader::Of(setup_.table->data, {column_.name}));
    SCULL_RETURN_IF_ERROR(reader.ReadAll([&](const RowView& row) {
      for (const std::string& code : LabelsOfWords(row.cells[0])) {
        if (!IsNoLabel(code)) codes.insert(code);
      }
      if (codes.size() <= kMaxClasses) return absl::OkStatus();
      return InvalidArgument(row.Where(0), ": the label has over ", kMaxClasses, " classes");
    }));
    if (codes.size() < 2)
      return InvalidArgument("the label ", Quoted(column_.name), " has fewer than two classes");
    column_.codes.assign(codes.begin(), codes.end());
    SortIfNumbers(column_.codes);
    column_.vocabulary = column_.codes;
    return {};
  }

 private:
  const ColumnSetup& setup_;
  Column& column_;
};

// The cell of the text follows that of the labels.
class WordLabelsEncoder final : public ColumnEncoder {
 public:
  explicit WordLabelsEncoder(const Column& column) : ColumnEncoder(column) {
    for (int64_t place = 0; place < std::ssize(column.codes); ++place)
      class_of_code_[column.codes[place]] = place;
  }

  std::vector<Field> Fields() const override {
    return {{column().field, DType::kInt64, {LengthOfRows(column())}, kTextLength}};
  }

  absl::StatusOr<std::vector<Tensor>> Encode(const EncodingJob& job, size_t cell) const override {
    const auto found = job.earlier.find(kWordsField);
    if (found == job.earlier.end())
      return InvalidArgument("the labels of words cannot be encoded without their text");
    const std::span<const int64_t> words = found->second.data<int64_t>();
    const size_t length = found->second.dims()[1];
    Ints labels;
    for (const RowView& row : job.rows) {
      SCULL_ASSIGN_OR_RETURN(const Ints classes, ClassesOf(row, cell));
      for (const int64_t word : words.subspan(labels.size(), length))
        labels.push_back(word < 0 ? kNoLabel : classes[word]);
    }
    return OneTensor(found->second.dims(), labels);
  }

  absl::StatusOr<CellState> Check(const RowView& row, size_t cell) const override {
    SCULL_RETURN_IF_ERROR(ClassesOf(row, cell).status());
    return CellState::kKnown;
  }

 private:
  absl::StatusOr<Ints> ClassesOf(const RowView& row, size_t cell) const {
    const std::vector<std::string> codes = LabelsOfWords(row.cells[cell]);
    if (const size_t words = LabelledWords(row.cells[cell + 1]).size(); words != codes.size()) {
      return InvalidArgument(row.Where(), ": ", Quoted(column().name), " has ", codes.size(),
                             " labels, but ", Quoted(column().partners[0]), " has ", words,
                             " words; in JSON, empty items at the end of a list do not count");
    }
    Ints classes;
    for (const std::string& code : codes) {
      const auto known = class_of_code_.find(code);
      if (known == class_of_code_.end() && !IsNoLabel(code)) {
        return InvalidArgument(row.Where(), ": the class ", Quoted(code),
                               " is not in the training data", DidYouMean(code, column().codes));
      }
      classes.push_back(known == class_of_code_.end() ? kNoLabel : known->second);
    }
    return classes;
  }

  std::map<std::string, int64_t> class_of_code_;
};

class WordLabelsColumn final : public ColumnKind {
 public:
  std::string name() const override { return "word_labels"; }
  bool can_be_label() const override { return true; }

  absl::Status Start(const ColumnSetup& setup, Column&) const override {
    return setup.is_label() ? absl::OkStatus()
                            : InvalidArgument(setup.Key(), ": only a label can be word_labels");
  }

  std::unique_ptr<ColumnFitter> NewFitter(const ColumnSetup& setup, Column& column) const override {
    return std::make_unique<WordLabelsFitter>(setup, column);
  }

  std::vector<StoredMember> Members(Column& column) const override {
    return {{"vocabulary", &column.vocabulary, 5}, {"codes", &column.codes, 5}};
  }

  absl::Status Follow(Column& label, std::vector<Column>& features) const override {
    const auto text = std::ranges::find(features, kAsWords, &Column::text_layout);
    if (text == features.end())
      return InvalidArgument("the labels of words need a text with a vocabulary; set data.text");
    label.partners = {text->name};
    label.max_length = text->max_length;
    label.pads_to_batch = text->pads_to_batch;
    return {};
  }

  absl::StatusOr<std::unique_ptr<ColumnEncoder>> NewEncoder(const Column& column,
                                                            ColumnRole role) const override {
    if (role != ColumnRole::kLabel) return InvalidArgument("only a label can be word_labels");
    const int64_t classes = std::ssize(column.vocabulary);
    SCULL_RETURN_IF_ERROR(
        CheckRange("the number of codes", std::ssize(column.codes), classes, classes));
    return std::make_unique<WordLabelsEncoder>(column);
  }

  std::string Describe(const Column& column) const override {
    return Text("one of ", column.vocabulary.size(), " classes for each word (",
                NameList(column.vocabulary), ")");
  }

  int64_t Width(const Column&) const override { return 0; }
  Vars FeatureParts(const Var&, const Var&, const FieldColumns&) const override { return {}; }
};

}  // namespace

const ColumnKind& WordLabelsKind() {
  static const WordLabelsColumn kind;
  return kind;
}

}  // namespace scull
