// `scull conform` with real plug-ins: the example chip, and faulty ones.
#include "scull/io/tensor_file.h"
#include "scull/operators/standard_ops.h"
#include "scull/tests/support/opencl_environment.h"
#include "scull/tests/support/programs.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

constexpr char kToy[] = "--device=" SCULL_TOY_CHIP, kFaulty[] = "--device=" SCULL_FAULTY_CHIP;

Json Failures(const std::string& fault, Words words) {
  words.insert(words.begin(), {"conform", kFaulty, "--json"});
  const Outcome outcome = ScullWith("CHIP_FAULT=" + fault, words);
  EXPECT_EQ(outcome.status, 1) << outcome.err;
  return Json::parse(outcome.out).at("failures");
}

// The smallest case of matmul that fails, among ops that do not.
Json MatmulFailure(const std::string& fault) {
  const Json failures = Failures(fault, {"--ops=exp,matmul,tanh", "--types=float32"});
  EXPECT_EQ(failures.size(), 2);
  EXPECT_EQ(failures.at(0)["op"], "matmul");
  EXPECT_EQ(failures.at(1)["op"], "matmul gradient");
  return failures[0];
}

TEST(ConformTest, TheExampleChipPassesMatmulAndFallsBackForTheRest) {
  const Json report = ScullJson({"conform", kToy});
  EXPECT_EQ(report["pass"], 2);
  EXPECT_EQ(report["failures"], Json::array());
  std::map<std::string, Json> rows;
  for (const Json& row : report["ops"]) {
    const std::string op = row["op"];
    rows[op] = row;
    EXPECT_EQ(row["result"], op.starts_with("matmul") ? "pass" : "fallback") << op;
  }
  for (const std::string& op : StandardOps().Names()) EXPECT_TRUE(rows.contains(op)) << op;
  EXPECT_GT(rows["matmul"]["largest_error"], 0);
  EXPECT_EQ(rows["matmul"]["note"], "not int64: the chip only has float32");
  EXPECT_EQ(rows["exp gradient"]["note"], "the chip only multiplies matrices");
  EXPECT_EQ(rows["gelu"]["note"], "the chip only multiplies matrices");
  EXPECT_THAT(rows["conv"]["note"].get<std::string>(), HasSubstr("only matmul ran on the chip"));
}

TEST(ConformTest, ACallDeclinedWithNoReasonIsStillAFallback) {
  const Outcome outcome = ScullWith("CHIP_FAULT=reason", {"conform", kFaulty, "--ops=attention"});
  EXPECT_THAT(outcome.out, ContainsRegex("attention +fallback"));
  EXPECT_THAT(ScullWith("CHIP_FAULT=reason", {"conform", kFaulty, "--ops=exp"}).out,
              HasSubstr("the chip gives no reason"));
}

