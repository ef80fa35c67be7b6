// The sweeps that turn batch norm, and the work around it, into fewer steps.
#include <algorithm>

#include "scull/executor/cpu/kernels/channels/normalization.h"
#include "scull/executor/cpu/kernels/conv/conv_spec.h"
#include "scull/executor/passes/fusion/sweeps.h"

namespace scull::fusing {
namespace {

// The position of the result's gradient among the inputs of a kNormalizeGrad.
constexpr size_t kNormGradient = 4;

// Whether a kNormalize is the op's own, and not another formula on the op's mean. Only the op can
// read the biased variance, so only its scale is a weight over the root of that plus epsilon.
bool IsBatchNorm(const FlowEditor& editor, const Step& norm) {
  int buffer = norm.inputs[kNormScale].buffer;
  for (const Scalar op : {Scalar::kDiv, Scalar::kSqrt, Scalar::kAdd}) {
    if (!editor.IsMapOf(editor.writer(buffer), op) ||
        editor.step(editor.writer(buffer)).inputs.empty())
      return false;
    buffer = editor.step(editor.writer(buffer)).inputs.back().buffer;
  }
  const int moments = editor.writer(buffer);
  return moments >= 0 && editor.step(moments).Is(kernels::kMoments) &&
         editor.step(moments).outputs == std::vector{norm.inputs[kNormMean].buffer, buffer};
}

// Whether `forward` is the batch norm, with that activation and no addend, whose gradient the
// kNormalizeGrad is.
bool IsForwardOf(const FlowEditor& editor, const Step& forward, const Step& gradient,
                 Activation activation) {
  return forward.Is(kernels::kNormalize) &&
         forward.call.spec.As<cpu::NormalizeSpec>().activation == activation &&
         forward.inputs.size() <= kNormAddend &&
         forward.inputs[0].buffer == gradient.inputs[0].buffer &&
         forward.inputs[kNormMean] == gradient.inputs[kNormMean] && IsBatchNorm(editor, forward);
}

// The kNormalizeGrad that takes `dy` from after the activation.
Step GradientWithActivation(Step gradient, const Step& forward, Activation activation,
                            const View& dy) {
  gradient.call.spec.Edit<cpu::NormalizeSpec>().activation = activation;
  gradient.inputs[kNormScale] = forward.inputs[kNormScale];
  gradient.inputs[kNormGradient] = dy;
  gradient.inputs.push_back(forward.inputs[kNormShift]);
  return gradient;
}

}  // namespace

// (x - mean) * scale + shift, with any addend and activation after it, becomes one kNormalize.
void JoinNormalization(FlowEditor& editor, int first) {
  const std::vector<const View*> operands = editor.OperandsOf(first, Scalar::kSub);
  if (operands.empty() || !editor.IsWhole(operands[0]) || operands[0]->dims.size() != 2) return;
  cpu::NormalizeSpec spec{operands[0]->dims[0], operands[0]->dims[1]};
  const std::optional<View> mean = PerChannel(operands[1], spec.width);
  if (!mean) return;
  Step joined{.name = editor.step(first).name, .inputs = {*operands[0], *mean}};
  std::vector<int> chain = {first};
  const auto end = [&] { return editor.step(chain.back()).outputs[0]; };
  for (const Scalar op : {Scalar::kMul, Scalar::kAdd}) {
    const std::optional<View> operand = PerChannel(editor.OtherOperand(end(), op), spec.width);
    if (!operand) return;
    joined.inputs.push_back(*operand);
    chain.push_back(editor.OnlyReader(end()));
  }
  if (const View* addend = editor.OtherOperand(end(), Scalar::kAdd); editor.IsWhole(addend)) {
    spec.has_addend = true;
    joined.inputs.push_back(*addend);
    chain.push_back(editor.OnlyReader(end()));
  }
  spec.activation = editor.ActivationOf(editor.OnlyReader(end()), end());
  const bool activates = spec.activation != Activation::kNone;
  if (activates) chain.push_back(editor.OnlyReader(end()));
  // If further maps follow, FuseMaps can join the chain with them, which is better. The
  // exception is a chain that will be folded into a convolution's weights.
  const int writer = editor.WriterOf(operands[0]);
  const bool folds =
      writer >= 0 && editor.step(writer).Is(kernels::kConv) && editor.IsDerivable(*mean);
  if (!activates && !folds && std::ranges::any_of(editor.readers(end()), [&](int reader) {
        return editor.step(reader).is_map();
      }))
    return;
  joined.call = {&kernels::kNormalize, spec};
  joined.outputs = {end()};
  if (!editor.device().Supports(joined.call)) return;
  for (const int step : chain) editor.Remove(step);
  editor.Put(chain.back(), std::move(joined));
}

// Batch norm's gradient works out the ReLU's mask again, so the ReLU's result need not be kept.
// The steps that it replaces are select(0 < result, dy, 0).
void MaskGradient(FlowEditor& editor, int place) {
  Step step = editor.step(place);
  if (!step.Is(kernels::kNormalizeGrad)) return;
  const View gradient = step.inputs[kNormGradient];
  // A kernel's operand is dense in some order, so it can be seen as one run of memory.
  const View flat{gradient.buffer, gradient.offset, {gradient.size()}, {1}};
  const int select = editor.WriterOf(&flat);
  const std::vector<const View*> choice = editor.OperandsOf(select, Scalar::kSelect);
  if (choice.empty() || !editor.IsWhole(choice[1]) || choice[2] != nullptr ||
      editor.OnlyReader(gradient.buffer) != place)
    return;
  const int less = editor.WriterOf(choice[0]);
  const std::vector<const View*> compared = editor.OperandsOf(less, Scalar::kLess);
  if (compared.empty() || compared[0] != nullptr || editor.WriterOf(compared[1]) < 0 ||
      editor.OnlyReader(choice[0]->buffer) != select)
    return;
  const Step& forward = editor.step(editor.WriterOf(compared[1]));
  if (!IsForwardOf(editor, forward, step, Activation::kRelu)) return;
  step = GradientWithActivation(step, forward, Activation::kRelu, *choice[1]);
  if (!editor.device().Supports(step.call)) return;
  editor.Remove(select);
  editor.Remove(less);
  editor.Put(place, std::move(step));
}

// Any other activation's gradient reads the activation's input. Batch norm's gradient works that
// out again, so that it need not be stored and the forward kernel can apply the activation.
void JoinNormActivation(FlowEditor& editor, int place) {
  const Step& gradient = editor.step(place);
  if (!gradient.Is(kernels::kNormalizeGrad) || gradient.inputs.size() > kNormGradient + 1) return;
  const int pulled_back = gradient.inputs[kNormGradient].buffer, pull = editor.writer(pulled_back);
  if (editor.OnlyReader(pulled_back) != place || pull < 0 || !IsActivation(editor.step(pull), 2) ||
      !editor.Covers(gradient.inputs[kNormGradient], pulled_back))
    return;
  const Views operands = editor.step(pull).inputs;
  const int normalized = operands[0].buffer, norm = editor.writer(normalized);
  const std::vector<int>& readers = editor.readers(normalized);
  if (norm < 0 || !editor.MayVanish(normalized) || !editor.Covers(operands[0], normalized) ||
      operands[1].buffer == normalized || readers.size() != 2 ||
      !IsForwardOf(editor, editor.step(norm), gradient, Activation::kNone))
    return;
  const int apply = readers[0] == pull ? readers[1] : readers[0];
  const Activation activation = editor.step(pull).call.spec.As<cpu::ActivationSpec>().activation;
  Step forward = editor.step(norm);
  forward.call.spec.Edit<cpu::NormalizeSpec>().activation = activation;
  forward.outputs = editor.step(apply).outputs;
  Step backward = GradientWithActivation(gradient, forward, activation, operands[1]);
  if (editor.ActivationOf(apply, normalized) != activation ||
      !editor.device().Supports(forward.call) || !editor.device().Supports(backward.call))
    return;
  editor.Remove(norm);
  editor.Remove(pull);
  editor.Put(apply, std::move(forward));
  editor.Put(place, std::move(backward));
}

// If only convolutions read a normalised image, each normalises as it reads, forward and
// backward. The image then never reaches memory.
void NormalizeOnReading(FlowEditor& editor, int place) {
  const Step& norm = editor.step(place);
  if (!norm.Is(kernels::kNormalize) || norm.inputs.size() > kNormAddend) return;
  const auto& spec = norm.call.spec.As<cpu::NormalizeSpec>();
  const int image = norm.outputs[0];
  if (!editor.MayVanish(image)) return;
  std::vector<std::pair<int, Step>> changed;
  for (const int reader : editor.readers(image)) {
    Step& step = changed.emplace_back(reader, editor.step(reader)).second;
    if (!step.call.spec.Holds<cpu::ConvSpec>()) return;
    auto& conv = step.call.spec.Edit<cpu::ConvSpec>();
    if (conv.fusion.normalizes_input || conv.in_channels != spec.width ||
        step.inputs[0].buffer != image || step.inputs[0].offset % spec.width != 0 ||
        std::ranges::count(step.inputs, image, &View::buffer) > 1) {
      return;
    }
    conv.fusion.normalizes_input = true;
    conv.fusion.input_activation = spec.activation;
    step.inputs.resize(kFusedInputs);
    step.inputs[0].buffer = norm.inputs[0].buffer;
    std::copy_n(&norm.inputs[kNormMean], 3, &step.inputs[kFusedMean]);
    if (!editor.device().Supports(step.call)) return;
  }
  for (auto& [reader, step] : changed) editor.Put(reader, std::move(step));
  editor.Remove(place);
}

}  // namespace scull::fusing
