// The key model.lora, on each kind of model.
#include <cmath>

#include "scull/io/inference_model.h"
#include "scull/io/safetensors.h"
#include "scull/operators/operators.h"
#include "scull/tests/tools/language/language_job.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class LoraJobTest : public LanguageJobTest {
 protected:
  // The weights that a job's Adam keeps averages for.
  Words Trained(const std::string& name) const {
    Words names;
    const TensorMap state = Stored(name).checkpoint.tensors;
    const TensorMap weights = LoadInferenceModel(dir_.Path(name + "/export/final")).value().weights;
    for (const auto& [weight, value] : weights) {
      const auto next = state.upper_bound(weight);
      if (next != state.end() && next->first.starts_with(weight + ".")) names.push_back(weight);
    }
    return names;
  }

  // Trains a small network whole, in the model directory "base".
  void TrainBase() const {
    std::vector<float> x(64 * 8);
    Ints labels(64);
    for (size_t i = 0; i < x.size(); ++i) x[i] = std::sin(static_cast<float>(i * i));
    for (size_t i = 0; i < labels.size(); ++i) labels[i] = x[8 * i] > 0 ? 1 : 0;
    ASSERT_OK(WriteSafetensors(dir_.Path("rows.st"),
                               {{"x", Tensor::FromValues({64, 8}, x).value()},
                                {"label", Tensor::FromValues({64}, labels).value()}}));
    dir_.Write("job.yaml", Text(R"(
model:
  layers: [{type: linear, name: fc, units: 8}, layer_norm, relu, {type: linear, name: head, units: 2}]
data: {train: rows.st}
run: {max_steps: 2}
)",
                                kLargeSteps));
    Train("base");
  }
};

TEST_F(LoraJobTest, LayersTrainTheirAdaptersAndTheirHead) {
  TrainBase();
  Train("out", {"model.lora.rank=2", "run.warm_start=" + dir_.Path("base/export/final")});
  EXPECT_THAT(Trained("out"),
              ElementsAre("fc.lora_A.weight", "fc.lora_B.weight", "head.bias", "head.weight"));
  EXPECT_EQ(LoadInferenceModel(final_)->weights.at("fc.weight"),
            LoadInferenceModel(dir_.Path("base/export/final"))->weights.at("fc.weight"));
}

TEST_F(LoraJobTest, TheLogGivesTheSizeOfTheAdapter) {
  TrainBase();
  EXPECT_THAT(Scull({"train", dir_.Path("job.yaml"), "model.lora.rank=2",
                     "run.warm_start=" + dir_.Path("base/export/final")})
                  .err,
              HasSubstr("using a LoRA adapter of 2 trainable weights (32 values)"));
}

TEST_F(LoraJobTest, EvalSaysWhenItsExamplesArePackedRows) {
  const std::string rows = "data.eval=" + WriteChats(6);
  const std::string job = Job("lora: {rank: 2}", "train: chats.jsonl", "run: {max_steps: 1}\n");
  Train("out");
  EXPECT_THAT(Scull({"eval", dir_.Path("out"), rows}).out, HasSubstr("(packed rows"));
  EXPECT_THAT(Scull({"eval", job, rows, "data.text.pack=false"}).out,
              testing::ContainsRegex("examples +6\n"));
}

TEST_F(LoraJobTest, AnOnnxImportTrainsItsAdaptersAndItsOwnOrANewHead) {
  TrainBase();
  ASSERT_EQ(Scull({"convert", dir_.Path("base/export/final"), dir_.Path("base.onnx")}).status, 0);
  const Words import = {"model.import=" + dir_.Path("base.onnx"), "model.output=logits",
                        "model.lora.rank=2"};
  Train("kept", import);
  Train("new", {import[0], import[2], "model.head.classes=2"});
  for (const char* name : {"kept", "new"}) {
    EXPECT_THAT(Trained(name),
                ElementsAre("fc.lora_A.weight", "fc.lora_B.weight", "head.bias", "head.weight"));
  }
}

TEST_F(LoraJobTest, AnEncoderTrainsItsAdaptersAndItsOwnOrANewHead) {
  dir_.Write("rows.csv", "text,color\na red dog,red\nthe cat is blue,blue\na green bird,green\n");
  for (const char* encoder : {"bert", "bert_body"}) {
    TuningJobTest::Job(encoder, "lora: {rank: 2, targets: [0.attention.self.query]}",
                       "train: rows.csv, label: color", "run: {max_steps: 2}\n");
    Train(encoder);
    EXPECT_THAT(Trained(encoder), ElementsAre(HasSubstr("0.attention.self.query.lora_A"),
                                              HasSubstr("0.attention.self.query.lora_B"),
                                              "classifier.bias", "classifier.weight"));
  }
}

TEST_F(LoraJobTest, APeftFolderTrainsOn) {
  WriteChats(6);
  Job("lora: {rank: 4, alpha: 6}", "train: chats.jsonl",
      "optimizer: {type: sgd, learning_rate: 0.1}\n"
      "run: {max_steps: 4, log_steps: 1, precision: float32}\n");
  Train("whole");
  Train("out", {"run.max_steps=2"});
  ASSERT_EQ(Scull({"convert", final_, folder_, "--format=peft"}).status, 0);
  const std::vector<double> losses = Logged("whole");
  for (const char* lora : {"model.lora=", "model.lora={}"}) {
    const std::string name = Text("more", std::string_view(lora).size());
    Train(name, {"model.import=" + folder_, lora, "run.max_steps=2"});
    EXPECT_THAT(Logged(name), AreNear({losses[2], losses[3]})) << lora;
  }
  ExpectRefused({"inspect", dir_.Path("job.yaml"), "model.import=" + folder_, "model.lora.rank=8",
                 "run.model_dir=" + dir_.Path("other")},
                "has an adapter already");
}

}  // namespace
}  // namespace scull
