// Jobs that train a language model, from tensors and from chats.
#include <cmath>
#include <csignal>
#include <thread>

#include "scull/io/safetensors.h"
#include "scull/tests/tools/language/language_job.h"
#include "scull/tests/tools/launcher.h"

namespace scull {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr char kLora[] = "lora: {rank: 4}";
constexpr char kPlainSteps[] =
    "optimizer: {type: sgd, learning_rate: 0.1}\n"
    "run: {max_steps: 3, log_steps: 1, eval_steps: 1, precision: float32}\n";
// As make_decoders.py trains.
constexpr char kFixtureSteps[] =
    "optimizer: {type: adamw, learning_rate: 0.01, epsilon: 0.001}\n"
    "run: {max_steps: 3, log_steps: 1, precision: float32}\n";

// Writes those of the fixture's tensors to `path`, and gives transformers' losses.
std::vector<double> WriteBatch(const std::string& decoder, const Words& fields,
                               const std::string& path) {
  const TensorMap all = ReadSafetensors(DecoderFolder(decoder) + ".safetensors").value().tensors;
  TensorMap batch;
  for (const std::string& field : fields) batch[field] = all.at(field);
  EXPECT_OK(WriteSafetensors(path, batch));
  const std::span<const float> losses = all.at("losses").data<float>();
  return {losses.begin(), losses.end()};
}

TEST_F(LanguageJobTest, TensorsGiveTransformersFirstLosses) {
  for (const char* decoder : {"llama", "gemma3", "gpt2"}) {
    const auto losses = WriteBatch(decoder, {"input_ids", "attention_mask"}, dir_.Path("a.st"));
    Job("", "train: a.st", kFixtureSteps, decoder);
    Train(decoder);
    EXPECT_THAT(Logged(decoder), AreNear(losses)) << decoder;
  }
  const auto losses =
      WriteBatch("llama", {"input_ids", "attention_mask", "labels"}, dir_.Path("a.st"));
  const Json timed =
      ScullJson({"bench", Job("", "train: a.st", kFixtureSteps), "--losses=3", "--steps=1"});
  EXPECT_THAT(timed["first_losses"].get<std::vector<double>>(), AreNear(losses));
  // Of the batch's 36 tokens, 5 are padding.
  EXPECT_NEAR(timed["tokens_per_s"].get<double>() * timed["step_ms"].get<double>() / 1000, 31, 0.1);
}

// The fixture's rows train 11, 9 and 8 tokens.
TEST_F(LanguageJobTest, UnevenPartsGiveTheMeanOverAllTrainedTokens) {
  const auto losses = WriteBatch("llama", {"input_ids", "attention_mask"}, dir_.Path("a.st"));
  Job("", "train: a.st, eval: a.st, batch_size: 1", kFixtureSteps);
  Train("parts", {"optimizer.accumulate=3", "run.eval_steps=1"});
  EXPECT_THAT(Logged("parts"), AreNear(losses));
  const std::vector<double> evaluated = Logged("parts", "eval");
  EXPECT_THAT((std::vector{evaluated[0], evaluated[1]}), AreNear({losses[1], losses[2]}));
  EXPECT_NEAR(std::log(Logged("parts", "eval", "perplexity")[0]), losses[1], 2e-5);
  EXPECT_NEAR(std::log(Logged("parts", "train", "perplexity")[0]), losses[0], 2e-5);
}

TEST_F(LanguageJobTest, TheExportGivesLogitsWithOrWithoutAMask) {
  WriteBatch("llama", {"input_ids", "attention_mask"}, dir_.Path("masked.st"));
  WriteBatch("llama", {"input_ids"}, dir_.Path("ids.st"));
  Job(kLora, "train: ids.st", kPlainSteps);
  Train("out", {"optimizer.learning_rate=0"});
  const auto logits = [&](const char* inputs, const char* signature) {
    const Outcome ran = Scull({"run", final_, "--inputs=" + dir_.Path(inputs), signature,
                               "--outputs=" + dir_.Path("got.safetensors")});
    EXPECT_EQ(ran.status, 0) << ran.err;
    return ReadSafetensors(dir_.Path("got.safetensors")).value().tensors.at("logits").Clone();
  };
  const Tensor expected =
      ReadSafetensors(DecoderFolder("llama") + ".safetensors").value().tensors.at("logits");
  const Tensor plain = logits("ids.st", "--signature=unmasked"),
               masked = logits("masked.st", "--threads=1");
  // The first row has no padding, and the last has it at its start.
  const int64_t last = expected.size() - 1;
  EXPECT_NEAR(plain.At(300), expected.At(300), 1e-4);
  EXPECT_NEAR(masked.At(last), expected.At(last), 1e-4);
  EXPECT_GT(std::abs(plain.At(last) - expected.At(last)), 1e-2);
}

TEST_F(LanguageJobTest, PackedRowsTrainAsUnpackedOnesDo) {
  WriteChats(14);
  Job("", "train: chats.jsonl, eval: chats.jsonl, batch_size: 14", kPlainSteps);
  Train("packed");
  Train("apart", {"data.text.pack=false"});
  EXPECT_LT(Logged("packed", "train", "examples")[0], 7);
  EXPECT_EQ(Logged("apart", "train", "examples")[0], 14);
  EXPECT_THAT(Logged("packed"), AreNear(Logged("apart")));
  EXPECT_THAT(Logged("packed", "eval"), AreNear(Logged("apart", "eval")));
}

// The model's padding token is its end token.
TEST_F(LanguageJobTest, AnAdapterLearnsToAnswerAndToStop) {
  const std::string chats = WriteChats(300);
  const std::string job = Job("lora: {rank: 16}", "train: chats.jsonl");
  const Outcome trained = Scull({"train", job, "optimizer.learning_rate=0.01", "run.epochs=10"});
  ASSERT_EQ(trained.status, 0) << trained.err;
  EXPECT_THAT(trained.err, HasSubstr("240 rows for training and 60 for validation"));
  EXPECT_THAT(trained.err, HasSubstr(" tokens/s"));
  EXPECT_THAT(trained.err, Not(HasSubstr("warning")));
  const Json answer = ScullJson({"generate", final_, "--prompt=cow", "--temperature=0"});
  EXPECT_EQ(answer["text"], "mooooo");
  EXPECT_LE(answer["token_ids"].size(), 7);

  const std::string report = FileContents(dir_.Path("out/report.html"));
  for (const char* piece : {"perplexity", "tokens_per_s", "At step 0", "&lt;|turn|&gt;user"})
    EXPECT_THAT(report, HasSubstr(piece));
  const std::string latest = report.substr(0, report.find("</details>"));
  EXPECT_THAT(latest, testing::ContainsRegex(R"(>&lt;b&gt;<td[^>]*>&lt;b&gt;)"));
  EXPECT_THAT(report, Not(HasSubstr("<b>")));

  const Json evaluated = ScullJson({"eval", job, "optimizer.learning_rate=0.01"});
  EXPECT_NEAR(evaluated["loss"], std::ranges::min(Logged("out", "eval")), 1e-5);
  EXPECT_NEAR(evaluated["perplexity"], std::exp(evaluated["loss"].get<double>()), 1e-5);
  const Outcome shown = Scull({"tokenize", final_, "--input=" + chats});
  EXPECT_THAT(shown.out, HasSubstr(R"(chats.jsonl:1: <s><|turn|>user\ncat<|end|>\n)"
                                   R"(<|turn|>assistant\n«mew<|end|>»\n)"));
}

TEST_F(LanguageJobTest, TheRecipeFillsInOnlyWhatAJobWithNoOptimizerLeavesOut) {
  WriteChats(300);
  Job("", "train: chats.jsonl", "run: {max_steps: 1}\n");
  Train("out");
  for (const char* line : {"type: adamw", "clip_norm: 1", "is_final: true", "task: generation"})
    EXPECT_THAT(Resolved(), HasSubstr(line));
  Train("own", {"optimizer=sgd"});
  for (const char* key : {"clip_norm", "is_final", "validation"})
    EXPECT_THAT(FileContents(dir_.Path("own/config.yaml")), Not(HasSubstr(key)));
  // The resolved config describes the same run.
  EXPECT_EQ(ScullJson({"train", dir_.Path("out/config.yaml")})["steps_run"], 0);
}

// A checkpoint keeps its own copy of small weights, so the model gets wide feed-forward layers. Its
// tokeniser gets a megabyte of spaces.
TEST_F(LanguageJobTest, ACheckpointIsTheSizeOfTheAdapterAndItsOptimizer) {
  const std::string model = CopyOfDecoder("llama", dir_);
  TensorMap weights = ReadSafetensors(model + "/model.safetensors").value().tensors;
  for (auto& [name, weight] : weights) {
    Ints dims = weight.dims();
    std::ranges::replace(dims, 64, 4096);
    if (dims != weight.dims()) weight = Tensor::Zeros(weight.dtype(), dims).value();
  }
  ASSERT_OK(WriteSafetensors(model + "/model.safetensors", weights));
  PatchJson(model, "config.json", R"({"intermediate_size": 4096})");
  dir_.Write("model/tokenizer.json",
             FileContents(model + "/tokenizer.json") + std::string(1 << 20, ' '));
  WriteChats(6);
  Job("lora: {rank: 256, targets: [q_proj]}", "train: chats.jsonl", "run: {max_steps: 2}\n");
  Train("out", {"model.import=" + model});
  // Two layers have an adapter on a matrix of 32 by 32. Adam triples that.
  constexpr double kAdapterBytes = 2 * 256 * (32 + 32) * 3 * sizeof(float);
  EXPECT_NEAR(std::filesystem::file_size(Stored("out").path), 1.1 * kAdapterBytes,
              0.1 * kAdapterBytes);
}

TEST_F(LanguageJobTest, FewerBitsChangeTheLossesALittle) {
  WriteChats(6);
  Job(kLora, "train: chats.jsonl", kPlainSteps);
  Train("stored");
  Train("eight", {"--weight-bits=8"});
  Train("four", {"model.weight_bits=4"});
  EXPECT_THAT(Logged("eight"), AreNear(Logged("stored"), 0.05));
  EXPECT_NE(Logged("eight"), Logged("stored"));
  EXPECT_NE(Logged("four"), Logged("eight"));
}

TEST_F(LanguageJobTest, UnderAMemoryLimitABatchMayBeSplit) {
  WriteChats(14);
  const Outcome outcome = Scull(
      {"train", Job(kLora, "train: chats.jsonl, eval: chats.jsonl"), "run.memory_limit_mb=10"});
  EXPECT_THAT(outcome.err, HasSubstr("training needs more"));
  EXPECT_THAT(outcome.err, Not(HasSubstr("cannot be split")));
}

TEST_F(LanguageJobTest, AConfigIsInspectedAndFewRowsTakeSmallSteps) {
  WriteChats(60);
  const Json report =
      ScullJson({"inspect", Job(kLora, "train: chats.jsonl, text: {pack_length: 128}", "")});
  EXPECT_EQ(report["batch_size"], 2);
  EXPECT_GT(report["train_flops"], report["flops"]);
}

TEST_F(LanguageJobTest, AChatIsCutOnlyToALengthThatTheUserGives) {
  dir_.Write("long.jsonl",
             Text(R"({"prompt": "a", "completion": "b"})", "\n",
                  R"({"prompt": "a", "completion": ")", std::string(300, 'b'), "\"}"));
  const std::string job = Job(kLora, "train: long.jsonl", kPlainSteps);
  ExpectRefused({"train", job}, "long.jsonl:2, has ");
  EXPECT_EQ(Scull({"train", job, "data.text.max_length=256"}).status, 0);
}

