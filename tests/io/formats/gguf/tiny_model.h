// Tiny models in transformers' form, for tests to alter and then write.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "scull/io/formats/gguf_export.h"
#include "scull/tests/io/formats/gguf/read_gguf.h"
#include "scull/tests/support/matchers.h"

namespace scull {

using Json = nlohmann::json;

// A float32 tensor of 0, 1, 2 and so on, so that each value shows where it came from.
Tensor Counting(const Ints& dims);

struct TinyModel {
  // A model of this model_type, whose weights all count up. It has 32 features, a feed-forward part
  // of 64, 4 heads of size 8, 2 key heads, 256 positions, one layer (Gemma has six), and rows for 8
  // tokens. Its tokeniser is like GPT-2's, with the tokens a, b, ab and <end>.
  explicit TinyModel(const std::string& type);

  // These merge JSON into the file, key by key. A null removes a key.
  TinyModel& Config(const std::string& json);
  TinyModel& Tokenizer(const std::string& json);

  // It refers to this model.
  GgufSource Source();
  // Writes the model, and reads the file back. Read throws if the model is refused.
  absl::StatusOr<GgufContents> Write(GgufType type = GgufType::kFloat32);
  GgufContents Read(GgufType type = GgufType::kFloat32);

  Json config, tokenizer;
  std::map<std::string, std::string> other_files;
  TensorMap weights;
  std::string name = "tiny";
  std::vector<std::string> notes;  // From the last write.
};

// The keys that start with `prefix`, without it.
Json KeysUnder(const GgufContents& contents, const std::string& prefix);

}  // namespace scull
