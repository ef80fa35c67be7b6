// What the command does with other tools' files.
#include "scull/io/tensor_file.h"
#include "scull/tests/support/matchers.h"
#include "scull/tests/support/temp_dir.h"
#include "scull/tests/tools/run_scull.h"

#if SCULL_WITH_IMPORTERS
namespace scull {
namespace {

TEST(ANetWithoutWeights, IsShownButGivesNoResults) {
  const TempDir dir;
  const std::string net = dir.Write("net.prototxt", R"(
    input: "x" input_shape { dim: 1 dim: 2 }
    layer { name: "fc" type: "InnerProduct" bottom: "x" top: "y"
            inner_product_param { num_output: 3 } })");
  const std::string x = dir.Path("x.npy"), converted = dir.Path("net.onnx");
  ASSERT_OK(WriteNpy(x, *Tensor::FromValues<float>({1, 2}, {1, 2})));
  const std::string job = dir.Write(
      "job.yaml", "model: {import: net.prototxt}\ndata: {train: {x: x.npy, label: x.npy}}");
  for (const Words& command :
       {Words{"run", net, "--inputs=" + x}, Words{"predict", net, "--input=" + x},
        Words{"eval", job, "--model=" + net}, Words{"convert", net, converted}}) {
    const Outcome outcome = Scull(command);
    EXPECT_NE(outcome.status, 0) << command[0];
    EXPECT_THAT(outcome.err, testing::HasSubstr("no trained values")) << command[0];
  }
  EXPECT_FALSE(FileSystem::Default().Stat(converted).ok());
  EXPECT_EQ(Scull({"inspect", net}).status, 0);
  EXPECT_EQ(Scull({"inspect", net, "--dot"}).status, 0);
}

}  // namespace
}  // namespace scull
#endif
