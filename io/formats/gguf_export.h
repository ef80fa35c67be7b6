// Writes a Hugging Face language model as one GGUF file, which llama.cpp runs.
// docs/reference/gguf.md lists the families and the tokenisers.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "scull/framework/file_system.h"
#include "scull/framework/tensor.h"
#include "scull/io/inference_model.h"

namespace scull {

// How the matrices are stored. The last two keep blocks of 32 weights, each of 8 or 4 bits, with
// one scale for each block. Norms and biases are always float32.
enum class GgufType { kFloat32, kBFloat16, kFloat16, kQ8_0, kQ4_0 };

struct GgufSource {
  // The text of each file, by name: config.json and tokenizer.json and, if the model has them,
  // tokenizer_config.json, special_tokens_map.json, generation_config.json and chat_template.jinja.
  std::map<std::string, std::string> files;
  // The names under which transformers saves the weights.
  std::vector<std::string> weight_names;
  // Gives one of them in transformers' layout, as float32, bfloat16 or float16. It is called at
  // most once for each name, and each result is released before the next call.
  std::function<absl::StatusOr<Tensor>(const std::string& name)> weight;
  // What llama.cpp shows as the model's name.
  std::string name;
  // Optional. Once the file is written, it gets a sentence for each kind of input on which
  // llama.cpp will differ from transformers, such as text that is longer than a sliding window.
  std::function<void(const std::string& sentence)> note;
};

// Replaces `path` atomically, and holds one weight in memory at a time. A setting, a tokeniser or a
// weight that llama.cpp cannot reproduce is refused by name.
absl::Status WriteGguf(const GgufSource& source, const std::string& path, GgufType type,
                       FileSystem& files = FileSystem::Default());

struct GgufExportOptions {
  // By default bfloat16 if all the matrices are that already, so that nothing is rounded. Otherwise
  // it is float16, which keeps three more bits of what training has changed.
  std::optional<GgufType> type = {};
  // As in GgufSource.
  std::string name = {};
  std::function<void(const std::string& sentence)> note = {};
};

// Writes a decoder that came from a Hugging Face folder, with any adapter merged.
absl::Status ExportGguf(const std::string& path, const InferenceModel& model,
                        const GgufExportOptions& options = {},
                        FileSystem& files = FileSystem::Default());

}  // namespace scull
