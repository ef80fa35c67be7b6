// Gives the host's own processor as a Device, which runs each kernel as its KernelDef says.
#pragma once

#include <memory>

#include "scull/executor/plan/device.h"

namespace scull {

std::shared_ptr<const Device> CpuDevice();

}  // namespace scull
