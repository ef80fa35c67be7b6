// Reads a GGUF file back, with none of the writer's code. A malformed file throws, which fails the
// test.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "nlohmann/json.hpp"

namespace scull {

struct StoredTensor {
  std::vector<int64_t> dims;  // As the file has them: the innermost first.
  std::string type;           // Such as "Q8_0".
  std::string bytes;
  std::vector<float> values;
};

struct GgufContents {
  nlohmann::json keys;
  // Such as "u32", or "[i32]" for an array.
  std::map<std::string, std::string> key_types;
  std::map<std::string, StoredTensor> tensors;
};

GgufContents ReadGguf(const std::string& bytes);

}  // namespace scull
