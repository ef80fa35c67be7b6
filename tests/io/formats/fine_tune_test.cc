// Training imported models, from model functions and from configs.
#include "scull/estimator/config/job.h"
#include "scull/estimator/estimator.h"
#include "scull/io/safetensors.h"
#include "scull/operators/operators.h"
#include "scull/tests/io/formats/onnx_file.h"
#include "scull/tests/support/fashion_mnist.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Key;
using testing::Not;
using testing::UnorderedElementsAre;
using Use = ImportedWeight::Use;

// Row i is of class i % classes, and shows that in its first values.
TensorMap Rows(int64_t count, int64_t classes = 10) {
  Tensor x = Filled({count, 3, 4}, 0);
  Ints labels;
  for (int64_t i = 0; i < count; ++i)
    x.mutable_data<float>()[i * 12 + labels.emplace_back(i % classes)] = 1;
  return {{"x", x}, {"label", List(labels)}};
}

// For one row: reshape, a hidden layer with batch norm and dropout, and ten classes.
OnnxFile Classifier(const std::string& last_op, float momentum = 0.9) {
  return OnnxFile()
      .Input("in", {1, 3, 4})
      .Constant("flat", List({1, 12}))
      .Weight("onnx::MatMul_7", Wavy({12, 16}))
      .Weight("norm.weight", Filled({16}, 1))
      .Weight("norm.bias", Filled({16}, 0))
      .Weight("mean", Filled({16}, 0.5))
      .Weight("var", Filled({16}, 2))
      .Weight("fc.weight", Wavy({16, 10}, 1))
      .Weight("fc.bias", Filled({10}, 0))
      .Constant("rate", Tensor::Scalar(0.1F))
      .Node("rows = Reshape in flat")
      .Node("hidden = MatMul rows onnx::MatMul_7", "name: '/body/body.0/MatMul'")
      .Node("normed = BatchNormalization hidden norm.weight norm.bias mean var",
            Text("name: '/body/body.1/BatchNormalization' attribute {name: 'momentum' f: ",
                 momentum, "}"))
      .Node("features = Dropout normed rate")
      .Node("scores = Gemm features fc.weight fc.bias")
      .Node("out = " + last_op + " scores");
}

ModelFunction Classifying(const ImportedModel& model, double rate = 0.05) {
  return [=](const Features& in, Mode mode) {
    const Var output = model(in["x"]);
    ModelSpec spec{.predictions = {{"y", output}}};
    if (mode == Mode::kPredict) return spec;
    spec.loss = SoftmaxCrossEntropy(LogitsOf(output), in["label"]);
    if (mode == Mode::kTrain) Minimize(spec.loss, Adam({.learning_rate = rate}));
    return spec;
  };
}

class FineTuneTest : public testing::Test {
 protected:
  absl::StatusOr<ImportedModel> Load(const OnnxFile& file, const ImportOptions& options = {}) {
    return ImportedModel::Load(dir_.Write("model.onnx", file.Bytes()), options);
  }

  // `keys` go in the config's model section.
  absl::StatusOr<Job> JobFor(const OnnxFile& file, const std::string& keys,
                             const TensorMap& data = Rows(37), const std::string& more = "") {
    dir_.Write("model.onnx", file.Bytes());
    SCULL_RETURN_IF_ERROR(WriteSafetensors(dir_.Path("rows.safetensors"), data));
    return LoadJob(dir_.Write(
        "job.yaml",
        Text("model: {import: model.onnx, ", keys, "}\n", more,
             "data: {train: rows.safetensors, batch_size: 32}\n"
             "optimizer: {type: adam, learning_rate: 0.05}\nrun: {epochs: 40, threads: 1}\n")));
  }

  static absl::StatusOr<InferenceModel> Trained(const Job& job, double most_loss = 0.1) {
    SCULL_ASSIGN_OR_RETURN(const TrainResult result,
                           Estimator(job.model, job.run).TrainAndEvaluate(*job.train, *job.train));
    EXPECT_LT(result.evaluation->metrics.at("loss"), most_loss);
    return LoadInferenceModel(JoinPath(job.run.model_dir, kFinalExportFolder));
  }

  static std::vector<std::string> NamesWith(Use use, const ImportedModel& model) {
    std::vector<std::string> names;
    for (const ImportedWeight& weight : model.report().weights) {
      if (weight.use == use) names.push_back(weight.name);
    }
    return names;
  }

  TempDir dir_;
};

