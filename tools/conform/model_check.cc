#include "scull/tools/conform/model_check.h"

#include <algorithm>
#include <map>

#include "scull/tools/conform/results.h"

namespace scull {
namespace {

using VarsByName = std::map<std::string, VarDesc>;

bool HasBody(const OpDesc& op) {
  return std::ranges::any_of(
      op.attrs.values(), [](const auto& attr) { return attr.second.kind() == AttrKind::kBlock; });
}

// A program of this op alone. Its operands are fed, except for a state that it writes.
absl::StatusOr<Trial> Alone(const OpDesc& op, const VarsByName& vars, const TensorMap& values,
                            const OpRegistry& registry) {
  Trial trial{.rule = HasBody(op) ? Closeness::kBuildsUp : ClosenessFor(op.type)};
  ProgramDesc desc{.block = {.ops = {op}}};
  const auto declare = [&](const std::string& name, VarKind kind) {
    if (trial.values.emplace(name, values.at(name)).second)
      desc.block.vars.push_back({name, vars.at(name).type, kind});
  };
  for (const std::string& name : op.outputs) {
    if (vars.at(name).kind == VarKind::kState) {
      declare(name, VarKind::kState);
    } else {
      trial.fetches.push_back(name);
    }
  }
  for (const std::string& name : op.inputs) declare(name, VarKind::kInput);
  SCULL_ASSIGN_OR_RETURN(trial.program, Verify(std::move(desc), registry));
  return trial;
}

absl::StatusOr<ModelVerdict> CheckEachOp(const Judge& judge, const Trial& run) {
  SCULL_ASSIGN_OR_RETURN(
      const Block block,
      NeededOps(run.program, OfKind(run.program, VarKind::kInput, run.values), run.fetches));
  VarsByName vars;
  for (const VarDesc& var : block.vars) vars[var.name] = var;
  std::map<std::string, const OpDesc*> last_readers;
  for (const OpDesc& op : block.ops) {
    for (const std::string& name : op.inputs) last_readers[name] = &op;
  }
  ModelVerdict found;
  TensorMap values = run.values;
  for (const OpDesc& op : block.ops) {
    SCULL_ASSIGN_OR_RETURN(const Trial trial, Alone(op, vars, values, run.program.registry()));
    SCULL_ASSIGN_OR_RETURN(found.verdict, judge.Try(trial));
    ++found.ops;
    found.ops_on_chip += !found.verdict.chip_kernels.empty();
    found.largest_error = std::max(found.largest_error, found.verdict.largest_error);
    if (found.verdict.failed()) {
      found.op = op;
      for (const std::string& name : op.inputs)
        found.operands += Text(found.operands.empty() ? "" : ", ", values.at(name));
      break;
    }
    SCULL_ASSIGN_OR_RETURN(const TensorMap results,
                           Fetch(judge.cpu(), trial.program, trial.values, trial.fetches));
    for (const std::string& name : trial.fetches) {
      if (last_readers.contains(name)) values[name] = results.at(name);
    }
    for (const std::string& name : op.inputs) {
      if (last_readers[name] == &op && vars[name].kind == VarKind::kValue) values.erase(name);
    }
  }
  return found;
}

}  // namespace

absl::StatusOr<ModelVerdict> CheckModel(const ExecutorOptions& options, Trial run) {
  const Judge judge(options);
  // What the CPU refuses is no fault of the device.
  SCULL_RETURN_IF_ERROR(Fetch(judge.cpu(), run.program, run.values, run.fetches).status());
  SCULL_ASSIGN_OR_RETURN(ModelVerdict found, CheckEachOp(judge, run));
  if (found.op) return found;
  run.rule = Closeness::kBuildsUp;
  SCULL_ASSIGN_OR_RETURN(found.verdict, judge.Try(run));
  if (!found.verdict.failed()) return found;
  ExecutorOptions unfused = options;
  unfused.passes.fuse = false;
  SCULL_ASSIGN_OR_RETURN(const Verdict apart, Judge(unfused).Try(run));
  found.is_right_unfused = !apart.failed();
  return found;
}

}  // namespace scull
