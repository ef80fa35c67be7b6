#include "scull/executor/passes/fusion/flow_editor.h"

#include <algorithm>

#include "scull/executor/cpu/kernels/channels/normalization.h"
#include "scull/executor/cpu/kernels/conv/conv_spec.h"

namespace scull::fusing {

using Kind = MapInstruction::Kind;

bool IsActivation(const Step& step, size_t inputs) {
  return step.call.spec.Holds<cpu::ActivationSpec>() && step.inputs.size() == inputs;
}

std::optional<View> PerChannel(const View* view, int64_t channels) {
  if (view == nullptr || view->dims.empty() || view->dims.back() != channels) return std::nullopt;
  if (view->strides != Ints{0, 1} && view->strides != Ints{1}) return std::nullopt;
  return View{view->buffer, view->offset, {channels}, {1}};
}

FlowEditor::FlowEditor(Flow& flow, const Device& device)
    : flow_(flow),
      device_(device),
      readers_(flow.Readers()),
      writers_(flow.Writers()),
      derivable_(DerivableBuffers(flow)),
      removed_(flow.steps.size()),
      before_(flow.steps.size()) {}

void FlowEditor::Sweep(void (*rewrite)(FlowEditor& editor, int place)) {
  for (int place = 0; place < std::ssize(removed_); ++place) {
    if (!removed_[place]) rewrite(*this, place);
  }
}

void FlowEditor::Finish() {
  std::vector<Step> steps;
  for (size_t i = 0; i < removed_.size(); ++i) {
    std::ranges::move(before_[i], std::back_inserter(steps));
    if (!removed_[i]) steps.push_back(std::move(flow_.steps[i]));
  }
  flow_.steps = std::move(steps);
}

bool FlowEditor::IsMapOf(int step, Scalar op) const {
  if (step < 0 || !flow_.steps[step].is_map() || flow_.WritesState(flow_.steps[step])) return false;
  const MapInstruction& last = flow_.steps[step].map.instructions.back();
  return last.kind == Kind::kCompute && last.op == op;
}

std::vector<const View*> FlowEditor::OperandsOf(int step, Scalar op) const {
  if (!IsMapOf(step, op)) return {};
  const Step& map = flow_.steps[step];
  const MapInstruction& last = map.map.instructions.back();
  std::vector<const View*> operands;
  for (int i = 0; i < Arity(op); ++i) {
    const MapInstruction& operand = map.map.instructions[last.operands[i]];
    const bool fits = operand.dtype == DType::kFloat32 || (op == Scalar::kSelect && i == 0);
    if (!fits ||
        (operand.kind != Kind::kLoad && !(operand.kind == Kind::kConstant && operand.bits == 0)))
      return {};
    operands.push_back(operand.kind == Kind::kLoad ? &map.inputs[operand.operands[0]] : nullptr);
  }
  return operands;
}

bool FlowEditor::IsAll(const View* view, int buffer) const {
  return view != nullptr && view->buffer == buffer && flow_.IsWhole(*view);
}

bool FlowEditor::IsWhole(const View* view) const { return view != nullptr && flow_.IsWhole(*view); }

bool FlowEditor::MayVanish(int buffer) const {
  return flow_.buffers[buffer].kind == Buffer::Kind::kTemporary && !derived_from_.contains(buffer);
}

int FlowEditor::OnlyReader(int buffer) const {
  return MayVanish(buffer) && readers_[buffer].size() == 1 ? readers_[buffer][0] : -1;
}

int FlowEditor::WriterOf(const View* view) const {
  return IsWhole(view) && flow_.buffers[view->buffer].kind == Buffer::Kind::kTemporary
             ? writers_[view->buffer]
             : -1;
}

const View* FlowEditor::OtherOperand(int buffer, Scalar op) const {
  const std::vector<const View*> operands = OperandsOf(OnlyReader(buffer), op);
  for (size_t side = 0; side < operands.size(); ++side) {
    const View* other = operands[1 - side];
    if (IsAll(operands[side], buffer) && other != nullptr && other->buffer != buffer) return other;
  }
  return nullptr;
}

bool FlowEditor::Covers(const View& operand, int buffer) const {
  return operand.buffer == buffer && operand.size() == flow_.buffers[buffer].size();
}

Activation FlowEditor::ActivationOf(int step, int buffer) const {
  if (step >= 0 && IsActivation(flow_.steps[step], 1) &&
      Covers(flow_.steps[step].inputs[0], buffer))
    return flow_.steps[step].call.spec.As<cpu::ActivationSpec>().activation;
  const std::vector<const View*> operands = OperandsOf(step, Scalar::kMax);
  const bool is_relu = !operands.empty() && IsAll(operands[0], buffer) && operands[1] == nullptr;
  return is_relu ? Activation::kRelu : Activation::kNone;
}

bool FlowEditor::IsDerivable(const View& view) const {
  return view.buffer == View::kIndex || derivable_[view.buffer];
}

void FlowEditor::Remove(int step) {
  for (const int id : flow_.steps[step].BuffersRead()) std::erase(readers_[id], step);
  removed_[step] = true;
}

void FlowEditor::Put(int place, Step step) {
  Remove(place);
  for (const int id : step.BuffersRead()) {
    if (std::ranges::count(readers_[id], place) == 0) readers_[id].push_back(place);
  }
  for (const int output : step.outputs) writers_[output] = place;
  flow_.steps[place] = std::move(step);
  removed_[place] = false;
}

View FlowEditor::Derive(int place, Step step, const Ints& dims) {
  step.outputs = {flow_.Add({Buffer::Kind::kTemporary, DType::kFloat32, dims})};
  for (const View& input : step.inputs) derived_from_.insert(input.buffer);
  readers_.emplace_back();
  writers_.push_back(-1);
  derivable_.push_back(true);
  return View::Dense(before_[place].emplace_back(std::move(step)).outputs[0], dims,
                     RowMajor(dims.size()));
}

}  // namespace scull::fusing
