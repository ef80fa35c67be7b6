#include "scull/executor/plan/plan.h"

#include <chrono>
#include <set>

#include "scull/executor/cpu/kernels/conv/conv_spec.h"
#include "scull/executor/passes/passes.h"
#include "scull/executor/plan/control.h"

namespace scull {
namespace {

// Waking a sleeping thread takes about this long.
constexpr double kSecondsWorthThreads = 50e-6;

// The value of ScullCall::aligned_inputs. Every buffer starts at such a multiple.
uint32_t AlignedInputs(const Flow& flow, const Step& step) {
  constexpr size_t kAlignedBytes = 16;
  uint32_t bits = 0;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const View& input = step.inputs[i];
    if (input.buffer == View::kIndex) continue;
    if (input.offset * SizeOf(flow.buffers[input.buffer].dtype) % kAlignedBytes == 0)
      bits |= 1U << i;
  }
  return bits;
}

// Readies each step's call for its side, and gives the step its scratch buffer.
absl::StatusOr<std::vector<BoundKernel>> BindKernels(Flow& flow, const Device& device,
                                                     int workers) {
  std::vector<BoundKernel> all;
  for (Step& step : flow.steps) {
    BoundKernel& kernel = all.emplace_back(BoundKernel{step.call.kernel});
    if (step.control != nullptr) kernel.scratch_bytes = step.control->scratch_bytes;
    // PlanRun itself carries out a step that has no entry.
    if (step.kernel().cpu.entry != nullptr) {
      SCULL_ASSIGN_OR_RETURN(const KernelCall call, CallOf(step));
      auto bound = step.on_chip ? device.chip()->Compile(call, AlignedInputs(flow, step))
                                : device.Bind(call, workers);
      if (!bound.ok()) return WithContext(bound.status(), Text("op '", step.name, "'"));
      kernel = *std::move(bound);
    }
    if (kernel.scratch_bytes == 0) continue;
    step.scratch = flow.Add(
        {Buffer::Kind::kTemporary, DType::kUInt8, {static_cast<int64_t>(kernel.scratch_bytes)}});
    flow.buffers[step.scratch].on_chip = step.on_chip;
  }
  return all;
}

// Makes the Plan from a finished Flow, by turning its buffers into addresses.
class Linker {
 public:
  Linker(const Flow& flow, const Chip* chip)
      : flow_(flow), chip_(chip), external_of_(flow.buffers.size(), -1) {
    plan_.summary.arena_bytes = flow.chip_arena_begin;
    plan_.summary.device_arena_bytes = flow.arena_bytes - flow.chip_arena_begin;
    // The chip's arena comes first among the externals, in blocks that the chip can allocate.
    for (size_t rest = plan_.summary.device_arena_bytes; rest > 0;) {
      const size_t bytes = std::min(rest, chip->largest_allocation());
      plan_.externals.push_back(
          {{.dtype = DType::kUInt8, .dims = {static_cast<int64_t>(bytes)}, .on_chip = true}});
      rest -= bytes;
    }
  }

  Plan Link(std::vector<BoundKernel> bound) && {
    double seconds = 0;
    for (int i = 0; i < std::ssize(flow_.steps); ++i) {
      const Step& step = flow_.steps[i];
      const Cost cost = CostOf(flow_, step);
      plan_.steps.push_back(LinkStep(step, std::move(bound[i]), cost));
      for (const int earlier : step.after) plan_.steps[earlier].successors.push_back(i);
      if (step.after.empty()) plan_.first_steps.push_back(i);
      plan_.summary.steps.push_back({step.name, step.kernel().name, cost.flops, cost.bytes, 0,
                                     step.on_chip ? chip_->name() : "cpu", step.why_not_on_chip,
                                     step.is_recomputed});
      plan_.uses_chip |= step.on_chip;
      plan_.uses_ranks |= step.kernel().is_collective;
      seconds += cost.seconds();
    }
    for (const int buffer : flow_.fetches) plan_.fetches.push_back(ExternalOf(buffer));
    // A state that is empty or takes a constant has no step, but the run must still create it.
    for (int id = 0; id < std::ssize(flow_.buffers); ++id) {
      if (flow_.buffers[id].written) ExternalOf(id);
    }
    plan_.worth_threads = seconds > kSecondsWorthThreads;
    if (plan_.uses_chip && chip_->can_record()) FindStretches();
    return std::move(plan_);
  }

