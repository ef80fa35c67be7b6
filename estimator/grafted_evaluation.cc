#include "scull/estimator/grafted_evaluation.h"

#include <algorithm>
#include <map>
#include <set>

#include "scull/framework/transforms.h"

namespace scull {
namespace {

using Keys = std::map<std::string, size_t>;

// For each variable, a hash of how it is computed. Names of values differ between modes.
Keys KeysOf(const Program& program) {
  const std::hash<std::string> hash;
  Keys keys;
  for (const VarDesc& var : program.vars()) keys[var.name] = hash(var.name);
  for (const OpDesc& op : program.ops()) {
    std::string recipe = op.type;
    for (const std::string& input : op.inputs) recipe += Text(" ", keys[input]);
    for (const auto& [name, attr] : op.attrs.values()) {
      const auto& tensor = attr.as<Tensor>();
      recipe += Text(" ", name, "=", attr);
      if (tensor.size() > 0)
        recipe.append(reinterpret_cast<const char*>(tensor.bytes()), tensor.byte_size());
    }
    for (size_t i = 0; i < op.outputs.size(); ++i)
      keys[op.outputs[i]] = op.type == "identity" ? keys[op.inputs[0]] : hash(Text(i, recipe));
  }
  return keys;
}

}  // namespace

absl::StatusOr<BuiltModel> GraftEvaluation(BuiltModel eval, const Program& predict,
                                           const Program& rewritten) {
  std::map<size_t, std::string> survivors;
  for (const auto& [name, key] : KeysOf(predict)) {
    const VarDesc* var = rewritten.FindVar(name);
    if (var != nullptr && var->type == predict.FindVar(name)->type) survivors.emplace(key, name);
  }
  const Keys keys = KeysOf(eval.main);
  std::set<std::string> needed;
  const auto read = [&](std::string& name) {
    if (const auto found = survivors.find(keys.at(name)); found != survivors.end()) {
      name = found->second;
    } else if (needed.insert(name); eval.main.FindVar(name)->kind == VarKind::kValue) {
      name.insert(0, "scull.eval.");
    }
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
    if (var.kind == VarKind::kState) {
      return InvalidArgument("the evaluation needs the weight '", var.name,
                             "', which the quantised "
                             "model lacks: it was not made from this model's export, or the loss "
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
