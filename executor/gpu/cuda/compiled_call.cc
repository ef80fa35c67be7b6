#include "scull/executor/gpu/cuda/compiled_call.h"

#include <cstdio>
#include <cstdlib>

#include "scull/executor/gpu/cuda/blas.h"
#include "scull/executor/gpu/cuda/dnn.h"

namespace scull::gpu::cuda {
namespace {

class KernelStage final : public Stage {
 public:
  KernelStage(Gpu& gpu, const Kernel& planned)
      : kernel_(gpu.programs.KernelOf(planned.name(), planned.Source())),
        blocks_(CeilDiv(planned.items(), planned.group())),
        block_size_(planned.group()),
        operands_(planned.operands()),
        numbers_(planned.numbers()) {}

  int64_t workspace_bytes() const override { return 0; }

  // The driver takes as many of each value's first bytes as its parameter has.
  void Launch(Gpu& gpu, const ScullOperands& operands, CUdeviceptr /*workspace*/) const override {
    std::vector<uint64_t> values;
    for (const Operand& operand : operands_) {
      const uint64_t offset = 0;  // The address includes it.
      values.insert(values.end(), {AddressOf(operand.In(operands)), offset});
    }
    for (const Kernel::Number& number : numbers_) values.push_back(number.bits);
    std::vector<void*> arguments;
    for (uint64_t& value : values) arguments.push_back(&value);
    Check(Driver().cuLaunchKernel(kernel_, blocks_, 1, 1, block_size_, 1, 1, 0, gpu.stream.handle(),
                                  arguments.data(), nullptr),
          "cuLaunchKernel");
  }

 private:
  CUfunction kernel_;
  int64_t blocks_, block_size_;
  std::vector<Operand> operands_;
  std::vector<Kernel::Number> numbers_;
};

std::unique_ptr<Stage> StageOf(Gpu& gpu, const Kernel& kernel) {
  return std::make_unique<KernelStage>(gpu, kernel);
}

// Takes away the most particular of the abilities that the stage needs.
void GiveUp(const Plan::Stage& stage, Limits& limits) {
  const Gemm* gemm = std::get_if<Gemm>(&stage);
  if (gemm == nullptr) {
    limits.library_conv = false;
  } else if (gemm->bias || gemm->addend) {
    limits.blas_epilogues = false;
  } else if (gemm->a.start.is_narrow) {
    limits.blas_bfloat16 = false;
  } else {
    limits.blas_float32 = limits.blas_float64 = false;
  }
}

}  // namespace

void NoteSlowerWay(const char* cause) {
  if (std::getenv("SCULL_CUDA_VERBOSE") != nullptr)
    std::fprintf(stderr, "scull: %s; using a slower way\n", cause);
}

CompiledCall::CompiledCall(Gpu& gpu, const ScullCall& call) {
  Limits limits = gpu.limits;
  while (!Build(gpu, call, limits)) stages_.clear();
}

bool CompiledCall::Build(Gpu& gpu, const ScullCall& call, Limits& limits) {
  const Plan plan(limits, call);
  planned_bytes_ = plan.scratch_bytes();
  workspace_bytes_ = 0;
  for (const Plan::Stage& stage : plan.stages()) {
    try {
      stages_.push_back(std::visit([&](const auto& one) { return StageOf(gpu, one); }, stage));
    } catch (const NoAlgorithm& refusal) {
      NoteSlowerWay(refusal.what());
      GiveUp(stage, limits);
      return false;
    }
    workspace_bytes_ = std::max(workspace_bytes_, stages_.back()->workspace_bytes());
  }
  return true;
}

int64_t CompiledCall::scratch_bytes() const {
  return planned_bytes_ + (workspace_bytes_ > 0 ? kWorkspaceAlignment + workspace_bytes_ : 0);
}

void CompiledCall::Launch(Gpu& gpu, const ScullOperands& operands) const {
  const auto after_planned = static_cast<int64_t>(AddressOf(operands.scratch)) + planned_bytes_;
  const CUdeviceptr workspace =
      workspace_bytes_ > 0 ? RoundUp(after_planned, kWorkspaceAlignment) : 0;
  for (const std::unique_ptr<Stage>& stage : stages_) stage->Launch(gpu, operands, workspace);
}

}  // namespace scull::gpu::cuda
