// The type `wordpiece`, for a text with a pretrained vocabulary. It fills BERT's three inputs, and
// is never inferred.
#include <algorithm>

#include "scull/io/data/column_types/id_vectors.h"
#include "scull/io/data/columns/column_encoder.h"
#include "scull/io/data/columns/column_fitter.h"
#include "scull/io/data/text/bert_vocabulary.h"

namespace scull {
namespace {

// Rows have room for this many pieces, since later texts may be longer than training's.
constexpr int64_t kFewestPieces = 128;
// Padded lengths are rounded up to a multiple of this, so that few plans are compiled.
constexpr int64_t kLengthStep = 16;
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

class WordPiecesEncoder final : public ColumnEncoder {
 public:
  WordPiecesEncoder(const Column& column, Tokenizer tokenizer)
      : ColumnEncoder(column),
        tokenizer_(std::move(tokenizer)),
        padding_id_(HasFile(column) ? column.tokenizer.padding_id
                                    : *tokenizer_.IdOf(PaddingToken(FamilyOf(column)))) {}

  std::vector<Field> Fields() const override {
    const int64_t length = column().pads_to_batch ? kAnyLength : column().max_length;
    std::vector<Field> fields;
    for (const char* name : {kTokenIdsField, kAttentionMaskField, kTokenTypesField})
      fields.push_back({name, DType::kInt64, {length}, "length"});
    return fields;
  }

  absl::StatusOr<std::vector<Tensor>> Encode(const EncodingJob& job, size_t cell) const override {
    const int64_t most = column().max_length;
    std::vector<std::vector<Token>> rows;
    int64_t length = column().pads_to_batch ? kLengthStep : most;
    for (const RowView& row : job.rows) {
      SCULL_ASSIGN_OR_RETURN(rows.emplace_back(),
                             tokenizer_.Encode(row.cells[cell], {.max_length = most}));
      const int64_t steps = (std::ssize(rows.back()) + kLengthStep - 1) / kLengthStep;
      length = std::max(length, steps * kLengthStep);
    }
    length = std::min(length, most);
    Ints ids, mask, types;
    for (const std::vector<Token>& row : rows) {
      const size_t end = ids.size() + length;
      for (const Token& token : row) {
        ids.push_back(token.id);
        types.push_back(token.type_id);
      }
      mask.resize(ids.size(), 1);
      ids.resize(end, padding_id_);
      mask.resize(end, 0);
      types.resize(end, 0);
    }
    const Ints dims = {std::ssize(rows), length};
    std::vector<Tensor> tensors(3);
    SCULL_ASSIGN_OR_RETURN(tensors[0], Tensor::FromValues(dims, ids));
    SCULL_ASSIGN_OR_RETURN(tensors[1], Tensor::FromValues(dims, mask));
    SCULL_ASSIGN_OR_RETURN(tensors[2], Tensor::FromValues(dims, types));
    return tensors;
  }

  absl::StatusOr<CellState> Check(const RowView& row, size_t cell) const override {
    const std::string_view text = Trimmed(row.cells[cell]);
    if (text.empty()) return CellState::kEmpty;
    // A piece of a vocab.txt takes at least a byte, so a short text need not be split.
    const int64_t most = column().max_length;
    if (!HasFile(column()) && std::ssize(text) + kSpecialTokens <= most) return CellState::kKnown;
    SCULL_ASSIGN_OR_RETURN(const std::vector<Token> tokens, tokenizer_.Encode(row.cells[cell]));
    return std::ssize(tokens) > most ? CellState::kCut : CellState::kKnown;
  }

  bool may_cut() const override { return true; }
  bool can_be_kept() const override { return !column().pads_to_batch; }

 private:
  Tokenizer tokenizer_;
  int64_t padding_id_;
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
    if (options.max_length || options.pads_to_batch) return std::make_unique<ColumnFitter>();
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
            {"padding_id", &column.tokenizer.padding_id, 4}};
  }

  absl::StatusOr<std::unique_ptr<ColumnEncoder>> NewEncoder(const Column& column,
                                                            ColumnRole) const override {
    SCULL_RETURN_IF_ERROR(
        CheckRange("max_length", column.max_length, kSpecialTokens + 1, kMostTokens));
    SCULL_ASSIGN_OR_RETURN(Tokenizer tokenizer, TokenizerOf(column));
    return std::make_unique<WordPiecesEncoder>(column, std::move(tokenizer));
  }

  std::string Describe(const Column& column) const override {
    return Text("text of up to ", column.max_length, " word pieces");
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
