// A Device is what the executor needs from the hardware that runs its kernels. This class itself is
// the host's processor, which runs each kernel as its KernelDef says. chip/chip_device.h derives
// the one that has a plug-in's chip beside it, and tests derive others to watch or to fail a
// launch.
#pragma once

#include "scull/executor/chip/chip.h"

namespace scull {

// Every method is thread-safe.
class Device {
 public:
  virtual ~Device() = default;

  // The chip that takes what steps it can, or null. Bind, Allocate and Launch are for the steps
  // that stay on the CPU.
  virtual const Chip* chip() const { return nullptr; }

  // Whether its kernels can read and write bfloat16, and whether they multiply that faster than
  // float32.
  virtual bool StoresBFloat16() const { return true; }
  virtual bool MultipliesBFloat16() const;

  // Whether to run a whole op, or a fusion, as this one call. If not, the op is decomposed, or the
  // steps stay apart.
  virtual bool Supports(const KernelCall& call) const;

  // Whether a loop or a branch may be a step that runs its own plan. If not, every loop is unrolled
  // and every branch computes both of its sides.
  virtual bool RunsBodies() const { return true; }

  // How the call would like weights that it will use many times; empty if as they are.
  virtual std::optional<PackSpec> Packing(const KernelCall& call) const;

  // Readies the call, once for each plan. `workers` is the most threads that will share one launch.
  virtual absl::StatusOr<BoundKernel> Bind(const KernelCall& call, int workers) const;

  // Memory for a run's temporary values, aligned to 64 bytes.
  virtual absl::StatusOr<std::shared_ptr<std::byte>> Allocate(size_t bytes) const;

  // Returns when the outputs are written. An optional operand that is left out is null.
  virtual absl::Status Launch(const BoundKernel& bound, const void* const* inputs,
                              void* const* outputs, const cpu::Workspace& work) const;
};

// Opens the device with this name. devices.h says what a name may be.
absl::StatusOr<std::shared_ptr<const Device>> OpenDevice(const std::string& name);

}  // namespace scull
