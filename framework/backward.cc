#include "scull/framework/backward.h"

#include <algorithm>
#include <map>
#include <set>

#include "scull/framework/ir/blame.h"
#include "scull/framework/ir/derivatives.h"
#include "scull/framework/ir/draft.h"
#include "scull/framework/primitives.h"

namespace scull {
namespace {

bool PassesGradients(const Node& node) {
  return !node.def->stops_gradient() && !node.def->writes_state();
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

// Whether the op is a StopGradient with which a loss makes its first derivative cheap. A saved
// program keeps no exact form of such a loss (see DifferentiatedAs), only these name scopes.
bool IsShortcutOfLoss(const OpDesc& op) {
  if (op.type != "stop_gradient") return false;
  const std::string innermost = op.scope.substr(op.scope.rfind('.') + 1);
  return innermost == "huber" || innermost == "cross_entropy" ||
         innermost == "binary_cross_entropy";
}

// One walk from some outputs back to some inputs. It visits only the nodes that follow the first
// input, so a walk through one op's decomposition does not cost more in a larger program.
class Walk {
 public:
  Walk(Draft& draft, const Vars& inputs) : draft_(draft), graph_(draft.graph) {
    first_value_ = static_cast<int>(graph_.values.size());
    for (const Var& input : inputs) {
      sources_.push_back(draft.IdOf(input));
      first_value_ = std::min(first_value_, sources_.back());
    }
    end_node_ = first_node_ = static_cast<int>(graph_.nodes.size());
    while (first_node_ > 0 && FollowsAnInput(graph_.nodes[first_node_ - 1])) --first_node_;
    reached_.resize(graph_.values.size() - first_value_);
    gradients_.resize(reached_.size());
    for (const int id : sources_) Reach(id);
    for (int i = first_node_; i < end_node_; ++i) {
      if (!IsReached(graph_.nodes[i])) continue;
      for (const int id : graph_.nodes[i].outputs) Reach(id);
    }
  }

  // Gives the gradient of each input.
  Vars From(const Vars& outputs, const Vars& seeds) && {
    const std::map<int, std::string> inexact = DerivativesOfShortcuts();
    for (size_t i = 0; i < outputs.size(); ++i) {
      const int id = draft_.IdOf(outputs[i]);
      if (seeds[i] && inexact.contains(id)) {
        draft_.Fail(InvalidArgument(
            "cannot take a second derivative of the loss '", inexact.at(id),
            "', since its form in a saved program or a backward pass has only a first one; call "
            "the loss function and Gradients in your own model, or use StopGradient"));
      }
      if (seeds[i] && IsReached(id)) Add(id, seeds[i]);
    }
    for (int i = end_node_ - 1; i >= first_node_ && draft_.status.ok(); --i)
      Propagate(graph_.nodes[i]);
    Vars results;
    for (const int id : sources_) results.push_back(gradients_[id - first_value_]);
    return results;
  }

 private:
  // A write's output is its state, whose number says nothing about where the write is.
  bool FollowsAnInput(const Node& node) const {
    return node.def->writes_state() || node.outputs[0] > first_value_;
  }

  // A value is reached if a change in an input can change it smoothly.
  void Reach(int id) { reached_[id - first_value_] = IsFloat(graph_.values[id].type.dtype); }
  bool IsReached(int id) const { return id >= first_value_ && reached_[id - first_value_]; }
  bool IsReached(const Node& node) const {
    return PassesGradients(node) &&
           std::ranges::any_of(node.inputs, [this](int id) { return IsReached(id); });
  }

  // The values that follow from a first derivative which took a loss's shortcut, each with that
  // loss's scope. Their own derivatives would miss whatever the shortcut holds constant.
  std::map<int, std::string> DerivativesOfShortcuts() const {
    std::map<int, std::string> held_constant, derivatives;
    for (int i = first_node_; i < end_node_; ++i) {
      const Node& node = graph_.nodes[i];
      const auto mark_outputs = [&](std::map<int, std::string>& marked, const std::string& loss) {
        for (const int id : node.outputs) {
          if (IsFloat(graph_.values[id].type.dtype)) marked.emplace(id, loss);
        }
      };
      if (IsShortcutOfLoss(node.op) && IsReached(node.inputs[0]))
        mark_outputs(held_constant, node.op.scope);
      if (held_constant.empty() || !PassesGradients(node)) continue;
      for (const int id : node.inputs) {
        if (derivatives.contains(id)) mark_outputs(derivatives, derivatives.at(id));
        if (!held_constant.contains(id)) continue;
        const std::string& loss = held_constant.at(id);
        if (node.op.scope != loss && node.op.scope.ends_with(".grad")) {
          mark_outputs(derivatives, loss);
        } else if (!IsReached(node)) {
          mark_outputs(held_constant, loss);
        }
      }
    }
    return derivatives;
  }

  void Add(int id, const Var& part) {
    const auto exact = draft_.exact_forms.find(id);
    if (draft_.role == Role::kForward && exact != draft_.exact_forms.end() &&
        std::ranges::count(sources_, id) == 0) {
      id = exact->second;
    }
    Var& sum = gradients_[id - first_value_];
    sum = sum ? sum + part : part;
  }

  // Adds the node's contribution to the gradients of its inputs.
  void Propagate(const Node& node) {
    if (!IsReached(node)) return;
    Vars seeds;
    for (const int id : node.outputs) seeds.push_back(gradients_[id - first_value_]);
    if (std::ranges::none_of(seeds, &Var::ok)) return;
    if (!node.def->gradient() && !node.def->decomposition()) {
      draft_.Fail(InvalidArgument(Describe(node.op), " has no gradient, but a derivative passes ",
                                  "through it; use StopGradient if that is intended"));
      return;
    }
    const auto in_scope = Override(draft_, draft_.scope, node.op.name + ".grad");
    const bool is_dropped_in_test = draft_.role == Role::kForward && node.op.train_only;
    const auto tagged =
        Override(draft_, draft_.train_only, draft_.train_only || is_dropped_in_test);
    const Vars parts = PartsOf(node, seeds);
    for (size_t i = 0; i < std::min(parts.size(), node.inputs.size()); ++i) {
      const int id = node.inputs[i];
      if (parts[i] && IsReached(id)) Add(id, FitToInput(parts[i], draft_.VarOf(id), node));
    }
  }

  Vars PartsOf(const Node& node, const Vars& seeds) {
    if (node.def->test_form()) {
      draft_.met_test_form = true;
      if (draft_.differentiated_form == Draft::Form::kTest) {
        // As in CloneForTest, the ops of a test form are taken as they are.
        const auto as_they_are =
            Override(draft_, draft_.differentiated_form, Draft::Form::kTraining);
        return PartsThrough(node.def->test_form(), node, seeds);
      }
    }
    if (!node.def->gradient()) return PartsThrough(node.def->decomposition(), node, seeds);
    const Vars inputs = draft_.VarsOf(node.inputs), outputs = draft_.VarsOf(node.outputs);
    const Types types = graph_.TypesOf(node.outputs);
    std::vector<bool> needed;
    for (const int id : node.inputs) needed.push_back(IsReached(id));
    const OpContext op(draft_.builder(), node.op, inputs, types);
    return node.def->gradient()(GradContext(op, outputs, seeds, needed));
  }

  // Builds `rewrite` on the node's inputs, and differentiates that.
  Vars PartsThrough(const OpDef::Rewrite& rewrite, const Node& node, const Vars& seeds) {
    // Fresh names keep the inputs apart, and keep the inner walk from going further back.
    Vars inputs = draft_.VarsOf(node.inputs), fresh;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!IsReached(node.inputs[i])) continue;
      inputs[i] = fresh.emplace_back(draft_.AddHere("identity", {inputs[i]})[0]);
    }
    OpDesc op = node.op;
    op.name = draft_.scope;
    op.role = draft_.role;
    op.train_only = draft_.train_only;
    const Vars outputs = draft_.Expand(rewrite, op, inputs, graph_.TypesOf(node.outputs));
    if (!draft_.status.ok()) return {};
    // This lets Expand notice a decomposition that leads back to its own op.
    const auto deeper = Override(draft_, draft_.expansion_depth, draft_.expansion_depth + 1);
    const Vars gradients = Walk(draft_, fresh).From(outputs, seeds);
    Vars parts;
    auto gradient = gradients.begin();
    for (const int id : node.inputs) parts.push_back(IsReached(id) ? *gradient++ : Var());
    return parts;
  }

