// How the pixels of image files reach an imported model.
#include <filesystem>

#include "absl/strings/escaping.h"
#include "scull/tests/io/formats/import/import_job.h"

namespace scull {
namespace {

using testing::DoubleNear;
using testing::HasSubstr;
using testing::Pointwise;

// A PNG file of a black pixel beside a white one.
constexpr char kTwoPixels[] =
    "89504e470d0a1a0a0000000d4948445200000002000000010800000000d14920560000"
    "000b49444154789c6360f80f000102010042bebc680000000049454e44ae426082";
constexpr char kToPlanes[] = "attribute {name: 'perm' ints: [0, 3, 1, 2]}";

// The first three of its four scores are the means of the channels of `planes`.
OnnxFile EndingInMeans(OnnxFile file, const std::string& planes) {
  return file.Weight("w", Matrix({4, 3, 1, 1}, {1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0}))
      .Node("c = Conv " + planes + " w")
      .Node("pooled = GlobalAveragePool c")
      .Node("y = Flatten pooled");
}

OnnxFile ChannelsFirst() { return EndingInMeans(OnnxFile().Input("x", {"n", 3, 2, 2}), "x"); }

class ImportImagesTest : public ImportJobTest {
 protected:
  ImportImagesTest() {
    for (const std::string folder : {"photos/0", "photos/1"}) {
      std::filesystem::create_directories(dir_.Path(folder));
      dir_.Write(folder + "/a.png", absl::HexStringToBytes(kTwoPixels));
    }
  }

  absl::StatusOr<Job> PhotoJob(const OnnxFile& file, const std::string& image_keys = "") {
    return JobFor(file, Text("train: photos, image: {", image_keys, "}"));
  }

  // What the job's model gives for an image whose red is 255, green 102 and blue 51.
  static std::vector<double> Scores(const absl::StatusOr<Job>& job) {
    EXPECT_OK(job.status());
    if (!job.ok()) return {};
    const ImageOptions image = PreprocessingOf(*job).features[0].image;
    std::vector<uint8_t> pixels;
    for (const uint8_t value : {255, 102, 51})
      pixels.resize(pixels.size() + image.height * image.width, value);
    const TensorMap batch = {
        {"image", *Tensor::FromValues({1, 3, image.height, image.width}, pixels)},
        {"label", List({0})}};
    std::vector<double> scores =
        ValuesOf(Trainer::Create(job->model, batch).value().Predict(batch).value().at("logits"));
    scores.resize(3);
    return scores;
  }