// A loss on top of a softmax of ten classes could not go below 1.461.
TEST_F(FineTuneTest, AOneRowModelTrainsOnUnevenBatchesBeforeItsFinalOpAndKeepsThatOp) {
  for (const std::string last_op : {"Softmax", "LogSoftmax", "Sigmoid"}) {
    ASSERT_OK(RemoveTree(dir_.Path("out")));
    ASSERT_OK_AND_ASSIGN(const Job job, JobFor(Classifier(last_op), ""));
    ASSERT_OK_AND_ASSIGN(const InferenceModel model, Trained(job));
    EXPECT_EQ(model.info.metadata.at(kImportedInputsKey), "x\tin\n");
    ASSERT_OK_AND_ASSIGN(const TensorMap outputs, Predictor::Create(model)->Predict(Rows(1)));
    const double logit = outputs.at("logits").At(3),
                 probability = outputs.at("probabilities").At(3);
    EXPECT_NEAR(outputs.at("out").At(3),
                last_op == "Softmax"   ? probability
                : last_op == "Sigmoid" ? 1 / (1 + std::exp(-logit))
                                       : std::log(probability),
                1e-5);
  }
}

TEST_F(FineTuneTest, ASigmoidForEachLabelGetsTheBinaryLoss) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {"n", 12})
                            .Weight("w", Wavy({12, 1}))
                            .Node("z = MatMul x w")
                            .Node("p = Sigmoid z");
  ASSERT_OK_AND_ASSIGN(const Job job, JobFor(file, "", Rows(37, 2)));
  EXPECT_THAT(job.notes, Contains(HasSubstr("sigmoid_cross_entropy")));
  EXPECT_OK(Trained(job, 0.2));
}

TEST_F(FineTuneTest, StatisticsMoveByTheFilesMomentumWithTheUnbiasedVariance) {
  const TensorMap batch = Rows(2);
  const double a = Wavy({12, 16}).At(0),
               b = Wavy({12, 16}).At(16);  // The first channel's two values.
  // With a momentum of 1 the statistics would never follow the layers before them.
  for (const auto& [in_file, momentum] : {std::pair{0.8F, 0.8F}, {1.0F, 0.9F}}) {
    ASSERT_OK_AND_ASSIGN(
        Trainer trainer,
        Trainer::Create(Classifying(*Load(Classifier("Softmax", in_file))), batch));
    EXPECT_EQ(*trainer.Predict(batch), *trainer.Predict(batch));
    ASSERT_OK(trainer.Step(batch));
    EXPECT_NEAR(trainer.GetWeight("mean")->At(0), momentum * 0.5 + (1 - momentum) * (a + b) / 2,
                1e-6);
    EXPECT_NEAR(trainer.GetWeight("var")->At(0),
                momentum * 2 + (1 - momentum) * (a - b) * (a - b) / 2, 1e-6);
  }
}

TEST_F(FineTuneTest, DropoutActsInTrainingAlone) {
  const ImportedModel model = *Load(Classifier("Softmax"), {.freeze = {"mean", "var"}});
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(Classifying(model, 0), Rows(20)));
  const double evaluated = trainer.Evaluate(Rows(20))->metrics.at("loss"),
               first = *trainer.Step(Rows(20));
  EXPECT_NE(*trainer.Step(Rows(20)), first);
  EXPECT_EQ(trainer.Evaluate(Rows(20))->metrics.at("loss"), evaluated);
}

TEST_F(FineTuneTest, DropPathActsOnEachRowAndInTrainingAlone) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {1, 2})
                            .Weight("like", Filled({1, 1}, 0))
                            .Weight("keep", Tensor::Scalar(0.5F))
                            .Node("draws = RandomUniformLike like")
                            .Node("below = Less draws keep")
                            .Node("kept = Cast below", "attribute {name: 'to' i: 1}")
                            .Node("gate = Div kept keep")
                            .Node("y = Mul x gate");
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(file));
  const TensorMap ones = {{"x", Filled({64, 2}, 1)}};
  ASSERT_OK_AND_ASSIGN(const InferenceModel whole, model.ToInferenceModel(ones));
  EXPECT_EQ(Predictor::Create(whole)->Predict(ones)->at("y"), ones.at("x"));

  Builder builder(StandardOps());
  const Var y = model(builder.Input("x", DType::kFloat32, {"batch", 2}));
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder.Build());
  Scope scope;
  ASSERT_OK(Executor().Run(programs.startup, {}, {}, scope));
  ASSERT_OK_AND_ASSIGN(const auto trained, Executor().Run(programs.main, ones, {y.name()}, scope));
  std::set<std::pair<double, double>> rows;
  for (int i = 0; i < trained[0].size(); i += 2)
    rows.emplace(trained[0].At(i), trained[0].At(i + 1));
  EXPECT_THAT(rows, ElementsAre(std::pair(0.0, 0.0), std::pair(2.0, 2.0)));
}

