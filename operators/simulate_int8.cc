#include "scull/operators/simulate_int8.h"

#include <algorithm>
#include <set>

#include "scull/framework/ir/editor.h"
#include "scull/framework/primitives.h"
#include "scull/operators/quantization/fake_quant.h"
#include "scull/operators/quantization/int8_layers.h"

namespace scull {
namespace {

// Sees each op as it is built, and rounds the operands of those that could run in int8.
class Simulator {
 public:
  Simulator(const Builder& builder, SimulateInt8Options options)
      : editor_(builder), options_(std::move(options)) {}

  void Rewrite(const std::string& type, const Attrs& attrs, Vars& inputs) {
    if (editor_.role() != Role::kForward || inputs.size() < 2) return;
    const int x = editor_.IdOf(inputs[0]), weights = editor_.IdOf(inputs[1]);
    if (!editor_.builder().status().ok()) return;
    if (type == "add" && inputs[0].type() == inputs[1].type()) {
      for (Var& operand : inputs) {
        const int id = editor_.graph().Unaliased(editor_.IdOf(operand));
        if (images_.contains(id)) operand = rounded_.at(id);
      }
      return;
    }
    const std::optional<int> axis =
        Int8ChannelAxis(type, attrs, inputs[0].type(), inputs[1].type());
    const Value* stored = axis ? StateBehind(editor_.graph(), weights) : nullptr;
    if (stored == nullptr || StateBehind(editor_.graph(), x) != nullptr || StaysFloat(*stored))
      return;
    const int id = editor_.graph().Unaliased(x);
    if (!rounded_.contains(id)) rounded_[id] = RoundedInput(inputs[0], *stored);
    if (type == "conv") images_.insert(id);
    inputs[0] = rounded_[id];
    inputs[1] = RoundedWeights(inputs[1], *axis);
  }

  void CheckPatterns() const {
    for (const std::string& pattern : options_.keep_float) {
      if (!matched_.contains(pattern))
        editor_.builder().Fail(
            InvalidArgument("the keep_float pattern '", pattern, "' matches no layer"));
    }
  }

 private:
  bool StaysFloat(const Value& weights) {
    bool stays = false;
    for (const std::string& pattern : options_.keep_float) {
      if (!MatchesPattern(editor_.scope(), pattern) && !MatchesPattern(weights.name, pattern))
        continue;
      matched_.insert(pattern);
      stays = true;
    }
    return stays;
  }

  // The input's range is state, which is named after the weights since a scope may hold several
  // layers.
  Var RoundedInput(const Var& x, const Value& weights) {
    const int uses = uses_[weights.name]++;
    const auto in_root = editor_.builder().InRootScope();
    return FakeQuant(Text("scull.int8.", weights.name, uses == 0 ? "" : Text(".", uses)), x);
  }

  // Each output channel gets its own scale. Folding batch norm in only scales each channel, so the
  // levels survive that.
  static Var RoundedWeights(const Var& weights, int axis) {
    constexpr int kHighestLevel = 127;  // The levels are symmetric about a zero point of 128.
    Ints others;
    for (int other = 0; other < weights.rank(); ++other) {
      if (other != axis) others.push_back(other);
    }
    const Var scale = ReduceMax(Abs(StopGradient(weights)), others, true) / kHighestLevel;
    return weights.builder().Op("fake_quant",
                                {weights, scale, weights.builder().Scalar(kHighestLevel + 1)});
  }

  const Editor editor_;
  const SimulateInt8Options options_;
  std::map<int, Var> rounded_;  // The fake-quantised form of each value that a layer reads.
  std::set<int> images_;        // What convolutions read. A residual sum then reads it rounded too.
  std::map<std::string, int> uses_;  // How many layers have read each weight so far.
  std::set<std::string> matched_;    // The keep_float patterns that have matched a layer.
};

}  // namespace

Builder::Guard SimulateInt8(const Builder& builder, const SimulateInt8Options& options) {
  const auto simulator = std::make_shared<Simulator>(builder, options);
  Editor editor(builder);
  Editor::Interceptor outer =
      editor.SetInterceptor(std::bind_front(&Simulator::Rewrite, simulator));
  return Builder::Guard([editor, simulator, outer = std::move(outer)]() mutable {
    simulator->CheckPatterns();
    editor.SetInterceptor(outer);
  });
}

}  // namespace scull
