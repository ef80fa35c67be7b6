// The sweeps in which a product, a convolution or a scatter takes over what is done to its result.
#include <algorithm>

#include "scull/executor/cpu/kernels/channels/normalization.h"
#include "scull/executor/passes/fusion/sweeps.h"
#include "scull/executor/plan/map_assembler.h"

namespace scull::fusing {
namespace {

// The innermost size of a product's or a convolution's result.
int64_t ChannelsOf(const Step& step) { return step.kernel().channels(step.call.spec); }

// Whether two products are of a size that would run side by side, unless one waited for the
// other.
bool MayOverlap(const FlowEditor& editor, int step, int other) {
  const auto is_middling = [&](int product) {
    const Cost cost = CostOf(editor.flow(), editor.step(product));
    return editor.step(product).has_fusion() && !cost.is_tiny() && !cost.fills_machine();
  };
  return other >= 0 && is_middling(step) && is_middling(other);
}

// Whether the buffer becomes a state's new value, as an optimizer's momentum does. If a product
// took over that sum, the update would be split into three passes over memory.
bool IsStoredInState(const FlowEditor& editor, int buffer) {
  return std::ranges::any_of(editor.readers(buffer), [&](int step) {
    return editor.flow().WritesState(editor.step(step));
  });
}

// Whether `norm`, which reads the result of `conv`, is a kNormalize that FoldNorm can take away.
bool CanFoldNorm(const FlowEditor& editor, const Step& norm, Step& conv) {
  if (!norm.Is(kernels::kNormalize) || !conv.Is(kernels::kConv) || conv.fusion().addend)
    return false;
  const auto derivable = [&](const View& view) { return editor.IsDerivable(view); };
  const int result = conv.outputs[0];
  return norm.call.spec.As<cpu::NormalizeSpec>().width == ChannelsOf(conv) &&
         norm.inputs[0].buffer == result &&
         std::ranges::count(norm.inputs, result, &View::buffer) == 1 &&
         conv.inputs[kFusedWeights].size() > 0 && derivable(conv.inputs[kFusedWeights]) &&
         derivable(conv.inputs[kFusedBias]) &&
         std::all_of(&norm.inputs[kNormMean], &norm.inputs[kNormShift] + 1, derivable);
}

// With fixed statistics, batch norm only scales the filter and moves the bias. This gives `conv`
// such a filter and bias. The maps store to -1, which Derive replaces by a new buffer.
void FoldNorm(FlowEditor& editor, const Step& norm, int place, Step& conv) {
  const View filter = conv.inputs[kFusedWeights];
  const int64_t channels = ChannelsOf(conv);
  const Ints dims = {channels, filter.size() / channels};
  MapAssembler scaled(editor.flow(), dims), moved(editor.flow(), {channels});
  scaled.Store(scaled.Compute(Scalar::kMul, DType::kFloat32,
                              {scaled.Load(*filter.Reshaped(dims)),
                               scaled.Load(*norm.inputs[kNormScale].Reshaped({channels, 1}))}),
               -1);
  const auto apply = [&](Scalar op, int value, int input) {
    return moved.Compute(op, DType::kFloat32, {value, moved.Load(norm.inputs[input])});
  };
  const int centered =
      conv.fusion().bias
          ? apply(Scalar::kSub, moved.Load(conv.inputs[kFusedBias]), kNormMean)
          : moved.Compute(Scalar::kNeg, DType::kFloat32, {moved.Load(norm.inputs[kNormMean])});
  moved.Store(apply(Scalar::kAdd, apply(Scalar::kMul, centered, kNormScale), kNormShift), -1);
  conv.inputs[kFusedWeights] = editor.Derive(place, scaled.Finish(norm.name), filter.dims);
  conv.inputs[kFusedBias] = editor.Derive(place, moved.Finish(norm.name), {channels});
  conv.fusion().bias = true;
}

// The product at `place` takes over a kMoments of its result, if there is one.
bool TakeMoments(FlowEditor& editor, int place) {
  Step step = editor.step(place);
  for (const int reader : editor.readers(step.outputs[0])) {
    const Step& moments = editor.step(reader);
    if (!moments.Is(kernels::kMoments) ||
        moments.call.spec.As<cpu::MomentsSpec>().width != ChannelsOf(step) ||
        moments.inputs[0].size() != editor.flow().buffers[step.outputs[0]].size()) {
      continue;
    }
    step.fusion().moments = true;
    step.outputs.insert(step.outputs.end(), moments.outputs.begin(), moments.outputs.end());
    if (!editor.device().Supports(step.call)) return false;
    editor.Remove(reader);
    editor.Put(place, std::move(step));
    return true;
  }
  return false;
}

// The matrix product that starts the chain which ends at `last`, in which each one's result is
// only the next one's addend. It is -1 unless that product could take an addend too.
int StartOfSum(const FlowEditor& editor, int last) {
  for (int link = last; link >= 0 && editor.step(link).Is(kernels::kMatmul);) {
    const Step& product = editor.step(link);
    const Fusion& fusion = editor.step(link).fusion();
    if (fusion.activation != Activation::kNone || fusion.moments) break;
    if (!fusion.addend) return link;
    const View& addend = product.inputs[kFusedAddend];
    const bool is_only_added =
        editor.OnlyReader(addend.buffer) == link &&
        std::ranges::count(product.inputs, addend.buffer, &View::buffer) == 1;
    link = is_only_added ? editor.WriterOf(&addend) : -1;
  }
  return -1;
}

}  // namespace

// The gradient of a table that is used twice, as a tied embedding is, is a sum with a scatter.
// Scattering onto the other term spares a second table, and two passes over it.
void ScatterOntoSum(FlowEditor& editor, int place) {
  const Step& scatter = editor.step(place);
  if (!scatter.Is(kernels::kScatter) || editor.device().chip() != nullptr) return;
  const int table = scatter.outputs[0], sum = editor.OnlyReader(table);
  const View* base = editor.OtherOperand(table, Scalar::kAdd);
  // A term that a map computes, such as a momentum, is better left to FuseMaps.
  // A list of the table's size could be taken for the operand that the kernel may overwrite.
  if (!editor.IsWhole(base) || editor.WriterOf(base) < 0 ||
      editor.step(editor.WriterOf(base)).is_map() ||
      editor.flow().buffers[scatter.inputs[0].buffer].size() == base->size())
    return;
  Step joined{.name = scatter.name,
              .call = {&kernels::kScatterOnto, scatter.call.spec},
              .inputs = {*base, scatter.inputs[0], scatter.inputs[1]},
              .outputs = editor.step(sum).outputs};
  editor.Remove(place);
  editor.Put(sum, std::move(joined));
}

// A product or convolution takes over the next thing that is done to its result. It moves on, and
// so gets another turn.
void ExtendResult(FlowEditor& editor, int place) {
  if (!editor.step(place).has_fusion()) return;
  Step step = editor.step(place);
  Fusion& fusion = step.fusion();
  const int result = step.outputs[0], next = editor.OnlyReader(result);
  if (TakeMoments(editor, place) || next < 0 || fusion.activation != Activation::kNone) return;
  step.inputs.resize(kFusedInputs);
  const Step& follower = editor.step(next);
  const View* other = editor.OtherOperand(result, Scalar::kAdd);
  const bool folds = CanFoldNorm(editor, follower, step);
  if (folds) {
    fusion.activation = follower.call.spec.As<cpu::NormalizeSpec>().activation;
    fusion.addend = follower.inputs.size() > kNormAddend;
    if (fusion.addend) step.inputs[kFusedAddend] = follower.inputs[kNormAddend];
  } else if (const auto bias = PerChannel(other, ChannelsOf(step));
             bias && !fusion.bias && !fusion.addend) {
    fusion.bias = true;
    step.inputs[kFusedBias] = *bias;
  } else if (editor.IsWhole(other) && !fusion.addend &&
             !MayOverlap(editor, place, editor.WriterOf(other)) &&
             !IsStoredInState(editor, follower.outputs[0])) {
    fusion.addend = true;
    step.inputs[kFusedAddend] = *other;
  } else if (IsActivation(follower, 2) && editor.Covers(follower.inputs[1], result) &&
             follower.inputs[0].buffer != result && !fusion.addend) {
    fusion.addend = fusion.pulls_back = true;
    fusion.activation = follower.call.spec.As<cpu::ActivationSpec>().activation;
    step.inputs[kFusedAddend] = follower.inputs[0];
  } else {
    fusion.activation = editor.ActivationOf(next, result);
    if (fusion.activation == Activation::kNone) return;
  }
  if (!editor.device().Supports(step.call)) return;
  if (folds) FoldNorm(editor, follower, next, step);
  step.outputs = follower.outputs;
  editor.Remove(place);
  editor.Put(next, std::move(step));
}

// A product with an addend cannot take another, as a layer with an adapter would for its
// residual. The start of its chain can, if the other term exists by then.
void JoinSums(FlowEditor& editor, int place) {
  if (!editor.step(place).Is(kernels::kMatmul) || !editor.step(place).fusion().addend) return;
  const int result = editor.step(place).outputs[0], sum = editor.OnlyReader(result),
            start = StartOfSum(editor, place);
  const View* other = editor.OtherOperand(result, Scalar::kAdd);
  if (start < 0 || !editor.IsWhole(other) || editor.writer(other->buffer) >= start ||
      IsStoredInState(editor, editor.step(sum).outputs[0]))
    return;
  Step first = editor.step(start), last = editor.step(place);
  first.inputs.resize(kFusedInputs);
  first.inputs[kFusedAddend] = *other;
  first.fusion().addend = true;
  if (!editor.device().Supports(first.call)) return;
  last.outputs = editor.step(sum).outputs;
  editor.Remove(place);
  editor.Put(start, std::move(first));
  editor.Put(sum, std::move(last));
}

}  // namespace scull::fusing
