// Programs turns generated source into kernels that are loaded on one GPU. NVRTC compiles each
// source once, to machine code, which is also kept on disk.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "scull/executor/gpu/cuda/libraries.h"
#include "scull/executor/gpu/support/binary_cache.h"

namespace scull::gpu::cuda {

// The context must be current in every call, the destructor included.
class Programs {
 public:
  // `capability` is as in Hardware.
  explicit Programs(int capability);

  // The kernel of that name in `source`, which lasts as long as this.
  CUfunction KernelOf(const std::string& name, const std::string& source);

 private:
  using Module = Owned<CUmodule, CUresult>;

  Module Load(const std::string& source) const;
  std::string Compile(const std::string& source) const;

  const std::vector<std::string> options_;
  const BinaryCache cache_{"cuda", ".scull-cubin"};
  std::unordered_map<std::string, Module> modules_;
};

}  // namespace scull::gpu::cuda
