#include "scull/executor/plan/flow.h"

#include <algorithm>

#include "scull/executor/plan/control.h"

namespace scull {
namespace {

std::string Label(const Flow& flow, int id) {
  if (id == View::kIndex) return "index";
  const Buffer& buffer = flow.buffers[id];
  return buffer.name.empty() ? Text("%", id) : buffer.name;
}

}  // namespace

bool Step::has_checks() const {
  return Is(kernels::kCheck) || (control != nullptr && control->has_checks);
}

std::vector<int> Step::BuffersRead() const {
  std::vector<int> buffers;
  for (const View& input : inputs) {
    if (input.buffer != View::kIndex) buffers.push_back(input.buffer);
  }
  return buffers;
}

int Flow::Add(Buffer buffer) {
  buffers.push_back(std::move(buffer));
  return static_cast<int>(buffers.size()) - 1;
}

bool Flow::IsState(const View& view) const {
  return view.buffer != View::kIndex && buffers[view.buffer].kind == Buffer::Kind::kState;
}

bool Flow::WritesState(const Step& step) const {
  return !step.outputs.empty() && buffers[step.outputs[0]].kind == Buffer::Kind::kState;
}

bool Flow::IsWhole(const View& view) const {
  return view.buffer != View::kIndex && view.offset == 0 &&
         view.size() == buffers[view.buffer].size() && view.IsRowMajor();
}

std::vector<std::vector<int>> Flow::Readers() const {
  std::vector<std::vector<int>> readers(buffers.size());
  for (int i = 0; i < std::ssize(steps); ++i) {
    for (const int id : steps[i].BuffersRead()) {
      if (readers[id].empty() || readers[id].back() != i) readers[id].push_back(i);
    }
  }
  return readers;
}

std::vector<int> Flow::Writers() const {
  std::vector<int> writers(buffers.size(), -1);
  for (int i = 0; i < std::ssize(steps); ++i) {
    for (const int output : steps[i].outputs) writers[output] = i;
  }
  return writers;
}

absl::StatusOr<KernelCall> CallOf(const Step& step) {
  if (!step.is_map()) return step.call;
  if (std::ssize(step.map.dims) > kMaxRank) {
    return absl::UnimplementedError(Text("'", step.name, "' walks ", step.map.dims.size(),
                                         " separate axes; the most is ", kMaxRank));
  }
  MapSpec spec{ToExtent(step.map.dims), static_cast<int32_t>(step.inputs.size()),
               static_cast<int32_t>(step.outputs.size()),
               static_cast<int32_t>(step.map.instructions.size())};
  for (size_t i = 0; i < step.inputs.size(); ++i)
    spec.inputs[i] = ToStrides(step.inputs[i].strides);
  std::ranges::copy(step.map.results, spec.outputs);
  std::ranges::copy(step.map.instructions, spec.instructions);
  return KernelCall{&kernels::kMap, spec};
}

Cost CostOf(const Flow& flow, const Step& step) {
  if (step.control != nullptr) return step.control->cost;
  Traffic traffic;
  if (!step.inputs.empty())
    traffic.first_input_elements = static_cast<double>(step.inputs[0].size());
  for (const View& input : step.inputs) {
    if (input.buffer == View::kIndex) continue;
    const Buffer& buffer = flow.buffers[input.buffer];
    traffic.bytes_read +=
        static_cast<double>(std::min(input.size(), buffer.size()) * SizeOf(buffer.dtype));
  }
  for (const int output : step.outputs)
    traffic.bytes_written += static_cast<double>(flow.buffers[output].bytes());
  if (step.kernel().cost != nullptr) return step.kernel().cost(step.call.spec, traffic);
  if (!step.is_map()) return {traffic.first_input_elements, traffic.bytes()};
  // A map has no spec yet. It costs one operation for each value that it computes.
  const auto computed = std::ranges::count(step.map.instructions, MapInstruction::Kind::kCompute,
                                           &MapInstruction::kind);
  return {static_cast<double>(computed * ElementCount(step.map.dims)), traffic.bytes()};
}

std::string ToString(const Flow& flow) {
  std::string text;
  for (size_t i = 0; i < flow.steps.size(); ++i) {
    const Step& step = flow.steps[i];
    text += Text(i, ": ", step.kernel().name, " '", step.name, "'");
    for (const View& input : step.inputs) {
      text += Text(" ", Label(flow, input.buffer), input.dims, "/", input.strides);
    }
    text += " ->";
    for (const int output : step.outputs) {
      const Buffer& buffer = flow.buffers[output];
      text += Text(" ", Label(flow, output), ":", buffer.dtype, "[", buffer.size(), "]");
      if (flow.arena_bytes > 0 && buffer.kind == Buffer::Kind::kTemporary)
        text += Text("@", buffer.offset);
    }
    if (step.on_chip) text += " on the chip";
    if (!step.after.empty()) text += Text(" after ", Ints(step.after.begin(), step.after.end()));
    text += '\n';
  }
  return text;
}

}  // namespace scull
