// The type `wordpiece`, for a text with a pretrained vocabulary. It fills BERT's three inputs, and
// is never inferred.
#include <algorithm>

#include "scull/io/data/column_types/id_vectors.h"
#include "scull/io/data/column_types/word_pieces_encoder.h"
#include "scull/io/data/columns/column_fitter.h"
#include "scull/io/data/text/bert_vocabulary.h"

namespace scull {
namespace {

// Rows have room for this many pieces, since later texts may be longer than training's.
constexpr int64_t kFewestPieces = 128;
// One opens each row, and one closes it.
constexpr int64_t kSpecialTokens = 2;

// A column may leave its special tokens to be told from its vocabulary.
std::string FamilyOf(const Column& column) {
  return column.special_tokens.empty() ? SpecialTokensOf(column.vocabulary) : column.special_tokens;
}

bool HasFile(const Column& column) { return !column.tokenizer.json.empty(); }

absl::StatusOr<Tokenizer> TokenizerOf(const Column& column) {
  if (!HasFile(column)) return BertTokenizer(column.vocabulary, column.lowercase, FamilyOf(column));
  const auto& [json, size, padding_id] = column.tokenizer;
  SCULL_ASSIGN_OR_RETURN(Tokenizer tokenizer, Tokenizer::FromJson(json));
  if (size != tokenizer.size())
    return InvalidArgument("the tokeniser has ", tokenizer.size(), " tokens, and not ", size);
  SCULL_RETURN_IF_ERROR(CheckRange("padding_id", padding_id, 0, size - 1));
  return tokenizer;
}

// Raises max_length to the longest row.
class LengthFitter final : public ColumnFitter {
 public:
  LengthFitter(Tokenizer tokenizer, int64_t most_pieces, Column& column)
      : tokenizer_(std::move(tokenizer)), most_pieces_(most_pieces), column_(column) {
    column.max_length = std::min(kFewestPieces, most_pieces);
  }

  absl::Status Add(const RowView& row, size_t cell) override {
    SCULL_ASSIGN_OR_RETURN(const std::vector<Token> tokens, tokenizer_.Encode(row.cells[cell]));
    column_.max_length = std::max(column_.max_length, std::min(std::ssize(tokens), most_pieces_));
    return {};
  }

 private:
  Tokenizer tokenizer_;
  int64_t most_pieces_;
  Column& column_;
};

class WordPiecesColumn final : public ColumnKind {
 public:
  std::string name() const override { return "wordpiece"; }
  std::string CommonField(size_t, bool) const override { return kTokenIdsField; }

  std::unique_ptr<ColumnFitter> NewFitter(const ColumnSetup& setup, Column& column) const override {
    const ColumnOptions& options = setup.options;
    column.vocabulary = options.vocabulary;
    column.tokenizer = options.tokenizer;
    column.lowercase = options.lowercase.value_or(IsLowercase(options.vocabulary));
    column.special_tokens = options.special_tokens.value_or(SpecialTokensOf(options.vocabulary));
    column.pads_to_batch = options.pads_to_batch;
    column.max_length = options.max_length.value_or(options.most_pieces);
    column.known_share = setup.FilledShare();
    column.partners = options.partners;
    column.text_layout = options.text_layout;
    column.groups_by_length = options.groups_by_length;
    if (options.max_length || options.pads_to_batch || !options.partners.empty())
      return std::make_unique<ColumnFitter>();
    absl::StatusOr<Tokenizer> tokenizer = TokenizerOf(column);
    if (!tokenizer.ok()) return std::make_unique<ColumnFitter>();  // NewEncoder reports it.
    return std::make_unique<LengthFitter>(*std::move(tokenizer), options.most_pieces, column);
  }

  std::vector<StoredMember> Members(Column& column) const override {
    return {{"vocabulary", &column.vocabulary},
            {"max_length", &column.max_length},
            {"lowercase", &column.lowercase},
            {"pads_to_batch", &column.pads_to_batch},
            {"special_tokens", &column.special_tokens, 2},
            {"tokenizer", &column.tokenizer.json, 4},
            {"tokenizer_size", &column.tokenizer.size, 4},
            {"padding_id", &column.tokenizer.padding_id, 4},
            {"partners", &column.partners, 5},
            {"text_layout", &column.text_layout, 5},
            {"groups_by_length", &column.groups_by_length, 5}};
  }

  absl::StatusOr<std::unique_ptr<ColumnEncoder>> NewEncoder(const Column& column,
                                                            ColumnRole) const override {
    SCULL_RETURN_IF_ERROR(
        CheckRange("max_length", column.max_length, kSpecialTokens + 1, kMostTokens));
    SCULL_ASSIGN_OR_RETURN(Tokenizer tokenizer, TokenizerOf(column));
    const int64_t padding_id = HasFile(column) ? column.tokenizer.padding_id
                                               : *tokenizer.IdOf(PaddingToken(FamilyOf(column)));
    return NewWordPiecesEncoder(column, std::move(tokenizer), padding_id);
  }

  std::string Describe(const Column& column) const override {
    return Text("text of up to ", column.max_length, " word pieces",
                column.partners.empty() ? "" : Text(", with ", NameList(column.partners)));
  }

  int64_t Width(const Column&) const override { return kTextUnits; }

  Vars FeatureParts(const Var& raw, const Var&, const FieldColumns& columns) const override {
    const Column& column = *columns[0];
    if (HasFile(column))
      return {VectorOfText(column.field, raw, column.tokenizer.size, column.tokenizer.padding_id)};
    const std::vector<std::string>& pieces = column.vocabulary;
    const auto padding = std::ranges::find(pieces, PaddingToken(column.special_tokens));
    return {VectorOfText(column.field, raw, std::ssize(pieces), padding - pieces.begin())};
  }
};

}  // namespace

const ColumnKind& WordPiecesKind() {
  static const WordPiecesColumn kind;
  return kind;
}

}  // namespace scull
