#include "scull/framework/builder.h"

#include <fnmatch.h>
#include <xxhash.h>

#include <algorithm>

#include "scull/framework/ir/blame.h"
#include "scull/framework/ir/draft.h"
#include "scull/framework/primitives.h"

namespace scull {
namespace {

Vars VarsWhere(Draft& draft, bool (*wanted)(const Value&)) {
  Vars vars;
  for (int id = 0; id < std::ssize(draft.graph.values); ++id) {
    if (wanted(draft.graph.values[id])) vars.push_back(draft.VarOf(id));
  }
  return vars;
}

// Declares a state in both programs and fills it in the startup program, unless it exists already.
Var DeclareState(Draft& draft, const VarDesc& state, const Initializer& initializer) {
  // What the builder keeps for itself, such as the count of runs, is no layer's state.
  if (const auto source = draft.state_source; source && !state.name.starts_with("scull.")) {
    const auto without_source = Override(draft, draft.state_source, {});
    return source(state, initializer);
  }
  if (const int id = draft.graph.Find(state.name); id >= 0) {
    const Value& known = draft.graph.values[id];
    if (known.kind == VarKind::kState && known.type == state.type) {
      if (known.trainable == state.trainable || draft.frozen.contains(state.name))
        return draft.VarOf(id);
      return draft.Fail(
          InvalidArgument("'", state.name, "' cannot be both a parameter and other state"));
    }
    return draft.Fail(InvalidArgument("'", state.name, "' is already ", known.type,
                                      ", so it cannot be state of type ", state.type));
  }
  if (draft.startup == nullptr) {
    return draft.Fail(InvalidArgument("state '", state.name, "' can only be declared by a model, ",
                                      "not by an initializer, an op's rule or a Rewriter"));
  }
  if (!initializer) return draft.Fail(InvalidArgument("'", state.name, "' has no initializer"));
  Var declared = draft.Declare(state);
  if (!declared.ok()) return declared;

  Builder startup = draft.startup->builder();
  const auto in_scope = startup.InScope(state.name);
  const Var target = draft.startup->Declare(state);
  const Var value = initializer(startup, {state.name, state.type.dtype, ToInts(state.type.shape)});
  // Added directly so that the blame stays with the main program's caller.
  const Var filled = draft.startup->AddHere("broadcast", {value}, {{"shape", target.shape()}})[0];
  draft.startup->AddHere("assign", {filled}, {}, {state.name});
  if (startup.status().ok()) return declared;
  return draft.Fail(WithContext(startup.status(), Text("initializing '", state.name, "'")));
}

}  // namespace

bool MatchesPattern(const std::string& name, const std::string& pattern) {
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

bool MatchesAnyPattern(const std::string& name, const std::vector<std::string>& patterns) {
  return std::ranges::any_of(
      patterns, [&](const std::string& pattern) { return MatchesPattern(name, pattern); });
}

Builder::Builder(const OpRegistry& ops, const BuilderOptions& options)
    : draft_(std::make_shared<Draft>(Graph(ops))) {
  draft_->startup = std::make_shared<Draft>(Graph(ops));
  draft_->seed = draft_->startup->seed = options.seed;
  draft_->options = options;
}

Var Builder::Input(const std::string& name, DType dtype, const Shape& shape, Caller caller) {
  const auto blame = Blame(*this, caller);
  return draft_->Declare({name, {dtype, shape}, VarKind::kInput});
}

Var Builder::Parameter(const std::string& name, const Ints& dims, const Initializer& initializer,
                       DType dtype, Caller caller) {
  const auto blame = Blame(*this, caller);
  return DeclareState(
      *draft_, {draft_->Scoped(name), {dtype, ToShape(dims)}, VarKind::kState, true}, initializer);
}

Var Builder::State(const std::string& name, const Ints& dims, const Initializer& initializer,
                   DType dtype, Caller caller) {
  const auto blame = Blame(*this, caller);
  return DeclareState(*draft_, {draft_->Scoped(name), {dtype, ToShape(dims)}, VarKind::kState},
                      initializer);
}

Vars Builder::Parameters() const {
  return VarsWhere(*draft_, [](const Value& value) { return value.trainable; });
}

Vars Builder::Inputs() const {
  return VarsWhere(*draft_, [](const Value& value) { return value.kind == VarKind::kInput; });
}

Initializer Builder::InitializerOf(const Arg& state) const {
  return [name = state.name()](Builder& startup, const InitTarget&) {
    Draft& draft = Draft::Of(startup);
    const int id = draft.graph.Find(name);
    if (id < 0 || draft.graph.values[id].writer < 0)
      return startup.Fail(Text("'", name, "' has no first value"));
    return draft.VarOf(draft.graph.nodes[draft.graph.values[id].writer].inputs[0]);
  };
}

void Builder::Freeze(const std::vector<std::string>& patterns, Caller caller) {
  const auto blame = Blame(*this, caller);
  for (const std::string& pattern : patterns) draft_->freeze_patterns.emplace(pattern, false);
  for (Value& value : draft_->graph.values) {
    if (!draft_->Freezes(value)) continue;
    value.trainable = false;
    if (value.writer >= 0)
      Fail(Text("'", value.name, "' is already updated; freeze it before building its layer"));
  }
}

void Builder::SetAverage(const Arg& state, const Arg& average) {
  const int id = draft_->IdOf(state);
  if (id < 0 || draft_->IdOf(average) < 0) return;
  if (draft_->graph.values[id].kind != VarKind::kState) {
    Fail(Text("'", state.name(), "' is not state, so it cannot have an average"));
  }
  draft_->graph.values[id].average = average.name();
}

void Builder::Assign(const Arg& state, const Arg& value, const Var& when) {
  if (draft_->IdOf(state) < 0) return;
  Vars inputs = {value};
  if (when) inputs.push_back(when);
  draft_->AddHere("assign", inputs, {}, {state.name()});
}

void Builder::AssignRows(const Arg& state, const Arg& rows, const Arg& values) {
  draft_->AddHere("assign_rows", {state, rows, values}, {}, {state.name()});
}

Var Builder::Constant(const Tensor& value) {
  return draft_->AddHere("constant", {},
                         {{"value", value.is_borrowed() ? value.Clone() : value}})[0];
}

Var Builder::Scalar(double value, DType dtype) {
  const absl::StatusOr<Tensor> tensor = Tensor::Scalar(value).Cast(dtype);
  if (!tensor.ok()) return Fail(tensor.status());
  if (!IsFloat(dtype) && tensor->At(0) != value) {
    return Fail(Text("the number ", value, " does not fit ", dtype, "; cast the tensor first"));
  }
  return Constant(*tensor);
}

Var Builder::Op(const std::string& type, const Vars& inputs, const Attrs& attrs, Caller caller) {
  return OpOutputs(type, inputs, attrs, caller)[0];
}

Vars Builder::OpOutputs(const std::string& type, const Vars& inputs, const Attrs& attrs,
                        Caller caller) {
  const auto blame = Blame(*this, caller);
  const auto replacement = draft_->options.replacements.find(type);
  const bool is_replaced = replacement != draft_->options.replacements.end();
  Vars operands = inputs;
  if (const auto interceptor = draft_->interceptor) {
    const auto paused = Override(*draft_, draft_->interceptor, {});
    interceptor(type, attrs, operands);
  }
  const size_t node = draft_->graph.nodes.size();
  Vars results = draft_->AddHere(is_replaced ? replacement->second : type, operands, attrs);
  if (draft_->amendments.empty() || draft_->expansion_depth > 0) return results;
  const auto amendments = draft_->amendments;
  const auto paused = Override(*draft_, draft_->amendments, {});
  for (const auto& amend : amendments) {
    if (status().ok() && node < draft_->graph.nodes.size())
      amend(draft_->graph.nodes[node], results);
  }
  return results;
}

Var Builder::Name(const std::string& name, const Arg& value) {
  return draft_->AddHere("identity", {value}, {}, {name})[0];
}

Var Builder::Find(const std::string& name) const {
  const int id = draft_->graph.Find(name);
  return id < 0 ? Var() : draft_->VarOf(id);
}

Vars Builder::InputsOf(const Var& value, const std::string& op_type) const {
  const int id = draft_->IdOf(value);
  const Node* node = id < 0 ? nullptr : draft_->graph.ProducerOf(id, op_type);
  return node == nullptr ? Vars() : draft_->VarsOf(node->inputs);
}

Var Builder::RandomKey(const std::string& name) {
  const std::string scoped = draft_->Scoped(name);
  const auto stream = static_cast<int64_t>(
      XXH64(scoped.data(), scoped.size(), draft_->random_key_counts[scoped]++));
  Var key = Hash(draft_->BuiltIn(kSeedName), stream);
  if (draft_->startup != nullptr) key = Hash(key, draft_->BuiltIn(kRandomStepName));
  for (const int turn : draft_->loop_turns) key = Hash(key, draft_->VarOf(turn));
  return key;
}

Var Builder::RowOffset() { return draft_->BuiltIn(kRowOffsetName); }

const BuilderOptions& Builder::options() const { return draft_->options; }

Builder::Guard Builder::InScope(const std::string& name) {
  return Override(*draft_, draft_->scope, draft_->Scoped(name));
}
Builder::Guard Builder::InRootScope() { return Override(*draft_, draft_->scope, std::string()); }
Builder::Guard Builder::InRole(Role role) { return Override(*draft_, draft_->role, role); }
Builder::Guard Builder::InTrainingOnly() { return Override(*draft_, draft_->train_only, true); }
Builder::Guard Builder::At(const std::string& place) {
  return Override(*draft_, draft_->place, place);
}

Var Builder::Fail(const absl::Status& error) { return draft_->Fail(error); }
const absl::Status& Builder::status() const { return draft_->status; }
void Builder::Warn(const std::string& message) { draft_->warnings.push_back(message); }
const std::vector<std::string>& Builder::warnings() const { return draft_->warnings; }

absl::StatusOr<ProgramPair> Builder::Build() const {
  ProgramPair programs;
  SCULL_ASSIGN_OR_RETURN(programs.main, draft_->Finish());
  if (draft_->startup != nullptr) {
    SCULL_ASSIGN_OR_RETURN(programs.startup, draft_->startup->Finish());
  }
  return programs;
}

}  // namespace scull
