// The pass CompileBodies makes a Control of each loop and branch that Lower has left whole. It
// walks backwards, so it knows which outputs are read, and compiles the bodies for those alone.
//
// A body is compiled as a small program of its own. What changes from turn to turn is its feeds,
// and what a loop has captured is its state. The usual passes then move the work on that state,
// such as packing weights, to a preparation, which runs once for the whole loop.
#include <algorithm>
#include <span>
#include <unordered_map>

#include "scull/executor/passes/passes.h"
#include "scull/executor/plan/control.h"
#include "scull/executor/plan/plan.h"
#include "scull/framework/ir/body.h"
#include "scull/framework/op_def.h"
#include "scull/operators/control/loop_form.h"

namespace scull {
namespace {

using Base = ControlPlace::Base;

// What even an empty turn costs, as the flops that would take as long.
constexpr double kFlopsOfTurn = 2000;

int64_t BytesOf(const Type& type) {
  return ElementCount(ToInts(type.shape)) * static_cast<int64_t>(SizeOf(type.dtype));
}

// Whether the value is a constant, or a plain rearrangement of one. A body gets its own copy of
// such a value, so that its passes can fold it, or make it an immediate.
bool IsLiteral(const Graph& graph, int value) {
  const Node* node = graph.ProducerOf(value);
  if (node == nullptr) return false;
  const std::string& type = node->op.type;
  if (type == "constant" || type == "dim" || type == "iota") return true;
  const bool is_scalar_cast = type == "cast" && graph.values[value].type.shape.empty();
  return (is_scalar_cast || type == "broadcast" || type == "reshape" || type == "identity") &&
         IsLiteral(graph, node->inputs[0]);
}

// Adds the op under made-up output names, and returns those outputs.
absl::StatusOr<std::vector<int>> AddCopy(Graph& graph, OpDesc op, std::vector<int> inputs) {
  op.outputs.clear();
  SCULL_ASSIGN_OR_RETURN(const int node, graph.AddNode(std::move(op), std::move(inputs)));
  return graph.nodes[node].outputs;
}

absl::StatusOr<int> CopyLiteral(const Graph& from, int value, Graph& to) {
  const Node& node = *from.ProducerOf(value);
  std::vector<int> inputs;
  for (const int input : node.inputs) {
    SCULL_ASSIGN_OR_RETURN(inputs.emplace_back(), CopyLiteral(from, input, to));
  }
  SCULL_ASSIGN_OR_RETURN(const std::vector<int> outputs, AddCopy(to, node.op, std::move(inputs)));
  return outputs[0];
}

// A body as a graph, in which argument i is value i.
struct BodyGraph {
  Graph graph;
  std::vector<int> results;
};

// `captured` are the values of `outer` that the block's last inputs stand for. They get that kind.
absl::StatusOr<BodyGraph> GraphOf(const Block& block, const Graph& outer,
                                  const std::vector<int>& captured, VarKind kind) {
  BodyGraph body{Graph(outer.registry)};
  std::unordered_map<std::string, int> ids;
  const size_t first_captured = InputTypes(block).size() - captured.size();
  for (VarDesc var : block.vars) {
    if (var.kind != VarKind::kInput) continue;
    if (ids.size() >= first_captured) var.kind = kind;
    SCULL_ASSIGN_OR_RETURN(ids[var.name], body.graph.Declare(var));
  }
  for (size_t i = 0; i < captured.size(); ++i) {
    if (!IsLiteral(outer, captured[i])) continue;
    SCULL_ASSIGN_OR_RETURN(ids[body.graph.values[first_captured + i].name],
                           CopyLiteral(outer, captured[i], body.graph));
  }
  for (const OpDesc& op : block.ops) {
    std::vector<int> inputs;
    for (const std::string& name : op.inputs) inputs.push_back(ids.at(name));
    SCULL_ASSIGN_OR_RETURN(const std::vector<int> outputs, AddCopy(body.graph, op, inputs));
    for (size_t i = 0; i < outputs.size(); ++i) ids[op.outputs[i]] = outputs[i];
  }
  for (const std::string& name : block.outputs) body.results.push_back(ids.at(name));
  return body;
}

// Takes a flag for each of a loop's results, and also sets those of the carried values that the
// flagged ones follow from, over any number of turns.
void AddCarriedSources(const BodyGraph& body, int64_t carried, std::vector<bool>& is_needed) {
  for (std::vector<bool> before; before != is_needed;) {
    before = is_needed;
    std::vector<bool> is_read(body.graph.values.size());
    for (size_t i = 0; i < before.size(); ++i) {
      if (before[i]) is_read[body.results[i]] = true;
    }
    for (auto node = body.graph.nodes.rbegin(); node != body.graph.nodes.rend(); ++node) {
      if (std::ranges::none_of(node->outputs, [&](int id) { return is_read[id]; })) continue;
      for (const int id : node->inputs) is_read[id] = true;
    }
    // The body's first argument is the position.
    for (int64_t i = 0; i < carried; ++i) is_needed[i] = is_needed[i] || is_read[1 + i];
  }
}

Cost CostOf(const Plan& plan) {
  Cost cost;
  for (const StepSummary& step : plan.summary.steps) {
    cost.flops += step.flops;
    cost.bytes += step.bytes;
  }
  return cost;
}

// How the rest of the graph uses a value.
enum class Use : uint8_t {
  kNone,
  // It is stacked by a while, and is read only at the positions where that took a turn.
  kTakenRows,
  kWhole,
};

// Builds the Control of one node, and lists the operands that its step needs.
class ControlBuilder {
 public:
  ControlBuilder(const Graph& graph, const Node& node, const std::vector<Use>& uses,
                 const BodyCompiler& compile)
      : graph_(graph), node_(node), uses_(uses), compile_(compile) {}

