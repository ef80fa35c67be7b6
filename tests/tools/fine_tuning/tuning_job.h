// Runs whole jobs on the tiny Hugging Face fixtures.
#pragma once

#include <gmock/gmock.h>

#include "absl/strings/str_split.h"
#include "scull/tests/io/formats/huggingface/fixtures.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {

// The fixtures' weights are random, so they need far larger steps than a pretrained model does.
inline constexpr char kLargeSteps[] = "optimizer: {type: adam, learning_rate: 0.01}\n";

class TuningJobTest : public testing::Test {
 protected:
  void SetUp() override {
    if (SCULL_WITH_IMPORTERS == 0) GTEST_SKIP() << "this build has no importers";
  }

  // `model_keys` and `sections` may be empty.
  std::string Job(const std::string& fixture, const std::string& model_keys,
                  const std::string& data_keys, const std::string& sections) const {
    return dir_.Write("job.yaml", Text("model: {import: ", FixtureFolder(fixture), ", ", model_keys,
                                       "}\n", "data: {", data_keys, "}\n", sections));
  }

  // The cells that `scull predict` writes, with the header first.
  static std::vector<Words> Predicted(const std::string& model, const std::string& input,
                                      Words more = {}) {
    more.insert(more.begin(), {"predict", model, "--input=" + input});
    const Outcome outcome = Scull(more);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    std::vector<Words> rows;
    for (const absl::string_view line : absl::StrSplit(outcome.out, '\n', absl::SkipEmpty()))
      rows.push_back(absl::StrSplit(line, ','));
    return rows;
  }

  // Converts the final model to a folder, and expects that to end each row with the same number.
  // Returns its config.json.
  Json ExpectFolderPredictsAlike(const std::string& input, const Words& more = {}) const {
    const Outcome outcome = Scull({"convert", final_, folder_, "--format=huggingface"});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    const std::vector<Words> ours = Predicted(final_, input, more),
                             theirs = Predicted(folder_, input, more);
    EXPECT_EQ(ours.size(), theirs.size());
    EXPECT_GT(ours.size(), 1);
    for (size_t row = 1; row < std::min(ours.size(), theirs.size()); ++row) {
      const double value = std::stod(ours[row].back());
      EXPECT_NEAR(std::stod(theirs[row].back()), value, 1e-5 * std::max(1.0, std::abs(value)));
    }
    return Json::parse(FileContents(folder_ + "/config.json"));
  }

  std::string Resolved() const { return FileContents(dir_.Path("out/config.yaml")); }

  static void ExpectRefused(const Words& words, const std::string& cause) {
    const Outcome outcome = Scull(words);
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, testing::HasSubstr(cause));
  }

  TempDir dir_;
  const std::string final_ = dir_.Path("out/export/final"), folder_ = dir_.Path("tuned");
};

}  // namespace scull
