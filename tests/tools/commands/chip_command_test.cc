// The command with real plug-ins: the example chip, and a faulty one.
#include <filesystem>

#include "scull/io/checkpoint.h"
#include "scull/io/tensor_file.h"
#include "scull/tests/support/programs.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {
namespace {

using testing::HasSubstr;

constexpr char kToy[] = "--device=" SCULL_TOY_CHIP, kFaulty[] = "--device=" SCULL_FAULTY_CHIP;

// LeNet with dropout, on random images.
class ChipCommandTest : public testing::Test {
 protected:
  ChipCommandTest() {
    EXPECT_OK(WriteNpy(dir_.Path("x.npy"), RandomTensor({8, 1, 28, 28}, 1)));
    EXPECT_OK(WriteNpy(dir_.Path("y.npy"), *Tensor::FromValues({8}, Ints{0, 1, 2, 3, 4, 5, 6, 9})));
  }

  Words Train(const std::string& folder, int steps, const std::string& device) const {
    return {"train", config_, "run.model_dir=" + dir_.Path(folder), Text("run.max_steps=", steps),
            device};
  }
  Checkpoint Latest(const std::string& folder) const {
    return LoadLatestCheckpoint(dir_.Path(folder + "/checkpoints")).value().checkpoint;
  }
  void ExpectSameWeights(const std::string& folder, const std::string& expected) const {
    const TensorMap weights = Latest(folder).tensors;
    for (const auto& [name, weight] : Latest(expected).tensors)
      EXPECT_TRUE(IsClose(weights.at(name), weight, 1e-5)) << name;
  }

  TempDir dir_;
  std::string config_ = dir_.Write("lenet.yaml", R"(
model:
  layers:
    - {type: conv2d, channels: 6, kernel: 5, padding: 2}
    - relu
    - {type: max_pool2d, kernel: 2}
    - {type: conv2d, channels: 16, kernel: 5}
    - relu
    - {type: max_pool2d, kernel: 2}
    - flatten
    - {type: linear, units: 120}
    - relu
    - {type: dropout, rate: 0.2}
    - {type: linear, units: 84}
    - relu
    - {type: linear, units: 10}
data: {train: {x: x.npy, label: y.npy}, batch_size: 4}
optimizer: {type: momentum, learning_rate: 0.01}
run: {save_steps: 2}
)");
};

TEST_F(ChipCommandTest, APlugInBuiltAgainstTheFirstHeaderStillWorks) {
  const std::string first = "--device=" SCULL_FIRST_CHIP;
  ASSERT_EQ(Scull(Train("cpu", 4, "--device=cpu")).status, 0);
  ASSERT_EQ(Scull(Train("first", 4, first)).status, 0);
  ExpectSameWeights("first", "cpu");
  EXPECT_GT(ScullJson({"inspect", config_, first})["device_kernels"], 0);
}

TEST_F(ChipCommandTest, LeNetTrainsOnTheExampleChipAndResumesOnEitherDevice) {
  ScullJson(Train("cpu", 12, "--device=cpu"));
  ScullJson(Train("toy", 12, kToy));
  ExpectSameWeights("toy", "cpu");
  ScullJson(Train("both", 4, "--device=cpu"));
  ScullJson(Train("both", 8, kToy));
  EXPECT_EQ(ScullJson(Train("both", 12, "--device=cpu"))["steps_run"], 4);
  ExpectSameWeights("both", "cpu");
}

TEST_F(ChipCommandTest, InspectSaysWhatRunsWhereAndWhy) {
  const Json report = ScullJson({"inspect", config_, kToy});
  EXPECT_EQ(report["device_kernels"], 9);  // Three products for each linear layer.
  int64_t uploaded = 0;
  for (const Json& step : report["placement"]) {
    if (step["kernel"] == "upload") uploaded += step["moved_bytes"].get<int64_t>();
    if (step["kernel"] != "conv") continue;
    EXPECT_EQ(step["device"], "cpu");
    EXPECT_EQ(step["reason"], "the chip only multiplies matrices");
  }
  // Each layer's weight, its input and its output's gradient, once each.
  EXPECT_EQ(uploaded, 4 * (400 * 120 + 120 * 84 + 84 * 10 + 4 * (400 + 2 * 120 + 2 * 84 + 10)));
  EXPECT_EQ(report["bytes_to_device"], uploaded);
}

TEST_F(ChipCommandTest, APluginIsFoundByNameOrBesideTheConfig) {
  std::filesystem::copy(SCULL_TOY_CHIP, dir_.Path("libscull_toy.so"));
  dir_.Write("libscull_junk.so", "not a library");
  const std::string path = "SCULL_PLUGIN_PATH=/no/such/folder:" + dir_.Path("");
  const Outcome listed = ScullWith(path, {"devices"});
  EXPECT_EQ(listed.status, 0);
  EXPECT_THAT(listed.out, testing::ContainsRegex("toy +toy matrix unit 0 +256"));
  EXPECT_THAT(listed.out, testing::ContainsRegex("junk .*cannot load"));
  EXPECT_EQ(ScullWith(path, Train("named", 1, "--device=toy")).status, 0);

  std::string text = FileContents(config_);
  text.replace(text.find("save_steps: 2"), 13, "device: libscull_toy.so:0");
  EXPECT_EQ(ScullJson({"inspect", dir_.Write("beside.yaml", text)})["device_kernels"], 9);
}

TEST_F(ChipCommandTest, AFaultGivesAClearErrorAndTheLastCheckpointStaysGood) {
  // Nine launches a step, so the 51st is in step 6.
  Outcome outcome = ScullWith("CHIP_FAULT=launch", Train("out", 12, kFaulty));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("failed to launch: the chip has overheated"));
  EXPECT_EQ(Latest("out").step, 4);

  const auto expect_refusal = [&](const std::string& fault, const std::string& device, int status,
                                  const std::string& cause) {
    outcome = ScullWith("CHIP_FAULT=" + fault, Train("out", 12, device));
    EXPECT_EQ(outcome.status, status) << cause;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(Latest("out").step, 4);
  };
  expect_refusal("allocate", kFaulty, 1, "bytes: no memory is left");
  expect_refusal("version", kFaulty, 2, "built for version 2 of scull_chip.h");
  expect_refusal("", "--device=" + dir_.Path("gone.so"), 2, "gone.so: cannot open shared object");
  expect_refusal("", "--device=" + config_, 2, "cannot load the plug-in");
  expect_refusal("", "--device=" + dir_.Path("libscull.so"), 2, "it is Scull's C library");
  expect_refusal("", Text(kToy, ":1"), 2, "numbered 0 to 0");

  ScullJson(Train("out", 12, kToy));
  ScullJson(Train("unbroken", 12, kToy));
  EXPECT_TRUE(Latest("out").tensors == Latest("unbroken").tensors);
}

}  // namespace
}  // namespace scull
