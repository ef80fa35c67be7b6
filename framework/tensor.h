// A Tensor is a dense array in host memory, in row-major order. Feeds, fetches and stored weights
// are Tensors.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "scull/framework/status.h"
#include "scull/framework/types/dtype.h"

namespace scull {

using Ints = std::vector<int64_t>;

// The product of `dims`, which must have passed CheckedByteSize.
int64_t ElementCount(const Ints& dims);

// The bytes that such a tensor takes. Refuses negative and overflowing sizes; allocates nothing.
absl::StatusOr<size_t> CheckedByteSize(DType dtype, const Ints& dims);

// Keeps alive memory that tensors read and that never changes, such as a mapped file. Thread-safe.
class ReadOnlyMemory {
 public:
  virtual ~ReadOnlyMemory() = default;
  // Lets the system take back the pages of `part`, if it can bring them in again when they are
  // read.
  virtual void Evict(std::span<const std::byte> part) const = 0;
};

// Behaves as a value: copies share memory until one of them is written, so copying is cheap and a
// write never shows in another Tensor. Const methods are thread-safe.
class Tensor {
 public:
  // A float32 tensor of shape [0].
  Tensor() = default;

  // Uninitialised memory, aligned to 64 bytes. Refuses more than the machine has.
  static absl::StatusOr<Tensor> Allocate(DType dtype, Ints dims);
  static absl::StatusOr<Tensor> Zeros(DType dtype, Ints dims);

  // Copies `values`, whose count must match `dims`.
  template <typename T>
  static absl::StatusOr<Tensor> FromValues(Ints dims, const std::vector<T>& values) {
    SCULL_ASSIGN_OR_RETURN(Tensor tensor,
                           Allocate(DTypeOf<T>(), {static_cast<int64_t>(values.size())}));
    std::copy(values.begin(), values.end(), tensor.template mutable_data<T>().begin());
    return tensor.Reshape(std::move(dims));
  }

  template <typename T>
  static Tensor Scalar(T value) {
    return Tensor(DTypeOf<T>(), {}, &value).Clone();
  }

  // Reads the caller's memory in place. It must outlive the tensor and its copies; Scull never
  // writes to it.
  static absl::StatusOr<Tensor> Borrow(DType dtype, Ints dims, const void* data);
  template <typename T>
  static absl::StatusOr<Tensor> Borrow(Ints dims, const T* data) {
    return Borrow(DTypeOf<T>(), std::move(dims), data);
  }

  // Reads `data` in place for as long as any copy lives, and holds on to `keeper`. Unlike borrowed
  // memory, a Scope or a program takes it without copying. A write first makes a private copy.
  static absl::StatusOr<Tensor> Share(DType dtype, Ints dims, const void* data,
                                      std::shared_ptr<const ReadOnlyMemory> keeper);

  DType dtype() const { return dtype_; }
  const Ints& dims() const { return dims_; }
  int rank() const { return static_cast<int>(dims_.size()); }
  int64_t size() const { return ElementCount(dims_); }
  size_t byte_size() const { return static_cast<size_t>(size()) * SizeOf(dtype_); }
  bool is_borrowed() const { return data_ != nullptr && owner_ == nullptr && keeper_ == nullptr; }
  // Null unless the memory comes from Share.
  const ReadOnlyMemory* keeper() const { return keeper_.get(); }
  // Says that the elements will not be read again soon, so that a mapped file's pages need not stay
  // resident. It changes no value, and other threads may be reading meanwhile.
  void Evict() const;

  const std::byte* bytes() const { return data_; }
  // First makes a private copy if the memory is shared or borrowed. Do not write through the
  // pointer once the tensor has been copied again.
  std::byte* mutable_bytes();

  // The elements; empty unless T is the tensor's type.
  template <typename T>
  std::span<const T> data() const {
    if (DTypeOf<T>() != dtype_) return {};
    return {reinterpret_cast<const T*>(data_), static_cast<size_t>(size())};
  }
  template <typename T>
  std::span<T> mutable_data() {
    if (DTypeOf<T>() != dtype_) return {};
    return {reinterpret_cast<T*>(mutable_bytes()), static_cast<size_t>(size())};
  }

  // The element at a row-major index, whatever the type; NaN outside the tensor.
  double At(int64_t index) const;

  // A copy that owns its memory and shares it with no other tensor.
  Tensor Clone() const;
  // Converts each element as CastScalar does.
  absl::StatusOr<Tensor> Cast(DType dtype) const;
  absl::StatusOr<Tensor> Reshape(Ints dims) const;
  // Rows [begin, end) of the first axis, without copying.
  absl::StatusOr<Tensor> Rows(int64_t begin, int64_t end) const;

  // The same type, shape and bits.
  friend bool operator==(const Tensor& a, const Tensor& b);

 private:
  Tensor(DType dtype, Ints dims, const void* data)
      : dtype_(dtype), dims_(std::move(dims)), data_(static_cast<const std::byte*>(data)) {}

  DType dtype_ = DType::kFloat32;
  Ints dims_ = {0};
  const std::byte* data_ = nullptr;
  std::shared_ptr<std::byte> owner_;
  std::shared_ptr<const ReadOnlyMemory> keeper_;
};

// Such as "float32[2, 3]".
std::string ToString(const Tensor& tensor);

using TensorMap = std::map<std::string, Tensor>;

}  // namespace scull
