// A Plan is all that a GGUF file will hold, but for the values of the weights. It follows from the
// model's text files alone, so the header can be written before any weight is read, and most
// refusals cost no time.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scull/io/formats/gguf/header.h"

namespace scull::gguf {

// A vector or a matrix of the file, and how it is made from one of transformers' weights.
struct PlannedTensor {
  std::string name;    // llama.cpp's.
  std::string source;  // transformers'. If it is empty, the tensor holds `values`.
  Ints dims;           // As it is written; a matrix is [outputs, inputs].
  std::vector<float> values;

  // Whether the source is [inputs, outputs].
  bool transposed = false;
  // If it is not 0, the outputs are heads of this size, and the two halves of each are interleaved.
  // transformers rotates output i of a head with output i + size / 2, and llama.cpp's Llama rotates
  // output 2i with output 2i + 1.
  int64_t interleaved_head_size = 0;
  // Each value is written as (value + offset) * scale.
  float offset = 0;
  float scale = 1;

  // Some matrices are stored more precisely than the file's type.
  enum Precision { kAsTheFile, kAtLeast8Bits, kFloat32 } precision = kAsTheFile;
};

struct Plan {
  // Sets one of the keys that start with the architecture's name, such as llama.block_count.
  void SetModelKey(const std::string& key, Value value) {
    keys[Text(architecture, ".", key)] = std::move(value);
  }
  void SetModelSize(const std::string& key, int64_t size) {
    SetModelKey(key, static_cast<uint32_t>(size));
  }
  void SetModelNumber(const std::string& key, double number) {
    SetModelKey(key, static_cast<float>(number));
  }

  std::string architecture;     // llama.cpp's name for it.
  int64_t vocabulary_size = 0;  // The rows of the embedding.
  Keys keys;
  std::vector<PlannedTensor> tensors;
  std::vector<std::string> notes;  // For GgufSource::note.
};

}  // namespace scull::gguf
