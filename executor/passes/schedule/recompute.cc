// The pass Recompute trades time for memory. It finds the moment at which the most bytes are in
// use, and the values that merely lie in memory then. It drops those that free the most for the
// least time, and repeats their steps just before their next readers. That moves the peak, so it
// goes on in rounds. A Timeline stands in for PlanMemory meanwhile, which would be too slow.
//
// A repeated step has the same kernel, spec and inputs, so its result has the same bits. Random
// values are functions of their keys. A repeat that reads state is one more reader for which
// OrderSteps makes the write of that state wait.
#include <algorithm>
#include <numeric>
#include <optional>

#include "scull/executor/passes/passes.h"
#include "scull/executor/passes/schedule/timeline.h"

namespace scull {
namespace {

// The most steps that are repeated to get one value back.
constexpr size_t kLongestChain = 12;
// However small the budget is, a run may take at most this many times as long.
constexpr double kMostSlowdown = 2;
// Each percent that an eviction adds to the time must take this many percent off the peak.
constexpr double kLeastReturn = 0.1;
// A round frees about this share of the peak, so that the number of rounds does not grow with the
// number of steps.
constexpr double kShareOfOneRound = 0.04;
// A round counts as a gain if it lowers the peak to this share of the best so far.
constexpr double kGainShare = 0.99;
constexpr int kMostRoundsWithoutGain = 16;
// Positions above this share of the peak will soon be the peak themselves.
constexpr double kNearPeakShare = 0.75;

// A way to do without one copy of a value at the peak.
struct Eviction {
  int copy = -1;
  int position = 0;         // Of its next reader, before which the repeats go.
  std::vector<int> steps;   // Those to repeat.
  std::vector<int> needed;  // The copies that the repeats read.
  int64_t freed_bytes = 0;  // At the peak, less the bytes of copies that must now live until then.
  double worth = 0;         // The relief that it brings for each second that it costs.
};

// Chooses the evictions for one peak.
class RecomputeRound {
 public:
  RecomputeRound(const Timeline& timeline, const std::vector<StepNeeds>& steps)
      : timeline_(timeline), steps_(steps), peak_(timeline.peak_position()) {
    const double tight = kNearPeakShare * static_cast<double>(timeline.peak());
    for (const int64_t bytes : timeline.bytes())
      tight_before_.push_back(tight_before_.back() + (static_cast<double>(bytes) > tight ? 1 : 0));
  }

  // The timeline's sequence with the chosen repeats. No value if nothing can be evicted.
  std::optional<std::vector<int>> NextSequence() const {
    std::vector<std::vector<int>> repeats(timeline_.sequence().size());
    const std::vector<Eviction> chosen = Choose();
    if (chosen.empty()) return std::nullopt;
    for (const Eviction& eviction : chosen)
      std::ranges::copy(eviction.steps, std::back_inserter(repeats[eviction.position]));
    std::vector<int> sequence;
    for (size_t position = 0; position < repeats.size(); ++position) {
      std::ranges::sort(repeats[position]);  // The flow's own order respects the dependencies.
      std::ranges::unique_copy(repeats[position], std::back_inserter(sequence));
      sequence.push_back(timeline_.sequence()[position]);
    }
    return sequence;
  }

 private:
  const Timeline::Copy& CopyAt(int index) const { return timeline_.copies()[index]; }
  int WriterOf(int copy) const { return timeline_.sequence()[CopyAt(copy).written()]; }

