// Translates the tokens and the merges of tokenizer.json.
#pragma once

#include "scull/io/formats/gguf/plan.h"
#include "scull/io/formats/gguf/text_stages.h"

namespace scull::gguf {

// The id of each token that the model has a row for, by its text in tokenizer.json.
using TokenIds = std::map<std::string, int64_t>;

// Sets the keys of the tokens, of their types, and of the merges or the scores that stand for them.
// There is one token for each row of the embedding: spare rows get unused tokens, and added tokens
// that have no row are left out.
absl::StatusOr<TokenIds> PlanVocabulary(const Json& tokenizer, const TextStages& stages,
                                        Plan& plan);

}  // namespace scull::gguf
