#include <cmath>
#include <numbers>

#include "scull/estimator/config/job.h"
#include "scull/estimator/estimator.h"
#include "scull/io/program_file.h"
#include "scull/io/safetensors.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;

constexpr char kConfig[] = R"(model:
  layers:
    - {type: linear, name: hidden, units: 4}
    - relu
    - {type: linear, units: 2}
data:
  train: rows.safetensors
  batch_size: 4
run:
  max_steps: 4
)";

class ConfigTest : public testing::Test {
 protected:
  // Ten rows: x is (i, 1), and the label is i % 2.
  ConfigTest() {
    std::vector<float> x;
    std::vector<int64_t> labels;
    for (int i = 0; i < 10; ++i) {
      x.insert(x.end(), {static_cast<float>(i), 1});
      labels.push_back(i % 2);
    }
    rows_ = {{"x", *Tensor::FromValues({10, 2}, x)}, {"label", *Tensor::FromValues({10}, labels)}};
    EXPECT_OK(WriteSafetensors(dir_.Path("rows.safetensors"), rows_));
  }

  absl::StatusOr<Job> Load(const std::string& text, std::vector<std::string> overrides = {}) {
    options_.overrides = std::move(overrides);
    return LoadJob(dir_.Write("c.yaml", text), options_);
  }

  absl::StatusOr<Trainer> TrainerOf(std::vector<std::string> overrides) {
    SCULL_ASSIGN_OR_RETURN(const Job job, Load(kConfig, std::move(overrides)));
    return Trainer::Create(job.model, job.train->fields(), TrainerOptionsOf(job.run));
  }

  TempDir dir_;
  TensorMap rows_;
  JobOptions options_;
};

std::string Replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

TEST_F(ConfigTest, InfersWhatIsLeftOutAndSaysSo) {
  ASSERT_OK_AND_ASSIGN(const Job job, Load(kConfig));
  for (const char* note :
       {"input: x", "loss: softmax_cross_entropy", "optimizer: adam", "metrics: accuracy"}) {
    EXPECT_THAT(job.notes, Contains(HasSubstr(note)));
  }
  EXPECT_EQ(job.run.model_dir, dir_.Path("out"));
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, TrainerOf({}));
  EXPECT_THAT(*trainer.GetWeights(), ElementsAre(Key("hidden.bias"), Key("hidden.weight"),
                                                 Key("linear_2.bias"), Key("linear_2.weight")));
  EXPECT_THAT(*trainer.Predict(rows_),
              ElementsAre(Key("class"), Key("logits"), Key("probabilities")));

  ASSERT_OK_AND_ASSIGN(const Job regression,
                       Load(kConfig, {"data.label=x", "model.layers.0.input=x"}));
  EXPECT_THAT(regression.notes, Contains(HasSubstr("loss: mse")));
}

TEST_F(ConfigTest, SettingsOfEveryTypeReachTheRunConfig) {
  ASSERT_OK_AND_ASSIGN(const Job job,
                       Load(kConfig, {"run.threads=3", "run.save_seconds=1.5", "run.winograd=off",
                                      "data.validation=0.2", "export.best.patience=7"}));
  EXPECT_EQ(job.run.threads, 3);
  EXPECT_EQ(job.run.save_seconds, 1.5);
  EXPECT_FALSE(job.run.passes.winograd);
  EXPECT_EQ(job.run.batch_size, 4);
  EXPECT_EQ(job.run.max_steps, 4);
  EXPECT_EQ(job.run.epochs, std::nullopt);
  EXPECT_EQ(job.run.best.patience, 7);
  EXPECT_EQ(job.run.best.metric, "loss");
}

