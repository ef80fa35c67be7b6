// The pass InsertCopies adds the uploads and downloads between the CPU and the chip. The chip's
// queue keeps the order of the steps, and a copy waits for all that is before it. So a value that
// the CPU needs leaves the chip as soon as it is made, and a value that the chip needs is uploaded
// as late as it can be. Feeds are uploaded first and fetches downloaded last, when nothing can be
// held up. Checks go last too, with the values that only they need, since nothing but the writes of
// state waits for them.
#include <algorithm>

#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

using BufferKind = Buffer::Kind;

class CopyInserter {
 public:
  explicit CopyInserter(Flow& flow)
      : flow_(flow), readers_(flow.Readers()), twins_(flow.buffers.size(), -1) {}

  void Run() {
    for (const Step& step : flow_.steps) {
      for (const int id : step.outputs)
        flow_.buffers[id].on_chip = step.on_chip && flow_.buffers[id].kind != BufferKind::kFetch;
    }
    std::vector<Step> checks;
    for (const Step& step : flow_.steps) {
      if (step.Is(kernels::kCheck)) {
        checks.push_back(step);
      } else {
        Add(step, middle_);
      }
    }
    for (Step& check : checks) Add(std::move(check), last_);
    flow_.steps = std::move(first_);
    for (std::vector<Step>* steps : {&middle_, &last_})
      std::ranges::move(*steps, std::back_inserter(flow_.steps));
  }

 private:
  // Makes the buffer that holds the same value on the other side.
  int AddTwin(int id) {
    Buffer twin = flow_.buffers[id];
    if (!twin.outlasts_runs()) twin = {BufferKind::kTemporary, twin.dtype, twin.dims};
    twin.on_chip = !flow_.buffers[id].on_chip;
    twins_[id] = flow_.Add(std::move(twin));
    return twins_[id];
  }

  Step Copy(const std::string& name, int from, int to) const {
    return {.name = name,
            .call = {flow_.buffers[to].on_chip ? &kernels::kUpload : &kernels::kDownload},
            .inputs = {View::Dense(from, {flow_.buffers[from].size()}, {0})},
            .outputs = {to},
            .on_chip = true};
  }

  // Appends the step to `part`, with its operands on its own side, and adds the copies that this
  // needs.
  void Add(Step step, std::vector<Step>& part) {
    for (View& input : step.inputs) {
      const int id = input.buffer;
      if (id == View::kIndex || flow_.buffers[id].on_chip == step.on_chip) continue;
      if (twins_[id] < 0) {
        const int twin = AddTwin(id);
        const Buffer& source = flow_.buffers[id];
        if (!source.outlasts_runs()) {
          (source.kind == BufferKind::kFeed ? first_ : part)
              .push_back(Copy(source.name.empty() ? step.name : source.name, id, twin));
        }
      }
      input.buffer = twins_[id];
    }
    std::vector<Step> downloads;
    for (int& output : step.outputs) {
      const int id = output;
      if (!step.on_chip || flow_.buffers[id].kind == BufferKind::kState) continue;
      const bool cpu_reads = std::ranges::any_of(readers_[id], [this](int reader) {
        return !flow_.steps[reader].on_chip && !flow_.steps[reader].Is(kernels::kCheck);
      });
      if (flow_.buffers[id].kind == BufferKind::kFetch) {
        output = AddTwin(id);
        (cpu_reads ? downloads : last_).push_back(Copy(step.name, output, id));
      } else if (cpu_reads) {
        downloads.push_back(Copy(step.name, id, AddTwin(id)));
      }
    }
    part.push_back(std::move(step));
    std::ranges::move(downloads, std::back_inserter(part));
  }

  Flow& flow_;
  const std::vector<std::vector<int>> readers_;
  std::vector<int> twins_;                   // For each buffer, its twin or -1.
  std::vector<Step> first_, middle_, last_;  // The new steps, in three parts.
};

}  // namespace

void InsertCopies(Flow& flow) { CopyInserter(flow).Run(); }

}  // namespace scull
