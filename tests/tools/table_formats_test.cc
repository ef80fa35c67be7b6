// The command on tables in each format, and what a model remembers of how its table was saved.
#include <filesystem>

#include "scull/io/checkpoint.h"
#include "scull/io/tensor_file.h"
#include "scull/tests/io/data/table_files.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {
namespace {

using testing::HasSubstr;

class TableFormatsTest : public testing::Test {
 protected:
  // Trains on the table for a part of a shuffled epoch, and returns the export's folder.
  std::string Train(const std::string& name, const std::string& table,
                    const std::string& csv = "{}") const {
    dir_.Write(name, table);
    const std::string config = dir_.Write(
        name + ".yaml", Text("data: {train: ", name, ", label: y, validation: 0.1, csv: ", csv,
                             "}\nrun: {max_steps: 4, threads: 1, model_dir: ", name, ".out}"));
    const Outcome outcome = Scull({"train", config});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return dir_.Path(name + ".out/export/final");
  }

  static std::string WeightsOf(const std::string& model) {
    const TensorMap weights = ReadTensors(model + "/weights.safetensors").value();
    std::string all;
    for (const auto& [name, tensor] : weights) {
      for (int64_t i = 0; i < ElementCount(tensor.dims()); ++i) all += Text(tensor.At(i), " ");
    }
    return all;
  }

  void ExpectSameModelAsCsv(const std::map<std::string, std::string>& tables) const {
    const std::string expected = WeightsOf(Train("t.csv", AsCsv(SalesRows())));
    for (const auto& [name, table] : tables)
      EXPECT_TRUE(WeightsOf(Train(name, table)) == expected) << name;
  }

  std::string Predict(const std::string& model, const std::string& table, Words more = {}) const {
    more.insert(more.begin(), {"predict", model, "--input=" + dir_.Write("new.csv", table)});
    const Outcome outcome = Scull(more);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome.out;
  }

  TempDir dir_;
};

TEST_F(TableFormatsTest, EachFormatOfTextTrainsTheSameModel) {
  ExpectSameModelAsCsv(
      {{"t.tsv.gz", Gzip(AsCsv(SalesRows(), "\t"))}, {"t.jsonl", AsJsonLines(SalesRows())}});
}

TEST_F(TableFormatsTest, AWorkbookTrainsTheSameModel) {
  if (!SCULL_WITH_WORKBOOKS) GTEST_SKIP() << "this build reads no workbooks";
  ExpectSameModelAsCsv({{"t.xlsx", Xlsx({{{AsSheetRows(SalesRows())}}})}});
}

TEST_F(TableFormatsTest, ParquetTrainsTheSameModel) {
  if (!SCULL_HAS_PARQUET) GTEST_SKIP() << "this build has no Apache Arrow";
  ExpectSameModelAsCsv(
      {{"t.parquet", FileContents(SCULL_SOURCE_DIR "/tests/io/data/saved/sales.parquet")}});
}

TEST_F(TableFormatsTest, AnExportReadsNewRowsAsItsJobDidUnlessTheyArePlainlyOtherwise) {
  // The two classes of `word` are one letter each, from which no detector could tell the encoding.
  std::string table;
  for (int i = 0; i < 40; ++i)
    table += Text(1 + i % 7, ".000;", i % 2 == 0 ? "\xC4;a\n" : "\xCE;b\n");
  const std::string model =
      Train("t.csv", table, "{encoding: KOI8-R, decimal: ',', header: [x, word, y]}");
  const std::string expected = Predict(model, "x,word\n2000,\u0434\n");
  EXPECT_NE(Predict(model, "x,word\n2000,\u043D\n"), expected);
  EXPECT_EQ(Predict(model, "2.000;\xC4\n"), expected);
  EXPECT_EQ(Predict(model, "2000.0;\xE4;a\n", {"csv.encoding=cp1251"}), expected);

  const Outcome evaluated =
      Scull({"eval", dir_.Write("eval.yaml", "data: {train: t.csv, label: y, eval: t.csv}"),
             "--model=" + model});
  EXPECT_EQ(evaluated.status, 0) << evaluated.err;
  EXPECT_THAT(evaluated.err, HasSubstr("as KOI8-R, as in training"));
}

TEST_F(TableFormatsTest, PredictReadsStandardInput) {
  TextRows rows = SalesRows();
  rows.resize(50);
  const std::string model = Train("t.csv", AsCsv(rows));
  const Outcome piped =
      Process({"/bin/sh", "-c", R"(cat "$2" | "$0" predict "$1" --input=-)", SCULL_COMMAND, model,
               dir_.Write("piped", Gzip(AsJsonLines(rows)))})
          .Wait();
  EXPECT_EQ(piped.status, 0) << piped.err;
  EXPECT_EQ(piped.out, Predict(model, AsCsv(rows)));
}

TEST_F(TableFormatsTest, AStoppedRunResumesWithItsOrderEvenInAnotherFormat) {
  const std::string expected = WeightsOf(Train("whole.csv", AsCsv(SalesRows())));
  const std::string config = dir_.Path("whole.csv.yaml"), out = "run.model_dir=" + dir_.Path("out");
  ASSERT_EQ(Scull({"train", config, out, "run.save_steps=2"}).status, 0);
  ASSERT_OK(FileSystem::Default().Remove(CheckpointPath(dir_.Path("out/checkpoints"), 4)));
  dir_.Write("whole.csv", Gzip(AsCsv(SalesRows(), "\t")));
  EXPECT_EQ(ScullJson({"train", config, out})["steps_run"], 2);
  EXPECT_TRUE(WeightsOf(dir_.Path("out/export/final")) == expected);
}

// stored/README.md says where the checkpoint and the probability come from.
TEST_F(TableFormatsTest, AnOlderRunKeepsItsOrderAndItsEncoding) {
  std::filesystem::copy(SCULL_SOURCE_DIR "/tests/tools/stored/stopped_long_table", dir_.path(),
                        std::filesystem::copy_options::recursive);
  std::string table = "x,word,y\n";
  for (int i = 0; i < 15'000; ++i)
    table += Text(i * 7919 % 10'007, i % 3 == 0 ? ",it\x92s," : ",no,", i % 5 < 2 ? "a\n" : "b\n");
  dir_.Write("rows.csv", table);
  // The second resume reads a checkpoint that this build wrote.
  ASSERT_EQ(ScullJson({"train", dir_.Path("job.yaml"), "run.max_steps=6"})["steps_run"], 2);
  ASSERT_EQ(ScullJson({"train", dir_.Path("job.yaml")})["steps_run"], 2);
  const std::string line = Predict(dir_.Path("out/export/final"), "x,word\n1,no\n");
  EXPECT_NEAR(std::stod(line.substr(line.rfind(',') + 1)), 0.486491, 1e-5);
}

TEST_F(TableFormatsTest, RunningOutOfMemoryNamesTheSettings) {
  dir_.Write("t.csv", "x,y\n1,a\n2,b\n");
  const Outcome outcome = Scull({"train", dir_.Write("job.yaml", R"(data: {train: t.csv, label: y}
model: {layers: [{type: linear, units: 1000000}, {type: linear, units: 1000000}, {type: linear, units: 2}]})")});
  EXPECT_THAT(outcome.err, HasSubstr("not enough memory"));
  EXPECT_THAT(outcome.err, HasSubstr("lower data.batch_size"));
}

}  // namespace
}  // namespace scull
