#include "scull/tests/tools/pairs/jobs.h"

#include <cmath>

#include "absl/strings/escaping.h"
#include "scull/io/safetensors.h"
#include "scull/tests/io/formats/huggingface/decoders/decoder_fixtures.h"
#include "scull/tests/io/formats/huggingface/fixtures.h"
#include "scull/tests/support/programs.h"
#if SCULL_WITH_IMAGE_CODECS
#include "scull/tests/io/data/images/image_files.h"
#endif

namespace scull {
namespace {

constexpr int kJobRows = 24;
constexpr const char* kJobColors[] = {"red", "green", "blue"};
constexpr const char* kJobAnimals[] = {"cat", "dog", "bird"};

// The sections `optimizer` and `run`. The fixtures' weights are random, so the steps are large.
std::string SixSteps(const std::string& run_keys = "") {
  return Text("optimizer: {type: momentum, learning_rate: 0.05}\n",
              "run: {max_steps: 6, threads: 1, ", run_keys, "}\n");
}

// For BERT these are two of its job's texts, so they are within the ranges of an int8 calibration.
// The last token is padding.
TensorMap TwoRowsOfTokens() {
  return {{"input_ids",
           *Tensor::FromValues({2, 7}, Ints{2, 7, 15, 9, 26, 13, 3, 2, 7, 15, 9, 12, 3, 0})},
          {"attention_mask",
           *Tensor::FromValues({2, 7}, Ints{1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0})}};
}

}  // namespace

SmallJob JobOnIds(const TempDir& dir) {
  Ints values, labels;
  for (int i = 0; i < 3 * kJobRows; ++i) values.push_back(i * i % 11 % 9);
  for (int row = 0; row < kJobRows; ++row) labels.push_back(values[3 * row] % 2);
  const Tensor ids = *Tensor::FromValues({kJobRows, 3}, values);
  EXPECT_OK(WriteSafetensors(dir.Path("rows.safetensors"),
                             {{"ids", ids}, {"label", *Tensor::FromValues({kJobRows}, labels)}}));
  return {R"(
model:
  layers:
    - {type: embedding, name: table, rows: 9, units: 4}
    - {type: flatten, name: body}
    - {type: linear, name: hidden, units: 16}
    - {type: identity, name: norm}
    - {type: dropout, rate: 0.2}
    - tanh
    - {type: linear, name: head, units: 2}
data: {train: rows.safetensors, eval: rows.safetensors, batch_size: 6}
optimizer: {type: momentum, learning_rate: 0.1}
run: {max_steps: 6, threads: 1}
)",
          {{"ids", ids}}};
}

SmallJob JobWithLargeActivations(const TempDir& dir) {
  const Tensor x = RandomTensor({kJobRows, 1024, 4}, 1);
  Ints labels;
  for (int row = 0; row < kJobRows; ++row) labels.push_back(row % 3 % 2);
  EXPECT_OK(WriteSafetensors(dir.Path("rows.safetensors"),
                             {{"x", x}, {"label", *Tensor::FromValues({kJobRows}, labels)}}));
  std::string layers = "batch_norm, ";
  for (int i = 0; i < 8; ++i) layers += "{type: linear, units: 32}, gelu, ";
  return {Text("model: {layers: [", layers,
               "{type: reduce_mean, axes: [1]}, {type: linear, units: 2}]}\n",
               "data: {train: rows.safetensors, eval: rows.safetensors, batch_size: 24}\n",
               SixSteps("sync_batch_norm: true")),
          {{"x", *x.Rows(0, 2)}}};
}

SmallJob JobOnChats(const TempDir& dir) {
  std::string lines;
  for (int row = 0; row < kJobRows; ++row) {
    const Json user = {{"role", "user"}, {"content", kJobAnimals[row % 3]}},
               assistant = {{"role", "assistant"}, {"content", kJobColors[row % 3]}};
    lines += Json({{"messages", {user, assistant}}}).dump() + "\n";
  }
  dir.Write("chats.jsonl", lines);
  return {Text("model: {import: ", DecoderFolder("llama"), ", lora: {rank: 4}}\n",
               "data: {train: chats.jsonl, batch_size: 6}\n", SixSteps("precision: float32")),
          TwoRowsOfTokens()};
}

SmallJob JobOnTexts(const TempDir& dir) {
  SmallJob job{
      Text("model: {import: ", FixtureFolder("bert_body"), "}\n",
           "data: {train: rows.csv, eval: rows.csv, label: color, batch_size: 6}\n", SixSteps()),
      TwoRowsOfTokens()};
  job.inputs["token_type_ids"] = *Tensor::Zeros(DType::kInt64, {2, 7});
  std::string table = "text,color\n";
  for (int row = 0; row < kJobRows; ++row) {
    const std::string text = Text("the ", kJobAnimals[row / 3 % 3],
                                  row % 2 == 0 ? " is " : " is very ", kJobColors[row % 3]);
    table += Text(text, ",", kJobColors[row % 3], "\n");
    job.instances.push_back(text);
  }
  job.raw_input = dir.Write("rows.csv", table);
  return job;
}

SmallJob JobOnImages([[maybe_unused]] const TempDir& dir) {
  SmallJob job{Text("model: {import: ", FixtureFolder("resnet"), "}\n",
                    "data: {train: set, eval: set, batch_size: 6}\n",
                    SixSteps("sync_batch_norm: true"))};
#if SCULL_WITH_IMAGE_CODECS
  constexpr int kSide = 16;
  std::mt19937 random(1);
  std::vector<uint8_t> pixels(3 * kSide * kSide);
  for (int image = 0; image < kJobRows; ++image) {
    for (uint8_t& pixel : pixels) pixel = random() % 256;
    const std::string png = Png(kSide, kSide, PNG_FORMAT_RGB, pixels);
    const std::string folder = Text("set/", kJobColors[image % 2]);
    std::filesystem::create_directories(dir.Path(folder));
    job.raw_input = dir.Write(Text(folder, "/", image, ".png"), png);
    job.instances = Json::array({absl::Base64Escape(png)});
  }
  job.inputs["image"] = *Tensor::FromValues({1, 3, kSide, kSide}, pixels);
#endif
  return job;
}

SmallJob JobOnATable(const TempDir& dir) {
  SmallJob job{
      "data: {train: rows.csv, label: left}\nrun: {max_steps: 6, threads: 1}\n",
      {{"numbers", *Tensor::FromValues({3, 2}, std::vector<float>{25, -0.5, 40, 0.75, 52, 0.125})},
       {"plan", *Tensor::FromValues({3}, Ints{1, 2, 1})}}};
  std::string table = "age,fee,plan,left\n";
  for (int row = 0; row < 64; ++row) {
    const Json age = row % 11 == 0 ? Json() : Json(20 + row * 7 % 37);
    const double fee = std::round(1000 * std::sin(row)) / 1000;
    table += Text(age.is_null() ? "" : age.dump(), ",", fee, ",", kJobColors[row % 3],
                  fee > 0 ? ",yes\n" : ",no\n");
    job.instances.push_back({{"age", age}, {"fee", fee}, {"plan", kJobColors[row % 3]}});
  }
  job.raw_input = dir.Write("rows.csv", table);
  return job;
}

}  // namespace scull
