// Building, storing, verifying and transforming programs.
#include "scull/framework/transforms.h"
#include "scull/operators/operators.h"
#include "scull/tests/support/programs.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Model {
  explicit Model(int64_t seed = 1) : builder(StandardOps(), {.seed = seed}) {
    const Var x = builder.Input("x", DType::kFloat32, {"batch", 4});
    const Var hidden = Dropout(Tanh(Linear("fc", x, {.units = 16})), 0.5);
    logits = builder.Name("logits", Linear("head", hidden, {.units = 3}));
    loss = builder.Name("loss",
                        SoftmaxCrossEntropy(logits, builder.Input("y", DType::kInt64, {"batch"})));
  }
  ProgramPair Trained() const {
    Minimize(loss, Adam({.learning_rate = 0.1}));
    return builder.Build().value();
  }

  Builder builder;
  Var logits, loss;
};

TensorMap Batch() {
  return {{"x", RandomTensor({2, 4}, 1)}, {"y", Tensor::FromValues({2}, Ints{0, 2}).value()}};
}

std::vector<std::string> Names(const Program& program, VarKind kind) {
  std::vector<std::string> names;
  for (const VarDesc& var : program.VarsOfKind(kind)) names.push_back(var.name);
  return names;
}

absl::StatusOr<Program> ParseBlock(const std::string& block) {
  return ParseProgram(R"(version: 1 blocks {
    vars { name: "x" kind: INPUT shape: ["batch", "2"] }
    vars { name: "w" kind: STATE shape: "2" }
  )" + block + "}",
                      StandardOps());
}

TEST(Builder, BuildingTwiceGivesTheSameBytes) {
  const ProgramPair a = Model().Trained(), b = Model().Trained();
  EXPECT_EQ(SerializeProgram(a.main, ProgramFormat::kBinary),
            SerializeProgram(b.main, ProgramFormat::kBinary));
  EXPECT_EQ(a.startup.fingerprint(), b.startup.fingerprint());
  EXPECT_NE(a.startup.fingerprint(), Model(2).Trained().startup.fingerprint());
}

TEST(Builder, KeepsTheFirstErrorWithOpScopeShapesAndLine) {
  Builder builder(StandardOps());
  const Var a = builder.Input("a", DType::kFloat32, {"batch", 3});
  const Var b = builder.Input("b", DType::kFloat32, {4});
  const auto in_scope = builder.InScope("block");
  const int line = __LINE__ + 1;
  const Var sum = a + b;
  EXPECT_FALSE(sum.ok());
  // Everything stays safe on a poisoned value.
  const Var image = MaxPool2D(Conv2D("conv", sum, {.channels = 2, .kernel = 3}), {.kernel = 2});
  Minimize(SoftmaxCrossEntropy(Linear("fc", Dropout(Flatten(image), 0.5), {.units = 2}), sum),
           Adam());
  EXPECT_ERROR(builder.Build(), "(add)", "'block'", "[batch, 3]", "[4]",
               Text("program_test.cc:", line));
}

TEST(Builder, BlamesTheLineThatCalledALayer) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {"batch", 1, 2, 2});
  const int line = __LINE__ + 1;
  Conv2D("conv1", x, {.channels = 2, .kernel = 5});
  EXPECT_ERROR(builder.Build(), "conv1", "window of 5", Text("program_test.cc:", line));
}

TEST(Builder, RefusesAbsentAndForeignVars) {
  Builder builder(StandardOps()), other(StandardOps()), third(StandardOps());
  builder.Scalar(1) + other.Input("stranger", DType::kFloat32, {});
  EXPECT_ERROR(builder.Build(), "'stranger' belongs to another program");
  third.Scalar(1) * Relu(Var());
  EXPECT_ERROR(third.Build(), "absent");
}

