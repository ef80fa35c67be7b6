// Checkpoints store the checksums by which a C++ model is known. Those below come from the release
// whose recurrent layers were scans, so a run that it began resumes only while they hold.
#include "scull/estimator/identity/program_description.h"
#include "scull/framework/primitives.h"
#include "scull/operators/minimize.h"
#include "scull/operators/nn/recurrent.h"
#include "scull/operators/standard_ops.h"
#include "scull/operators/training/optimizers.h"
#include "scull/tests/support/matchers.h"

namespace scull {
namespace {

// The checksums of the loss, the optimizer and the first weights.
std::string ChecksumsOf(decltype(Lstm) layer, const RecurrentOptions& options, bool has_lengths,
                        const std::vector<std::string>& frozen = {}) {
  Builder builder(StandardOps());
  builder.Freeze(frozen);
  const Var x = builder.Input("x", DType::kFloat32, {"batch", "length", 3});
  const Var lengths = has_lengths ? builder.Input("lengths", DType::kInt64, {"batch"}) : Var();
  const RecurrentOutputs y = layer("rnn", x, options, {.lengths = lengths});
  const Var of_sequence = ReduceSum(y.sequence);
  Minimize(of_sequence + ReduceSum(y.cell ? y.cell : y.hidden), Sgd({.learning_rate = 0.1}));
  const ProgramPair programs = builder.Build().value();
  const TrainingDescription described = DescribeTraining(programs.startup, programs.main);
  return Text(described.loss, " ", described.optimizer, " ", described.initializers);
}

TEST(StoredChecksums, HoldForRecurrentLayers) {
  EXPECT_EQ(ChecksumsOf(Lstm, {.units = 4}, false),
            "ed4dad1f88448e0c 303ac7409b32871a da6c59a82d71fd55");
  EXPECT_EQ(ChecksumsOf(Lstm, {.units = 4, .bidirectional = true, .bias = false}, true),
            "130231f6252cfc6d e1a7cebbfce8e8e5 2eed7a40d2d5c1bf");
  EXPECT_EQ(ChecksumsOf(Lstm, {.units = 4}, true, {"rnn.weight_hh_l0"}),
            "995d90810bb25f6e a3a65b6095cb2abd da6c59a82d71fd55");
  EXPECT_EQ(ChecksumsOf(Gru, {.units = 4}, false),
            "885094e58ff0ced7 478e425f5a334cf7 f7902b46af4c91af");
  EXPECT_EQ(ChecksumsOf(Gru, {.units = 4, .bidirectional = true}, true),
            "5596893f055c645e daf40d9bd57fdb5c 89c23b0f8c629195");
}

}  // namespace
}  // namespace scull
