#include "scull/io/data/images/image.h"

#include <zlib.h>

#include "scull/tests/io/data/images/image_files.h"
#include "scull/tests/io/data/reading.h"

namespace scull {
namespace {

using testing::ElementsAre;
using Bytes = std::vector<uint8_t>;

void ExpectPixel(const Image& image, int y, int x, const Bytes& color) {
  for (int c = 0; c < 3; ++c) EXPECT_NEAR(image.pixels[3 * (y * image.width + x) + c], color[c], 2);
}

TEST(ImageTest, EveryKindOfPixelBecomesRgb) {
  const Bytes red = {200, 10, 30}, white = {255, 255, 255}, grey = {100, 100, 100};
  const auto halves = [](const Bytes& left, const Bytes& right) {
    return Halves(16, 32, left, right);
  };
  const std::tuple<const char*, std::string, Bytes> rows[] = {
      {"RGB", Png(16, 32, PNG_FORMAT_RGB, halves(red, white)), red},
      {"grey", Png(16, 32, PNG_FORMAT_GRAY, halves({100}, {255})), grey},
      {"RGBA", Png(16, 32, PNG_FORMAT_RGBA, halves({200, 10, 30, 255}, {0, 0, 0, 0})), red},
      {"grey with alpha", Png(16, 32, PNG_FORMAT_GA, halves({0, 155}, {9, 0})), grey},
      {"palette",
       Png(16, 32, PNG_FORMAT_RGB_COLORMAP, halves({1}, {0}), {255, 255, 255, 200, 10, 30}), red},
      {"16-bit", Png(16, 32, PNG_FORMAT_LINEAR_Y, Halves<uint16_t>(16, 32, {25700}, {65535})),
       grey},
      {"WebP", Webp(16, 32, halves({200, 10, 30, 255}, {0, 0, 0, 0})), red},
      {"JPEG", Jpeg(16, 32, JCS_RGB, halves(red, white)), red},
      {"grey JPEG", Jpeg(16, 32, JCS_GRAYSCALE, halves({100}, {255})), grey},
      {"CMYK", Jpeg(16, 32, JCS_CMYK, halves({250, 12, 38, 204}, {255, 255, 255, 255})), red}};
  for (const auto& [kind, bytes, left] : rows) {
    SCOPED_TRACE(kind);
    ASSERT_OK_AND_ASSIGN(const Image image, DecodeImage(bytes));
    ASSERT_EQ(image.pixels.size(), 16 * 32 * 3);
    ExpectPixel(image, 15, 0, left);
    ExpectPixel(image, 0, 31, white);
    EXPECT_TRUE(absl::IsDataLoss(DecodeImage(bytes.substr(0, bytes.size() - 14)).status()));
  }
}

TEST(ImageTest, EachOrientationComesOutUpright) {
  Bytes pixels(16 * 32, 0);
  for (int i = 0; i < 64; ++i) pixels[i / 8 * 32 + i % 8] = 255;  // The first stored corner.
  const std::pair<int, int> corner[] = {{0, 0}, {0, 31}, {15, 31}, {15, 0},
                                        {0, 0}, {0, 15}, {31, 15}, {31, 0}};
  for (uint8_t orientation = 1; orientation <= 8; ++orientation) {
    SCOPED_TRACE(+orientation);
    ASSERT_OK_AND_ASSIGN(const Image image,
                         DecodeImage(Jpeg(16, 32, JCS_GRAYSCALE, pixels, orientation)));
    ASSERT_EQ(image.width, orientation < 5 ? 32 : 16);
    ExpectPixel(image, corner[orientation - 1].first, corner[orientation - 1].second,
                {255, 255, 255});
  }
}

TEST(ImageTest, AHugeClaimIsRefusedBeforeAllocating) {
  std::string bytes = Png(2, 2, PNG_FORMAT_GRAY, Bytes(4));
  for (const auto& [side, message] :
       {std::pair{'\x30', "claims 12290"}, std::pair{'\x7F', "over 268435456"}}) {
    bytes[18] = bytes[22] = side;
    const uLong checksum = crc32(0, reinterpret_cast<const Bytef*>(&bytes[12]), 17);
    for (int i = 0; i < 4; ++i) bytes[29 + i] = static_cast<char>(checksum >> (24 - 8 * i));
    EXPECT_ERROR(DecodeImage(bytes), message);
  }
}

class FolderTest : public testing::Test {
 protected:
  void Add(const std::string& name, const std::string& bytes) const {
    ASSERT_OK(FileSystem::Default().MakeDirectories(ParentPath(dir_.Path(name))));
    dir_.Write(name, bytes);
  }
  static std::string Ramp() {
    Bytes pixels;
    for (int i = 0; i < 8 * 16; ++i) pixels.push_back(i % 16 * 10);
    return Png(8, 16, PNG_FORMAT_GRAY, pixels);
  }
  absl::StatusOr<FittedData> FitFolder(ImageOptions image) const {
    return FitFile(dir_.Path("train"), {.labels = {"label"}, .image = std::move(image)});
  }

