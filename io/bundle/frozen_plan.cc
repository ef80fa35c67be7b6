#include "scull/io/bundle/frozen_plan.h"

#include <algorithm>
#include <set>

#include "scull/executor/cpu/cpu_device.h"
#include "scull/executor/runtime/plan_run.h"
#include "scull/framework/transforms.h"

namespace scull::bundling {
namespace {

absl::StatusOr<Signature> ChosenOutputs(const Program& program, const BundleOptions& options) {
  const std::vector<Signature>& all = program.desc().signatures;
  const std::string wanted = !options.signature.empty() ? options.signature
                             : all.size() == 1          ? all[0].name
                                                        : kDefaultSignature;
  std::vector<std::string> names;
  for (const Signature& signature : all) names.push_back(signature.name);
  const auto signature = std::ranges::find(all, wanted, &Signature::name);
  if (signature == all.end())
    return InvalidArgument("the model has no signature '", wanted, "'", DidYouMean(wanted, names));
  if (options.outputs.empty()) return *signature;
  const std::map<std::string, std::string> vars(signature->outputs.begin(),
                                                signature->outputs.end());
  names.clear();
  for (const auto& [name, var] : vars) names.push_back(name);
  Signature chosen{wanted};
  for (const std::string& name : options.outputs) {
    if (!vars.contains(name))
      return InvalidArgument("the model has no output '", name, "'", DidYouMean(name, names));
    chosen.outputs.emplace_back(name, vars.at(name));
  }
  return chosen;
}

// Only their types and shapes count.
absl::StatusOr<TensorMap> FeedsOfSizes(const Program& program, const BundleOptions& options) {
  const std::vector<VarDesc> inputs = program.VarsOfKind(VarKind::kInput);
  std::set<std::string> symbols;
  SymbolValues values;
  for (const VarDesc& input : inputs) {
    for (const Dim& dim : input.type.shape) symbols.merge(dim.Symbols());
    if (!input.type.shape.empty() && !input.type.shape[0].symbol().empty())
      values[input.type.shape[0].symbol()] = 1;
  }
  for (const auto& [symbol, size] : options.sizes) {
    if (!symbols.contains(symbol)) {
      return InvalidArgument("no input has a size called '", symbol, "'",
                             symbols.empty()
                                 ? "; all are fixed"
                                 : DidYouMean(symbol, {symbols.begin(), symbols.end()}));
    }
    if (size < 1)
      return InvalidArgument("the size '", symbol, "' is ", size, ", expected 1 or more");
    values[symbol] = size;
  }
  TensorMap feeds;
  for (const VarDesc& input : inputs) {
    const Shape shape = Substitute(input.type.shape, values);
    for (const Dim& dim : shape) {
      if (dim.is_constant()) continue;
      return InvalidArgument("the input '", input.name, "' is ", input.type,
                             ", so give its size, as in ", *dim.Symbols().begin(), "=128");
    }
    absl::StatusOr<Tensor> feed = Tensor::Allocate(input.type.dtype, ToInts(shape));
    if (!feed.ok()) return WithContext(feed.status(), Text("the input '", input.name, "'"));
    feeds[input.name] = *std::move(feed);
  }
  return feeds;
}

// Runs the plan's preparation, and gives what it fetches.
absl::StatusOr<std::vector<Tensor>> Prepare(const Plan& plan, const TensorMap& weights,
                                            const Device& cpu) {
  SCULL_ASSIGN_OR_RETURN(const auto arena, cpu.Allocate(plan.summary.arena_bytes));
  std::vector<void*> blocks = {nullptr, arena.get()};
  std::vector<Tensor> values;
  for (const External& external : plan.externals) {
    Tensor& value = values.emplace_back(
        external.kind == Buffer::Kind::kState ? weights.at(external.name) : external.constant);
    if (external.kind == Buffer::Kind::kFetch) {
      SCULL_ASSIGN_OR_RETURN(value, Tensor::Zeros(external.dtype, external.dims));
    }
    blocks.push_back(const_cast<std::byte*>(value.bytes()));  // Only the fetches are written.
  }
  PlanRun run(plan, cpu, std::move(blocks));
  for (int step = 0; step < std::ssize(plan.steps); ++step) run.Launch(step, {});
  SCULL_RETURN_IF_ERROR(run.status());
  std::vector<Tensor> fetched;
  for (const int external : plan.fetches) fetched.push_back(values[external]);
  return fetched;
}

}  // namespace

absl::StatusOr<FrozenPlan> FreezePlan(const InferenceModel& model, const BundleOptions& options) {
  SCULL_ASSIGN_OR_RETURN(const InferenceModel prepared, PrepareForInference(model));
  SCULL_ASSIGN_OR_RETURN(const Signature signature, ChosenOutputs(prepared.program, options));
  std::vector<std::string> fetches;
  for (const auto& [name, var] : signature.outputs) fetches.push_back(var);
  SCULL_ASSIGN_OR_RETURN(const Program program, Prune(prepared.program, fetches));
  SCULL_ASSIGN_OR_RETURN(const TensorMap feeds, FeedsOfSizes(program, options));
  const std::shared_ptr<const Device> cpu = CpuDevice();
  FrozenPlan frozen;
  Plan& plan = frozen.plan;
  SCULL_ASSIGN_OR_RETURN(plan, CompilePlan(program, feeds, fetches, *cpu, {}, options.threads));

  std::vector<Tensor> derived;
  if (plan.preparation != nullptr) {
    SCULL_ASSIGN_OR_RETURN(derived, Prepare(*plan.preparation, prepared.weights, *cpu));
  }
  for (External& external : plan.externals) {
    if (external.kind == Buffer::Kind::kState)
      external.constant = prepared.weights.at(external.name);
    if (external.kind == Buffer::Kind::kDerived)
      external.constant = derived[external.derivation.fetch];
  }
  for (const VarDesc& input : program.VarsOfKind(VarKind::kInput)) {
    const auto external = std::ranges::find(plan.externals, input.name, &External::name);
    frozen.inputs.push_back({input.name, input.type.dtype, feeds.at(input.name).dims(),
                             external == plan.externals.end()
                                 ? -1
                                 : static_cast<int>(external - plan.externals.begin())});
  }
  for (size_t i = 0; i < fetches.size(); ++i) {
    const External& external = plan.externals[plan.fetches[i]];
    frozen.outputs.push_back(
        {signature.outputs[i].first, external.dtype, external.dims, plan.fetches[i]});
  }
  return frozen;
}

}  // namespace scull::bundling
