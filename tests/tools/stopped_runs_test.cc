// Model directories that the first release left in mid-run. stored/README.md says how.
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {
namespace {

using testing::HasSubstr;

struct StoppedRun {
  std::string folder;
  std::string input;
  int steps_left = 0;
  bool is_supported = true;
};

void PrintTo(const StoppedRun& run, std::ostream* out) { *out << run.folder; }

class StoppedRunTest : public testing::TestWithParam<StoppedRun> {
 protected:
  void SetUp() override {
    if (!GetParam().is_supported) GTEST_SKIP() << "this build cannot read the job's files";
    std::filesystem::copy(SCULL_SOURCE_DIR "/tests/tools/stored/stopped_" + GetParam().folder,
                          dir_.path(), std::filesystem::copy_options::recursive);
  }

  // The first column names the row, and is not compared.
  void ExpectStoredPredictions(const std::string& model) const {
    const Outcome outcome = Scull(
        {"predict", dir_.Path("out/export/" + model), "--input=" + dir_.Path(GetParam().input)});
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    const Words lines = absl::StrSplit(outcome.out, '\n');
    const Words stored = absl::StrSplit(FileContents(dir_.Path(model + ".csv")), '\n');
    ASSERT_EQ(lines.size(), stored.size());
    for (size_t row = 0; row < lines.size(); ++row) {
      const Words cells = absl::StrSplit(lines[row], ','),
                  wanted = absl::StrSplit(stored[row], ',');
      ASSERT_EQ(cells.size(), wanted.size());
      for (size_t i = 1; i < cells.size(); ++i) {
        if (double number = 0; absl::SimpleAtod(wanted[i], &number)) {
          ASSERT_NEAR(std::stod(cells[i]), number, 1e-4) << model << ", line " << row;
        } else {
          ASSERT_EQ(cells[i], wanted[i]) << model << ", line " << row;
        }
      }
    }
  }

  TempDir dir_;
  const std::string config_ = dir_.Path("job.yaml");
};

TEST_P(StoppedRunTest, ResumesFromItsShortConfigToTheModelOfItsRelease) {
  EXPECT_EQ(ScullJson({"train", config_})["steps_run"], GetParam().steps_left);
  ExpectStoredPredictions("final");
  if (std::filesystem::exists(dir_.Path("best.csv"))) ExpectStoredPredictions("best");
  // The checkpoints now hold a record, which both configs match.
  EXPECT_EQ(ScullJson({"train", config_})["steps_run"], 0);
  EXPECT_EQ(ScullJson({"train", dir_.Path("out/config.yaml")})["steps_run"], 0);
}

TEST_P(StoppedRunTest, RefusesAnEditedConfig) {
  const std::string before = FileContents(dir_.Path("out/config.yaml"));
  const Outcome outcome = Scull({"train", config_, "optimizer.learning_rate=0.5"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("optimizer.learning_rate"));
  EXPECT_EQ(FileContents(dir_.Path("out/config.yaml")), before);
}

TEST_P(StoppedRunTest, StillResumesAfterARunThatDidNotSave) {
  ASSERT_EQ(ScullJson({"train", config_, "run.max_steps=1"})["steps_run"], 0);
  EXPECT_EQ(ScullJson({"train", config_})["steps_run"], GetParam().steps_left);
}

TEST(StoppedLayersRun, RefusesAConfigThatHasLostASetting) {
  const TempDir dir;
  std::filesystem::copy(SCULL_SOURCE_DIR "/tests/tools/stored/stopped_layers", dir.path(),
                        std::filesystem::copy_options::recursive);
  const Outcome outcome = Scull({"train", dir.Path("job.yaml"), "model.layers.3.rate="});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("model.layers.3.rate: 0.2, now not set"));
}

INSTANTIATE_TEST_SUITE_P(
    Each, StoppedRunTest,
    testing::Values(StoppedRun{"table", "rows.csv", 60}, StoppedRun{"layers", "x.npy", 40},
                    StoppedRun{"table_import", "rows.csv", 20, SCULL_WITH_IMPORTERS != 0},
                    StoppedRun{"backbone", "images", 15,
                               SCULL_WITH_IMPORTERS != 0 && SCULL_WITH_IMAGE_CODECS != 0}),
    [](const auto& row) { return row.param.folder; });

}  // namespace
}  // namespace scull
