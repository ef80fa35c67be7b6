// These kernels compute a 2D convolution and its two gradients. Each picks one of the algorithms in
// conv_algorithms.h from the shape alone, so the same shape always gives the same bits.
#pragma once

#include <cstddef>
#include <optional>

#include "scull/executor/cpu/kernels/channels/fused_operands.h"
#include "scull/executor/cpu/kernels/conv/conv_spec.h"

namespace scull::cpu {

// Each Supports says whether the kernel can do the spec's fusion and precision. It always can if
// they are plain.

// The operands are x and the filter.
bool ConvSupports(const ConvSpec& spec);
size_t ConvScratchBytes(const ConvSpec& spec, int workers);
void Conv(const ConvSpec& spec, const FusedOperands& operands, const Workspace& work);
SCULL_KERNEL_ENTRY(Conv)

// How the filter should be packed if it will be used many times; empty if that would gain nothing.
std::optional<PackSpec> ConvPacking(const ConvSpec& spec);
void Pack(const PackSpec& spec, Reals weights, float* packed, const Workspace& work);
SCULL_KERNEL_ENTRY(Pack)

// The operands are dy and the filter.
bool ConvInputGradSupports(const ConvSpec& spec);
size_t ConvInputGradScratchBytes(const ConvSpec& spec, int workers);
void ConvInputGrad(const ConvSpec& spec, const FusedOperands& operands, const Workspace& work);
SCULL_KERNEL_ENTRY(ConvInputGrad)

// The operands are x and dy.
bool ConvFilterGradSupports(const ConvSpec& spec);
size_t ConvFilterGradScratchBytes(const ConvSpec& spec, int workers);
void ConvFilterGrad(const ConvSpec& spec, const FusedOperands& operands, const Workspace& work);
SCULL_KERNEL_ENTRY(ConvFilterGrad)

}  // namespace scull::cpu
