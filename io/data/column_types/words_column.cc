// The type `text`. A cell becomes int64[max_length]: each word's place in the vocabulary from 2, 1
// for a word that has none, and 0 as padding.
#include <algorithm>

#include "scull/io/data/column_types/id_vectors.h"
#include "scull/io/data/column_types/token_tally.h"
#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/columns/column_fitter.h"
#include "scull/io/data/text/words.h"

namespace scull {
namespace {

constexpr int64_t kPaddingId = 0, kUnknownId = 1, kFirstWordId = 2;
constexpr int64_t kDefaultWordCount = 30'000;
// The limit on a max_length that is inferred.
constexpr int64_t kMostWords = 256;
// A column is text if its cells average this many words, and if this share of them differ, or at
// least this many.
constexpr int64_t kWordsInText = 3;
constexpr double kDifferentShare = 0.3, kManyDifferent = 250;

class WordsFitter final : public ColumnFitter {
 public:
  WordsFitter(const ColumnSetup& setup, Column& column) : setup_(setup), column_(column) {}

  absl::Status Add(const RowView& row, size_t cell) override {
    const std::vector<std::string> words = SplitWords(row.cells[cell]);
    for (const std::string& word : words) {
      ++words_.counts[word];
      words_.ForgetRare(setup_.options.size);
    }
    longest_ = std::max(longest_, std::ssize(words));
    return {};
  }

  absl::Status Finish(std::vector<std::string>&) override {
    column_.vocabulary = words_.Vocabulary(setup_.options.size, kDefaultWordCount);
    column_.max_length = setup_.options.max_length.value_or(std::min(longest_, kMostWords));
    column_.known_share = setup_.FilledShare();
    return {};
  }

 private:
  const ColumnSetup& setup_;
  Column& column_;
  TokenTally words_;
  int64_t longest_ = 1;
};

class WordsEncoder final : public ColumnEncoder {
 public:
  explicit WordsEncoder(const Column& column) : ColumnEncoder(column) {
    for (int64_t place = 0; place < std::ssize(column.vocabulary); ++place)
      ids_[column.vocabulary[place]] = kFirstWordId + place;
  }

  std::vector<Field> Fields() const override {
    return {{column().field, DType::kInt64, {column().max_length}}};
  }

  absl::StatusOr<std::vector<Tensor>> Encode(const EncodingJob& job, size_t cell) const override {
    const int64_t length = column().max_length;
    SCULL_ASSIGN_OR_RETURN(Tensor tensor,
                           Tensor::Zeros(DType::kInt64, {std::ssize(job.rows), length}));
    const std::span<int64_t> ids = tensor.mutable_data<int64_t>();
    for (size_t row = 0; row < job.rows.size(); ++row) {
      const std::vector<std::string> words = SplitWords(job.rows[row].cells[cell]);
      for (int64_t at = 0; at < std::min(std::ssize(words), length); ++at) {
        const auto found = ids_.find(words[at]);
        ids[row * length + at] = found == ids_.end() ? kUnknownId : found->second;
      }
    }
    return std::vector<Tensor>{std::move(tensor)};
  }

  absl::StatusOr<CellState> Check(const RowView& row, size_t cell) const override {
    const std::string_view text = Trimmed(row.cells[cell]);
    if (text.empty()) return CellState::kEmpty;
    const int64_t length = column().max_length;
    const bool is_cut = std::ssize(text) > length && std::ssize(SplitWords(text)) > length;
    return is_cut ? CellState::kCut : CellState::kKnown;
  }

  bool may_cut() const override { return true; }

 private:
  std::unordered_map<std::string, int64_t> ids_;
};

class WordsColumn final : public ColumnKind {
 public:
  std::string name() const override { return "text"; }

  absl::StatusOr<bool> Suits(const ColumnSetup& setup) const override {
    const ColumnProfile& profile = setup.profile;
    const double enough =
        std::min(kDifferentShare * static_cast<double>(profile.filled), kManyDifferent);
    return profile.words >= kWordsInText * profile.filled && profile.distinct.Count() >= enough;
  }

  std::unique_ptr<ColumnFitter> NewFitter(const ColumnSetup& setup, Column& column) const override {
    return std::make_unique<WordsFitter>(setup, column);
  }

  std::vector<StoredMember> Members(Column& column) const override {
    return {{"vocabulary", &column.vocabulary}, {"max_length", &column.max_length}};
  }

  absl::StatusOr<std::unique_ptr<ColumnEncoder>> NewEncoder(const Column& column,
                                                            ColumnRole) const override {
    SCULL_RETURN_IF_ERROR(CheckRange("max_length", column.max_length, 1, kMostTokens));
    return std::make_unique<WordsEncoder>(column);
  }

  std::string Describe(const Column& column) const override {
    return Text("text of up to ", column.max_length, " words, from a vocabulary of ",
                column.vocabulary.size());
  }

  int64_t Width(const Column&) const override { return kTextUnits; }

  Vars FeatureParts(const Var& raw, const Var&, const FieldColumns& columns) const override {
    const Column& column = *columns[0];
    return {
        VectorOfText(column.field, raw, kFirstWordId + std::ssize(column.vocabulary), kPaddingId)};
  }
};

}  // namespace

const ColumnKind& WordsKind() {
  static const WordsColumn kind;
  return kind;
}

}  // namespace scull
