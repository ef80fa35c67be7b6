#include "scull/tests/io/formats/gguf/read_gguf.h"

#include <cstring>
#include <stdexcept>

#include "scull/framework/types/half.h"

namespace scull {
namespace {

void Require(bool condition, const std::string& what) {
  if (!condition) throw std::runtime_error("malformed GGUF: " + what);
}

struct Cursor {
  std::string Bytes(size_t count) {
    Require(count <= bytes.size() - at, "it is cut short");
    at += count;
    return bytes.substr(at - count, count);
  }
  template <typename T>
  T Number() {
    T value;
    std::memcpy(&value, Bytes(sizeof(T)).data(), sizeof(T));
    return value;
  }
  std::string String() { return Bytes(Number<uint64_t>()); }
  void Align() {
    while (at % 32 != 0) Require(Number<char>() == 0, "padding is not zero");
  }

  const std::string& bytes;
  size_t at = 0;
};

nlohmann::json ReadValue(Cursor& in, uint32_t code, std::string& type) {
  if (code == 9) {
    const auto item_code = in.Number<uint32_t>();
    nlohmann::json items = nlohmann::json::array();
    for (auto left = in.Number<uint64_t>(); left > 0; --left)
      items.push_back(ReadValue(in, item_code, type));
    type = "[" + type + "]";
    return items;
  }
  static const std::map<uint32_t, std::string> kTypes = {
      {4, "u32"}, {5, "i32"}, {6, "f32"}, {7, "bool"}, {8, "string"}};
  type = kTypes.at(code);
  if (type == "u32") return in.Number<uint32_t>();
  if (type == "i32") return in.Number<int32_t>();
  if (type == "f32") return in.Number<float>();
  if (type == "bool") return in.Number<uint8_t>() == 1;
  return in.String();
}

// Reads one value, or one block of 32.
void ReadValues(Cursor& in, const std::string& type, std::vector<float>& values) {
  if (type == "F32") return values.push_back(in.Number<float>());
  if (type == "F16") return values.push_back(in.Number<Float16>());
  if (type == "BF16") return values.push_back(in.Number<BFloat16>());
  const float scale = in.Number<Float16>();
  if (type == "Q8_0") {
    for (int i = 0; i < 32; ++i) values.push_back(scale * in.Number<int8_t>());
    return;
  }
  const std::string packed = in.Bytes(16);
  for (const int shift : {0, 4}) {
    for (const char byte : packed) values.push_back(scale * ((byte >> shift & 15) - 8));
  }
}

}  // namespace

GgufContents ReadGguf(const std::string& bytes) {
  Cursor in{bytes};
  Require(in.Bytes(4) == "GGUF" && in.Number<uint32_t>() == 3, "it is not version 3");
  const auto tensor_count = in.Number<uint64_t>(), key_count = in.Number<uint64_t>();
  GgufContents contents;
  for (uint64_t i = 0; i < key_count; ++i) {
    const std::string key = in.String();
    contents.keys[key] = ReadValue(in, in.Number<uint32_t>(), contents.key_types[key]);
  }

  static const std::map<uint32_t, std::string> kTypes = {
      {0, "F32"}, {1, "F16"}, {2, "Q4_0"}, {8, "Q8_0"}, {30, "BF16"}};
  std::vector<std::pair<std::string, uint64_t>> offsets;
  for (uint64_t i = 0; i < tensor_count; ++i) {
    const std::string name = in.String();
    Require(!contents.tensors.contains(name), name + " is there twice");
    StoredTensor& tensor = contents.tensors[name];
    tensor.dims.resize(in.Number<uint32_t>());
    for (int64_t& size : tensor.dims) size = in.Number<int64_t>();
    tensor.type = kTypes.at(in.Number<uint32_t>());
    offsets.emplace_back(name, in.Number<uint64_t>());
  }

  in.Align();
  const size_t data_start = in.at;
  for (const auto& [name, offset] : offsets) {
    Require(in.at == data_start + offset, name + " does not follow the tensor before it");
    StoredTensor& tensor = contents.tensors[name];
    size_t count = 1;
    for (const int64_t size : tensor.dims) count *= size;
    while (tensor.values.size() < count) ReadValues(in, tensor.type, tensor.values);
    tensor.bytes = bytes.substr(data_start + offset, in.at - data_start - offset);
    in.Align();
  }
  Require(in.at == bytes.size(), "bytes follow the last tensor");
  return contents;
}

}  // namespace scull