TEST(ConformTest, AFaultBeyondATileIsShownOnTheSmallestCase) {
  const Outcome outcome = ScullWith("CHIP_FAULT=tile", {"conform", kFaulty, "--ops=mat*"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, ContainsRegex("matmul +fail"));
  EXPECT_THAT(outcome.out, HasSubstr("float32[1, 33], float32[33, 1]\n"));
  EXPECT_THAT(outcome.out,
              ContainsRegex("y0\\[0, 0\\]\non_cpu +-?[0-9.]+\non_device +-?[0-9.]+\n"));
  EXPECT_THAT(outcome.out, ContainsRegex("kernels +matmul\n"));
  EXPECT_THAT(outcome.out, HasSubstr(" --ops=matmul --types=float32\n"));
}

TEST(ConformTest, CatchesAFaultOnlyForATransposedOperand) {
  EXPECT_THAT(MatmulFailure("transposed").dump(),
              testing::AllOf(HasSubstr("float32[2, 2], float32[2, 1]"),
                             ContainsRegex("transpose_a=1|axes in reverse order")));
}

TEST(ConformTest, CatchesLostPrecision) {
  const Json failure = MatmulFailure("half");
  const double ratio = std::stod(failure["on_device"].get<std::string>()) /
                       std::stod(failure["on_cpu"].get<std::string>());
  EXPECT_NEAR(ratio, 1, 0x1p-11);
}

TEST(ConformTest, CatchesAChipThatWritesNothingOrOnlyOnce) {
  EXPECT_EQ(MatmulFailure("silent")["operands"], "float32[1, 1], float32[1, 1]");
  EXPECT_EQ(MatmulFailure("once")["launch"], "a later one; the first was right");
}

TEST(ConformTest, ADeviceErrorFailsItsRowAndTheRunGoesOn) {
  const Json failure = MatmulFailure("compile");
  EXPECT_EQ(failure["operands"], "float32[1, 1], float32[1, 33]");
  EXPECT_THAT(failure.dump(), HasSubstr("failed to compile matmul: the tile does not fit"));
  EXPECT_THAT(MatmulFailure("launch").dump(), HasSubstr("the chip has overheated"));
}

TEST(ConformTest, OpenClPassesASampleOfOps) {
  if (!SCULL_HAS_OPENCL) GTEST_SKIP() << "Scull was built without its OpenCL plug-in";
  UseTestOpenCl();
  const Json report = ScullJson({"conform", "--device=opencl", "--types=float32",
                                 "--ops=assign_rows,fused_update,hash_to_uniform,max_pool_grad"});
  EXPECT_EQ(report["pass"], 4) << report;
  EXPECT_EQ(report["fallback"], 0);
}

// Only the products of `wide` and `head` add more terms than a tile holds.
class ConformModelTest : public testing::Test {
 protected:
  ConformModelTest() {
    EXPECT_OK(WriteNpy(dir_.Path("x.npy"), RandomTensor({4, 6}, 1)));
    EXPECT_OK(WriteNpy(dir_.Path("y.npy"), *Tensor::FromValues({4}, Ints{0, 1, 2, 1})));
  }

  TempDir dir_;
  std::string config_ = dir_.Write("mlp.yaml", R"(
model:
  layers:
    - {type: linear, name: narrow, units: 40}
    - batch_norm
    - relu
    - {type: linear, name: wide, units: 50}
    - relu
    - {type: linear, name: head, units: 3}
data: {train: {x: x.npy, label: y.npy}, batch_size: 4}
optimizer: adam
run: {model_dir: out, max_steps: 1}
)");
};

TEST_F(ConformModelTest, NamesTheFirstWrongOpOfAStepOrAModel) {
  ScullJson({"train", config_});
  const Words model = {dir_.Path("out/export/final"), "--inputs=" + dir_.Path("x.npy")};
  for (Words words : {Words{config_, "run.seed=2"}, model}) {
    const Json failure = Failures("tile", words).at(0);
    EXPECT_EQ(failure["scope"], "wide");
    EXPECT_EQ(failure["op"], "matmul");
    EXPECT_THAT(failure["operands"].get<std::string>(), HasSubstr("float32[4, 40]"));
    EXPECT_NE(failure["on_cpu"], failure["on_device"]);
    EXPECT_EQ(Failures("once", words).at(0)["scope"], "narrow");

    words.insert(words.begin(), {"conform", kToy});
    const Json report = ScullJson(words);
    EXPECT_EQ(report["result"], "pass");
    EXPECT_EQ(report["ops_on_chip"], words[2] == config_ ? 8 : 3);
  }
}

TEST_F(ConformModelTest, RefusesBadUsage) {
  const std::pair<Words, const char*> rows[] = {
      {{}, "with --device"},
      {{config_}, "with --device"},
      {{"--device=no_such_chip"}, "unknown device"},
      {{kToy, "--ops=matmul,tanhh"}, "did you mean 'tanh'"},
      {{kToy, "--types=float"}, "--types"},
      {{kToy, "--ops=exp", "--types=bool"}, "none of these ops takes bool"},
      {{kToy, "--inputs=x.npy"}, "need a MODEL"},
      {{kToy, config_, "--ops=matmul"}, "not for a model"},
      {{kToy, config_, "run.sede=1"}, "seed"}};
  for (auto [words, message] : rows) {
    words.insert(words.begin(), "conform");
    const Outcome outcome = Scull(words);
    EXPECT_EQ(outcome.status, 2) << message;
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(outcome.out, "");
  }
}

}  // namespace
}  // namespace scull
