#include "scull/estimator/serving/routes/tensor_formats.h"

#include <cmath>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "scull/io/data/columns/cells.h"

namespace scull::serving {
namespace {

// Gathers the elements of lists that must be nested as `dims`.
absl::Status Flatten(const Json& list, std::span<const int64_t> dims,
                     std::vector<const Json*>& elements) {
  if (!list.is_array() || std::ssize(list) != dims[0]) {
    return InvalidArgument("its data does not fit its shape: expected a list of ", dims[0],
                           ", not ",
                           list.is_array() ? Text("of ", list.size()) : Quoted(Dump(list)));
  }
  for (const Json& item : list) {
    if (dims.size() > 1) {
      SCULL_RETURN_IF_ERROR(Flatten(item, dims.subspan(1), elements));
    } else {
      elements.push_back(&item);
    }
  }
  return {};
}

template <typename T>
std::optional<T> ElementOf(const Json& value) {
  if constexpr (std::is_same_v<T, bool>) {
    if (value.is_boolean()) return value.get<bool>();
    if (value == 0 || value == 1) return value == 1;
  } else if constexpr (std::is_integral_v<T>) {
    const auto held = [](auto number) {
      return std::in_range<T>(number) ? std::optional(static_cast<T>(number)) : std::nullopt;
    };
    if (value.is_number_unsigned()) return held(value.get<uint64_t>());
    if (value.is_number_integer()) return held(value.get<int64_t>());
    constexpr double kLargestExact = 0x1p53;
    const double number = value.is_number_float() ? value.get<double>() : NAN;
    if (number == std::floor(number) && std::abs(number) < kLargestExact)
      return held(static_cast<int64_t>(number));
  } else {
    using Wide = std::conditional_t<std::is_same_v<T, double>, double, float>;
    if (value.is_null()) return T(std::numeric_limits<Wide>::quiet_NaN());
    if (!value.is_number()) return std::nullopt;
    const T rounded(static_cast<Wide>(value.get<double>()));
    if (std::isfinite(static_cast<Wide>(rounded))) return rounded;
  }
  return std::nullopt;
}

}  // namespace

std::string ProtocolName(DType dtype) {
  return absl::StrReplaceAll(absl::AsciiStrToUpper(DTypeName(dtype)),
                             {{"BFLOAT", "BF"}, {"FLOAT", "FP"}});
}

absl::StatusOr<DType> ParseProtocolName(const std::string& name) {
  static const std::map<std::string, DType> by_name = [] {
    std::map<std::string, DType> all;
    for (const ElementType& type : kElementTypes) all[ProtocolName(type.dtype)] = type.dtype;
    return all;
  }();
  if (const auto found = by_name.find(name); found != by_name.end()) return found->second;
  if (name == "BYTES")
    return InvalidArgument(
        "BYTES are not read here; send texts and images to /v1/models/NAME:predict");
  return InvalidArgument("its datatype is ", Quoted(name), ", expected one of ",
                         NameList(NamesOf(by_name), by_name.size()));
}

absl::StatusOr<Tensor> TensorOfJson(DType dtype, const Ints& dims, const Json& elements) {
  SCULL_RETURN_IF_ERROR(CheckedByteSize(dtype, dims).status());
  const bool is_nested =
      dims.size() > 1 && elements.is_array() && !elements.empty() && elements[0].is_array();
  std::vector<const Json*> flat;
  SCULL_RETURN_IF_ERROR(Flatten(elements, is_nested ? dims : Ints{ElementCount(dims)}, flat));
  SCULL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, dims));
  SCULL_RETURN_IF_ERROR(VisitDType(dtype, [&]<typename T>(T) -> absl::Status {
    const std::span<T> values = tensor.mutable_data<T>();
    for (size_t i = 0; i < flat.size(); ++i) {
      const std::optional<T> value = ElementOf<T>(*flat[i]);
      if (!value)
        return InvalidArgument("element ", i, " is ", Quoted(Dump(*flat[i])), ", which is no ",
                               ProtocolName(dtype));
      values[i] = *value;
    }
    return {};
  }));
  return tensor;
}

absl::StatusOr<Tensor> TensorOfBytes(DType dtype, const Ints& dims, std::string_view bytes) {
  SCULL_ASSIGN_OR_RETURN(const size_t size, CheckedByteSize(dtype, dims));
  if (size != bytes.size())
    return InvalidArgument("its binary data has ", bytes.size(),
                           " bytes, but its shape and datatype need ", size);
  if (dtype == DType::kBool &&
      std::ranges::any_of(bytes, [](char byte) { return byte != 0 && byte != 1; }))
    return InvalidArgument("a BOOL is the byte 0 or 1");
  SCULL_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(dtype, dims));
  if (size > 0) std::memcpy(tensor.mutable_bytes(), bytes.data(), size);
  return tensor;
}

}  // namespace scull::serving
