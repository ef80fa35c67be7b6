#include "scull/estimator/identity/program_description.h"

#include <algorithm>
#include <utility>

#include "scull/framework/ir/derivatives.h"
#include "scull/framework/ir/editor.h"
#include "scull/framework/op_def.h"
#include "scull/framework/transforms.h"
#include "scull/io/bytes/running_checksum.h"
#include "scull/operators/minimize.h"
#include "scull/operators/nn/recurrent_ops.h"
#include "scull/operators/training/finite_checks.h"

namespace scull {
namespace {

using Recipes = std::map<std::string, uint64_t>;

uint64_t ChecksumOf(std::string_view text) {
  RunningChecksum sum;
  sum.Add(text);
  return sum.value();
}

// How a derivative that the model asks for is known: by its ops, by what it is a derivative of and
// with respect to, or only as some gradient.
enum class Derivatives : uint8_t { kByTheirOps, kByTheirSources, kAsGradients };

// `recipes` are those of any of the block's inputs that are known already.
Recipes RecipesIn(const Block& block, const OpRegistry& ops, bool is_body, Derivatives derivatives,
                  Recipes recipes = {});

bool IsLearningRate(const std::string& name) {
  return name.starts_with("scull.") && name == LearningRateNameOf(OptimizerOf(name));
}

// The recipe of this output of an op that computes gradients.
uint64_t RecipeOfGradient(size_t output) {
  RunningChecksum sum;
  sum.Add("a gradient");
  for (size_t i = 0; i < output; ++i) sum.Add("the next output");
  return sum.value();
}

bool HasItsDefault(const OpDesc& op, const std::string& name, const OpRegistry& ops) {
  const absl::StatusOr<Attrs> defaults = ops.Find(op.type)->CompleteAttrs(op.attrs.Without(name));
  return defaults.ok() &&
         ToString(defaults->values().at(name)) == ToString(op.attrs.values().at(name));
}

void AddAttributes(const OpDesc& op, const OpRegistry& ops, Derivatives derivatives,
                   RunningChecksum& sum) {
  for (const auto& [name, attr] : op.attrs.values()) {
    if (attr.kind() == AttrKind::kTensor) {
      const auto& tensor = attr.as<Tensor>();
      sum.Add(Text(name, " ", tensor.dtype(), tensor.dims()));
      sum.AddElements(tensor);
      tensor.Evict();
    } else if (attr.kind() == AttrKind::kBlock) {
      const Block& body = op.attrs.BlockOf(name);
      Recipes inner = RecipesIn(body, ops, /*is_body=*/true, derivatives);
      for (const std::string& output : body.outputs) sum.Add(Text(name, " ", inner[output]));
    } else if (!HasItsDefault(op, name, ops)) {
      sum.Add(Text(name, "=", attr));
    }
  }
}

// An LSTM or a GRU is known by the scan that it stands for, which is how the programs of earlier
// releases hold it.
void AddRecurrence(const OpDesc& op, const Block& block, const OpRegistry& ops, Recipes& recipes) {
  Editor editor{Graph(ops)};
  Vars inputs;
  Recipes known;
  for (const std::string& input : op.inputs) {
    const Type& type = std::ranges::find(block.vars, input, &VarDesc::name)->type;
    const std::string name = Text("input", inputs.size());
    inputs.push_back(editor.Declare({.name = name, .type = type, .kind = VarKind::kInput}));
    known[name] = recipes[input];
  }
  const Vars results = RecurrenceAsScan(op.type, inputs, op.attrs);
  Recipes inner = RecipesIn(editor.graph().ToBlock(), ops, /*is_body=*/false,
                            Derivatives::kByTheirOps, std::move(known));
  for (size_t i = 0; i < results.size(); ++i) recipes[op.outputs[i]] = inner[results[i].name()];
  recipes[op.outputs.back()] = ChecksumOf(Text("the trace of ", recipes[op.outputs[0]]));
}

Recipes RecipesIn(const Block& block, const OpRegistry& ops, bool is_body, Derivatives derivatives,
                  Recipes recipes) {
  std::map<std::string, size_t> later_outputs;  // The place of each output that is not the first.
  int body_inputs = 0;
  std::string sources;  // The recipes of what the coming derivative is taken from.
  for (const VarDesc& var : block.vars) {
    if (var.kind == VarKind::kValue) continue;
    // The inputs of a body are known by their order, and their names are the builder's choice.
    recipes.emplace(var.name, ChecksumOf(is_body ? Text(body_inputs++) : var.name));
  }
  for (const OpDesc& op : block.ops) {
    if (ops.Find(op.type)->writes_state()) continue;  // Later ops still read the old value.
    for (size_t i = 1; i < op.outputs.size(); ++i) later_outputs[op.outputs[i]] = i;
    if (op.role == Role::kBackward) {
      for (size_t i = 0; i < op.outputs.size(); ++i) recipes[op.outputs[i]] = RecipeOfGradient(i);
      continue;
    }
    if (derivatives == Derivatives::kByTheirSources && op.scope == kDerivativeSourceScope)
      sources += Text(recipes[op.inputs[0]], " ");
    if (derivatives != Derivatives::kByTheirOps && op.scope == kDerivativeScope &&
        op.type == "identity") {
      recipes[op.outputs[0]] = sources.empty() ? RecipeOfGradient(later_outputs[op.inputs[0]])
                                               : ChecksumOf(std::exchange(sources, ""));
      continue;
    }
    if (IsRecurrence(op.type)) {
      AddRecurrence(op, block, ops, recipes);
      continue;
    }
    RunningChecksum sum;
    if (IsLearningRate(op.outputs[0]) || op.outputs[0] == kSeedName) {
      sum.Add(op.outputs[0]);  // A run compares these two by themselves.
    } else if (op.type == "identity" || op.type == "check") {
      recipes[op.outputs[0]] = recipes[op.inputs[0]];
      continue;
    } else {
      sum.Add(op.type);
      for (const std::string& input : op.inputs) sum.Add(Text(recipes[input]));
      AddAttributes(op, ops, derivatives, sum);
    }
    for (const std::string& output : op.outputs) {
      recipes[output] = sum.value();
      sum.Add("the next output");
    }
  }
  return recipes;
}

// By the name of each state that the chosen ops write, what they write.
std::map<std::string, std::string> Writes(const Program& program, const Recipes& recipes,
                                          const std::function<bool(const OpDesc&)>& is_chosen) {
  std::map<std::string, std::string> writes;
  for (const OpDesc& op : program.ops()) {
    if (!program.registry().Find(op.type)->writes_state() || !is_chosen(op)) continue;
    for (const std::string& input : op.inputs)
      writes[op.outputs[0]] += Text(recipes.at(input), " ");
  }
  return writes;
}

std::string ChecksumOfAll(const std::map<std::string, std::string>& texts) {
  RunningChecksum sum;
  for (const auto& [name, text] : texts) {
    sum.Add(name);
    sum.Add(text);
  }
  return sum.ToText();
}

std::string DescribeSchedules(const Program& main, const Recipes& recipes) {
  std::vector<std::string> optimizers = OptimizersOf(main);
  std::ranges::sort(optimizers);
  std::string schedules;
  for (const std::string& optimizer : optimizers) {
    const std::string name = LearningRateNameOf(optimizer);
    const absl::StatusOr<Program> rate = Prune(main, {name});
    if (!rate.ok() || rate->FindVar(StepNameOf(optimizer)) == nullptr) continue;
    for (const OpDesc& op : rate->ops()) {
      if (op.outputs[0] == name) schedules += Text(optimizer, recipes.at(op.inputs[0]));
    }
  }
  return schedules;
}

std::string DescribeForward(const Program& main, const Recipes& recipes) {
  auto forward = Writes(main, recipes, [](const OpDesc& op) { return op.role == Role::kForward; });
  if (HasNamedOptimizer(main)) {
    for (const auto& [optimizer, loss] : CheckedLosses(main))
      forward[StepNameOf(optimizer)] += Text(recipes.at(loss), " ");
  } else if (!main.desc().loss.empty()) {
    forward[""] = Text(recipes.at(main.desc().loss));
  }
  return ChecksumOfAll(forward);
}

}  // namespace

std::map<std::string, uint64_t> RecipesOf(const Program& program) {
  return RecipesIn(program.desc().block, program.registry(), /*is_body=*/false,
                   Derivatives::kByTheirOps);
}

std::string DescribePredictions(const Program& predict) {
  const Recipes recipes = RecipesOf(predict);
  std::map<std::string, std::string> outputs;
  for (const Signature& signature : predict.desc().signatures) {
    for (const auto& [name, var] : signature.outputs)
      outputs[Text(signature.name, "/", name)] = Text(recipes.at(var));
  }
  return ChecksumOfAll(outputs);
}

TrainingDescription DescribeTraining(const Program& startup, const Program& main) {
  const Recipes recipes =
      RecipesIn(main.desc().block, main.registry(), /*is_body=*/false, Derivatives::kAsGradients);
  const std::string loss = DescribeForward(main, recipes);
  std::string derivatives;
  if (std::ranges::count(main.ops(), kDerivativeSourceScope, &OpDesc::scope) > 0) {
    derivatives = DescribeForward(main, RecipesIn(main.desc().block, main.registry(),
                                                  /*is_body=*/false, Derivatives::kByTheirSources));
  }
  const auto is_update = [](const OpDesc& op) { return op.role != Role::kForward; };
  const auto is_any = [](const OpDesc&) { return true; };
  return {.loss = loss,
          .derivatives = derivatives == loss ? "" : derivatives,
          .optimizer = ChecksumOfAll(Writes(main, recipes, is_update)),
          .schedule = DescribeSchedules(main, recipes),
          .initializers = ChecksumOfAll(Writes(startup, RecipesOf(startup), is_any))};
}

}  // namespace scull
