// How each GgufType stores the rows of a tensor.
#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "scull/io/formats/gguf_export.h"

namespace scull::gguf {

struct Encoding {
  const char* name;
  uint32_t tensor_code;  // Its number in the table of tensors.
  uint32_t file_code;    // Its number under general.file_type.
  // A row is stored as whole blocks.
  int64_t block_weights;
  int64_t block_bytes;
  // The greatest magnitude that it can hold.
  float largest;
  // Appends a row of whole blocks, whose values are all within `largest`.
  void (*append_row)(std::span<const float> row, std::string& out);
};

const Encoding& EncodingOf(GgufType type);

}  // namespace scull::gguf
