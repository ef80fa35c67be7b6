// How the columns and classes of a table meet an imported model's inputs and outputs.
#include "scull/io/formats/onnx_export.h"
#include "scull/io/safetensors.h"
#include "scull/tests/io/formats/import/import_job.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

// y = 3 * first - second
OnnxFile Linear() {
  return OnnxFile()
      .Input("x", {"n", 2})
      .Weight("w", Matrix({2, 1}, {3, -1}))
      .Node("y = MatMul x w");
}

// Of its four classes, it chooses number 3 for a positive input and number 1 for a negative one.
OnnxFile FourClasses() {
  return OnnxFile()
      .Input("x", {"n", 1})
      .Weight("w", Matrix({1, 4}, {0, -9, 0, 9}))
      .Node("y = MatMul x w");
}

class ImportTablesTest : public ImportJobTest {
 protected:
  ImportTablesTest() {
    dir_.Write("rows.csv", "width,height,y\n10,2,28\n20,5,55\n30,,85\n41,8,115.5\n");
  }

  double Predicted(const std::string& keys, const RawRow& row) {
    const Predictor predictor =
        PredictorOf(JobFor(Linear(), "train: rows.csv, label: y, " + keys)).value();
    return predictor.PredictRows({row}).value().at("prediction").At(0);
  }

  // The table has the class `negative` where x is -1, and `positive` where it is 1.
  absl::StatusOr<Job> ClassJob(const OnnxFile& file, const std::string& negative,
                               const std::string& positive, const std::string& keys = "",
                               const std::string& model = "") {
    dir_.Write("classes.csv", Text("x,label\n-1,", negative, "\n1,", positive, "\n"));
    return JobFor(file, "train: classes.csv, eval: classes.csv, " + keys, model);
  }

  static double AccuracyOf(const absl::StatusOr<Job>& job) {
    const InferenceModel model = ExportOf(job.value()).value();
    return Estimator(job->model, job->run)
        .Evaluate(*job->eval, model)
        .value()
        .metrics.at("accuracy");
  }
};

TEST_F(ImportTablesTest, ColumnsGoInTheFilesOrderAndTheModelsUnits) {
  const RawRow row = {{"width", "7"}, {"height", "1"}};
  EXPECT_EQ(Predicted("", row), 20);
  EXPECT_EQ(Predicted("columns: {height: number}", row), 20);
  EXPECT_EQ(Predicted("columns: {height: number, width: number}", row), -4);
  // An empty cell is the column's mean, 5.
  EXPECT_EQ(Predicted("", {{"width", "7"}, {"height", ""}}), 16);
}

TEST_F(ImportTablesTest, AnOrderOtherThanTheFilesIsReported) {
  const auto notes_with = [&](const std::string& keys) {
    return JobFor(Linear(), "train: rows.csv, label: y, " + keys).value().notes;
  };
  const auto reports =
      Contains(HasSubstr("(height, width), which is not that of the file (width, height)"));
  EXPECT_THAT(notes_with("columns: {height: number, width: number}"), reports);
  EXPECT_THAT(notes_with("column_order: name"), reports);
  EXPECT_THAT(notes_with("columns: {width: number, height: number}"),
              testing::Not(Contains(HasSubstr("not that of the file"))));
}

TEST_F(ImportTablesTest, AModelsOwnImputerGetsTheEmptyCellsOfItsColumns) {
  // As Linear(), but an empty second column is -1.
  const OnnxFile file =
      OnnxFile()
          .Input("x", {"n", 2})
          .Weight("w", Matrix({2, 1}, {3, -1}))
          .Node("first second = Split x", "attribute {name: 'axis' i: 1}")
          .Node("filled = Imputer second",
                "domain: 'ai.onnx.ml' attribute {name: 'imputed_value_floats' floats: -1} "
                "attribute {name: 'replaced_value_float' f: nan}")
          .Node("both = Concat first filled", "attribute {name: 'axis' i: 1}")
          .Node("y = MatMul both w");
  ASSERT_OK_AND_ASSIGN(const Predictor predictor,
                       PredictorOf(JobFor(file, "train: rows.csv, label: y")));
  const std::vector<RawRow> rows = {{{"width", "7"}, {"height", ""}},
                                    {{"width", ""}, {"height", "2"}}};
  // No imputer reads the width, so its mean of 25.25 stands in.
  EXPECT_THAT(ValuesOf(predictor.PredictRows(rows).value().at("prediction")),
              ElementsAre(22, 73.75));
}

