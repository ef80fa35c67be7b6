#include "scull/executor/cpu/cpu_device.h"

#include <sys/mman.h>

#include <cstring>

#include "scull/executor/cpu/kernels/attention.h"
#include "scull/executor/cpu/kernels/conv.h"
#include "scull/executor/cpu/kernels/indexed.h"
#include "scull/executor/cpu/kernels/map.h"
#include "scull/executor/cpu/kernels/matmul.h"
#include "scull/executor/cpu/kernels/normalization.h"
#include "scull/executor/cpu/kernels/pool.h"
#include "scull/executor/cpu/kernels/reduce.h"
#include "scull/executor/cpu/kernels/row_kernels.h"
#include "scull/executor/cpu/kernels/rows.h"
#include "scull/executor/cpu/kernels/sequence.h"
#include "scull/executor/cpu/kernels/unfold.h"
#include "scull/framework/tensor.h"

namespace scull {
namespace {

// Hands a kernel its operands in order, each as the pointer type that it asks for.
template <typename Params, typename... Operands>
void Call(void (*kernel)(const Params&, Operands...), const BoundKernel& bound,
          const void* const* inputs, void* const* outputs, const cpu::Workspace& work) {
  const auto next = [&]<typename T>() -> T {
    if constexpr (std::is_same_v<T, const cpu::Workspace&>) {
      return work;
    } else if constexpr (std::is_same_v<T, const void* const*>) {
      return inputs;
    } else if constexpr (std::is_same_v<T, void* const*>) {
      return outputs;
    } else if constexpr (std::is_const_v<std::remove_pointer_t<T>>) {
      return static_cast<T>(*inputs++);
    } else {
      return static_cast<T>(*outputs++);
    }
  };
  // Braces fix the order of evaluation.
  const std::tuple<const Params&, Operands...> arguments {
    *reinterpret_cast<const Params*>(bound.params.data()),
    next.template operator()<Operands>()...
  };
  std::apply(kernel, arguments);
}

template <typename Spec>
void Call(void (*kernel)(const Spec&, const cpu::FusedOperands&, const cpu::Workspace&),
          const BoundKernel& bound, const void* const* inputs, void* const* outputs,
          const cpu::Workspace& work) {
  const auto& spec = *reinterpret_cast<const Spec*>(bound.params.data());
  const auto in = [&](int i) { return static_cast<const float*>(inputs[i]); };
  const auto out = [&](int i) { return static_cast<float*>(outputs[i]); };
  kernel(spec,
         {in(0),
          in(1),
          out(0),
          in(2),
          in(3),
          {in(4), in(5), in(6), spec.fusion.input_relu},
          out(1),
          out(2)},
         work);
}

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

// Calls `visit` with a kernel's function and, if it has one, its scratch function.
template <typename Visitor>
bool VisitKernel(Kernel kernel, const Visitor& visit) {
  using enum Kernel;
  switch (kernel) {
    case kMap:
      return visit(cpu::Map, cpu::MapScratchBytes);
    case kReduce:
      return visit(cpu::Reduce, cpu::ReduceScratchBytes);
    case kCumSum:
      return visit(cpu::CumSum);
    case kArgSort:
      return visit(cpu::ArgSort, cpu::ArgSortScratchBytes);
    case kMatmul:
      return visit(cpu::Matmul, cpu::MatmulScratchBytes);
    case kGather:
      return visit(cpu::Gather);
    case kScatter:
      return visit(cpu::Scatter);
    case kUnfold:
      return visit(cpu::Unfold);
    case kFold:
      return visit(cpu::Fold);
    case kPutRows:
      return visit(cpu::PutRows);
    case kConcat:
      return visit(cpu::Concat);
    case kConv:
      return visit(cpu::Conv, cpu::ConvScratchBytes);
    case kConvInputGrad:
      return visit(cpu::ConvInputGrad, cpu::ConvInputGradScratchBytes);
    case kConvFilterGrad:
      return visit(cpu::ConvFilterGrad, cpu::ConvFilterGradScratchBytes);
    case kMaxPool:
      return visit(cpu::MaxPool);
    case kMaxPoolGrad:
      return visit(cpu::MaxPoolGrad);
    case kAvgPool:
      return visit(cpu::AvgPool);
    case kAvgPoolGrad:
      return visit(cpu::AvgPoolGrad);
    case kPack:
      return visit(cpu::Pack);
    case kMoments:
      return visit(cpu::Moments, cpu::MomentsScratchBytes);
    case kNormalize:
      return visit(cpu::Normalize);
    case kNormalizeGrad:
      return visit(cpu::NormalizeGrad, cpu::NormalizeGradScratchBytes);
    case kLayerNorm:
      return visit(cpu::LayerNorm);
    case kLayerNormGrad:
      return visit(cpu::LayerNormGrad, cpu::LayerNormGradScratchBytes);
    case kSoftmax:
      return visit(cpu::Softmax);
    case kCrossEntropy:
      return visit(cpu::CrossEntropy);
    case kCrossEntropyGrad:
      return visit(cpu::CrossEntropyGrad);
    case kGelu:
      return visit(cpu::Gelu);
    case kAttention:
      return visit(cpu::Attention, cpu::AttentionScratchBytes);
    case kAttentionGrad:
      return visit(cpu::AttentionGrad, cpu::AttentionGradScratchBytes);
    case kUpload:
    case kDownload:
    case kCheck:
    case kSend:
    case kReceive:
    case kAgree:
      break;
  }
  return false;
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
    return VisitKernel(call.kernel, [](auto...) { return true; });
  }

  std::optional<PackSpec> Packing(const KernelCall& call) const override {
    if (call.kernel == Kernel::kConv) return cpu::ConvPacking(std::get<ConvSpec>(call.spec));
    return call.kernel == Kernel::kMatmul ? cpu::MatmulPacking(std::get<MatmulSpec>(call.spec))
                                          : std::nullopt;
  }

  absl::StatusOr<BoundKernel> Bind(const KernelCall& call, int workers) const override {
    BoundKernel bound;
    const auto bind = [&](auto function, auto... scratch) {
      bound = BindParams(function, call, workers, scratch...);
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
    const auto launch = [&](auto function, auto...) {
      Call(function, kernel, inputs, outputs, work);
      return true;
    };
    return VisitKernel(kernel.kernel, launch) ? absl::OkStatus() : NoSuchKernel(kernel.kernel);
  }
};

}  // namespace

std::shared_ptr<const Device> CpuDevice() { return std::make_shared<Cpu>(); }

}  // namespace scull
