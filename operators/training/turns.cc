#include "scull/operators/training/turns.h"

#include <map>

#include "scull/framework/ir/blame.h"
#include "scull/framework/primitives.h"
#include "scull/operators/nn/initializers.h"
#include "scull/operators/options.h"
#include "scull/operators/training/optimizer_names.h"

namespace scull {
namespace {

// The int64 state that counts the steps since the first turn last began, and its next value.
constexpr char kPlaceName[] = "scull.turn";
constexpr char kNextPlaceName[] = "scull.next_turn";
// Only marks that the state is written.
constexpr char kAdvancedName[] = "scull.advanced_turn";

constexpr int64_t kMostSteps = 1'000'000'000;

}  // namespace

void TakeTurns(Builder builder, const std::vector<Turn>& turns, Builder::Caller caller) {
  const auto blame = Blame(builder, caller);
  const auto in_role = builder.InRole(Role::kOptimize);
  const auto in_root = builder.InRootScope();
  const bool is_late = builder.Find(kPlaceName) || !OptimizersOf(builder).empty();
  const Var place = builder.State(kPlaceName, {}, ConstantInit(0), DType::kInt64);
  if (is_late) builder.Fail("call TakeTurns once, and before the first Minimize");
  if (turns.empty()) builder.Fail("TakeTurns needs at least one turn");

  std::map<std::string, Var> has_turn;
  int64_t start = 0;
  for (const auto& [optimizer, steps] : turns) {
    if (optimizer.empty() || optimizer.find('.') != std::string::npos)
      builder.Fail(Text("a turn is for '", optimizer, "', expected an optimizer's name"));
    if (!CheckOption(builder, steps >= 1 && steps <= kMostSteps, "a turn's steps", steps,
                     Text("1 to ", kMostSteps))) {
      return;
    }
    const Var has_begun = place >= start;
    const Var is_now = has_begun & (place < start + steps);
    Var& any = has_turn[optimizer];
    any = any ? any | is_now : is_now;
    start += steps;
  }
  for (const auto& [optimizer, flag] : has_turn) builder.Name(HasTurnNameOf(optimizer), flag);
  const Var next = place + 1;
  builder.Name(kNextPlaceName, Where(next < start, next, 0));
}

std::string HasTurnNameOf(const std::string& optimizer) {
  return ScopeOfOptimizer(optimizer) + ".has_turn";
}

std::vector<std::string> OptimizersWithTurns(const Program& program) {
  std::vector<std::string> names;
  if (program.FindVar(kPlaceName) == nullptr) return names;
  for (const VarDesc& var : program.vars()) {
    const std::string optimizer = OptimizerOf(var.name);
    if (!optimizer.empty() && var.name == HasTurnNameOf(optimizer)) names.push_back(optimizer);
  }
  return names;
}

void AdvanceTurns(Builder builder, const Var& when) {
  const Var next = builder.Find(kNextPlaceName);
  if (!next || builder.Find(kAdvancedName)) return;
  const auto in_root = builder.InRootScope();
  builder.Assign(builder.Find(kPlaceName), builder.Name(kAdvancedName, next), when);
}

}  // namespace scull
