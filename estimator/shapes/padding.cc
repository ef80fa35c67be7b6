#include "scull/estimator/shapes/padding.h"

#include <algorithm>
#include <cstring>
#include <span>

namespace scull {
namespace {

using SizeSpan = std::span<const int64_t>;

size_t BytesOf(SizeSpan sizes, size_t element_bytes) {
  for (const int64_t size : sizes) element_bytes *= size;
  return element_bytes;
}

// Writes `count` entries of the shape `to_sizes`, from `available` entries of the shape
// `from_sizes`.
void CopyEntries(const std::byte* from, int64_t available, SizeSpan from_sizes, std::byte* to,
                 int64_t count, SizeSpan to_sizes, size_t element_bytes) {
  const size_t from_bytes = BytesOf(from_sizes, element_bytes);
  const size_t to_bytes = BytesOf(to_sizes, element_bytes);
  const int64_t real = std::min(available, count);
  if (std::ranges::equal(from_sizes, to_sizes)) {
    std::memcpy(to, from, real * to_bytes);
  } else {
    for (int64_t i = 0; i < real; ++i) {
      CopyEntries(from + i * from_bytes, from_sizes[0], from_sizes.subspan(1), to + i * to_bytes,
                  to_sizes[0], to_sizes.subspan(1), element_bytes);
    }
  }
  // Each copy doubles the repeats of the last entry.
  std::byte* const last = to + (real - 1) * to_bytes;
  const int64_t wanted = count - real + 1;
  for (int64_t done = 1; done < wanted; done *= 2)
    std::memcpy(last + done * to_bytes, last, std::min(done, wanted - done) * to_bytes);
}

}  // namespace

void CopyRows(const Tensor& from, int64_t from_row, Tensor& to, int64_t to_row, int64_t count) {
  if (to.size() == 0) return;
  const SizeSpan from_sizes = SizeSpan(from.dims()).subspan(1),
                 to_sizes = SizeSpan(to.dims()).subspan(1);
  const size_t element_bytes = SizeOf(from.dtype());
  CopyEntries(from.bytes() + from_row * BytesOf(from_sizes, element_bytes),
              from.dims()[0] - from_row, from_sizes,
              to.mutable_bytes() + to_row * BytesOf(to_sizes, element_bytes), count, to_sizes,
              element_bytes);
}

absl::StatusOr<Tensor> Fitted(const Tensor& tensor, const Ints& dims) {
  if (tensor.dims() == dims) return tensor;
  SCULL_ASSIGN_OR_RETURN(Tensor fitted, Tensor::Allocate(tensor.dtype(), dims));
  CopyRows(tensor, 0, fitted, 0, dims[0]);
  return fitted;
}

}  // namespace scull