  static auto Are(const std::vector<double>& scores) { return Pointwise(DoubleNear(1e-3), scores); }
};

TEST_F(ImportImagesTest, AChannelsLastModelGetsWholeImagesInItsLayout) {
  const auto keras = [](const Shape& shape) {
    return EndingInMeans(OnnxFile().Input("x", shape).Node("t = Transpose x", kToPlanes), "t");
  };
  for (const auto& [shape, keys, sizes] :
       {std::tuple{Shape{"n", "h", "w", 3}, "", Ints{3, 224, 224}},
        std::tuple{Shape{"n", "h", "w", "c"}, "size: 5", Ints{3, 5, 5}},
        std::tuple{Shape{"n", 3, 8, 3}, "", Ints{3, 3, 8}},
        std::tuple{Shape{"n", 6, 8, 3}, "size: 4", Ints{3, 4, 4}}}) {
    const absl::StatusOr<Job> job = PhotoJob(keras(shape), Text("normalize: unit, ", keys));
    ASSERT_THAT(Scores(job), Are({1, 0.4, 0.2})) << ToString(shape);
    EXPECT_EQ(job->train->fields()[0].row_dims, sizes);
    EXPECT_THAT(job->resolved, HasSubstr("layout: channels_last"));
  }
}

TEST_F(ImportImagesTest, ALayoutThatTheFileDoesNotShowIsAskedFor) {
  const OnnxFile flat =
      OnnxFile()
          .Input("x", {"n", 6})
          .Weight("w", Matrix({6, 3}, {1, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, 0, 0}))
          .Node("y = MatMul x w");
  const std::string keys = "size: [1, 2], normalize: unit";
  EXPECT_ERROR(PhotoJob(flat, keys), "data.image.layout", "channels_first", "channels_last");
  EXPECT_THAT(Scores(PhotoJob(flat, keys + ", layout: channels_last")), Are({1, 0.4, 0.2}));
  EXPECT_THAT(Scores(PhotoJob(flat, keys + ", layout: channels_first")), Are({1, 1, 0.4}));
}

TEST_F(ImportImagesTest, AGreyModelNeedsNoAxisForItsChannel) {
  const OnnxFile file = OnnxFile()
                            .Input("x", {"n", 2, 4})
                            .Weight("w", Wavy({8, 2}))
                            .Node("flat = Flatten x")
                            .Node("y = MatMul flat w");
  ASSERT_OK_AND_ASSIGN(const Job job, PhotoJob(file, "normalize: unit"));
  EXPECT_EQ(job.train->fields()[0].row_dims, (Ints{1, 2, 4}));
}

TEST_F(ImportImagesTest, ARangeThatTheFileDoesNotShowIsAskedFor) {
  EXPECT_ERROR(PhotoJob(ChannelsFirst()), "data.image.normalize", "imagenet", "centered", "unit",
               "none", "caffe");
  EXPECT_THAT(Scores(PhotoJob(ChannelsFirst(), "normalize: unit")), Are({1, 0.4, 0.2}));
  EXPECT_THAT(Scores(PhotoJob(ChannelsFirst(), "std: 0.5")), Are({2, 0.8, 0.4}));
  EXPECT_THAT(Scores(PhotoJob(ChannelsFirst(), "normalize: caffe")),
              Are({51 - 103.939, 102 - 116.779, 255 - 123.68}));
}

TEST_F(ImportImagesTest, TheRangeAndColourOrderComeFromTheMetadata) {
  const OnnxFile centred =
      WithMetadata(ChannelsFirst(), "Image.NominalPixelRange", "Normalized_1_1");
  EXPECT_THAT(Scores(PhotoJob(centred)), Are({1, -0.2, -0.6}));
  EXPECT_THAT(Scores(PhotoJob(WithMetadata(centred, "image.bitmappixelformat", "BGR8"))),
              Are({-0.6, -0.2, 1}));
}

TEST_F(ImportImagesTest, AModelThatNormalisesGetsTheRangeThatItNormalisesFrom) {
  const auto normalising = [](const std::vector<float>& mean, float deviation) {
    return EndingInMeans(OnnxFile()
                             .Input("x", {"n", 3, 2, 2})
                             .Weight("mean", Matrix({3, 1, 1}, mean))
                             .Constant("deviation", Tensor::Scalar(deviation))
                             .Node("centred = Sub x mean")
                             .Node("scaled = Div centred deviation"),
                         "scaled");
  };
  EXPECT_THAT(Scores(PhotoJob(normalising({0, 0, 0}, 255))), Are({1, 0.4, 0.2}));
  EXPECT_THAT(Scores(PhotoJob(normalising({127.5, 127.5, 127.5}, 127.5))), Are({1, -0.2, -0.6}));
  EXPECT_THAT(Scores(PhotoJob(normalising({0.5, 0.5, 0.5}, 0.25))), Are({2, -0.4, -1.2}));
  // These are ImageNet's means with blue first.
  EXPECT_THAT(Scores(PhotoJob(normalising({104, 117, 123}, 1))), Are({-53, -15, 132}));
  // Inception turns pixels that are normalised already into another normalisation.
  EXPECT_ERROR(PhotoJob(normalising({0.07, 0.2, 0.42}, 2.2)), "data.image.normalize");
}

TEST_F(ImportImagesTest, ACaffeNetGetsBlueFirstOrIsAskedAbout) {
  const auto job_for = [this](const std::string& first_layer, const std::string& image_keys) {
    dir_.Write("net.prototxt", first_layer + R"(
        layer {name: "fc" type: "InnerProduct" bottom: "data" top: "fc"
               inner_product_param {num_output: 3 bias_term: false}
               blobs {shape {dim: [3, 3]} data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}})");
    return LoadJob(
        dir_.Write("job.yaml", Text("model: {import: net.prototxt}\n",
                                    "data: {train: photos, image: {", image_keys, "}}")));
  };
  const std::string deploy = R"(input: "data" input_shape {dim: [1, 3, 1, 1]})";
  EXPECT_ERROR(job_for(deploy, "normalize: unit"), "data.image.order", "bgr", "rgb");
  EXPECT_THAT(Scores(job_for(deploy, "normalize: unit, order: bgr")), Are({0.2, 0.4, 1}));
  const std::string training = R"(layer {name: "rows" type: "Data" top: "data"
      transform_param {crop_size: 1 mean_value: [50, 50, 50]}})";
  EXPECT_THAT(Scores(job_for(training, "")), Are({1, 52, 205}));
}

