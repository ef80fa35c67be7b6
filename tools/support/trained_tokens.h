// Prints the rows of a language model for `scull tokenize`.
#pragma once

#include "scull/io/data/language/token_rows.h"

namespace scull {

// A line for each row: its place and its text, with marks around what is trained. With --json it is
// an object with input_ids and trained.
absl::Status PrintTokenRows(const TokenRows& rows, const Tokenizer& tokenizer);

}  // namespace scull
