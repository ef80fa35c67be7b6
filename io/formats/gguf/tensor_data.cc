#include "scull/io/formats/gguf/tensor_data.h"

#include <cmath>

namespace scull::gguf {
namespace {

constexpr size_t kBytesPerWrite = 1 << 20;

// The output of the source that becomes this output of the tensor.
int64_t SourceOutput(const PlannedTensor& tensor, int64_t output) {
  const int64_t head_size = tensor.interleaved_head_size;
  if (head_size == 0) return output;
  const int64_t place = output % head_size, head_start = output - place;
  const int64_t pair = place / 2, half = place % 2;
  return head_start + half * (head_size / 2) + pair;
}

// Fills `values` with one row of the tensor. A vector is a single row, of all its outputs.
template <typename Stored>
void ReadRow(const PlannedTensor& tensor, std::span<const Stored> weight, int64_t row,
             std::span<float> values) {
  const int64_t length = std::ssize(values);
  if (tensor.dims.size() == 1) {
    for (int64_t i = 0; i < length; ++i) values[i] = weight[SourceOutput(tensor, i)];
  } else {
    const int64_t output = SourceOutput(tensor, row);
    const int64_t start = tensor.transposed ? output : output * length;
    const int64_t step = tensor.transposed ? tensor.dims[0] : 1;
    for (int64_t i = 0; i < length; ++i) values[i] = weight[start + i * step];
  }
  if (tensor.offset == 0 && tensor.scale == 1) return;
  for (float& value : values) value = (value + tensor.offset) * tensor.scale;
}

absl::Status CheckRange(std::span<const float> values, const Encoding& encoding) {
  for (const float value : values) {
    if (std::abs(value) <= encoding.largest) continue;
    if (!std::isfinite(value)) return InvalidArgument("it holds ", value, ", which is not finite");
    return InvalidArgument("it holds ", value, ", which is too large for ", encoding.name);
  }
  return {};
}

template <typename Stored>
absl::Status AppendRows(const PlannedTensor& tensor, std::span<const Stored> weight,
                        const Encoding& encoding, WritableFile& file) {
  std::vector<float> values(tensor.dims.back());
  const int64_t rows = std::ssize(weight) / std::ssize(values);
  std::string pending;
  for (int64_t row = 0; row < rows; ++row) {
    ReadRow(tensor, weight, row, values);
    SCULL_RETURN_IF_ERROR(CheckRange(values, encoding));
    encoding.append_row(values, pending);
    if (pending.size() < kBytesPerWrite) continue;
    SCULL_RETURN_IF_ERROR(file.Append(pending));
    pending.clear();
  }
  return file.Append(pending + PaddingAfter(EntryOf(tensor, encoding).bytes));
}

}  // namespace

const Encoding& ChooseEncoding(const PlannedTensor& tensor, GgufType file_type) {
  // llama.cpp adds and multiplies by vectors only in float32.
  if (tensor.dims.size() == 1 || tensor.precision == PlannedTensor::kFloat32)
    return EncodingOf(GgufType::kFloat32);
  if (tensor.dims.back() % EncodingOf(file_type).block_weights != 0)
    return EncodingOf(GgufType::kFloat16);
  if (tensor.precision == PlannedTensor::kAtLeast8Bits && file_type == GgufType::kQ4_0)
    return EncodingOf(GgufType::kQ8_0);
  return EncodingOf(file_type);
}

TensorEntry EntryOf(const PlannedTensor& tensor, const Encoding& encoding) {
  const auto blocks = static_cast<uint64_t>(ElementCount(tensor.dims) / encoding.block_weights);
  return {tensor.name, tensor.dims, encoding.tensor_code, blocks * encoding.block_bytes};
}

absl::Status AppendTensorData(const PlannedTensor& tensor, const Tensor& weight,
                              const Encoding& encoding, WritableFile& file) {
  const Ints expected = tensor.transposed ? Ints{tensor.dims[1], tensor.dims[0]} : tensor.dims;
  if (weight.dims() != expected)
    return InvalidArgument("it is ", weight, ", but config.json gives it the shape ", expected);
  if (weight.dtype() == DType::kFloat32)
    return AppendRows(tensor, weight.data<float>(), encoding, file);
  if (weight.dtype() == DType::kBFloat16)
    return AppendRows(tensor, weight.data<BFloat16>(), encoding, file);
  if (weight.dtype() == DType::kFloat16)
    return AppendRows(tensor, weight.data<Float16>(), encoding, file);
  return InvalidArgument("it is ", weight, "; expected float32, bfloat16 or float16");
}

}  // namespace scull::gguf
