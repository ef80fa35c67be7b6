// Internal. Values that follow from state alone, such as packed weights, kept from run to run.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "scull/framework/tensor.h"

namespace scull {

// The value for one version of its state. Thread-safe.
class DerivedValue {
 public:
  std::optional<Tensor> Find(uint64_t version) const {
    const std::lock_guard lock(mutex_);
    return version_ == version ? std::optional(value_) : std::nullopt;
  }

  // Returns the value to use: that of another run, if it came first.
  Tensor Keep(uint64_t version, const Tensor& value) {
    const std::lock_guard lock(mutex_);
    if (std::exchange(version_, version) != version) value_ = value;
    return value_;
  }

 private:
  mutable std::mutex mutex_;
  std::optional<uint64_t> version_;
  Tensor value_;
};

// Lets plans for different shapes share a value, which lives as long as any of them. Thread-safe.
class DerivedValues {
 public:
  std::shared_ptr<DerivedValue> For(uint64_t key) {
    const std::lock_guard lock(mutex_);
    if (values_.size() >= sweep_at_) {
      std::erase_if(values_, [](const auto& entry) { return entry.second.expired(); });
      sweep_at_ = 2 * values_.size() + 64;
    }
    std::shared_ptr<DerivedValue> value = values_[key].lock();
    if (value == nullptr) values_[key] = value = std::make_shared<DerivedValue>();
    return value;
  }

 private:
  std::mutex mutex_;
  std::map<uint64_t, std::weak_ptr<DerivedValue>> values_;
  size_t sweep_at_ = 0;
};

}  // namespace scull
