// Runs whole jobs on the tiny decoders.
#pragma once

#include "scull/io/checkpoint.h"
#include "scull/tests/io/formats/huggingface/decoders/decoder_fixtures.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/tools/fine_tuning/tuning_job.h"

namespace scull {

class LanguageJobTest : public TuningJobTest {
 protected:
  std::string Job(const std::string& model_keys, const std::string& data_keys,
                  const std::string& sections = "", const std::string& decoder = "llama") const {
    return dir_.Write("job.yaml", Text("model: {import: ", DecoderFolder(decoder), ", ", model_keys,
                                       "}\n", "data: {", data_keys, "}\n", sections));
  }

  // Writes chats.jsonl, whose answers differ in length.
  std::string WriteChats(int rows) const {
    constexpr const char* kPairs[][2] = {{"cat", "mew"}, {"dog", "<b>"}, {"cow", "mooooo"}};
    std::string text;
    for (int row = 0; row < rows; ++row) {
      const Json user = {{"role", "user"}, {"content", kPairs[row % 3][0]}},
                 assistant = {{"role", "assistant"}, {"content", kPairs[row % 3][1]}};
      text += Json({{"messages", {user, assistant}}}).dump() + "\n";
    }
    return dir_.Write("chats.jsonl", text);
  }

  // Trains job.yaml in a model directory of that name.
  Json Train(const std::string& name, Words overrides = {}) const {
    overrides.insert(overrides.begin(),
                     {"train", dir_.Path("job.yaml"), "run.model_dir=" + dir_.Path(name)});
    return ScullJson(overrides);
  }

  // One value of each line that a split has in metrics.jsonl.
  std::vector<double> Logged(const std::string& name, const char* split = "train",
                             const char* value = "loss") const {
    std::vector<double> values;
    for (const absl::string_view line : Words(absl::StrSplit(
             FileContents(dir_.Path(name + "/metrics.jsonl")), '\n', absl::SkipEmpty()))) {
      const Json record = Json::parse(line);
      if (record["split"] == split) values.push_back(record.at(value));
    }
    return values;
  }

  LatestCheckpoint Stored(const std::string& name) const {
    return LoadLatestCheckpoint(dir_.Path(name + "/checkpoints"), FileSystem::Default(),
                                {.stored_only = true})
        .value();
  }

  static auto AreNear(const std::vector<double>& values, double tolerance = 2e-5) {
    EXPECT_FALSE(values.empty());
    return testing::Pointwise(testing::DoubleNear(tolerance), values);
  }
};

}  // namespace scull
