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

std::shared_ptr<const Plan> PlanCache::Find(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(entries_, key, &Entry::first);
  if (found == entries_.end()) return nullptr;
  entries_.splice(entries_.begin(), entries_, found);
  return found->second;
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

absl::StatusOr<std::shared_ptr<const Plan>> PlanCache::Get(
    const Program& program, const TensorMap& feeds, const std::vector<std::string>& fetches) {
  Key key(RequestOf(program, feeds, fetches), program.registry());
  if (std::shared_ptr<const Plan> plan = Find(key)) return plan;
  // No lock is held, so that a compilation does not hold up the runs of other plans.
  SCULL_ASSIGN_OR_RETURN(Plan compiled,
                         CompilePlan(program, feeds, fetches, device_, options_, options_.threads));
  ReleaseAfterCompiling(compiled);
  for (External& external : compiled.externals) AttachKeptValues(external);
  auto plan = std::make_shared<const Plan>(std::move(compiled));
  ++compilations_;
  const std::lock_guard lock(mutex_);
  entries_.remove_if([&](const Entry& entry) { return entry.first == key; });
  entries_.emplace_front(std::move(key), plan);
  if (std::ssize(entries_) > options_.plan_cache_size) entries_.pop_back();
  return plan;
}

}  // namespace scull
