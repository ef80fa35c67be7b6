#include "scull/operators/training/optimizer_names.h"

#include <algorithm>
#include <string_view>

#include "scull/framework/ir/editor.h"

namespace scull {
namespace {

constexpr std::string_view kScopePrefix = "scull.optimizer.";

// Each optimizer gives its rate a name.
std::vector<std::string> OptimizersAmong(const auto& vars) {
  std::vector<std::string> names;
  for (const VarDesc& var : vars) {
    if (!var.name.ends_with(".learning_rate")) continue;
    const std::string optimizer = OptimizerOf(var.name);
    if (var.name == LearningRateNameOf(optimizer)) names.push_back(optimizer);
  }
  return names;
}

}  // namespace

std::string StepNameOf(const std::string& optimizer) {
  return optimizer.empty() ? kStepName : ScopeOfOptimizer(optimizer) + ".step";
}

std::string LearningRateNameOf(const std::string& optimizer) {
  return optimizer.empty() ? kLearningRateName : ScopeOfOptimizer(optimizer) + ".learning_rate";
}

std::string ScopeOfOptimizer(const std::string& optimizer) {
  return optimizer.empty() ? "" : std::string(kScopePrefix) + optimizer;
}

std::string OptimizerOf(const std::string& scoped_name) {
  if (!scoped_name.starts_with(kScopePrefix)) return "";
  const std::string rest = scoped_name.substr(kScopePrefix.size());
  return rest.substr(0, rest.find('.'));
}

std::vector<std::string> OptimizersOf(const Program& program) {
  return OptimizersAmong(program.vars());
}

std::vector<std::string> OptimizersOf(const Builder& builder) {
  const Editor editor(builder);
  return OptimizersAmong(editor.graph().values);
}

bool HasNamedOptimizer(const Program& program) {
  return !std::ranges::all_of(OptimizersOf(program), &std::string::empty);
}

std::string NameOfNextOptimizer(Builder builder, const std::string& given) {
  const std::vector<std::string> taken = OptimizersOf(builder);
  std::string name = given.empty() && !taken.empty() ? Text(taken.size() + 1) : given;
  if (name.find('.') != std::string::npos)
    builder.Fail(Text("the optimizer's name '", name, "' must not have a dot"));
  if (std::ranges::count(taken, name) > 0)
    builder.Fail(Text("there is already an optimizer named '", name, "'"));
  return name;
}

}  // namespace scull
