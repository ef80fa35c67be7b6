// The metrics of models that label each token or pixel.
#include <set>
#include <sstream>
#include <tuple>

#include "scull/estimator/metrics/chunk_metrics.h"
#include "scull/tests/estimator/metrics/measure.h"

namespace scull {
namespace {

using Names = std::vector<std::string>;
using Sentences = std::vector<Names>;

Sentences Split(const Names& lines) {
  Sentences sentences;
  for (const std::string& line : lines) {
    std::istringstream words(line);
    Names& tags = sentences.emplace_back();
    for (std::string tag; words >> tag;) tags.push_back(tag);
  }
  return sentences;
}

// Scores [sentences, length, classes] and labels. Tokens that do not count are strewn among the
// tags, and have random predictions.
TensorMap TokenRows(const Names& classes, const Sentences& actual, const Sentences& predicted) {
  constexpr int64_t kLength = 40;
  const int64_t rows = std::ssize(actual), width = std::ssize(classes);
  const auto number_of = [&](const std::string& tag) {
    return std::ranges::find(classes, tag) - classes.begin();
  };
  std::mt19937 random(1);
  Tensor scores = RandomTensor({rows, kLength, width}, 2);
  Ints labels(rows * kLength, -100);
  for (int64_t row = 0; row < rows; ++row) {
    int64_t token = row * kLength;
    for (size_t i = 0; i < actual[row].size(); ++i, ++token) {
      token += static_cast<int64_t>(random() % 3);
      labels[token] = number_of(actual[row][i]);
      scores.mutable_data<float>()[token * width + number_of(predicted[row][i])] = 2;
    }
  }
  return {{"x", scores}, {"y", *Tensor::FromValues({rows, kLength}, labels)}};
}

MetricFunction ByChunk(const std::string& name, const Names& classes, int64_t axis = -1) {
  return [=](const Features& in) {
    return CallEntry(name, {.prediction = in["x"], .target = in["y"], .class_names = classes},
                     {{"axis", axis}});
  };
}

void ExpectChunkMetrics(const Names& classes, const TensorMap& rows, double precision,
                        double recall, double f1) {
  ExpectMeasured(ByChunk("chunk_precision", classes), rows, precision);
  ExpectMeasured(ByChunk("chunk_recall", classes), rows, recall);
  ExpectMeasured(ByChunk("chunk_f1", classes), rows, f1);
}

// The tags are random, so many break their scheme's rules. The values are those of seqeval 1.2.2.
TEST(ChunkMetricsTest, EqualThoseOfSeqeval) {
  const Names iob = {"O", "B-X", "I-X", "B-Y", "I-Y"};
  ExpectChunkMetrics(iob,
                     TokenRows(iob,
                               Split({"B-X I-Y I-Y B-X I-X I-Y B-Y I-Y O", "I-Y O B-Y I-X",
                                      "I-Y B-X B-X B-Y I-Y I-Y B-Y B-Y B-X B-X B-X I-Y"}),
                               Split({"B-X I-Y B-X I-Y I-X I-X B-Y B-Y B-Y", "I-Y B-Y B-X O",
                                      "I-Y B-X B-X B-Y I-X I-Y I-Y B-Y B-X B-X O I-Y"})),
                     0.42857142857142855, 0.5, 0.4615384615384615);

  const Names ioe = {"I-X", "E-X", "O", "I-Y", "E-Y"};
  ExpectChunkMetrics(ioe,
                     TokenRows(ioe,
                               Split({"I-X E-X E-Y E-Y E-Y O I-X E-Y E-X", "E-X O O I-Y",
                                      "I-Y O E-X O I-Y I-X O E-X I-Y I-Y O O"}),
                               Split({"I-X I-Y E-X E-Y E-X O E-X E-Y E-X", "E-X I-Y O I-Y",
                                      "I-Y E-X E-X I-Y I-Y I-Y O E-X I-Y I-Y E-Y O"})),
                     0.5294117647058824, 0.6, 0.5625);

  const Names iobes = {"O", "B-X", "I-X", "E-X", "S-X", "B-Y", "I-Y", "E-Y", "S-Y"};
  const Names bilou = {"O", "B-X", "I-X", "L-X", "U-X", "B-Y", "I-Y", "L-Y", "U-Y"};
  const TensorMap rows = TokenRows(iobes,
                                   Split({"E-X S-X I-Y S-X S-Y S-X S-Y B-Y O", "I-Y B-Y O I-Y",
                                          "I-X O B-Y E-Y B-Y B-Y S-X E-Y O O O B-Y"}),
                                   Split({"E-X S-X I-Y S-X S-Y S-X S-Y B-Y O", "I-Y O I-X I-Y",
                                          "I-X E-X B-Y E-Y B-Y B-Y S-X E-X O I-X O E-X"}));
  for (const Names& classes : {iobes, bilou})
    ExpectChunkMetrics(classes, rows, 0.7368421052631579, 0.7777777777777778, 0.7567567567567567);
}

// Each chunk as its sentence, first token, last token and type. A chunk is followed to its end.
std::set<std::tuple<size_t, size_t, size_t, std::string>> ChunksIn(const Sentences& sentences) {
  std::set<std::tuple<size_t, size_t, size_t, std::string>> chunks;
  for (size_t row = 0; row < sentences.size(); ++row) {
    const Names& tags = sentences[row];
    for (size_t at = 0; at < tags.size(); ++at) {
      if (tags[at] == "O") continue;
      const size_t first = at;
      const std::string type = tags[at].substr(1);
      while (at + 1 < tags.size() && (tags[at][0] == 'B' || tags[at][0] == 'I') &&
             (tags[at + 1] == "I" + type || tags[at + 1] == "E" + type))
        ++at;
      chunks.emplace(row, first, at, type);
    }
  }
  return chunks;
}

TEST(ChunkMetricsTest, EqualAPlainLoopOnBatchesOfManyLengths) {
  const Names classes = {"B-A", "I-A", "E-A", "S-A", "I-A-B", "B-A-B", "O"};
  std::mt19937 random(5);
  Sentences actual(60), predicted(60);
  for (size_t row = 0; row < actual.size(); ++row) {
    for (size_t left = random() % 13; left > 0; --left) {
      actual[row].push_back(classes[random() % classes.size()]);
      predicted[row].push_back(random() % 4 > 0 ? actual[row].back()
                                                : classes[random() % classes.size()]);
    }
  }
  const auto wanted = ChunksIn(actual), found = ChunksIn(predicted);
  double right = 0;
  for (const auto& chunk : found) right += wanted.contains(chunk) ? 1 : 0;
  const TensorMap rows = TokenRows(classes, actual, predicted);
  const auto all_found = static_cast<double>(found.size());
  const auto all_wanted = static_cast<double>(wanted.size());
  ExpectChunkMetrics(classes, rows, right / all_found, right / all_wanted,
                     2 * right / (all_found + all_wanted));

  // With a symbol for the length, and the classes on the default axis.
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {"batch", "length", std::ssize(classes)});
  const Var y = builder.Input("y", DType::kInt64, {"batch", "length"});
  const Metric metric = ChunkF1Score(Transpose(x, {0, 2, 1}), y, classes);
  EXPECT_TRUE(metric.gathered.empty());
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> counts, RunOnce(metric.statistics, rows));
  EXPECT_DOUBLE_EQ(metric.finish(counts), 2 * right / (all_found + all_wanted));
}