TEST(Builder, SharesAParameterByNameButNotAcrossShapes) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {"batch", 4});
  Linear("fc", Linear("fc", x, {.units = 4}), {.units = 4});
  EXPECT_THAT(NamesOf(builder.Parameters()), ElementsAre("fc.weight", "fc.bias"));
  Linear("fc", x, {.units = 5});
  EXPECT_ERROR(builder.Build(), "'fc.weight'", "[4, 4]", "[5, 4]");

  Builder mixed(StandardOps());
  mixed.State("w", {}, ConstantInit(0));
  mixed.Parameter("w", {}, ConstantInit(0));
  EXPECT_ERROR(mixed.Build(), "'w' cannot be both");
}

TEST(Builder, AppendedProgramsTrainAsTheOriginalWouldUnderTheNewSeed) {
  Builder builder(StandardOps(), {.seed = 2});
  const Var x = builder.Input("x", DType::kFloat32, {"rows", 4}) * 1;
  std::map<std::string, Var> vars = builder.Append(Model(1).Trained(), {{"x", x}});
  ASSERT_OK_AND_ASSIGN(const ProgramPair appended, builder.Build());
  EXPECT_EQ(appended.main.desc().loss, vars["loss"].name());

  const auto train = [](const ProgramPair& programs) {
    const Executor executor;
    Scope scope;
    EXPECT_OK(executor.Run(programs.startup, {}, {}, scope));
    for (int i = 0; i < 3; ++i) EXPECT_OK(executor.Run(programs.main, Batch(), {}, scope));
    return scope.GetAll().value();
  };
  EXPECT_TRUE(train(appended) == train(Model(2).Trained()));
  builder.Append(Model().Trained(), {{"x", builder.Scalar(1)}});
  EXPECT_ERROR(builder.Build(), "'x'", "[batch, 4]", "float32[]");
}

TEST(Program, RoundTripsThroughBothFormats) {
  ProgramDesc desc = Model().Trained().main.desc();
  desc.signatures = {{"default", {{"scores", "logits"}}}};
  desc.metadata = {{"note", std::string("any\0bytes\xff", 10)}};
  desc.block.ops.push_back({.type = "constant", .attrs = {{"value", RandomTensor({5, 5}, 3)}}});
  ASSERT_OK_AND_ASSIGN(const Program program, Verify(desc, StandardOps()));
  for (const ProgramFormat format : {ProgramFormat::kBinary, ProgramFormat::kText}) {
    ASSERT_OK_AND_ASSIGN(const Program parsed,
                         ParseProgram(SerializeProgram(program, format), StandardOps()));
    EXPECT_EQ(parsed.fingerprint(), program.fingerprint());
    EXPECT_EQ(parsed.desc().metadata, desc.metadata);
    EXPECT_EQ(parsed.desc().gradients.size(), 4);
    EXPECT_TRUE(parsed.ops().back().attrs.TensorOf("value") == RandomTensor({5, 5}, 3));
  }
}