TEST_F(ConfigTest, ErrorsNameTheLineAndTheCause) {
  const std::vector<std::vector<std::string>> cases = {
      // From, to, and pieces of the message.
      {"batch_size", "batchsize", "c.yaml:8", "did you mean 'batch_size'"},
      {"batch_size: 4", "batch_size: 4.5", "c.yaml:8", "a whole number", "'4.5'"},
      {"batch_size: 4", "batch_size: 0", "c.yaml:8", "1 or more"},
      {"batch_size: 4", "batch_size: [4]", "c.yaml:8", "found a list"},
      {"batch_size: 4", "validation: 1", "c.yaml:8", "less than 1"},
      {"batch_size: 4", "shuffle: maybe", "c.yaml:8", "true or false"},
      {"batch_size: 4", "label: lable", "c.yaml:8", "did you mean 'label'"},
      {"batch_size: 4", "train: other", "c.yaml:8", "duplicate key 'train'", "c.yaml:7"},
      {"rows.", "none.", "c.yaml:7", "none.safetensors"},
      {"  batch_size", "\tbatch_size", "c.yaml:8", "tab"},
      {"batch_size: ", "batch_size:\u00A0", "c.yaml:8", "no-break space"},
      {"model:", "```yaml\nmodel:", "c.yaml:1", "```yaml"},
      {"rows.", "\"\\new\" #", "c.yaml:7", "a path", "\\new"},
      {"max_steps: 4", "max_steps: 4\n  epochs: 1", "c.yaml:11", "not both"},
      {"max_steps: 4", "threads: 257", "c.yaml:10", "at most 256"},
      {"max_steps: 4", "seed: -1", "c.yaml:10", "0 or more"},
      {"max_steps: 4", "save_seconds: soon", "c.yaml:10", "a number"},
      {"max_steps: 4", "declared: 1", "c.yaml:10", "unknown key 'declared'"},
      {"max_steps: 4", "model_dir: \"out", "c.yaml:10"},
      {"run:", "---\nrun:", "c.yaml:10", "second document"},
      {"run:", "export: {best: {metric: accuracy}}\nrun:", "c.yaml:9", "data.validation"},
      {"run:", "optimizer: {type: sgd, learning_rate: 0,1}\nrun:", "c.yaml:9", "unknown key '1'"},
      {"run:", "optimizer: {type: sgd, learning_rate: -1}\nrun:", "c.yaml:9", "-1"},
      {"run:", "metrics: [acuracy]\nrun:", "c.yaml:9", "did you mean 'accuracy'"},
      {"- relu", "- rellu", "c.yaml:4", "did you mean 'relu'"},
      {"- relu", "- {type: relu, input: hiden}", "c.yaml:4", "did you mean 'hidden'"},
      {"- relu", "- {type: relu, input: 'hidden:1'}", "c.yaml:4", "no output 1"},
      {"- relu", "- {type: relu, inputs: [x, x]}", "c.yaml:4", "2 inputs"},
      {"- relu", "- {type: relu, name: hidden}", "c.yaml:4", "already", "c.yaml:3"},
      {"units: 2", "unit: 2", "c.yaml:5", "did you mean 'units'"},
      {"units: 2", "units: -2", "c.yaml:5", "linear_2", "-2"},
  };
  for (const auto& row : cases) {
    EXPECT_TRUE(
        IsErrorWith(Load(Replaced(kConfig, row[0], row[1])).status(), {row.begin() + 2, row.end()}))
        << row[1];
  }
}

TEST_F(ConfigTest, RefusesHostileText) {
  std::string bomb = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 20; ++i) {
    bomb += Text("a", i, ": &a", i, Replaced(" [@, @, @, @, @, @]\n", "@", Text("*a", i - 1)));
  }
  EXPECT_ERROR(Load(bomb), "aliases");
  EXPECT_ERROR(Load("a: &a [*a]"), "its own anchor");
  EXPECT_ERROR(Load("a: " + std::string(5000, '[') + std::string(5000, ']')), "levels deep");
  EXPECT_ERROR(Load(","), "c.yaml:1");
  EXPECT_ERROR(Load(""), "c.yaml:1", "found nothing");
}

