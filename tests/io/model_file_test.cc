#include <atomic>
#include <limits>
#include <thread>

#include "scull/io/inference_model.h"
#include "scull/io/program_file.h"
#include "scull/operators/operators.h"
#include "scull/tests/support/faulty_file_system.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::Key;

// A training program for y = w * x, with `size` elements in w.
ProgramPair Scaling(int64_t size) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {"batch", size});
  const Var y =
      builder.Name("y", Dropout(x, 0.5) * builder.Parameter("w", {size}, ConstantInit(1)));
  Minimize(MeanSquaredError(y, builder.Input("target", DType::kFloat32, y.shape())), Adam());
  return *builder.Build();
}

InferenceModel ScalingModel(int64_t size, float weight = 1) {
  return {*WithSignatures(Scaling(size).main, {{kDefaultSignature, {{"out", "y"}}}}),
          {{"w", *Tensor::FromValues({size}, std::vector<float>(size, weight))},
           {"unused", Tensor::Scalar(1)}},
          {size, Score{"accuracy", 0.1}, {"a\n", "", "=1+1"}, {{"preprocessing", "{}"}}}};
}

TEST(ProgramFileTest, APairRoundTripsInEitherFormatWhichIsToldByContent) {
  const TempDir dir;
  const ProgramPair pair = Scaling(2);
  for (const ProgramFormat format : {ProgramFormat::kBinary, ProgramFormat::kText}) {
    ASSERT_OK(SaveProgramPair(dir.path(), pair, format));
    ASSERT_OK_AND_ASSIGN(const ProgramPair loaded, LoadProgramPair(dir.path()));
    EXPECT_EQ(loaded.startup.fingerprint(), pair.startup.fingerprint());
    EXPECT_EQ(loaded.main.fingerprint(), pair.main.fingerprint());
  }
  const std::string text = FileContents(dir.Path("main.pbtxt"));
  EXPECT_THAT(text, testing::StartsWith("version: 1"));
  EXPECT_OK(LoadProgram(dir.Write("main.pb", text)));
  EXPECT_ERROR(LoadProgramPair(dir.path()), "both", "main.pb");
  EXPECT_ERROR(LoadProgram(dir.Write("bad.pbtxt", "version: x")), "bad.pbtxt");
}

TEST(InferenceModelTest, KeepsItsInfoAndOnlyWhatTheOutputsNeed) {
  const TempDir dir;
  ASSERT_OK(SaveInferenceModel(dir.path(), ScalingModel(2)));
  ASSERT_OK_AND_ASSIGN(const InferenceModel model, LoadInferenceModel(dir.path()));
  EXPECT_EQ(model.info, ScalingModel(2).info);
  EXPECT_THAT(model.weights, ElementsAre(Key("w")));
  EXPECT_EQ(model.program.FindVar("target"), nullptr);
}

TEST(InferenceModelTest, RefusesBadWeightsAndAFolderThatIsNotAModel) {
  const TempDir dir;
  EXPECT_ERROR(
      SaveInferenceModel(dir.path(), ScalingModel(2, std::numeric_limits<float>::infinity())),
      "'w'", "inf");
  EXPECT_ERROR(SaveInferenceModel(dir.path(), {Scaling(2).main}), "no signature");
  const std::string theirs = dir.Write("weights.safetensors", "mine");
  EXPECT_ERROR(SaveInferenceModel(dir.path(), ScalingModel(2)), "will not replace");
  EXPECT_EQ(FileContents(theirs), "mine");
  EXPECT_TRUE(absl::IsNotFound(LoadInferenceModel(dir.Path("absent")).status()));
}

TEST(InferenceModelTest, CatchesDamageAndAMismatchedPair) {
  const TempDir dir;
  ASSERT_OK(SaveInferenceModel(dir.Path("a"), ScalingModel(2)));
  ASSERT_OK(SaveInferenceModel(dir.Path("b"), ScalingModel(3)));
  std::string flipped = FileContents(dir.Path("a/program.pb"));
  flipped.back() ^= 1;
  for (const std::string& program : {flipped, FileContents(dir.Path("b/program.pb"))}) {
    dir.Write("a/program.pb", program);
    const absl::Status status = LoadInferenceModel(dir.Path("a")).status();
    EXPECT_TRUE(absl::IsDataLoss(status));
    EXPECT_ERROR(status, "program.pb is damaged");
  }
}

TEST(InferenceModelTest, LoadsOneWholeModelWhileOthersAreSaved) {
  const InferenceModel models[] = {ScalingModel(2), ScalingModel(3)};
  for (const bool can_exchange : {true, false}) {
    const TempDir dir;
    FaultyFileSystem files;
    if (!can_exchange) files.DisableExchange();
    ASSERT_OK(SaveInferenceModel(dir.Path("model"), models[0], files));
    std::atomic<bool> done = false;
    const std::jthread writer([&] {
      for (int i = 0; i < 300; ++i) {
        EXPECT_OK(SaveInferenceModel(dir.Path("model"), models[i % 2], files));
      }
      done = true;
    });
    while (!done) {
      ASSERT_OK_AND_ASSIGN(const InferenceModel model, LoadInferenceModel(dir.Path("model")));
      ASSERT_EQ(model.info.step, model.program.FindVar("w")->type.shape[0].value());
    }
  }
}

}  // namespace
}  // namespace scull