TEST(Program, AHandWrittenOneRunsWithItsValuesInferred) {
  ASSERT_OK_AND_ASSIGN(const Program program, ParseBlock(R"(
      ops { type: "mul" inputs: ["x", "w"] outputs: "xw" }
      ops { type: "reduce_sum" inputs: "xw" outputs: "y" attrs { name: "axes" ints: [1] } })"));
  EXPECT_EQ(ToString(program.FindVar("y")->type), "float32[batch]");
  const Scope scope({{"w", Floats({2}, {10, 1})}});
  ASSERT_OK_AND_ASSIGN(
      const auto y, Executor().Run(program, {{"x", Floats({2, 2}, {1, 2, 3, 4})}}, {"y"}, scope));
  EXPECT_THAT(ValuesOf(y[0]), ElementsAre(12, 34));
}

TEST(Program, EachFaultIsNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {R"(ops { type: "rleu" inputs: "x" })", "did you mean 'relu'"},
      {R"(ops { type: "relu" inputs: "xx" })", "no variable 'xx'"},
      {R"(ops { type: "relu" inputs: "a" outputs: "a" })", "'a' is read before"},
      {R"(ops { type: "relu" inputs: "x" outputs: "w" })", "only through assign"},
      {R"(ops { type: "relu" inputs: ["x", "x"] })", "takes 1 inputs, not 2"},
      {R"(ops { type: "relu" inputs: "x" outputs: ["a", "b"] })", "1 outputs, not 2"},
      {R"(ops { type: "assign" inputs: "x" outputs: "w" })", "'w' is float32[2], but the value is"},
      {R"(ops { type: "assign" inputs: "x" outputs: "x" })", "'x' is not state"},
      {R"(ops { type: "assign" inputs: "w" outputs: "w" } ops { type: "assign" inputs: "w" outputs: "w" })",
       "already written"},
      {R"(ops { type: "softmax" inputs: "x" attrs { name: "axes" int: 1 } })",
       "did you mean 'axis'"},
      {R"(ops { type: "softmax" inputs: "x" attrs { name: "axis" string: "1" } })",
       "expected an integer"},
      {R"(ops { type: "reshape" inputs: "x" })", "'shape' is missing"},
      {R"(ops { type: "dim" attrs { name: "size" shape: "length" } })", "symbol 'length'"},
      {R"(ops { type: "constant" attrs { name: "value" tensor { dims: 1000000000000 floats: 1 } } })",
       "1 values"},
      {R"(ops { type: "constant" attrs { name: "value" tensor { dtype: "uint8" ints: 300 } } })",
       "300 does not fit"},
      {R"(vars { name: "x" kind: INPUT })", "declared twice"},
      {R"(vars { name: "v" kind: STATE shape: "batch" })", "symbolic shape"},
      {R"(vars { name: "v" kind: INPUT shape: "-1" })", "negative"},
      {R"(vars { name: "v" kind: INPUT dtype: "float" })", "did you mean 'float32'"},
      {R"(vars { name: "v" })", "INPUT or STATE"},
      {R"(vars { name: "v" } ops { type: "relu" inputs: "v" })", "INPUT or STATE"},
      {R"(vars { name: "v" trainable: true } ops { type: "neg" inputs: "v" outputs: "v" })",
       "INPUT or STATE"},
      {R"(ops { type: "constant" attrs { name: "value" tensor { floats: 1e60 } } })",
       "1e+60 does not fit float32"},
      {R"(vars { name: "v" shape: "3" } ops { type: "relu" inputs: "w" outputs: "v" })",
       "declared float32[3]"},
      {R"(opps { })", "line 4"},
  };
  for (const auto& [block, complaint] : cases) EXPECT_ERROR(ParseBlock(block), complaint) << block;
  EXPECT_ERROR(ParseProgram("", StandardOps()), "version");
  EXPECT_ERROR(ParseProgram("version: 2 novelty: 1", StandardOps()), "version 2", "newer");
}

TEST(Program, DamagedBytesGiveAnErrorOrAProgramThatRunsSafely) {
  const ProgramPair programs = Model().Trained();
  const std::string bytes = SerializeProgram(programs.main, ProgramFormat::kBinary);
  const Executor executor({.threads = 1});
  Scope start;
  ASSERT_OK(executor.Run(programs.startup, {}, {}, start));
  std::mt19937 random(1);
  int refused = 0, ran = 0;
  for (int trial = 0; trial < 400; ++trial) {
    std::string damaged = trial % 8 == 0 ? bytes.substr(0, 1 + random() % bytes.size()) : bytes;
    damaged[random() % damaged.size()] ^= static_cast<char>(1 << random() % 8);
    const absl::StatusOr<Program> program = ParseProgram(damaged, StandardOps());
    Scope scope = start;
    ++(program.ok() && executor.Run(*program, Batch(), {}, scope).ok() ? ran : refused);
  }
  EXPECT_GT(refused, 200);
  EXPECT_GT(ran, 10);
}

