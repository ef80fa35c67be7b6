// A CompiledCall is a Plan whose stages are ready to launch any number of times. If a library has
// no algorithm for one of them, the call is planned again without that ability, until in the end
// generated kernels do all of it.
#pragma once

#include <vector>

#include "scull/executor/gpu/codegen/plan.h"
#include "scull/executor/gpu/cuda/gpu.h"

namespace scull::gpu::cuda {

// Prints why the plug-in falls back on a slower way, if $SCULL_CUDA_VERBOSE is set.
void NoteSlowerWay(const char* cause);

class CompiledCall {
 public:
  CompiledCall(Gpu& gpu, const ScullCall& call);

  // The plan's own scratch, and after it the libraries' workspace.
  int64_t scratch_bytes() const;
  // Queues every stage, and does not wait for them.
  void Launch(Gpu& gpu, const ScullOperands& operands) const;

 private:
  // On failure it takes from `limits` what the stage at fault needed, and returns false.
  bool Build(Gpu& gpu, const ScullCall& call, Limits& limits);

  std::vector<std::unique_ptr<Stage>> stages_;
  int64_t planned_bytes_ = 0, workspace_bytes_ = 0;
};

}  // namespace scull::gpu::cuda
