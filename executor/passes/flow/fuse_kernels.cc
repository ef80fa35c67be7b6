// The pass FuseKernels lets products and convolutions do the work around them, which saves passes
// over memory. It makes seven sweeps over the steps:
//
//   JoinNormalization   the maps of batch norm's formula become one kNormalize
//   MaskGradient        batch norm's gradient takes over the mask of the ReLU after it
//   JoinActivation      batch norm and its gradient take over any other activation and its gradient
//   ScatterOntoSum      a scatter takes over the sum of its table and another
//   ExtendResult        a product takes over the bias, addend, activation or moments of its result
//   JoinSums            products that add up to one sum each take the sum so far as their addend
//   NormalizeOnReading  convolutions take over the kNormalize of their input
//
// It runs before FuseMaps, while each map still computes one instruction. A step that takes over a
// later one moves to that one's place, where the operands of both exist.
#include <algorithm>
#include <set>

#include "scull/executor/cpu/kernels/channels/normalization.h"
#include "scull/executor/cpu/kernels/conv/conv_spec.h"
#include "scull/executor/passes/passes.h"
#include "scull/executor/plan/map_assembler.h"

namespace scull {
namespace {

using Kind = MapInstruction::Kind;

// The positions of the inputs of a step with a Fusion, as in cpu::FusedOperands, and their number.
enum FusedInput : uint8_t {
  kFusedWeights = 1,
  kFusedBias,
  kFusedAddend,
  kMean,
  kScale,
  kShift,
  kFusedInputs
};
// The positions of the inputs of kNormalize, and of those that kNormalizeGrad has in other places.
enum NormalizeInput : uint8_t { kOwnMean = 1, kOwnScale, kOwnShift, kOwnAddend };
constexpr size_t kGradient = 4;

// The innermost size of a product's or a convolution's result.
int64_t ChannelsOf(const Step& step) { return step.kernel().channels(step.call.spec); }

// Whether the step is an activation, which has one input, or the gradient of one, which has two.
bool IsActivation(const Step& step, size_t inputs) {
  return step.call.spec.Holds<cpu::ActivationSpec>() && step.inputs.size() == inputs;
}

class KernelFuser {
 public:
  KernelFuser(Flow& flow, const Device& device)
      : flow_(flow),
        device_(device),
        readers_(flow.Readers()),
        writers_(flow.Writers()),
        derivable_(DerivableBuffers(flow)),
        dead_(flow.steps.size()),
        before_(flow.steps.size()) {}

  void Run() {
    for (const auto rewrite :
         {&KernelFuser::JoinNormalization, &KernelFuser::MaskGradient, &KernelFuser::JoinActivation,
          &KernelFuser::ScatterOntoSum, &KernelFuser::ExtendResult, &KernelFuser::JoinSums,
          &KernelFuser::NormalizeOnReading}) {
      for (int i = 0; i < std::ssize(dead_); ++i) {
        if (!dead_[i]) (this->*rewrite)(i);
      }
    }
    std::vector<Step> steps;
    for (size_t i = 0; i < dead_.size(); ++i) {
      std::ranges::move(before_[i], std::back_inserter(steps));
      if (!dead_[i]) steps.push_back(std::move(flow_.steps[i]));
    }
    flow_.steps = std::move(steps);
  }

 private:
  // Whether `step`, which may be -1, is a map that computes `op` and writes no state.
  bool IsMapOf(int step, Scalar op) const {
    if (step < 0 || !flow_.steps[step].is_map() || flow_.WritesState(flow_.steps[step]))
      return false;
    const MapInstruction& last = flow_.steps[step].map.instructions.back();
    return last.kind == Kind::kCompute && last.op == op;
  }

