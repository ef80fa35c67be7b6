// The example configs and the reference page, through the real command.

#include "absl/strings/str_split.h"
#include "nlohmann/json.hpp"
#include "scull/estimator/settings/declared_settings.h"
#include "scull/tests/support/fashion_mnist.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/tools/process.h"

namespace scull {
namespace {

class ExamplesTest : public testing::Test {
 protected:
  ExamplesTest() { EXPECT_EQ(Process({SCULL_MAKE_DATA, dir_.path()}).Wait().status, 0); }

  nlohmann::json Run(const std::string& command, const std::string& config,
                     std::vector<std::string> words) const {
    words.insert(words.begin(), {SCULL_COMMAND, command, SCULL_SOURCE_DIR "/examples/" + config,
                                 "--json", "run.model_dir=" + dir_.Path("out")});
    const Outcome outcome = Process(words).Wait();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return nlohmann::json::parse(outcome.out);
  }

  TempDir dir_;
  std::string order_ = "data.train=" + dir_.Path("order.safetensors");
};

// The counts are PyTorch's for the same layers.
TEST_F(ExamplesTest, TheLargeModelsHaveTheirUsualSizes) {
  SKIP_WITHOUT_FASHION_MNIST();
  const std::vector<std::string> data = WithFashionMnist({});
  EXPECT_EQ(Run("inspect", "resnet18/resnet18.yaml", data)["parameters"], 11'172'810);
  EXPECT_EQ(Run("inspect", "mobilenet_v1/mobilenet_v1.yaml", data)["parameters"], 3'216'650);
  EXPECT_EQ(Run("inspect", "sequence/transformer.yaml", {order_})["parameters"], 5'242'378);
}

TEST_F(ExamplesTest, TheLstmLearnsTheOrderTask) {
  EXPECT_GT(
      Run("train", "sequence/lstm.yaml", {order_, "run.max_steps=600"})["accuracy"].get<double>(),
      0.5);
}

TEST_F(ExamplesTest, ABagOfTokensDoesNot) {
  EXPECT_LT(Run("train", "sequence/bag.yaml", {order_})["accuracy"].get<double>(), 0.15);
}

TEST_F(ExamplesTest, TheRecommenderLearnsTastes) {
  const std::string clicks = "data.train=" + dir_.Path("clicks.safetensors");
  EXPECT_GT(Run("train", "recommender/recommender.yaml", {clicks})["accuracy"].get<double>(), 0.85);
}

TEST_F(ExamplesTest, TheSalesOfEachShopAreForecast) {
  const std::string sales = "data.train=" + dir_.Path("sales.csv");
  EXPECT_GT(Run("train", "jobs/sales.yaml", {sales, "run.epochs=5"})["r2"].get<double>(), 0.98);
}

TEST_F(ExamplesTest, ALayerAndAnOpFromOutsideTheTreeTrain) {
  const std::string config = SCULL_SOURCE_DIR "/examples/recommender/recommender.yaml";
  const auto accuracy = [&](const std::string& activation) {
    const Outcome outcome =
        Process({SCULL_CUSTOM_LAYER, config, "data.train=" + dir_.Path("clicks.safetensors"),
                 "export.best=", "run.model_dir=" + dir_.Path(activation),
                 "model.layers.7=" + activation})
            .Wait();
    EXPECT_THAT(outcome.out, testing::StartsWith("accuracy ")) << outcome.err;
    return std::stod(outcome.out.substr(outcome.out.find(' ')));
  };
  EXPECT_GT(accuracy("mish"), 0.85);
  EXPECT_LT(accuracy("reverse_gradient"), 0.65);  // The layers below it learn to do worse.
}

TEST(ReferencePageTest, IsWhatTheCommandPrints) {
  EXPECT_EQ(FileContents(SCULL_SOURCE_DIR "/docs/reference/catalogue.md"),
            Process({SCULL_COMMAND, "catalogue"}).Wait().out)
      << "run: build/bin/scull catalogue > docs/reference/catalogue.md";
  const Outcome typo = Process({SCULL_COMMAND, "catalogue", "conv2"}).Wait();
  EXPECT_EQ(typo.status, 2);
  EXPECT_THAT(typo.err, testing::HasSubstr("did you mean 'conv2d'"));
}

// The first row of a table on that page of the manual whose first cell names `name`; or "".
std::string RowFor(const std::string& page, const std::string& name) {
  const std::vector<std::string> lines =
      absl::StrSplit(FileContents(SCULL_SOURCE_DIR "/docs/reference/" + page), '\n');
  for (const std::string& line : lines) {
    if (line.starts_with("| ") && line.find("`" + name + "`") < line.find('|', 1)) return line;
  }
  return "";
}

TEST(ReferencePageTest, TheManualHasEveryRunSettingAndTheDefaultsOfResolvedConfigs) {
  for (const RunSetting& setting : DefaultSettings()) {
    const std::string member = setting.key.starts_with("export.best.")
                                   ? "best." + setting.name
                                   : setting.name.substr(0, setting.name.find('.'));
    EXPECT_NE(RowFor("cpp.md", member), "") << member;
    if (setting.key.empty()) continue;
    const std::vector<std::string> cells = absl::StrSplit(RowFor("config.md", setting.key), '|');
    ASSERT_GT(cells.size(), 2) << setting.key;
    if (setting.printed != Printed::kAlways) continue;
    const std::vector<std::string> defaults = absl::StrSplit(cells[2], absl::ByAnyChar(" ,`"));
    EXPECT_THAT(defaults, testing::Contains(setting.config_default.value_or(ValueText(setting))))
        << setting.key;
  }
}

}  // namespace
}  // namespace scull
