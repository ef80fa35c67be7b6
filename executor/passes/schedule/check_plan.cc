// The pass CheckPlan replays the steps in order over a record of who holds each byte. If every read
// finds its own buffer, and every access is ordered after the accesses that it conflicts with, then
// any other schedule gives the same result.
//
// It calls nothing of OrderSteps or PlanMemory, and restates their rules on purpose, so that a
// fault in them is not repeated here.
#include <algorithm>
#include <map>
#include <set>

#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

class Checker {
 public:
  explicit Checker(const Flow& flow)
      : flow_(flow), uses_(flow.buffers.size()), visited_by_(flow.steps.size(), -1) {}

  absl::Status Run() {
    int gate = -1, last_check = -1;  // The last check of all, and the last before this step.
    for (int i = 0; i < std::ssize(flow_.steps); ++i) {
      if (flow_.steps[i].has_checks()) gate = i;
    }
    for (now_ = 0; now_ < std::ssize(flow_.steps); ++now_) {
      const Step& step = flow_.steps[now_];
      awaited_.clear();
      absl::Status status;
      for (const View& input : step.inputs) status.Update(Read(input));
      for (const int output : step.outputs) status.Update(Write(output, step));
      if (step.scratch >= 0) status.Update(Write(step.scratch, step));
      status.Update(CheckSides(step));
      if (flow_.WritesState(step) && gate >= 0) awaited_.push_back(gate);
      if (step.has_checks()) {
        if (last_check >= 0) awaited_.push_back(last_check);
        last_check = now_;
      }
      status.Update(CheckAwaited());
      if (!status.ok())
        return WithContext(status, Text("the plan is unsafe at step '", step.name, "'"));
    }
    return {};
  }

 private:
  // What has happened to one buffer so far.
  struct Use {
    int writer = -1;
    std::vector<int> readers;
    bool lost = false;  // Another buffer has taken some of its bytes.
  };
  // A range of the arena, and the buffer that holds it now.
  struct Span {
    size_t end;
    int buffer;
  };

  absl::Status CheckSides(const Step& step) const {
    const bool reads_chip = step.on_chip && !step.Is(kernels::kUpload);
    const bool writes_chip = step.on_chip && !step.Is(kernels::kDownload);
    const auto is_on = [this](int id, bool chip) {
      return id < 0 || flow_.buffers[id].on_chip == chip;
    };
    const bool fits =
        std::ranges::all_of(step.inputs,
                            [&](const View& x) { return is_on(x.buffer, reads_chip); }) &&
        std::ranges::all_of(step.outputs, [&](int id) { return is_on(id, writes_chip); }) &&
        is_on(step.scratch, writes_chip);
    return fits ? absl::OkStatus() : absl::InternalError("an operand is on another device");
  }

  absl::Status Read(const View& view) {
    if (view.buffer == View::kIndex || view.size() == 0) return {};
    const Buffer& buffer = flow_.buffers[view.buffer];
    int64_t lowest = view.offset, highest = view.offset;
    for (size_t i = 0; i < view.dims.size(); ++i) {
      (view.strides[i] < 0 ? lowest : highest) += (view.dims[i] - 1) * view.strides[i];
    }
    if (lowest < 0 || highest >= buffer.size())
      return absl::InternalError("it reads out of bounds");
    Use& use = uses_[view.buffer];
    if (buffer.kind == Buffer::Kind::kTemporary || buffer.kind == Buffer::Kind::kFetch) {
      if (use.writer < 0 || use.lost) return absl::InternalError("its input is not in memory");
      awaited_.push_back(use.writer);
    } else if (use.writer >= 0) {
      return absl::InternalError(Text("it reads '", buffer.name, "' after the write"));
    }
    use.readers.push_back(now_);
    return {};
  }

