#include "scull/estimator/metrics/grafted_evaluation.h"

#include <algorithm>
#include <map>
#include <set>

#include "scull/estimator/identity/program_description.h"
#include "scull/framework/transforms.h"

namespace scull {
namespace {

// By the recipe of each value of `predict` that `exported` also has, its name there.
std::map<uint64_t, std::string> SharedValues(const Program& predict, const Program& exported,
                                             GraftAt where) {
  const std::map<std::string, uint64_t> recipes = RecipesOf(predict);
  std::map<uint64_t, std::string> shared;
  const auto pair_up = [&](const std::string& own_name, const std::string& name) {
    const VarDesc* var = exported.FindVar(name);
    if (var != nullptr && var->type == predict.FindVar(own_name)->type)
      shared.emplace(recipes.at(own_name), name);
  };
  for (const VarDesc& var : predict.vars()) {
    if (where == GraftAt::kEveryValue || var.kind == VarKind::kInput) pair_up(var.name, var.name);
  }
  std::map<std::pair<std::string, std::string>, std::string> exported_outputs;
  for (const Signature& signature : exported.desc().signatures) {
    for (const auto& [name, var] : signature.outputs)
      exported_outputs[{signature.name, name}] = var;
  }
  for (const Signature& signature : predict.desc().signatures) {
    for (const auto& [name, var] : signature.outputs)
      pair_up(var, exported_outputs[{signature.name, name}]);
  }
  return shared;
}

}  // namespace

absl::StatusOr<BuiltModel> GraftEvaluation(BuiltModel eval, const Program& predict,
                                           const Program& rewritten, GraftAt where) {
  const std::map<uint64_t, std::string> survivors = SharedValues(predict, rewritten, where);
  const std::map<std::string, uint64_t> keys = RecipesOf(eval.main);
  std::set<std::string> needed;
  // Points `name` at the rewritten program's value if it has one. Otherwise the value is needed
  // from the evaluation, under a prefix that keeps the two programs' names apart.
  const auto read = [&](std::string& name) {
    if (const auto found = survivors.find(keys.at(name)); found != survivors.end()) {
      name = found->second;
      return;
    }
    needed.insert(name);
    if (eval.main.FindVar(name)->kind == VarKind::kValue) name.insert(0, "scull.eval.");
  };
  for (std::string& fetch : eval.fetches) read(fetch);
  std::vector<OpDesc> added;
  for (auto at = eval.main.ops().rbegin(); at != eval.main.ops().rend(); ++at) {
    if (std::ranges::none_of(at->outputs,
                             [&](const std::string& name) { return needed.contains(name); }))
      continue;
    OpDesc& op = added.emplace_back(*at);
    for (std::string& input : op.inputs) read(input);
    for (std::string& output : op.outputs) output.insert(0, "scull.eval.");
  }

  ProgramDesc desc{rewritten.desc().block};
  for (const VarDesc& var : eval.main.vars()) {
    if (var.kind == VarKind::kValue || !needed.contains(var.name)) continue;
    if (var.kind == VarKind::kState && where == GraftAt::kOutputs) {
      return InvalidArgument(
          "the model was exported with another program than this model's, and the loss or a "
          "metric needs more than its outputs; evaluate it with the model or config that made it");
    }
    if (var.kind == VarKind::kState) {
      return InvalidArgument("the evaluation needs the weight '", var.name,
                             "', which the quantised model lacks: it was not made from this "
                             "model's export, or the loss "
                             "reads that weight itself");
    }
    desc.block.vars.push_back(var);
  }
  desc.block.ops.insert(desc.block.ops.end(), added.rbegin(), added.rend());
  SCULL_ASSIGN_OR_RETURN(const Program whole, Verify(std::move(desc), eval.main.registry()));
  SCULL_ASSIGN_OR_RETURN(eval.main, Prune(whole, eval.fetches));
  return eval;
}

}  // namespace scull
