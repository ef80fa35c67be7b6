// run.memory_limit_mb against the peak that the kernel reports for the command's process.
#include <cmath>
#include <regex>

#include "scull/io/checkpoint.h"
#include "scull/io/safetensors.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/tools/run_scull.h"

// A sanitizer's own memory would swamp the run's.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

namespace scull {
namespace {

using testing::HasSubstr;
using testing::Not;

class MemoryLimitTest : public testing::Test {
 protected:
  void WriteTensors(const Ints& dims, int64_t classes) {
    std::vector<float> values(ElementCount(dims));
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(static_cast<float>(i));
    Ints labels;
    for (int64_t row = 0; row < dims[0]; ++row) labels.push_back(row * 7 % classes);
    ASSERT_OK(WriteSafetensors(dir_.Path("rows.safetensors"),
                               {{"x", *Tensor::FromValues(dims, values)},
                                {"label", *Tensor::FromValues({dims[0]}, labels)}}));
  }

  // The job evaluates and saves after each step, and ends with a short batch.
  void WriteJob(const std::string& layers, int64_t batch_size,
                const std::string& data = "train: rows.safetensors, eval: rows.safetensors") {
    dir_.Write("job.yaml",
               Text("model: {layers: [", layers, "]}\ndata: {", data, ", batch_size: ", batch_size,
                    "}\noptimizer: {type: momentum, learning_rate: 0.001}\n"
                    "run: {max_steps: 2, save_steps: 1, eval_steps: 1, threads: 2}\n"));
  }

  Outcome Train(int64_t limit, const std::string& folder, int steps = 2) {
    return Scull({"train", dir_.Path("job.yaml"), Text("run.memory_limit_mb=", limit),
                  Text("run.model_dir=", dir_.Path(folder)), Text("run.max_steps=", steps),
                  "--json"});
  }

  // The limit that a refusal names is the tightest test of the forecast. It must hold, for a
  // resumed run too, and must not be far above what the run takes. Gives that run's log.
  std::string ExpectTheAdvisedLimitHolds() {
    const Outcome refused = Train(1, "limited");
    std::smatch advice;
    if (!std::regex_search(refused.err, advice, std::regex("raise it to ([0-9]+)"))) {
      ADD_FAILURE() << refused.err;
      return "";
    }
    EXPECT_NE(refused.status, 0);
    EXPECT_FALSE(FileSystem::Default().Stat(dir_.Path("limited")).ok());

    const int64_t limit = std::stoll(advice[1]);
    const Outcome limited = Train(limit, "limited"), resumed = Train(limit, "limited", 3);
    const Outcome free = Train(0, "free");
    for (const Outcome& run : {limited, resumed, free}) EXPECT_EQ(run.status, 0) << run.err;
    if (HasFailure()) return "";
    const double peak = std::max(limited.peak_megabytes, resumed.peak_megabytes);
    EXPECT_LE(peak, limit);
    EXPECT_GE(peak, 0.5 * static_cast<double>(limit));
    const double loss = Json::parse(free.out)["loss"];
    EXPECT_NEAR(Json::parse(limited.out)["loss"], loss, 1e-4 * loss);
    RecordProperty("megabytes", Text(peak, " under a limit of ", limit, "; ", free.peak_megabytes,
                                     " with none"));
    return limited.err;
  }

  // A job whose activations take about 100 MB, and nearly all of its memory.
  void WriteDeepJob(const std::string& dropout) {
    WriteTensors({32, 1024, 4}, 4);
    std::string layers;
    for (int i = 0; i < 12; ++i) layers += Text("{type: linear, units: 32}, ", dropout, "gelu, ");
    WriteJob(Text(layers, "{type: reduce_mean, axes: [1]}, {type: linear, units: 4}"), 32);
  }

  Checkpoint Latest(const std::string& folder) {
    return LoadLatestCheckpoint(dir_.Path(folder + "/checkpoints")).value().checkpoint;
  }

