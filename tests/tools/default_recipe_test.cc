// Jobs that name only a table and its label, from training to each kind of export.
#include <cmath>
#include <cstring>
#include <filesystem>
#include <random>

#include "absl/strings/str_split.h"
#include "scull/tests/io/data/table_text.h"
#include "scull/tests/tools/bundles.h"

namespace scull {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

// The true probability of "yes".
double ChanceOfYes(double x) { return 1 / (1 + std::exp(-1.5 * x)); }

class DefaultRecipeTest : public testing::Test {
 protected:
  // The label depends on x, by chance. The other columns only invite a network to overfit.
  static std::string NoisyTable(int rows, unsigned seed) {
    std::mt19937 random(seed);
    std::normal_distribution<double> normal;
    std::string text = "x,a,b,c,d,kind,y\n";
    for (int row = 0; row < rows; ++row) {
      const double x = normal(random);
      text += Text(x);
      for (int column = 0; column < 4; ++column) text += Text(",", normal(random));
      text += Text(",k", random() % 8);
      text += std::bernoulli_distribution(ChanceOfYes(x))(random) ? ",yes\n" : ",no\n";
    }
    return text;
  }

  std::string Job(const std::string& table) const {
    dir_.Write("rows.csv", table);
    return dir_.Write("job.yaml", "data: {train: rows.csv, label: y}\nrun: {threads: 1}");
  }

  // One cell of each line below the header; a negative place counts from the end.
  static std::vector<double> ColumnOf(const std::string& csv, int place) {
    const Words lines = absl::StrSplit(csv, '\n', absl::SkipEmpty());
    std::vector<double> values;
    for (size_t i = 1; i < lines.size(); ++i) {
      const Words cells = absl::StrSplit(lines[i], ',');
      values.push_back(std::stod(cells[place < 0 ? cells.size() + place : place]));
    }
    return values;
  }

  std::vector<double> Predicted(const std::string& model, const std::string& table) const {
    const Outcome outcome = Scull({"predict", model, "--input=" + dir_.Write("new.csv", table)});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return ColumnOf(outcome.out, -1);
  }

  std::string FinalWeights() const { return FileContents(final_ + "/weights.safetensors"); }