TEST_F(FineTuneTest, MasksStayConstant) {
  const auto pair = [](float a, float b) { return *Tensor::FromValues<float>({2}, {a, b}); };
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(OnnxFile()
                                                           .Input("x", {"n", 2})
                                                           .Weight("w", Wavy({2, 2}))
                                                           .Weight("window", pair(0, -100))
                                                           .Weight("causal", pair(1, 0))
                                                           .Weight("bias", pair(0, 0))
                                                           .Weight("scale", pair(1, 1))
                                                           .Node("a = MatMul x w")
                                                           .Node("b = Add a window")
                                                           .Node("c = Mul b causal")
                                                           .Node("d = Add c bias")
                                                           .Node("y = Mul d scale")));
  EXPECT_THAT(NamesWith(Use::kTrainable, model), ElementsAre("w", "bias", "scale"));
}

TEST_F(FineTuneTest, FreezingBiasesLeavesARecurrentWeightTrainable) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {3, "n", 2})
                            .Weight("w", Wavy({1, 2, 2}))
                            .Weight("r", Wavy({1, 2, 2}, 1))
                            .Weight("b", Wavy({1, 4}))
                            .Node("y = RNN x w r b");
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(file, {.freeze = {"*.bias"}}));
  EXPECT_THAT(NamesWith(Use::kFrozen, model), ElementsAre("b"));
}

TEST_F(FineTuneTest, ATableThatIsStoredAgainTransposedIsTiedUnlessUntied) {
  const OnnxFile file =
      OnnxFile()
          .Input("x", {"n"}, DType::kInt64)
          .Weight("table", *Tensor::FromValues<float>({3, 2}, {1, 2, 3, 4, 5, 6}))
          .Weight("folded", *Tensor::FromValues<float>({2, 3}, {1, 3, 5, 2, 4, 6}))
          .Node("a = Gather table x")
          .Node("y = MatMul a folded");
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(file));
  EXPECT_THAT(NamesWith(Use::kTrainable, model), ElementsAre("table"));
  EXPECT_THAT(Summary(model.report()), Contains(HasSubstr("'table' (a_node, y_node)")));
  EXPECT_EQ(Predictor::Create(*model.ToInferenceModel())->Predict({{"x", List({0})}})->at("y"),
            *Tensor::FromValues<float>({1, 3}, {5, 11, 17}));
  ASSERT_OK_AND_ASSIGN(const ImportedModel untied, Load(file, {.untie = {"table"}}));
  EXPECT_THAT(NamesWith(Use::kTrainable, untied), ElementsAre("table", "table@1"));
}

OnnxFile WithEveryKindOfTensor() {
  return OnnxFile()
      .Input("x", {"n", 2})
      .Weight("input_mean", Wavy({2}))
      .Weight("input_scale", Wavy({2}, 1))
      .Constant("in_node", Wavy({2, 2}))
      .Weight("flat", Wavy({4}))
      .Weight("square", List({2, 2}))
      .Weight("factor", Tensor::Scalar(0.5F))
      .Weight("bias", Wavy({2}, 2))
      .Weight("gamma", Wavy({2}, 3))
      .Weight("beta", Wavy({2}, 4))
      .Weight("mean", Wavy({2}, 5))
      .Weight("var", Filled({2}, 2))
      .Weight("mask", Filled({2}, -1e9))
      .Node("a = Add x input_mean")
      .Node("b = Mul a input_scale")
      .Node("c = MatMul b in_node")
      .Node("matrix = Reshape flat square")
      .Node("d = MatMul c matrix")
      .Node("e = Add d bias")
      .Node("f = Mul e factor")
      .Node("g = BatchNormalization f gamma beta mean var")
      .Node("y = Add g mask");
}

TEST_F(FineTuneTest, WhatTrainsFollowsFromWhatReadsItAndCanBeOverridden) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(WithEveryKindOfTensor()));
  EXPECT_THAT(NamesWith(Use::kTrainable, model),
              ElementsAre("in_node", "flat", "bias", "gamma", "beta"));
  EXPECT_THAT(NamesWith(Use::kStatistic, model), ElementsAre("mean", "var"));
  ASSERT_OK_AND_ASSIGN(const ImportedModel changed,
                       Load(WithEveryKindOfTensor(), {.freeze = {"b*"}, .train = {"factor"}}));
  Builder builder(StandardOps());
  changed(builder.Input("x", DType::kFloat32, {"batch", 2}));
  std::vector<std::string> parameters;
  for (const Var& parameter : builder.Parameters()) parameters.push_back(parameter.name());
  EXPECT_THAT(parameters, UnorderedElementsAre("in_node", "flat", "factor", "gamma"));
  EXPECT_ERROR(Load(WithEveryKindOfTensor(), {.freeze = {"gama"}}), "'gama' matches no weight",
               "'gamma'");
  EXPECT_ERROR(Load(WithEveryKindOfTensor(), {.train = {"nothing"}}), "train pattern 'nothing'");
}

