// The pass JoinActivations finds the ops that spell out an activation or its gradient, and makes
// them one op. FuseKernels can then give that to a product or a norm.
//
// What to look for is not written here. It is built by the functions that programs are built with,
// and compared with the graph op by op.
#include <algorithm>

#include "scull/executor/passes/graph/activation_op.h"
#include "scull/executor/passes/passes.h"
#include "scull/framework/ir/editor.h"
#include "scull/operators/standard_ops.h"

namespace scull {
namespace {

// The formulas, as values of one graph over its two inputs.
struct Formulas {
  struct Formula {
    Activation activation;
    int result;
  };
  Graph graph;
  int x, dy;
  std::vector<Formula> all;
};

Formulas BuildFormulas() {
  Builder builder(StandardOps());
  const auto in_role = builder.InRole(Role::kBackward);  // The gradients are spelled as training's.
  const Var x = builder.Input("x", DType::kFloat32, {2});
  const Var dy = builder.Input("dy", DType::kFloat32, {2});
  std::vector<std::pair<Activation, std::string>> results;
  for (const Activation activation : kSpelledActivations) {
    results.emplace_back(activation, SpellActivation(activation, x).name());
    results.emplace_back(activation, SpellActivation(activation, x, dy).name());
  }
  const Editor editor(builder);
  const Graph& graph = editor.graph();
  Formulas formulas{graph, graph.Find("x"), graph.Find("dy")};
  for (const auto& [activation, name] : results)
    formulas.all.push_back({activation, graph.Find(name)});
  return formulas;
}

// The values of the program that stand for a formula's x and dy; -1 until they are known.
struct Binding {
  int x = -1, dy = -1;
  friend bool operator==(const Binding&, const Binding&) = default;
};
using Bindings = std::vector<Binding>;

// The formulas' constants are scalars, whose text is their whole value.
bool IsSameOp(const OpDesc& a, const OpDesc& b) {
  return a.type == b.type &&
         std::ranges::equal(a.attrs.values(), b.attrs.values(), [](const auto& x, const auto& y) {
           return x.first == y.first && ToString(x.second) == ToString(y.second);
         });
}

class Matcher {
 public:
  Matcher(const Formulas& formulas, const Graph& graph) : formulas_(formulas), graph_(graph) {}

  // Those of `bindings` under which `value` is the formulas' value `term`, with what that adds.
  Bindings Match(int term, int value, Bindings bindings) const {
    if (bindings.empty()) return {};
    term = formulas_.graph.Unaliased(term);
    value = graph_.Unaliased(value);
    if (term == formulas_.x || term == formulas_.dy) {
      int Binding::* const input = term == formulas_.x ? &Binding::x : &Binding::dy;
      std::erase_if(bindings, [&](Binding one) { return one.*input >= 0 && one.*input != value; });
      for (Binding& binding : bindings) binding.*input = value;
      return bindings;
    }
    const Node &wanted = *formulas_.graph.ProducerOf(term), *found = graph_.ProducerOf(value);
    if (found == nullptr || !IsSameOp(found->op, wanted.op)) return {};
    Bindings matched = MatchAll(wanted.inputs, found->inputs, bindings);
    if (wanted.op.type != "add" && wanted.op.type != "mul") return matched;
    for (const Binding& swapped :
         MatchAll(wanted.inputs, {found->inputs[1], found->inputs[0]}, bindings)) {
      if (std::ranges::count(matched, swapped) == 0) matched.push_back(swapped);
    }
    return matched;
  }

 private:
  Bindings MatchAll(const std::vector<int>& terms, const std::vector<int>& values,
                    Bindings bindings) const {
    if (terms.size() != values.size()) return {};
    for (size_t i = 0; i < terms.size(); ++i)
      bindings = Match(terms[i], values[i], std::move(bindings));
    return bindings;
  }

  const Formulas& formulas_;
  const Graph& graph_;
};

}  // namespace

absl::Status JoinActivations(Computation& computation) {
  static const Formulas formulas = BuildFormulas();
  Graph& graph = computation.graph;
  const Matcher matcher(formulas, graph);
  // A gradient's formula may hold the forward one, so the later nodes have their turn first.
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!node->def->instruction()) continue;
    const int result = node->outputs[0];
    const Type& type = graph.values[result].type;
    if (type.dtype != DType::kFloat32) continue;
    for (const auto& [activation, formula] : formulas.all) {
      const Bindings bindings = matcher.Match(formula, result, {Binding()});
      if (bindings.empty()) continue;
      std::vector<int> inputs = {bindings[0].x};
      if (bindings[0].dy >= 0) inputs.push_back(bindings[0].dy);
      if (graph.TypesOf(inputs) != Types(inputs.size(), type)) continue;
      if (graph.registry.Find(kActivationOp) == nullptr)
        SCULL_RETURN_IF_ERROR(graph.registry.Add(ActivationOp()));
      node->def = graph.registry.Find(kActivationOp);
      node->op.type = kActivationOp;
      node->op.attrs = {{"activation", static_cast<int>(activation)}};
      node->inputs = std::move(inputs);
      break;
    }
  }
  return {};
}

}  // namespace scull
