// The pass NarrowBuffers stores activations and their gradients as bfloat16.
//
// Rounding is safe where a product would round anyway, so a buffer is narrowed if only products
// read it, or if it lies on the way from one product to another. What comes before the first
// product, such as raw features and the angles of positions, therefore stays float32. So does all
// that leads to a fetch, a check or a state without a product in between: logits, losses,
// predictions, and the gradients of parameters.
#include <algorithm>

#include "scull/executor/cpu/kernels/gemm/matmul.h"
#include "scull/executor/cpu/kernels/rows/reduce.h"
#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

// A smaller buffer stays in the first-level cache either way.
constexpr int64_t kLeastElements = 2048;

// What is known of a buffer's place among the products.
struct Place {
  bool follows_product = false, reaches_product = false;
  bool has_other_reader = false;  // Some step reads it as more than a product's factor.
  bool must_stay_exact = false;
};

// A matrix product with a short sum does not count. It is how models multiply positions or times by
// frequencies, and both its factors and those angles need all their digits.
bool IsProduct(const Step& step) {
  constexpr int64_t kLeastDepth = 16;
  if (step.Is(kernels::kMatmul)) return step.call.spec.As<cpu::MatmulSpec>().k >= kLeastDepth;
  return !step.kernel().mixed.factors.empty();
}

// Whether the step multiplies that input as it is. One that it normalizes first may have a large
// mean, which would swamp its digits.
bool IsFactor(Step& step, int input) {
  return IsProduct(step) && step.kernel().mixed.factors.Has(input) &&
         !(input == 0 && step.has_fusion() && step.fusion().normalizes_input);
}

// Calls `visit(position, buffer)` for each input that has memory.
template <typename F>
void ForInputs(const Step& step, const F& visit) {
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    if (step.inputs[i].buffer != View::kIndex) visit(i, step.inputs[i].buffer);
  }
}

// What a step's results need of its inputs. A kernel's further outputs, such as statistics and the
// gradients of a norm's parameters, are sums of so many values that their rounding evens out.
Place NeedsOf(const Step& step, const std::vector<Place>& places) {
  if (step.Is(kernels::kMoments)) return {};
  // What a loop or a branch does with its operands is not known here.
  if (step.control != nullptr) return {.must_stay_exact = true};
  Place needs{.must_stay_exact = step.outputs.empty()};
  for (size_t i = 0;
       i < step.outputs.size() && (i == 0 || step.is_map() || step.Is(kernels::kGatedGrad)); ++i) {
    needs.reaches_product |= places[step.outputs[i]].reaches_product;
    needs.must_stay_exact |= places[step.outputs[i]].must_stay_exact;
  }
  if (!step.Is(kernels::kReduce)) return needs;
  // The same goes for sums down the columns, such as a bias's gradient. A loss sums along a row.
  const bool is_along_rows = step.call.spec.As<cpu::ReduceSpec>().inner == 1;
  return {.reaches_product = needs.reaches_product && !is_along_rows,
          .must_stay_exact = needs.must_stay_exact && is_along_rows};
}

std::vector<Place> FindPlaces(Flow& flow) {
  std::vector<Place> places(flow.buffers.size());
  for (size_t id = 0; id < places.size(); ++id)
    places[id].must_stay_exact = flow.buffers[id].kind != Buffer::Kind::kTemporary;
  for (const Step& step : flow.steps) {
    bool follows = IsProduct(step);
    ForInputs(step, [&](int i, int id) {
      follows |= places[id].follows_product && !step.inputs[i].IsBroadcast();
    });
    for (const int id : step.outputs) {
      places[id].follows_product = follows && !flow.WritesState(step) && !step.Is(kernels::kReduce);
    }
  }
  for (auto step = flow.steps.rbegin(); step != flow.steps.rend(); ++step) {
    const Place needs = NeedsOf(*step, places);
    ForInputs(*step, [&](int i, int id) {
      Place& place = places[id];
      place.has_other_reader |= !IsFactor(*step, i);
      if (step->kernel().mixed.factors.Has(i)) {
        place.reaches_product = true;
      } else {
        place.reaches_product |= needs.reaches_product && !step->inputs[i].IsBroadcast();
        place.must_stay_exact |= needs.must_stay_exact;
      }
    });
  }
  return places;
}