  // The best evictions, of which none reads a copy that another drops.
  std::vector<Eviction> Choose() const {
    std::vector<Eviction> candidates;
    for (int copy = 0; copy < std::ssize(timeline_.copies()); ++copy) {
      Eviction eviction = BestEviction(copy);
      if (eviction.worth > 0) candidates.push_back(std::move(eviction));
    }
    std::ranges::stable_sort(candidates, std::greater(), &Eviction::worth);

    double wanted = kShareOfOneRound * static_cast<double>(timeline_.peak());
    std::vector<bool> is_dropped(timeline_.copies().size()), is_needed(is_dropped.size());
    std::vector<Eviction> chosen;
    for (Eviction& eviction : candidates) {
      if (wanted <= 0) break;
      if (is_needed[eviction.copy] ||
          std::ranges::any_of(eviction.needed, [&](int copy) { return is_dropped[copy]; })) {
        continue;
      }
      is_dropped[eviction.copy] = true;
      for (const int copy : eviction.needed) is_needed[copy] = true;
      wanted -= static_cast<double>(eviction.freed_bytes);
      chosen.push_back(std::move(eviction));
    }
    return chosen;
  }

  // Its worth is 0 if the copy cannot be evicted, or if that gains nothing. The inputs of the
  // copy's writer must be kept or repeated in turn, so it tries ever longer chains of repeats.
  Eviction BestEviction(int copy) const {
    const std::vector<int>& uses = CopyAt(copy).uses;
    const auto next = std::ranges::lower_bound(uses, peak_);
    if (next == uses.begin() || next == uses.end() || *next == peak_) return {};
    if (!steps_[WriterOf(copy)].can_repeat) return {};

    Eviction best, chain{.copy = copy, .position = *next};
    for (int added = copy; added >= 0 && chain.steps.size() < kLongestChain;
         added = LargestToRepeat(chain)) {
      AddWriter(added, chain);
      Evaluate(chain, /*last_use=*/next[-1]);
      if (chain.worth > best.worth) best = chain;
    }
    return best;
  }

  void AddWriter(int copy, Eviction& chain) const {
    chain.steps.push_back(WriterOf(copy));
    for (const int buffer : steps_[WriterOf(copy)].reads) {
      const int input = timeline_.CopyBefore(buffer, chain.position);
      if (input >= 0 && std::ranges::count(chain.needed, input) == 0) chain.needed.push_back(input);
    }
    std::erase_if(chain.needed,
                  [&](int input) { return std::ranges::count(chain.steps, WriterOf(input)) > 0; });
  }

  // Among the copies that only the chain would keep until the peak; -1 if none can be repeated.
  int LargestToRepeat(const Eviction& chain) const {
    int largest = -1;
    for (const int input : chain.needed) {
      if (CopyAt(input).last_used() >= peak_ || !steps_[WriterOf(input)].can_repeat) continue;
      if (largest < 0 || CopyAt(input).bytes > CopyAt(largest).bytes) largest = input;
    }
    return largest;
  }

  // The copy's bytes, times the number of tight positions between the two.
  double Pressure(int copy, int from, int to) const {
    if (from >= to) return 0;
    return static_cast<double>(CopyAt(copy).bytes) * (tight_before_[to] - tight_before_[from + 1]);
  }

  void Evaluate(Eviction& chain, int last_use) const {
    chain.freed_bytes = CopyAt(chain.copy).bytes;
    double relief = Pressure(chain.copy, last_use, chain.position);
    for (const int input : chain.needed) {
      if (CopyAt(input).last_used() < peak_) chain.freed_bytes -= CopyAt(input).bytes;
      relief -= Pressure(input, CopyAt(input).last_used(), chain.position);
    }
    double seconds = 0;
    for (const int step : chain.steps) seconds += steps_[step].seconds;
    const double freed_share =
        static_cast<double>(chain.freed_bytes) / static_cast<double>(timeline_.peak());
    const bool pays = freed_share > kLeastReturn * seconds / timeline_.seconds();
    chain.worth = pays ? relief / seconds : 0;
  }

