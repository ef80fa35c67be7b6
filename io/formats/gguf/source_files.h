// The parsed text files of a GgufSource, and ways to look into them that never throw.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "nlohmann/json.hpp"
#include "scull/framework/status.h"

namespace scull::gguf {

using Json = nlohmann::json;

// Each JSON file is an object, which is empty if the model lacks the file.
struct SourceFiles {
  // `texts` must have config.json and tokenizer.json.
  static absl::StatusOr<SourceFiles> Parse(const std::map<std::string, std::string>& texts);

  Json config, generation_config, tokenizer, tokenizer_config, special_tokens;
  std::optional<std::string> chat_template;
};

// Null unless `object` is an object that has the key.
const Json& Member(const Json& object, const std::string& key);

// The value as JSON for a message, cut short if it is long.
std::string Shown(const Json& value);

// The error for something that is valid in transformers, and that no GGUF file can express.
template <typename... Pieces>
absl::Status NotInLlamaCpp(const Pieces&... what) {
  return InvalidArgument("llama.cpp cannot reproduce ", what...);
}

// The same, as the reason for ModelSettings::Refuse.
inline constexpr char kNotInLlamaCpp[] = "which llama.cpp cannot reproduce";

}  // namespace scull::gguf
