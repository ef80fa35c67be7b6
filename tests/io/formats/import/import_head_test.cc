// Where a new head cuts an imported model, and how it reads the features there.
#include "scull/io/safetensors.h"
#include "scull/tests/io/formats/import/import_job.h"

namespace scull {
namespace {

using testing::HasSubstr;

constexpr char kDepthwise[] = "attribute {name: 'group' i: 4}";

// Two layers on an image of four channels. `inner` is what a third would read.
OnnxFile ConvBody() {
  return OnnxFile()
      .Input("x", {"n", 4, 2, 2})
      .Weight("w1", Wavy({4, 4, 1, 1}))
      .Weight("w2", Wavy({4, 4, 1, 1}, 1))
      .Node("a = Conv x w1")
      .Node("b = Conv a w2")
      .Node("inner = Relu b");
}

// A third layer of that width gives `c`, and `nodes` follow it.
OnnxFile ConvNet(int64_t width, const std::vector<std::string>& nodes) {
  OnnxFile file = ConvBody().Weight("w3", Wavy({width, 4, 1, 1}, 2)).Node("c = Conv inner w3");
  for (const std::string& node : nodes) file.Node(node);
  return file;
}

// Likewise, for a sequence of four features.
OnnxFile DenseNet(int64_t width, const std::vector<std::string>& nodes) {
  OnnxFile file = OnnxFile()
                      .Input("x", {"n", 3, 4})
                      .Weight("w1", Wavy({4, 4}))
                      .Weight("w2", Wavy({4, 4}, 1))
                      .Weight("w3", Wavy({4, width}, 2))
                      .Node("a = MatMul x w1")
                      .Node("b = MatMul a w2")
                      .Node("inner = Relu b")
                      .Node("c = MatMul inner w3");
  for (const std::string& node : nodes) file.Node(node);
  return file;
}

OnnxFile WithOutputs(OnnxFile file, const std::vector<std::string>& names) {
  for (const std::string& name : names) file.graph().add_output()->set_name(name);
  return file;
}

class ImportHeadTest : public ImportJobTest {
 protected:
  // A job with two rows for the file's input, and a new head.
  absl::StatusOr<Job> HeadJob(const OnnxFile& file, const std::string& keys = "") {
    Ints dims;
    for (const onnx::Dimension& size :
         file.model.graph().input(0).type().tensor_type().shape().dim())
      dims.push_back(dims.empty() ? 2 : size.dim_value());
    SCULL_RETURN_IF_ERROR(WriteSafetensors(dir_.Path("rows.safetensors"),
                                           {{"x", Wavy(dims)}, {"label", List({0, 1})}}));
    return JobFor(file, "train: rows.safetensors", Text("head: {classes: auto, ", keys, "}"));
  }

  // The resolved config, or the error.
  std::string Outcome(const OnnxFile& file, const std::string& keys = "") {
    const absl::StatusOr<Job> job = HeadJob(file, keys);
    return job.ok() ? job->resolved : std::string(job.status().message());
  }

  static auto CutsAt(const std::string& tensor) { return HasSubstr("from: " + tensor + "\n"); }