TEST_F(ConfigTest, ReadsTheSameConfigHoweverItIsSaved) {
  ASSERT_OK_AND_ASSIGN(const Job plain, Load(kConfig));
  std::string utf16 = "\xFF\xFE";
  for (const char letter : Replaced(kConfig, "\n", "\r\n")) utf16 += {letter, '\0'};
  const std::string json = R"({"model": {"layers": [
    {"type": "linear", "name": "hidden", "units": 4}, "relu", {"type": "linear", "units": 2}]},
    "data": {"train": "./rows.safetensors", "batch_size": 4}, "run": {"max_steps": 4}})";
  for (const std::string& text :
       {Text("\xEF\xBB\xBF", kConfig), Replaced(kConfig, "\n", "\r\n"),
        Replaced(kConfig, "\n", "\r"), Text("---\n", kConfig, "---\n"), utf16,
        Replaced(kConfig, "relu", "ReLU"), Replaced(json, "    ", "\t"),
        Replaced(kConfig, "max_steps: 4", "<<: {max_steps: 4}")}) {
    ASSERT_OK_AND_ASSIGN(const Job job, Load(text));
    EXPECT_EQ(job.resolved, plain.resolved);
  }
  ASSERT_OK_AND_ASSIGN(const Job emoji,
                       Load(Replaced(json, "\"max_steps\": 4", R"("model_dir": "\ud83d\ude00")")));
  EXPECT_EQ(emoji.run.model_dir, dir_.Path("\U0001F600"));
}

TEST_F(ConfigTest, Overrides) {
  ASSERT_OK_AND_ASSIGN(const Job job,
                       Load(kConfig, {"run.epochs=1e2", "run.model_dir=a#b", "data.batch_size="}));
  EXPECT_EQ(job.run.epochs, 100);
  EXPECT_EQ(job.run.max_steps, std::nullopt);
  EXPECT_EQ(job.run.batch_size, 32);
  EXPECT_EQ(BaseName(job.run.model_dir), "a#b");
  EXPECT_NE(ParentPath(job.run.model_dir), dir_.path());

  ASSERT_OK_AND_ASSIGN(const Trainer trainer,
                       TrainerOf({"model.layers.hidden.units=7", "model.layers[2].units=3",
                                  "model.layers.1.name=bare", "optimizer.learning_rate=1e-3"}));
  EXPECT_EQ(trainer.GetWeight("linear_2.weight")->dims(), (Ints{3, 7}));

  EXPECT_ERROR(Load(kConfig, {"run.sed=1"}), "argument 'run.sed=1'", "did you mean 'seed'");
  EXPECT_ERROR(Load(kConfig, {"model.layers.3.units=1"}), "index below 3");
  EXPECT_ERROR(Load(kConfig, {"run..seed=1"}), "key.path=value");
}

TEST_F(ConfigTest, LayersBranchAndComeFromTheUsersCatalogue) {
  options_.catalogue.AddLayer("halves", "x and x / 2.",
                              [](const Var& x) { return Vars{x, x / 2}; });
  ASSERT_OK_AND_ASSIGN(
      const Trainer trainer,
      TrainerOf(
          {"model.output=total",
           "model.layers=[{type: linear, units: 2, bias: no, weight_init: 1}, halves,"
           " {type: sum, name: total, inputs: ['halves_1:1', x]}, {type: scale, factor: 0}]"}));
  ASSERT_OK_AND_ASSIGN(const TensorMap outputs, trainer.Predict(rows_));
  EXPECT_EQ(outputs.at("logits").At(6), (3 + 1) / 2 + 3);
  EXPECT_EQ(outputs.at("logits").At(7), (3 + 1) / 2 + 1);
}

TEST_F(ConfigTest, AScheduleSpansTheRun) {
  ASSERT_OK_AND_ASSIGN(
      const Job job,
      Load(kConfig, {"run.epochs=2", "optimizer.learning_rate={type: cosine, rate: 0.5}"}));
  ASSERT_OK_AND_ASSIGN(const Trainer trainer, Trainer::Create(job.model, job.train->fields()));
  Scope scope(trainer.ToCheckpoint()->tensors);
  for (int step = 0; step < 6; ++step) {  // Two epochs of three batches.
    ASSERT_OK_AND_ASSIGN(
        const auto rate,
        trainer.executor().Run(trainer.program(Mode::kTrain), rows_, {kLearningRateName}, scope));
    EXPECT_NEAR(rate[0].At(0), 0.25 * (1 + std::cos(std::numbers::pi * step / 6)), 1e-12);
  }
}

