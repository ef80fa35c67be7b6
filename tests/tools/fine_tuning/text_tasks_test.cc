// Whole jobs on a Hugging Face model of text, for each task.
#include "scull/tests/tools/fine_tuning/tuning_job.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kColors[] = {"red", "green", "blue"};
constexpr const char* kAnimals[] = {"cat", "dog", "bird"};

std::string Lines(const std::string& header, int rows,
                  const std::function<std::string(int)>& line) {
  std::string text = header;
  for (int row = 0; row < rows; ++row) text += line(row) + "\n";
  return text;
}

// Its colour follows `row`, and its animal and its length follow other parts of that.
std::string Sentence(int row) {
  std::string text = Text("the ", kAnimals[row / 3 % 3], " is");
  for (int more = row / 9 % 4 * 5; more > 0; --more) text += " very";
  return Text(text, " ", kColors[row % 3]);
}

class TextTasksTest : public TuningJobTest {
 protected:
  std::string Colors(int rows) const {
    return dir_.Write("rows.csv", Lines("id,body,color\n", rows, [](int row) {
                        return Text(row, ",", Sentence(row), ",", kColors[row % 3]);
                      }));
  }
  std::string NewTexts() const {
    return dir_.Write("new.csv", "text\na red dog\nthe cat is very blue\n");
  }
};

TEST_F(TextTasksTest, AClassifierFindsItsTextAndGetsANewHead) {
  Colors(300);
  const Json result = ScullJson({"train", Job("bert_body", "", "train: rows.csv, label: color", ""),
                                 "optimizer.learning_rate=0.01", "run.epochs=4"});
  EXPECT_EQ(result["accuracy"], 1);
  for (const char* line : {"task: classification", "fit_head: true", "column: body",
                           "is_final: true", "metric: accuracy"})
    EXPECT_THAT(Resolved(), HasSubstr(line));
  const Json config = ExpectFolderPredictsAlike(NewTexts(), {"text.column=text"});
  ExpectRefused({"predict", final_, "--input=" + NewTexts()}, "add text.column=NAME");
  EXPECT_EQ(config["architectures"][0], "BertForSequenceClassification");
  EXPECT_EQ(config["id2label"], Json::parse(R"({"0": "blue", "1": "green", "2": "red"})"));
  EXPECT_EQ(Predicted(folder_, dir_.Path("rows.csv"))[2][1], "green");
  EXPECT_EQ(ScullJson({"eval", dir_.Path("job.yaml"), "run.model_dir=" + dir_.Path("other"),
                       "--model=" + final_})["accuracy"],
            1);
}

TEST_F(TextTasksTest, TheFittedHeadIsTheFirstCandidateForTheBestModel) {
  Colors(300);
  const auto first_loss = [&](const std::string& fits) {
    const std::string folder = dir_.Path(fits);
    ScullJson({"train", Job("bert_body", "", "train: rows.csv, label: color", ""),
               "run.max_steps=1", "model.fit_head=" + fits, "run.model_dir=" + folder});
    const Words lines = absl::StrSplit(FileContents(folder + "/metrics.jsonl"), '\n');
    return Json::parse(lines[0]);
  };
  const Json fitted = first_loss("true"), random = first_loss("false");
  EXPECT_EQ(fitted["step"], 0);
  EXPECT_EQ(random["step"], 1);
  EXPECT_LT(fitted["loss"], 0.9 * random["loss"].get<double>());
}

TEST_F(TextTasksTest, AHeadThatFitsTheLabelIsKeptInItsOwnOrder) {
  Colors(12);
  ScullJson({"train", Job("bert", "", "train: rows.csv, label: color",
                          "optimizer: {type: sgd, learning_rate: 0}\n")});
  EXPECT_THAT(Resolved(), HasSubstr("keep_head: true"));
  const std::vector<Words> tuned = Predicted(final_, NewTexts(), {"text.column=text"});
  EXPECT_THAT(tuned[0], ElementsAre("row", "prediction", "probability_red", "probability_green",
                                    "probability_blue"));
  EXPECT_NEAR(std::stod(tuned[1][2]), std::stod(Predicted(FixtureFolder("bert"), NewTexts())[1][2]),
              1e-6);
}

