// One open device of a plug-in.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "scull/executor/kernel_defs/kernel_def.h"

namespace scull {

// Keeps its chip open.
using ChipMemory = std::shared_ptr<ScullMemory>;

// Thread-safe. Each error names the device.
class Chip : public std::enable_shared_from_this<Chip> {
 public:
  // `table` must outlive the chip.
  static absl::StatusOr<std::shared_ptr<const Chip>> Open(const ScullChip& table, int index,
                                                          const std::string& name);
  // At least 1.
  static absl::StatusOr<int> Count(const ScullChip& table, const std::string& name);
  static absl::StatusOr<ScullDeviceInfo> Describe(const ScullChip& table, int index,
                                                  const std::string& name);
  Chip(const Chip&) = delete;
  Chip& operator=(const Chip&) = delete;
  ~Chip();

  const std::string& name() const { return name_; }
  // A multiple of 64.
  size_t largest_allocation() const { return largest_allocation_; }

  // Empty if it can run the call.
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

  // Needs the mutex.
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
