// From a kernel's id to its function, for the CPU device and for bundles.
#pragma once

#include <tuple>
#include <type_traits>

#include "scull/executor/cpu/kernels/attention/attention.h"
#include "scull/executor/cpu/kernels/channels/normalization.h"
#include "scull/executor/cpu/kernels/conv/conv.h"
#include "scull/executor/cpu/kernels/gemm/matmul.h"
#include "scull/executor/cpu/kernels/indexing/indexed.h"
#include "scull/executor/cpu/kernels/indexing/rows.h"
#include "scull/executor/cpu/kernels/int8/int8.h"
#include "scull/executor/cpu/kernels/map/map.h"
#include "scull/executor/cpu/kernels/rows/reduce.h"
#include "scull/executor/cpu/kernels/rows/row_kernels.h"
#include "scull/executor/cpu/kernels/rows/sequence.h"
#include "scull/executor/cpu/kernels/windows/pool.h"
#include "scull/executor/cpu/kernels/windows/unfold.h"
#include "scull/executor/plan/kernel_id.h"

namespace scull {

// Hands a kernel its operands in order, each as the pointer type that it asks for.
template <typename Params, typename... Operands>
void CallKernel(void (*kernel)(const Params&, Operands...), const void* params,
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
    *static_cast<const Params*>(params),
    next.template operator()<Operands>()...
  };
  std::apply(kernel, arguments);
}

template <typename Spec>
void CallKernel(void (*kernel)(const Spec&, const cpu::FusedOperands&, const cpu::Workspace&),
                const void* params, const void* const* inputs, void* const* outputs,
                const cpu::Workspace& work) {
  const auto& spec = *static_cast<const Spec*>(params);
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

template <auto... kFunctions>
constexpr bool Visit(const auto& visit) {
  return visit.template operator()<kFunctions...>();
}

// Calls `visit` with a kernel's function and, if it has one, its scratch function, as template
// arguments. False for a step that the executor runs itself.
template <typename Visitor>
constexpr bool VisitKernel(Kernel kernel, const Visitor& visit) {
  using enum Kernel;
  switch (kernel) {
    case kMap:
      return Visit<cpu::Map, cpu::MapScratchBytes>(visit);
    case kReduce:
      return Visit<cpu::Reduce, cpu::ReduceScratchBytes>(visit);
    case kCumSum:
      return Visit<cpu::CumSum>(visit);
    case kArgSort:
      return Visit<cpu::ArgSort, cpu::ArgSortScratchBytes>(visit);
    case kMatmul:
      return Visit<cpu::Matmul, cpu::MatmulScratchBytes>(visit);
    case kGather:
      return Visit<cpu::Gather>(visit);
    case kScatter:
      return Visit<cpu::Scatter>(visit);
    case kUnfold:
      return Visit<cpu::Unfold>(visit);
    case kFold:
      return Visit<cpu::Fold>(visit);
    case kPutRows:
      return Visit<cpu::PutRows>(visit);
    case kConcat:
      return Visit<cpu::Concat>(visit);
    case kConv:
      return Visit<cpu::Conv, cpu::ConvScratchBytes>(visit);
    case kConvInputGrad:
      return Visit<cpu::ConvInputGrad, cpu::ConvInputGradScratchBytes>(visit);
    case kConvFilterGrad:
      return Visit<cpu::ConvFilterGrad, cpu::ConvFilterGradScratchBytes>(visit);
    case kMaxPool:
      return Visit<cpu::MaxPool>(visit);
    case kMaxPoolGrad:
      return Visit<cpu::MaxPoolGrad>(visit);
    case kAvgPool:
      return Visit<cpu::AvgPool>(visit);
    case kAvgPoolGrad:
      return Visit<cpu::AvgPoolGrad>(visit);
    case kPack:
      return Visit<cpu::Pack>(visit);
    case kMoments:
      return Visit<cpu::Moments, cpu::MomentsScratchBytes>(visit);
    case kNormalize:
      return Visit<cpu::Normalize>(visit);
    case kNormalizeGrad:
      return Visit<cpu::NormalizeGrad, cpu::NormalizeGradScratchBytes>(visit);
    case kLayerNorm:
      return Visit<cpu::LayerNorm>(visit);
    case kLayerNormGrad:
      return Visit<cpu::LayerNormGrad, cpu::LayerNormGradScratchBytes>(visit);
    case kSoftmax:
      return Visit<cpu::Softmax>(visit);
    case kCrossEntropy:
      return Visit<cpu::CrossEntropy>(visit);
    case kCrossEntropyGrad:
      return Visit<cpu::CrossEntropyGrad>(visit);
    case kGelu:
      return Visit<cpu::Gelu>(visit);
    case kAttention:
      return Visit<cpu::Attention, cpu::AttentionScratchBytes>(visit);
    case kAttentionGrad:
      return Visit<cpu::AttentionGrad, cpu::AttentionGradScratchBytes>(visit);
    case kInt8Conv:
      return Visit<cpu::Int8Conv, cpu::Int8ConvScratchBytes>(visit);
    case kInt8Pack:
      return Visit<cpu::Int8Pack>(visit);
    case kInt8MaxPool:
      return Visit<cpu::Int8MaxPool>(visit);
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

}  // namespace scull
