// A plan whose kernels are built.
#pragma once

#include <variant>
#include <vector>

#include "scull/executor/gpu/codegen/plan.h"
#include "scull/executor/gpu/opencl/queue.h"

namespace scull::opencl {

class CompiledCall {
 public:
  CompiledCall(Queue& queue, const ScullCall& call);

  int64_t scratch_bytes() const { return scratch_bytes_; }
  // Does not wait.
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

}  // namespace scull::opencl
