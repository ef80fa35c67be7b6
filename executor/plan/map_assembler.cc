#include "scull/executor/plan/map_assembler.h"

#include <algorithm>
#include <cstring>

namespace scull {
namespace {

using Kind = MapInstruction::Kind;

template <typename T>
int FindOrAppend(std::vector<T>& list, const T& item) {
  const auto position = static_cast<size_t>(std::ranges::find(list, item) - list.begin());
  if (position == list.size()) list.push_back(item);
  return static_cast<int>(position);
}

}  // namespace

int MapAssembler::Add(const Instruction& instruction) {
  return FindOrAppend(instructions_, instruction);
}

int MapAssembler::Load(const View& view) {
  View input = view.BroadcastTo(dims_);  // Zeroes the strides that do not matter.
  const bool uniform = std::ranges::count(input.strides, 0) == std::ssize(dims_);
  if (view.buffer == View::kIndex) {
    if (uniform) return Add({Kind::kConstant, {}, DType::kInt64, {}, view.offset});
    return Add({Kind::kIndex, {}, DType::kInt64, {FindOrAppend(inputs_, input)}, view.offset});
  }
  const Buffer& buffer = flow_.buffers[view.buffer];
  if (uniform && buffer.kind == Buffer::Kind::kConstant && buffer.size() > 0) {
    const size_t width = SizeOf(buffer.dtype);
    int64_t bits = 0;
    std::memcpy(&bits, buffer.constant.bytes() + view.offset * width, width);
    return Add({Kind::kConstant, {}, buffer.dtype, {}, bits});
  }
  return Add({Kind::kLoad, {}, buffer.dtype, {FindOrAppend(inputs_, input)}, 0});
}

int MapAssembler::Compute(Scalar op, DType dtype, const std::vector<int>& operands) {
  if (op == Scalar::kCast && instructions_[operands[0]].dtype == dtype) return operands[0];
  return Add({Kind::kCompute, op, dtype, operands, 0});
}

void MapAssembler::Store(int value, int buffer) {
  results_.push_back(value);
  outputs_.push_back(buffer);
}

std::vector<int> MapAssembler::Inline(const Step& map, const std::map<int, int>& known) {
  std::vector<int> values;
  for (const MapInstruction& instruction : map.map.instructions) {
    if (instruction.kind == Kind::kConstant) {
      values.push_back(Add({Kind::kConstant, {}, instruction.dtype, {}, instruction.bits}));
    } else if (instruction.kind == Kind::kCompute) {
      std::vector<int> operands(Arity(instruction.op));
      for (size_t i = 0; i < operands.size(); ++i) operands[i] = values[instruction.operands[i]];
      values.push_back(Compute(instruction.op, instruction.dtype, operands));
    } else {
      const View& input = map.inputs[instruction.operands[0]];
      const auto found = known.find(input.buffer);
      values.push_back(found != known.end() ? found->second : Load(*input.Reshaped(dims_)));
    }
  }
  std::vector<int> results;
  for (const int result : map.map.results) results.push_back(values[result]);
  return results;
}

bool MapAssembler::Fits() const {
  return std::ssize(dims_) <= kMaxRank && std::ssize(inputs_) <= kMaxMapInputs &&
         std::ssize(outputs_) <= kMaxMapOutputs && std::ssize(instructions_) <= kMaxMapInstructions;
}

Step MapAssembler::Finish(const std::string& name) const {
  Step step{.name = name, .inputs = inputs_, .outputs = outputs_};
  step.map.dims = Coalesce(dims_, step.inputs);
  step.map.results.assign(results_.begin(), results_.end());
  for (const Instruction& instruction : instructions_) {
    MapInstruction& packed = step.map.instructions.emplace_back(
        MapInstruction{instruction.kind, instruction.op, instruction.dtype, {}, instruction.bits});
    std::ranges::copy(instruction.operands, packed.operands);
  }
  return step;
}

Step CopyStep(const Flow& flow, const std::string& name, const View& source, int buffer) {
  MapAssembler map(flow, source.dims);
  map.Store(map.Load(source), buffer);
  return map.Finish(name);
}

}  // namespace scull