  // Leaves in `node` the operands of the step. Outputs with no elements come last.
  absl::StatusOr<std::shared_ptr<const Control>> Build(Node& node) && {
    SCULL_RETURN_IF_ERROR(node_.op.type == "cond" ? BuildBranch() : BuildLoop());
    for (int i = 0; i < std::ssize(node_.outputs); ++i) {
      if (IsRead(i) && BytesOf(OutputType(i)) == 0) outputs_.push_back(node_.outputs[i]);
    }
    node.inputs = std::move(inputs_);
    node.outputs = std::move(outputs_);
    return std::make_shared<const Control>(std::move(control_));
  }

 private:
  // Gives the place of a body's argument, by its index.
  using PlaceOfArgument = std::function<ControlPlace(int argument)>;
  // What the places of a plan's blocks follow from.
  struct Surroundings {
    std::unordered_map<std::string, int> arguments;  // By name.
    PlaceOfArgument place_of;
    std::vector<ControlPlace> fetches, derived;
  };

  bool IsRead(int64_t output) const { return uses_[node_.outputs[output]] != Use::kNone; }
  const Type& InputType(int64_t input) const { return graph_.values[node_.inputs[input]].type; }
  const Type& OutputType(int64_t output) const { return graph_.values[node_.outputs[output]].type; }
  std::vector<int> InputsFrom(int64_t begin, int64_t count) const {
    return {node_.inputs.begin() + begin, node_.inputs.begin() + begin + count};
  }

  // These two make an operand of the node an operand of the step, unless it is one already.
  ControlPlace Input(int64_t input) {
    return {Base::kInput, IndexIn(inputs_, node_.inputs[input])};
  }
  ControlPlace Output(int64_t output) {
    if (!IsRead(output) || BytesOf(OutputType(output)) == 0) return {};
    return {Base::kOutput, IndexIn(outputs_, node_.outputs[output])};
  }
  static int IndexIn(std::vector<int>& values, int value) {
    const auto index = std::ranges::find(values, value) - values.begin();
    if (index == std::ssize(values)) values.push_back(value);
    return static_cast<int>(index);
  }

  // A stacked operand, as its row at the loop's position.
  ControlPlace RowOf(ControlPlace place, const Type& stacked) const {
    if (place.base != Base::kNowhere && control_.positions > 0)
      place.row_bytes = BytesOf(stacked) / control_.positions;
    return place;
  }

  ControlPlace Scratch(size_t bytes) {
    constexpr size_t kAlignment = 64;
    const ControlPlace place{.base = Base::kScratch, .offset = control_.scratch_bytes};
    control_.scratch_bytes +=
        static_cast<int64_t>((bytes + kAlignment - 1) / kAlignment * kAlignment);
    return place;
  }

  // Compiles the body for those of its results, and notes the names of its arguments.
  absl::StatusOr<std::shared_ptr<const Plan>> Compile(BodyGraph body, std::vector<int> fetches,
                                                      Surroundings& around) {
    for (int id = 0; id < std::ssize(body.graph.values); ++id) {
      if (body.graph.values[id].kind != VarKind::kValue)
        around.arguments[body.graph.values[id].name] = id;
    }
    SCULL_ASSIGN_OR_RETURN(Plan plan, compile_({std::move(body.graph), std::move(fetches)}));
    if (plan.uses_ranks) {
      return absl::UnimplementedError(
          "with several ranks, an all_reduce in a body needs the body to be unrolled, and this one "
          "cannot be; move the all_reduce out of the body, or shorten the loop");
    }
    control_.has_checks |= std::ranges::any_of(plan.steps, [](const PlanStep& step) {
      return step.bound.kernel == &kernels::kCheck || (step.control && step.control->has_checks);
    });
    return std::make_shared<const Plan>(std::move(plan));
  }

