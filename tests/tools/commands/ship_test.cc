// `scull quantize` and `scull bundle`.
#include <filesystem>

#include "absl/strings/str_split.h"
#include "scull/estimator/predictor.h"
#include "scull/framework/builder.h"
#include "scull/framework/primitives.h"
#include "scull/framework/transforms.h"
#include "scull/io/tensor_file.h"
#include "scull/operators/standard_ops.h"
#include "scull/tests/support/fashion_mnist.h"
#include "scull/tests/tools/bundles.h"

namespace scull {
namespace {

using testing::HasSubstr;
using testing::Not;

std::string Predicted(const std::string& model, const TensorMap& inputs,
                      const std::string& output) {
  return RawBytes(Predictor::Load(model)->Predict(inputs).value().at(output));
}

TEST(LeNetShipsTest, InInt8AndAsABundleWithPredictorsBits) {
  SKIP_WITHOUT_FASHION_MNIST();
  const TempDir dir;
  const std::string config = SCULL_SOURCE_DIR "/examples/lenet/lenet.yaml";
  const std::string exact = dir.Path("out/export/final"), int8 = dir.Path("int8");
  ScullJson(WithFashionMnist({"train", config, "run.model_dir=" + dir.Path("out"),
                              "data.validation=0.005", "run.max_steps=200"}));
  Json report = ScullJson(WithFashionMnist({"quantize", exact, int8, "--calibration=" + config}));
  EXPECT_EQ(report["int8_layers"], 5);
  EXPECT_EQ(report["calibration_rows"], 512);
  EXPECT_LT(3.5 * report["int8_weight_bytes"].get<double>(), report["float_weight_bytes"]);
  Json accuracy = report["metrics"][0];
  EXPECT_EQ(accuracy["name"], "accuracy");
  EXPECT_GT(accuracy["float"], 0.7);
  EXPECT_GT(accuracy["change"], -0.005);
  EXPECT_EQ(ScullJson(WithFashionMnist({"eval", config, "--model=" + int8}))["accuracy"],
            accuracy["int8"]);

  ScullJson({"quantize", exact, dir.Path("again"), "--from-profile=" + int8 + ".profile.json"});
  EXPECT_EQ(FileContents(dir.Path("again/program.pb")), FileContents(int8 + "/program.pb"));

  const Tensor images = *ReadTensor(FashionMnistImages("t10k"))->Rows(0, 3);
  for (const std::string& model : {exact, int8}) {
    const Outcome bundled =
        ScullBundle({model, dir.Path("lenet"), "batch=3", "--only=probabilities"});
    ASSERT_EQ(bundled.status, 0) << bundled.err;
    const std::string expected = Predicted(model, {{"image", images}}, "probabilities");
    EXPECT_EQ(OutputOfBundle(dir, "lenet", {images}, expected.size()), expected);
  }
}

// A small model of token ids, of any length.
TEST(HalvesShipTest, ABundleTakesAndGivesTheBitsOf16BitFloats) {
  const auto row = [](DType dtype, const std::vector<float>& values) {
    return *Tensor::FromValues({1, 4}, values)->Cast(dtype);
  };
  Builder builder(StandardOps());
  const Var a = builder.Input("a", DType::kFloat16, {1, 4});
  const Var b = builder.Input("b", DType::kBFloat16, {1, 4});
  const Var y = a + Cast(b * b, DType::kFloat16);
  ASSERT_OK_AND_ASSIGN(const ProgramPair programs, builder.Build());
  ASSERT_OK_AND_ASSIGN(const Program program,
                       WithSignatures(programs.main, {{kDefaultSignature, {{"y", y.name()}}}}));
  const TempDir dir;
  ASSERT_OK(SaveInferenceModel(dir.Path("model"), {program}));
  const Outcome bundled = ScullBundle({dir.Path("model"), dir.Path("halves")});
  ASSERT_EQ(bundled.status, 0) << bundled.err;
  // In bfloat16, 17 squared rounds to 288. In float16, 2049 rounds to 2048.
  const std::string expected = RawBytes(row(DType::kFloat16, {4.5, 289, 2048, 0x1p-24}));
  const std::vector<Tensor> inputs = {row(DType::kFloat16, {0.5, 1, 2048, 0x1p-24}),
                                      row(DType::kBFloat16, {-2, 17, 1, 0})};
  EXPECT_EQ(OutputOfBundle(dir, "halves", inputs, expected.size()), expected);
}

class ShipTest : public testing::Test {
 protected:
  ShipTest() {
    EXPECT_OK(WriteNpy(dir_.Path("ids.npy"), ids_));
    EXPECT_OK(WriteNpy(dir_.Path("y.npy"), *Tensor::FromValues<int64_t>({2}, {0, 1})));
    ScullJson({"train", config_});
  }

