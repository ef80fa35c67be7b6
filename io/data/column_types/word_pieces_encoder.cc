#include "scull/io/data/column_types/word_pieces_encoder.h"

#include <algorithm>

#include "scull/io/data/text/word_lists.h"

namespace scull {
namespace {

// Padded lengths are rounded up to a multiple of this, so that few plans are compiled.
constexpr int64_t kLengthStep = 16;
// A prediction reads the column of this name if the data has none of the model's own.
constexpr char kUsualColumn[] = "text";

using Tokens = std::vector<Token>;

// Numbers the tokens by these words, whose text has a space between each two. Only the first token
// of a word gets its number.
void MarkFirstTokens(const std::vector<std::string>& words, Tokens& tokens) {
  size_t word = 0, end = words.empty() ? 0 : words[0].size();
  int marked = -1;
  for (Token& token : tokens) {
    if (token.text < 0) continue;
    // A token that is only the space before a word belongs to that word.
    const size_t last_byte = token.end > token.begin ? token.end - 1 : token.begin;
    while (last_byte >= end && word + 1 < words.size()) end += 1 + words[++word].size();
    const bool is_first = !words.empty() && static_cast<int>(word) > marked;
    if (is_first) marked = static_cast<int>(word);
    token.word = is_first ? marked : -1;
  }
}

class WordPiecesEncoder final : public ColumnEncoder {
 public:
  WordPiecesEncoder(const Column& column, Tokenizer tokenizer, int64_t padding_id, bool predicts)
      : ColumnEncoder(column),
        tokenizer_(std::move(tokenizer)),
        padding_id_(padding_id),
        predicts_(predicts) {}

  std::vector<Field> Fields() const override {
    const int64_t length = LengthOfRows(column());
    std::vector<Field> fields;
    for (size_t text = 0; text < SequenceCount(); ++text) {
      for (const char* name : {kTokenIdsField, kAttentionMaskField, kTokenTypesField}) {
        fields.push_back(
            {FieldOfText(name, text), DType::kInt64, {length}, FieldOfText(kTextLength, text)});
      }
    }
    if (has_words()) fields.push_back({kWordsField, DType::kInt64, {length}, kTextLength});
    return fields;
  }

  absl::StatusOr<std::vector<Tensor>> Encode(const EncodingJob& job, size_t cell) const override {
    std::vector<Tensor> tensors;
    for (size_t text = 0; text < SequenceCount(); ++text) {
      std::vector<Tokens> rows;
      for (const RowView& row : job.rows) {
        SCULL_ASSIGN_OR_RETURN(rows.emplace_back(),
                               TokensOf(row, cell + text, {.max_length = column().max_length}));
      }
      SCULL_RETURN_IF_ERROR(AddPadded(rows, tensors));
    }
    return tensors;
  }

  absl::StatusOr<CellState> Check(const RowView& row, size_t cell) const override {
    if (Trimmed(row.cells[cell]).empty()) return CellState::kEmpty;
    for (size_t text = 0; text < SequenceCount(); ++text) {
      if (IsSurelyShort(row, cell + text)) continue;
      SCULL_ASSIGN_OR_RETURN(const Tokens tokens, TokensOf(row, cell + text, {}));
      if (std::ssize(tokens) > column().max_length) return CellState::kCut;
    }
    return CellState::kKnown;
  }

  bool may_cut() const override { return true; }
  bool can_be_kept() const override { return !column().pads_to_batch; }

  // Texts that are encoded apart are predicted one at a time, from whichever column the data has.
  std::string SourceColumn(const RawData& data) const override {
    if (!predicts_ || is_pair()) return column().name;
    std::vector<std::string> names = {column().name};
    std::ranges::copy(column().partners, std::back_inserter(names));
    if (column().text_layout != kOneSequence) names.emplace_back(kUsualColumn);
    for (const std::string& name : names) {
      if (ColumnNamed(data, name).ok()) return name;
    }
    return column().name;
  }