// The log prints each note after the word "using".
TEST_F(ImportTablesTest, NotesOnTheDataSayWhatIsUsed) {
  const std::string path = dir_.Write("rows.csv", "a,b,y\n1,2,0.5\n3,4,\n5,6,1.5\n");
  ASSERT_OK_AND_ASSIGN(const Job job, JobFor(Linear(), "train: rows.csv, label: y"));
  EXPECT_THAT(job.notes, Contains(testing::StartsWith("only the rows that have a label")));
  EXPECT_THAT(job.notes, Contains("the field 'features' for the input 'x'"));
  EXPECT_THAT(job.notes, testing::Not(Contains(testing::StartsWith(path + ":"))));
}

TEST_F(ImportTablesTest, TheResolvedConfigMeansTheSame) {
  for (const std::string keys : {"", "columns: {height: number}"}) {
    ASSERT_OK_AND_ASSIGN(const Job job, JobFor(Linear(), "train: rows.csv, label: y, " + keys));
    ASSERT_OK_AND_ASSIGN(const Job again, LoadJob(dir_.Write("resolved.yaml", job.resolved)));
    EXPECT_EQ(ToJson(PreprocessingOf(again)), ToJson(PreprocessingOf(job)));
  }
}

TEST_F(ImportTablesTest, NewLayersGetStandardisedValues) {
  const std::string data = "train: rows.csv, label: y";
  ASSERT_OK_AND_ASSIGN(const Job headed, JobFor(Linear(), data, "head: {from: y, classes: 1}"));
  EXPECT_FALSE(PreprocessingOf(headed).features[0].standardised);
  EXPECT_EQ(PreprocessingOf(headed).labels[0].mean, 70.875);
  ASSERT_OK_AND_ASSIGN(const Job stemmed,
                       JobFor(Linear(), data, "stem: [{type: linear, units: 2}]"));
  EXPECT_TRUE(PreprocessingOf(stemmed).features[0].standardised);
  EXPECT_EQ(PreprocessingOf(stemmed).labels[0].mean, 0);
}

TEST_F(ImportTablesTest, PlainPreprocessingIsStoredAsVersionOne) {
  dir_.Write("rows.csv", "b,a,y\n1,10,0.5\n3,30,1.5\n");
  ASSERT_OK_AND_ASSIGN(
      const Job job,
      JobFor(
          Linear(),
          "train: rows.csv, label: y, column_order: name, standardize: all, preprocessing: plain"));
  EXPECT_EQ(job.run.model_info.metadata.at(kPreprocessingKey),
            R"({"features":[{"deviation":10.0,"field":"numbers","mean":20.0,"name":"a",)"
            R"("type":"number","was_missing":false},{"deviation":1.0,"field":"numbers",)"
            R"("mean":2.0,"name":"b","type":"number","was_missing":false}],"kept":[],)"
            R"("labels":[{"deviation":0.5,"field":"y","mean":1.0,"name":"y","type":"number",)"
            R"("was_missing":false}],"version":1})");
}

TEST_F(ImportTablesTest, ColumnsThatTheModelCannotTakeAreNamed) {
  dir_.Write("rows.csv", "width,height,plan,y\n1,2,gold,0.5\n3,4,basic,1.5\n");
  EXPECT_ERROR(JobFor(Linear(), "train: rows.csv, label: y, ignore: height"), "'plan'",
               "model.stem");
  dir_.Write("rows.csv", "depth,width,height,y\n1,1,2,0.5\n2,3,4,1.5\n");
  EXPECT_ERROR(JobFor(Linear(), "train: rows.csv, label: y"), "takes 2 numbers",
               "depth, width, height", "data.ignore");
}