  Draft& draft_;
  const Graph& graph_;
  std::vector<int> sources_;
  int first_value_, first_node_, end_node_;
  // These two have an entry for each value from first_value_ on.
  std::vector<bool> reached_;
  Vars gradients_;
};

// Notes what the next derivative is of, and what it is with respect to; see kDerivativeSourceScope.
void NoteSources(Draft& draft, const Vars& outputs, const Vars& seeds, const Var& input) {
  const auto in_scope = Override(draft, draft.scope, std::string(kDerivativeSourceScope));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!seeds[i]) continue;
    draft.AddHere("identity", {outputs[i]});
    draft.AddHere("identity", {seeds[i]});
  }
  draft.AddHere("identity", {input});
}

// Derivatives that are right in training and also after CloneForTest. If an op on the way has a
// test form, they are built for both forms, and the op if_training chooses.
Vars InEveryMode(Draft& draft, const Vars& outputs, const Vars& seeds, const Vars& inputs) {
  const auto in_form = [&](Draft::Form form) {
    const auto chosen = Override(draft, draft.differentiated_form, form);
    return Walk(draft, inputs).From(outputs, seeds);
  };
  draft.met_test_form = false;
  Vars results = in_form(Draft::Form::kTraining);
  const Vars for_test = draft.met_test_form ? in_form(Draft::Form::kTest) : Vars();
  const auto in_scope = Override(draft, draft.scope, std::string(kDerivativeScope));
  for (size_t i = 0; i < results.size(); ++i) {
    if (!for_test.empty() && (results[i] || for_test[i])) {
      const auto or_zeros = [&](const Var& part) { return part ? part : FullLike(inputs[i], 0); };
      results[i] = draft.AddHere("if_training", {or_zeros(results[i]), or_zeros(for_test[i])})[0];
    }
    if (results[i] && draft.expansion_depth == 0) {
      NoteSources(draft, outputs, seeds, inputs[i]);
      results[i] = draft.AddHere("identity", {results[i]})[0];
    }
  }
  return results;
}

}  // namespace

