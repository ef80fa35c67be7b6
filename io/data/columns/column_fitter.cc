#include "scull/io/data/columns/column_fitter.h"

#include <algorithm>
#include <cmath>

#include "scull/io/data/columns/column_encoder.h"

namespace scull {
namespace {

using enum ColumnType;

constexpr int64_t kDefaultCategories = 10'000, kDefaultWords = 30'000, kDefaultBuckets = 1000;
// The limit on a max_length of words that is inferred.
constexpr int64_t kMostWords = 256;
// Rows of word pieces have room for this many, since later texts may be longer than training's.
constexpr int64_t kFewestPieces = 128;
// With more candidates than this, those seen once are dropped: most will never be seen again.
constexpr size_t kFewTokens = 100;
// When a feature has more different tokens than this, the rarest are forgotten, to bound memory.
constexpr size_t kCountedTokens = 100'000;

}  // namespace

ColumnFitter::ColumnFitter(Column column, const ColumnOptions& options, bool is_label)
    : column_(std::move(column)), options_(options), is_label_(is_label) {
  if (column_.type != kWordPieces) return;
  column_.vocabulary = options.vocabulary;
  column_.lowercase = options.lowercase.value_or(BertTokenizer::IsLowercase(options.vocabulary));
  column_.special_tokens =
      options.special_tokens.value_or(BertTokenizer::SpecialTokensOf(options.vocabulary));
  column_.pads_to_batch = options.pads_to_batch;
  if (options.max_length || options.pads_to_batch) return;
  // Encoder::Create reports a bad vocabulary.
  absl::StatusOr<BertTokenizer> tokenizer =
      BertTokenizer::Create(column_.vocabulary, column_.lowercase, column_.special_tokens);
  if (tokenizer.ok()) tokenizer_ = *std::move(tokenizer);
}

int64_t ColumnFitter::PieceCount() const {
  if (options_.max_length) return *options_.max_length;
  if (options_.pads_to_batch) return options_.most_pieces;
  return std::min(std::max(longest_, kFewestPieces), options_.most_pieces);
}

void ColumnFitter::Count(const std::string& token) {
  ++counts_[token];
  const size_t limit = std::max<size_t>(kCountedTokens, 4 * options_.size.value_or(0));
  if (is_label_ || counts_.size() <= limit) return;
  for (int64_t rare = 1; counts_.size() > limit / 2; rare += 1 + rare / 4)
    std::erase_if(counts_, [rare](const auto& entry) { return entry.second <= rare; });
}

absl::Status ColumnFitter::Add(const RowView& row, size_t cell) {
  if (IsNumeric(column_.type)) {
    SCULL_ASSIGN_OR_RETURN(const double value, NumberIn(row, cell, column_.type));
    column_.was_missing |= std::isnan(value);
    if (std::isnan(value)) return {};
    const double distance = value - mean_;
    mean_ += distance / static_cast<double>(++rows_);
    squares_ += distance * (value - mean_);
  } else if (column_.type == kCategory) {
    Count(CategoryOf(row.cells[cell]));
    if (is_label_ && counts_.size() > kMaxClasses)
      return InvalidArgument(row.Where(cell), ": the label has over ", kMaxClasses, " classes");
  } else if (column_.type == kWords) {
    const std::vector<std::string> words = SplitWords(row.cells[cell]);
    for (const std::string& word : words) Count(word);
    longest_ = std::max(longest_, std::ssize(words));
  } else if (tokenizer_) {
    longest_ =
        std::max(longest_, std::ssize(tokenizer_->Encode(row.cells[cell], options_.most_pieces)));
  }
  return {};
}

std::vector<std::string> ColumnFitter::Vocabulary(int64_t default_size) const {
  const int64_t least = counts_.size() > kFewTokens && !is_label_ && !options_.size ? 2 : 1;
  std::vector<std::pair<int64_t, std::string>> ranked;
  for (const auto& [token, count] : counts_) {
    if (count >= least) ranked.emplace_back(-count, token);
  }
  std::ranges::sort(ranked);
  if (!is_label_)
    ranked.resize(std::clamp<int64_t>(options_.size.value_or(default_size), 0, std::ssize(ranked)));
  std::vector<std::string> tokens;
  for (auto& [count, token] : ranked) tokens.push_back(std::move(token));
  std::ranges::sort(tokens);
  return tokens;
}

Column ColumnFitter::Finish() const {
  Column column = column_;
  if (IsNumeric(column.type)) {
    column.mean = mean_;
    const double deviation = rows_ > 0 ? std::sqrt(squares_ / static_cast<double>(rows_)) : 0;
    column.deviation = std::isnormal(static_cast<float>(deviation)) ? deviation : 1;
  } else if (column.type == kCategory) {
    column.vocabulary = Vocabulary(kDefaultCategories);
    const auto number = [](const std::string& name) {
      return ParseNumber(name, DecimalMark::kPoint);
    };
    if (is_label_ &&
        std::ranges::all_of(column.vocabulary, &std::optional<double>::has_value, number))
      std::ranges::stable_sort(column.vocabulary, {}, number);
  } else if (column.type == kHash) {
    column.buckets = options_.size.value_or(kDefaultBuckets);
  } else if (column.type == kWords) {
    column.vocabulary = Vocabulary(kDefaultWords);
    column.max_length = options_.max_length.value_or(std::min(longest_, kMostWords));
  } else if (column.type == kWordPieces) {
    column.max_length = PieceCount();
  }
  return column;
}

}  // namespace scull