  ControlBody Placed(std::shared_ptr<const Plan> plan, const Surroundings& around) {
    std::vector<ControlPlace> blocks(Address::kFirstExternal);
    blocks[Address::kArena] = Scratch(plan->summary.arena_bytes);
    for (int i = 0; i < std::ssize(plan->externals); ++i) {
      const External& external = plan->externals[i];
      ControlPlace& place = blocks.emplace_back();
      if (external.kind == Buffer::Kind::kConstant) {
        place = {Base::kConstant, i};
      } else if (external.kind == Buffer::Kind::kDerived) {
        place = around.derived[external.derivation.fetch];
      } else if (external.kind != Buffer::Kind::kFetch) {
        place = around.place_of(around.arguments.at(external.name));
      }
    }
    for (size_t i = 0; i < plan->fetches.size(); ++i)
      blocks[Address::kFirstExternal + plan->fetches[i]] = around.fetches[i];
    const int64_t table_offset = Scratch(blocks.size() * sizeof(void*)).offset;
    return {std::move(plan), std::move(blocks), table_offset};
  }

  // The inputs of a cond are its condition, and then what each side has captured.
  absl::Status BuildBranch() {
    control_.condition = Input(0);
    int64_t first = 1, most_scratch_bytes = 0;
    for (const bool is_true_side : {true, false}) {
      const Block& block = node_.op.attrs.BlockOf(is_true_side ? "then" : "else");
      const int64_t count = std::ssize(InputTypes(block));
      SCULL_ASSIGN_OR_RETURN(BodyGraph body,
                             GraphOf(block, graph_, InputsFrom(first, count), VarKind::kInput));
      Surroundings around{.place_of = [&](int argument) { return Input(first + argument); }};
      std::vector<int> fetches;
      for (int64_t i = 0; i < std::ssize(body.results); ++i) {
        if (!IsRead(i)) continue;
        fetches.push_back(body.results[i]);
        around.fetches.push_back(Output(i));
      }
      SCULL_ASSIGN_OR_RETURN(const auto plan, Compile(std::move(body), fetches, around));
      // Only one side runs, so both use the same scratch.
      control_.scratch_bytes = 0;
      (is_true_side ? control_.if_true : control_.if_false) = PlacedWithPreparation(plan, around);
      most_scratch_bytes = std::max(most_scratch_bytes, control_.scratch_bytes);
      control_.cost = std::max(control_.cost, CostOf(*plan), [](const Cost& a, const Cost& b) {
        return a.seconds() < b.seconds();
      });
      first += count;
    }
    control_.scratch_bytes = most_scratch_bytes;
    return {};
  }

  // Also places the plan's preparation, if it has one, and the values that this derives.
  ControlBody PlacedWithPreparation(const std::shared_ptr<const Plan>& plan, Surroundings around) {
    ControlBody preparation;
    if (const std::shared_ptr<const Plan>& first = plan->preparation) {
      for (const int fetch : first->fetches)
        around.derived.push_back(Scratch(first->externals[fetch].bytes()));
      preparation = Placed(first, {around.arguments, around.place_of, around.derived});
    }
    ControlBody body = Placed(plan, around);
    if (preparation.plan) body.preparation = std::make_shared<ControlBody>(std::move(preparation));
    return body;
  }

  absl::Status BuildLoop() {
    const LoopForm loop(node_.op.type, node_.op.attrs);
    const int64_t first = loop.first_carried();
    control_.positions =
        PositionsOf(node_.op.type, node_.op.attrs, graph_.TypesOf(node_.inputs)).value();
    control_.reverse = loop.reverse;
    control_.must_stop = control_.has_checks = loop.must_stop;
    control_.position = Scratch(sizeof(int64_t));
    if (loop.is_while) {
      control_.limit = Input(0);
      control_.turns = Output(0);
    }
    const std::vector<int> captured =
        InputsFrom(loop.first_captured(), std::ssize(node_.inputs) - loop.first_captured());
    SCULL_ASSIGN_OR_RETURN(BodyGraph body, GraphOf(loop.body, graph_, captured, VarKind::kState));

    std::vector<bool> is_needed(body.results.size());
    for (int64_t i = 0; i < std::ssize(is_needed); ++i)
      is_needed[i] = IsRead(first + i) || (i < loop.carried && IsRead(loop.first_history() + i));
    if (loop.stops) is_needed[0] = true;
    AddCarriedSources(body, loop.carried, is_needed);

    std::vector<ControlPlace> carried(loop.carried);
    Surroundings around;
    std::vector<int> fetches;
    for (int64_t i = 0; i < std::ssize(is_needed); ++i) {
      if (!is_needed[i]) continue;
      fetches.push_back(body.results[i]);
      if (i < loop.carried) carried[i] = Carry(loop, i);
      around.fetches.push_back(i < loop.carried ? OtherPlace(carried[i]) : Stacked(first + i));
    }
    if (loop.stops) control_.condition = carried[0];
    around.place_of = [&](int argument) {
      if (argument == 0) return control_.position;
      const int64_t input = first + argument - 1;
      if (input < loop.first_sequence()) return carried[argument - 1];
      return input < loop.first_captured() ? RowOf(Input(input), InputType(input)) : Input(input);
    };
    SCULL_ASSIGN_OR_RETURN(const auto plan, Compile(std::move(body), fetches, around));
    control_.turn = PlacedWithPreparation(plan, around);

    const Cost once = plan->preparation ? CostOf(*plan->preparation) : Cost(), each = CostOf(*plan);
    const auto turns = static_cast<double>(control_.positions);
    control_.cost = {once.flops + turns * std::max(each.flops, kFlopsOfTurn),
                     once.bytes + turns * each.bytes};
    return {};
  }

