// The pass SplitDerived moves the work on unchanged state, such as packing weights, out of each
// run. It gives each result a key from the way that it is computed, so that plans for different
// shapes share one copy.
#include <algorithm>
#include <set>

#include "scull/executor/passes/passes.h"

namespace scull {
namespace {

// What is kept between runs should not dwarf the state that it comes from. A result may have
// kMostGrowth times the bytes of its step's inputs, plus kSmallBytes.
constexpr size_t kMostGrowth = 4, kSmallBytes = 16 << 10;

// The key of a state or a constant.
uint64_t KeyOfSource(const Buffer& buffer) {
  const std::string_view bytes(reinterpret_cast<const char*>(buffer.constant.bytes()),
                               buffer.constant.byte_size());
  return std::hash<std::string>()(
      Text(buffer.name, " ", buffer.dtype, buffer.dims, std::hash<std::string_view>()(bytes)));
}

// Equal for two steps only if they compute the same from the same state.
std::string RecipeOf(const Step& step, const std::vector<Derivation>& derivations) {
  std::string recipe = step.kernel().name;
  const std::span<const std::byte> spec = step.call.spec.bytes();
  recipe.append(reinterpret_cast<const char*>(spec.data()), spec.size());
  recipe += ToString(step.map.dims);
  for (const MapInstruction& instruction : step.map.instructions) {
    recipe += ToString(Ints{static_cast<int>(instruction.kind), static_cast<int>(instruction.op),
                            static_cast<int>(instruction.dtype), instruction.operands[0],
                            instruction.operands[1], instruction.operands[2], instruction.bits});
  }
  for (const View& input : step.inputs) {
    const uint64_t source = input.buffer == View::kIndex ? 0 : derivations[input.buffer].key;
    recipe += Text(source, "+", input.offset, input.dims, input.strides);
  }
  return recipe;
}

}  // namespace

std::vector<bool> DerivableBuffers(const Flow& flow) {
  std::vector<bool> derivable(flow.buffers.size());
  // A program with no feed, such as a startup program, is seldom run twice.
  if (std::ranges::count(flow.buffers, Buffer::Kind::kFeed, &Buffer::kind) == 0) return derivable;
  for (size_t id = 0; id < derivable.size(); ++id) {
    const Buffer& buffer = flow.buffers[id];
    derivable[id] = buffer.kind == Buffer::Kind::kConstant ||
                    (buffer.kind == Buffer::Kind::kState && !buffer.written);
  }
  for (const Step& step : flow.steps) {
    // A recipe does not tell one body from another.
    bool derives =
        !step.kernel().is_collective && step.control == nullptr && !ExpandsWeights(flow, step);
    size_t room = kSmallBytes;
    for (const int id : step.BuffersRead()) {
      derives = derives && derivable[id];
      room += kMostGrowth * flow.buffers[id].bytes();
    }
    for (const int id : step.outputs) {
      const Buffer& output = flow.buffers[id];
      derives = derives && output.kind == Buffer::Kind::kTemporary &&
                (output.bytes() <= room || step.kernel().packs_weights);
    }
    for (const int id : step.outputs) derivable[id] = derives;
  }
  return derivable;
}

Flow SplitDerived(Flow& flow) {
  const std::vector<bool> derivable = DerivableBuffers(flow);
  std::vector<Derivation> derivations(flow.buffers.size());
  std::vector<Step> rest;
  Flow preparation;
  for (Step& step : flow.steps) {
    if (step.outputs.empty() || !derivable[step.outputs[0]]) {
      rest.push_back(std::move(step));
      continue;
    }
    std::set<std::string> states;
    for (const int id : step.BuffersRead()) {
      const Buffer& buffer = flow.buffers[id];
      Derivation& source = derivations[id];
      if (buffer.kind != Buffer::Kind::kTemporary && source.key == 0)
        source.key = KeyOfSource(buffer);
      if (buffer.kind == Buffer::Kind::kState) states.insert(buffer.name);
      states.insert(source.states.begin(), source.states.end());
    }
    const std::string recipe = RecipeOf(step, derivations);
    for (size_t i = 0; i < step.outputs.size(); ++i)
      derivations[step.outputs[i]] = {std::hash<std::string>()(Text(i, recipe)),
                                      {states.begin(), states.end()}};
    preparation.steps.push_back(std::move(step));
  }
  flow.steps = std::move(rest);
  if (preparation.steps.empty()) return preparation;

  // The preparation fetches each of its results that a remaining step reads.
  preparation.buffers = flow.buffers;
  for (Buffer& buffer : preparation.buffers) buffer.written = false;
  for (const Step& step : flow.steps) {
    for (const int id : step.BuffersRead()) {
      if (!derivable[id] || flow.buffers[id].kind != Buffer::Kind::kTemporary) continue;
      flow.buffers[id].kind = Buffer::Kind::kDerived;
      flow.buffers[id].derivation = std::move(derivations[id]);
      flow.buffers[id].derivation.fetch = static_cast<int>(preparation.fetches.size());
      preparation.buffers[id].kind = Buffer::Kind::kFetch;
      preparation.fetches.push_back(id);
    }
  }
  return preparation;
}

}  // namespace scull