 private:
  // Cuts the chip's chain of steps at its copies.
  void FindStretches() {
    std::vector<int> launches;
    for (int i = 0; i < std::ssize(flow_.steps); ++i) {
      if (flow_.steps[i].is_copy()) {
        AddStretch(std::exchange(launches, {}));
      } else if (flow_.steps[i].on_chip) {
        launches.push_back(i);
      }
    }
    AddStretch(launches);
  }

  void AddStretch(const std::vector<int>& steps) {
    constexpr size_t kLeastLaunches = 3;  // Fewer are as quick to launch one by one.
    if (steps.size() < kLeastLaunches) return;
    Stretch stretch{.steps = steps, .recordings = std::make_shared<Recordings>()};
    std::set<int> blocks;
    for (const int i : steps) {
      PlanStep& step = plan_.steps[i];
      step.stretch = static_cast<int>(plan_.stretches.size());
      stretch.writes_state |= step.writes_state;
      for (const Address& input : step.inputs) blocks.insert(input.block);
      for (const Address& output : step.outputs) blocks.insert(output.block);
      blocks.insert(step.scratch.block);
    }
    stretch.blocks.assign(blocks.begin(), blocks.end());
    plan_.stretches.push_back(std::move(stretch));
  }

  PlanStep LinkStep(const Step& step, BoundKernel kernel, const Cost& cost) {
    PlanStep linked{.bound = std::move(kernel),
                    .dependency_count = static_cast<int>(step.after.size()),
                    .writes_state = flow_.WritesState(step),
                    // A copy waits for the chip and a receive for the other ranks, and neither
                    // should hold up another step meanwhile.
                    .is_tiny = cost.is_tiny() && !step.is_copy() && !step.Is(kernels::kReceive),
                    .on_chip = step.on_chip,
                    .control = step.control};
    if ((step.is_copy() || step.kernel().is_collective) && !step.outputs.empty()) {
      linked.copied_bytes = flow_.buffers[step.outputs[0]].bytes();
      linked.summed_type = flow_.buffers[step.outputs[0]].dtype;
    }
    if (step.Is(kernels::kUpload)) plan_.summary.bytes_to_device += linked.copied_bytes;
    if (step.Is(kernels::kDownload)) plan_.summary.bytes_from_device += linked.copied_bytes;
    for (const View& input : step.inputs) {
      const Address address = linked.inputs.emplace_back(AddressOf(input.buffer, input.offset));
      if (address.block >= Address::kFirstExternal)
        plan_.externals[address.block - Address::kFirstExternal].read = true;
    }
    for (const int output : step.outputs) linked.outputs.push_back(AddressOf(output, 0));
    if (step.kernel().updates_output) plan_.externals[ExternalOf(step.outputs[0])].read = true;
    linked.scratch = AddressOf(step.scratch, 0);
    if (step.Is(kernels::kCheck)) {
      linked.check = {step.message, step.inputs[0].dims};
      for (size_t i = 1; i < step.inputs.size(); ++i) {
        linked.check.shown.push_back(
            {flow_.buffers[step.inputs[i].buffer].dtype, step.inputs[i].dims.empty()});
      }
    }
    return linked;
  }

  Address AddressOf(int id, int64_t element) {
    if (id < 0 || flow_.buffers[id].size() == 0) return {};
    const Buffer& buffer = flow_.buffers[id];
    auto offset = static_cast<int64_t>(buffer.offset + element * SizeOf(buffer.dtype));
    if (buffer.kind != Buffer::Kind::kTemporary)
      return {Address::kFirstExternal + ExternalOf(id), offset};
    if (!buffer.on_chip) return {Address::kArena, offset};
    offset -= static_cast<int64_t>(flow_.chip_arena_begin);
    const auto block_bytes = static_cast<int64_t>(chip_->largest_allocation());
    return {Address::kFirstExternal + static_cast<int>(offset / block_bytes), offset % block_bytes};
  }

