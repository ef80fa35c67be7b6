// A protobuf message is a sequence of fields. Each starts with a varint that holds its number and
// its kind, and a nested message or a string then gives its length. That is enough to walk from the
// model to its graph, to each initializer and to its raw data, and to copy all else unread.
#include "scull/io/formats/onnx/model_file.h"

#include <algorithm>
#include <optional>

#include "scull/io/bytes/errors.h"
#include "scull/io/formats/onnx/onnx.pb.h"
#include "scull/io/formats/onnx/wire.h"
#include "scull/io/tensors/weight_store.h"

namespace scull {
namespace {

constexpr uint64_t kVarintKind = 0, kEightBytesKind = 1, kLengthKind = 2, kFourBytesKind = 5;
constexpr int kKindBits = 3, kBitsPerDigit = 7, kLongestVarint = 10;
constexpr uint8_t kMoreDigits = 0x80;

// Bytes [begin, end) of the file.
struct Range {
  uint64_t size() const { return end - begin; }
  uint64_t begin = 0, end = 0;
};

struct WireField {
  uint64_t number = 0;
  Range whole;
  Range contents;  // Empty unless the field has a length.
};

std::optional<uint64_t> TakeVarint(std::string_view& bytes) {
  uint64_t value = 0;
  for (int digit = 0; digit < kLongestVarint && !bytes.empty(); ++digit) {
    const auto byte = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    value |= static_cast<uint64_t>(byte % kMoreDigits) << (kBitsPerDigit * digit);
    if (byte < kMoreDigits) return value;
  }
  return std::nullopt;
}

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= kMoreDigits; value >>= kBitsPerDigit)
    bytes += static_cast<char>(value | kMoreDigits);
  return bytes + static_cast<char>(value);
}

absl::StatusOr<std::string> Read(const ReadableFile& file, Range range) {
  std::string bytes(range.size(), '\0');
  SCULL_RETURN_IF_ERROR(file.ReadAt(range.begin, std::as_writable_bytes(std::span(bytes))));
  return bytes;
}

// The field that `rest` starts with.
absl::StatusOr<WireField> FirstField(const ReadableFile& file, Range rest) {
  SCULL_ASSIGN_OR_RETURN(
      const std::string start,
      Read(file, {rest.begin, std::min(rest.end, rest.begin + 2 * uint64_t{kLongestVarint})}));
  std::string_view unread = start;
  const std::optional<uint64_t> tag = TakeVarint(unread);
  if (!tag) return Damaged("a field has no tag");
  const uint64_t kind = *tag % (1 << kKindBits);
  std::optional<uint64_t> length;
  if (kind == kVarintKind && TakeVarint(unread)) length = 0;
  if (kind == kLengthKind) length = TakeVarint(unread);
  if (kind == kEightBytesKind) length = 8;
  if (kind == kFourBytesKind) length = 4;
  const uint64_t begin = rest.begin + start.size() - unread.size();
  if (!length || *length > rest.end - begin) return Damaged("a field is malformed");
  const uint64_t end = begin + *length;
  return WireField{*tag >> kKindBits, {rest.begin, end}, {kind == kLengthKind ? begin : end, end}};
}

// The message, with the contents of each large field of that number replaced by what `shorten`
// makes of them.
absl::StatusOr<std::string> WithShortened(
    const ReadableFile& file, Range message, uint64_t number,
    const std::function<absl::StatusOr<std::string>(Range)>& shorten) {
  std::string result;
  uint64_t copied = message.begin;
  for (Range rest = message; rest.size() > 0;) {
    SCULL_ASSIGN_OR_RETURN(const WireField field, FirstField(file, rest));
    rest.begin = field.whole.end;
    if (field.number != number || field.contents.size() < kLeastMappedBytes) continue;
    SCULL_ASSIGN_OR_RETURN(const std::string before, Read(file, {copied, field.whole.begin}));
    SCULL_ASSIGN_OR_RETURN(const std::string contents, shorten(field.contents));
    result += before + Varint(number << kKindBits | kLengthKind) + Varint(contents.size());
    result += contents;
    copied = field.whole.end;
  }
  SCULL_ASSIGN_OR_RETURN(const std::string after, Read(file, {copied, message.end}));
  result += after;
  return result;
}

// The tensor with its raw data described as external, unless it has none or several, or has
// external data already.
absl::StatusOr<std::string> WithoutRawData(const ReadableFile& file, Range tensor,
                                           const std::string& name) {
  std::optional<WireField> raw;
  for (Range rest = tensor; rest.size() > 0;) {
    SCULL_ASSIGN_OR_RETURN(const WireField field, FirstField(file, rest));
    rest.begin = field.whole.end;
    const bool is_raw = field.number == onnx::Tensor::kRawDataFieldNumber;
    if (field.number == onnx::Tensor::kExternalDataFieldNumber || (is_raw && raw))
      return Read(file, tensor);
    if (is_raw) raw = field;
  }
  if (!raw || raw->contents.size() == 0) return Read(file, tensor);
  onnx::Tensor place;
  place.set_data_location(onnx::kExternalData);
  const auto add = [&](const char* key, const std::string& value) {
    onnx::Entry& entry = *place.add_external_data();
    entry.set_key(key);
    entry.set_value(value);
  };
  add("location", name);
  add("offset", Text(raw->contents.begin));
  add("length", Text(raw->contents.size()));
  SCULL_ASSIGN_OR_RETURN(const std::string before, Read(file, {tensor.begin, raw->whole.begin}));
  SCULL_ASSIGN_OR_RETURN(const std::string after, Read(file, {raw->whole.end, tensor.end}));
  // Of two values for one field, a parser takes the later.
  return before + after + place.SerializeAsString();
}

}  // namespace

absl::StatusOr<std::string> ReadWithoutLargeWeights(const ReadableFile& file,
                                                    const std::string& name) {
  const Range all = {0, file.size()};
  // An ONNX model starts with its version, where Caffe's and Caffe2's nets have their name.
  const absl::StatusOr<WireField> first = FirstField(file, all);
  const bool is_onnx = first.ok() && first->number == onnx::Model::kIrVersionFieldNumber &&
                       Read(file, {0, 1}).value_or("") == Varint(first->number << kKindBits);
  if (!is_onnx) return Read(file, all);
  const auto shorten_tensor = [&](Range tensor) { return WithoutRawData(file, tensor, name); };
  const auto shorten_graph = [&](Range graph) {
    return WithShortened(file, graph, onnx::Graph::kInitializerFieldNumber, shorten_tensor);
  };
  absl::StatusOr<std::string> model =
      WithShortened(file, all, onnx::Model::kGraphFieldNumber, shorten_graph);
  if (model.ok()) return model;
  return Read(file, all);
}

}  // namespace scull
