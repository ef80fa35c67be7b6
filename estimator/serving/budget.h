// A Budget is an amount that requests share, such as bytes of memory or places in a queue.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

namespace scull::serving {

// Thread-safe.
class Budget {
 public:
  // A part of the budget, which is given back when it is destroyed. It may outlive the budget.
  class Share {
   public:
    Share() = default;
    Share(Share&& other) noexcept { *this = std::move(other); }
    Share& operator=(Share&& other) noexcept {
      std::swap(used_, other.used_);
      std::swap(size_, other.size_);
      return *this;
    }
    ~Share() {
      if (used_ != nullptr) *used_ -= size_;
    }

   private:
    friend class Budget;
    std::shared_ptr<std::atomic<int64_t>> used_;
    int64_t size_ = 0;
  };

  explicit Budget(int64_t most) : most_(most) {}

  // Adds `amount` to the share, and returns whether all shares together are still within the
  // budget. If not, the caller should refuse its request and drop the share.
  bool Take(int64_t amount, Share& share) const {
    if (share.used_ == nullptr) share.used_ = used_;
    share.size_ += amount;
    return (*used_ += amount) <= most_;
  }
  int64_t used() const { return *used_; }

 private:
  int64_t most_;
  std::shared_ptr<std::atomic<int64_t>> used_ = std::make_shared<std::atomic<int64_t>>(0);
};

}  // namespace scull::serving