  absl::Status Write(int id, const Step& step) {
    const Buffer& buffer = flow_.buffers[id];
    if (uses_[id].writer >= 0 || buffer.kind == Buffer::Kind::kFeed ||
        buffer.kind == Buffer::Kind::kConstant || buffer.kind == Buffer::Kind::kDerived) {
      return absl::InternalError("it writes a buffer that already has a value");
    }
    if (buffer.kind == Buffer::Kind::kState) SCULL_RETURN_IF_ERROR(Replace(id, id, step));
    uses_[id].writer = now_;
    if (buffer.kind != Buffer::Kind::kTemporary) return {};

    const size_t begin = buffer.offset, end = begin + buffer.bytes();
    if (end > flow_.arena_bytes) return absl::InternalError("it writes past the arena");
    SplitAt(begin);
    SplitAt(end);
    for (auto span = spans_.lower_bound(begin); span != spans_.end() && span->first < end;
         span = spans_.erase(span)) {
      SCULL_RETURN_IF_ERROR(Replace(span->second.buffer, id, step));
      uses_[span->second.buffer].lost = true;
    }
    spans_[begin] = {end, id};
    return {};
  }

  // The step puts buffer `id` where `old` was.
  absl::Status Replace(int old, int id, const Step& step) {
    const Use& use = uses_[old];
    if (use.writer == now_) return absl::InternalError("two of its outputs overlap");
    if (use.writer >= 0) awaited_.push_back(use.writer);
    std::ranges::copy_if(use.readers, std::back_inserter(awaited_),
                         [&](int reader) { return reader != now_; });
    const bool same_place = step.kernel().works_in_place &&
                            (step.is_map() ? id != step.scratch : id == step.outputs[0]) &&
                            flow_.buffers[old].offset == flow_.buffers[id].offset &&
                            flow_.buffers[old].bytes() == flow_.buffers[id].bytes();
    for (const View& input : step.inputs) {
      if (input.buffer == old && !(same_place && (!step.is_map() || flow_.IsWhole(input)) &&
                                   input.size() == flow_.buffers[old].size())) {
        return absl::InternalError("it overwrites its own input");
      }
    }
    return {};
  }

  // Cuts in two the span that lies across offset `at`, if one does.
  void SplitAt(size_t at) {
    const auto next = spans_.lower_bound(at);
    if (next == spans_.begin()) return;
    Span& span = std::prev(next)->second;
    if (span.end <= at) return;
    spans_[at] = span;
    span.end = at;
  }

  // Fails unless the current step follows each of `awaited_`. It searches back through Step::after,
  // no further than the earliest of those.
  absl::Status CheckAwaited() {
    // A step that leaves no earlier one unawaited follows them all, and so do its own followers.
    int& settled = settled_.emplace_back(0);
    for (const int earlier : flow_.steps[now_].after) {
      if (earlier >= now_) return absl::InternalError("it waits for a later step");
      settled = std::max(settled, settled_[earlier]);
      unawaited_.erase(earlier);
    }
    if (unawaited_.empty()) settled = now_;
    unawaited_.insert(now_);
    std::erase_if(awaited_, [settled](int step) { return step < settled; });

    const int earliest = awaited_.empty() ? now_ : std::ranges::min(awaited_);
    for (std::vector<int> frontier = {now_}; !frontier.empty();) {
      const int step = frontier.back();
      frontier.pop_back();
      for (const int earlier : flow_.steps[step].after) {
        if (earlier < earliest || visited_by_[earlier] == now_) continue;
        visited_by_[earlier] = now_;
        frontier.push_back(earlier);
      }
    }
    for (const int step : awaited_) {
      if (visited_by_[step] == now_) continue;
      return absl::InternalError(Text("it does not wait for '", flow_.steps[step].name, "'"));
    }
    return {};
  }

  const Flow& flow_;
  std::vector<Use> uses_;
  std::map<size_t, Span> spans_;  // Of the arena, by where they begin.
  int now_ = 0;                   // The current step.
  std::vector<int> awaited_;      // What the current step must follow.
  std::vector<int> visited_by_;   // For each step, the last one whose search reached it.
  std::set<int> unawaited_;       // The steps so far that no other waits for.
  std::vector<int> settled_;      // For each step, all steps below this number precede it.
};

}  // namespace

absl::Status CheckPlan(const Flow& flow) { return Checker(flow).Run(); }

}  // namespace scull
