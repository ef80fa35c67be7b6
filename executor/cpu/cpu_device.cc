#include "scull/executor/cpu/cpu_device.h"

#include <sys/mman.h>

#include <cstring>

#include "scull/executor/cpu/kernel_table.h"
#include "scull/framework/tensor.h"

namespace scull {
namespace {

template <typename Params>
Params ParamsOf(const KernelSpec& spec) {
  if constexpr (std::is_same_v<Params, cpu::MapParams>) {
    return cpu::PrepareMap(std::get<MapSpec>(spec));
  } else {
    return std::get<Params>(spec);
  }
}

template <typename Params, typename... Operands>
BoundKernel BindParams(void (*)(const Params&, Operands...), const KernelCall& call, int workers,
                       size_t (*scratch)(const Params&, int) = nullptr) {
  static_assert(std::is_trivially_copyable_v<Params> &&
                alignof(Params) <= alignof(std::max_align_t));
  const auto params = ParamsOf<Params>(call.spec);
  BoundKernel bound{call.kernel, std::vector<std::byte>(sizeof(Params)),
                    scratch == nullptr ? 0 : scratch(params, workers)};
  std::memcpy(bound.params.data(), &params, sizeof(Params));
  return bound;
}

absl::Status NoSuchKernel(Kernel kernel) {
  return absl::UnimplementedError(Text("the CPU has no kernel '", KernelName(kernel), "'"));
}

class Cpu final : public Device {
 public:
  bool Supports(const KernelCall& call) const override {
    if (const auto* conv = std::get_if<ConvSpec>(&call.spec)) {
      return call.kernel == Kernel::kConv            ? cpu::ConvSupports(*conv)
             : call.kernel == Kernel::kConvInputGrad ? cpu::ConvInputGradSupports(*conv)
                                                     : cpu::ConvFilterGradSupports(*conv);
    }
    if (const auto* matmul = std::get_if<MatmulSpec>(&call.spec))
      return cpu::MatmulSupports(*matmul);
    if (const auto* conv = std::get_if<Int8ConvSpec>(&call.spec))
      return cpu::Int8ConvSupports(*conv);
    return VisitKernel(call.kernel, []<auto...>() { return true; });
  }

  std::optional<PackSpec> Packing(const KernelCall& call) const override {
    if (call.kernel == Kernel::kConv) return cpu::ConvPacking(std::get<ConvSpec>(call.spec));
    return call.kernel == Kernel::kMatmul ? cpu::MatmulPacking(std::get<MatmulSpec>(call.spec))
                                          : std::nullopt;
  }

  absl::StatusOr<BoundKernel> Bind(const KernelCall& call, int workers) const override {
    BoundKernel bound;
    const auto bind = [&]<auto kFunction, auto... kScratch>() {
      bound = BindParams(kFunction, call, workers, kScratch...);
      return true;
    };
    if (!VisitKernel(call.kernel, bind)) return NoSuchKernel(call.kernel);
    return bound;
  }

  absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) const override {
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

  absl::Status Launch(const BoundKernel& kernel, const void* const* inputs, void* const* outputs,
                      const cpu::Workspace& work) const override {
    const auto launch = [&]<auto kFunction, auto...>() {
      CallKernel(kFunction, kernel.params.data(), inputs, outputs, work);
      return true;
    };
    return VisitKernel(kernel.kernel, launch) ? absl::OkStatus() : NoSuchKernel(kernel.kernel);
  }
};

}  // namespace

std::shared_ptr<const Device> CpuDevice() { return std::make_shared<Cpu>(); }

}  // namespace scull
