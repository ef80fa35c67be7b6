#include "scull/executor/runtime/plan_cache.h"

#include <algorithm>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace scull {
namespace {

// Bytes that identify the program, the feeds' types and shapes, and the fetches.
std::string RequestOf(const Program& program, const TensorMap& feeds,
                      const std::vector<std::string>& fetches) {
  std::string bytes;
  // Every list and name comes after its length, so that different requests never look alike.
  const auto add_number = [&](uint64_t number) {
    bytes.append(reinterpret_cast<const char*>(&number), sizeof(number));
  };
  const auto add_name = [&](const std::string& name) {
    add_number(name.size());
    bytes += name;
  };
  constexpr size_t kUsualBytes = 256;
  bytes.reserve(kUsualBytes);
  add_number(program.fingerprint());
  add_number(feeds.size());
  for (const auto& [name, feed] : feeds) {
    add_name(name);
    add_number(static_cast<uint64_t>(feed.dtype()));
    add_number(feed.rank());
    for (const int64_t dim : feed.dims()) add_number(dim);
  }
  for (const std::string& name : fetches) add_name(name);
  return bytes;
}

// Compiling a large program frees tens of megabytes in small pieces, which glibc would keep while
// the run's arena is added to them.
void ReleaseAfterCompiling([[maybe_unused]] const Plan& plan) {
#ifdef __GLIBC__
  constexpr size_t kLeastSteps = 1000;
  if (plan.steps.size() >= kLeastSteps) malloc_trim(0);
#endif
}

}  // namespace

// Takes a key out of `compiling_` however its compilation ends. After a failure, the next thread
// that waits for it tries again.
class PlanCache::Claim {
 public:
  Claim(PlanCache& cache, const Key& key) : cache_(cache), key_(key) {}
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() {
    const std::lock_guard lock(cache_.mutex_);
    std::erase(cache_.compiling_, key_);
    cache_.compilation_ended_.notify_all();
  }

 private:
  PlanCache& cache_;
  const Key& key_;
};

std::shared_ptr<const Plan> PlanCache::FindOrClaim(const Key& key) {
  std::unique_lock lock(mutex_);
  compilation_ended_.wait(lock, [&] { return std::ranges::count(compiling_, key) == 0; });
  for (auto [at, end] = by_request_.equal_range(key.first); at != end; ++at) {
    const auto entry = at->second;
    if (entry->first.second != key.second) continue;
    entries_.splice(entries_.begin(), entries_, entry);
    return entry->second;
  }
  compiling_.push_back(key);
  return nullptr;
}

void PlanCache::Add(const Key& key, std::shared_ptr<const Plan> plan) {
  std::list<Entry> dropped;  // Freed after the lock is released.
  const std::lock_guard lock(mutex_);
  entries_.emplace_front(key, std::move(plan));
  by_request_.emplace(entries_.front().first.first, entries_.begin());
  if (std::ssize(entries_) <= options_.plan_cache_size) return;
  const auto oldest = std::prev(entries_.end());
  std::erase_if(by_request_, [&](const auto& indexed) { return indexed.second == oldest; });
  dropped.splice(dropped.end(), entries_, oldest);
}

void PlanCache::Demote(const Plan& plan) {
  const std::lock_guard lock(mutex_);
  const auto found =
      std::ranges::find(entries_, &plan, [](const Entry& entry) { return entry.second.get(); });
  if (found != entries_.end()) entries_.splice(entries_.end(), entries_, found);
}

void PlanCache::AttachKeptValues(External& external) {
  const bool is_derived = external.kind == Buffer::Kind::kDerived;
  if (is_derived) external.kept = derived_.For(external.derivation.key);
  if (!external.on_chip) return;
  const uint64_t key =
      is_derived ? external.derivation.key : std::hash<std::string>()(external.name);
  // A constant has no name by which another plan could find its copy.
  external.kept_on_chip = external.kind == Buffer::Kind::kConstant
                              ? std::make_shared<Kept<ChipMemory>>()
                              : chip_copies_.For(key);
}

absl::StatusOr<std::shared_ptr<const Plan>> PlanCache::Get(const Program& program,
                                                           const TensorMap& feeds,
                                                           const std::vector<std::string>& fetches,
                                                           bool* is_new) {
  const Key key(RequestOf(program, feeds, fetches), program.registry());
  if (std::shared_ptr<const Plan> plan = FindOrClaim(key)) return plan;
  const Claim claim(*this, key);
  // No lock is held, so that a compilation does not hold up the runs of other plans.
  SCULL_ASSIGN_OR_RETURN(Plan compiled,
                         CompilePlan(program, feeds, fetches, device_, options_, options_.threads));
  ReleaseAfterCompiling(compiled);
  for (External& external : compiled.externals) AttachKeptValues(external);
  auto plan = std::make_shared<const Plan>(std::move(compiled));
  ++compilations_;
  Add(key, plan);
  if (is_new != nullptr) *is_new = true;
  return plan;
}

}  // namespace scull
