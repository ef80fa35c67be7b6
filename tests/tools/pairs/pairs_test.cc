// Each way of training, against each place to train and each way to ship. A pair either gives the
// results of the plain CPU run, or is refused by name. docs/reference/combinations.md is the table.
#include <filesystem>
#include <regex>

#include "absl/strings/str_split.h"
#include "scull/estimator/predictor.h"
#include "scull/io/program_file.h"
#include "scull/io/quantize/quantize.h"
#include "scull/tests/support/http_client.h"
#include "scull/tests/support/opencl_environment.h"
#include "scull/tests/support/programs.h"
#include "scull/tests/tools/bundles.h"
#include "scull/tests/tools/launcher.h"
#include "scull/tests/tools/pairs/features.h"

namespace scull {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr bool kCanLimitMemory = false;
#else
constexpr bool kCanLimitMemory = true;
#endif

// Two float32 programs that compute the same function differ by less than this.
constexpr double kRounding = 1e-5;

Words Joined(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

// `scull serve` with one model, named "m", on a free port of the loopback address.
class ServedModel {
 public:
  ServedModel(const std::string& model, const std::string& precision)
      : server_({SCULL_COMMAND, "serve", "m=" + model, "--port=0", "--precision=" + precision}) {
    EXPECT_TRUE(Eventually([&] { return server_.OutputSoFar().ends_with('\n'); }));
  }
  ServedModel(const ServedModel&) = delete;
  ServedModel& operator=(const ServedModel&) = delete;
  ~ServedModel() {
    server_.Signal(SIGTERM);
    const Outcome outcome = server_.Wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
  }

  Json Post(const std::string& path, const Json& body) const {
    const std::string address = server_.OutputSoFar();
    HttpClient client(std::stoi(address.substr(address.rfind(':') + 1)));
    const Received received = client.Post(path, body.dump());
    EXPECT_EQ(received.status, 200) << received.body;
    return received.json();
  }

 private:
  Process server_;
};

class PairsTest : public testing::TestWithParam<Feature> {
 protected:
  void SetUp() override {
    if (feature_.needs_importers && !SCULL_WITH_IMPORTERS)
      GTEST_SKIP() << "Scull was built without its importers";
    if (feature_.needs_image_codecs && !SCULL_WITH_IMAGE_CODECS)
      GTEST_SKIP() << "Scull was built without its image codecs";
    if (feature_.recomputes && !kCanLimitMemory)
      GTEST_SKIP() << "a sanitizer's own memory would swamp the run's";
    job_ = feature_.job(dir_);
    config_ = dir_.Write("job.yaml", job_.config);
    if (feature_.program != nullptr) {
      ASSERT_OK_AND_ASSIGN(const ProgramPair programs, feature_.program());
      ASSERT_OK(SaveProgramPair(dir_.Path("program"), programs));
      overrides_ = {"model.program=" + dir_.Path("program")};
      has_own_update_ = !programs.main.desc().loss.empty();
      if (has_own_update_) overrides_.emplace_back("optimizer=null");
    } else if (feature_.imports_onnx) {
      ASSERT_EQ(Scull({"convert", Trained("source"), dir_.Path("source.onnx")}).status, 0);
      overrides_ = {"model.import=" + dir_.Path("source.onnx"), "model.output=logits"};
    }
    model_ = Trained("plain");
  }

  Outcome Train(const std::string& name, const Words& more, const Words& launcher = {}) const {
    const Words command = {SCULL_COMMAND, "train", config_, "run.model_dir=" + dir_.Path(name)};
    return Process(Joined(Joined(launcher, command), Joined(overrides_, more))).Wait();
  }

  // Gives the final export.
  std::string Trained(const std::string& name, Words more = {}, const Words& launcher = {}) {
    if (feature_.recomputes) more.push_back(Text("run.memory_limit_mb=", TightLimit(launcher)));
    last_ = Train(name, more, launcher);
    EXPECT_EQ(last_.status, 0) << last_.err;
    if (feature_.recomputes) {
      EXPECT_THAT(last_.err, HasSubstr("a step recomputes"));
    }
    return dir_.Path(name + "/export/final");
  }

  // The limit that a refusal suggests, with room for another rank that needs a little more.
  int TightLimit(const Words& launcher) const {
    const std::string refusal = Train("refused", {"run.memory_limit_mb=1"}, launcher).err;
    std::smatch advice;
    EXPECT_TRUE(std::regex_search(refusal, advice, std::regex("raise it to ([0-9]+)"))) << refusal;
    return std::stoi(advice[1]) + 4;
  }

  Tensor Logits(const std::string& model, RunPrecision precision = RunPrecision::kFloat32) const {
    const Predictor predictor =
        Predictor::Load(model, {.executor = {.precision = precision}, .exact_shapes = true})
            .value();
    TensorMap inputs = job_.inputs;
    // An ONNX file calls an image what the Hugging Face model did.
    if (inputs.contains("image")) inputs["pixel_values"] = inputs["image"];
    return predictor.Predict(inputs).value().at("logits");
  }

  // Trains in the place that the overrides or the launcher choose, and gives that run's log.
  std::string ExpectTrainsAlike(const Words& place, const Words& launcher = {}) {
    const Tensor logits = Logits(Trained("elsewhere", place, launcher));
    std::string log = last_.err;
    EXPECT_TRUE(IsClose(logits, Logits(model_), feature_.tolerance));
    if (!feature_.turned_off.empty()) {
      EXPECT_FALSE(IsClose(logits, Logits(Trained("off", feature_.turned_off)), kRounding));
    }
    if (feature_.uses_bfloat16) {
      EXPECT_NE(logits,
                Logits(Trained("exact", Joined(place, {"run.precision=float32"}), launcher)));
    }
    return log;
  }

  void ExpectBundleOf(const std::string& model) const {
    const Ints dims = job_.inputs.begin()->second.dims();
    Words command = {model, dir_.Path("net"), Text("batch=", dims[0]), "--only=logits"};
    if (job_.inputs.contains("input_ids")) command.push_back(Text("length=", dims[1]));
    const Outcome bundled = ScullBundle(command);
    ASSERT_EQ(bundled.status, 0) << bundled.err;
    // The command prints the function's declaration, which gives the order of its inputs.
    std::map<size_t, Tensor> by_position;
    for (const auto& [name, tensor] : job_.inputs)
      by_position[bundled.out.find("* in_" + name)] = tensor;
    std::vector<Tensor> inputs;
    for (const auto& [position, tensor] : by_position) inputs.push_back(tensor);
    const std::string expected = RawBytes(Logits(model));
    EXPECT_EQ(OutputOfBundle(dir_, "net", inputs, expected.size()), expected);
  }

  static void ExpectRefused(const Outcome& outcome, const std::string& one_side,
                            const std::string& other_side) {
    EXPECT_GT(outcome.status, 0);
    EXPECT_THAT(outcome.err, AllOf(HasSubstr(one_side), HasSubstr(other_side)));
  }

  void ExpectServesTensors(RunPrecision precision) const {
    const auto& [name, tensor] = *job_.inputs.begin();
    const Json input = IsFloat(tensor.dtype())
                           ? Json{{"datatype", "FP32"}, {"data", ValuesOf(tensor)}}
                           : Json{{"datatype", "INT64"}, {"data", tensor.data<int64_t>()}};
    Json request = {{"inputs", {input}}, {"outputs", {{{"name", "logits"}}}}};
    request["inputs"][0].update({{"name", name}, {"shape", tensor.dims()}});
    const Json output =
        ServedModel(model_, precision == RunPrecision::kFloat32 ? "float32" : "bfloat16")
            .Post("/v2/models/m/infer", request)["outputs"][0];
    EXPECT_TRUE(IsClose(Floats(output.at("shape"), output.at("data")), Logits(model_, precision),
                        kRounding));
  }

  void ExpectServesRawRows() const {
    const Outcome predicted = Scull({"predict", model_, "--input=" + job_.raw_input});
    const Words lines = absl::StrSplit(predicted.out, '\n', absl::SkipEmpty());
    ASSERT_EQ(lines.size(), 1 + job_.instances.size()) << predicted.err;
    const Json served = ServedModel(model_, "float32")
                            .Post("/v1/models/m:predict", {{"instances", job_.instances}});
    // The columns are the row's name, the prediction, and then the probabilities.
    const Words headings = absl::StrSplit(lines[0], ',');
    ASSERT_GT(headings.size(), 3);
    for (size_t row = 0; row < job_.instances.size(); ++row) {
      const Words cells = absl::StrSplit(lines[row + 1], ',');
      const Json& answer = served.at("predictions").at(row);
      EXPECT_EQ(answer.at("prediction"), cells[1]);
      for (size_t i = 2; i < cells.size(); ++i)
        EXPECT_NEAR(answer.at(headings[i]).get<double>(), std::stod(cells[i]), kRounding);
    }
  }

  void ExpectServesText() {
    const auto generated = [](const std::string& model) {
      return ScullJson({"generate", model, "--prompt=cat", "--raw", "--temperature=0",
                        "--max-tokens=12", "--precision=float32"})["text"];
    };
    const Json request = {{"prompt", "cat"}, {"temperature", 0}, {"max_tokens", 12}};
    const Json text =
        ServedModel(model_, "float32").Post("/v1/completions", request)["choices"][0]["text"];
    EXPECT_EQ(text, generated(model_));
    EXPECT_NE(text, generated(Trained("untrained", {"optimizer.learning_rate=0"})));
    EXPECT_NE(text, generated(Trained("off", feature_.turned_off)));
  }

  const Feature& feature_ = GetParam();
  const TempDir dir_;
  SmallJob job_;
  std::string config_;
  Words overrides_ = feature_.overrides;
  bool has_own_update_ = false;
  std::string model_;  // The export of one process on the CPU.
  Outcome last_;
};

TEST_P(PairsTest, OnOpenCl) {
  if (!SCULL_HAS_OPENCL) GTEST_SKIP() << "Scull was built without its OpenCL plug-in";
  UseTestOpenCl();
  if (feature_.recomputes) {
    ExpectRefused(Train("chip", {"run.device=opencl", "run.memory_limit_mb=1"}), "Recomputation",
                  "'opencl'");
    ExpectRefused(Scull({"bench", config_, "--device=opencl", "--arena-mb=1"}), "recomputation",
                  "'opencl'");
    return;
  }
  ExpectTrainsAlike({"run.device=opencl"});
}

TEST_P(PairsTest, OnTwoRanks) {
  if (!kHasLauncher) GTEST_SKIP() << "this build has no MPI";
  // A saved update was built for one process. Several optimizers train on ranks from their model
  // function, as several_optimizers_test.cc checks.
  if (has_own_update_) {
    ExpectRefused(Train("ranks", {}, Launcher(2)), "on several ranks",
                  "the model must update its state");
    return;
  }
  EXPECT_THAT(ExpectTrainsAlike({}, Launcher(2)),
              AllOf(HasSubstr("on 2 ranks"), Not(HasSubstr("drifted"))));
}

TEST_P(PairsTest, Resumed) {
  const Tensor halfway = Logits(Trained("resumed", {"run.max_steps=3"}));
  // This also shows that the tolerance of the other tests would notice a run that trained less.
  EXPECT_FALSE(IsClose(halfway, Logits(model_), feature_.tolerance));
  if (feature_.schedule_spans_the_run) {
    std::filesystem::remove_all(dir_.Path("resumed"));
    Trained("resumed", {"run.save_steps=3"});
    std::filesystem::remove_all(dir_.Path("resumed/export/final"));
    ASSERT_TRUE(
        std::filesystem::remove(dir_.Path("resumed/checkpoints/step-00000006.safetensors")));
  }
  EXPECT_EQ(Logits(Trained("resumed", {"--json"})), Logits(model_));
  EXPECT_EQ(Json::parse(last_.out)["steps_run"], 3);
}

TEST_P(PairsTest, ExportedAsOnnx) {
  if (!SCULL_WITH_IMPORTERS) GTEST_SKIP() << "Scull was built without its importers";
  ASSERT_EQ(Scull({"convert", model_, dir_.Path("out.onnx")}).status, 0);
  ASSERT_EQ(Scull({"convert", dir_.Path("out.onnx"), dir_.Path("back")}).status, 0);
  // The file has a language model's adapters merged into its weights, which rounds them again.
  EXPECT_TRUE(IsClose(Logits(dir_.Path("back")), Logits(model_),
                      feature_.generates_text ? kRounding : 1e-6));
  if (feature_.generates_text)
    ExpectRefused(Scull({"generate", dir_.Path("out.onnx"), "--prompt=a"}), "generate", "ONNX");
}

TEST_P(PairsTest, QuantisedAndThenBundled) {
  const std::string int8 = dir_.Path("int8");
  const Words command = Joined({"quantize", model_, int8, "--calibration=" + config_}, overrides_);
  if (feature_.generates_text) {
    ExpectRefused(Scull(command), "is a language model", "int8");
    EXPECT_FALSE(std::filesystem::exists(int8));
    // A C++ program can still quantise it, for its logits.
    const InferenceModel model = LoadInferenceModel(model_).value();
    ASSERT_OK_AND_ASSIGN(const QuantizationProfile profile, ProfileModel(model, {job_.inputs}));
    ASSERT_OK(SaveInferenceModel(int8, QuantizeModel(model, profile).value().model));
    ExpectRefused(Scull({"generate", int8, "--prompt=a"}), "generate", "is an int8 model");
    ExpectRefused(Scull({"convert", int8, dir_.Path("peft"), "--format=peft"}), "LoRA",
                  "quantised to int8");
    return;
  }
  const Json report = ScullJson(command);
  EXPECT_EQ(report.at("int8_layers"), feature_.int8_layers);
  std::map<std::string, double> changes;
  for (const Json& metric : report.at("metrics")) changes[metric.at("name")] = metric.at("change");
  EXPECT_NEAR(changes.at("loss"), 0, 0.01);
  EXPECT_TRUE(IsClose(Logits(int8), Logits(model_), 0.02));
  ExpectBundleOf(int8);
}

TEST_P(PairsTest, Bundled) { ExpectBundleOf(model_); }

TEST_P(PairsTest, Served) {
  if (!SCULL_WITH_SERVER) GTEST_SKIP() << "Scull was built without its server";
  if (feature_.generates_text) return ExpectServesText();
  if (!job_.raw_input.empty()) return ExpectServesRawRows();
  ExpectServesTensors(RunPrecision::kFloat32);
  if (feature_.uses_bfloat16) {
    EXPECT_FALSE(IsClose(Logits(model_, RunPrecision::kBFloat16), Logits(model_), kRounding));
    ExpectServesTensors(RunPrecision::kBFloat16);
  }
}

INSTANTIATE_TEST_SUITE_P(, PairsTest, testing::ValuesIn(PairedFeatures()),
                         [](const auto& row) { return row.param.name; });

}  // namespace
}  // namespace scull
