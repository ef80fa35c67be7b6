// Finds the tokens that start a text, end it and pad it, which up to five files may name.
#pragma once

#include "scull/io/formats/gguf/vocabulary.h"

namespace scull::gguf {

// Sets their ids, and whether llama.cpp puts the first two around a text. Refuses a model that has
// no token to end a text, because llama.cpp would then stop at an ordinary one.
absl::Status PlanSpecialTokens(const SourceFiles& files, const TokenIds& ids, Plan& plan);

}  // namespace scull::gguf