TEST(CloneForTest, AfterMinimizeChangesNoStateAndTurnsDropoutOff) {
  Model model;
  const Program before = CloneForTest(model.builder.Build()->main).value();
  const ProgramPair programs = model.Trained();
  ASSERT_OK_AND_ASSIGN(const Program test, CloneForTest(programs.main));
  const Executor executor;
  Scope scope;
  ASSERT_OK(executor.Run(programs.startup, {}, {}, scope));
  ASSERT_OK(executor.Run(programs.main, Batch(), {}, scope));
  const TensorMap state = scope.GetAll().value();
  ASSERT_EQ(state.at(kStepName).At(0), 1);

  ASSERT_OK_AND_ASSIGN(const auto first, executor.Run(test, Batch(), {"logits", "loss"}, scope));
  EXPECT_TRUE(executor.Run(test, Batch(), {"logits", "loss"}, scope).value() == first);
  EXPECT_TRUE(executor.Run(before, Batch(), {"logits", "loss"}, scope).value() == first);
  EXPECT_TRUE(scope.GetAll().value() == state);

  Builder plain(StandardOps());
  const Var x = plain.Input("x", DType::kFloat32, {"batch", 4});
  const Var logits = Linear("head", Tanh(Linear("fc", x, {.units = 16})), {.units = 3});
  ASSERT_OK_AND_ASSIGN(const auto expected, executor.Run(plain.Build()->main, {{"x", Batch()["x"]}},
                                                         {logits.name()}, scope));
  EXPECT_TRUE(first[0] == expected[0]);
}

TEST(CloneForTest, ReadsStoredStatisticsAndAveragesAndDropsTrainOnlyOps) {
  // A normalisation that uses the batch's mean in training, and the stored one in its test form.
  OpRegistry ops = StandardOps();
  ASSERT_OK(ops.Add(
      OpDef("center")
          .Inputs(2)
          .Infers(SameAsInput)
          .Decomposes([](const OpContext& op) -> Vars { return {op.x() - ReduceMean(op.x())}; })
          .TestForm([](const OpContext& op) -> Vars { return {op.x() - op.x(1)}; })));
  Builder builder(ops);
  const Var x = builder.Input("x", DType::kFloat32, {2});
  const Var mean = builder.State("mean", {}, ConstantInit(10));
  builder.Assign(mean, ReduceMean(x));
  const Var gain = builder.Parameter("gain", {}, ConstantInit(1));
  builder.SetAverage(gain, builder.State("smooth_gain", {}, ConstantInit(2)));
  const Var y = builder.Op("center", {x, mean}) * gain;
  const Var noise = [&] {
    const auto tagged = builder.InTrainingOnly();
    return x * 3;
  }();
  const Var reader = noise + 1;

  const ProgramPair programs = builder.Build().value();
  ASSERT_OK_AND_ASSIGN(const Program test, CloneForTest(programs.main));
  EXPECT_EQ(test.FindVar(reader.name()), nullptr);
  const Executor executor;
  Scope scope;
  ASSERT_OK(executor.Run(programs.startup, {}, {}, scope));
  const TensorMap feeds = {{"x", Floats({2}, {1, 3})}};
  EXPECT_THAT(ValuesOf(executor.Run(test, feeds, {y.name()}, scope)->at(0)), ElementsAre(-18, -14));
  EXPECT_EQ(scope.Get("mean")->At(0), 10);
  EXPECT_THAT(ValuesOf(executor.Run(programs.main, feeds, {y.name()}, scope)->at(0)),
              ElementsAre(-1, 1));
  EXPECT_EQ(scope.Get("mean")->At(0), 2);
}

TEST(Prune, KeepsOnlyWhatTheTargetsNeed) {
  const ProgramPair programs = Model().Trained();
  ASSERT_OK_AND_ASSIGN(const Program pruned,
                       Prune(CloneForTest(programs.main).value(), {"logits"}));
  EXPECT_THAT(Names(pruned, VarKind::kInput), ElementsAre("x"));
  EXPECT_THAT(Names(pruned, VarKind::kState),
              ElementsAre("fc.weight", "fc.bias", "head.weight", "head.bias"));
  EXPECT_TRUE(pruned.desc().gradients.empty());

  Scope scope;
  ASSERT_OK(Executor().Run(Prune(programs.startup, {"head.bias"}).value(), {}, {}, scope));
  EXPECT_EQ(scope.GetAll()->size(), 1);
  EXPECT_ERROR(Prune(programs.main, {"logit"}), "did you mean 'logits'");
}