  // The buffer's index among the plan's externals, to which it is added if need be.
  int ExternalOf(int id) {
    if (external_of_[id] < 0) {
      external_of_[id] = static_cast<int>(plan_.externals.size());
      plan_.externals.push_back({flow_.buffers[id]});
    }
    return external_of_[id];
  }

  const Flow& flow_;
  const Chip* chip_;
  Plan plan_;
  std::vector<int> external_of_;
};

template <typename Result>
void Dump(const ExecutorOptions& options, const char* pass, const Result& result) {
  if (options.dump) options.dump(pass, ToString(result));
}

// How many threads may share one kernel's work, and how many the steps are ordered for. The steps
// of a body run one after another, however many threads there are.
struct Workers {
  int for_kernels, for_steps;
};

// Makes the flow fit the budget, if it can, and gives the number of workers to order its steps for.
// Steps that may overlap cannot share memory, so a flow that is too large first gives that up.
absl::StatusOr<int> FitArena(Flow& flow, size_t budget, const Device& device, bool reuse,
                             Workers workers) {
  const auto schedule = [&](Flow& trial, int ordered_for) -> absl::Status {
    OrderSteps(trial, ordered_for);
    SCULL_RETURN_IF_ERROR(BindKernels(trial, device, workers.for_kernels).status());
    PlanMemory(trial, reuse, SIZE_MAX);
    return {};
  };
  {
    Flow trial = flow;
    SCULL_RETURN_IF_ERROR(schedule(trial, workers.for_steps));
    if (trial.arena_bytes <= budget) return workers.for_steps;
  }
  SCULL_RETURN_IF_ERROR(Recompute(flow, budget, [&](Flow& trial) { return schedule(trial, 1); }));
  return 1;
}

// The passes that a plan and its preparation each go through. `chip` is the device's, or null.
absl::StatusOr<Plan> Finish(Flow& flow, const Device& device, const Chip* chip,
                            const ExecutorOptions& options, Workers workers) {
  if (options.passes.fuse) FuseMaps(flow);
  Dump(options, "fuse_maps", flow);
  IsolateWrites(flow);
  RepeatExpansions(flow);
  if (options.precision == RunPrecision::kBFloat16 && device.StoresBFloat16()) {
    NarrowBuffers(flow, device);
    Dump(options, "narrow_buffers", flow);
  }
  if (chip != nullptr) {
    PlaceSteps(flow, *chip, options.passes.spare_copies);
    InsertCopies(flow);
    Dump(options, "insert_copies", flow);
  } else if (options.passes.reuse_memory) {
    RepeatCheapSteps(flow);
  }
  int ordered_for = workers.for_steps;
  if (options.arena_budget && chip == nullptr) {
    SCULL_ASSIGN_OR_RETURN(ordered_for, FitArena(flow, *options.arena_budget, device,
                                                 options.passes.reuse_memory, workers));
    Dump(options, "recompute", flow);
  }
  OrderSteps(flow, ordered_for);
  Dump(options, "order_steps", flow);
  SCULL_ASSIGN_OR_RETURN(std::vector<BoundKernel> bound,
                         BindKernels(flow, device, workers.for_kernels));
  PlanMemory(flow, options.passes.reuse_memory,
             chip == nullptr ? SIZE_MAX : chip->largest_allocation());
  Dump(options, "plan_memory", flow);
  SCULL_RETURN_IF_ERROR(CheckPlan(flow));

  return Linker(flow, chip).Link(std::move(bound));
}

absl::StatusOr<Plan> Compile(Computation computation, const Device& device,
                             const ExecutorOptions& options, Workers workers);

// A body runs on the CPU, whatever the device. Its listings have "body " before their names.
absl::StatusOr<Plan> CompileBody(Computation body, const Device& device,
                                 const ExecutorOptions& outer, int workers) {
  ExecutorOptions options = outer;
  if (outer.dump) {
    options.dump = [&](const std::string& pass, const std::string& listing) {
      outer.dump("body " + pass, listing);
    };
  }
  const Device cpu;
  return Compile(std::move(body), device.chip() == nullptr ? device : cpu, options, {workers, 1});
}

// Runs the passes that follow BindShapes.
absl::StatusOr<Plan> Compile(Computation computation, const Device& device,
                             const ExecutorOptions& options, Workers workers) {
  const PassOptions& passes = options.passes;
  if (passes.fuse && passes.fast_kernels) SCULL_RETURN_IF_ERROR(JoinInt8(computation));
  Dump(options, "join_int8", computation);
  if (passes.fuse && passes.fast_kernels) SCULL_RETURN_IF_ERROR(JoinActivations(computation));
  SCULL_ASSIGN_OR_RETURN(computation, Lower(computation, passes.fast_kernels ? &device : nullptr,
                                            options.ranks != nullptr && options.ranks->size() > 1));
  Dump(options, "lower", computation);
  if (passes.merge_repeats) MergeRepeats(computation);
  Dump(options, "merge_repeats", computation);
  if (passes.channels_last) TurnProducts(computation);
  SCULL_RETURN_IF_ERROR(CompileBodies(computation, [&](Computation body) {
    return CompileBody(std::move(body), device, options, workers.for_kernels);
  }));
  SCULL_ASSIGN_OR_RETURN(Flow flow, ChooseLayouts(computation, passes.channels_last));
  computation.graph = Graph(computation.graph.registry);  // The later passes can use its memory.
  Dump(options, "choose_layouts", flow);
  ShareConstants(flow);
  if (passes.fold_constants) SCULL_RETURN_IF_ERROR(FoldConstants(flow));
  Dump(options, "fold_constants", flow);
  for (Step& step : flow.steps) {
    if (!step.call.spec.Holds<cpu::ConvSpec>()) continue;
    // What the CPU can fuse depends on its algorithm, which should not hold a chip back.
    const bool is_for_chip = device.chip() != nullptr && !device.chip()->WhyNot(step.call);
    step.call.spec.Edit<cpu::ConvSpec>().winograd = passes.winograd && !is_for_chip;
  }
  if (passes.fuse && passes.fast_kernels) FuseKernels(flow, device);
  Dump(options, "fuse_kernels", flow);
  if (passes.fuse && device.StoresBFloat16()) ReadBeforeCasts(flow, device);
  if (passes.fuse && passes.fast_kernels && device.chip() == nullptr) ChooseThinProducts(flow);
  if (options.precision == RunPrecision::kBFloat16 && passes.bfloat16_instruction &&
      device.MultipliesBFloat16()) {
    ChoosePairs(flow, device);
  }
  if (passes.fuse && passes.fast_kernels) PackWeights(flow, device, passes.packed_bytes);
  Flow preparation = passes.fold_constants ? SplitDerived(flow) : Flow();
  Dump(options, "split_derived", flow);
  SCULL_ASSIGN_OR_RETURN(Plan plan, Finish(flow, device, device.chip(), options, workers));
  if (!preparation.fetches.empty()) {
    SCULL_ASSIGN_OR_RETURN(Plan first,
                           Finish(preparation, device, nullptr, {.passes = passes}, workers));
    plan.summary.preparation_arena_bytes = first.summary.arena_bytes;
    first.evicts_state = true;
    plan.preparation = std::make_shared<const Plan>(std::move(first));
  }
  return plan;
}

}  // namespace

absl::StatusOr<Plan> CompilePlan(const Program& program, const TensorMap& feeds,
                                 const std::vector<std::string>& fetches, const Device& device,
                                 const ExecutorOptions& options, int workers) {
  const auto start = std::chrono::steady_clock::now();
  SCULL_ASSIGN_OR_RETURN(Computation computation, BindShapes(program, feeds, fetches));
  Dump(options, "bind_shapes", computation);
  SCULL_ASSIGN_OR_RETURN(Plan plan,
                         Compile(std::move(computation), device, options, {workers, workers}));
  for (const External& external : plan.externals) {
    if (external.kind == Buffer::Kind::kFetch) plan.summary.fetch_bytes += external.bytes();
    if (external.kind == Buffer::Kind::kDerived)
      plan.summary.kept_bytes.emplace(external.derivation.key, external.bytes());
  }
  plan.summary.compile_seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return plan;
}

}  // namespace scull