  // The operands of a map that is just a float32 `op`, where null stands for the constant 0. Empty
  // if the step is anything else.
  std::vector<const View*> OperandsOf(int step, Scalar op) const {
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

  // Whether the view walks all of that buffer in sequence.
  bool IsAll(const View* view, int buffer) const {
    return view != nullptr && view->buffer == buffer && flow_.IsWhole(*view);
  }
  bool IsWhole(const View* view) const { return view != nullptr && flow_.IsWhole(*view); }

  // The view as one value for each of the innermost `channels`, if it is that.
  static std::optional<View> PerChannel(const View* view, int64_t channels) {
    if (view == nullptr || view->dims.empty() || view->dims.back() != channels) return std::nullopt;
    if (view->strides != Ints{0, 1} && view->strides != Ints{1}) return std::nullopt;
    return View{view->buffer, view->offset, {channels}, {1}};
  }

  // Whether nothing but its `readers_` needs the buffer.
  bool MayVanish(int buffer) const {
    return flow_.buffers[buffer].kind == Buffer::Kind::kTemporary &&
           !derived_from_.contains(buffer);
  }

  // The one step that needs the buffer, or -1 if there is not exactly one.
  int OnlyReader(int buffer) const {
    return MayVanish(buffer) && readers_[buffer].size() == 1 ? readers_[buffer][0] : -1;
  }

  // The step that writes the temporary that `view` is the whole of, or -1.
  int WriterOf(const View* view) const {
    return IsWhole(view) && flow_.buffers[view->buffer].kind == Buffer::Kind::kTemporary
               ? writers_[view->buffer]
               : -1;
  }

  // The other operand, if the buffer's only reader is `op` of all of it and that.
  const View* OtherOperand(int buffer, Scalar op) const {
    const std::vector<const View*> operands = OperandsOf(OnlyReader(buffer), op);
    for (size_t side = 0; side < operands.size(); ++side) {
      const View* other = operands[1 - side];
      if (IsAll(operands[side], buffer) && other != nullptr && other->buffer != buffer)
        return other;
    }
    return nullptr;
  }

  // Whether a kernel's operand, which is dense in some order, is all of that buffer.
  bool Covers(const View& operand, int buffer) const {
    return operand.buffer == buffer && operand.size() == flow_.buffers[buffer].size();
  }

  // The activation that `step`, which may be -1, applies to all of the buffer.
  Activation ActivationOf(int step, int buffer) const {
    if (step >= 0 && IsActivation(flow_.steps[step], 1) &&
        Covers(flow_.steps[step].inputs[0], buffer))
      return flow_.steps[step].call.spec.As<cpu::ActivationSpec>().activation;
    const std::vector<const View*> operands = OperandsOf(step, Scalar::kMax);
    const bool is_relu = !operands.empty() && IsAll(operands[0], buffer) && operands[1] == nullptr;
    return is_relu ? Activation::kRelu : Activation::kNone;
  }

  // Whether two products are of a size that would run side by side, unless one waited for the
  // other.
  bool MayOverlap(int step, int other) const {
    const auto is_middling = [this](int product) {
      const Cost cost = CostOf(flow_, flow_.steps[product]);
      return flow_.steps[product].has_fusion() && !cost.is_tiny() && !cost.fills_machine();
    };
    return other >= 0 && is_middling(step) && is_middling(other);
  }

  // Whether the buffer becomes a state's new value, as an optimizer's momentum does. If a product
  // took over that sum, the update would be split into three passes over memory.
  bool IsStoredInState(int buffer) const {
    return std::ranges::any_of(readers_[buffer],
                               [this](int step) { return flow_.WritesState(flow_.steps[step]); });
  }

  bool IsDerivable(const View& view) const {
    return view.buffer == View::kIndex || derivable_[view.buffer];
  }

  void Remove(int step) {
    for (const int id : flow_.steps[step].BuffersRead()) std::erase(readers_[id], step);
    dead_[step] = true;
  }

  // Replaces the step at `place`.
  void Put(int place, Step step) {
    Remove(place);
    for (const int id : step.BuffersRead()) {
      if (std::ranges::count(readers_[id], place) == 0) readers_[id].push_back(place);
    }
    for (const int output : step.outputs) writers_[output] = place;
    flow_.steps[place] = std::move(step);
    dead_[place] = false;
  }

  // Adds a step on weights alone just before `place`, gives it a new output of `dims`, and returns
  // that. SplitDerived will move the step out of the run.
  View Derive(int place, Step step, const Ints& dims) {
    step.outputs = {flow_.Add({Buffer::Kind::kTemporary, DType::kFloat32, dims})};
    for (const View& input : step.inputs) derived_from_.insert(input.buffer);
    readers_.emplace_back();
    writers_.push_back(-1);
    derivable_.push_back(true);
    return View::Dense(before_[place].emplace_back(std::move(step)).outputs[0], dims,
                       RowMajor(dims.size()));
  }

  // (x - mean) * scale + shift, with any addend and activation after it, becomes one kNormalize.
  void JoinNormalization(int first) {
    const std::vector<const View*> operands = OperandsOf(first, Scalar::kSub);
    if (operands.empty() || !IsWhole(operands[0]) || operands[0]->dims.size() != 2) return;
    cpu::NormalizeSpec spec{operands[0]->dims[0], operands[0]->dims[1]};
    const std::optional<View> mean = PerChannel(operands[1], spec.width);
    if (!mean) return;
    Step joined{.name = flow_.steps[first].name, .inputs = {*operands[0], *mean}};
    std::vector<int> chain = {first};
    const auto end = [&] { return flow_.steps[chain.back()].outputs[0]; };
    for (const Scalar op : {Scalar::kMul, Scalar::kAdd}) {
      const std::optional<View> operand = PerChannel(OtherOperand(end(), op), spec.width);
      if (!operand) return;
      joined.inputs.push_back(*operand);
      chain.push_back(OnlyReader(end()));
    }
    if (const View* addend = OtherOperand(end(), Scalar::kAdd); IsWhole(addend)) {
      spec.has_addend = true;
      joined.inputs.push_back(*addend);
      chain.push_back(OnlyReader(end()));
    }
    spec.activation = ActivationOf(OnlyReader(end()), end());
    const bool activates = spec.activation != Activation::kNone;
    if (activates) chain.push_back(OnlyReader(end()));
    // If further maps follow, FuseMaps can join the chain with them, which is better. The
    // exception is a chain that will be folded into a convolution's weights.
    const int writer = WriterOf(operands[0]);
    const bool folds = writer >= 0 && flow_.steps[writer].Is(kernels::kConv) && IsDerivable(*mean);
    if (!activates && !folds && std::ranges::any_of(readers_[end()], [&](int reader) {
          return flow_.steps[reader].is_map();
        }))
      return;
    joined.call = {&kernels::kNormalize, spec};
    joined.outputs = {end()};
    if (!device_.Supports(joined.call)) return;
    for (const int step : chain) Remove(step);
    Put(chain.back(), std::move(joined));
  }

  // Whether a kNormalize is the op's own, and not another formula on the op's mean. Only the op can
  // read the biased variance, so only its scale is a weight over the root of that plus epsilon.
  bool IsBatchNorm(const Step& norm) const {
    int buffer = norm.inputs[kOwnScale].buffer;
    for (const Scalar op : {Scalar::kDiv, Scalar::kSqrt, Scalar::kAdd}) {
      if (!IsMapOf(writers_[buffer], op) || flow_.steps[writers_[buffer]].inputs.empty())
        return false;
      buffer = flow_.steps[writers_[buffer]].inputs.back().buffer;
    }
    const int moments = writers_[buffer];
    return moments >= 0 && flow_.steps[moments].Is(kernels::kMoments) &&
           flow_.steps[moments].outputs == std::vector{norm.inputs[kOwnMean].buffer, buffer};
  }

  // Whether `forward` is the batch norm, with that activation and no addend, whose gradient the
  // kNormalizeGrad is.
  bool IsForwardOf(const Step& forward, const Step& gradient, Activation activation) const {
    return forward.Is(kernels::kNormalize) &&
           forward.call.spec.As<cpu::NormalizeSpec>().activation == activation &&
           forward.inputs.size() <= kOwnAddend &&
           forward.inputs[0].buffer == gradient.inputs[0].buffer &&
           forward.inputs[kOwnMean] == gradient.inputs[kOwnMean] && IsBatchNorm(forward);
  }

  // The kNormalizeGrad that takes `dy` from after the activation.
  static Step WithActivation(Step gradient, const Step& forward, Activation activation,
                             const View& dy) {
    gradient.call.spec.Edit<cpu::NormalizeSpec>().activation = activation;
    gradient.inputs[kOwnScale] = forward.inputs[kOwnScale];
    gradient.inputs[kGradient] = dy;
    gradient.inputs.push_back(forward.inputs[kOwnShift]);
    return gradient;
  }

  // Batch norm's gradient works out the ReLU's mask again, so the ReLU's result need not be kept.
  // The steps that it replaces are select(0 < result, dy, 0).
  void MaskGradient(int place) {
    Step step = flow_.steps[place];
    if (!step.Is(kernels::kNormalizeGrad)) return;
    const View gradient = step.inputs[kGradient];
    // A kernel's operand is dense in some order, so it can be seen as one run of memory.
    const View flat{gradient.buffer, gradient.offset, {gradient.size()}, {1}};
    const int select = WriterOf(&flat);
    const std::vector<const View*> choice = OperandsOf(select, Scalar::kSelect);
    if (choice.empty() || !IsWhole(choice[1]) || choice[2] != nullptr ||
        OnlyReader(gradient.buffer) != place)
      return;
    const int less = WriterOf(choice[0]);
    const std::vector<const View*> compared = OperandsOf(less, Scalar::kLess);
    if (compared.empty() || compared[0] != nullptr || WriterOf(compared[1]) < 0 ||
        OnlyReader(choice[0]->buffer) != select)
      return;
    const Step& forward = flow_.steps[WriterOf(compared[1])];
    if (!IsForwardOf(forward, step, Activation::kRelu)) return;
    step = WithActivation(step, forward, Activation::kRelu, *choice[1]);
    if (!device_.Supports(step.call)) return;
    Remove(select);
    Remove(less);
    Put(place, std::move(step));
  }

  // Any other activation's gradient reads the activation's input. Batch norm's gradient works that
  // out again, so that it need not be stored and the forward kernel can apply the activation.
  void JoinActivation(int place) {
    const Step& gradient = flow_.steps[place];
    if (!gradient.Is(kernels::kNormalizeGrad) || gradient.inputs.size() > kGradient + 1) return;
    const int pulled_back = gradient.inputs[kGradient].buffer, pull = writers_[pulled_back];
    if (OnlyReader(pulled_back) != place || pull < 0 || !IsActivation(flow_.steps[pull], 2) ||
        !Covers(gradient.inputs[kGradient], pulled_back))
      return;
    const Views operands = flow_.steps[pull].inputs;
    const int normalized = operands[0].buffer, norm = writers_[normalized];
    const std::vector<int>& readers = readers_[normalized];
    if (norm < 0 || !MayVanish(normalized) || !Covers(operands[0], normalized) ||
        operands[1].buffer == normalized || readers.size() != 2 ||
        !IsForwardOf(flow_.steps[norm], gradient, Activation::kNone))
      return;
    const int apply = readers[0] == pull ? readers[1] : readers[0];
    const Activation activation = flow_.steps[pull].call.spec.As<cpu::ActivationSpec>().activation;
    Step forward = flow_.steps[norm];
    forward.call.spec.Edit<cpu::NormalizeSpec>().activation = activation;
    forward.outputs = flow_.steps[apply].outputs;
    Step backward = WithActivation(gradient, forward, activation, operands[1]);
    if (ActivationOf(apply, normalized) != activation || !device_.Supports(forward.call) ||
        !device_.Supports(backward.call))
      return;
    Remove(norm);
    Remove(pull);
    Put(apply, std::move(forward));
    Put(place, std::move(backward));
  }

  // The gradient of a table that is used twice, as a tied embedding is, is a sum with a scatter.
  // Scattering onto the other term spares a second table, and two passes over it.
  void ScatterOntoSum(int place) {
    const Step& scatter = flow_.steps[place];
    if (!scatter.Is(kernels::kScatter) || device_.chip() != nullptr) return;
    const int table = scatter.outputs[0], sum = OnlyReader(table);
    const View* base = OtherOperand(table, Scalar::kAdd);
    // A term that a map computes, such as a momentum, is better left to FuseMaps.
    // A list of the table's size could be taken for the operand that the kernel may overwrite.
    if (!IsWhole(base) || WriterOf(base) < 0 || flow_.steps[WriterOf(base)].is_map() ||
        flow_.buffers[scatter.inputs[0].buffer].size() == base->size())
      return;
    Step joined{.name = scatter.name,
                .call = {&kernels::kScatterOnto, scatter.call.spec},
                .inputs = {*base, scatter.inputs[0], scatter.inputs[1]},
                .outputs = flow_.steps[sum].outputs};
    Remove(place);
    Put(sum, std::move(joined));
  }

  // Whether `norm`, which reads the result of `conv`, is a kNormalize that Fold can take away.
  bool CanFold(const Step& norm, Step& conv) const {
    if (!norm.Is(kernels::kNormalize) || !conv.Is(kernels::kConv) || conv.fusion().addend)
      return false;
    const auto derivable = [this](const View& view) { return IsDerivable(view); };
    const int result = conv.outputs[0];
    return norm.call.spec.As<cpu::NormalizeSpec>().width == ChannelsOf(conv) &&
           norm.inputs[0].buffer == result &&
           std::ranges::count(norm.inputs, result, &View::buffer) == 1 &&
           conv.inputs[kFusedWeights].size() > 0 && derivable(conv.inputs[kFusedWeights]) &&
           derivable(conv.inputs[kFusedBias]) &&
           std::all_of(&norm.inputs[kOwnMean], &norm.inputs[kOwnShift] + 1, derivable);
  }

  // With fixed statistics, batch norm only scales the filter and moves the bias. This gives `conv`
  // such a filter and bias. The maps store to -1, which Derive replaces by a new buffer.
  void Fold(const Step& norm, int place, Step& conv) {
    const View filter = conv.inputs[kFusedWeights];
    const int64_t channels = ChannelsOf(conv);
    const Ints dims = {channels, filter.size() / channels};
    MapAssembler scaled(flow_, dims), moved(flow_, {channels});
    scaled.Store(scaled.Compute(Scalar::kMul, DType::kFloat32,
                                {scaled.Load(*filter.Reshaped(dims)),
                                 scaled.Load(*norm.inputs[kOwnScale].Reshaped({channels, 1}))}),
                 -1);
    const auto apply = [&](Scalar op, int value, int input) {
      return moved.Compute(op, DType::kFloat32, {value, moved.Load(norm.inputs[input])});
    };
    const int centered =
        conv.fusion().bias
            ? apply(Scalar::kSub, moved.Load(conv.inputs[kFusedBias]), kOwnMean)
            : moved.Compute(Scalar::kNeg, DType::kFloat32, {moved.Load(norm.inputs[kOwnMean])});
    moved.Store(apply(Scalar::kAdd, apply(Scalar::kMul, centered, kOwnScale), kOwnShift), -1);
    conv.inputs[kFusedWeights] = Derive(place, scaled.Finish(norm.name), filter.dims);
    conv.inputs[kFusedBias] = Derive(place, moved.Finish(norm.name), {channels});
    conv.fusion().bias = true;
  }

  // A product or convolution takes over the next thing that is done to its result. It moves on, and
  // so gets another turn.
  void ExtendResult(int place) {
    if (!flow_.steps[place].has_fusion()) return;
    Step step = flow_.steps[place];
    Fusion& fusion = step.fusion();
    const int result = step.outputs[0], next = OnlyReader(result);
    if (TakeMoments(place) || next < 0 || fusion.activation != Activation::kNone) return;
    step.inputs.resize(kFusedInputs);
    const Step& follower = flow_.steps[next];
    const View* other = OtherOperand(result, Scalar::kAdd);
    const bool folds = CanFold(follower, step);
    if (folds) {
      fusion.activation = follower.call.spec.As<cpu::NormalizeSpec>().activation;
      fusion.addend = follower.inputs.size() > kOwnAddend;
      if (fusion.addend) step.inputs[kFusedAddend] = follower.inputs[kOwnAddend];
    } else if (const auto bias = PerChannel(other, ChannelsOf(step));
               bias && !fusion.bias && !fusion.addend) {
      fusion.bias = true;
      step.inputs[kFusedBias] = *bias;
    } else if (IsWhole(other) && !fusion.addend && !MayOverlap(place, WriterOf(other)) &&
               !IsStoredInState(follower.outputs[0])) {
      fusion.addend = true;
      step.inputs[kFusedAddend] = *other;
    } else if (IsActivation(follower, 2) && Covers(follower.inputs[1], result) &&
               follower.inputs[0].buffer != result && !fusion.addend) {
      fusion.addend = fusion.pulls_back = true;
      fusion.activation = follower.call.spec.As<cpu::ActivationSpec>().activation;
      step.inputs[kFusedAddend] = follower.inputs[0];
    } else {
      fusion.activation = ActivationOf(next, result);
      if (fusion.activation == Activation::kNone) return;
    }
    if (!device_.Supports(step.call)) return;
    if (folds) Fold(follower, next, step);
    step.outputs = follower.outputs;
    Remove(place);
    Put(next, std::move(step));
  }

  // The matrix product that starts the chain which ends at `last`, in which each one's result is
  // only the next one's addend. It is -1 unless that product could take an addend too.
  int StartOfSum(int last) {
    for (int link = last; link >= 0 && flow_.steps[link].Is(kernels::kMatmul);) {
      const Step& product = flow_.steps[link];
      const Fusion& fusion = flow_.steps[link].fusion();
      if (fusion.activation != Activation::kNone || fusion.moments) break;
      if (!fusion.addend) return link;
      const View& addend = product.inputs[kFusedAddend];
      const bool is_only_added =
          OnlyReader(addend.buffer) == link &&
          std::ranges::count(product.inputs, addend.buffer, &View::buffer) == 1;
      link = is_only_added ? WriterOf(&addend) : -1;
    }
    return -1;
  }

  // A product with an addend cannot take another, as a layer with an adapter would for its
  // residual. The start of its chain can, if the other term exists by then.
  void JoinSums(int place) {
    if (!flow_.steps[place].Is(kernels::kMatmul) || !flow_.steps[place].fusion().addend) return;
    const int result = flow_.steps[place].outputs[0], sum = OnlyReader(result),
              start = StartOfSum(place);
    const View* other = OtherOperand(result, Scalar::kAdd);
    if (start < 0 || !IsWhole(other) || writers_[other->buffer] >= start ||
        IsStoredInState(flow_.steps[sum].outputs[0]))
      return;
    Step first = flow_.steps[start], last = flow_.steps[place];
    first.inputs.resize(kFusedInputs);
    first.inputs[kFusedAddend] = *other;
    first.fusion().addend = true;
    if (!device_.Supports(first.call)) return;
    last.outputs = flow_.steps[sum].outputs;
    Remove(place);
    Put(start, std::move(first));
    Put(sum, std::move(last));
  }

  // The product at `place` takes over a kMoments of its result, if there is one.
  bool TakeMoments(int place) {
    Step step = flow_.steps[place];
    for (const int reader : readers_[step.outputs[0]]) {
      const Step& moments = flow_.steps[reader];
      if (!moments.Is(kernels::kMoments) ||
          moments.call.spec.As<cpu::MomentsSpec>().width != ChannelsOf(step) ||
          moments.inputs[0].size() != flow_.buffers[step.outputs[0]].size()) {
        continue;
      }
      step.fusion().moments = true;
      step.outputs.insert(step.outputs.end(), moments.outputs.begin(), moments.outputs.end());
      if (!device_.Supports(step.call)) return false;
      Remove(reader);
      Put(place, std::move(step));
      return true;
    }
    return false;
  }

  // If only convolutions read a normalised image, each normalises as it reads, forward and
  // backward. The image then never reaches memory.
  void NormalizeOnReading(int place) {
    const Step& norm = flow_.steps[place];
    if (!norm.Is(kernels::kNormalize) || norm.inputs.size() > kOwnAddend) return;
    const auto& spec = norm.call.spec.As<cpu::NormalizeSpec>();
    const int image = norm.outputs[0];
    if (!MayVanish(image)) return;
    std::vector<std::pair<int, Step>> changed;
    for (const int reader : readers_[image]) {
      Step& step = changed.emplace_back(reader, flow_.steps[reader]).second;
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
      std::copy_n(&norm.inputs[kOwnMean], 3, &step.inputs[kMean]);
      if (!device_.Supports(step.call)) return;
    }
    for (auto& [reader, step] : changed) Put(reader, std::move(step));
    Remove(place);
  }

  Flow& flow_;
  const Device& device_;
  std::vector<std::vector<int>> readers_;
  std::vector<int> writers_;
  std::vector<bool> derivable_;            // For each buffer; see DerivableBuffers.
  std::vector<bool> dead_;                 // For each step, whether another has taken it over.
  std::vector<std::vector<Step>> before_;  // For each step, those that Derive has put before it.
  std::set<int> derived_from_;             // What the steps in `before_` read.
};

}  // namespace

void FuseKernels(Flow& flow, const Device& device) { KernelFuser(flow, device).Run(); }

}  // namespace scull