TEST_F(FineTuneTest, NothingToTrainIsAnError) {
  EXPECT_ERROR(JobFor(OnnxFile().Input("x", {"n", 12}).Node("y = Relu x"), ""), "job.yaml:1",
               "none of its weights looks trainable");
  EXPECT_ERROR(JobFor(Classifier("Softmax"), "freeze: '*'"), "model.freeze",
               "leaves nothing to train");
}

TEST_F(FineTuneTest, AliasesTrainApartAndWhatIsReadTwiceStaysTiedUnlessUntied) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {"n", 12})
                            .Weight("w", Wavy({12, 12}))
                            .Weight("zeros", Filled({12}, 0))
                            .Weight("ones", Filled({12}, 1))
                            .Node("twin = Identity zeros")
                            .Node("a = Gemm x w twin")
                            .Node("b = BatchNormalization a ones zeros zeros ones")
                            .Node("c = Tanh b")
                            .Node("y = Gemm c w");
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(file));
  EXPECT_THAT(Summary(model.report()),
              IsSupersetOf({HasSubstr("kept separate: 'twin'"),
                            HasSubstr("trained as one: 'w' (a_node, y_node)")}));
  EXPECT_THAT(NamesWith(Use::kStatistic, model), ElementsAre("zeros@1", "ones@1"));
  for (const bool untie : {false, true}) {
    ASSERT_OK_AND_ASSIGN(const Job job, JobFor(file, untie ? "untie: w" : ""));
    ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(job.model, Rows(20)));
    ASSERT_OK(trainer.Step(Rows(20)));
    ASSERT_OK_AND_ASSIGN(const TensorMap weights, trainer.GetWeights());
    EXPECT_NE(weights.at("twin"), weights.at("zeros"));
    ASSERT_EQ(weights.contains("w@1"), untie);
    EXPECT_TRUE(!untie || weights.at("w") != weights.at("w@1"));
  }
}

TEST_F(FineTuneTest, ANewHeadReplacesTheOldOverABodyFrozenByItsAliases) {
  ASSERT_OK_AND_ASSIGN(
      const Job job,
      JobFor(Classifier("Softmax"), "freeze: 'body.*', head: {classes: auto}", Rows(37, 3)));
  ASSERT_OK_AND_ASSIGN(const InferenceModel model, Trained(job));
  EXPECT_EQ(model.weights.at("head.weight").dims(), (Ints{3, 16}));
  EXPECT_THAT(model.weights, Not(Contains(Key("fc.weight"))));
  EXPECT_EQ(model.weights.at("onnx::MatMul_7"), Wavy({12, 16}));
  EXPECT_EQ(model.weights.at("mean"), Filled({16}, 0.5));
  ASSERT_OK_AND_ASSIGN(const TensorMap outputs, Predictor::Create(model)->Predict(Rows(2)));
  EXPECT_THAT(outputs.at("out").At(0),
              testing::DoubleNear(outputs.at("probabilities").At(0), 1e-6));
  EXPECT_OK(LoadJob(JoinPath(job.run.model_dir, kResolvedConfigFile)));
}

TEST_F(FineTuneTest, ANewHeadKeepsTheFilesClassAxisForPixelsAndTokens) {
  const auto probabilities = [&](const OnnxFile& file, const Ints& dims,
                                 const Ints& label_dims) -> absl::StatusOr<TensorMap> {
    const TensorMap rows = {{"x", Wavy(dims)},
                            {"label", *Filled(label_dims, 1).Cast(DType::kInt64)}};
    SCULL_ASSIGN_OR_RETURN(const Job job, JobFor(file, "head: {classes: 3}", rows));
    SCULL_ASSIGN_OR_RETURN(const Trainer trainer, Trainer::Create(job.model, rows));
    return trainer.Predict(rows);
  };
  ASSERT_OK_AND_ASSIGN(const TensorMap pixels,
                       probabilities(OnnxFile()
                                         .Input("x", {"n", 2, 4, 4})
                                         .Weight("w", Wavy({5, 2, 1, 1}))
                                         .Node("a = Conv x w")
                                         .Node("y = Softmax a", "attribute {name: 'axis' i: 1}"),
                                     {1, 2, 4, 4}, {1, 4, 4}));
  EXPECT_EQ(pixels.at("y"), pixels.at("probabilities"));
  ASSERT_OK_AND_ASSIGN(const TensorMap tokens, probabilities(OnnxFile()
                                                                 .Input("x", {"n", 4, 2})
                                                                 .Weight("w", Wavy({2, 5}))
                                                                 .Node("a = MatMul x w")
                                                                 .Node("y = Softmax a"),
                                                             {1, 4, 2}, {1, 4}));
  ASSERT_EQ(tokens.at("y").dims(), (Ints{1, 4, 3}));
  for (int i = 0; i < 12; ++i)
    EXPECT_NEAR(tokens.at("y").At(i), tokens.at("probabilities").At(i % 3 * 4 + i / 3), 1e-6);
}