// The step's call with that buffer narrow; empty if its kernel cannot do that.
std::optional<KernelCall> WithNarrow(const Step& step, int buffer, const Device& device) {
  if (step.is_map()) {
    // Each of a map's operands may come to need a cast.
    const size_t most = step.map.instructions.size() + step.inputs.size() + step.outputs.size();
    return most <= kMaxMapInstructions ? std::optional(step.call) : std::nullopt;
  }
  const MixedOperands& operands = step.kernel().mixed;
  KernelCall call = step.call;
  for (int i = 0; i < std::ssize(step.inputs); ++i) {
    if (step.inputs[i].buffer != buffer) continue;
    if (!operands.inputs.Has(i)) return std::nullopt;
    operands.in(call.spec).narrow_inputs |= 1 << i;
  }
  for (int i = 0; i < std::ssize(step.outputs); ++i) {
    if (step.outputs[i] != buffer) continue;
    if (!operands.outputs.Has(i)) return std::nullopt;
    operands.in(call.spec).narrow_outputs |= 1 << i;
  }
  return device.Supports(call) ? std::optional(call) : std::nullopt;
}

// Narrows the buffer, unless one of the steps that use it cannot follow.
void Narrow(Flow& flow, int buffer, const std::vector<int>& users, const Device& device) {
  std::vector<KernelCall> calls;
  for (const int user : users) {
    const std::optional<KernelCall> call = WithNarrow(flow.steps[user], buffer, device);
    if (!call) return;
    calls.push_back(*call);
  }
  for (size_t i = 0; i < users.size(); ++i) flow.steps[users[i]].call = calls[i];
  flow.buffers[buffer].dtype = DType::kBFloat16;
}

// Has a map cast what it loads from, and stores to, the buffers that have been narrowed.
void AddCasts(const Flow& flow, Step& map) {
  using Kind = MapInstruction::Kind;
  std::vector<MapInstruction> instructions;
  const auto append = [&](const MapInstruction& instruction) {
    instructions.push_back(instruction);
    return static_cast<uint8_t>(instructions.size() - 1);
  };
  const auto cast = [&](uint8_t value, DType dtype) {
    if (instructions[value].dtype == dtype) return value;
    return append({Kind::kCompute, Scalar::kCast, dtype, {value}});
  };
  // For each old instruction: the new one that it has become, and the one that has its old type.
  std::vector<uint8_t> as_stored, as_before;
  for (MapInstruction instruction : map.map.instructions) {
    const DType dtype = instruction.dtype;
    if (instruction.kind == Kind::kLoad)
      instruction.dtype = flow.buffers[map.inputs[instruction.operands[0]].buffer].dtype;
    for (int i = 0; instruction.kind == Kind::kCompute && i < Arity(instruction.op); ++i)
      instruction.operands[i] = as_before[instruction.operands[i]];
    as_before.push_back(cast(as_stored.emplace_back(append(instruction)), dtype));
  }
  for (size_t i = 0; i < map.outputs.size(); ++i) {
    uint8_t& result = map.map.results[i];
    const DType dtype = flow.buffers[map.outputs[i]].dtype;
    result = instructions[as_stored[result]].dtype == dtype ? as_stored[result]
                                                            : cast(as_before[result], dtype);
  }
  map.map.instructions = std::move(instructions);
}

}  // namespace

void NarrowBuffers(Flow& flow, const Device& device) {
  const std::vector<Place> places = FindPlaces(flow);
  const std::vector<int> writers = flow.Writers();
  std::vector<std::vector<int>> users = flow.Readers();
  for (int id = 0; id < std::ssize(places); ++id) {
    const Buffer& buffer = flow.buffers[id];
    const Place& place = places[id];
    if (buffer.dtype != DType::kFloat32 || buffer.size() < kLeastElements || writers[id] < 0 ||
        place.must_stay_exact || !place.reaches_product ||
        (place.has_other_reader && !place.follows_product)) {
      continue;
    }
    users[id].push_back(writers[id]);
    Narrow(flow, id, users[id], device);
  }
  for (Step& step : flow.steps) {
    if (step.is_map()) AddCasts(flow, step);
  }
}

}  // namespace scull
