#include "scull/operators/simulate_int8.h"

#include <algorithm>
#include <set>

#include "scull/framework/ir/draft.h"
#include "scull/framework/primitives.h"
#include "scull/operators/quantization/fake_quant.h"
#include "scull/operators/quantization/int8_layers.h"

namespace scull {
namespace {

class Simulator {
 public:
  Simulator(Draft& draft, SimulateInt8Options options)
      : draft_(draft), options_(std::move(options)) {}

  void Rewrite(const std::string& type, const Attrs& attrs, Vars& inputs) {
    if (draft_.role != Role::kForward || inputs.size() < 2) return;
    const int x = draft_.IdOf(inputs[0]), weights = draft_.IdOf(inputs[1]);
    if (!draft_.status.ok()) return;
    if (type == "add" && inputs[0].type() == inputs[1].type()) {
      for (Var& operand : inputs) {
        const int id = Unnamed(draft_.graph, draft_.IdOf(operand));
        if (images_.contains(id)) operand = draft_.VarOf(rounded_.at(id));
      }
      return;
    }
    const std::optional<int> axis =
        Int8ChannelAxis(type, attrs, inputs[0].type(), inputs[1].type());
    const Value* stored = axis ? StateBehind(draft_.graph, weights) : nullptr;
    if (stored == nullptr || StateBehind(draft_.graph, x) != nullptr || StaysFloat(*stored)) return;
    const int id = Unnamed(draft_.graph, x);
    if (!rounded_.contains(id)) rounded_[id] = draft_.IdOf(RoundedInput(inputs[0], *stored));
    if (type == "conv") images_.insert(id);
    inputs[0] = draft_.VarOf(rounded_[id]);
    inputs[1] = RoundedWeights(inputs[1], *axis);
  }

  void CheckPatterns() const {
    for (const std::string& pattern : options_.keep_float) {
      if (!matched_.contains(pattern))
        draft_.Fail(InvalidArgument("the keep_float pattern '", pattern, "' matches no layer"));
    }
  }

 private:
  bool StaysFloat(const Value& weights) {
    bool stays = false;
    for (const std::string& pattern : options_.keep_float) {
      if (!MatchesPattern(draft_.scope, pattern) && !MatchesPattern(weights.name, pattern))
        continue;
      matched_.insert(pattern);
      stays = true;
    }
    return stays;
  }

  // Named after the weights, since a scope may hold several layers.
  Var RoundedInput(const Var& x, const Value& weights) {
    const int uses = uses_[weights.name]++;
    const auto in_root = draft_.builder().InRootScope();
    return FakeQuant(Text("scull.int8.", weights.name, uses == 0 ? "" : Text(".", uses)), x);
  }

  // Batch norm only scales each channel, so these levels survive its folding.
  static Var RoundedWeights(const Var& weights, int axis) {
    Ints others;
    for (int other = 0; other < weights.rank(); ++other) {
      if (other != axis) others.push_back(other);
    }
    const Var scale = ReduceMax(Abs(StopGradient(weights)), others, true) / 127;
    return weights.builder().Op("fake_quant", {weights, scale, weights.builder().Scalar(128)});
  }

  Draft& draft_;  // Owns this. Values are kept as numbers, since a Var would own it in turn.
  const SimulateInt8Options options_;
  std::map<int, int> rounded_;
  std::set<int> images_;  // What convolutions read. A residual sum then reads it rounded too.
  std::map<std::string, int> uses_;
  std::set<std::string> matched_;
};

}  // namespace

Builder::Guard SimulateInt8(const Builder& builder, const SimulateInt8Options& options) {
  Draft& draft = Draft::Of(builder);
  const auto simulator = std::make_shared<Simulator>(draft, options);
  const auto rewrite = [simulator](const std::string& type, const Attrs& attrs, Vars& inputs) {
    simulator->Rewrite(type, attrs, inputs);
  };
  return Builder::Guard(
      [builder, simulator, outer = std::exchange(draft.rewrites_inputs, rewrite)] {
        simulator->CheckPatterns();
        Draft::Of(builder).rewrites_inputs = outer;
      });
}

}  // namespace scull