  const Timeline& timeline_;
  const std::vector<StepNeeds>& steps_;
  const int peak_;
  // For each position, how many earlier ones are tight, which is to say near the peak.
  std::vector<int> tight_before_ = {0};
};

// Runs rounds until one gains, which may take several if other positions are as high as the peak.
// No value if none does, or if the steps would take more than `most_seconds`.
std::optional<Timeline> LowerPeak(const Flow& flow, const std::vector<StepNeeds>& steps,
                                  Timeline timeline, double most_seconds) {
  const double goal = kGainShare * static_cast<double>(timeline.peak());
  for (int round = 0; round < kMostRoundsWithoutGain; ++round) {
    const std::optional<std::vector<int>> sequence = RecomputeRound(timeline, steps).NextSequence();
    if (!sequence) break;
    timeline = Timeline(flow, steps, *sequence);
    if (timeline.seconds() > most_seconds) break;
    if (static_cast<double>(timeline.peak()) < goal) return timeline;
  }
  return std::nullopt;
}

// The flow with its steps in that sequence. Each repeat writes new buffers.
Flow WithRecomputation(const Flow& flow, const std::vector<int>& sequence) {
  Flow result{.buffers = flow.buffers, .fetches = flow.fetches};
  std::vector<int> latest(flow.buffers.size());
  std::iota(latest.begin(), latest.end(), 0);
  // A step that comes after a later one is a repeat, or has lost its early readers and moved.
  int furthest = -1;
  for (const int index : sequence) {
    Step& step = result.steps.emplace_back(flow.steps[index]);
    step.is_recomputed = index <= furthest;
    furthest = std::max(furthest, index);
    for (View& input : step.inputs) {
      if (input.buffer != View::kIndex) input.buffer = latest[input.buffer];
    }
    if (!step.is_recomputed) continue;
    for (int& output : step.outputs) {
      latest[output] = result.Add(flow.buffers[output]);
      output = latest[output];
    }
  }
  return result;
}

// Takes from a scheduled flow all that scheduling has added but the order. Gives the bytes of each
// step's scratch.
std::vector<int64_t> Unschedule(Flow& flow) {
  std::erase_if(flow.steps, [](const Step& step) { return step.Is(kernels::kAgree); });
  std::vector<int64_t> scratch_bytes;
  for (Step& step : flow.steps) {
    scratch_bytes.push_back(step.scratch < 0 ? 0 : flow.buffers[step.scratch].size());
    step.scratch = -1;
    step.after.clear();
  }
  return scratch_bytes;
}

}  // namespace

absl::Status Recompute(Flow& flow, size_t budget,
                       const std::function<absl::Status(Flow&)>& schedule) {
  SCULL_RETURN_IF_ERROR(schedule(flow));
  size_t least_arena = flow.arena_bytes;
  const std::vector<StepNeeds> steps = NeedsOf(flow, Unschedule(flow));
  std::vector<int> best(flow.steps.size());
  std::iota(best.begin(), best.end(), 0);
  Timeline timeline(flow, steps, best);
  const double most_seconds = kMostSlowdown * timeline.seconds();

  // The arena has gaps, so a peak that fits the budget does not prove that the arena does.
  size_t arena = least_arena;
  for (bool is_lowest = false; arena > budget && !is_lowest;) {
    // The gaps are taken to remain the share of the arena that they are now.
    const double target = static_cast<double>(timeline.peak()) * static_cast<double>(budget) /
                          static_cast<double>(arena);
    const int64_t last_peak = timeline.peak();
    do {
      std::optional<Timeline> lower = LowerPeak(flow, steps, timeline, most_seconds);
      is_lowest = !lower;
      if (lower) timeline = *std::move(lower);
    } while (!is_lowest && static_cast<double>(timeline.peak()) > target);
    if (timeline.peak() == last_peak) break;

    Flow trial = WithRecomputation(flow, timeline.sequence());
    SCULL_RETURN_IF_ERROR(schedule(trial));
    arena = trial.arena_bytes;
    if (arena < least_arena) best = timeline.sequence();
    least_arena = std::min(least_arena, arena);
  }
  flow = WithRecomputation(flow, best);
  return {};
}

}  // namespace scull
