// Training under mpirun. Ranks talk through shared memory, or through TCP on loopback.
#include <cmath>
#include <csignal>
#include <filesystem>
#include <thread>

#include "absl/strings/str_split.h"
#include "scull/executor/executor.h"
#include "scull/io/checkpoint.h"
#include "scull/tests/support/fashion_mnist.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/tools/launcher.h"

namespace scull {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr char kJob[] = R"(
model:
  layers:
    - {type: embedding, name: table, input: kind, rows: 9, units: 4, sparse: true}
    - {type: concat, inputs: [numbers, table]}
    - {type: linear, units: 16, bias: false}
    - {type: identity, name: norm}
    - tanh
    - {type: dropout, rate: 0.3, name: dropped}
    - {type: linear, name: side, units: 1}
    - {type: linear, name: head, units: 2, input: dropped}
data: {train: rows.csv, eval: rows.csv, label: [label, size], batch_size: 8}
loss: [{type: softmax_cross_entropy, class_weights: [1, 3]}, {type: mse, output: side, target: size, weight: 0.5}]
optimizer: {type: momentum, learning_rate: 0.1, clip_norm: 0.5}
run: {max_steps: 12, log_steps: 1, eval_steps: 5}
export: {best: {metric: roc_auc}}
)";

class RanksTest : public testing::Test {
 protected:
  void SetUp() override {
    if (!kHasLauncher) GTEST_SKIP() << "this build has no MPI";
    WriteRows("rows.csv", 27);
  }

  void WriteRows(const char* name, int rows, int new_kinds_at = -2) const {
    std::string text = "x,kind,label,size\n";
    for (int i = 0; i < rows; ++i)
      text += Text(std::sin(i * i), ",k", i / 2 == new_kinds_at / 2 ? 7 + i % 2 : i % 7, ",",
                   i % 3 == 0 ? "b" : "a", ",", std::cos(i), "\n");
    dir_.Write(name, text);
  }

  Words Command(int ranks, const std::string& name, const Words& overrides,
                const char* transport = "vader") const {
    Words words = ranks > 1 ? Launcher(ranks, transport) : Words();
    words.insert(words.end(),
                 {SCULL_COMMAND, "train", config_, "--json", "run.model_dir=" + dir_.Path(name)});
    words.insert(words.end(), overrides.begin(), overrides.end());
    return words;
  }

  // Ranks compare their weights at each save and evaluation, and warn if any bit differs.
  Json Train(int ranks, const std::string& name, const Words& overrides = {},
             const char* transport = "vader") const {
    const Outcome outcome = Process(Command(ranks, name, overrides, transport)).Wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.err, Not(HasSubstr("drifted")));
    return Json::parse(outcome.out);
  }

  void ExpectSameRun(const std::string& name, const std::string& other) const {
    const Words lines =
        absl::StrSplit(FileContents(dir_.Path(name + "/metrics.jsonl")), '\n', absl::SkipEmpty());
    const Words wanted =
        absl::StrSplit(FileContents(dir_.Path(other + "/metrics.jsonl")), '\n', absl::SkipEmpty());
    ASSERT_EQ(lines.size(), wanted.size());
    for (size_t i = 0; i < lines.size(); ++i) {
      const Json got = Json::parse(lines[i]), expected = Json::parse(wanted[i]);
      for (const auto& [key, value] : expected.items()) {
        if (value.is_number()) {
          EXPECT_NEAR(got.at(key).get<double>(), value.get<double>(), 1e-5)
              << name << lines[i] << key;
        }
      }
    }
  }

  TempDir dir_;
  std::string config_ = dir_.Write("job.yaml", kJob);
};

// An epoch's last batch has three rows, so the fourth rank has none.
TEST_F(RanksTest, OneToFourRanksFollowTheSameLossesWithIdenticalWeights) {
  Train(1, "one");
  for (const int ranks : {2, 3, 4}) {
    Train(ranks, Text(ranks), {}, ranks == 3 ? "tcp" : "vader");
    ExpectSameRun(Text(ranks), "one");
  }
}

