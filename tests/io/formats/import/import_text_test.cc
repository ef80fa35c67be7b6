// How texts and sequences reach an imported model.
#include "scull/io/safetensors.h"
#include "scull/tests/io/formats/import/import_job.h"

namespace scull {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kBertVocabulary[] = "[PAD]\n[UNK]\n[CLS]\n[SEP]\na\nb\nc\nd\n";
constexpr char kHead[] = "head: {from: states, classes: auto}";

// As MPNet does, it counts the positions of the tokens that are not masked, from 1.
OnnxFile Encoder(int64_t tokens, int64_t positions) {
  return OnnxFile()
      .Input("input_ids", {"n", "sequence"}, DType::kInt64)
      .Input("attention_mask", {"n", "sequence"}, DType::kInt64)
      .Weight("words", Wavy({tokens, 4}))
      .Weight("places", Wavy({positions + 1, 4}, 1))
      .Weight("w", Wavy({4, 4}, 2))
      .Constant("axis", Tensor::Scalar(int64_t{1}))
      .Node("counts = CumSum attention_mask axis")
      .Node("a = Gather words input_ids")
      .Node("b = Gather places counts")
      .Node("embedded = Add a b")
      .Node("mixed = MatMul embedded w")
      .Node("states = Tanh mixed");
}

std::string Words(int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += "a ";
  return text;
}

class ImportTextTest : public ImportJobTest {
 protected:
  ImportTextTest() {
    dir_.Write("vocab.txt", kBertVocabulary);
    dir_.Write("rows.csv", Text("body,title,label\nb c,a b d,x\n", Words(198), ",d c b,y\n"));
  }

  absl::StatusOr<Job> TextJob(const OnnxFile& file, const std::string& text_keys = "",
                              const std::string& data_keys = "") {
    return JobFor(file,
                  Text("train: rows.csv, text: {column: body, vocab: vocab.txt, ", text_keys, "}, ",
                       data_keys),
                  kHead);
  }

  static Tensor FirstBatch(const Job& job, const std::string& field) {
    return job.train->Open({}).value()->Next().value().value().tensors.at(field);
  }

  // Tokens in rows of three, as tensors.
  absl::StatusOr<Job> TensorJob(const OnnxFile& file, const std::string& model) {
    SCULL_RETURN_IF_ERROR(WriteSafetensors(
        dir_.Path("rows.safetensors"),
        {{"input_ids", *Tensor::FromValues<int64_t>({2, 3}, {4, 5, 6, 7, 4, 0})},
         {"attention_mask", *Tensor::FromValues<int64_t>({2, 3}, {1, 1, 1, 1, 1, 0})},
         {"label", List({0, 1})}}));
    return JobFor(file, "train: rows.safetensors", model);
  }
};

TEST_F(ImportTextTest, AVocabularyOfAnotherSizeIsRefused) {
  EXPECT_ERROR(TextJob(Encoder(9, 300)), "data.text.vocab", "has 8 tokens", "has 9");
  EXPECT_ERROR(TextJob(Encoder(7, 300)), "data.text.vocab", "has 8 tokens", "has 7");
  EXPECT_ERROR(TextJob(Encoder(16, 300)), "data.text.vocab");
  std::string large = kBertVocabulary;
  for (int i = 8; i < 1018; ++i) large += Text("word", i, "\n");
  dir_.Write("vocab.txt", large);
  EXPECT_OK(TextJob(Encoder(1024, 300)));  // The table is rounded up.
}

TEST_F(ImportTextTest, MpnetsVocabularyGetsItsOwnSpecialTokens) {
  dir_.Write("vocab.txt", Text("<s>\n<pad>\n</s>\n<unk>\n", kBertVocabulary));
  ASSERT_OK_AND_ASSIGN(const Job job, TextJob(Encoder(12, 300), "max_length: 5"));
  EXPECT_THAT(ValuesOf(FirstBatch(job, "input_ids")), ElementsAre(0, 9, 10, 2, 1, 0, 8, 8, 8, 2));
  EXPECT_EQ(PreprocessingOf(job).features[0].special_tokens, "mpnet");
  ASSERT_OK_AND_ASSIGN(const Job bert,
                       TextJob(Encoder(12, 300), "max_length: 5, special_tokens: bert"));
  EXPECT_THAT(ValuesOf(FirstBatch(bert, "input_ids")), ElementsAre(6, 9, 10, 7, 4, 6, 8, 8, 8, 7));
}

TEST_F(ImportTextTest, ATokenizerJsonGivesTheIdsAndThePadding) {
  const auto job_with = [&](const std::string& padding, int64_t tokens, const std::string& keys) {
    dir_.Write(
        "tokenizer.json",
        Text(R"({"pre_tokenizer": {"type": "ByteLevel"},
      "post_processor": {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 2]},
      "model": {"type": "BPE", "merges": ["\u0120 b"], "vocab": {"<s>": 0, ")",
             padding, R"(": 1, "</s>": 2, "\u0120": 3, "a": 4, "b": 5, "c": 6, "\u0120b": 7}}})"));
    return JobFor(Encoder(tokens, 300),
                  "train: rows.csv, text: {column: body, vocab: tokenizer.json, " + keys + "}",
                  kHead);
  };
  ASSERT_OK_AND_ASSIGN(const Job job, job_with("<pad>", 8, "max_length: 6"));
  EXPECT_THAT(ValuesOf(FirstBatch(job, "input_ids")),
              ElementsAre(0, 7, 3, 6, 2, 1, 0, 3, 4, 3, 4, 2));
  EXPECT_OK(PredictorOf(job)->PredictRows({{{"body", "c b"}}}));
  EXPECT_ERROR(job_with("<pad>", 9, ""), "has 8 tokens", "has 9");
  EXPECT_ERROR(job_with("<pad>", 8, "lowercase: true"), "data.text.lowercase");
  EXPECT_ERROR(job_with("<end>", 8, ""), "needs 'padding_token'");
  EXPECT_ERROR(job_with("<end>", 8, "padding_token: <pad>"), "'<pad>', which is not a token");
  EXPECT_OK(job_with("<end>", 8, "padding_token: <end>"));
  EXPECT_ERROR(job_with("\"", 8, ""), "data.text.vocab", "not a tokenizer.json", "line 3");
}

