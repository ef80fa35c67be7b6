// `scull serve` as a user runs it. The server itself is tested in estimator/serving/.
#include "absl/strings/str_split.h"
#include "scull/tests/support/http_client.h"
#include "scull/tests/tools/run_scull.h"

namespace scull {
namespace {

using testing::HasSubstr;

#if SCULL_WITH_SERVER

TEST(ServeTest, AnswersAsPredictDoesAndEndsOnASignal) {
  const TempDir dir;
  std::string table;
  for (int i = 0; i < 60; ++i) {
    table += Json({{"id", Text("c", i)},
                   {"age", 20 + i % 37},
                   {"plan", i % 3 == 0 ? "gold" : "basic"},
                   {"left", i % 3 == 0 ? "no" : "yes"}})
                 .dump() +
             "\n";
  }
  const std::string rows = dir.Write("rows.jsonl", table), run = dir.Path("my run");
  const std::string job = dir.Write(
      "job.yaml", "data: {train: rows.jsonl, label: left, keep: [id]}\nrun: {max_steps: 5}");
  ASSERT_EQ(Scull({"train", job, "run.model_dir=" + run}).status, 0);
  const std::string exported = run + "/export/final";
  const std::vector<std::string> lines =
      absl::StrSplit(Scull({"predict", exported, "--input=" + rows}).out, '\n', absl::SkipEmpty());
  ASSERT_EQ(lines.size(), 61);

  const std::string key = dir.Write("key",
                                    "\xEF\xBB\xBF"
                                    "0123456789abcdef\r\n");
  const Process server(
      {SCULL_COMMAND, "serve", exported, "second=" + run, "--port=0", "--api-key-file=" + key});
  EXPECT_TRUE(Eventually([&] { return server.OutputSoFar().ends_with('\n'); }));
  const std::string said = server.OutputSoFar();
  EXPECT_THAT(said, testing::StartsWith("listening at http://127.0.0.1:"));
  HttpClient client(std::stoi(said.substr(said.rfind(':') + 1)));
  EXPECT_EQ(client.Get("/v1/models").status, 401);
  const std::string header = "Authorization: Bearer 0123456789abcdef\r\n";
  EXPECT_EQ(client.Get("/v1/models/second", header).json()["columns"],
            Json({{"age", "number"}, {"plan", "category"}}));

  std::ranges::replace(table, '\n', ',');
  table.pop_back();
  Json predictions =
      client.Post("/v1/models/my_run:predict", R"({"instances": [)" + table + "]}", header)
          .json()["predictions"];
  const std::vector<std::string> headings = absl::StrSplit(lines[0], ',');
  for (size_t row = 0; row < 60; ++row) {
    const std::vector<std::string> cells = absl::StrSplit(lines[row + 1], ',');
    Json expected;
    for (size_t i = 0; i < cells.size(); ++i)
      expected[headings[i]] =
          headings[i].starts_with("probability") ? Json::parse(cells[i]) : Json(cells[i]);
    EXPECT_EQ(predictions[row], expected);
  }
  server.Signal(SIGTERM);
  EXPECT_EQ(server.Wait().status, 0);
}

TEST(ServeTest, NeverOpensItselfByMistake) {
  const Outcome open = Scull({"serve", "model", "--host=0.0.0.0", "--port=0"});
  EXPECT_EQ(open.status, 2);
  EXPECT_THAT(open.err, HasSubstr("--no-api-key"));
  EXPECT_THAT(ScullWith("SCULL_API_KEY=", {"serve", "model"}).err,
              HasSubstr("SCULL_API_KEY is empty"));
  EXPECT_THAT(ScullWith("SCULL_API_KEY=0123456789abcdef", {"serve", "model", "--no-api-key"}).err,
              HasSubstr("and so is a key"));
}

#else

TEST(ServeTest, SaysThatItWasLeftOut) {
  EXPECT_THAT(Scull({"serve", "model"}).err, HasSubstr("SCULL_WITH_SERVER=OFF"));
}

#endif

}  // namespace
}  // namespace scull
