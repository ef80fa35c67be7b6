// Later data that differs from training's, and rows that are encoded once.
#include "scull/tests/io/data/table_text.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using CellTexts = std::vector<std::string>;

class EncoderTest : public FittedTableTest {
 protected:
  FittedData Fitted(const CellTexts& values) {
    return FitCells(60, [&](int i, double) { return values[i % values.size()]; }).value();
  }

  // The notes on 20 rows that take these values in turn.
  static absl::StatusOr<CellTexts> NotesOn(const FittedData& fitted, const CellTexts& values,
                                           DataUse use = DataUse::kPrediction,
                                           const EncoderOptions& options = {}) {
    std::vector<RawRow> rows;
    for (int i = 0; i < 20; ++i) rows.push_back({{"x", values[i % values.size()]}, {"y", "1"}});
    CellTexts notes;
    SCULL_ASSIGN_OR_RETURN(const Encoder encoder,
                           Encoder::Create(fitted.preprocessing, 1, options));
    SCULL_RETURN_IF_ERROR(encoder.Encode(RawData::FromRows(rows), use, {}, &notes).status());
    return notes;
  }
};

TEST_F(EncoderTest, EquivalentSpellingsMatch) {
  const auto ids = [&](const CellTexts& trained, const CellTexts& later) {
    return Elements<int64_t>(Predicting(Fitted(trained), later).value(), "x");
  };
  EXPECT_THAT(ids({"FALSE", "TRUE"}, {"1", "0", "yes", "1.0", "2"}), ElementsAre(2, 1, 2, 2, 0));
  EXPECT_THAT(ids({"01234", "02134"}, {"2134", "1234.0", "134"}), ElementsAre(2, 1, 0));
  EXPECT_THAT(ids({"Gravel", "NA", "Paved"}, {"", "PAVED"}), ElementsAre(2, 3));
  EXPECT_THAT(Elements<float>(Predicting(Fitted({"0", "1"}), {"TRUE", "false"}).value(), "numbers"),
              ElementsAre(1, 0));
}

TEST_F(EncoderTest, AColumnThatHasPlainlyChangedIsRefused) {
  const FittedData colours = Fitted({"red", "green"});
  for (const DataUse use : {DataUse::kPrediction, DataUse::kEvaluation}) {
    EXPECT_ERROR(NotesOn(colours, {"rot", "blau"}, use), "column 'x'", "'rot'", "'red'",
                 "allow_changed_columns");
    EXPECT_ERROR(NotesOn(colours, {""}, use), "'x' is empty in all 20 rows");
    EXPECT_ERROR(NotesOn(Fitted({"1.5", "2"}), {"NA"}, use), "'x' is empty in all 20 rows");
  }
  EXPECT_OK(NotesOn(colours, {"rot", "blau"}, DataUse::kHeldOut));
  EXPECT_THAT(
      NotesOn(colours, {"rot", "blau"}, DataUse::kPrediction, {.allow_changed_columns = true})
          .value(),
      ElementsAre(HasSubstr("20 of 20 rows")));
}

TEST_F(EncoderTest, LesserSharesAreReported) {
  const FittedData colours = Fitted({"red", "green"});
  EXPECT_THAT(NotesOn(colours, {"red", "green"}).value(), IsEmpty());
  EXPECT_THAT(NotesOn(colours, {"red", "blue", "", "green"}).value(),
              ElementsAre("no value of 'x' in 10 of 20 rows (5 empty, and 5 that training never "
                          "saw, such as 'blue')"));
  EXPECT_THAT(NotesOn(colours, {"blue"}).value(), ElementsAre(HasSubstr("20 of 20 rows")));
  EXPECT_THAT(NotesOn(Fitted({"1.5", ""}), {"", "3"}).value(), IsEmpty());
  EXPECT_OK(Predicting(colours, {"blue"}));
}

TEST_F(EncoderTest, EmptyCellsAreReportedOnlyIfTrainingMakesThemUnlikely) {
  const FittedData gappy = Fitted({"1.5", "2", "3", "4", ""});
  EXPECT_THAT(NotesOn(gappy, {"", "1", "2"}).value(), IsEmpty());
  EXPECT_THAT(NotesOn(gappy, {"", "", "", "2"}).value(), ElementsAre(HasSubstr("15 of 20 rows")));
}

TEST_F(EncoderTest, KeptRowsGiveTheBatchesThatStreamingDoes) {
  // Over 128 blocks, which makes two windows.
  const std::string padding(9000, 'p');
  const std::string text = TableText("v,kind,note,pad,y", 1100, [&](int i, double a) {
    return Text(a, ",k", i % 7, ",a few words on ", i % 400, ",", padding, ",",
                i % 9 ? Text(i % 2) : "");
  });
  ASSERT_OK_AND_ASSIGN(const FittedData fitted,
                       FitText(text, {.ignore = {"pad"}, .validation = 0.2}));
  const auto dataset = [&](const EncoderOptions& options) {
    return Encoder::Create(fitted.preprocessing, 1, options)
        ->Encode(fitted.train, DataUse::kTraining)
        .value();
  };
  const auto kept = dataset({}), streamed = dataset({.most_kept_bytes = 1000});
  const BatchOptions options{
      .batch_size = 100, .shuffle = true, .seed = 3, .epochs = 2, .part = {1, 3}};
  const auto ours = kept->Open(options, 250).value(), theirs = streamed->Open(options, 250).value();
  int batches = 0;
  while (const std::optional<Batch> wanted = theirs->Next().value()) {
    const Batch batch = ours->Next().value().value();
    EXPECT_EQ(batch.source_rows, wanted->source_rows);
    EXPECT_TRUE(batch.tensors == wanted->tensors);
    EXPECT_EQ(batch.position, wanted->position);
    ++batches;
  }
  EXPECT_EQ(batches, 14);
  EXPECT_FALSE(ours->Next().value().has_value());

  // Kept rows are not read again, but for one block at the start of an epoch.
  dir_.Write("table1.csv", "v,kind,note,pad,y\n");
  EXPECT_OK(kept->Open({}, 5).value()->Next());
  EXPECT_ERROR(streamed->Open({}, 5).value()->Next(), "has changed");
  EXPECT_ERROR(kept->Open({}).value()->Next(), "has changed");
}

}  // namespace
}  // namespace scull
