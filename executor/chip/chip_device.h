// The CPU with a chip beside it.
#pragma once

#include <memory>

#include "scull/executor/chip/chip.h"

namespace scull {

// The first primitive of a whole op that the chip declines, with its reason; empty if there is
// none.
std::optional<std::string> WhyNotLowered(const Chip& chip, Kernel kernel);

// Steers lowering and fusion towards calls that the chip takes. An op that the chip declines is
// lowered if it takes the primitives that result; otherwise the CPU's own kernel is better.
std::shared_ptr<const Device> CpuWithChip(std::shared_ptr<const Chip> chip);

}  // namespace scull
