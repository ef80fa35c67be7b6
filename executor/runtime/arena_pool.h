// An ArenaPool keeps blocks of working memory between runs. Each run leases a block and returns it,
// so a training loop allocates once.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "scull/framework/status.h"

namespace scull {

// Thread-safe. Holds no more blocks than have been leased at once.
class ArenaPool {
 public:
  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes = 0;
  };

  // Gives a block of at least `bytes`. `device`, which allocates it if need be, is a Device or a
  // Chip, and the same in every call.
  absl::StatusOr<Block> Lease(size_t bytes, const auto& device) {
    Block block;
    if (const std::lock_guard lock(mutex_); !idle_.empty()) {
      block = std::move(idle_.back());
      idle_.pop_back();
    }
    if (block.memory != nullptr && block.bytes >= bytes) return block;
    block = {nullptr, bytes};  // Frees the smaller block before the larger is made.
    SCULL_ASSIGN_OR_RETURN(block.memory, device.Allocate(bytes));
    return block;
  }

  void Return(Block block) {
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(block));
  }

 private:
  std::mutex mutex_;
  std::vector<Block> idle_;
};

}  // namespace scull