  int64_t FeaturesOfHead(const OnnxFile& file, const std::string& keys = "") {
    return ExportOf(HeadJob(file, keys).value()).value().weights.at("head.weight").dims()[1];
  }
};

TEST_F(ImportHeadTest, AClassifiersLastLayerIsReplaced) {
  for (const OnnxFile& file :
       {DenseNet(5, {}), DenseNet(5, {"out = Softmax c"}), DenseNet(1, {"out = Sigmoid c"}),
        DenseNet(4, {"sizes = Shape a", "out = Reshape c sizes"}), ConvNet(5, {}),
        ConvNet(200, {"out = GlobalAveragePool c"}), DenseNet(64, {}),
        // SqueezeNet, with and without its softmax.
        ConvNet(1000, {"r = Relu c", "out = GlobalAveragePool r"}),
        ConvNet(64, {"r = Relu c", "p = GlobalAveragePool r", "f = Flatten p", "out = Softmax f"})})
    EXPECT_THAT(Outcome(file), CutsAt("inner"));
}

TEST_F(ImportHeadTest, ABackboneIsKeptWhole) {
  for (const OnnxFile& file :
       {DenseNet(4, {"out = Add c a"}), DenseNet(4, {"out = Add c x"}),
        DenseNet(32, {"out = Tanh c"}), ConvNet(32, {"out = Relu c"}),
        // The ends of MobileNetV2, of EfficientNet and of MobileNetV1, with their norms folded.
        ConvNet(160, {"r = Clip c", "p = GlobalAveragePool r", "out = Flatten p"}),
        ConvNet(40, {"s = Sigmoid c", "r = Mul c s", "out = GlobalAveragePool r"}),
        ConvNet(128, {"r = Relu c", "out = GlobalAveragePool r"}),
        // A block whose shortcut is a convolution.
        ConvNet(16, {"shortcut = Conv x w3", "out = Add c shortcut"})})
    EXPECT_THAT(Outcome(file), CutsAt("out"));
}

TEST_F(ImportHeadTest, ASeparableConvolutionIsNoHeadOnlyIfItEndsAStage) {
  const auto separable = [](int64_t width) {
    return ConvBody()
        .Weight("each", Wavy({4, 1, 1, 1}))
        .Weight("project", Wavy({width, 4, 1, 1}))
        .Node("d = Conv inner each", kDepthwise)
        .Node("r = Clip d")
        .Node("out = Conv r project");
  };
  EXPECT_THAT(Outcome(separable(24)), CutsAt("out"));
  EXPECT_ERROR(HeadJob(separable(10)), "model.head.from", "'r'", "'out'");
  for (const int64_t classes : {10, 32})
    EXPECT_ERROR(HeadJob(separable(classes).Node("scores = GlobalAveragePool out")),
                 "model.head.from", "'r'", "'scores'");
}

TEST_F(ImportHeadTest, AnActivatedLayerAsWideAsSomeClassesIsAskedAbout) {
  const OnnxFile wide_filter = ConvBody()
                                   .Weight("w3", Wavy({10, 4, 2, 2}))
                                   .Node("c = Conv inner w3")
                                   .Node("r = Relu c")
                                   .Node("out = GlobalAveragePool r");
  for (const OnnxFile& file :
       {wide_filter, DenseNet(26, {"out = Relu c"}), DenseNet(100, {"out = Tanh c"}),
        DenseNet(200, {"out = Relu c"}), ConvNet(10, {"r = Clip c", "out = GlobalAveragePool r"})})
    EXPECT_ERROR(HeadJob(file), "model.head.from", "'inner'", "'out'");
}

TEST_F(ImportHeadTest, ABareLayerAsWideAsFeaturesIsAskedAbout) {
  for (const OnnxFile& file :
       {ConvNet(64, {"out = Identity c"}), DenseNet(512, {"out = Identity c"}),
        ConvNet(256, {"out = GlobalAveragePool c"})})
    EXPECT_ERROR(HeadJob(file), "model.head.from", "'inner'", "'out'");
  const OnnxFile pooled_first = ConvBody()
                                    .Weight("w3", Wavy({32, 4, 1, 1}))
                                    .Node("pooled = GlobalAveragePool inner")
                                    .Node("out = Conv pooled w3");
  EXPECT_THAT(Outcome(pooled_first), CutsAt("pooled"));
}

TEST_F(ImportHeadTest, OfSeveralOutputsTheDeepestFeaturesOrTheScoresAreTaken) {
  OnnxFile stages = ConvNet(4, {"early = Add c a", "d = Conv early w1", "e = Conv d w2"});
  EXPECT_THAT(Outcome(WithOutputs(stages.Node("late = Add e early"), {"early", "late"})),
              CutsAt("late"));
  // The first stage alone would look like a head.
  EXPECT_THAT(Outcome(WithOutputs(stages, {"c", "late"})), CutsAt("late"));
  const OnnxFile pooler = DenseNet(4, {"states = Add c a", "d = MatMul states w1", "p = Tanh d"});
  EXPECT_THAT(Outcome(WithOutputs(pooler, {"states", "p"})), CutsAt("states"));
  const OnnxFile chooser = DenseNet(5, {"scores = Softmax c", "choice = ArgMax scores"});
  ASSERT_OK_AND_ASSIGN(const Job job, HeadJob(WithOutputs(chooser, {"choice", "scores"})));
  EXPECT_EQ(job.run.model_info.metadata.at(kImportedOutputsKey), "scores\tscores\n");
}

TEST_F(ImportHeadTest, AnEndThatMayBeEitherIsAskedAboutAndANamedCutIsKept) {
  for (const OnnxFile& file :
       {DenseNet(2, {"out = Tanh c"}), ConvNet(10, {"r = Relu c", "out = GlobalAveragePool r"})})
    EXPECT_ERROR(HeadJob(file), "model.head.from", "'inner'", "'out'");
  EXPECT_THAT(Outcome(DenseNet(4, {"out = Add c a"}), "from: inner"), CutsAt("inner"));
}

TEST_F(ImportHeadTest, PoolingKeepsTheChannelsWhereverTheyAre) {
  const OnnxFile keras =
      ConvNet(32, {"r = Relu c"})
          .Node("out = Transpose r", "attribute {name: 'perm' ints: [0, 2, 3, 1]}");
  EXPECT_EQ(FeaturesOfHead(keras), 32);
  EXPECT_EQ(FeaturesOfHead(keras, "layout: standard"), 2);
  const OnnxFile reshaped = ConvNet(32, {"r = Relu c", "p = GlobalAveragePool r"})
                                .Constant("sizes", List({-1, 1, 1, 32}))
                                .Node("out = Reshape p sizes");
  EXPECT_EQ(FeaturesOfHead(reshaped, "from: out"), 32);
  const OnnxFile sound = OnnxFile()
                             .Input("x", {"n", 1, 7})
                             .Weight("w", Wavy({32, 1, 3}))
                             .Node("c = Conv x w")
                             .Node("out = Relu c");
  EXPECT_EQ(FeaturesOfHead(sound), 32);
  EXPECT_EQ(FeaturesOfHead(DenseNet(32, {"out = Tanh c"})), 32);
}

}  // namespace
}  // namespace scull
