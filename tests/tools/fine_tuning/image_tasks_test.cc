// Whole jobs that classify or segment images, mostly on a Hugging Face model.
#if SCULL_WITH_IMAGE_CODECS
#include "scull/io/data/images/mask.h"
#include "scull/io/inference_model.h"
#include "scull/io/safetensors.h"
#include "scull/tests/io/data/images/image_files.h"
#include "scull/tests/tools/fine_tuning/tuning_job.h"

namespace scull {
namespace {

using testing::HasSubstr;

constexpr int kHeight = 20, kWidth = 28;
constexpr MaskValue kRed = kColorFlag | 0xFF0000;

// A band that is red, or else blue, on grey. It lies at the left or the right.
bool IsInBand(int image, int x) { return (x < kWidth / 2) == (image / 2 % 2 == 0); }

std::string Photo(int image) {
  std::vector<uint8_t> pixels;
  for (int at = 0; at < kHeight * kWidth; ++at) {
    for (int color = 0; color < 3; ++color) {
      const int band = color == (image % 2 == 0 ? 0 : 2) ? 230 : 20;
      pixels.push_back(IsInBand(image, at % kWidth) ? band : 100 + image);
    }
  }
  return Png(kHeight, kWidth, PNG_FORMAT_RGB, pixels);
}

Mask MaskOf(int image, MaskValue red, MaskValue blue) {
  Mask mask{kHeight, kWidth};
  for (int at = 0; at < kHeight * kWidth; ++at)
    mask.values.push_back(IsInBand(image, at % kWidth) ? (image % 2 == 0 ? red : blue) : 0);
  return mask;
}

class ImageTasksTest : public TuningJobTest {
 protected:
  void Put(const std::string& name, const std::string& bytes) const {
    std::filesystem::create_directories(ParentPath(dir_.Path(name)));
    dir_.Write(name, bytes);
  }

  void PutMasks(MaskValue red, MaskValue blue) const {
    for (int image = 0; image < 16; ++image) {
      Put(Text("set/images/", image, ".png"), Photo(image));
      Put(Text("set/masks/", image, "_mask.png"), *EncodeMask(MaskOf(image, red, blue)));
    }
  }

