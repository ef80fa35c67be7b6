#include "scull/io/formats/huggingface/export/export_record.h"

#include <cstring>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "scull/io/bytes/errors.h"

namespace scull {

std::string WeightAsText(const Tensor& weight) {
  const absl::string_view bytes(reinterpret_cast<const char*>(weight.bytes()), weight.byte_size());
  return Text(absl::StrJoin(weight.dims(), ","), ":", absl::Base64Escape(bytes));
}

absl::StatusOr<Tensor> WeightFromText(const std::string& text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, ':');
  Ints dims;
  std::string bytes;
  bool is_read = absl::Base64Unescape(parts.second, &bytes);
  for (const absl::string_view size : absl::StrSplit(parts.first, ',', absl::SkipEmpty()))
    is_read &= absl::SimpleAtoi(size, &dims.emplace_back());
  if (!is_read || bytes.empty() ||
      CheckedByteSize(DType::kFloat32, dims).value_or(0) != bytes.size())
    return Damaged("a weight in the model's metadata is malformed");
  SCULL_ASSIGN_OR_RETURN(Tensor weight, Tensor::Allocate(DType::kFloat32, dims));
  std::memcpy(weight.mutable_bytes(), bytes.data(), bytes.size());
  return weight;
}

}  // namespace scull
