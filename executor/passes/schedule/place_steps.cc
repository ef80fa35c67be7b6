// The pass PlaceSteps first puts on the chip every step that it takes. If that leaves some work on
// the CPU, it then takes back the steps whose copies would cost more than the chip saves. Each step
// on the CPU keeps the reason, which users see.
#include <numeric>

#include "scull/executor/chip/chip_device.h"
#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

using BufferKind = Buffer::Kind;

// Steps that only stream memory are worth their copies to and from the chip if they read and write
// at least this many times the bytes that are copied.
constexpr double kTrafficWorthCopying = 3;

std::vector<int> BuffersOf(const Step& step) {
  std::vector<int> buffers = step.BuffersRead();
  buffers.insert(buffers.end(), step.outputs.begin(), step.outputs.end());
  return buffers;
}

// Whether the flow reads no feed and no state, as a startup program does. On a chip it would
// compile many kernels to run each once. On the CPU it also gives the same first weights whatever
// the device.
bool OnlyInitializes(const Flow& flow) {
  for (const Step& step : flow.steps) {
    for (const int id : step.BuffersRead()) {
      const BufferKind kind = flow.buffers[id].kind;
      if (kind == BufferKind::kFeed || kind == BufferKind::kState || kind == BufferKind::kDerived)
        return false;
    }
  }
  return true;
}

// The reason why the step cannot run on the chip; empty if it can.
std::optional<std::string> WhyNot(const Flow& flow, const Step& step, const Chip& chip) {
  if (step.Is(kernels::kCheck)) return "the executor makes checks itself";
  if (step.control != nullptr) return "a loop or a branch that is not unrolled runs on the CPU";
  if (step.kernel().is_collective) return "ranks exchange values through the CPU";
  for (const int id : BuffersOf(step)) {
    if (flow.buffers[id].bytes() <= chip.largest_allocation()) continue;
    return Text("an operand is larger than the chip's largest allocation, ",
                chip.largest_allocation(), " bytes");
  }
  const absl::StatusOr<KernelCall> call = CallOf(step);
  if (!call.ok()) return Text(call.status().message());
  const std::optional<std::string> reason = chip.WhyNot(*call);
  if (!reason) return std::nullopt;
  // No chip is asked about a kernel that has no form for one, so its primitives decided.
  if (step.kernel().chip.spell == nullptr)
    return WhyNotLowered(chip, step.kernel()).value_or(*reason);
  // A call is fused only if the chip declines it unfused too, and that reason tells the user more.
  return chip.WhyNot(Unfused(*call)).value_or(*reason);
}

void MoveToCpu(Step& step, std::string reason) {
  step.on_chip = false;
  step.why_not_on_chip = std::move(reason);
}

// A gather stays on the CPU if its table is written there. Otherwise the whole table would be
// uploaded for the sake of a few rows.
void KeepLookupsByTheirTables(Flow& flow) {
  const std::vector<int> writers = flow.Writers();
  for (Step& step : flow.steps) {
    if (!step.on_chip || !step.Is(kernels::kGather)) continue;
    const int writer = writers[step.inputs[0].buffer];
    if (writer >= 0 && !flow.steps[writer].on_chip) MoveToCpu(step, "its table is on the CPU");
  }
}

// An island is a set of steps on the chip that share values. One with a product or a convolution
// always stays. Any other stays only if its traffic repays the copies at its edge.
void GiveUpSmallIslands(Flow& flow) {
  // Each step points to another of its island. The one that points to itself stands for them all.
  std::vector<int> parent(flow.steps.size());
  std::iota(parent.begin(), parent.end(), 0);
  const auto island = [&](int step) {
    for (; parent[step] != step; step = parent[step])
      parent[step] = parent[parent[step]];  // Shortens the path for the next search.
    return step;
  };
  std::vector<int> chip_user(flow.buffers.size(), -1);  // The last step on the chip that uses each.
  std::vector<bool> has_cpu_user(flow.buffers.size());
  for (int i = 0; i < std::ssize(flow.steps); ++i) {
    for (const int id : BuffersOf(flow.steps[i])) {
      if (flow.buffers[id].outlasts_runs()) continue;
      if (!flow.steps[i].on_chip) {
        has_cpu_user[id] = true;
        continue;
      }
      if (chip_user[id] >= 0) parent[island(chip_user[id])] = island(i);
      chip_user[id] = i;
    }
  }
  std::vector<double> gain(flow.steps.size());  // For each island, in bytes.
  for (size_t id = 0; id < flow.buffers.size(); ++id) {
    const Buffer& buffer = flow.buffers[id];
    if (chip_user[id] >= 0 &&
        (has_cpu_user[id] || buffer.kind == BufferKind::kFeed || buffer.kind == BufferKind::kFetch))
      gain[island(chip_user[id])] -= kTrafficWorthCopying * static_cast<double>(buffer.bytes());
  }
  for (int i = 0; i < std::ssize(flow.steps); ++i) {
    const Step& step = flow.steps[i];
    gain[island(i)] +=
        step.has_fusion() ? std::numeric_limits<double>::infinity() : CostOf(flow, step).bytes;
  }
  for (int i = 0; i < std::ssize(flow.steps); ++i) {
    if (flow.steps[i].on_chip && gain[island(i)] < 0)
      MoveToCpu(flow.steps[i], "the copies would cost more than the work");
  }
}

}  // namespace

void PlaceSteps(Flow& flow, const Chip& chip, bool spare_copies) {
  const bool only_initializes = spare_copies && OnlyInitializes(flow);
  bool is_divided = false;  // Whether the CPU has any computing to do.
  for (Step& step : flow.steps) {
    const std::optional<std::string> reason =
        only_initializes ? "the program reads no feed and no state" : WhyNot(flow, step, chip);
    step.on_chip = !reason;
    step.why_not_on_chip = reason.value_or("");
    is_divided |= reason && !step.Is(kernels::kCheck) && !step.kernel().is_collective;
  }
  if (!spare_copies || !is_divided) return;
  KeepLookupsByTheirTables(flow);
  GiveUpSmallIslands(flow);
}

}  // namespace scull
