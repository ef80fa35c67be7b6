// The executor's kernel calls as scull_chip.h spells them.
#pragma once

#include "scull/executor/chip/scull_chip.h"
#include "scull/executor/plan/device.h"

namespace scull {

// An error says why no chip can be asked to run it.
absl::StatusOr<ScullCall> ToScullCall(const KernelCall& call);

// The call without the work that it has taken over from the steps around it.
KernelCall Unfused(KernelCall call);

}  // namespace scull
