#include "scull/executor/plan/device.h"

#include <sys/mman.h>

#include "scull/executor/cpu/kernels/support/targets.h"

namespace scull {

bool Device::MultipliesBFloat16() const { return cpu::MultipliesPairsFast(); }

bool Device::Supports(const KernelCall& call) const {
  const KernelDef& kernel = *call.kernel;
  return kernel.cpu.entry != nullptr && (kernel.supports == nullptr || kernel.supports(call.spec));
}

std::optional<PackSpec> Device::Packing(const KernelCall& call) const {
  return call.kernel->packing == nullptr ? std::nullopt : call.kernel->packing(call.spec);
}

absl::StatusOr<BoundKernel> Device::Bind(const KernelCall& call, int workers) const {
  const KernelDef& kernel = *call.kernel;
  if (kernel.cpu.entry == nullptr)
    return absl::UnimplementedError(Text("the CPU has no kernel '", kernel.name, "'"));
  BoundKernel bound{&kernel, kernel.prepare == nullptr ? call.spec : kernel.prepare(call.spec)};
  if (kernel.scratch != nullptr) bound.scratch_bytes = kernel.scratch(bound.params, workers);
  return bound;
}

absl::StatusOr<std::shared_ptr<std::byte>> Device::Allocate(size_t bytes) const {
  // Huge pages spare large arenas most of their page faults and TLB misses.
  constexpr size_t kHugePage = size_t{2} << 20;
  const size_t slack = bytes >= kHugePage ? kHugePage : 0;
  SCULL_ASSIGN_OR_RETURN(Tensor memory,
                         Tensor::Allocate(DType::kUInt8, {static_cast<int64_t>(bytes + slack)}));
  const auto owner = std::make_shared<Tensor>(std::move(memory));
  std::byte* start = owner->mutable_bytes();
  if (slack > 0) {
    start += slack - reinterpret_cast<uintptr_t>(start) % kHugePage;
#ifdef MADV_HUGEPAGE
    madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);  // Only a hint.
#endif
  }
  return std::shared_ptr<std::byte>(owner, start);
}

absl::Status Device::Launch(const BoundKernel& bound, const void* const* inputs,
                            void* const* outputs, const cpu::Workspace& work) const {
  bound.kernel->cpu.entry(bound.params.bytes().data(), inputs, outputs, work);
  return {};
}

}  // namespace scull