TEST_F(ImportImagesTest, AModelThatTakesBytesGetsThemAsTheyAre) {
  const OnnxFile file = EndingInMeans(OnnxFile()
                                          .Input("x", {"n", 3, 2, 2}, DType::kUInt8)
                                          .Node("floats = Cast x", "attribute {name: 'to' i: 1}"),
                                      "floats");
  EXPECT_THAT(Scores(PhotoJob(file)), Are({255, 102, 51}));
  EXPECT_ERROR(PhotoJob(file, "normalize: imagenet"), "data.image.normalize", "takes bytes");
}

TEST_F(ImportImagesTest, AColumnBesideTheImageIsNotDroppedUnawares) {
  dir_.Write("rows.csv", "photo,size,label\nphotos/0/a.png,3,0\nphotos/1/a.png,4,1\n");
  const std::string data = "train: rows.csv, image: {normalize: unit}";
  EXPECT_ERROR(JobFor(ChannelsFirst(), data), "does not read 'size'", "data.ignore");
  EXPECT_OK(JobFor(ChannelsFirst(), data + ", ignore: size"));
}

TEST_F(ImportImagesTest, StoredPreprocessingAnswersForTheJob) {
  ASSERT_OK_AND_ASSIGN(const Job first,
                       PhotoJob(ChannelsFirst(), "normalize: centered, order: bgr"));
  EXPECT_THAT(Scores(JobFor(ChannelsFirst(), "train: photos", "",
                            {.preprocessing = PreprocessingOf(first)})),
              Are({-0.6, -0.2, 1}));
}

TEST_F(ImportImagesTest, StoredPreprocessingIsStillAugmented) {
  const std::string data = "train: photos, image: {normalize: unit, stretch: true, augment: flip}";
  ASSERT_OK_AND_ASSIGN(const Job first, JobFor(ChannelsFirst(), data));
  ASSERT_OK_AND_ASSIGN(const Job resumed, JobFor(ChannelsFirst(), data, "",
                                                 {.preprocessing = PreprocessingOf(first)}));
  ASSERT_OK_AND_ASSIGN(const auto batches, resumed.train->Open({.epochs = 10}));
  std::set<double> first_pixels;
  for (int epoch = 0; epoch < 10; ++epoch) {
    const absl::StatusOr<std::optional<Batch>> batch = batches->Next();
    if (absl::IsUnimplemented(batch.status())) GTEST_SKIP() << batch.status();
    first_pixels.insert(batch.value().value().tensors.at("image").At(0));
  }
  EXPECT_THAT(first_pixels, testing::ElementsAre(0, 255));
}

}  // namespace
}  // namespace scull
