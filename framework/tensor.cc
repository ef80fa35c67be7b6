#include "scull/framework/tensor.h"

#include <unistd.h>

#include <cstring>
#include <limits>
#include <new>

#include "scull/framework/primitives/scalar.h"

namespace scull {
namespace {

constexpr std::align_val_t kAlignment{64};
// Far above any real tensor, and far enough below 2^63 that sums of sizes and offsets are safe.
constexpr int64_t kMaxBytes = int64_t{1} << 48;

std::shared_ptr<std::byte> Own(void* memory) {
  return {static_cast<std::byte*>(memory), [](std::byte* p) { ::operator delete(p, kAlignment); }};
}

size_t MachineMemory() {
  static const size_t bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  return bytes;
}

}  // namespace

int64_t ElementCount(const Ints& dims) {
  int64_t count = 1;
  for (const int64_t dim : dims) count *= dim;
  return count;
}

absl::StatusOr<size_t> CheckedByteSize(DType dtype, const Ints& dims) {
  auto bytes = static_cast<int64_t>(SizeOf(dtype));
  for (const int64_t dim : dims) {
    if (dim < 0) return InvalidArgument("shape ", dims, " has a negative size");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(dim, 1), &bytes) || bytes > kMaxBytes) {
      return InvalidArgument("shape ", dims, " is too large");
    }
  }
  return static_cast<size_t>(ElementCount(dims)) * SizeOf(dtype);
}

absl::StatusOr<Tensor> Tensor::Allocate(DType dtype, Ints dims) {
  SCULL_ASSIGN_OR_RETURN(const size_t bytes, CheckedByteSize(dtype, dims));
  void* memory =
      bytes > MachineMemory() ? nullptr : ::operator new(bytes, kAlignment, std::nothrow);
  if (memory == nullptr) {
    return absl::ResourceExhaustedError(
        Text("not enough memory for ", dtype, dims, ", which takes ", bytes, " bytes"));
  }
  Tensor tensor(dtype, std::move(dims), memory);
  tensor.owner_ = Own(memory);
  return tensor;
}

absl::StatusOr<Tensor> Tensor::Zeros(DType dtype, Ints dims) {
  SCULL_ASSIGN_OR_RETURN(Tensor tensor, Allocate(dtype, std::move(dims)));
  std::memset(tensor.mutable_bytes(), 0, tensor.byte_size());
  return tensor;
}

absl::StatusOr<Tensor> Tensor::Borrow(DType dtype, Ints dims, const void* data) {
  SCULL_ASSIGN_OR_RETURN(const size_t bytes, CheckedByteSize(dtype, dims));
  if (data == nullptr && bytes > 0) return InvalidArgument("null data for ", dtype, dims);
  if (reinterpret_cast<uintptr_t>(data) % SizeOf(dtype) != 0) {
    return InvalidArgument("data for ", dtype, dims, " is not aligned to its element size");
  }
  return Tensor(dtype, std::move(dims), data);
}

absl::StatusOr<Tensor> Tensor::Share(DType dtype, Ints dims, const void* data,
                                     std::shared_ptr<const ReadOnlyMemory> keeper) {
  if (keeper == nullptr) return InvalidArgument("nothing keeps the data for ", dtype, dims);
  SCULL_ASSIGN_OR_RETURN(Tensor tensor, Borrow(dtype, std::move(dims), data));
  tensor.keeper_ = std::move(keeper);
  return tensor;
}

void Tensor::Evict() const {
  if (keeper_ != nullptr) keeper_->Evict({data_, byte_size()});
}

std::byte* Tensor::mutable_bytes() {
  if (owner_.use_count() != 1) {
    Tensor copy = Clone();
    Evict();
    *this = std::move(copy);
  }
  return const_cast<std::byte*>(data_);
}

double Tensor::At(int64_t index) const {
  if (index < 0 || index >= size()) return std::numeric_limits<double>::quiet_NaN();
  return VisitDType(dtype_, [&]<typename T>(T) { return static_cast<double>(data<T>()[index]); });
}

Tensor Tensor::Clone() const {
  std::shared_ptr<std::byte> memory = Own(::operator new(byte_size(), kAlignment));
  std::copy_n(data_, byte_size(), memory.get());
  Tensor copy(dtype_, dims_, memory.get());
  copy.owner_ = std::move(memory);
  return copy;
}

absl::StatusOr<Tensor> Tensor::Cast(DType dtype) const {
  if (dtype == dtype_) return *this;
  SCULL_ASSIGN_OR_RETURN(Tensor result, Allocate(dtype, dims_));
  VisitDType(dtype_, [&]<typename From>(From) {
    VisitDType(dtype, [&]<typename To>(To) {
      To* out = result.mutable_data<To>().data();
      for (const From value : data<From>()) *out++ = CastScalar<To>(value);
    });
  });
  return result;
}

absl::StatusOr<Tensor> Tensor::Reshape(Ints dims) const {
  SCULL_ASSIGN_OR_RETURN(const size_t bytes, CheckedByteSize(dtype_, dims));
  if (bytes != byte_size()) return InvalidArgument(size(), " values do not fit shape ", dims);
  Tensor result = *this;
  result.dims_ = std::move(dims);
  return result;
}

absl::StatusOr<Tensor> Tensor::Rows(int64_t begin, int64_t end) const {
  if (dims_.empty() || begin < 0 || begin > end || end > dims_[0]) {
    return InvalidArgument("rows [", begin, ", ", end, ") are outside ", *this);
  }
  Tensor result = *this;
  result.dims_[0] = end - begin;
  if (begin > 0) result.data_ += byte_size() / dims_[0] * begin;
  return result;
}

bool operator==(const Tensor& a, const Tensor& b) {
  return a.dtype_ == b.dtype_ && a.dims_ == b.dims_ &&
         (a.size() == 0 || std::memcmp(a.data_, b.data_, a.byte_size()) == 0);
}

std::string ToString(const Tensor& tensor) { return Text(tensor.dtype(), tensor.dims()); }

}  // namespace scull
