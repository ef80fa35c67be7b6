// The start of a GGUF file, in version 3: typed settings under keys, and then a table of the
// tensors. Their data follows it, in the order of the table. All numbers are little-endian.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "scull/framework/tensor.h"

namespace scull::gguf {

// llama.cpp refuses a key that has another type than it expects, even another kind of integer.
using Value = std::variant<uint32_t, float, bool, std::string, std::vector<int32_t>,
                           std::vector<float>, std::vector<std::string>>;
using Keys = std::map<std::string, Value>;

struct TensorEntry {
  std::string name;
  Ints dims;  // Outermost first, as in a Tensor.
  uint32_t type_code = 0;
  uint64_t bytes = 0;  // Without padding.
};

// The zeros that must follow `bytes` of a tensor's data, so that the next tensor is aligned.
std::string PaddingAfter(uint64_t bytes);

// All that comes before the first tensor's data.
std::string Header(const Keys& keys, const std::vector<TensorEntry>& tensors);

}  // namespace scull::gguf
