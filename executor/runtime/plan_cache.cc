#include "scull/executor/runtime/plan_cache.h"

#include <algorithm>

namespace scull {

PlanCache::Key::Key(const Program& program, const TensorMap& feeds,
                    const std::vector<std::string>& fetches)
    : registry(program.registry()) {
  // Every list and name comes after its length, so that different requests never look alike.
  const auto add_number = [this](uint64_t number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
  };
  const auto add_name = [&](const std::string& name) {
    add_number(name.size());
    bytes += name;
  };
  bytes.reserve(256);
  add_number(program.fingerprint());
  add_number(feeds.size());
  for (const auto& [name, feed] : feeds) {
    add_name(name);
    add_number(static_cast<uint64_t>(feed.dtype()));
    add_number(feed.rank());
    for (const int64_t dim : feed.dims()) add_number(dim);
  }
  for (const std::string& name : fetches) add_name(name);
}

std::shared_ptr<const Plan> PlanCache::Find(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(entries_, key, &Entry::first);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->second;
}

void PlanCache::Add(Key key, std::shared_ptr<const Plan> plan) {
  const std::lock_guard lock(mutex_);
  entries_.remove_if([&](const Entry& entry) { return entry.first == key; });
  entries_.emplace_front(std::move(key), std::move(plan));
  if (entries_.size() > capacity_) entries_.pop_back();
}

}  // namespace scull