  std::vector<std::string> Partners() const override {
    return predicts_ && !is_pair() ? std::vector<std::string>() : column().partners;
  }

  absl::StatusOr<std::unique_ptr<ColumnEncoder>> For(const RawData&, DataUse use) const override {
    if (use != DataUse::kPrediction) return nullptr;
    return std::make_unique<WordPiecesEncoder>(column(), tokenizer_, padding_id_, true);
  }

 private:
  bool has_words() const { return column().text_layout == kAsWords; }
  bool is_pair() const {
    return column().text_layout == kOneSequence && !column().partners.empty();
  }
  size_t SequenceCount() const { return is_pair() ? 1 : 1 + Partners().size(); }

  // A piece of a vocab.txt takes at least a byte, so a short text need not be split.
  bool IsSurelyShort(const RowView& row, size_t cell) const {
    constexpr int64_t kSpecialTokens = 2;
    return column().tokenizer.json.empty() && !is_pair() &&
           std::ssize(Trimmed(row.cells[cell])) + kSpecialTokens <= column().max_length;
  }

  absl::StatusOr<Tokens> TokensOf(const RowView& row, size_t cell,
                                  const EncodeOptions& options) const {
    const std::string_view text = row.cells[cell];
    if (is_pair()) return tokenizer_.EncodePair(text, row.cells[cell + 1], options);
    if (!has_words()) return tokenizer_.Encode(text, options);
    const std::vector<std::string> words = predicts_ ? WordsToLabel(text) : LabelledWords(text);
    std::string sentence;
    for (const std::string& word : words) sentence += &word == words.data() ? word : " " + word;
    SCULL_ASSIGN_OR_RETURN(Tokens tokens, tokenizer_.Encode(sentence, options));
    MarkFirstTokens(words, tokens);
    return tokens;
  }

  // Adds the fields of one sequence.
  absl::Status AddPadded(const std::vector<Tokens>& rows, std::vector<Tensor>& tensors) const {
    int64_t length = column().pads_to_batch ? kLengthStep : column().max_length;
    for (const Tokens& row : rows)
      length = std::max(length, (std::ssize(row) + kLengthStep - 1) / kLengthStep * kLengthStep);
    length = std::min(length, column().max_length);
    Ints ids, mask, types, words;
    for (const Tokens& row : rows) {
      const size_t end = ids.size() + length;
      for (const Token& token : row) {
        ids.push_back(token.id);
        types.push_back(token.type_id);
        words.push_back(token.word);
      }
      mask.resize(ids.size(), 1);
      ids.resize(end, padding_id_);
      mask.resize(end, 0);
      types.resize(end, 0);
      words.resize(end, -1);
    }
    for (const Ints* values : {&ids, &mask, &types, &words}) {
      if (values == &words && !has_words()) continue;
      SCULL_ASSIGN_OR_RETURN(tensors.emplace_back(),
                             Tensor::FromValues({std::ssize(rows), length}, *values));
    }
    return {};
  }

  Tokenizer tokenizer_;
  int64_t padding_id_;
  bool predicts_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<ColumnEncoder>> NewWordPiecesEncoder(const Column& column,
                                                                    Tokenizer tokenizer,
                                                                    int64_t padding_id) {
  constexpr int64_t kMostTextsApart = 16;
  const std::string& layout = column.text_layout;
  if (layout != kOneSequence && layout != kTextsApart && layout != kAsWords)
    return InvalidArgument("the layout ", Quoted(layout), " is unknown");
  int64_t most_texts = layout == kTextsApart ? kMostTextsApart : 2;
  if (layout == kAsWords) most_texts = 1;
  SCULL_RETURN_IF_ERROR(
      CheckRange("the number of texts", 1 + std::ssize(column.partners), 1, most_texts));
  return std::make_unique<WordPiecesEncoder>(column, std::move(tokenizer), padding_id, false);
}

}  // namespace scull
