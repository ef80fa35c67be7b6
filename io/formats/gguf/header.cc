#include "scull/io/formats/gguf/header.h"

#include <bit>
#include <type_traits>

namespace scull::gguf {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr uint32_t kVersion = 3;
// What readers assume when the key general.alignment is absent.
constexpr uint64_t kAlignment = 32;

// The format's number for each type of value.
template <typename T>
constexpr uint32_t TypeCode() {
  if (std::is_same_v<T, uint32_t>) return 4;
  if (std::is_same_v<T, int32_t>) return 5;
  if (std::is_same_v<T, float>) return 6;
  if (std::is_same_v<T, bool>) return 7;
  if (std::is_same_v<T, std::string>) return 8;
  return 9;  // An array.
}

template <typename Number>
  requires std::is_arithmetic_v<Number>
void Append(Number value, std::string& out) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(value));
}

void Append(const std::string& text, std::string& out) {
  Append<uint64_t>(text.size(), out);
  out += text;
}

template <typename Item>
void Append(const std::vector<Item>& items, std::string& out) {
  Append(TypeCode<Item>(), out);
  Append<uint64_t>(items.size(), out);
  for (const Item& item : items) Append(item, out);
}

}  // namespace

std::string PaddingAfter(uint64_t bytes) {
  return std::string((kAlignment - bytes % kAlignment) % kAlignment, '\0');
}

std::string Header(const Keys& keys, const std::vector<TensorEntry>& tensors) {
  std::string out = "GGUF";
  Append(kVersion, out);
  Append<uint64_t>(tensors.size(), out);
  Append<uint64_t>(keys.size(), out);

  const auto append_value = [&out]<typename T>(const T& value) {
    Append(TypeCode<T>(), out);
    Append(value, out);
  };
  for (const auto& [key, value] : keys) {
    Append(key, out);
    std::visit(append_value, value);
  }

  uint64_t offset = 0;  // From the end of the header.
  for (const TensorEntry& tensor : tensors) {
    Append(tensor.name, out);
    Append(static_cast<uint32_t>(tensor.dims.size()), out);
    // The format lists the innermost axis first.
    for (auto size = tensor.dims.rbegin(); size != tensor.dims.rend(); ++size) Append(*size, out);
    Append(tensor.type_code, out);
    Append(offset, out);
    offset += tensor.bytes + PaddingAfter(tensor.bytes).size();
  }
  out += PaddingAfter(out.size());
  return out;
}

}  // namespace scull::gguf