  // The share of the fourth image's pixels for which the model writes the right value.
  double ShareRight(const std::string& model, MaskValue red, MaskValue blue) const {
    const std::string output = dir_.Path("masks of " + BaseName(model));
    const Outcome outcome =
        Scull({"predict", model, "--input=" + dir_.Path("set/images"), "--output=" + output});
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    const Mask predicted = DecodeMask(FileContents(output + "/3.png")).value(),
               wanted = MaskOf(3, red, blue);
    EXPECT_EQ(predicted.width, kWidth);
    double right = 0;
    for (size_t at = 0; at < wanted.values.size(); ++at)
      right += predicted.values.at(at) == wanted.values[at] ? 1 : 0;
    return right / (kHeight * kWidth);
  }
};

TEST_F(ImageTasksTest, FewPhotosKeepTheStatisticsAndAllTrain) {
  for (int image = 0; image < 24; ++image)
    Put(Text("set/", image % 2 == 0 ? "red/" : "blue/", image, ".png"), Photo(image));
  const std::string job = Job("resnet", "", "train: set", "");
  EXPECT_FALSE(ScullJson({"train", job}).contains("best_model"));
  for (const char* line : {"freeze_statistics: true", "crop_share: 0.8", "filter: bicubic"})
    EXPECT_THAT(Resolved(), HasSubstr(line));
  const TensorMap tuned = LoadInferenceModel(final_)->weights;
  const TensorMap first = ReadSafetensors(FixtureFolder("resnet/model.safetensors"))->tensors;
  const std::string norm = "resnet.embedder.embedder.normalization.";
  EXPECT_EQ(tuned.at(norm + "running_var"), first.at(norm + "running_var"));
  EXPECT_NE(tuned.at(norm + "weight"), first.at(norm + "weight"));
  const std::vector<Words> rows = Predicted(final_, dir_.Path("set"));
  for (size_t row = 1; row < rows.size(); ++row)
    EXPECT_EQ(rows[row][1], BaseName(ParentPath(rows[row][0])));
  ExpectFolderPredictsAlike(dir_.Path("set"));

  // The exported folder has to describe the job's own size of images.
  std::filesystem::remove_all(dir_.Path("out"));
  ScullJson({"train", job, "data.image.size=24", "run.max_steps=1"});
  ExpectFolderPredictsAlike(dir_.Path("set"));
}

// transformers' ViT refuses images of any size but that of its config.
TEST_F(ImageTasksTest, TheFolderOfAVisionTransformerHasTheJobsSize) {
  for (int image = 0; image < 8; ++image)
    Put(Text("set/", image % 2 == 0 ? "red/" : "blue/", image, ".png"), Photo(image));
  ScullJson({"train",
             Job("vit", "", "train: set, image: {size: [12, 20], stretch: true, normalize: unit}",
                 kLargeSteps),
             "run.max_steps=2"});
  EXPECT_EQ(ExpectFolderPredictsAlike(dir_.Path("set"))["image_size"], Json({12, 20}));
}

TEST_F(ImageTasksTest, ASegmenterWritesMasksLikeThoseThatItLearnedFrom) {
  PutMasks(kRed, 200);
  const Json result = ScullJson(
      {"train",
       Job("resnet", "", "train: set, eval: set, image: {augment: [flip, crop]}", kLargeSteps),
       "run.max_steps=60"});
  EXPECT_GT(result["mean_iou"], 0.9);
  EXPECT_GT(ShareRight(final_, kRed, 200), 0.92);
  ASSERT_EQ(Scull({"convert", final_, dir_.Path("model.onnx")}).status, 0);
  EXPECT_GT(ShareRight(dir_.Path("model.onnx"), kRed, 200), 0.92);
  ExpectRefused({"predict", final_, "--input=" + dir_.Path("set/images"),
                 "--output=" + dir_.Path("set/masks")},
                "is not empty");
  ExpectRefused({"convert", final_, folder_, "--format=huggingface"},
                "no such head for segmentation");
}

TEST_F(ImageTasksTest, AnOnnxClassifierIsCutBeforeItsPoolingForMasksFromATable) {
  PutMasks(1, 2);
  std::string table = "photo,outline\n";
  for (int image = 0; image < 16; ++image) table += Text(image, ".png,", image, "_mask.png\n");
  dir_.Write("set/rows.csv", table);
  ASSERT_EQ(Scull({"convert", FixtureFolder("resnet"), dir_.Path("body.onnx")}).status, 0);
  const std::string job = dir_.Write(
      "job.yaml",
      Text("model: {import: body.onnx, head: {classes: auto}}\nrun: {max_steps: 80}\n", kLargeSteps,
           "data: {train: set/rows.csv, eval: set/rows.csv, label: outline, image: {normalize: "
           "centered}}\n"));
  EXPECT_GT(ScullJson({"train", job})["accuracy"], 0.9);
  EXPECT_GT(ShareRight(final_, 1, 2), 0.9);
}

TEST_F(ImageTasksTest, MasksHaveADefaultNetworkAndMayLeavePixelsOut) {
  PutMasks(1, 255);
  const Outcome outcome =
      Scull({"train", dir_.Write("job.yaml",
                                 "data: {train: set, image: {size: 16}}\nrun: {max_steps: 2}\n")});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("no label for the pixels that are 255"));
  EXPECT_THAT(LoadInferenceModel(final_)->info.class_names, testing::ElementsAre("0", "1"));
}

TEST_F(ImageTasksTest, AMaskThatCannotBeRightIsNamed) {
  PutMasks(1, 2);
  const std::string job = Job("resnet", "", "train: set", "run: {max_steps: 2}\n");
  Mask turned = MaskOf(0, 1, 2);
  std::swap(turned.height, turned.width);
  Put("set/masks/5_mask.png", *EncodeMask(turned));
  ExpectRefused({"train", job},
                "5_mask.png: the mask is 20 by 28, but its image, turned upright, is 28 by 20");
  Put("set/masks/5_mask.png", Jpeg(2, 2, JCS_GRAYSCALE, {0, 1, 1, 0}));
  ExpectRefused({"train", job, "run.model_dir=" + dir_.Path("other")},
                "5_mask.png: a mask must be a PNG");
  Mask soft = MaskOf(0, 255, 255);
  for (int at = 0; at < 255; ++at) soft.values[at] = at;
  Put("set/masks/5_mask.png", *EncodeMask(soft));
  ExpectRefused({"train", job, "run.model_dir=" + dir_.Path("other")}, "soft edges");
}

}  // namespace
}  // namespace scull
#endif
