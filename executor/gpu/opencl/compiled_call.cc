#include "scull/executor/gpu/opencl/compiled_call.h"

#include <stdexcept>

#include "scull/executor/gpu/opencl/blas.h"

namespace scull::gpu::opencl {
namespace {

void SetArgument(cl_kernel kernel, size_t index, size_t bytes, const void* value) {
  Check(clSetKernelArg(kernel, static_cast<cl_uint>(index), bytes, value), "clSetKernelArg");
}

}  // namespace

CompiledCall::CompiledCall(Queue& queue, const ScullCall& call) {
  for (Limits limits = queue.hardware().limits(); limits.group > 0; limits.group /= 2) {
    if (Build(queue, Plan(limits, call))) return;
  }
  throw std::runtime_error("the driver allows the kernel no work-group at all");
}

bool CompiledCall::Build(Queue& queue, const Plan& plan) {
  const size_t group = plan.limits().group;
  stages_.clear();
  scratch_bytes_ = plan.scratch_bytes();
  for (const Plan::Stage& stage : plan.stages()) {
    if (const Gemm* gemm = std::get_if<Gemm>(&stage)) {
      for (const Gemm& piece : Fit(*gemm, queue)) stages_.emplace_back(piece);
      continue;
    }
    const Kernel& planned = std::get<Kernel>(stage);
    OwnedKernel kernel = queue.hardware().KernelOf(planned.name(), planned.Source());
    if (Ask<size_t>(clGetKernelWorkGroupInfo, kernel.get(), queue.hardware().device(),
                    CL_KERNEL_WORK_GROUP_SIZE) < group) {
      return false;
    }
    size_t index = 2 * planned.operands().size();
    for (const auto& [bytes, bits] : planned.numbers())
      SetArgument(kernel.get(), index++, bytes, &bits);
    const size_t items = RoundUp(planned.items(), plan.limits().group);
    stages_.emplace_back(Built{std::move(kernel), planned.operands(), items, group});
  }
  return true;
}

void CompiledCall::Enqueue(const Built& built, const ScullOperands& operands, Queue& queue) {
  for (size_t index = 0; const Operand& operand : built.operands) {
    const ScullPlace place = operand.In(operands);
    cl_mem buffer = BufferOf(place);
    const cl_ulong offset = buffer == nullptr ? 0 : place.offset;
    SetArgument(built.kernel.get(), index++, sizeof(cl_mem), static_cast<void*>(&buffer));
    SetArgument(built.kernel.get(), index++, sizeof(offset), &offset);
  }
  cl_event event = nullptr;
  Check(clEnqueueNDRangeKernel(queue.handle(), built.kernel.get(), 1, nullptr, &built.items,
                               &built.group, 0, nullptr, &event),
        "clEnqueueNDRangeKernel");
  queue.Watch(event);
}

void CompiledCall::Launch(Queue& queue, const ScullOperands& operands) const {
  for (const auto& stage : stages_) {
    if (const Gemm* gemm = std::get_if<Gemm>(&stage)) {
      opencl::Enqueue(*gemm, operands, queue);
    } else {
      Enqueue(std::get<Built>(stage), operands, queue);
    }
  }
  // Otherwise a driver may hold the work back until the host waits for it.
  Check(clFlush(queue.handle()), "clFlush");
}

}  // namespace scull::gpu::opencl
