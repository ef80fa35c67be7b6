// Gives the CPU with a chip beside it as a Device. PlaceSteps later chooses each step's side; this
// Device makes the earlier passes write steps that the chip can take.
#pragma once

#include <memory>

#include "scull/executor/plan/device.h"

namespace scull {

// The call in plain float32, without the work that it has taken over from the steps around it.
KernelCall Unfused(KernelCall call);

// Names the first of the kernel's `lowers_to` that the chip declines, with the chip's reason. Empty
// if it takes them all.
std::optional<std::string> WhyNotLowered(const Chip& chip, const KernelDef& kernel);

// Steers lowering and fusion towards calls that the chip takes. An op that the chip declines is
// lowered if it takes the primitives that result; otherwise the CPU's own kernel is better.
std::shared_ptr<const Device> CpuWithChip(std::shared_ptr<const Chip> chip);

}  // namespace scull