TEST_F(RanksTest, AccumulationSumsAndSynchronisedBatchNormMatchOneProcess) {
  const Words settings[] = {
      {"optimizer.accumulate=3", "loss=[{type: softmax_cross_entropy, class_weights: [1, 3]}]"},
      {"optimizer.accumulate=2", "loss.0.reduction=sum", "loss.1.reduction=sum"},
      {"model.layers.norm.type=batch_norm", "run.sync_batch_norm=true"}};
  for (size_t i = 0; i < std::size(settings); ++i) {
    Train(1, Text("one", i), settings[i]);
    Train(4, Text("four", i), settings[i]);
    ExpectSameRun(Text("four", i), Text("one", i));
  }
}

TEST_F(RanksTest, BatchNormIsPerRankByDefaultAndAllEvaluateTheExportedModel) {
  const Words norm = {"model.layers.norm.type=batch_norm"};
  const double shared = Train(2, "two", norm)["loss"];
  EXPECT_GT(std::abs(shared - Train(1, "one", norm)["loss"].get<double>()), 1e-3);
  EXPECT_NEAR(
      ScullJson({"eval", config_, norm[0], "--model=" + dir_.Path("two/export/final")})["loss"],
      shared, 1e-6);
}

TEST_F(RanksTest, ARankWithOneRowGivesTheSameBitsWheneverSavesCome) {
  for (const char* steps : {"1", "0"})
    Train(
        3, steps,
        {"model.layers.norm.type=batch_norm", "data.batch_size=4", Text("run.save_steps=", steps)});
  EXPECT_EQ(FileContents(dir_.Path("1/metrics.jsonl")), FileContents(dir_.Path("0/metrics.jsonl")));
}

TEST_F(RanksTest, NineRowsInBatchesOfEightAndSevenRowsToEvaluate) {
  WriteRows("rows.csv", 9);
  WriteRows("seven.csv", 7);
  const Words seven = {"data.eval=" + dir_.Path("seven.csv")};
  const Json alone = Train(1, "one", seven);
  Train(2, "two", seven);
  ExpectSameRun("two", "one");
  for (const int ranks : {2, 3}) {
    Words words = Launcher(ranks);
    words.insert(words.end(), {SCULL_COMMAND, "eval", config_, seven[0], "--json",
                               "data.batch_size=5", "run.model_dir=" + dir_.Path("one")});
    const Json shared = Json::parse(Process(words).Wait().out);
    EXPECT_EQ(shared["examples"], 7);
    for (const char* metric : {"loss", "accuracy", "roc_auc"})
      EXPECT_NEAR(shared[metric], alone[metric], 1e-6);
  }
}

TEST_F(RanksTest, AreasOverManyClassesAreTheSameOnAnyNumberOfRanks) {
  std::string text = "x,label\n";
  for (int i = 0; i < 61; ++i) text += Text(std::sin(i * i), ",c", i % 20, "\n");
  dir_.Write("many.csv", text);
  const std::string config = dir_.Write("many.yaml", R"(
data: {train: many.csv, eval: many.csv, batch_size: 10}
model: {layers: [{type: linear, units: 20}]}
metrics: [roc_auc, pr_auc]
run: {max_steps: 3, model_dir: many})");
  const Json alone = ScullJson({"train", config});
  Words words = Launcher(2);
  words.insert(words.end(), {SCULL_COMMAND, "eval", config, "--json"});
  const Json shared = Json::parse(Process(words).Wait().out);
  for (const char* metric : {"roc_auc", "pr_auc"}) EXPECT_NEAR(shared[metric], alone[metric], 1e-9);
}

