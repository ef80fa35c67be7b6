// A Chip is one open device of a plug-in. It wraps the C table of scull_chip.h: it makes the calls
// one at a time, turns their errors into statuses, and frees memory and kernels when their last
// user lets go.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "scull/executor/kernel_defs/kernel_def.h"

namespace scull {

// A block of a chip's memory. The chip stays open as long as any of its blocks lives.
using ChipMemory = std::shared_ptr<ScullMemory>;

// One launch of a kernel that a chip has compiled.
struct ChipLaunch {
  std::shared_ptr<ScullKernel> kernel;
  ScullOperands operands;
};

// Launches that a chip can queue as one. It keeps their kernels alive, but not their memory.
using ChipRecording = std::shared_ptr<ScullRecording>;

// Thread-safe. Each error names the device.
class Chip : public std::enable_shared_from_this<Chip> {
 public:
  // `table` must outlive the chip, and `index` must be below its Count.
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
  // `feature` is one of the bits of ScullDeviceInfo::features.
  bool Has(uint64_t feature) const { return (features_ & feature) != 0; }

  // The reason why it cannot run the call; empty if it can.
  std::optional<std::string> WhyNot(const KernelCall& call) const;
  // `aligned_inputs` is as in ScullCall.
  absl::StatusOr<BoundKernel> Compile(const KernelCall& call, uint32_t aligned_inputs) const;

  absl::StatusOr<ChipMemory> Allocate(size_t bytes) const;
  absl::StatusOr<ChipMemory> Upload(const Tensor& value) const;
  absl::Status Write(ScullPlace to, const void* from, size_t bytes,
                     const cpu::Parallel& parallel = {}) const;
  absl::Status Read(void* to, ScullPlace from, size_t bytes) const;
  absl::Status Launch(const ChipLaunch& launch) const;

  bool can_record() const { return table_.record != nullptr; }
  // Null if the chip fails to record them, which does no harm.
  ChipRecording Record(const std::vector<ChipLaunch>& launches) const;
  absl::Status Replay(const ChipRecording& recording) const;
  // The number of blocks that have been released. While it stays the same, a pointer to a
  // ScullMemory keeps its meaning.
  int64_t releases() const;

  // Runs share the queue, so one's failure may come to light in another's call. A run therefore
  // takes the count as it starts, and Finish fails if there has been a failure since.
  int64_t failures() const;
  absl::Status Finish(int64_t earlier_failures) const;

 private:
  Chip(const ScullChip& table, ScullDevice* device, std::string name, size_t largest_allocation,
       uint64_t features)
      : table_(table),
        device_(device),
        name_(std::move(name)),
        largest_allocation_(largest_allocation),
        features_(features) {}

  // Turns the outcome of a call on the queue into a status, and counts a failure. The caller holds
  // the mutex.
  absl::Status Queued(ScullError error, const char* action) const;

  const ScullChip& table_;
  ScullDevice* const device_;
  const std::string name_;
  const size_t largest_allocation_;
  const uint64_t features_;
  mutable std::mutex mutex_;
  mutable int64_t failures_ = 0, releases_ = 0;
  mutable absl::Status last_failure_;
};

}  // namespace scull
