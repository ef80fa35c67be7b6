// These functions find the GPUs and ask about them, and a Context opens one.
#pragma once

#include <string>

#include "scull/executor/gpu/codegen/device_limits.h"
#include "scull/executor/gpu/cuda/libraries.h"

namespace scull::gpu::cuda {

// Starts the driver. Throws if it is too old or finds no GPU, or if any library is missing.
int CountGpus();

struct Hardware {
  static Hardware Numbered(int index);

  // Tensor cores multiply bfloat16 from Ampere on.
  bool multiplies_bfloat16() const { return capability >= 80; }
  Limits limits() const;

  CUdevice device = 0;
  int capability = 0;  // 90 for compute capability 9.0.
  uint64_t memory_bytes = 0;
  std::string description;
};

// The GPU's primary context, which cuBLASLt, cuDNN and any CUDA code of the host program share.
class Context {
 public:
  explicit Context(CUdevice device);
  Context(const Context&) = delete;
  ~Context();

  // Makes the context the thread's current one while it exists, and then restores the host's. It
  // never throws: if that fails, so will the next call.
  class Entered {
   public:
    explicit Entered(const Context& context);
    Entered(const Entered&) = delete;
    ~Entered();

   private:
    bool was_pushed_;
  };

 private:
  CUdevice device_;
  CUcontext handle_ = nullptr;
};

}  // namespace scull::gpu::cuda