TEST_F(FineTuneTest, LayersGoBeforeTheModelAndAfterACut) {
  ASSERT_OK_AND_ASSIGN(const Job job, JobFor(Classifier("Softmax"),
                                             "stem: [{type: linear, name: mix, units: 4}], "
                                             "head: {from: hidden, layers: [{type: linear, name: "
                                             "wide, units: 32}, relu], classes: 10}"));
  ASSERT_OK_AND_ASSIGN(const InferenceModel model, Trained(job));
  EXPECT_THAT(model.weights,
              UnorderedElementsAre(Key("stem.mix.weight"), Key("stem.mix.bias"),
                                   Key("onnx::MatMul_7"), Key("head.wide.weight"),
                                   Key("head.wide.bias"), Key("head.weight"), Key("head.bias")));
}

TEST_F(FineTuneTest, AMaskedMeanIgnoresPadding) {
  const OnnxFile file = OnnxFile().Input("x", {"n", "length", 4}).Node("states = Tanh x");
  TensorMap rows = Rows(1);
  rows["attention_mask"] = *Tensor::FromValues<int64_t>({1, 3}, {1, 1, 0});
  ASSERT_OK_AND_ASSIGN(const Job job, JobFor(file, "head: {from: states, classes: 2}", rows));
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, Trainer::Create(job.model, rows));
  const TensorMap before = *trainer.Predict(rows);
  rows["x"].mutable_data<float>()[11] = 9;
  EXPECT_EQ(*trainer.Predict(rows), before);
  rows["x"].mutable_data<float>()[7] = 9;
  EXPECT_NE(*trainer.Predict(rows), before);
}

TEST_F(FineTuneTest, MistakesInTheConfigAreNamed) {
  const OnnxFile file = Classifier("Softmax");
  EXPECT_ERROR(JobFor(file, "head: {from: hiden}"), "model.head.from", "'hidden'");
  EXPECT_ERROR(JobFor(file, "head: {classes: many}"), "model.head.classes", "'auto'");
  EXPECT_ERROR(JobFor(file, "head: {pool: first, classes: 2}"), "model.head", "[batch, 16]");
  EXPECT_ERROR(JobFor(file, "", {{"x", Wavy({5, 4, 4})}, {"label", List({0, 1, 2, 3, 4})}}),
               "input 'in' is float32[1, 3, 4]", "[batch, 4, 4]");
}

TEST_F(FineTuneTest, APublishedDigitClassifierTrainsAtBatch64) {
  const std::string path = SCULL_SOURCE_DIR "/../shared/models/mnist/mnist.onnx";
  if (!FileSystem::Default().Stat(path).ok()) GTEST_SKIP() << "there is no " << path;
  SKIP_WITHOUT_FASHION_MNIST();
  const std::string data = FashionMnistFile("t10k", "-");
  ASSERT_OK_AND_ASSIGN(
      const Job job,
      LoadJob(dir_.Write(
          "job.yaml", Text("model: {import: ", path,
                           ", stem: [{type: scale, factor: 0.004}]}\ndata: {train: {image: ", data,
                           "images-idx3-ubyte.gz, label: ", data,
                           "labels-idx1-ubyte.gz}, validation: 0.1, batch_size: 64}\noptimizer: "
                           "{type: adam, learning_rate: 0.003}\nrun: {epochs: 3}\n"))));
  ASSERT_OK_AND_ASSIGN(const TrainResult result,
                       Estimator(job.model, job.run).TrainAndEvaluate(*job.train, *job.validation));
  EXPECT_GT(result.evaluation->metrics.at("accuracy"), 0.6);  // Guessing gives 0.1.
}

}  // namespace
}  // namespace scull