Vars Gradients(const Arg& loss, const Vars& inputs) {
  Builder builder = loss.builder();
  if (!IsFloat(loss.dtype()) || Product(loss.shape()) != 1) {
    builder.Fail(Text("the loss must be one float, but '", loss.name(), "' is ", loss.type(),
                      "; take its ReduceSum or ReduceMean"));
  }
  return Pullback(builder, {loss}, {FullLike(loss, 1)}, inputs);
}

Vars Pullback(Builder builder, const Vars& outputs, const Vars& seeds, const Vars& inputs,
              std::source_location caller) {
  Draft& draft = Draft::Of(builder);
  const auto blame = Blame(builder, caller);
  for (const Var& input : inputs) draft.IdOf(input);
  if (seeds.size() != outputs.size()) builder.Fail("a pullback needs one seed for each output");
  for (size_t i = 0; draft.status.ok() && i < outputs.size(); ++i) {
    if (draft.IdOf(outputs[i]) < 0 || !seeds[i] || seeds[i].type() == outputs[i].type()) continue;
    builder.Fail(
        Text("the seed of '", outputs[i].name(), "' ", outputs[i].type(), " is ", seeds[i].type()));
  }
  if (!draft.status.ok()) return Vars(inputs.size(), draft.VarOf(-1));

  // What changes a model's layers as they are built, such as LoRA, has changed them already.
  const auto as_given = Override(draft, draft.interceptor, {});
  const auto unamended = Override(draft, draft.amendments, {});
  const int first_node = static_cast<int>(draft.graph.nodes.size());
  Vars results;
  if (draft.role == Role::kForward && draft.differentiated_form == Draft::Form::kNone) {
    results = InEveryMode(draft, outputs, seeds, inputs);
  } else {
    results = Walk(draft, inputs).From(outputs, seeds);
  }
  if (!draft.status.ok()) return Vars(inputs.size(), draft.VarOf(-1));

  // A rule may build gradients that nothing uses. Only the results are sure to stay in the program.
  std::set<int> wanted;
  for (const Var& result : results) {
    if (result) wanted.insert(draft.graph.values[draft.IdOf(result)].producer);
  }
  for (int i = first_node; i < std::ssize(draft.graph.nodes); ++i) {
    const Node& node = draft.graph.nodes[i];
    if (!wanted.contains(i) && !node.def->writes_state() && node.op.scope != kDerivativeSourceScope)
      draft.optional_nodes.push_back(i);
  }
  return results;
}

std::vector<ParameterGradient> AppendBackward(const Arg& loss, const Vars& parameters) {
  Builder builder = loss.builder();
  Draft& draft = Draft::Of(builder);
  const Vars inputs = parameters.empty() ? builder.Parameters() : parameters;
  const auto in_role = builder.InRole(Role::kBackward);
  const Vars gradients = Gradients(loss, inputs);
  if (!draft.status.ok()) return {};

  const auto warning_about = [](const std::string& name) {
    return Text("the loss does not depend on parameter '", name, "', so it will not be trained");
  };
  std::vector<ParameterGradient> pairs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (gradients[i]) {
      pairs.push_back({inputs[i], gradients[i]});
      draft.gradients.push_back({inputs[i].name(), gradients[i].name()});
    } else {
      builder.Warn(warning_about(inputs[i].name()));
    }
  }
  // With several losses, it is enough that one reaches a parameter.
  std::set<std::string> withdrawn;
  if (draft.gradients.size() > pairs.size()) {
    for (const GradientDesc& pair : draft.gradients)
      withdrawn.insert(warning_about(pair.parameter));
  }
  std::erase_if(draft.warnings, [&](const std::string& text) { return withdrawn.contains(text); });
  if (pairs.empty()) builder.Fail("the loss depends on no trainable parameter");
  draft.loss = loss.name();
  return pairs;
}

}  // namespace scull