  TempDir dir_;
  const std::string final_ = dir_.Path("out/export/final");
};

TEST_F(DefaultRecipeTest, ASmallNoisyTableGivesProbabilitiesNearTheTrueOnes) {
  const Json result = ScullJson({"train", Job(NoisyTable(600, 1))});
  EXPECT_LT(result["best_step"], result["step"]);
  const std::string unseen = NoisyTable(2000, 2);
  const std::vector<double> x = ColumnOf(unseen, 0), yes = Predicted(final_, unseen);
  ASSERT_EQ(yes.size(), x.size());
  // Always saying one half is off by 0.24 on average.
  double distance = 0, claimed_right = 0, truly_right = 0;
  for (size_t row = 0; row < x.size(); ++row) {
    const double chance = ChanceOfYes(x[row]);
    distance += std::abs(yes[row] - chance) / 2000;
    claimed_right += std::max(yes[row], 1 - yes[row]) / 2000;
    truly_right += (yes[row] > 0.5 ? chance : 1 - chance) / 2000;
  }
  EXPECT_LT(distance, 0.1);
  EXPECT_NEAR(claimed_right, truly_right, 0.05);
}

TEST_F(DefaultRecipeTest, ALossThatReadsProbabilitiesTrainsAsOneThatReadsLogits) {
  const std::string job = Job(NoisyTable(100, 1));
  const auto loss_with = [&](const std::string& type) -> double {
    std::filesystem::remove_all(dir_.Path("out"));
    return ScullJson({"train", job, "loss=" + type, "run.max_steps=10"})["loss"];
  };
  const double of_logits = loss_with("softmax_cross_entropy");
  EXPECT_NEAR(loss_with("nll"), of_logits, 1e-3);
  EXPECT_NEAR(loss_with("cross_entropy"), of_logits, 1e-3);
  EXPECT_NEAR(loss_with("binary_cross_entropy"), loss_with("sigmoid_cross_entropy"), 1e-3);
}

TEST_F(DefaultRecipeTest, TheDefaultNetworkNeedsItsMembersAveraged) {
  EXPECT_THAT(Scull({"train", Job(NoisyTable(60, 1)), "model.average_members=false"}).err,
              HasSubstr("cannot be false for the default network"));
}

TEST_F(DefaultRecipeTest, ClassesOfOneRowEachTrainOnlyWithNothingHeldOut) {
  const std::string job =
      Job(TableText("x,y", 60, [](int i, double x) { return Text(x, ",kind", i); }));
  EXPECT_THAT(Scull({"train", job}).err, HasSubstr("set data.validation to 0"));
  EXPECT_EQ(ScullJson({"train", job, "data.validation=0", "run.max_steps=2"})["step"], 2);
}

TEST_F(DefaultRecipeTest, TrainAndEvalBothReportTheFinalExport) {
  const std::string job = Job(NoisyTable(300, 1));
  const Json trained = ScullJson({"train", job, "export.best.metric=roc_auc"});
  ASSERT_LT(trained["best_step"], trained["step"]);
  EXPECT_EQ(trained["roc_auc"], trained["best_roc_auc"]);
  for (const Json& evaluated : {ScullJson({"eval", job, "export.best.metric=roc_auc"}),
                                ScullJson({"eval", job, "--model=" + final_})}) {
    EXPECT_EQ(evaluated["step"], trained["best_step"]);
    EXPECT_EQ(evaluated["loss"], trained["loss"]);
  }
}

TEST_F(DefaultRecipeTest, AResumedRunStopsWhereAnUnbrokenOneDoes) {
  const std::string job = Job(NoisyTable(300, 1));
  const Words train = {"train", job, "run.keep_checkpoints=0", "run.save_steps=10",
                       "export.best.min_delta=0.001"};
  const Json whole = ScullJson(train);
  const std::string weights = FinalWeights();
  EXPECT_EQ(ScullJson(train)["steps_run"], 0);
  EXPECT_EQ(FinalWeights(), weights);

  std::filesystem::remove_all(dir_.Path("out/export"));
  const std::filesystem::path first = dir_.Path("out/checkpoints/step-00000010.safetensors");
  for (const auto& entry : std::filesystem::directory_iterator(first.parent_path())) {
    if (entry.path() != first) std::filesystem::remove(entry.path());
  }
  const Json resumed = ScullJson(train);
  EXPECT_EQ(resumed["step"], whole["step"]);
  EXPECT_EQ(resumed["steps_run"], whole["step"].get<int>() - 10);
  EXPECT_EQ(FinalWeights(), weights);
}

TEST_F(DefaultRecipeTest, AJobCanOptOutOfHoldingRowsOut) {
  const std::string job = Job(NoisyTable(100, 1));
  int runs = 0;
  const auto log_of = [&](const std::string& key) {
    const std::string model_dir = Text("run.model_dir=", dir_.Path(Text("run", ++runs)));
    const Outcome outcome = Scull({"train", job, key, model_dir, "run.max_steps=2"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.err;
  };
  EXPECT_THAT(log_of("run.seed=1"), HasSubstr("80 rows for training and 20 for validation"));
  EXPECT_THAT(log_of("optimizer.learning_rate=0.003"), HasSubstr("and 20 for validation"));
  EXPECT_THAT(FileContents(dir_.Path("run2/config.yaml")),
              testing::AllOf(HasSubstr("learning_rate: 0.003"), HasSubstr("type: adamw")));
  EXPECT_THAT(log_of("optimizer=sgd"), HasSubstr("100 rows for training\n"));
  EXPECT_THAT(log_of("data.validation=0"), HasSubstr("100 rows for training\n"));
}

TEST_F(DefaultRecipeTest, AnExportOfAnEarlierDefaultNetworkIsEvaluatedAwayFromItsRun) {
  std::filesystem::copy(SCULL_SOURCE_DIR "/tests/tools/stored/stopped_table", dir_.Path(""),
                        std::filesystem::copy_options::recursive);
  const std::string job = dir_.Path("job.yaml");
  const Json trained = ScullJson({"train", job});
  Words eval = {"eval", job, "--model=" + final_, "run.model_dir=" + dir_.Path("elsewhere")};
  EXPECT_EQ(ScullJson(eval)["loss"], trained["loss"]);
  // No rows are taken for held out just because a new run would hold them out.
  eval.insert(eval.end(), {"data.validation=null", "export=null"});
  EXPECT_THAT(Scull(eval).err, HasSubstr("nothing to evaluate on"));
}

TEST_F(DefaultRecipeTest, AClassTooRareToBeHeldOutIsStillLearned) {
  const std::string table = TableText(
      "x,y", 100, [](int i, double a) { return i < 2 ? Text(5 + i, ",yes") : Text(a, ",no"); });
  EXPECT_FALSE(ScullJson({"train", Job(table)}).contains("best_step"));
  EXPECT_THAT(Predicted(final_, "x\n5\n6\n0\n"), Pointwise(DoubleNear(0.4), {1.0, 1.0, 0.0}));
}

TEST_F(DefaultRecipeTest, SingleValuesOfANumberCanMatter) {
  // Of sixty amounts, every third pays. No smooth curve fits that.
  const std::string table = TableText("amount,y", 1200, [](int i, double) {
    const int amount = i * 7 % 60;
    return Text(amount * amount, ",", amount % 3 == 0 ? "yes" : "no");
  });
  EXPECT_GT(ScullJson({"train", Job(table), "run.epochs=30"})["accuracy"], 0.95);
}

TEST_F(DefaultRecipeTest, TheNetworkShipsAsOnnxInt8AndABundle) {
  const std::string table = TableText("x,y", 400, [](int i, double) {
    const double x = i * 37 % 401 / 100.0 - 2;
    return Text(x, ",", x * x);
  });
  EXPECT_GT(ScullJson({"train", Job(table), "run.epochs=30"})["r2"], 0.98);
  const std::string unseen = "x\n-1.5\n-0.25\n0.5\n1\n";
  const std::vector<double> exact = Predicted(final_, unseen);
  EXPECT_THAT(exact, Pointwise(DoubleNear(0.1), {2.25, 0.0625, 0.25, 1.0}));

  const std::string int8 = dir_.Path("int8");
  ScullJson({"quantize", final_, int8, "--calibration=" + dir_.Path("rows.csv")});
  EXPECT_THAT(Predicted(int8, unseen), Pointwise(DoubleNear(0.1), exact));
  EXPECT_LT(std::filesystem::file_size(int8 + "/weights.safetensors"), FinalWeights().size() / 2);
  if (SCULL_WITH_IMPORTERS) {
    ASSERT_EQ(Scull({"convert", final_, dir_.Path("m.onnx")}).status, 0);
    EXPECT_THAT(Predicted(dir_.Path("m.onnx"), unseen), Pointwise(DoubleNear(1e-4), exact));
  }

  const Outcome bundled = ScullBundle({final_, dir_.Path("square")});
  ASSERT_EQ(bundled.status, 0) << bundled.err;
  const Tensor x = Tensor::FromValues({1, 1}, std::vector<float>{-1.5}).value();
  const std::string bytes = OutputOfBundle(dir_, "square", {x}, sizeof(float));
  ASSERT_EQ(bytes.size(), sizeof(float));
  float square = 0;
  std::memcpy(&square, bytes.data(), sizeof(square));
  EXPECT_NEAR(square, exact[0], 1e-5);
}

}  // namespace
}  // namespace scull
