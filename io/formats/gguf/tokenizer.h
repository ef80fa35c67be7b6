// Translates a model's tokeniser and its chat template.
#pragma once

#include "scull/io/formats/gguf/plan.h"
#include "scull/io/formats/gguf/source_files.h"

namespace scull::gguf {

// Sets all the keys that start with "tokenizer.", in a plan that PlanModel made.
absl::Status PlanTokenizer(const SourceFiles& files, Plan& plan);

}  // namespace scull::gguf
