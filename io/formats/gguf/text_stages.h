// Recognises what a tokeniser does to text before it merges pieces.
//
// A GGUF file cannot describe those stages. It can only name one of the procedures that are built
// into llama.cpp, and a wrong name gives wrong tokens with no error. So the name is chosen by
// comparing the stages themselves, never by the model's family.
#pragma once

#include "scull/io/formats/gguf/source_files.h"

namespace scull::gguf {

// Where a SentencePiece-style tokeniser puts a space that the text does not have.
enum class SpacePrefix {
  kNever,
  // At the start, and after each added token. This is the only kind that llama.cpp has.
  kEachPart,
  // These two put none before a space.
  kEachPartIfMissing,
  kFirstPartIfMissing,
};

struct TextStages {
  // Otherwise it is in the style of SentencePiece: it merges characters, spells a space as U+2581,
  // and has a token for each byte of the characters that it lacks.
  bool byte_level = false;
  std::string pre_tokenizer = "default";  // The value of tokenizer.ggml.pre.
  bool composes_accents = false;          // It normalises to NFC, which llama.cpp does not.
  SpacePrefix space_prefix = SpacePrefix::kNever;
};

inline constexpr char kSpaceMark[] = "\u2581";

// `tokenizer` is all of tokenizer.json. Refuses a model other than BPE, and stages that llama.cpp
// does not have.
absl::StatusOr<TextStages> RecognizeTextStages(const Json& tokenizer);

// The stages in a normaliser, pre-tokeniser or post-processor, with each Sequence replaced by the
// list that it has under `list_key`.
std::vector<Json> FlatStages(const Json& stage, const std::string& list_key);

}  // namespace scull::gguf