  TempDir dir_;
};

TEST_F(MemoryLimitTest, HoldsForAConvolutionalNet) {
  WriteTensors({80, 3, 64, 64}, 4);
  WriteJob(
      "{type: conv2d, channels: 32, kernel: 3}, relu, {type: conv2d, channels: 32, kernel: 3}, "
      "relu, "
      "{type: max_pool2d, kernel: 4}, flatten, {type: linear, units: 4}",
      64);
  EXPECT_THAT(ExpectTheAdvisedLimitHolds(), HasSubstr("each batch runs in"));
}

TEST_F(MemoryLimitTest, RecomputesBeforeItSplitsABatchAndChangesNoBit) {
  WriteDeepJob("{type: dropout, rate: 0.1}, ");
  const auto limit = static_cast<int64_t>(Train(0, "free").peak_megabytes) - 10;
  const Outcome limited = Train(limit, "limited");
  ASSERT_EQ(limited.status, 0) << limited.err;
  EXPECT_THAT(limited.err, HasSubstr("a step recomputes"));
  EXPECT_THAT(limited.err, Not(HasSubstr("each batch runs in")));
  EXPECT_LE(limited.peak_megabytes, limit);
  EXPECT_TRUE(Latest("limited").tensors == Latest("free").tensors);

  const Json bench =
      ScullJson({"bench", dir_.Path("job.yaml"), "--steps=1", "--losses=1", "--arena-mb=60"});
  EXPECT_LE(bench["arena_mb"], 60);
  EXPECT_GT(bench["recomputed_kernels"], 0);
}

TEST_F(MemoryLimitTest, ARunThatSplitItsBatchesGoesOnSplittingThem) {
  WriteDeepJob("");
  const auto limit = static_cast<int64_t>(Train(0, "out", 1).peak_megabytes) - 10;
  // Release 0.1.0 recorded nothing about the limit, and could meet one only by splitting batches.
  Checkpoint earlier = Latest("out");
  ASSERT_EQ(
      std::erase_if(earlier.state, [](auto& entry) { return entry.first.starts_with("memory."); }),
      2);
  ASSERT_OK(SaveCheckpoint(dir_.Path("out/checkpoints"), earlier));
  for (const int steps : {2, 3}) {
    const std::string log = Train(limit, "out", steps).err;
    EXPECT_THAT(log, HasSubstr("each batch runs in 2 parts"));
    EXPECT_THAT(log, Not(HasSubstr("recomputes")));
  }
  // Under another limit it chooses again.
  EXPECT_THAT(Train(limit + 1, "out", 4).err, HasSubstr("a step recomputes"));
}

TEST_F(MemoryLimitTest, HoldsForAnLstm) {
  WriteTensors({24, 100, 8}, 2);
  WriteJob("{type: lstm, name: l, units: 16}, {type: linear, units: 2, input: 'l:1'}", 16);
  ExpectTheAdvisedLimitHolds();
}

TEST_F(MemoryLimitTest, ARefusalNamesWhatHasAlreadyPassedTheLimit) {
  WriteTensors({16, 4, 8}, 2);
  // So many small layers take more memory to compile than to run.
  WriteJob("{type: lstm, name: l, units: 2, layers: 16}, {type: linear, units: 2, input: 'l:1'}",
           16);
  const std::string refusal = Train(1, "out").err;
  std::smatch loaded;
  ASSERT_TRUE(std::regex_search(refusal, loaded, std::regex("data have already taken ([0-9]+)")))
      << refusal;
  constexpr int64_t kRoom = 5;
  EXPECT_THAT(Train(std::stoll(loaded[1]) + kRoom, "out").err,
              HasSubstr("Compiling has already taken"));
}

TEST_F(MemoryLimitTest, HoldsForAWideTable) {
  constexpr int kColumns = 2000, kRows = 300;
  std::string table;
  for (int column = 0; column < kColumns; ++column) table += Text("c", column, ",");
  table += "label\n";
  for (int row = 0; row < kRows; ++row) {
    for (int column = 0; column < kColumns; ++column)
      table += Text((row * row + 3) * (column + 1) % 101, ".5,");
    table += row % 2 == 0 ? "yes\n" : "no\n";
  }
  dir_.Write("table.csv", table);
  WriteJob("{type: linear, units: 1024}, relu, {type: linear, units: 2}", 256,
           "train: table.csv, eval: table.csv, label: label");
  ExpectTheAdvisedLimitHolds();
}

TEST_F(MemoryLimitTest, HoldsForManyClasses) {
  WriteTensors({600, 16}, 30'000);
  WriteJob("{type: linear, units: 30000}", 512);
  EXPECT_THAT(ExpectTheAdvisedLimitHolds(), HasSubstr("each batch runs in"));
}

TEST_F(MemoryLimitTest, RefusesToSplitABatchWhoseRowsDependOnEachOther) {
  WriteTensors({512, 16}, 4);
  WriteJob("{type: linear, units: 20000}, {type: batch_norm, name: bn}, {type: linear, units: 4}",
           512);
  const Outcome refused = Train(100, "out");
  EXPECT_NE(refused.status, 0);
  EXPECT_THAT(refused.err, HasSubstr("cannot be split, because 'bn."));
  EXPECT_THAT(refused.err, Not(HasSubstr("each batch runs in")));
}

}  // namespace
}  // namespace scull

#endif