TEST_F(TextTasksTest, AKeptHeadIsFittedAgainIfItHasOtherUnitsOrAnotherMeaning) {
  const auto write = [&](const Words& labels) {
    dir_.Write("rows.csv", Lines("text,y\n", 72, [&](int row) {
                 return Text(Sentence(row), ",", labels[row % 3]);
               }));
    std::filesystem::remove_all(dir_.Path("out"));
  };
  const std::string further =
      dir_.Write("further.yaml",
                 "model: {import: tuned}\ndata: {train: rows.csv, eval: rows.csv, label: y}\n");
  const std::tuple<Words, Words, const char*> cases[] = {
      {{"0.5", "1.5", "2.5"}, {"9000.5", "3000.5", "6000.5"}, "r2"},
      {{"1", "0", "0"}, {"0", "1", "1"}, "accuracy"}};
  for (const auto& [first_labels, other_labels, metric] : cases) {
    SCOPED_TRACE(metric);
    write(first_labels);
    ScullJson({"train", Job("bert_body", "", "train: rows.csv, label: y", kLargeSteps),
               "run.max_steps=150"});
    ASSERT_EQ(Scull({"convert", final_, folder_, "--format=huggingface"}).status, 0);
    write(first_labels);
    EXPECT_GT(ScullJson({"train", further})[metric], 0.9);
    write(other_labels);
    EXPECT_GT(ScullJson({"train", further})[metric], 0.9);
    EXPECT_THAT(Resolved(), HasSubstr("keep_head: true"));
  }
}

TEST_F(TextTasksTest, LabelledWordsThatTheModelCannotSeeAreRefused) {
  const auto sentence = [](int words) {
    return Lines("", words, [](int word) { return word % 2 == 0 ? "Ann B-PER" : "lives O"; });
  };
  dir_.Write("short.conll", Lines("", 4, [&](int) { return sentence(4); }));
  dir_.Write("long.conll", sentence(4) + "\n" + sentence(200));
  for (const char* data : {"train: long.conll", "train: short.conll, eval: long.conll"})
    ExpectRefused({"train", Job("bert_body", "", data, "")}, "last words could not be labelled");
}

TEST_F(TextTasksTest, AnEmptyWordOrLabelKeepsItsPlace) {
  dir_.Write("rows.jsonl", R"({"tokens": ["ann", "", "bob", "in"], "tags": ["A", "O", null, "B"]}
                              {"tokens": ["in", "rome"], "tags": ["O", "B"]})");
  EXPECT_THAT(Scull({"tokenize", Job("bert_body", "", "train: rows.jsonl", "")}).out,
              HasSubstr("0: [CLS] ann{A} bob in{B} [SEP]\n"));
}

TEST_F(TextTasksTest, AHeadForOtherClassesIsReplacedEvenIfTheyAreAsMany) {
  dir_.Write("rows.csv", Lines("text,animal\n", 27, [](int row) {
               return Text(Sentence(row), ",", kAnimals[row / 3 % 3]);
             }));
  ScullJson({"train", Job("bert", "", "train: rows.csv, label: animal", "run: {max_steps: 1}\n")});
  EXPECT_THAT(Resolved(), Not(HasSubstr("keep_head")));
  EXPECT_EQ(ExpectFolderPredictsAlike(NewTexts())["id2label"]["0"], "bird");
}

TEST_F(TextTasksTest, TheFolderOfARegressionGivesTheLabelsOwnUnits) {
  dir_.Write("rows.csv", Lines("text,price\n", 72, [](int row) {
               return Text(Sentence(row), ",", 5000.5 + 300 * (row % 3));
             }));
  ScullJson({"train", Job("bert_body", "", "train: rows.csv, label: price", kLargeSteps),
             "run.max_steps=150"});
  EXPECT_EQ(ExpectFolderPredictsAlike(NewTexts())["problem_type"], "regression");
  EXPECT_NEAR(std::stod(Predicted(folder_, dir_.Path("rows.csv"))[3][1]), 5600, 100);
}

TEST_F(TextTasksTest, SeveralTagsForAPairOfTexts) {
  dir_.Write("rows.csv", Lines("premise,hypothesis,tags\n", 36, [](int row) {
               return Text(Sentence(row), ",a ", kColors[row % 2], ",", kColors[row % 2], ";",
                           kAnimals[row / 3 % 3]);
             }));
  ScullJson({"train", Job("bert_body", "", "train: rows.csv, label: tags, columns: {tags: tags}",
                          "run: {max_steps: 2}\n")});
  EXPECT_EQ(ExpectFolderPredictsAlike(dir_.Path("rows.csv"))["problem_type"],
            "multi_label_classification");
  EXPECT_THAT(Scull({"tokenize", dir_.Path("job.yaml")}).out,
              testing::StartsWith("0: [CLS] the cat is red [SEP] a red [SEP]\n"));
  ExpectRefused({"predict", final_, "--input=" + NewTexts(), "text.column=text"},
                "a pair of texts");
}

