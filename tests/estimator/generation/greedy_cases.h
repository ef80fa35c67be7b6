// What transformers generated from the tiny decoders; make_greedy.py wrote it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "nlohmann/json.hpp"
#include "scull/tests/io/formats/huggingface/decoders/decoder_fixtures.h"

namespace scull {

inline constexpr int64_t kGreedyTokens = 18;
// The case "raw" continues this text. In "chat" it is the user's, after the system's message.
inline constexpr char kGreedyText[] = "Größe?";
inline constexpr char kGreedySystem[] = "Be brief.";

struct GreedyCase {
  std::vector<int64_t> prompt, ids;
  std::string text;  // Only for "raw" and "chat", which are for the decoder "llama".
};

// `name` is one of those two, or a decoder's, which has three prompts.
inline GreedyCase Greedy(const std::string& name, size_t index = 0) {
  const nlohmann::json listed = nlohmann::json::parse(
      FileContents(SCULL_SOURCE_DIR "/tests/estimator/generation/greedy.json"))[name];
  const nlohmann::json& one = listed.is_array() ? listed.at(index) : listed;
  return {one.at("prompt"), one.at("ids"), one.value("text", "")};
}

// Only "llama" has a tokeniser. This gives a copy of another decoder one, so that it can take ids.
inline std::string DecoderWithTokenizer(const std::string& name, const TempDir& dir) {
  std::string folder = CopyOfDecoder(name, dir);
  if (name != "llama") {
    SetFileContents(folder + "/tokenizer.json",
                    R"({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": []}})");
  }
  return folder;
}

}  // namespace scull
