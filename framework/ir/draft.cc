#include "scull/framework/ir/draft.h"

#include <algorithm>

#include "scull/framework/primitives.h"

namespace scull {

Vars Draft::VarsOf(const std::vector<int>& ids) {
  Vars vars;
  for (const int id : ids) vars.push_back(VarOf(id));
  return vars;
}

int Draft::IdOf(const Var& var) {
  if (var.draft_.get() == this) return var.id_;
  if (!var) {
    Fail(InvalidArgument("an operand is an absent Var"));
  } else if (!var.draft_->status.ok()) {
    Fail(var.draft_->status);
  } else {
    Fail(InvalidArgument("'", var.name(), "' belongs to another program"));
  }
  return -1;
}

Var Draft::Fail(const absl::Status& error) {
  if (status.ok()) {
    status = error.ok() ? absl::InternalError("failed for no stated reason") : error;
    if (!scope.empty()) status = WithContext(status, Text("in '", scope, "'"));
    if (!place.empty()) {
      status = WithContext(status, place);
    } else if (caller.has_value()) {
      status = WithContext(status, Text(caller->file_name(), ":", caller->line()));
    }
  }
  return VarOf(-1);
}

Var Draft::Declare(const VarDesc& var) {
  if (!status.ok()) return VarOf(-1);
  VarDesc declared = var;
  if (Freezes(var)) declared.trainable = false;
  const absl::StatusOr<int> id = graph.Declare(declared);
  return id.ok() ? VarOf(*id) : Fail(id.status());
}

bool Draft::Freezes(const VarDesc& var) {
  if (var.kind != VarKind::kState || var.name.starts_with("scull.")) return false;
  // An optimizer's slots belong to parameters that are trained, whatever a pattern says of them.
  if (role == Role::kOptimize) return false;
  for (auto& [pattern, matched] : freeze_patterns) {
    if (!MatchesPattern(var.name, pattern)) continue;
    matched = true;
    frozen.emplace(var.name, !var.trainable);
  }
  return frozen.contains(var.name);
}

Vars Draft::Add(OpDesc op, const Vars& inputs) {
  const OpDef* def = graph.registry.Find(op.type);
  std::vector<int> ids;
  for (const Var& input : inputs) ids.push_back(IdOf(input));
  // A write to frozen state is dropped.
  if (status.ok() && def != nullptr && def->writes_state() && !op.outputs.empty() &&
      frozen.contains(op.outputs[0])) {
    return {VarOf(graph.Find(op.outputs[0]))};
  }
  if (op.type == "check" && checks_only_if >= 0 && ids.size() > 1) {
    const Var skipped = ~VarOf(checks_only_if);
    ids[1] = IdOf(inputs[1] | skipped);
  }
  const absl::StatusOr<int> node =
      status.ok() ? graph.AddNode(std::move(op), std::move(ids)) : status;
  if (!node.ok()) return Vars(def == nullptr ? 1 : def->least_outputs(), Fail(node.status()));

  const Node& added = graph.nodes[*node];
  // An op that reads a frozen statistic, such as batch norm, takes its test form.
  const auto is_frozen_statistic = [this](const Var& input) {
    const auto found = frozen.find(input.name());
    return found != frozen.end() && found->second;
  };
  if (def->test_form() && std::ranges::any_of(inputs, is_frozen_statistic)) {
    optional_nodes.push_back(*node);
    return Expand(def->test_form(), added.op, inputs, graph.TypesOf(added.outputs));
  }
  if (decomposes && def->decomposition() && decomposes(graph, added)) {
    return Expand(def->decomposition(), added.op, inputs, graph.TypesOf(added.outputs));
  }
  return VarsOf(added.outputs);
}

Vars Draft::AddHere(const std::string& type, const Vars& inputs, const Attrs& attrs,
                    std::vector<std::string> outputs) {
  return Add({.type = type,
              .scope = scope,
              .outputs = std::move(outputs),
              .attrs = attrs,
              .role = role,
              .train_only = train_only},
             inputs);
}

Vars Draft::Expand(const OpDef::Rewrite& rule, const OpDesc& op, const Vars& inputs,
                   const Types& outputs) {
  const auto in_scope = Override(*this, scope, op.name);
  const auto in_role = Override(*this, role, op.role);
  const auto tagged = Override(*this, train_only, op.train_only);
  const auto deeper = Override(*this, expansion_depth, expansion_depth + 1);
  constexpr int kDeepestExpansion = 64;
  if (expansion_depth > kDeepestExpansion) {
    Fail(InvalidArgument("the decomposition of op '", op.type, "' leads back to itself"));
  }
  Vars results;
  if (status.ok()) results = rule(OpContext(builder(), op, inputs, outputs));
  if (results.size() != outputs.size()) {
    Fail(InvalidArgument(Describe(op), " was rewritten to ", results.size(), " outputs, not ",
                         outputs.size()));
  }
  for (size_t i = 0; status.ok() && i < outputs.size(); ++i) {
    if (IdOf(results[i]) >= 0 && results[i].type() != outputs[i]) {
      Fail(InvalidArgument(Describe(op), " was rewritten to give ", results[i].type(), ", not ",
                           outputs[i]));
    }
  }
  return status.ok() ? results : Vars(outputs.size(), VarOf(-1));
}

Var Draft::BuiltIn(const std::string& name) {
  if (name != kSeedName && name != kRowOffsetName && name != kRandomStepName) return {};
  if (const int id = graph.Find(name); id >= 0) return VarOf(id);
  const auto in_root = Override(*this, scope, std::string("scull"));
  const auto in_role = Override(*this, role, Role::kForward);
  const auto untagged = Override(*this, train_only, false);
  if (name == kRowOffsetName && options.ranks > 1)
    return Declare({.name = name, .type = {DType::kInt64}, .kind = VarKind::kInput});
  if (name != kRandomStepName) {
    const Tensor value = Tensor::Scalar<int64_t>(name == kSeedName ? seed : 0);
    return AddHere("constant", {}, {{"value", value}}, {name})[0];
  }
  const auto zero = [](Builder& first, const InitTarget&) {
    return first.Scalar(0, DType::kInt64);
  };
  Var step = builder().State("random_step", {}, zero, DType::kInt64);
  role = Role::kOptimize;
  builder().Assign(step, step + 1);
  return step;
}

absl::StatusOr<Program> Draft::Finish() const {
  SCULL_RETURN_IF_ERROR(status);
  for (const auto& [pattern, matched] : freeze_patterns) {
    if (matched) continue;
    std::vector<std::string> names;
    for (const Value& value : graph.values) {
      if (value.kind == VarKind::kState) names.push_back(value.name);
    }
    return InvalidArgument("the freeze pattern '", pattern, "' matches no state",
                           DidYouMean(pattern, names));
  }
  std::vector<bool> roots(graph.nodes.size(), true);
  for (const int node : optional_nodes) roots[node] = false;
  return Verify({graph.ToBlock(graph.Needed(roots)), loss, gradients}, graph.registry);
}

}  // namespace scull
