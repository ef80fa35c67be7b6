// The pass FuseMaps walks backwards and moves each map into the earliest step that reads it, if
// that is a map too. Every other reader comes later still, so the steps stay in a valid order and
// no cycle can form.
#include <algorithm>
#include <numeric>
#include <optional>
#include <set>

#include "scull/executor/passes/passes.h"
#include "scull/executor/plan/map_assembler.h"

namespace scull {
namespace {

// The coarsest dims that split both, if they have the same elements and such dims exist.
std::optional<Ints> CommonDims(const Ints& a, const Ints& b) {
  if (ElementCount(a) != ElementCount(b)) return std::nullopt;
  std::set<int64_t> boundaries;  // The products of the leading axes of either.
  for (const Ints* dims : {&a, &b}) {
    int64_t outer = 1;
    for (const int64_t dim : *dims) {
      outer *= dim;
      boundaries.insert(outer);
    }
  }
  Ints common;
  int64_t previous = 1;
  for (const int64_t boundary : boundaries) {
    if (boundary % previous != 0) return std::nullopt;
    common.push_back(boundary / previous);
    previous = boundary;
  }
  return common;
}

class Fuser {
 public:
  explicit Fuser(Flow& flow) : flow_(flow), readers_(flow.Readers()), home_(flow.steps.size()) {
    std::iota(home_.begin(), home_.end(), 0);
  }

  void Run() {
    for (int i = static_cast<int>(home_.size()) - 1; i >= 0; --i) {
      if (flow_.steps[i].is_map() && !flow_.WritesState(flow_.steps[i])) Sink(i);
    }
    std::vector<Step> steps;
    for (int i = 0; i < std::ssize(home_); ++i) {
      if (home_[i] == i) steps.push_back(std::move(flow_.steps[i]));
    }
    flow_.steps = std::move(steps);
  }

 private:
  int HomeOf(int step) const {
    while (home_[step] != step) step = home_[step];
    return step;
  }

  // Whether the reader is a map that reads the buffer only element for element.
  bool ReadsInStep(int reader, int buffer) const {
    const auto in_step = [&](const View& view) {
      return view.buffer != buffer || flow_.IsWhole(view);
    };
    return flow_.steps[reader].is_map() && std::ranges::all_of(flow_.steps[reader].inputs, in_step);
  }

  // Moves a map into its reader if it can. The map still has one output, because earlier steps have
  // not had their turn to move into it.
  void Sink(int producer) {
    const int buffer = flow_.steps[producer].outputs[0];
    std::set<int> readers;
    for (const int reader : readers_[buffer]) readers.insert(HomeOf(reader));
    if (readers.empty()) return;
    const bool fetched = flow_.buffers[buffer].kind == Buffer::Kind::kFetch;

    // A step that writes state may give nothing to another, so it takes a value only together with
    // all of that value's readers. That is what makes an optimizer's update one pass.
    const auto is_update = [&](int step) { return flow_.WritesState(flow_.steps[step]); };
    const auto in_step = [&](int step) { return ReadsInStep(step, buffer); };
    if (!fetched && std::ranges::all_of(readers, is_update)) {
      if (std::ranges::all_of(readers, in_step))
        Merge(producer, {readers.begin(), readers.end()}, false);
    } else if (const int first = *readers.begin(); !is_update(first) && in_step(first)) {
      Merge(producer, {first}, fetched || readers.size() > 1);
    }
  }

  // Joins the producer and its readers into the last of those, if one map can hold them. With
  // `keep_output`, that map also stores the producer's result.
  void Merge(int producer, const std::vector<int>& readers, bool keep_output) {
    std::optional<Ints> dims = flow_.steps[producer].map.dims;
    for (const int reader : readers) {
      if (dims) dims = CommonDims(*dims, flow_.steps[reader].map.dims);
    }
    if (!dims || std::ssize(readers) > kMaxMapOutputs) return;

    MapAssembler map(flow_, *dims);
    const int buffer = flow_.steps[producer].outputs[0];
    const int value = map.Inline(flow_.steps[producer])[0];
    for (const int reader : readers) {
      const Step& step = flow_.steps[reader];
      const std::vector<int> values = map.Inline(step, {{buffer, value}});
      for (size_t i = 0; i < values.size(); ++i) map.Store(values[i], step.outputs[i]);
    }
    if (keep_output) map.Store(value, buffer);
    if (!map.Fits()) return;

    const int home = readers.back();
    flow_.steps[home] = map.Finish(flow_.steps[home].name);
    home_[producer] = home;
    for (const int reader : readers) home_[reader] = home;
  }

  Flow& flow_;
  const std::vector<std::vector<int>> readers_;
  std::vector<int> home_;  // For each step, the one that it has moved into, or itself.
};

}  // namespace

void FuseMaps(Flow& flow) { Fuser(flow).Run(); }

}  // namespace scull
