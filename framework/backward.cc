#include "scull/framework/backward.h"

#include <algorithm>

#include "scull/framework/ir/draft.h"
#include "scull/framework/primitives.h"

namespace scull {
namespace {

// For each value, whether a change in one of `sources` can change it smoothly.
std::vector<bool> Reached(const Graph& graph, const std::vector<int>& sources) {
  std::vector<bool> reached(graph.values.size());
  for (const int id : sources) reached[id] = IsFloat(graph.values[id].type.dtype);
  for (const Node& node : graph.nodes) {
    if (node.def->stops_gradient() || node.def->writes_state() ||
        std::ranges::none_of(node.inputs, [&](int id) { return reached[id]; })) {
      continue;
    }
    for (const int id : node.outputs) reached[id] = IsFloat(graph.values[id].type.dtype);
  }
  return reached;
}

// Undoes broadcasting in either direction, so that rules need not.
Var FitToInput(const Var& gradient, const Var& input, const Node& node) {
  const absl::StatusOr<Shape> both = BroadcastShapes(gradient.shape(), input.shape());
  if (!both.ok() || gradient.dtype() != input.dtype()) {
    return input.builder().Fail(Text("the gradient rule of ", Describe(node.op), " gave ",
                                     gradient.type(), " for an input of ", input.type()));
  }
  return SumTo(BroadcastTo(gradient, *both), input.shape());
}

// Adds the node's contribution to the gradients of its inputs.
void Propagate(Draft& draft, const Node& node, const std::vector<bool>& reached, Vars& gradients) {
  if (node.def->stops_gradient() || node.def->writes_state() ||
      std::ranges::none_of(node.outputs, [&](int id) { return gradients[id].ok(); }) ||
      std::ranges::none_of(node.inputs, [&](int id) { return reached[id]; })) {
    return;
  }
  if (!node.def->gradient()) {
    draft.Fail(InvalidArgument(Describe(node.op), " has no gradient, but the loss depends on a ",
                               "parameter through it; use StopGradient if that is intended"));
    return;
  }
  const Vars inputs = draft.VarsOf(node.inputs), outputs = draft.VarsOf(node.outputs);
  const Types types = draft.graph.TypesOf(node.outputs);
  Vars output_gradients;
  for (const int id : node.outputs) output_gradients.push_back(gradients[id]);
  const auto in_scope = Override(draft, draft.scope, node.op.name + ".grad");
  const OpContext op(draft.builder(), node.op, inputs, types);
  std::vector<bool> needed;
  for (const int id : node.inputs) needed.push_back(reached[id]);
  const Vars parts = node.def->gradient()(GradContext(op, outputs, output_gradients, needed));
  for (size_t i = 0; i < std::min(parts.size(), inputs.size()); ++i) {
    if (!parts[i] || !reached[node.inputs[i]]) continue;
    const Var part = FitToInput(parts[i], inputs[i], node);
    Var& sum = gradients[node.inputs[i]];
    sum = sum ? sum + part : part;
  }
}

}  // namespace

Vars Gradients(const Arg& loss, const Vars& inputs) {
  Builder builder = loss.builder();
  if (!IsFloat(loss.dtype()) || Product(loss.shape()) != 1) {
    builder.Fail(Text("the loss must be one float, but '", loss.name(), "' is ", loss.type()));
  }
  const auto in_role = builder.InRole(Role::kBackward);
  return Pullback(builder, {loss}, {FullLike(loss, 1)}, inputs);
}

Vars Pullback(Builder builder, const Vars& outputs, const Vars& seeds, const Vars& inputs) {
  Draft& draft = Draft::Of(builder);
  std::vector<int> sources;
  for (const Var& input : inputs) sources.push_back(draft.IdOf(input));
  if (seeds.size() != outputs.size()) builder.Fail("a pullback needs one seed for each output");
  for (size_t i = 0; draft.status.ok() && i < outputs.size(); ++i) {
    if (draft.IdOf(outputs[i]) < 0 || !seeds[i] || seeds[i].type() == outputs[i].type()) continue;
    builder.Fail(
        Text("the seed of '", outputs[i].name(), "' ", outputs[i].type(), " is ", seeds[i].type()));
  }
  if (!draft.status.ok()) return Vars(inputs.size(), draft.VarOf(-1));

  const auto in_role = builder.InRole(Role::kBackward);
  const std::vector<bool> reached = Reached(draft.graph, sources);
  const int forward_nodes = static_cast<int>(draft.graph.nodes.size());
  Vars gradients(draft.graph.values.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int id = draft.IdOf(outputs[i]);
    if (seeds[i] && reached[id])
      gradients[id] = gradients[id] ? gradients[id] + seeds[i] : seeds[i];
  }
  for (int i = forward_nodes - 1; i >= 0 && draft.status.ok(); --i) {
    Propagate(draft, draft.graph.nodes[i], reached, gradients);
  }
  if (!draft.status.ok()) return Vars(inputs.size(), draft.VarOf(-1));

  // A rule may build gradients that nothing uses. Only the results are sure to stay in the program.
  Vars results;
  std::vector<bool> wanted(draft.graph.nodes.size());
  for (const int id : sources) {
    results.push_back(gradients[id]);
    const int producer =
        gradients[id] ? draft.graph.values[draft.IdOf(gradients[id])].producer : -1;
    if (producer >= 0) wanted[producer] = true;
  }
  for (int i = forward_nodes; i < std::ssize(wanted); ++i) {
    if (!wanted[i] && !draft.graph.nodes[i].def->writes_state()) draft.optional_nodes.push_back(i);
  }
  return results;
}

std::vector<ParameterGradient> AppendBackward(const Arg& loss, const Vars& parameters) {
  Builder builder = loss.builder();
  Draft& draft = Draft::Of(builder);
  const Vars inputs = parameters.empty() ? builder.Parameters() : parameters;
  const Vars gradients = Gradients(loss, inputs);
  if (!draft.status.ok()) return {};

  std::vector<ParameterGradient> pairs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (gradients[i]) {
      pairs.push_back({inputs[i], gradients[i]});
      draft.gradients.push_back({inputs[i].name(), gradients[i].name()});
    } else {
      builder.Warn(Text("the loss does not depend on parameter '", inputs[i].name(),
                        "', so it will not be trained"));
    }
  }
  if (pairs.empty()) builder.Fail("the loss depends on no trainable parameter");
  draft.loss = loss.name();
  return pairs;
}

}  // namespace scull
