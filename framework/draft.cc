#include "scull/framework/draft.h"

#include "scull/framework/primitives.h"

namespace scull {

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
  const absl::StatusOr<int> id = graph.Declare(var);
  return id.ok() ? VarOf(*id) : Fail(id.status());
}

Vars Draft::Add(OpDesc op, const Vars& inputs) {
  const OpDef* def = graph.registry.Find(op.type);
  std::vector<int> ids;
  for (const Var& input : inputs) ids.push_back(IdOf(input));
  if (status.ok()) {
    const absl::StatusOr<int> node = graph.AddNode(std::move(op), std::move(ids));
    if (node.ok()) {
      const Node& added = graph.nodes[*node];
      Vars outputs;
      Types types;
      for (const int id : added.outputs) types.push_back(outputs.emplace_back(VarOf(id)).type());
      if (!decomposes || !def->decomposition() || !decomposes(graph, added)) return outputs;
      return Expand(def->decomposition(), added.op, inputs, types);
    }
    Fail(node.status());
  }
  return Vars(def == nullptr ? 1 : def->output_count(), VarOf(-1));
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
  std::vector<bool> roots(graph.nodes.size(), true);
  for (const int node : optional_nodes) roots[node] = false;
  return Verify({graph.ToBlock(graph.Needed(roots)), loss, gradients}, graph.registry);
}

}  // namespace scull
