// Reads cases.json, which make_chats.py wrote with transformers, and the files of templates/.
#pragma once

#include <fstream>
#include <stdexcept>
#include <string>

#include "nlohmann/json.hpp"
#include "scull/io/data/chat/chat_template.h"
#include "scull/io/data/text/tokenizer.h"

namespace scull::chat_cases {

using Json = nlohmann::json;

inline const Json& Section(const std::string& name) {
  static const Json cases =
      Json::parse(std::ifstream(SCULL_SOURCE_DIR "/tests/io/data/chat/cases.json"));
  return cases.at(name);
}

inline const Json& Named(const std::string& section, const std::string& name) {
  for (const Json& item : Section(section)) {
    if (item["name"].get<std::string>() == name) return item;
  }
  throw std::runtime_error("there is no case " + name);
}

// `name` is "byte level" or "metaspace".
inline Tokenizer TokenizerNamed(const std::string& name) {
  return Tokenizer::FromJson(Named("tokenizers", name)["file"].dump()).value();
}

inline Conversation ConversationNamed(const std::string& name) {
  return Conversation::FromJson(Named("conversations", name)["json"].get<std::string>()).value();
}

inline std::string SourceNamed(const std::string& name) {
  std::ifstream file(SCULL_SOURCE_DIR "/tests/io/data/chat/templates/" + name + ".jinja");
  return {std::istreambuf_iterator<char>(file), {}};
}

// With the special tokens and the date that transformers was given.
inline absl::StatusOr<ChatTemplate> Parsed(const std::string& source) {
  return ChatTemplate::Parse(source, {{"bos_token", "<s>"}, {"eos_token", "</s>"}},
                             {.date = "2024-07-06"});
}

}  // namespace scull::chat_cases
