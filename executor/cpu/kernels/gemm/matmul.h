// Batched matrix products.
#pragma once

#include <cstddef>
#include <optional>

#include "scull/executor/cpu/kernels/channels/normalization.h"

namespace scull::cpu {

// Whether Matmul can do the spec's fusion. It always can if there is none.
bool MatmulSupports(const MatmulSpec& spec);

// How b should be packed if it will be used many times; empty if that would gain nothing.
std::optional<PackSpec> MatmulPacking(const MatmulSpec& spec);

// The operands are a and b, whose pointers stand for any element type.
size_t MatmulScratchBytes(const MatmulSpec& spec, int workers);
void Matmul(const MatmulSpec& spec, const FusedOperands& operands, const Workspace& work);

namespace dense {

// Which operand the fusion's normalization is for: along a's depth, or along b's columns.
enum class Normalized : uint8_t { kA, kB };

void FloatMatmul(const MatmulSpec& spec, const FusedOperands& operands, Normalized normalized,
                 const Workspace& work);

}  // namespace dense
}  // namespace scull::cpu
