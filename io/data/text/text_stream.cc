#include "scull/io/data/text/text_stream.h"

#include "absl/strings/ascii.h"

namespace scull {
namespace {

// A character has at most four bytes, and a token at least one, so this many ids hold all of a
// character that is not finished yet.
constexpr size_t kIdsOfContext = 4;
// What Decode gives for such a character.
constexpr std::string_view kUnfinished = "\uFFFD";

bool IsByteToken(std::string_view token) {
  return token.size() == 6 && token.starts_with("<0x") && token.ends_with('>') &&
         absl::ascii_isxdigit(token[3]) && absl::ascii_isxdigit(token[4]);
}

}  // namespace

absl::StatusOr<std::string> TextStream::Add(int64_t id) {
  SCULL_ASSIGN_OR_RETURN(const bool is_passed_over, IsPassedOver(id));
  if (is_passed_over) return std::string();
  window_.push_back(id);
  if (IsByteToken(tokenizer_.TokenOf(id).value_or(""))) return std::string();

  SCULL_ASSIGN_OR_RETURN(std::string piece, Ungiven());
  const bool holds_last = piece.ends_with(kUnfinished);
  if (holds_last) piece.resize(piece.size() - kUnfinished.size());

  // The shorter window's text may start differently, but it ends and goes on in the same way.
  if (window_.size() > kIdsOfContext) window_.erase(window_.begin(), window_.end() - kIdsOfContext);
  SCULL_ASSIGN_OR_RETURN(given_, tokenizer_.Decode(window_, keeps_special_tokens_));
  if (holds_last && given_.ends_with(kUnfinished))
    given_.resize(given_.size() - kUnfinished.size());
  return piece;
}

absl::StatusOr<std::string> TextStream::Finish() {
  absl::StatusOr<std::string> rest = Ungiven();
  window_.clear();
  given_.clear();
  return rest;
}

absl::StatusOr<bool> TextStream::IsPassedOver(int64_t id) const {
  if (!tokenizer_.TokenOf(id)) return true;
  if (keeps_special_tokens_) return false;
  SCULL_ASSIGN_OR_RETURN(const std::string without, tokenizer_.Decode({&id, 1}, false));
  if (!without.empty()) return false;
  // A lone space also decodes to nothing, but then it does so either way.
  SCULL_ASSIGN_OR_RETURN(const std::string with, tokenizer_.Decode({&id, 1}, true));
  return !with.empty();
}

absl::StatusOr<std::string> TextStream::Ungiven() const {
  SCULL_ASSIGN_OR_RETURN(const std::string text, tokenizer_.Decode(window_, keeps_special_tokens_));
  if (!text.starts_with(given_))
    return InvalidArgument("the tokeniser's decoder changes earlier text, so it cannot stream");
  return text.substr(given_.size());
}

}  // namespace scull