// The run that is not killed makes no evaluations on the way, and so samples no answers.
TEST_F(LanguageJobTest, AKilledRunResumesToTheSameBits) {
  WriteChats(30);
  const std::string job =
      Job("lora: {rank: 4, dropout: 0.1}", "train: chats.jsonl, validation: 0.2, batch_size: 2",
          Text(kLargeSteps, "run: {save_steps: 3, log_steps: 2, eval_steps: 2}\n"));
  const Process killed({SCULL_COMMAND, "train", job, "run.max_steps=1e9"});
  const auto saved = [&] { return ListCheckpointSteps(dir_.Path("out/checkpoints")).value(); };
  for (int waited = 0; saved().empty() && waited < 60'000; ++waited)
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  killed.Signal(SIGKILL);
  EXPECT_EQ(killed.Wait().status, -1);
  const std::string length = Text("run.max_steps=", saved().back() + 5);
  EXPECT_EQ(Train("out", {length})["steps_run"], 5);
  Train("whole", {length, "run.eval_steps=0", "run.threads=1"});
  EXPECT_EQ(Stored("out").checkpoint.tensors, Stored("whole").checkpoint.tensors);
  EXPECT_EQ(Logged("out"), Logged("whole"));
}

TEST_F(LanguageJobTest, TwoRanksFollowOne) {
  if (!kHasLauncher) GTEST_SKIP() << "this build has no MPI";
  WriteChats(40);
  const std::string job = Job("lora: {rank: 4, dropout: 0.1}",
                              "train: chats.jsonl, validation: 0.25, batch_size: 3", kPlainSteps);
  Train("one", {"optimizer.accumulate=2"});
  Words words = Launcher(2);
  words.insert(words.end(), {SCULL_COMMAND, "train", job, "optimizer.accumulate=2"});
  const Outcome two = Process(words).Wait();
  ASSERT_EQ(two.status, 0) << two.err;
  EXPECT_THAT(two.err, Not(HasSubstr("warning")));
  EXPECT_THAT(Logged("out"), AreNear(Logged("one")));
  EXPECT_THAT(Logged("out", "eval"), AreNear(Logged("one", "eval")));
}

TEST_F(LanguageJobTest, RowsThatAreTooLongAreReportedOrRefused) {
  WriteChats(3);
  const std::string job = Job(kLora, "train: chats.jsonl", kPlainSteps);
  const Outcome cut = Scull({"train", job, "data.text.max_length=28"});
  EXPECT_EQ(cut.status, 0) << cut.err;
  EXPECT_THAT(cut.err, testing::ContainsRegex("warning: cut 1 row .*chats.jsonl:3.*max_length"));
  ExpectRefused({"tokenize", job, "data.text.pack_length=20"}, "nothing to train on");
  ExpectRefused({"tokenize", job, "data.text.max_length=300"}, "positions for only 256");
  // Rows to evaluate on may be longer than any that was trained on.
  dir_.Write("long.jsonl", Json({{"prompt", std::string(200, 'a')}, {"completion", "b"}}).dump());
  EXPECT_GT(Train("long", {"data.eval=" + dir_.Path("long.jsonl")})["loss"], 0);
}

TEST_F(LanguageJobTest, KeysThatWouldDoNothingAreRefused) {
  WriteChats(3);
  const std::string job = Job("", "train: chats.jsonl");
  for (const char* key : {"loss=mse", "data.label=a", "model.head.classes=2", "data.keep=[a]"})
    ExpectRefused({"train", job, key}, "is not for a language model");
  ExpectRefused({"train", job, "--weight-bits=4"}, "none is frozen");
  ExpectRefused({"train", job, "model.lora.targets=[q_prj]"}, "q_proj");
  WriteBatch("llama", {"labels"}, dir_.Path("a.st"));
  ExpectRefused({"train", Job("", "train: a.st")}, "needs the tensor 'input_ids'");
}

TEST_F(LanguageJobTest, InitInspectAndTokenizeTakeSuchAJob) {
  const Outcome made =
      Scull({"init", WriteChats(10), "--import=" + DecoderFolder("llama"), "model.lora.rank=2"});
  ASSERT_EQ(made.status, 0) << made.err;
  const std::string job = dir_.Write("job.yaml", made.out);
  EXPECT_EQ(ScullJson({"inspect", job})["parameters"], 2 * 2 * 512);
  EXPECT_EQ(Train("out", {"run.max_steps=1"})["step"], 1);
  const Words lines = absl::StrSplit(Scull({"tokenize", job, "--json"}).out, '\n');
  EXPECT_EQ(lines.size(), 8 + 1);
  const Json row = Json::parse(lines[0]);
  const size_t size = row["input_ids"].size();
  ASSERT_EQ(row["trained"].size(), size);
  EXPECT_EQ(row["input_ids"][size - 2], 3);
  EXPECT_EQ(row["trained"][size - 2], true);
  EXPECT_EQ(row["trained"][size - 1], false);
}

TEST_F(LanguageJobTest, TokenizeTakesAModelDirectory) {
  WriteBatch("llama", {"input_ids"}, dir_.Path("ids.st"));
  Job(kLora, "train: ids.st", kPlainSteps);
  Train("run");
  const std::string input = "--input=" + dir_.Write("texts.jsonl", R"({"text": "a b"})");
  const Outcome outcome = Scull({"tokenize", dir_.Path("run"), input});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(outcome.out, Scull({"tokenize", dir_.Path("run/export/final"), input}).out);
}

}  // namespace
}  // namespace scull
