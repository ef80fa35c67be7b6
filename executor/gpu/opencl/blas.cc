#include "scull/executor/gpu/opencl/blas.h"

#include <clblast.h>

#include <algorithm>

namespace scull::gpu::opencl {
namespace {

constexpr auto kRowMajor = clblast::Layout::kRowMajor;
constexpr int64_t kLargestTemporary = 1 << 30;

clblast::Transpose TransposeOf(const BlasMatrix& matrix) {
  return matrix.transposed ? clblast::Transpose::kYes : clblast::Transpose::kNo;
}

// CLBlast's codes include OpenCL's.
void CheckBlas(clblast::StatusCode code) { Check(static_cast<cl_int>(code), "CLBlast"); }

// The result is 0 exactly if CLBlast multiplies in place. It is asked with offsets of 1, since
// otherwise it copies whatever has an offset.
template <typename T>
size_t TemporaryBytes(const Gemm& gemm, cl_command_queue queue) {
  size_t bytes = 0;
  CheckBlas(clblast::GemmTempBufferSize<T>(kRowMajor, TransposeOf(gemm.a), TransposeOf(gemm.b),
                                           gemm.m, gemm.n, gemm.k, 1, gemm.a.leading, 1,
                                           gemm.b.leading, 1, gemm.c.leading, &queue, bytes));
  return bytes;
}

template <typename T>
void EnqueueAs(const Gemm& gemm, const ScullOperands& operands, Queue& queue) {
  const auto locate = [&](const BlasMatrix& matrix) {
    const ScullPlace place = matrix.start.In(operands);
    return std::pair(BufferOf(place), place.offset / sizeof(T));
  };
  const auto [a, a_at] = locate(gemm.a);
  const auto [b, b_at] = locate(gemm.b);
  const auto [c, c_at] = locate(gemm.c);
  cl_command_queue handle = queue.handle();
  cl_event event = nullptr;
  if (gemm.temporary_bytes == 0) {
    CheckBlas(clblast::GemmStridedBatched<T>(
        kRowMajor, TransposeOf(gemm.a), TransposeOf(gemm.b), gemm.m, gemm.n, gemm.k, 1, a, a_at,
        gemm.a.leading, gemm.a.batch_stride, b, b_at, gemm.b.leading, gemm.b.batch_stride, 0, c,
        c_at, gemm.c.leading, gemm.c.batch_stride, gemm.count, &handle, &event));
    return queue.Watch(event);
  }
  // For large matrices the batched routine allocates in every call, and may ignore offsets.
  for (int64_t i = 0; i < gemm.count; ++i) {
    CheckBlas(clblast::Gemm<T>(kRowMajor, TransposeOf(gemm.a), TransposeOf(gemm.b), gemm.m, gemm.n,
                               gemm.k, 1, a, a_at + i * gemm.a.batch_stride, gemm.a.leading, b,
                               b_at + i * gemm.b.batch_stride, gemm.b.leading, 0, c,
                               c_at + i * gemm.c.batch_stride, gemm.c.leading, &handle, &event,
                               queue.Temporary(gemm.temporary_bytes)));
    queue.Watch(event);
  }
}

}  // namespace

std::vector<Gemm> Fit(const Gemm& gemm, Queue& queue) {
  Gemm first = gemm, second = gemm;
  first.temporary_bytes = gemm.dtype == SCULL_FLOAT32
                              ? TemporaryBytes<float>(gemm, queue.handle())
                              : TemporaryBytes<double>(gemm, queue.handle());
  const size_t most = std::min(kLargestTemporary, queue.hardware().limits().largest_allocation);
  if (first.temporary_bytes <= most || gemm.m * gemm.n == 1) return {first};

  const auto skip = [&](BlasMatrix& matrix, bool rows, int64_t count) {
    matrix.start.offset +=
        count * (rows != matrix.transposed ? matrix.leading : 1) * SizeOf(gemm.dtype);
  };
  const bool by_rows = gemm.m > gemm.n;
  int64_t Gemm::* const side = by_rows ? &Gemm::m : &Gemm::n;
  first.*side /= 2;
  second.*side -= first.*side;
  skip(by_rows ? second.a : second.b, by_rows, first.*side);
  skip(second.c, by_rows, first.*side);
  std::vector<Gemm> pieces = Fit(first, queue);
  std::ranges::copy(Fit(second, queue), std::back_inserter(pieces));
  return pieces;
}

void Enqueue(const Gemm& gemm, const ScullOperands& operands, Queue& queue) {
  (gemm.dtype == SCULL_FLOAT32 ? EnqueueAs<float> : EnqueueAs<double>)(gemm, operands, queue);
}

}  // namespace scull::gpu::opencl
