// A Chip is one open device of a plug-in. It wraps the C table of scull_chip.h: it makes the calls
// one at a time, turns their errors into statuses, and frees memory and kernels when their last
// user lets go.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "scull/executor/kernel_defs/kernel_def.h"

namespace scull {

// A block of a chip's memory. The chip stays open as long as any of its blocks lives.
using ChipMemory = std::shared_ptr<ScullMemory>;

// Thread-safe. Each error names the device.
class Chip : public std::enable_shared_from_this<Chip> {
 public:
  // `table` must outlive the chip.
  static absl::StatusOr<std::shared_ptr<const Chip>> Open(const ScullChip& table, int index,
                                                          const std::string& name);
  // The number of the plug-in's devices. It is an error if there is none.
  static absl::StatusOr<int> Count(const ScullChip& table, const std::string& name);
  static absl::StatusOr<ScullDeviceInfo> Describe(const ScullChip& table, int index,
                                                  const std::string& name);
  Chip(const Chip&) = delete;
  Chip& operator=(const Chip&) = delete;
  ~Chip();

  const std::string& name() const { return name_; }
  // The most bytes in one block of its memory, which is a multiple of 64.
  size_t largest_allocation() const { return largest_allocation_; }

  // The reason why it cannot run the call; empty if it can.
  std::optional<std::string> WhyNot(const KernelCall& call) const;
  absl::StatusOr<BoundKernel> Compile(const KernelCall& call) const;

  absl::StatusOr<ChipMemory> Allocate(size_t bytes) const;
  absl::StatusOr<ChipMemory> Upload(const Tensor& value) const;
  absl::Status Write(ScullPlace to, const void* from, size_t bytes) const;
  absl::Status Read(void* to, ScullPlace from, size_t bytes) const;
  absl::Status Launch(const BoundKernel& kernel, const ScullOperands& operands) const;

  // Runs share the queue, so one's failure may come to light in another's call. A run therefore
  // takes the count as it starts, and Finish fails if there has been a failure since.
  int64_t failures() const;
  absl::Status Finish(int64_t earlier_failures) const;

 private:
  Chip(const ScullChip& table, ScullDevice* device, std::string name, size_t largest_allocation)
      : table_(table),
        device_(device),
        name_(std::move(name)),
        largest_allocation_(largest_allocation) {}

  // Turns the outcome of a call on the queue into a status, and counts a failure. The caller holds
  // the mutex.
  absl::Status Queued(ScullError error, const char* action) const;

  const ScullChip& table_;
  ScullDevice* const device_;
  const std::string name_;
  const size_t largest_allocation_;
  mutable std::mutex mutex_;
  mutable int64_t failures_ = 0;
  mutable absl::Status last_failure_;
};

}  // namespace scull
