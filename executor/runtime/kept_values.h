// Keeps values that follow from state alone from run to run, until that state changes. Examples are
// packed weights, and a chip's copy of a weight.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "scull/framework/status.h"

namespace scull {

// The value for one version of its state. Thread-safe.
template <typename Value>
class Kept {
 public:
  // Calls `make` if the value is out of date. Another run's value wins if it comes first.
  template <typename Maker>
  absl::StatusOr<Value> Get(uint64_t version, const Maker& make) {
    if (const std::lock_guard lock(mutex_); version_ == version) return value_;
    SCULL_ASSIGN_OR_RETURN(Value made, make());
    const std::lock_guard lock(mutex_);
    if (version_ != version) value_ = std::move(made);
    version_ = version;
    return value_;
  }

  void DropIfOutOfDate(uint64_t version) {
    const std::lock_guard lock(mutex_);
    if (version_ == version) return;
    version_.reset();
    value_ = Value();
  }

 private:
  std::mutex mutex_;
  std::optional<uint64_t> version_;
  Value value_;
};

// Lets plans for different shapes share a value, which lives as long as any of them. Thread-safe.
template <typename Value>
class KeptValues {
 public:
  std::shared_ptr<Kept<Value>> For(uint64_t key) {
    const std::lock_guard lock(mutex_);
    // Entries whose plans are gone are swept out each time the table has doubled.
    constexpr size_t kLeastGrowth = 64;
    if (values_.size() >= sweep_at_) {
      std::erase_if(values_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * values_.size() + kLeastGrowth;
    }
    std::shared_ptr<Kept<Value>> value = values_[key].lock();
    if (value == nullptr) values_[key] = value = std::make_shared<Kept<Value>>();
    return value;
  }

 private:
  std::mutex mutex_;
  std::map<uint64_t, std::weak_ptr<Kept<Value>>> values_;
  size_t sweep_at_ = 0;
};

}  // namespace scull
