// How the outputs of an imported model come to stand for tags.
#include "scull/tests/io/formats/import/import_job.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Its outputs are a probability for whether each of its two inputs is positive.
OnnxFile SignsOfInputs() {
  return OnnxFile()
      .Input("x", {"n", 2})
      .Weight("w1", Matrix({2, 2}, {1, 0, 0, 1}))
      .Weight("w2", Matrix({2, 2}, {5, 0, 0, 5}))
      .Node("a = MatMul x w1")
      .Node("inner = Tanh a")
      .Node("scores = MatMul inner w2")
      .Node("y = Sigmoid scores");
}

class ImportTagsTest : public ImportJobTest {
 protected:
  ImportTagsTest() {
    dir_.Write("tags.csv", "u,v,t\n1,-1,wet\n-1,1,cold\n1,1,wet;cold\n-1,-1,\n");
    dir_.Write("marks.csv", "u,v,p,q,r\n1,-1,1,0,0\n-1,1,0,1,0\n1,1,1,1,1\n");
  }

  static TensorMap OutputsOf(const absl::StatusOr<Job>& job) {
    const absl::StatusOr<Predictor> predictor = PredictorOf(job);
    EXPECT_OK(predictor.status());
    return predictor.value().PredictRows({{{"u", "1"}, {"v", "-1"}}}).value();
  }
};

TEST_F(ImportTagsTest, ANewHeadHasAnOutputForEachTag) {
  constexpr char kHead[] = "head: {from: inner, classes: auto}";
  const absl::StatusOr<Job> job = JobFor(SignsOfInputs(), "train: tags.csv, label: t", kHead);
  EXPECT_THAT(OutputsOf(job).at("probability").dims(), ElementsAre(1, 2));
  EXPECT_THAT(job->resolved, HasSubstr("sigmoid_cross_entropy"));
}

TEST_F(ImportTagsTest, ANewHeadHasAnOutputForEachYesOrNoLabel) {
  const absl::StatusOr<Job> job = JobFor(SignsOfInputs(), "train: marks.csv, label: [p, q, r]",
                                         "head: {from: inner, classes: auto}");
  EXPECT_THAT(OutputsOf(job).at("probability").dims(), ElementsAre(1, 3));
  EXPECT_THAT(job->run.model_info.class_names, ElementsAre("p", "q", "r"));
}

TEST_F(ImportTagsTest, TheModelsOwnOutputsNeedTheOrderOfTheTags) {
  EXPECT_ERROR(JobFor(SignsOfInputs(), "train: tags.csv, label: t"), "data.classes");
  const absl::StatusOr<Job> job =
      JobFor(SignsOfInputs(), "train: tags.csv, label: t, classes: [wet, cold]");
  EXPECT_THAT(ValuesOf(OutputsOf(job).at("tags")), ElementsAre(1, 0));
  EXPECT_THAT(job->run.model_info.class_names, ElementsAre("wet", "cold"));
  const auto rows = job->train->Open({.batch_size = 1, .shuffle = false}).value();
  EXPECT_THAT(ValuesOf(rows->Next().value()->tensors.at("t")), ElementsAre(1, 0));
}

}  // namespace
}  // namespace scull
