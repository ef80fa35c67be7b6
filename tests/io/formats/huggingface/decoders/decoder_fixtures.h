// The tiny decoders that make_decoders.py wrote.
#pragma once

#include <filesystem>
#include <string>

#include "scull/tests/support/temp_dir.h"

namespace scull {

inline constexpr const char* kDecoderFixtures[] = {"llama", "llama3", "mistral",    "qwen2",
                                                   "qwen3", "gemma3", "gemma3_old", "gpt2"};

inline std::string DecoderFolder(const std::string& name) {
  return SCULL_SOURCE_DIR "/tests/io/formats/huggingface/decoders/fixtures/" + name;
}

// Copies one to `dir`/model, to be changed, and returns that path.
inline std::string CopyOfDecoder(const std::string& name, const TempDir& dir) {
  std::filesystem::remove_all(dir.Path("model"));
  std::filesystem::copy(DecoderFolder(name), dir.Path("model"));
  return dir.Path("model");
}

}  // namespace scull
