// A Scope holds the state that programs keep between runs: parameters, optimizer slots, statistics
// and counters. A startup program fills it, and each run of the main program updates it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "scull/framework/tensor.h"

namespace scull {

class ResidentValue;

// Named tensors, read and written in their logical layout. State that a chip writes stays in the
// chip's memory, and is copied when it is read.
//
// Any number of threads may read a scope, or run programs that write no state, at once. A write
// needs the scope to itself. A copy is independent of the original.
class Scope {
 public:
  Scope() = default;
  explicit Scope(const TensorMap& values) { Restore(values); }

  bool Contains(const std::string& name) const { return entries_.contains(name); }
  // Later runs do not change the returned tensors.
  absl::StatusOr<Tensor> Get(const std::string& name) const;
  absl::StatusOr<TensorMap> GetAll() const;

  // Borrowed memory is copied.
  void Set(const std::string& name, const Tensor& value);
  // Replaces the whole contents, which makes an invalid scope valid again.
  void Restore(const TensorMap& values);

  // Grows at each write of that state; 0 if there is no such state.
  uint64_t Version(const std::string& name) const;

  // An error if a run failed after it had begun to write state. Reads and runs then fail with it.
  const absl::Status& status() const { return status_; }

 private:
  friend class StateBinding;
  friend class StepCounts;
  // Unique in the process.
  static uint64_t NextVersion();

  struct Entry {
    absl::StatusOr<Tensor> Read() const;

    Tensor value;
    uint64_t version = 0;
    std::shared_ptr<ResidentValue> resident;  // If set, it stands in for `value`.
  };

  // How a program uses the state in which one of its optimizers counts steps.
  struct CountUse {
    std::string count;
    uint64_t parameters = 0;  // A hash of the names of those that the optimizer trains.
    bool matters = false;     // Whether its updates depend on the count.
  };

  std::map<std::string, Entry> entries_;
  std::map<uint64_t, std::vector<CountUse>> count_uses_;  // By the program's fingerprint.
  std::map<std::string, CountUse> last_count_uses_;       // By the count's name.

  absl::Status status_;
};

}  // namespace scull