TEST_F(ImportTablesTest, ScullsOwnExportKeepsItsEncodingAndItsClasses) {
  dir_.Write("first.csv", "size,plan,label\n100,basic,ant\n,gold,bee\n300,trial,cat\n");
  ASSERT_OK_AND_ASSIGN(const Job first, LoadJob(dir_.Write("first.yaml",
                                                           "data: {train: first.csv}\n"
                                                           "run: {max_steps: 2, threads: 1}")));
  ASSERT_OK_AND_ASSIGN(const InferenceModel exported, ExportOf(first));
  ASSERT_OK(ExportOnnx(dir_.Path("first.onnx"), exported));
  OnnxFile file;
  ASSERT_TRUE(file.model.ParseFromString(FileContents(dir_.Path("first.onnx"))));

  dir_.Write("later.csv", "plan,size,label\ntrial,5,cat\ngold,7,bee\n");
  ASSERT_OK_AND_ASSIGN(const Predictor tuned, PredictorOf(JobFor(file, "train: later.csv")));
  EXPECT_THAT(tuned.model().info.class_names, ElementsAre("ant", "bee", "cat"));
  const std::vector<RawRow> rows = {{{"size", "250"}, {"plan", "basic"}}, {{"plan", "trial"}}};
  EXPECT_THAT(ValuesOf(tuned.PredictRows(rows).value().at("probabilities")),
              testing::Pointwise(
                  testing::DoubleNear(1e-5),
                  ValuesOf(Predictor::Create(exported)->PredictRows(rows)->at("probabilities"))));
}

TEST_F(ImportTablesTest, NumberedClassesAreTheOutputsOfThoseNumbers) {
  const absl::StatusOr<Job> job = ClassJob(FourClasses(), "1", "03");
  ASSERT_OK(job.status());
  EXPECT_THAT(job->run.model_info.class_names, ElementsAre("0", "1", "2", "03"));
  EXPECT_EQ(AccuracyOf(job), 1);
  EXPECT_THAT(job->resolved, HasSubstr("classes: [0, 1, 2, 03]"));
}

TEST_F(ImportTablesTest, NamedClassesComeFromTheFileOrTheJobOrAreAskedFor) {
  const OnnxFile named = WithMetadata(FourClasses(), kOnnxClassNamesKey, R"(["d", "c", "b", "a"])");
  EXPECT_EQ(AccuracyOf(ClassJob(named, "c", "a")), 1);
  EXPECT_EQ(AccuracyOf(ClassJob(FourClasses(), "c", "a", "classes: [d, c, b, a]")), 1);
  EXPECT_ERROR(ClassJob(named, "c", "z"), "d, c, b, a", "model.head.classes");
  EXPECT_ERROR(ClassJob(FourClasses(), "c", "a"), "model.head.classes", "data.classes");
  EXPECT_ERROR(ClassJob(FourClasses(), "1", "4"), "model.head.classes", "data.classes");
  EXPECT_ERROR(ClassJob(FourClasses(), "c", "a", "classes: [d, c, b, e]"), "lacks the class 'a'");
  EXPECT_ERROR(ClassJob(FourClasses(), "c", "a", "classes: [a, c, a, e]"), "listed twice");
  EXPECT_ERROR(ClassJob(FourClasses(), "c", "a", "classes: sorted"), "scores 4 classes");
  EXPECT_OK(ClassJob(FourClasses(), "c", "a", "", "head: {classes: auto}"));
}

TEST_F(ImportTablesTest, TensorLabelsAreAskedAboutIfTheFileNumbersItsClassesOtherwise) {
  ASSERT_OK(WriteSafetensors(dir_.Path("rows.safetensors"),
                             {{"x", Matrix({2, 1}, {-1, 1})}, {"label", List({1, 3})}}));
  const std::string data = "train: rows.safetensors, eval: rows.safetensors";
  const auto with_classes = [](const std::string& list) {
    return WithMetadata(FourClasses(), kOnnxClassNamesKey, list);
  };
  const OnnxFile from_one = with_classes(R"(["1", "2", "3", "4"])");
  EXPECT_ERROR(JobFor(from_one, data), "1, 2, 3, 4", "data.classes: positions");
  EXPECT_ERROR(JobFor(from_one, data + ", classes: [1, 2, 3, 4]"), "data.classes", "'positions'");
  EXPECT_OK(JobFor(from_one, data, "head: {classes: auto}"));
  EXPECT_OK(JobFor(with_classes(R"(["0", "1", "2", "3"])"), data));
  EXPECT_OK(JobFor(with_classes(R"(["d", "c", "b", "a"])"), data));
  EXPECT_EQ(AccuracyOf(JobFor(from_one, data + ", classes: positions")), 1);
}