  const TempDir dir_;
  const Tensor ids_ = *Tensor::FromValues<int64_t>({2, 3}, {1, 2, 3, 4, 0, 4});
  const std::string model_ = dir_.Path("out/export/final");
  const std::string config_ = dir_.Write("job.yaml", R"(
model:
  layers:
    - {type: embedding, name: table, rows: 5, units: 8}
    - flatten
    - {type: linear, name: wide, units: 4096}
    - relu
    - {type: linear, name: narrow, units: 256}
    - {type: linear, name: head, units: 2}
data: {train: {ids: ids.npy, label: y.npy}, eval: {ids: ids.npy, label: y.npy}, batch_size: 2}
run: {max_steps: 3}
)");
};

TEST_F(ShipTest, TwoBundlesShareAProgramRefuseBadIdsAndTakeThreads) {
  ASSERT_EQ(ScullBundle({model_, dir_.Path("one"), "batch=2", "--only=logits"}).status, 0);
  ASSERT_EQ(
      ScullBundle({model_, dir_.Path("two"), "batch=2", "--only=logits", "--threads=3"}).status, 0);
  const Outcome outcome = RunWithBundles(dir_, {"one", "two"}, R"(
#include <stdio.h>
#include <string.h>
#include "one.h"
#include "two.h"
static void backwards(void* loops, int64_t tasks, void (*body)(const void*, int64_t, int), const void* closure) {
  ++*(int*)loops;
  while (tasks-- > 0) body(closure, tasks, (int)(tasks % TWO_THREADS));
}
static char memory[ONE_MEMORY_BYTES + TWO_MEMORY_BYTES];
int main(void) {
  int64_t ids[ONE_IN_IDS_COUNT] = {1, 2, 3, 4, 0, 4};
  float first[ONE_OUT_LOGITS_COUNT], second[TWO_OUT_LOGITS_COUNT];
  int loops = 0;
  two_threads threads;
  threads.run = backwards;
  threads.context = &loops;
  if (one_run(ids, first, memory) || two_run(ids, second, memory, &threads)) return 1;
  if (loops == 0 || memcmp(first, second, sizeof(first)) != 0) return 2;
  ids[4] = 5;
  printf("%s; %s", one_run(ids, first, memory), one_run(ids, NULL, memory));
  return 0;
})");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("in the range [0, 5)"));
  EXPECT_THAT(outcome.out, HasSubstr("out_logits is null"));
}

TEST_F(ShipTest, ABundleExportsOneFunctionAndAsksForNoHeapOrThread) {
  ASSERT_EQ(ScullBundle({model_, dir_.Path("my-model")}).status, 0);
  const std::string library = dir_.Path("my-model/libmy_model.a");
  const Outcome exported = Process({SCULL_NM, "-gj", "--defined-only", library}).Wait();
  Words symbols = absl::StrSplit(exported.out, '\n', absl::SkipEmpty());
  std::erase(symbols, "my_model.o:");  // LLVM's nm names the member.
  EXPECT_EQ(symbols, Words{"my_model_run"});
  const Outcome needed = Process({SCULL_NM, "-uC", library}).Wait();
  EXPECT_THAT(needed.out, HasSubstr("memcpy"));
  if (!std::string(SCULL_SANITIZE).empty()) return;  // Their runtimes have such names.
  for (const char* name :
       {"alloc", "operator new", "pthread", "hwy", "scull", "absl", "tbb", "google"})
    EXPECT_THAT(needed.out, Not(HasSubstr(name)));
}

TEST_F(ShipTest, BundleRefusesBadRequestsAndKeepsWhatIsThere) {
  const std::string out = dir_.Path("bundle");
  ASSERT_EQ(ScullBundle({model_, out}).status, 0);
  const std::string library = FileContents(out + "/libbundle.a");
  for (const auto& [word, message] : std::vector<std::pair<std::string, std::string>>{
           {"bacth=2", "'batch'"},
           {"batch=0", "1 or more"},
           {"batch=two", "whole number"},
           {"--only=logit", "'logits'"},
           {"--name=my model", "'my_model'"},
           {"--signature=none", "no signature"},
           {"--kernels=" + config_, "this release"},
           {"--cxx=" + dir_.Path("none"), "needs a C++ compiler"},
           {"--cxx=false", "failed"}}) {
    const Outcome outcome = ScullBundle({model_, out, word});
    EXPECT_NE(outcome.status, 0) << word;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_THAT(ScullBundle({model_, model_}).err, HasSubstr("not just a bundle"));
  EXPECT_THAT(ScullBundle({model_, model_ + "/inner"}).err, HasSubstr("inside the model"));
  dir_.Write("bundle/main.c", "mine");
  EXPECT_THAT(ScullBundle({model_, out}).err, HasSubstr("not just a bundle"));
  EXPECT_EQ(FileContents(out + "/libbundle.a"), library);
}

TEST_F(ShipTest, QuantizeTakesTensorsAndRefusesBadRequests) {
  const std::string out = dir_.Path("int8"), data = "--calibration=" + dir_.Path("ids.npy");
  for (const auto& [word, message] : std::vector<std::pair<std::string, std::string>>{
           {"--method=best", "minmax"},
           {"--rows=0", "1 or more"},
           {"--keep-float=haed", "'head'"},
           {"--save-profile=" + dir_.Path("ids.npy"), "also an input"},
           {"--save-profile=" + config_, "not a quantisation profile"},
           {"--from-profile=" + config_, "not valid JSON"},
           {"run.seed=2", "only for a config"}}) {
    const Outcome outcome = Scull({"quantize", model_, out, data, word});
    EXPECT_NE(outcome.status, 0) << word;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_THAT(Scull({"quantize", model_, out}).err, HasSubstr("add --calibration=DATA"));
  EXPECT_EQ(Scull({"quantize", model_, model_, data}).status, 2);
  EXPECT_FALSE(std::filesystem::exists(out));

  Json report = ScullJson(
      {"quantize", model_, out, data, "--method=kl", "--keep-float=head", "--eval=" + config_});
  EXPECT_EQ(report["int8_layers"], 2);
  EXPECT_EQ(report["layers_with_most_error"].size(), 2);
  EXPECT_GE(report["layers_with_most_error"][0]["relative_error"],
            report["layers_with_most_error"][1]["relative_error"]);
  EXPECT_FALSE(report["metrics"].empty());
  EXPECT_THAT(Scull({"quantize", model_, out, data, "--eval=" + config_}).err,
              HasSubstr("but the outputs and layers on the calibration rows"));
  EXPECT_EQ(Scull({"eval", config_, "--model=" + out}).err,
            "evaluating in int8, with any other layers in float32\n");
}

TEST_F(ShipTest, AnInt8OnnxFileComesBackOnTheInt8Kernels) {
  if (!SCULL_WITH_IMPORTERS) GTEST_SKIP() << "Scull was built without its importers";
  for (const char* out : {"int8", "int8.onnx"})
    ScullJson({"quantize", model_, dir_.Path(out), "--calibration=" + config_});
  ASSERT_EQ(Scull({"convert", dir_.Path("int8.onnx"), dir_.Path("back")}).status, 0);
  EXPECT_EQ(Predicted(dir_.Path("back"), {{"ids", ids_}}, "logits"),
            Predicted(dir_.Path("int8"), {{"ids", ids_}}, "logits"));
  ASSERT_OK_AND_ASSIGN(const PlanSummary plan,
                       Predictor::Load(dir_.Path("back"))->Compile({{"ids", ids_}}));
  EXPECT_EQ(std::ranges::count(plan.steps, "int8_conv", &StepSummary::kernel), 3);
}

TEST_F(ShipTest, FineTuningThroughFakeQuantNeedsNoCalibration) {
  const Words tuning = {"model.fake_quant=true", "model.keep_float=[head]",
                        "run.warm_start.from=" + model_, "run.model_dir=" + dir_.Path("tuned")};
  const auto with_tuning = [&](Words words) {
    words.insert(words.end(), tuning.begin(), tuning.end());
    return ScullJson(words);
  };
  with_tuning({"train", config_});
  Json report = with_tuning(
      {"quantize", dir_.Path("tuned/export/final"), dir_.Path("int8"), "--eval=" + config_});
  EXPECT_EQ(report["int8_layers"], 2);
  EXPECT_EQ(report["float_layers"], 1);
  EXPECT_EQ(report["metrics"].back()["name"], "loss");
  EXPECT_NEAR(report["metrics"].back()["change"].get<double>(), 0, 1e-4);
  EXPECT_THAT(Scull({"train", config_, "model.keep_float=[head]"}).err,
              HasSubstr("needs model.fake_quant"));
}

}  // namespace
}  // namespace scull
