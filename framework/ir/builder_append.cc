// Builder::Append, which copies a finished pair of programs into a builder.
#include "scull/framework/builder.h"
#include "scull/framework/ir/draft.h"

namespace scull {
namespace {

using VarMap = std::map<std::string, Var>;

// Checks a value given for an input, and learns what the input's symbols stand for.
absl::Status MatchInput(const VarDesc& input, const Var& given, SymbolValues& symbols) {
  bool matches =
      given.dtype() == input.type.dtype && given.shape().size() == input.type.shape.size();
  for (size_t i = 0; matches && i < given.shape().size(); ++i) {
    const Dim& wanted = input.type.shape[i];
    if (const std::string symbol = wanted.symbol(); !symbol.empty()) {
      matches = symbols.try_emplace(symbol, given.shape()[i]).first->second == given.shape()[i];
    } else if (wanted.is_constant()) {
      matches = wanted == given.shape()[i];
    }
  }
  if (matches) return {};
  return InvalidArgument("the program's input '", input.name, "' is ", input.type,
                         ", but it is given ", given.type());
}

// Values keep their names where those are free.
VarMap Copy(const Program& program, const VarMap& inputs, Draft& draft) {
  VarMap vars;
  SymbolValues symbols;
  for (const auto& [name, given] : inputs) {
    const VarDesc* input = program.FindVar(name);
    if (input == nullptr || input->kind != VarKind::kInput) {
      draft.Fail(InvalidArgument("the program has no input '", name, "'"));
    } else if (const absl::Status status = MatchInput(*input, given, symbols); !status.ok()) {
      draft.Fail(status);
    }
    vars[name] = given;
  }
  for (VarDesc var : program.vars()) {
    if (vars.contains(var.name)) continue;
    // The main program's builder makes the count of runs, with its first value and its update.
    if (var.name == kRandomStepName && draft.startup == nullptr) continue;
    if (Var built_in = draft.BuiltIn(var.name)) {
      vars[var.name] = built_in;
    } else if (var.kind != VarKind::kValue) {
      var.type.shape = Substitute(var.type.shape, symbols);
      const int known = draft.graph.Find(var.name);
      const bool same = known >= 0 && draft.graph.values[known].kind == var.kind &&
                        draft.graph.values[known].type == var.type;
      vars[var.name] = same ? draft.VarOf(known) : draft.Declare(var);
    } else {
      draft.graph.reserved_names.insert(var.name);
    }
  }
  for (OpDesc op : program.ops()) {
    const std::vector<std::string> names = op.outputs;
    if (names[0] == kSeedName || names[0] == kRowOffsetName || names[0] == kRandomStepName)
      continue;
    const bool writes = program.FindVar(names[0])->kind == VarKind::kState;
    for (std::string& name : op.outputs) {
      if (!writes && draft.graph.Find(name) >= 0) name.clear();
    }
    Vars operands;
    for (const std::string& name : op.inputs) operands.push_back(vars[name]);
    op.attrs = Substitute(op.attrs, symbols);
    const Vars results = draft.Add(std::move(op), operands);
    for (size_t i = 0; i < names.size() && i < results.size(); ++i) vars[names[i]] = results[i];
  }
  return vars;
}

}  // namespace

VarMap Builder::Append(const ProgramPair& programs, const VarMap& inputs) {
  if (draft_->startup == nullptr) {
    Fail("programs can only be appended by a model, not by an initializer or an op's rule");
    return {};
  }
  VarMap vars = Copy(programs.main, inputs, *draft_);
  Copy(programs.startup, {}, *draft_->startup);
  if (!draft_->startup->status.ok()) Fail(WithContext(draft_->startup->status, "startup program"));

  const ProgramDesc& desc = programs.main.desc();
  if (!desc.loss.empty()) draft_->loss = vars[desc.loss].name();
  for (const GradientDesc& pair : desc.gradients) {
    draft_->gradients.push_back({pair.parameter, vars[pair.gradient].name()});
  }
  return vars;
}

}  // namespace scull