  TempDir dir_;
};

TEST_F(FolderTest, ClassesComeFromTrainingAndABadFileIsNamed) {
  for (const char* name : {"train/a/1.png", "train/b/really_png.jpg", "train/c/deep/no_ending",
                           "train/.hidden/1.png", "train/a/.2.png", "eval/a/1.png", "eval/c/1.png"})
    Add(name, Ramp());
  Add("train/a/Thumbs.db", "no image");
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitFolder({2, 2, 1}));
  EXPECT_THAT(fitted.preprocessing.labels[0].vocabulary, ElementsAre("a", "b", "c"));
  EXPECT_EQ(fitted.train.row_count(), 3);
  EXPECT_THAT(fitted.notes, ElementsAre(testing::HasSubstr("Thumbs.db")));
  const auto read_eval = [&] {
    return AllRows(RawData::Open({dir_.Path("eval")}).value(), fitted.preprocessing);
  };
  ASSERT_OK_AND_ASSIGN(const Batch rows, read_eval());
  EXPECT_THAT(Elements<int64_t>(rows, "label"), ElementsAre(0, 2));
  // The middle half of the ramp, whose quarters are centred on 55 and 95.
  EXPECT_THAT(Elements<uint8_t>(rows, "image"), ElementsAre(55, 95, 55, 95, 55, 95, 55, 95));
  Add("eval/c/cut.png", Ramp().substr(0, 60));
  EXPECT_ERROR(read_eval(), "eval/c/cut.png", "cut short");
  Add("eval/d/1.png", Ramp());
  EXPECT_ERROR(read_eval(), "eval/d/1.png", "the class 'd' is not in the training data");
}

TEST_F(FolderTest, SixteenBitImagesShareAScaleThatFitsTheTrainingOnes) {
  const auto plain = [](uint16_t value) {
    return Png(1, 1, PNG_FORMAT_LINEAR_Y, std::vector{value});
  };
  Add("train/a/1.png", plain(200));
  Add("train/b/2.png", plain(3000));
  Add("train/b/3.png", Png(1, 1, PNG_FORMAT_GRAY, Bytes{100}));
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitFolder({1, 1, 1}));
  ASSERT_OK_AND_ASSIGN(const Preprocessing stored,
                       ParsePreprocessing(ToJson(fitted.preprocessing)));
  ASSERT_OK_AND_ASSIGN(const Batch rows, AllRows(fitted.train, stored));
  EXPECT_THAT(Elements<uint8_t>(rows, "image"), ElementsAre(12, 187, 100));  // 4095 is 255.
  ASSERT_OK_AND_ASSIGN(const Batch later, AllRows(RawData::FromImages({plain(200), plain(9000)}),
                                                  stored, DataUse::kPrediction));
  EXPECT_THAT(Elements<uint8_t>(later, "image"), ElementsAre(12, 255));
}