TEST_F(TextTasksTest, ATaggerLabelsTheFirstPieceOfEachWord) {
  dir_.Write("rows.conll", Lines("", 48, [](int row) {
               return Text(row % 2 == 0 ? "Ann B-PER\nBob I-PER\n" : "cats O\n", "lives O\nin O\n",
                           row % 3 == 0 ? "Oslo" : "Rome", " B-LOC\n. O\n");
             }));
  const std::string job = Job("bert_body", "", "train: rows.conll, validation: 0.25", kLargeSteps);
  EXPECT_THAT(Scull({"tokenize", job, "data.validation=0"}).out,
              HasSubstr("1: [CLS] cat{O} ##s lives{O} in{O} rome{B-LOC} .{O} [SEP]\n"));
  EXPECT_EQ(ScullJson({"train", job, "run.max_steps=60"})["chunk_f1"], 1);
  const std::string input = dir_.Write("new.csv", "text\nAnn Bob lives in Rome.\n");
  Words labels;
  for (const Words& row : Predicted(final_, input)) labels.push_back(row[1] + "/" + row[2]);
  EXPECT_THAT(labels, ElementsAre("word/prediction", "Ann/B-PER", "Bob/I-PER", "lives/O", "in/O",
                                  "Rome/B-LOC", "./O"));
  EXPECT_EQ(ExpectFolderPredictsAlike(input)["architectures"][0], "BertForTokenClassification");
  std::string too_long = "text\n";
  for (int word = 0; word < 200; ++word) too_long += "in ";
  EXPECT_THAT(Scull({"predict", final_, "--input=" + dir_.Write("long.csv", too_long)}).err,
              HasSubstr("the later words get no label"));
  ASSERT_EQ(Scull({"convert", final_, dir_.Path("tagger.onnx")}).status, 0);
  EXPECT_EQ(Predicted(dir_.Path("tagger.onnx"), input)[5][2], "B-LOC");
  const Words lines = absl::StrSplit(
      Scull({"tokenize", final_, "--input=" + dir_.Path("rows.conll"), "--json"}).out, '\n');
  EXPECT_EQ(Json::parse(lines[1]), Json::parse(R"({"input_ids": [2, 15, 18, 23, 10, 22, 5, 3],
      "trained": [false, true, false, true, true, true, true, false]})"));
}

TEST_F(TextTasksTest, NumberedLabelsOfWordsTakeTheirNamesFromTheConfig) {
  const std::string rows =
      Lines("", 12, [](int) { return R"({"tokens": ["in", "Oslo"], "ner": [0, 1], "id": 4})"; });
  dir_.Write("rows.jsonl", rows);
  const std::string job =
      Job("bert_body", "", "train: rows.jsonl, label: ner, classes: [O, B-LOC]", "");
  EXPECT_THAT(Scull({"tokenize", job}).out, HasSubstr("[CLS] in{O} oslo{B-LOC} [SEP]"));
  dir_.Write("rows.jsonl", rows + R"({"tokens": ["a", "red", "dog"], "ner": [0, 0]})");
  ExpectRefused({"train", job}, "rows.jsonl:13: 'ner' has 2 labels, but 'tokens' has 3 words");
}

TEST_F(TextTasksTest, ARerankerIsTrainedAndJudgedQueryByQuery) {
  // The rows of a query are far apart.
  dir_.Write("rows.csv", Lines("query_id,query,passage,relevant\n", 120, [](int row) {
               return Text("q", row % 40, ",a ", kAnimals[row % 3], ",",
                           row / 40 == row % 2 ? "good" : "bad", " dog,",
                           row / 40 == row % 2 ? 1 : 0);
             }));
  const std::string job =
      Job("bert_body", "", "train: rows.csv, label: relevant, group: query_id, validation: 0.2",
          Text(kLargeSteps, "metrics: [mrr, ndcg, concordance]\nrun: {max_steps: 30}\n"));
  EXPECT_EQ(ScullJson({"train", job})["mrr"], 1);
  EXPECT_THAT(Resolved(), HasSubstr("pairwise"));
  EXPECT_EQ(
      ScullJson({"train", job, "loss=listwise", "run.model_dir=" + dir_.Path("other")})["ndcg"], 1);
  ExpectFolderPredictsAlike(dir_.Path("rows.csv"), {"text.column=query,passage"});
  ExpectRefused({"train", job, "data.group=", "run.model_dir=" + dir_.Path("none")}, "data.group");
}