TEST_F(ImportTextTest, ATextIsCutOnlyWhereTheModelsPositionsEnd) {
  for (const std::string keys : {"pad_to_batch: true", "pad_to_batch: false"}) {
    ASSERT_OK_AND_ASSIGN(const Job roomy, TextJob(Encoder(8, 300), keys));
    const std::vector<double> mask = ValuesOf(FirstBatch(roomy, "attention_mask"));
    EXPECT_EQ(std::ranges::count(mask, 1), 4 + 200);
    EXPECT_THAT(roomy.notes, testing::Not(Contains(HasSubstr("cut"))));

    ASSERT_OK_AND_ASSIGN(const Job tight, TextJob(Encoder(8, 37), keys));
    EXPECT_THAT(tight.resolved, HasSubstr("max_length: 37"));
    EXPECT_THAT(tight.notes,
                Contains(testing::AllOf(testing::StartsWith("only the start of each text"),
                                        HasSubstr("37 tokens (1 of 2 rows)"))));
    EXPECT_OK(ExportOf(tight));
  }
}

TEST_F(ImportTextTest, ALengthBeyondThePositionsIsRefusedBeforeTraining) {
  EXPECT_ERROR(TextJob(Encoder(8, 37), "max_length: 38"), "data.text.max_length", "only 37");
  EXPECT_OK(TextJob(Encoder(8, 37), "max_length: 37"));
}

TEST_F(ImportTextTest, ASecondTextColumnIsNotDroppedUnawares) {
  EXPECT_ERROR(TextJob(Encoder(8, 300), "", "columns: {title: text}"), "does not read 'title'");
  EXPECT_THAT(TextJob(Encoder(8, 300)).value().notes, Contains(HasSubstr("and not title")));
  EXPECT_ERROR(JobFor(Encoder(8, 300), "train: rows.csv", kHead), "data.text.column");
}

TEST_F(ImportTextTest, AModelTrainedFromTensorsKeepsItsFreeLength) {
  ASSERT_OK_AND_ASSIGN(const Job job, TensorJob(Encoder(8, 9), kHead));
  EXPECT_THAT(job.resolved, HasSubstr("free_length: true"));
  ASSERT_OK_AND_ASSIGN(const Predictor predictor, PredictorOf(job));
  const auto logits = [&](const Ints& ids, const Ints& mask) {
    const Ints dims = {1, std::ssize(ids)};
    return predictor.Predict({{"input_ids", *Tensor::FromValues(dims, ids)},
                              {"attention_mask", *Tensor::FromValues(dims, mask)}});
  };
  ASSERT_OK_AND_ASSIGN(const TensorMap padded, logits({7, 4, 0, 0, 0}, {1, 1, 0, 0, 0}));
  ASSERT_OK_AND_ASSIGN(const TensorMap bare, logits({7, 4}, {1, 1}));
  EXPECT_THAT(ValuesOf(padded.at("logits")),
              testing::Pointwise(testing::DoubleNear(1e-6), ValuesOf(bare.at("logits"))));
}

TEST_F(ImportTextTest, AFieldIsNotPassedOverForAStoredDefault) {
  const OnnxFile file =
      Encoder(8, 9).Weight("attention_mask", *Tensor::FromValues<int64_t>({1, 3}, {1, 1, 1}));
  EXPECT_ERROR(TensorJob(file, kHead), "model.fed", "[attention_mask]");
  EXPECT_ERROR(TensorJob(file, Text(kHead, ", fed: attention_musk")), "no input 'attention_musk'");
  // The data's second row is masked where the default is not, so the two give different losses.
  const auto loss_of = [&](const OnnxFile& model, const std::string& keys) {
    const Job job =
        TensorJob(model, "head: {from: states, pool: mean, classes: auto}" + keys).value();
    const InferenceModel exported = ExportOf(job).value();
    return Estimator(job.model, job.run).Evaluate(*job.train, exported).value().metrics.at("loss");
  };
  const double with_no_default = loss_of(Encoder(8, 9), "");
  EXPECT_NEAR(loss_of(file, ", fed: [attention_mask]"), with_no_default, 1e-6);
  EXPECT_GT(std::abs(loss_of(file, ", fed: []") - with_no_default), 1e-4);
}

TEST_F(ImportTextTest, AHeadThatNeedsOneLengthKeepsTheDatas) {
  const std::string head = "head: {from: states, pool: flatten, classes: auto}";
  ASSERT_OK_AND_ASSIGN(const Job job, TensorJob(Encoder(8, 9), head));
  EXPECT_THAT(job.resolved, HasSubstr("free_length: false"));
  EXPECT_OK(ExportOf(job));
  EXPECT_ERROR(TensorJob(Encoder(8, 9), head + ", free_length: true"), "model.free_length");
}

}  // namespace
}  // namespace scull
