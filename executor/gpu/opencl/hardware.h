// This file finds the OpenCL devices of all platforms. A Hardware holds what the whole process
// shares on one of them: its context, its limits and its compiled programs.
#pragma once

#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "scull/executor/gpu/codegen/device_limits.h"
#include "scull/executor/gpu/opencl/api.h"
#include "scull/executor/gpu/support/binary_cache.h"

namespace scull::gpu::opencl {

// Lists GPUs first, then accelerators, then the rest. Throws if there is none.
std::vector<cl_device_id> AllDevices();
std::string DescriptionOf(cl_device_id device);
int64_t LargestAllocationOf(cl_device_id device);

// It is thread-safe, and lasts as long as the process, because CLBlast keeps its own programs by
// context.
class Hardware {
 public:
  static Hardware& Of(cl_device_id device);

  cl_device_id device() const { return device_; }
  cl_context context() const { return context_.get(); }
  const Limits& limits() const { return limits_; }

  OwnedBuffer Allocate(size_t bytes) const;
  // The kernel of that name in `source`, which is built once.
  OwnedKernel KernelOf(const std::string& name, const std::string& source);

 private:
  explicit Hardware(cl_device_id device);

  OwnedProgram FromBinary(const std::string& binary) const;
  OwnedProgram FromSource(const std::string& source) const;
  OwnedProgram Build(const std::string& source) const;

  cl_device_id device_;
  OwnedContext context_;
  Limits limits_;
  std::string options_ = "-cl-std=CL1.2 -w";
  const BinaryCache cache_{"opencl", ".scull-cl"};
  std::mutex mutex_;
  std::unordered_map<std::string, OwnedProgram> programs_;
};

}  // namespace scull::gpu::opencl
