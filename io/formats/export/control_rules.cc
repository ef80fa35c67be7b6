// These rules export loops and branches.
#include <algorithm>
#include <utility>

#include "scull/io/formats/export/exporter.h"
#include "scull/operators/control/loop_form.h"

namespace scull::exporting {
namespace {

// ONNX's Scan does not tell its body the turn, so the turns' numbers are passed as one more
// sequence. The body reads what it captured from outside.
Vars ExportScan(const OpUse& op) {
  const Block& block = op.attrs().BlockOf("body");
  const int64_t carried = op.attrs().Int("carried"), sequences = op.attrs().Int("sequences");
  const auto captured = op.inputs().begin() + carried + sequences;
  Vars inputs(op.inputs().begin(), captured);
  inputs.push_back(Iota(op.builder(), {op.x(carried).dim(0)}, 0));
  Types arguments = InputTypes(block);
  arguments.resize(inputs.size());
  std::ranges::rotate(arguments, arguments.begin() + 1);

  // Only a backward pass reads the last outputs, which are the carried values before each turn.
  Types results = op.output_types();
  if (op.wanted() < block.outputs.size()) results.resize(block.outputs.size());
  OnnxGraph body = op.exporter().Body("body", arguments, [&](Vars given) {
    std::ranges::rotate(given, given.end() - 1);
    given.insert(given.end(), captured, op.inputs().end());
    Vars outputs = InlineBody(op.builder(), block, given);
    outputs.insert(outputs.end(), given.begin() + 1, given.begin() + 1 + carried);
    outputs.resize(results.size());
    return outputs;
  });
  Attrs attrs = {{"num_scan_inputs", sequences + 1}};
  if (op.attrs().Flag("reverse")) {
    attrs.Set("scan_input_directions", Ints(sequences + 1, 1));
    if (const int64_t stacked = std::ssize(results) - carried; stacked > 0) {
      attrs.Set("scan_output_directions", Ints(stacked, 1));
    }
  }

  return op.exporter().Emit("Scan", results, inputs, attrs, {std::move(body)});
}

Vars ExportCond(const OpUse& op) {
  std::vector<OnnxGraph> branches;
  auto first = op.inputs().begin() + 1;
  for (const char* name : {"then", "else"}) {
    const Block& block = op.attrs().BlockOf(name);
    const Vars captured(first, first + std::ssize(InputTypes(block)));
    first += std::ssize(captured);
    branches.push_back(op.exporter().Body(Text(name, "_branch"), {}, [&](const Vars&) {
      return InlineBody(op.builder(), block, captured);
    }));
  }
  return op.exporter().Emit("If", op.output_types(), {op.x()}, {}, std::move(branches));
}

// How many of the op's first outputs it takes to hold all that are read.
size_t OutputsRead(const OpUse& op) {
  const Editor editor(op.builder());
  const Graph& graph = editor.graph();
  size_t count = op.wanted() + 1;
  for (const Node& reader : graph.nodes) {
    for (const int id : reader.inputs) {
      const Node* producer = graph.ProducerOf(id);
      if (producer == nullptr || &producer->op.attrs != &op.attrs()) continue;
      const size_t index = std::ranges::find(producer->outputs, id) - producer->outputs.begin();
      count = std::max(count, index + 1);
    }
  }
  return count;
}

// A while's count of turns and its last carried values, from a Loop that carries both.
Vars EmitLoop(const OpUse& op, const LoopForm& loop) {
  Builder builder = op.builder();
  const Dim& bound = op.attrs().ShapeOf("bound")[0];
  // It is emitted now, or its nodes would go into the body, where it may be read first.
  const Var limit = op.Emit("Min", op.x().type(), {Maximum(op.x(), 0), op.Size(bound)});
  const Types results(op.output_types().begin(), op.output_types().begin() + loop.first_stacked());
  // The body's first two arguments are the turn and the condition.
  Types arguments = {{DType::kInt64}, {DType::kBool}};
  arguments.insert(arguments.end(), results.begin(), results.end());
  OnnxGraph body = op.exporter().Body("body", arguments, [&](const Vars& given) {
    const Var &turn = given[0], &goes_on = given[1], &turns = given[2];
    Vars inputs = {loop.reverse ? limit - 1 - turn : turn};
    inputs.insert(inputs.end(), given.begin() + 3, given.end());
    const Types types = InputTypes(loop.body);
    for (int64_t i = loop.first_sequence(); i < std::ssize(op.inputs()); ++i) {
      const bool is_sequence = i < loop.first_captured();
      inputs.push_back(is_sequence ? op.Emit("Gather", types[i], {op.x(i), inputs[0]}) : op.x(i));
    }
    Vars outputs = InlineBody(builder, loop.body, inputs);
    outputs.resize(loop.carried);
    outputs.insert(outputs.begin(), {loop.stops ? outputs[0] : goes_on, turns + 1});
    return outputs;
  });
  Vars inputs = {limit, loop.stops ? op.x(1) : builder.Scalar(1, DType::kBool),
                 builder.Scalar(0, DType::kInt64)};
  inputs.insert(inputs.end(), op.inputs().begin() + 1, op.inputs().begin() + loop.first_sequence());
  return op.exporter().Emit("Loop", results, inputs, {}, {std::move(body)});
}

// The rows that a Loop stacks are as many as its turns, and the program's shapes cannot say that.
// So if stacked outputs are read, the decomposition is exported, which is a Scan of an If.
Vars ExportWhile(const OpUse& op) {
  const LoopForm loop(op.type(), op.attrs());
  const size_t count = OutputsRead(op);
  Vars results;
  if (std::cmp_less_equal(count, loop.first_stacked())) {
    results = EmitLoop(op, loop);
  } else {
    results = Editor(op.builder()).graph().registry.Find("while")->decomposition()(op);
    results.resize(count, results[0]);
  }
  if (!loop.must_stop) return results;
  // ONNX has no check, but a runtime refuses an index that is out of range.
  const Var is_unfinished = Cast(results[1], DType::kInt64);
  for (Var& result : results)
    result = op.Emit("Gather", result.type(), {Unsqueeze(result, 0), is_unfinished});
  return results;
}

}  // namespace

Rules ControlRules() {
  return {
      {"scan", {Takes::kAll, ExportScan}},
      {"while", {Takes::kAll, ExportWhile}},
      {"cond", {Takes::kAll, ExportCond}},
  };
}

}  // namespace scull::exporting
