// TokenRows are the rows of a table as a language model is trained on them: ids, and which of them
// it learns to predict. docs/reference/language-models.md describes the three forms that a row may
// have.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "scull/io/data/raw_data.h"
#include "scull/io/formats/language.h"

namespace scull {

struct TokenRow {
  int64_t size() const { return static_cast<int64_t>(ids.size()); }

  std::vector<int32_t> ids;
  // For each id, whether it is a label. The first never is, since nothing comes before it.
  std::vector<bool> trained;
  bool is_plain_text = false;
  std::string place;  // Such as "chats.jsonl:12".
};
using TokenRows = std::vector<TokenRow>;

struct TokenRowOptions {
  // One column of plain text or of messages, or the two of a prompt and its completion. By default
  // they are found by their usual names.
  std::vector<std::string> columns = {};
  int threads = 0;  // 0 is one for each CPU. The result does not depend on it.
};

// A text that the model is to continue. It has the start token that the tokeniser adds, once, and
// nothing that the tokeniser adds at the end.
absl::StatusOr<std::vector<int64_t>> EncodeStart(const Tokenizer& tokenizer, std::string_view text);

// Encodes each row once, whole and in order. A row that is empty gets no ids. Open the data with
// RawDataOptions::keeps_nested_values. An error names the file and the line.
absl::StatusOr<TokenRows> EncodeTokenRows(const RawData& data, const Language& language,
                                          const TokenRowOptions& options = {});

// The most tokens in a row, where the user does not say.
int64_t UsualTokenLimit(const TokenRows& rows, const Language& language);

// Makes each row fit `most_tokens`, which is 2 or more. A plain text goes on in further rows, and
// any other row loses its end. A row with nothing to train is left out, and it is an error if all
// are. Adds a warning for each kind of loss, with the rows' places.
absl::StatusOr<TokenRows> FitTokenRows(TokenRows rows, int64_t most_tokens,
                                       std::vector<std::string>& warnings);

}  // namespace scull
