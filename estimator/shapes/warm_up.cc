#include "scull/estimator/shapes/warm_up.h"

#include <algorithm>
#include <map>
#include <set>

#include "scull/estimator/step/feeds.h"

namespace scull {
namespace {

// With nothing to tell what a free size will be, one plan is made with this value. Most of the
// weights that it packs serve the later plans.
constexpr int64_t kGuessedSize = 32;
// No larger sizes are tried, whatever the limits say.
constexpr int64_t kLargestSize = 1 << 16;

// The sizes of the runs, smallest first, each with its masked program or null.
using Runs = std::map<std::pair<double, Ints>, const MaskedLength*>;

// Adds the runs of calls with up to `most_rows` rows, and otherwise these sizes.
void AddRuns(const ShapePolicy& policy, const Ints& call, int64_t most_rows, Runs& runs) {
  const MaskedLength* masked = policy.MaskedFor(call);
  Ints sizes = policy.WithStandardLength(call);
  const auto add = [&](const Ints& run) {
    double elements = 1;
    for (const int64_t size : run) elements *= static_cast<double>(size);
    runs.try_emplace({elements, run}, masked);
  };
  if (!policy.free_sizes().has_rows()) return add(sizes);
  std::set<int64_t> counts;
  for (sizes[0] = 1; sizes[0] <= most_rows; ++sizes[0]) {
    for (const int64_t rows : policy.Pieces(sizes, masked != nullptr)) counts.insert(rows);
  }
  for (const int64_t rows : counts) {
    sizes[0] = rows;
    add(sizes);
  }
}

// Gives no runs if the sizes that calls will have are unknown.
Runs RunsToWarm(const ShapePolicy& policy, const WarmLimits& limits,
                const std::optional<Ints>& example) {
  const FreeSizes& free = policy.free_sizes();
  // Above this, calls of fixed rows run at their own shapes, of which there are too many.
  constexpr int64_t kMostRows = 4096;
  const int64_t most_rows = std::min(limits.most_rows, kMostRows);
  Runs runs;
  Ints sizes(free.symbols().size(), 1);
  if (free.length_count() == 0) AddRuns(policy, sizes, most_rows, runs);
  if (free.length_count() == 1) {
    for (sizes.back() = 1; sizes.back() <= std::min(limits.longest, kLargestSize); ++sizes.back()) {
      if (policy.MaskedFor(sizes) == nullptr) continue;
      sizes = policy.WithStandardLength(sizes);
      AddRuns(policy, sizes, most_rows, runs);
    }
  }
  if (runs.empty() && example) AddRuns(policy, *example, most_rows, runs);
  return runs;
}

// Compiles plans, and runs those that need packed weights which no earlier one has made.
class Warmer {
 public:
  Warmer(const ShapePolicy& policy, const Executor& executor, const Scope& scope)
      : policy_(policy), executor_(executor), scope_(scope) {}

  absl::Status Warm(const Ints& sizes, const MaskedLength* masked) {
    const FreeSizes& free = policy_.free_sizes();
    const SignatureRun& run = masked != nullptr ? masked->run : policy_.run();
    TensorMap feeds;  // Compiling does not read them, so they take no pages until they are cleared.
    for (size_t input = 0; input < free.inputs().size(); ++input) {
      const VarDesc& var = free.inputs()[input];
      SCULL_ASSIGN_OR_RETURN(feeds[var.name],
                             Tensor::Allocate(var.type.dtype, free.DimsOf(input, sizes)));
    }
    if (masked != nullptr) {
      SCULL_ASSIGN_OR_RETURN(feeds[masked->lengths_input],
                             Tensor::Allocate(DType::kInt64, {masked->is_per_row ? sizes[0] : 1}));
    }
    SCULL_ASSIGN_OR_RETURN(const PlanSummary plan,
                           executor_.Compile(run.program, feeds, run.fetches));
    bool should_run = !has_run_;
    for (const auto& [key, bytes] : plan.kept_bytes) should_run |= kept_.insert(key).second;
    if (!should_run) return {};

    for (auto& [name, feed] : feeds)
      std::fill_n(feed.mutable_bytes(), feed.byte_size(), std::byte());
    if (masked != nullptr)
      std::ranges::fill(feeds[masked->lengths_input].mutable_data<int64_t>(), sizes.back());
    // The model's checks may refuse zeros, but only after the weights have been packed.
    executor_.Run(run.program, feeds, run.fetches, scope_).IgnoreError();
    has_run_ = true;
    return {};
  }

 private:
  const ShapePolicy& policy_;
  const Executor& executor_;
  const Scope& scope_;
  std::set<uint64_t> kept_;
  bool has_run_ = false;
};

}  // namespace

absl::Status WarmUp(const ShapePolicy& policy, const WarmLimits& limits, const TensorMap& example,
                    const Executor& executor, const Scope& scope) {
  const FreeSizes& free = policy.free_sizes();
  if (limits.should_stop()) return {};
  if (!example.empty()) {
    // This refuses an example that a call would be refused for.
    SCULL_ASSIGN_OR_RETURN(const TensorMap feeds, ToFeeds(policy.run().program, example));
    SCULL_RETURN_IF_ERROR(NeededOps(policy.run().program, feeds, policy.run().fetches).status());
  }
  if (!free.are_plain())
    return example.empty() ? absl::OkStatus() : policy.run().Run(executor, example, scope).status();

  Warmer warmer(policy, executor, scope);
  const Runs runs = RunsToWarm(policy, limits, free.Of(example));
  if (runs.empty()) {
    Ints guess(free.symbols().size(), std::min(kGuessedSize, limits.longest));
    if (free.has_rows()) guess[0] = 1;
    warmer.Warm(guess, nullptr).IgnoreError();
    return {};
  }
  // A model may refuse some sizes. It is an error only if it refuses them all.
  absl::Status first_error;
  int64_t plans = 0;
  for (const auto& [key, masked] : runs) {
    if (plans == limits.most_plans || limits.should_stop()) return {};
    const absl::Status status = warmer.Warm(key.second, masked);
    if (status.ok()) ++plans;
    first_error.Update(status);
  }
  return plans > 0 ? absl::OkStatus() : first_error;
}

}  // namespace scull