TEST_F(TextTasksTest, EmbeddingsLearnFromPairsTripletsAndScores) {
  dir_.Write("rows.csv", Lines("anchor,positive,negative,score\n", 36, [](int row) {
               return Text(Sentence(row), ",", kAnimals[row % 3], ",", kAnimals[(row + 1) % 3], ",",
                           row % 3 == 0 ? 5 : 0);
             }));
  const std::string job = Job("bert_body", "", "train: rows.csv, eval: rows.csv",
                              Text(kLargeSteps, "run: {max_steps: 80}\n"));
  EXPECT_EQ(ScullJson({"train", job})["match_accuracy"], 1);
  EXPECT_EQ(ExpectFolderPredictsAlike(NewTexts())["architectures"][0], "BertModel");
  EXPECT_THAT(FileContents(folder_ + "/modules.json"), HasSubstr("Normalize"));
  EXPECT_EQ(Predicted(final_, dir_.Path("rows.csv"), {"text.column=negative"})[0].size(), 17);
  EXPECT_LT(
      ScullJson({"train", job, "loss=triplet", "run.model_dir=" + dir_.Path("triplets")})["loss"],
      0.01);
  const Json scored = ScullJson({"train", job, "loss=cosine", "data.label=score",
                                 "data.text.column=[anchor, positive]",
                                 "run.model_dir=" + dir_.Path("scores"), "run.max_steps=200"});
  EXPECT_GT(scored["pearson"], 0.9);
}

TEST_F(TextTasksTest, ARunWithGroupedBatchesResumesToTheSameBits) {
  Colors(300);
  const std::string job =
      Job("bert_body", "", "train: rows.csv, label: color, batch_size: 4",
          "optimizer: {learning_rate: 0.01}\nexport: {best: {is_final: false}}\n");
  ScullJson(
      {"train", job, "run.max_steps=80", "run.threads=1", "run.model_dir=" + dir_.Path("whole")});
  ScullJson({"train", job, "run.max_steps=55", "run.threads=2"});
  EXPECT_EQ(ScullJson({"train", job, "run.max_steps=80"})["steps_run"], 25);
  EXPECT_EQ(Predicted(final_, dir_.Path("rows.csv")),
            Predicted(dir_.Path("whole/export/final"), dir_.Path("rows.csv")));
}

TEST_F(TextTasksTest, AHeadOfTheJobsOwnTrainsButHasNoClassInTransformers) {
  Colors(12);
  ScullJson({"train",
             Job("bert_body", "freeze: ['bert.embeddings.*'], head: {classes: auto, pool: first}",
                 "train: rows.csv, label: color", "run: {max_steps: 2}\n")});
  ExpectRefused({"convert", final_, folder_, "--format=huggingface"}, "write ONNX instead");
}

TEST_F(TextTasksTest, WhatIsAmbiguousOrImpossibleIsRefusedWithItsKey) {
  dir_.Write("rows.csv", Lines("subject,body,color\n", 9, [](int row) {
               return Text(Sentence(row), ",", Sentence(row + 1), ",", kColors[row % 3]);
             }));
  const std::string job = Job("bert_body", "", "train: rows.csv, label: color", "");
  ExpectRefused({"train", job}, "needs text.column, to say which of subject, body");
  ExpectRefused({"train", job, "data.text.column=body", "data.text.max_length=25"},
                "positions for only 24");
  ExpectRefused({"train", job, "data.text.column=body", "model.task=segmentation"},
                "cannot do the task");
  ExpectRefused({"train", job, "data.text.column=body", "model.keep_head=true"},
                "has no head for classification");
  ExpectRefused({"train", job, "data.text.column=body", "model.import=" + FixtureFolder("ernie")},
                "no tokenizer.json");
  ExpectRefused({"train", job, "model.import=" + FixtureFolder("resnet")},
                "has no column of images");
}

}  // namespace
}  // namespace scull
