#include "scull/tests/tools/pairs/features.h"

#include "scull/io/inference_model.h"
#include "scull/operators/operators.h"
#include "scull/tests/tools/pairs/jobs.h"

namespace scull {
namespace {

Var HiddenOfIds(const Var& ids) {
  return Linear("hidden", Flatten(Embedding("table", ids, {.rows = 9, .units = 4})), {.units = 16});
}

// Every batch takes the same branch, as the condition would otherwise depend on how the rows are
// shared out. The product makes that branch too dear to be computed for nothing.
absl::StatusOr<ProgramPair> BranchingProgram() {
  Builder builder(StandardOps());
  const Var ids = builder.Input("ids", DType::kInt64, {"batch", 3});
  const Var x = HiddenOfIds(ids);
  const Var hidden = Cond(
      ReduceMax(ids) < 9, [&] { return Vars{Tanh(x + Linear("inner", x, {.units = 16}))}; },
      [&] { return Vars{Sqrt(x)}; })[0];
  builder.Name("scores", Linear("head", hidden, {.units = 2}));
  return builder.Build();
}

// A scan that is too long to be unrolled, and then a loop that stops after 5 of its 12 turns.
absl::StatusOr<ProgramPair> LoopingProgram() {
  Builder builder(StandardOps());
  const Var x = HiddenOfIds(builder.Input("ids", DType::kInt64, {"batch", 3}));
  const Var gains = builder.Parameter("gains", {12, 16}, ConstantInit(0.5));
  const Var scanned = Scan({x}, {gains}, [&](const Vars& state, const Vars& gain) {
                        return ScanValues{{Tanh(state[0] * gain[0] + x)}};
                      }).carried[0];
  const auto halve = [&](const Vars& state) {
    return ScanValues{{state[0] + state[1] * Sin(state[0]), state[1] / 2}};
  };
  const Var hidden =
      While({scanned, builder.Scalar(0.5, DType::kFloat32)},
            [](const Vars& state) { return state[1] > 0.02; }, halve, {.most_turns = 12})
          .carried[0];
  builder.Name("scores", Linear("head", hidden, {.units = 2}));
  return builder.Build();
}

// It brings its own loss and updates. The run is stopped and resumed in the middle of a turn.
absl::StatusOr<ProgramPair> TwoOptimizers(bool in_turn) {
  Builder builder(StandardOps());
  const Var x = Tanh(HiddenOfIds(builder.Input("ids", DType::kInt64, {"batch", 3})));
  const Var scores = Linear("head", x, {.units = 2});
  const Var loss = SoftmaxCrossEntropy(scores, builder.Input("label", DType::kInt64, {"batch"}));
  if (in_turn) TakeTurns(builder, {{"body", 2}, {"head", 2}});
  Minimize(loss, Adam({.learning_rate = 0.01}),
           {.parameters = ParametersMatching(builder, "hidden.*"), .name = "body"});
  Minimize(loss, Sgd({.learning_rate = 0.1}),
           {.parameters = ParametersMatching(builder, "head.*"), .name = "head"});
  SCULL_ASSIGN_OR_RETURN(ProgramPair programs, builder.Build());
  SCULL_ASSIGN_OR_RETURN(programs.main,
                         WithSignatures(programs.main, {{"predict", {{"logits", scores.name()}}}}));
  return programs;
}

}  // namespace

std::vector<Feature> PairedFeatures() {
  return {
      {.name = "Imported", .imports_onnx = true, .needs_importers = true},
      // The layers in a loop's body stay in float; the LSTM's product with its input is outside.
      {.name = "Loops",
       .overrides = {"model.layers.body={type: lstm, name: body, units: 4}",
                     "model.layers.hidden.input=body:1"},
       .int8_layers = 3},
      {.name = "Branches", .program = BranchingProgram},
      {.name = "LoopsThatStop", .program = LoopingProgram},
      {.name = "OptimizersTogether", .program = [] { return TwoOptimizers(false); }},
      {.name = "OptimizersInTurn", .program = [] { return TwoOptimizers(true); }},
      {.name = "SparseGradients", .overrides = {"model.layers.table.sparse=true"}},
      {.name = "FrozenLayers",
       .overrides = {"model.layers.norm.type=batch_norm", "model.freeze=[table.*, norm.*]"}},
      {.name = "Accumulation", .overrides = {"optimizer.accumulate=2"}},
      {.name = "WeightAveraging", .overrides = {"optimizer.average_decay=0.7"}},
      // Rounding is not continuous, and each rank follows the ranges of its own rows.
      {.name = "FakeQuantisation", .overrides = {"model.fake_quant=true"}, .tolerance = 0.02},
      // Small activations stay float32, so these are wide, and larger than the weights beside them.
      // Devices and ranks round different values, each by up to 2^-8 of its size.
      {.name = "BFloat16",
       .overrides = {"run.precision=bfloat16", "model.layers.table.units=8",
                     "model.layers.hidden.units=256", "data.batch_size=24",
                     "model.layers.norm={type: linear, name: norm, units: 16}"},
       .uses_bfloat16 = true,
       .int8_layers = 3,
       .tolerance = 0x1p-8},
      {.name = "Recomputation",
       .job = JobWithLargeActivations,
       .recomputes = true,
       .int8_layers = 9},
      // An adapter's two products become int8 layers of their own.
      {.name = "LoraOnLayers",
       .overrides = {"model.lora.rank=2"},
       .turned_off = {"model.lora=null"},
       .int8_layers = 4},
      {.name = "LoraOnALanguageModel",
       .job = JobOnChats,
       .turned_off = {"model.lora=null"},
       .needs_importers = true,
       .generates_text = true},
      {.name = "LoraOnFourBitWeights",
       .job = JobOnChats,
       .overrides = {"model.weight_bits=4"},
       .turned_off = {"model.weight_bits=null"},
       .needs_importers = true,
       .generates_text = true},
      {.name = "HuggingFaceText", .job = JobOnTexts, .needs_importers = true, .int8_layers = 14},
      {.name = "HuggingFaceImages",
       .job = JobOnImages,
       .needs_importers = true,
       .needs_image_codecs = true,
       .int8_layers = 9},
      // Rounding can put one of the many ReLUs on the other side of 0. Adam then moves the weights
      // that have small gradients by up to its learning rate, which is 0.01.
      {.name = "DefaultTableNetwork",
       .job = JobOnATable,
       .schedule_spans_the_run = true,
       .int8_layers = 3,
       .tolerance = 0.01},
  };
}

}  // namespace scull
