#include "scull/executor/gpu/opencl/blas.h"

#include <clblast.h>

#include <algorithm>
#include <numeric>

#include "scull/executor/gpu/codegen/scalars.h"
#include "scull/executor/gpu/opencl/queue.h"

namespace scull::opencl {
namespace {

constexpr auto kRowMajor = clblast::Layout::kRowMajor;
constexpr int64_t kLargestTemporary = 1 << 30;

clblast::Transpose TransposeOf(const BlasMatrix& matrix) {
  return matrix.transposed ? clblast::Transpose::kYes : clblast::Transpose::kNo;
}

clblast::Precision PrecisionOf(int32_t dtype) {
  return dtype == SCULL_FLOAT32 ? clblast::Precision::kSingle : clblast::Precision::kDouble;
}

// CLBlast's codes include OpenCL's.
void CheckBlas(clblast::StatusCode code) { Check(static_cast<cl_int>(code), "CLBlast"); }

// 0 exactly if CLBlast multiplies in place, since otherwise it copies whatever has an offset.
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

// Before version 1.6.3, CLBlast launches its second product kernel (GEMMK is 1) with the two sides
// of a tile swapped, and it ships such tunings for several Intel devices. A square tile is right
// either way. The library cannot be asked for its version, so the repair is always made.
bool RepairBlasTuning(cl_device_id device, int32_t dtype) {
  constexpr auto kSuccess = clblast::StatusCode::kSuccess;
  std::unordered_map<std::string, size_t> tuning;
  if (clblast::RetrieveParameters(device, "Xgemm", PrecisionOf(dtype), tuning) != kSuccess)
    return false;
  if (tuning["GEMMK"] != 1 || tuning["MWG"] == tuning["NWG"]) return true;
  // Each side must stay a multiple of its work-group's and its vectors' sizes.
  tuning["MWG"] = tuning["NWG"] = std::lcm(tuning["MWG"], tuning["NWG"]);
  return clblast::OverrideParameters(device, "Xgemm", PrecisionOf(dtype), tuning) == kSuccess;
}

bool BlasFits(cl_device_id device, int32_t dtype, const GroupLimits& limits) {
  std::unordered_map<std::string, size_t> tuned;
  for (const char* kernel : {"XgemmDirect", "Xgemm", "Copy", "Pad", "Transpose", "Padtranspose"}) {
    std::unordered_map<std::string, size_t> own;
    if (clblast::RetrieveParameters(device, kernel, PrecisionOf(dtype), own) !=
        clblast::StatusCode::kSuccess)
      return false;
    tuned.merge(own);
  }
  const auto fits = [&](const char* width, const char* height, size_t local_elements) {
    return tuned[width] * tuned[height] <= limits.items &&
           std::max(tuned[width], tuned[height]) <= limits.side &&
           local_elements * SizeOf(dtype) <= limits.local_bytes;
  };
  const auto tile = [](size_t side, size_t padding) { return side * (side + padding); };
  return fits("MDIMCD", "NDIMCD",
              tile(tuned["WGD"], tuned["PADA"]) + tile(tuned["WGD"], tuned["PADB"])) &&
         fits("MDIMC", "NDIMC",
              tuned["KWG"] * (tuned["SA"] * tuned["MWG"] + tuned["SB"] * tuned["NWG"])) &&
         fits("COPY_DIMX", "COPY_DIMY", 0) && fits("PAD_DIMX", "PAD_DIMY", 0) &&
         fits("TRA_DIM", "TRA_DIM", tile(tuned["TRA_DIM"] * tuned["TRA_WPT"], tuned["TRA_PAD"])) &&
         fits("PADTRA_TILE", "PADTRA_TILE",
              tile(tuned["PADTRA_TILE"] * tuned["PADTRA_WPT"], tuned["PADTRA_PAD"]));
}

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
  second.*side -= first.*side /= 2;
  skip(by_rows ? second.a : second.b, by_rows, first.*side);
  skip(second.c, by_rows, first.*side);
  std::vector<Gemm> pieces = Fit(first, queue);
  std::ranges::copy(Fit(second, queue), std::back_inserter(pieces));
  return pieces;
}

void Enqueue(const Gemm& gemm, const ScullOperands& operands, Queue& queue) {
  (gemm.dtype == SCULL_FLOAT32 ? EnqueueAs<float> : EnqueueAs<double>)(gemm, operands, queue);
}

}  // namespace scull::opencl