// The numbers are Pillow's, which scales the image to 5 by 6. transformers then cuts out 4 by 4.
TEST_F(FolderTest, ACropIsTakenAsPretrainedModelsSawIt) {
  constexpr int kHeight = 13, kWidth = 18;
  Bytes pixels;
  for (int y = 0; y < kHeight; ++y) {
    for (int x = 0; x < kWidth; ++x)
      pixels.push_back(40 + 3 * x + 2 * y + 100 * ((x / 5 + y / 4) % 2));
  }
  for (const char* name : {"train/a/1.png", "train/b/2.png"})
    Add(name, Png(kHeight, kWidth, PNG_FORMAT_GRAY, pixels));
  const std::pair<const char*, Bytes> cases[] = {
      {"bicubic", {85, 175, 102, 81, 107, 122, 125, 132, 131, 65, 150, 187, 105, 175, 123, 109}},
      {"bilinear", {87, 163, 105, 92, 107, 122, 125, 132, 128, 82, 146, 173, 107, 163, 125, 119}}};
  for (const auto& [filter, expected] : cases) {
    SCOPED_TRACE(filter);
    ASSERT_OK_AND_ASSIGN(
        const FittedData fitted,
        FitFolder({.height = 4, .width = 4, .channels = 1, .crop_share = 0.8, .filter = filter}));
    ASSERT_OK_AND_ASSIGN(const Preprocessing stored,
                         ParsePreprocessing(ToJson(fitted.preprocessing)));
    ASSERT_OK_AND_ASSIGN(const Batch rows, AllRows(fitted.train, stored));
    const Bytes taken = Elements<uint8_t>(rows, "image");
    for (size_t at = 0; at < expected.size(); ++at) EXPECT_NEAR(taken.at(at), expected[at], 1);
  }
}

TEST_F(FolderTest, WebpImagesAreRows) {
  Add("train/a/1.png", Ramp());
  Add("train/b/2.webp", Webp(1, 1, {9, 9, 9, 255}));
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitFolder({1, 1, 1}));
  ASSERT_OK_AND_ASSIGN(const Batch rows, AllRows(fitted.train, fitted.preprocessing));
  EXPECT_THAT(Elements<uint8_t>(rows, "image"), ElementsAre(75, 9));
}

TEST_F(FolderTest, ASplitIsNotTakenForClassesButItsImagesCanBePredicted) {
  for (const char* name : {"photos/Train/cat/1.png", "photos/Train/dog/1.png",
                           "photos/test_set/cat/1.png", "train/train/1.png", "train/bus/1.png"})
    Add(name, Ramp());
  EXPECT_ERROR(FitFile(dir_.Path("photos"), {.labels = {"label"}}),
               Text("set data.train to ", dir_.Path("photos/Train"), " and data.eval to ",
                    dir_.Path("photos/test_set")));
  ASSERT_OK_AND_ASSIGN(const FittedData fitted, FitFolder({1, 1, 1}));
  EXPECT_THAT(fitted.preprocessing.labels[0].vocabulary, ElementsAre("bus", "train"));
  EXPECT_OK(AllRows(RawData::Open({dir_.Path("photos")}).value(), fitted.preprocessing,
                    DataUse::kPrediction));
}

TEST_F(FolderTest, AugmentationIsInTrainingOnlyAndFollowsTheSeedEpochAndRow) {
  for (int i = 0; i < 12; ++i) Add(Text("train/", i % 2, "/", i, ".png"), Ramp());
  ASSERT_OK_AND_ASSIGN(
      const FittedData fitted,
      FitFolder(
          {.height = 1, .width = 2, .channels = 1, .random_crop = true, .random_flip = true}));
  const auto pixels = [&](DataUse use, int threads, uint64_t seed, int64_t position) {
    const auto data =
        Encoder::Create(fitted.preprocessing, threads)->Encode(fitted.train, use).value();
    const auto batches =
        data->Open({.batch_size = 12, .seed = seed, .epochs = 2}, position).value();
    return Elements<uint8_t>(batches->Next().value().value(), "image");
  };
  const Bytes first = pixels(DataUse::kTraining, 1, 1, 0);
  EXPECT_EQ(pixels(DataUse::kTraining, 2, 1, 0), first);
  EXPECT_EQ(pixels(DataUse::kTraining, 2, 1, 5), Bytes(first.begin() + 10, first.end()));
  EXPECT_NE(pixels(DataUse::kTraining, 1, 2, 0), first);
  EXPECT_NE(pixels(DataUse::kTraining, 1, 1, 12), first);
  EXPECT_EQ(pixels(DataUse::kEvaluation, 1, 1, 0), pixels(DataUse::kEvaluation, 1, 2, 12));
  int flipped = 0;
  for (size_t i = 0; i < first.size(); i += 2) flipped += first[i] > first[i + 1];
  EXPECT_THAT(flipped, testing::AllOf(testing::Gt(0), testing::Lt(12)));
}

}  // namespace
}  // namespace scull