TEST_F(RanksTest, ABadRowOnOneRankEndsAllAndTheJobResumesOnAnotherNumber) {
  // Rows 14 and 15 bring two more kinds, and the table lacks the second. It is rank 1's.
  WriteRows("rows.csv", 27, 14);
  const Outcome outcome =
      Process(Command(2, "run", {"data.shuffle=false", "data.eval=", "export.best="})).Wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("rank 1: row 15 of the training data"));
  EXPECT_EQ(*ListCheckpointSteps(dir_.Path("run/checkpoints")), Ints{1});
  WriteRows("rows.csv", 27);
  EXPECT_EQ(Train(3, "run", {"run.allow_changed_model=true"})["steps_run"], 11);
}

TEST_F(RanksTest, ASignalToOneRankEndsAllAndTheJobResumesOnAnotherNumber) {
  const std::string pid_file = dir_.Path("pid");
  Words words = Launcher(2);
  words.insert(words.end(),
               {"/bin/sh", "-c", R"(echo $$ > "$0$OMPI_COMM_WORLD_RANK"; exec "$@")", pid_file});
  const Words train = Command(1, "run", {"run.max_steps=1e9", "run.save_steps=3"});
  words.insert(words.end(), train.begin(), train.end());
  const auto saved = [&] { return ListCheckpointSteps(dir_.Path("run/checkpoints")).value(); };
  for (const int signal : {SIGTERM, SIGKILL}) {
    const Ints before = saved();
    const Process job(words);
    for (int waited = 0; saved() == before && waited < 60'000; ++waited)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    kill(std::stoi(FileContents(pid_file + "1")), signal);
    const Outcome outcome = job.Wait();
    EXPECT_EQ(outcome.status, signal == SIGKILL ? 128 + SIGKILL : 1);
    EXPECT_EQ(outcome.err.find("interrupted, and saved") != std::string::npos, signal == SIGTERM);
  }
  const Words longer = {Text("run.max_steps=", saved().back() + 5)};
  EXPECT_EQ(Train(3, "run", longer)["steps_run"], 5);
  Train(1, "one", longer);
  ExpectSameRun("run", "one");
}

TEST_F(RanksTest, OnlyRankZeroNeedsTheModelDirectoryAndRanksMustAgree) {
  Train(1, "run", {"run.max_steps=6"});
  const auto pair = [&](const Words& for_second, const char* command = "train") {
    Words words = Launcher(1), first = Command(1, "run", {}),
          second = Command(1, "elsewhere", for_second);
    first[1] = second[1] = command;
    words.insert(words.end(), first.begin(), first.end());
    words.insert(words.end(), {":", "-n", "1"});
    words.insert(words.end(), second.begin(), second.end());
    return Process(words).Wait();
  };
  EXPECT_THAT(pair({"optimizer.learning_rate=0.2"}).err,
              HasSubstr("rank 1 differs from rank 0 in its model"));
  EXPECT_THAT(pair({"metrics=[roc_auc]"}, "eval").err,
              HasSubstr("rank 1 differs from rank 0 in its model"));
  const Outcome lost = pair({"data.train=" + dir_.Path("missing.csv")});
  EXPECT_EQ(lost.status, 2);
  EXPECT_THAT(lost.err, HasSubstr("missing.csv"));
  EXPECT_EQ(Json::parse(pair({}).out)["steps_run"], 6);
  EXPECT_FALSE(std::filesystem::exists(dir_.Path("elsewhere")));
}

TEST_F(RanksTest, AnUnchangedProgramTrainsTogetherAndRanksShareTheCpus) {
  SKIP_WITHOUT_FASHION_MNIST();
  Words words = Launcher(2);
  words.insert(words.end(), {SCULL_LENET, dir_.Path("lenet"), "100"});
  const Outcome outcome = Process(words).Wait();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, testing::ContainsRegex("test accuracy: 0\\.[6-9]"));
  EXPECT_THAT(Process(Command(2, "run", {})).Wait().err,
              HasSubstr(Text("training on 2 ranks; threads on this one: ",
                             std::max(1, DefaultThreadCount() / 2), "\n")));
}

}  // namespace
}  // namespace scull
