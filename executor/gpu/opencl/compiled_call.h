// A CompiledCall is a Plan whose kernels the driver has built, ready to launch any number of times.
// If the driver cannot run one of them in work-groups of the planned size, the call is planned
// again with smaller ones.
#pragma once

#include <variant>
#include <vector>

#include "scull/executor/gpu/codegen/plan.h"
#include "scull/executor/gpu/opencl/queue.h"

namespace scull::gpu::opencl {

class CompiledCall {
 public:
  CompiledCall(Queue& queue, const ScullCall& call);

  int64_t scratch_bytes() const { return scratch_bytes_; }
  // Queues every stage, and does not wait for them.
  void Launch(Queue& queue, const ScullOperands& operands) const;

 private:
  // Its numbers are set once, and its operands at each launch.
  struct Built {
    OwnedKernel kernel;
    std::vector<Operand> operands;
    size_t items, group;
  };

  // False if a kernel cannot have work-groups as large as the plan's.
  bool Build(Queue& queue, const Plan& plan);
  static void Enqueue(const Built& built, const ScullOperands& operands, Queue& queue);

  std::vector<std::variant<Built, Gemm>> stages_;
  int64_t scratch_bytes_ = 0;
};

}  // namespace scull::gpu::opencl
