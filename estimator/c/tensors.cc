// This file carries tensors into and out of the C API. The caller's are checked and borrowed, and
// Scull's own are handed out as a ScullTensors.
#include <algorithm>
#include <cstring>

#include "scull/estimator/c/boundary.h"

namespace scull {
namespace {

// The C header must give each element type the number that DType does.
#define SCULL_CHECK_NUMBER(enumerator, c_name, ...) \
  static_assert(SCULL_DTYPE_##c_name == static_cast<int>(DType::enumerator));
SCULL_ELEMENT_TYPES(SCULL_CHECK_NUMBER)

constexpr int kMaxRank = 16;  // As in CheckType.

absl::StatusOr<Tensor> Borrow(const ScullTensor& view) {
  if (view.dtype < 0 || view.dtype >= kDTypeCount)
    return InvalidArgument("dtype is ", view.dtype, ", which is no SCULL_DTYPE");
  if (view.rank < 0 || view.rank > kMaxRank)
    return InvalidArgument("rank is ", view.rank, ", expected 0 to ", kMaxRank);
  if (view.rank > 0 && view.dims == nullptr) return InvalidArgument("dims is NULL");
  const auto dtype = static_cast<DType>(view.dtype);
  const Ints dims(view.dims, view.dims + view.rank);
  SCULL_ASSIGN_OR_RETURN(const size_t bytes, CheckedByteSize(dtype, dims));
  if (view.bytes != bytes)
    return InvalidArgument("bytes is ", view.bytes, ", but ", dtype, dims, " takes ", bytes);
  if (bytes == 0) return Tensor::Zeros(dtype, dims);
  if (view.data == nullptr) return InvalidArgument("data is NULL");
  if (reinterpret_cast<uintptr_t>(view.data) % SizeOf(dtype) != 0)
    return InvalidArgument("data is not aligned to ", SizeOf(dtype), " bytes");
  const auto* first = static_cast<const uint8_t*>(view.data);
  if (dtype == DType::kBool && *std::max_element(first, first + bytes) > 1)
    return InvalidArgument("a bool is neither 0 nor 1");
  return Tensor::Borrow(dtype, dims, view.data);
}

ScullTensor ViewOf(const std::string& name, DType dtype, const Ints& dims) {
  return {name.c_str(), static_cast<int32_t>(dtype), static_cast<int32_t>(dims.size()),
          dims.data()};
}

}  // namespace

absl::StatusOr<TensorMap> BorrowTensors(const ScullTensor* tensors, size_t count,
                                        const char* argument) {
  if (count > 0 && tensors == nullptr) return InvalidArgument(argument, " is NULL");
  TensorMap borrowed;
  for (size_t i = 0; i < count; ++i) {
    const char* const name = tensors[i].name;
    if (name == nullptr) return InvalidArgument(argument, "[", i, "].name is NULL");
    absl::StatusOr<Tensor> tensor = Borrow(tensors[i]);
    if (!tensor.ok()) return WithContext(tensor.status(), Text("tensor '", name, "'"));
    if (!borrowed.emplace(name, *std::move(tensor)).second)
      return InvalidArgument("tensor '", name, "' is given twice");
  }
  return borrowed;
}

Made<ScullTensors> ListValues(absl::StatusOr<TensorMap> values) {
  auto list = std::make_unique<ScullTensors>();
  SCULL_ASSIGN_OR_RETURN(list->values, std::move(values));
  for (auto& [name, tensor] : list->values) {
    if (tensor.is_borrowed()) tensor = tensor.Clone();
    ScullTensor& view = list->views.emplace_back(ViewOf(name, tensor.dtype(), tensor.dims()));
    view.data = tensor.bytes();
    view.bytes = tensor.byte_size();
  }
  return list;
}

std::unique_ptr<ScullTensors> ListTypes(const std::map<std::string, Type>& types) {
  auto list = std::make_unique<ScullTensors>();
  for (const auto& [name, type] : types) {
    auto& [kept_name, dims] = *list->shapes.try_emplace(name).first;
    for (const Dim& dim : type.shape) dims.push_back(dim.is_constant() ? dim.value() : -1);
    list->views.push_back(ViewOf(kept_name, type.dtype, dims));
  }
  return list;
}

}  // namespace scull

size_t scull_tensors_count(const ScullTensors* tensors) {
  return tensors == nullptr ? 0 : tensors->views.size();
}

const ScullTensor* scull_tensors_at(const ScullTensors* tensors, size_t index) {
  return index < scull_tensors_count(tensors) ? &tensors->views[index] : nullptr;
}

const ScullTensor* scull_tensors_find(const ScullTensors* tensors, const char* name) {
  if (tensors == nullptr || name == nullptr) return nullptr;
  for (const ScullTensor& view : tensors->views) {
    if (std::strcmp(view.name, name) == 0) return &view;
  }
  return nullptr;
}

void scull_tensors_free(ScullTensors* tensors) { delete tensors; }

ScullStatus scull_tensors_make_writable(ScullTensors* tensors) {
  return scull::Guard(__func__, [&]() -> absl::Status {
    SCULL_REQUIRE_POINTER(tensors);
    size_t index = 0;
    for (auto& [name, tensor] : tensors->values) {
      ScullTensor& view = tensors->views[index++];
      view.data = tensor.mutable_bytes();
      view.dims = tensor.dims().data();  // A copy has its own.
    }
    return {};
  });
}
