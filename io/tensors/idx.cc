// Reads IDX, the format of MNIST: two zero bytes, a type code, a rank, 32-bit sizes and then the
// elements, all big-endian.

#include <optional>

#include "scull/io/tensors/array_formats.h"
#include "scull/io/tensors/stored_array.h"

namespace scull {
namespace {

std::optional<DType> TypeOfCode(char code) {
  return code == 0 ? std::nullopt : FindDType(&ElementType::idx_code, code);
}

}  // namespace

bool IsIdxMagic(std::string_view magic) {
  return magic[0] == 0 && magic[1] == 0 && TypeOfCode(magic[2]).has_value();
}

absl::StatusOr<Tensor> ReadIdxAfterMagic(std::string_view magic, ByteStream& stream) {
  StoredArray array{.dtype = *TypeOfCode(magic[2]), .big_endian = true};
  array.dims.resize(static_cast<uint8_t>(magic[3]));
  for (int64_t& dim : array.dims) {
    SCULL_ASSIGN_OR_RETURN(const std::string size, stream.ReadString(4));
    dim = static_cast<int64_t>(DecodeUnsigned(size, std::endian::big));
  }
  return ReadRemainingArray(array, stream);
}

}  // namespace scull