  // Gives a carried value its two places, and returns the one that a turn reads.
  ControlPlace Carry(const LoopForm& loop, int64_t index) {
    const int64_t operand = loop.first_carried() + index, bytes = BytesOf(InputType(operand));
    if (bytes == 0) return {};
    ControlPlace place = Scratch(bytes);
    place.odd_bytes = Scratch(bytes).offset - place.offset;
    control_.before_loop.push_back({Input(operand), place, bytes});
    if (const int64_t history = loop.first_history() + index; IsRead(history)) {
      const ControlPlace row = Stacked(history);
      if (row.base != Base::kNowhere) control_.before_turn.push_back({place, row, bytes});
    }
    if (IsRead(operand)) control_.after_loop.push_back({place, Output(operand), bytes});
    return place;
  }

  // Where a turn writes the carried value that it reads at `place`.
  static ControlPlace OtherPlace(ControlPlace place) {
    place.offset += place.odd_bytes;
    place.odd_bytes = -place.odd_bytes;
    return place;
  }

  // Where a turn writes its row of a stacked output.
  ControlPlace Stacked(int64_t output) {
    const ControlPlace row = RowOf(Output(output), OutputType(output));
    if (row.base != Base::kNowhere && node_.op.type == "while" &&
        uses_[node_.outputs[output]] == Use::kWhole)
      control_.cleared.push_back(row);
    return row;
  }

  const Graph& graph_;
  const Node node_;
  const std::vector<Use>& uses_;
  const BodyCompiler& compile_;
  Control control_;
  std::vector<int> inputs_, outputs_;
};

// Those of a node's inputs that it reads only where the while that stacked them took a turn. That
// is how a while's gradient reads the history, whose other rows then need not be cleared.
std::vector<int> ReadAtTakenRows(const Graph& graph, const Node& node) {
  if (node.op.type != "while") return {};
  const Node* source = graph.ProducerOf(node.inputs[0]);
  if (source == nullptr || source->op.type != "while" || source->outputs[0] != node.inputs[0])
    return {};
  const LoopForm loop(node.op.type, node.op.attrs), earlier(source->op.type, source->op.attrs);
  const auto stacked = std::span(source->outputs).subspan(earlier.first_stacked());
  std::vector<int> values;
  for (int64_t i = loop.first_sequence(); i < loop.first_captured(); ++i) {
    const int value = node.inputs[i];
    if (std::ranges::count(stacked, value) > 0 && std::ranges::count(node.inputs, value) == 1)
      values.push_back(value);
  }
  return values;
}

}  // namespace

absl::Status CompileBodies(Computation& computation, const BodyCompiler& compile) {
  Graph& graph = computation.graph;
  const std::vector<bool> was_live = computation.LiveNodes();
  std::vector<Use> uses(graph.values.size());
  for (const int id : computation.fetches) uses[id] = Use::kWhole;
  for (int index = static_cast<int>(graph.nodes.size()) - 1; index >= 0; --index) {
    Node& node = graph.nodes[index];
    // Fewer nodes are needed than before, once the steps have given up their unused inputs.
    const bool is_root = node.def->writes_state() || node.op.type == "all_reduce";
    const auto is_used = [&](int id) { return uses[id] != Use::kNone; };
    if (!was_live[index] || (!is_root && std::ranges::none_of(node.outputs, is_used))) continue;
    const std::vector<int> at_taken_rows = ReadAtTakenRows(graph, node);
    if (IsControl(node.op)) {
      auto control = ControlBuilder(graph, node, uses, compile).Build(node);
      if (!control.ok()) return WithContext(control.status(), Describe(node.op));
      computation.controls[index] = *std::move(control);
    }
    for (const int id : node.inputs) {
      const bool is_partial = std::ranges::count(at_taken_rows, id) > 0;
      uses[id] = std::max(uses[id], is_partial ? Use::kTakenRows : Use::kWhole);
    }
  }
  return {};
}

}  // namespace scull
