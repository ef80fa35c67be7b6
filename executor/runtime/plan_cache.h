// The most recently used plans.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "scull/executor/plan/plan.h"

namespace scull {

// Thread-safe. A plan that is dropped lives on for the runs that hold it.
class PlanCache {
 public:
  // All that a plan depends on, beyond its executor's options.
  struct Key {
    Key(const Program& program, const TensorMap& feeds, const std::vector<std::string>& fetches);

    std::string bytes;
    OpRegistry registry;

    friend bool operator==(const Key&, const Key&) = default;
  };

  explicit PlanCache(size_t capacity) : capacity_(capacity) {}

  // Null on a miss.
  std::shared_ptr<const Plan> Find(const Key& key);
  void Add(Key key, std::shared_ptr<const Plan> plan);

 private:
  using Entry = std::pair<Key, std::shared_ptr<const Plan>>;

  const size_t capacity_;
  std::mutex mutex_;
  std::list<Entry> entries_;  // The most recent first.
};

}  // namespace scull
