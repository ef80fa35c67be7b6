// A program that names only some fields of an options struct must compile without a warning under
// -Wextra. So each field needs a default in its declaration, even if that is only `= {}`.
#include <gmock/gmock.h>

#include "scull/estimator/config/job.h"
#include "scull/estimator/generator.h"
#include "scull/estimator/predictor.h"
#include "scull/io/data/fit_options.h"
#include "scull/io/formats/imported_model.h"
#include "scull/operators/operators.h"

namespace scull {
namespace {

#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wmissing-field-initializers"

TEST(BraceOptions, FieldsThatAreLeftOutKeepTheirDefaultsWithoutAWarning) {
  EXPECT_EQ(ExecutorOptions{.threads = 2}.device, "cpu");
  EXPECT_FALSE(PassOptions{.fuse = false}.packed_bytes);
  EXPECT_FALSE(PredictorOptions{.executor = {.threads = 2}}.on_note);
  EXPECT_FALSE(GenerationOptions{.max_tokens = 8}.temperature);
  EXPECT_FALSE(JobOptions{.overrides = {"run.seed=1"}}.preprocessing);
  EXPECT_FALSE(FitOptions{.labels = {"y"}}.split);
  EXPECT_FALSE(RawDataOptions{.csv = {.delimiter = ";"}}.csv.quotes);
  EXPECT_FALSE(ImportOptions{.freeze = {"*"}}.parameters);
  EXPECT_FALSE(AttentionOptions{.scale = 1}.mask);
  EXPECT_THAT(LoraOptions{.rank = 4}.targets, testing::IsEmpty());
}

#pragma GCC diagnostic pop

}  // namespace
}  // namespace scull
