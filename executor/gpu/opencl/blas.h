// Matrix products through CLBlast.
#pragma once

#include <CL/cl.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "scull/executor/gpu/codegen/operand.h"

namespace scull::opencl {

class Queue;

struct GroupLimits {
  size_t items, side, local_bytes;
};

// Replaces a tuning of CLBlast's that multiplies wrongly, for the whole process. False if there is
// one and it cannot be replaced, so that CLBlast must not be used.
bool RepairBlasTuning(cl_device_id device, int32_t dtype);

// Whether the kernels that CLBlast would choose keep to those limits.
bool BlasFits(cl_device_id device, int32_t dtype, const GroupLimits& limits);

// Row-major. Strides count elements.
struct BlasMatrix {
  Operand start;
  bool transposed;
  int64_t leading;
  int64_t batch_stride = 1;  // CLBlast refuses 0 for the result, even in a batch of one.
};

// `count` products c[m, n] = a[m, k] times b[k, n].
struct Gemm {
  int32_t dtype;
  int64_t count, m, n, k;
  BlasMatrix a, b, c;
  // For the padded copies that CLBlast makes of large matrices. Fit sets it.
  size_t temporary_bytes = 0;
};

// Cuts `gemm` into pieces whose temporary memory the device can allocate.
std::vector<Gemm> Fit(const Gemm& gemm, Queue& queue);

void Enqueue(const Gemm& gemm, const ScullOperands& operands, Queue& queue);

}  // namespace scull::opencl