TEST(Prune, KeepsTheInputThatGivesASymbolItsValue) {
  Builder builder(StandardOps());
  const Var rows = DimValue(builder, builder.Input("x", DType::kFloat32, {"batch"}).dim(0));
  builder.Input("other", DType::kFloat32, {"batch"});
  EXPECT_THAT(Names(Prune(builder.Build()->main, {rows.name()}).value(), VarKind::kInput),
              ElementsAre("x"));
}

TEST(Backward, ContributionsAddWithEachPassOnOrOff) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {2});
  const Var y = builder.Input("y", DType::kFloat32, {2});
  const Var z = x + y;
  Vars fetches = Gradients(ReduceSum(x / z), {x, y});
  const Var w = builder.Parameter("w", {}, ConstantInit(3));
  fetches.push_back(AppendBackward(ReduceSum(x * w * w)).at(0).gradient);
  for (const auto& [name, passes] : PassVariants()) {
    SCOPED_TRACE(name);
    ASSERT_OK_AND_ASSIGN(const auto got,
                         RunOnce(fetches, {{"x", Floats({2}, {1, 3})}, {"y", Floats({2}, {1, 1})}},
                                 {.passes = passes}));
    EXPECT_THAT(ValuesOf(got[0]), ElementsAre(0.25, 0.0625));    // y / z^2
    EXPECT_THAT(ValuesOf(got[1]), ElementsAre(-0.25, -0.1875));  // -x / z^2
    EXPECT_THAT(ValuesOf(got[2]), ElementsAre(24));              // 2 w sum(x)
  }
}

TEST(Backward, StopsAtStopGradientAndAppendsOnlyWhatIsNeeded) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {1, 1, 3, 3});
  const Var frozen = StopGradient(Conv2D("frozen", x, {.channels = 1, .kernel = 1}));
  const auto pairs = AppendBackward(
      ReduceSum(Conv2D("conv", frozen, {.channels = 1, .kernel = 1, .bias = false})));
  ASSERT_EQ(pairs.size(), 1);
  std::vector<std::string> backward;
  const Program main = builder.Build()->main;
  for (const OpDesc& op : main.ops()) {
    if (op.role == Role::kBackward && op.type.starts_with("conv")) backward.push_back(op.type);
  }
  EXPECT_THAT(backward, ElementsAre("conv_filter_grad"));
}

TEST(Backward, WarnsOfAnUnreachedParameterByName) {
  Model model;
  model.builder.Parameter("forgotten", {3}, ConstantInit(0));
  EXPECT_EQ(model.Trained().main.desc().gradients.size(), 4);
  EXPECT_THAT(model.builder.warnings(), ElementsAre(HasSubstr("'forgotten'")));
}

TEST(Backward, RefusesAnOpWithNoGradientByName) {
  OpRegistry ops = StandardOps();
  ASSERT_OK(ops.Add(OpDef("wave").ElementWise(Scalar::kSin)));
  EXPECT_EQ(StandardOps().Find("wave"), nullptr);
  Builder builder(ops);
  const Var w = builder.Parameter("w", {}, ConstantInit(1));
  AppendBackward(w * builder.Op("wave", {StopGradient(w)}));
  EXPECT_OK(builder.status());
  AppendBackward(builder.Op("wave", {w}));
  EXPECT_ERROR(builder.Build(), "(wave)", "no gradient");
}

TEST(Backward, RefusesALossThatIsNotOneFloat) {
  const Model model;
  AppendBackward(model.logits);
  EXPECT_ERROR(model.builder.Build(), "'logits'", "[batch, 3]");
}

TEST(OpRegistry, RefusesRepeatedAndIncompleteOps) {
  OpRegistry ops = StandardOps();
  EXPECT_ERROR(ops.Add(OpDef("relu").ElementWise(Scalar::kAbs)), "'relu'", "already");
  EXPECT_ERROR(ops.Add(OpDef("mine")), "shape rule");
  EXPECT_ERROR(ops.Add(OpDef("mine").Infers(SameAsInput)), "decomposition");
}

}  // namespace
}  // namespace scull