TEST_F(ConfigTest, TrainingEvaluatesOnTheSplitAndNotOnTheTestSet) {
  const std::string eval = "data.eval=" + dir_.Path("rows.safetensors");
  ASSERT_OK_AND_ASSIGN(const Job job, Load(kConfig, {"data.validation=0.2", eval}));
  EXPECT_EQ(job.train->row_count(), 8);
  EXPECT_EQ(job.validation->row_count(), 2);
  EXPECT_EQ(job.eval->row_count(), 10);
  ASSERT_OK_AND_ASSIGN(const Job reseeded, Load(kConfig, {"data.validation=0.2", "run.seed=7"}));
  const auto held_out = [](const Job& of) {
    return (*(*of.validation->Open({}))->Next())->source_rows;
  };
  EXPECT_EQ(held_out(reseeded), held_out(job));
  EXPECT_ERROR(Load(kConfig, {"data.eval.x=" + dir_.Path("rows.safetensors")}), "no field 'label'");
}

TEST_F(ConfigTest, TheResolvedConfigTrainsTheSameModel) {
  ASSERT_OK_AND_ASSIGN(const Job job, Load(kConfig, {"optimizer.learning_rate=cosine"}));
  ASSERT_OK(Estimator(job.model, job.run).Train(*job.train));
  const std::string resolved = dir_.Path("out/config.yaml");
  ASSERT_OK_AND_ASSIGN(const Job again, LoadJob(resolved, {{"run.model_dir=" + dir_.Path("b")}}));
  EXPECT_THAT(again.notes, ElementsAre());
  ASSERT_OK(Estimator(again.model, again.run).Train(*again.train));
  EXPECT_EQ(ReadCheckpoint(CheckpointPath(dir_.Path("b/checkpoints"), 4))->tensors,
            ReadCheckpoint(CheckpointPath(dir_.Path("out/checkpoints"), 4))->tensors);

  ASSERT_OK_AND_ASSIGN(const Job changed, Load(kConfig, {"model.layers.0.units=9"}));
  EXPECT_ERROR(Estimator(changed.model, changed.run).Train(*changed.train), "hidden");
  EXPECT_EQ(FileContents(resolved), job.resolved);
}

TEST_F(ConfigTest, NeverReplacesAUsersOwnConfig) {
  ASSERT_OK_AND_ASSIGN(const Job job, LoadJob(dir_.Write("config.yaml", kConfig),
                                              {{"run.model_dir=" + dir_.path()}}));
  EXPECT_ERROR(Estimator(job.model, job.run).Train(*job.train), "config.yaml", "run.model_dir");
  EXPECT_EQ(FileContents(dir_.Path("config.yaml")), kConfig);
}

TEST_F(ConfigTest, ASavedProgramTrainsAsTheSameLayersDo) {
  Builder builder(StandardOps());
  const Var logits =
      Linear("fc", builder.Input("features", DType::kFloat32, {"batch", 2}), {.units = 2});
  ASSERT_OK(SaveProgramPair(dir_.Path("forward"), *builder.Build()));
  const Var loss = builder.Name(
      "cost", SoftmaxCrossEntropy(logits, builder.Input("label", DType::kInt64, {"batch"})));
  ASSERT_OK(SaveProgramPair(dir_.Path("loss"), *builder.Build()));
  Minimize(loss, Adam());
  ASSERT_OK(SaveProgramPair(dir_.Path("trains"), *builder.Build()));

  const auto program = [&](const char* name) { return "model.program=" + dir_.Path(name); };
  ASSERT_OK_AND_ASSIGN(Trainer layers,
                       TrainerOf({"model.layers=[{type: linear, name: fc, units: 2}]"}));
  ASSERT_OK(layers.Step(rows_));
  for (const std::vector<std::string>& overrides : std::vector<std::vector<std::string>>{
           {program("forward")}, {program("loss"), "model.loss=cost"}, {program("trains")}}) {
    ASSERT_OK_AND_ASSIGN(Trainer trainer, TrainerOf(overrides));
    ASSERT_OK(trainer.Step(rows_));
    EXPECT_EQ(*trainer.GetWeights(), *layers.GetWeights()) << overrides[0];
  }
  EXPECT_ERROR(Load(kConfig, {program("trains"), "optimizer=sgd"}), "its own optimizer");
  EXPECT_ERROR(Load(kConfig, {program("loss"), "model.loss=cots"}), "did you mean 'cost'");
}

}  // namespace
}  // namespace scull