TEST_F(ImportTablesTest, OneScoreIsForThePositiveClass) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {"n", 1})
                            .Weight("w", Matrix({1, 1}, {9}))
                            .Node("z = MatMul x w")
                            .Node("y = Sigmoid z");
  EXPECT_EQ(AccuracyOf(ClassJob(file, "0", "1")), 1);
  EXPECT_EQ(AccuracyOf(ClassJob(file, "false", "true")), 1);
  EXPECT_EQ(AccuracyOf(ClassJob(file, "no", "YES")), 1);
  EXPECT_EQ(AccuracyOf(ClassJob(file, "yes", "no", "positive: 'no'")), 1);
  EXPECT_ERROR(ClassJob(file, "stay", "leave"), "one score", "data.positive", "data.classes");
  EXPECT_EQ(AccuracyOf(ClassJob(file, "stay", "leave", "positive: leave")), 1);
  EXPECT_ERROR(ClassJob(file, "0", "1", "positive: 0"), "data.positive", "second of two");
}

TEST_F(ImportTablesTest, OneScoreForSeveralWholeNumbersPointsToRegression) {
  dir_.Write("rows.csv", "a,b,y\n1,2,1\n1,1,2\n2,3,3\n1,2,1\n1,1,2\n2,3,3\n");
  EXPECT_ERROR(JobFor(Linear(), "train: rows.csv, label: y"), "gives one value", "loss: mse");
}

TEST_F(ImportTablesTest, StoredPreprocessingIsUsedAsItStandsOnTheSameSplit) {
  std::string rows = "x,label\n";
  for (int i = 0; i < 40; ++i) rows += Text(i, ",", i % 4 == 0 ? "a" : "c", "\n");
  dir_.Write("rows.csv", rows);
  const std::string data = "train: rows.csv, validation: 0.25";
  ASSERT_OK_AND_ASSIGN(const Job fitted, JobFor(FourClasses(), data, "head: {classes: auto}"));
  // A new job with no head would be refused: it has four outputs, and two classes with names.
  ASSERT_OK_AND_ASSIGN(const Job stored,
                       JobFor(FourClasses(), data, "", {.preprocessing = PreprocessingOf(fitted)}));
  EXPECT_EQ(ToJson(PreprocessingOf(stored)), ToJson(PreprocessingOf(fitted)));
  const auto held_out = [](const Job& job) {
    return job.validation->Open({}).value()->Next().value().value().source_rows;
  };
  EXPECT_EQ(held_out(stored), held_out(fitted));
}

TEST_F(ImportJobTest, WeightsInBFloat16ChooseThatPrecisionWhereItIsFaster) {
  dir_.Write("rows.csv", "a,b,y\n1,2,0.5\n3,5,1.5\n4,1,2.25\n");
  for (const int type : {10, 16}) {  // ONNX's float16 and bfloat16.
    OnnxFile file = OnnxFile()
                        .Input("x", {"n", 2})
                        .Node("wide = Cast w", "attribute {name: 'to' i: 1}")
                        .Node("y = MatMul x wide");
    ASSERT_TRUE(google::protobuf::TextFormat::MergeFromString(
        Text("name: 'w' dims: [2, 1] data_type: ", type, " int32_data: [16384, 49152]"),
        file.graph().add_initializer()));
    const std::string data = "train: rows.csv, label: y";
    ASSERT_OK_AND_ASSIGN(const Job job, JobFor(file, data));
    EXPECT_EQ(job.run.precision == RunPrecision::kBFloat16, type == 16 && HasFastBFloat16());
    ASSERT_OK_AND_ASSIGN(const Job told,
                         JobFor(file, data, "", {.overrides = {"run.precision=float32"}}));
    EXPECT_EQ(told.run.precision, RunPrecision::kFloat32);
  }
}

}  // namespace
}  // namespace scull