TEST(ChunkMetricsTest, NoChunksGiveZeroAndMistakesAreNamed) {
  const Names classes = {"O", "B", "I"};
  const TensorMap rows = TokenRows(classes, Split({"O O", ""}), Split({"O O", ""}));
  ExpectChunkMetrics(classes, rows, 0, 0, 0);
  EXPECT_ERROR(Measure(ByChunk("chunk_f1", {"O", "NOUN", "B-X"}), rows, 2), "'NOUN'", "B-PER");
  EXPECT_ERROR(Measure(ByChunk("chunk_f1", {}), rows, 2), "names of the classes");
  EXPECT_ERROR(Measure(ByChunk("chunk_f1", classes, 1), rows, 2), "3 classes along axis 1");
}

TEST(ChunkMetricsTest, TellsChunkTagsFromOtherNames) {
  for (const Names& names : Split({"O B-PER I-PER", "O I-LOC", "B I O", "B M E S", "O U-A L-A",
                                   "O B_PER", "O B-creative-work"}))
    EXPECT_TRUE(AreChunkTags(names)) << names.back();
  for (const Names& names :
       Split({"", "O", "S M L", "NOUN VERB", "O PER LOC", "0 1", "O B-", "O B-PER X", "IN EX"}))
    EXPECT_FALSE(AreChunkTags(names)) << testing::PrintToString(names);
}

// Two images of 2 by 3 pixels. Class 3 is predicted only at pixels that do not count.
TEST(PixelMetricsTest, EqualThoseOfScikitLearn) {
  const std::vector<uint8_t> labels = {0, 1, 255, 2, 2, 1, 0, 0, 1, 255, 255, 2};
  const Ints predicted = {0, 2, 3, 2, 1, 1, 0, 1, 1, 3, 0, 2};
  Tensor scores = RandomTensor({2, 4, 2, 3}, 1);
  for (int pixel = 0; pixel < 12; ++pixel)
    scores.mutable_data<float>()[(pixel / 6 * 4 + predicted[pixel]) * 6 + pixel % 6] = 2;
  const TensorMap rows = {{"x", scores}, {"y", *Tensor::FromValues({2, 2, 3}, labels)}};
  const auto entry = [](const char* name) {
    return [name](const Features& in) {
      return CallEntry(name, {in["x"], in["y"]}, {{"ignore_index", 255}});
    };
  };
  ExpectMeasured(entry("mean_iou"), rows, 0.5222222222222223);
  EXPECT_NEAR(Measure(entry("mean_iou"), rows, 1).value(), 0.5222222222222223, 1e-12);
  ExpectMeasured(entry("accuracy"), rows, 2.0 / 3);
  // With one class for each pixel, every micro average is the accuracy.
  for (const auto metric : {Precision, Recall, F1Score}) {
    const auto micro = [metric](const Features& in) {
      return metric(in["x"], in["y"], {.average = "micro", .ignore_index = 255});
    };
    ExpectMeasured(micro, rows, 2.0 / 3);
  }
}

}  // namespace
}  // namespace scull
