#include "scull/tools/support/trained_tokens.h"

#include "absl/strings/str_replace.h"
#include "nlohmann/json.hpp"
#include "scull/io/data/text/text_stream.h"
#include "scull/tools/commands/command.h"
#include "scull/tools/support/terminal_text.h"

namespace scull {
namespace {

// A text may hold a line's end or an escape, which must not reach the terminal as it is.
std::string OnOneLine(const std::string& text) {
  return WithoutControlSequences(
      absl::StrReplaceAll(text, {{"\n", "\\n"}, {"\r", "\\r"}, {"\t", "\\t"}}));
}

absl::StatusOr<std::string> MarkedText(const TokenRow& row, const Tokenizer& tokenizer) {
  TextStream stream(tokenizer, /*keeps_special_tokens=*/true);
  std::string text;
  bool is_marked = false;
  for (size_t at = 0; at < row.ids.size(); ++at) {
    if (row.trained[at] != is_marked) text += is_marked ? "»" : "«";
    is_marked = row.trained[at];
    SCULL_ASSIGN_OR_RETURN(const std::string piece, stream.Add(row.ids[at]));
    text += piece;
  }
  SCULL_ASSIGN_OR_RETURN(const std::string rest, stream.Finish());
  return OnOneLine(Text(row.place, ": ", text, rest, is_marked ? "»" : ""));
}

}  // namespace

absl::Status PrintTokenRows(const TokenRows& rows, const Tokenizer& tokenizer) {
  for (const TokenRow& row : rows) {
    SCULL_ASSIGN_OR_RETURN(
        const std::string line,
        FLAGS_json ? nlohmann::json({{"input_ids", row.ids}, {"trained", row.trained}}).dump()
                   : MarkedText(row, tokenizer));
    Print(line + "\n");
  }
  return {};
}

}  // namespace scull
