// A Gpu holds all that the plug-in has open on one device, and a Stage is a stage of a plan that is
// ready to be queued there.
#pragma once

#include "scull/executor/gpu/cuda/hardware.h"
#include "scull/executor/gpu/cuda/programs.h"
#include "scull/executor/gpu/cuda/stream.h"

namespace scull::gpu::cuda {

// The context must be current whenever one is made, used or destroyed.
struct Gpu {
  explicit Gpu(const Hardware& hardware)
      : limits(hardware.limits()), programs(hardware.capability) {
    Check(Dnn().cudnnSetStream(dnn.get(), stream.handle()), "cudnnSetStream");
  }

  const Limits limits;
  Stream stream;
  Programs programs;
  const Owned<cublasLtHandle_t, cublasStatus_t> blas =
      Create("cublasLtCreate", Blas().cublasLtCreate, Blas().cublasLtDestroy);
  const Owned<cudnnHandle_t, cudnnStatus_t> dnn =
      Create("cudnnCreate", Dnn().cudnnCreate, Dnn().cudnnDestroy);
};

// cuBLASLt needs its workspace at a multiple of this.
inline constexpr int64_t kWorkspaceAlignment = 256;

class Stage {
 public:
  virtual ~Stage() = default;

  virtual int64_t workspace_bytes() const = 0;
  // It only queues work, so it may be captured.
  virtual void Launch(Gpu& gpu, const ScullOperands& operands, CUdeviceptr workspace) const = 0;
};

}  // namespace scull::gpu::cuda
