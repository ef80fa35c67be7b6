// How weights are stored, and how the file is written.
#include <cmath>

#include "absl/strings/escaping.h"
#include "scull/tests/io/formats/gguf/tiny_model.h"
#include "scull/tests/support/faulty_file_system.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::ElementsAre;

constexpr char kUp[] = "model.layers.0.mlp.up_proj.weight";

TEST(GgufFileTest, MatricesHaveTheFilesTypeAndVectorsAreFloat32) {
  struct Case {
    GgufType type;
    int file_code;
    std::string matrices, output;
    float tolerance;
  };
  TinyModel model("qwen2");
  for (float& value : model.weights[kUp].mutable_data<float>()) value = std::sin(value);
  const std::span<const float> original = model.weights[kUp].data<float>();
  for (const Case& expected : {Case{GgufType::kFloat32, 0, "F32", "F32", 0},
                               Case{GgufType::kBFloat16, 32, "BF16", "BF16", 1.0f / 512},
                               Case{GgufType::kFloat16, 1, "F16", "F16", 1.0f / 4096},
                               Case{GgufType::kQ8_0, 7, "Q8_0", "Q8_0", 1.0f / 200},
                               Case{GgufType::kQ4_0, 2, "Q4_0", "Q8_0", 1.0f / 7}}) {
    const GgufContents file = model.Read(expected.type);
    EXPECT_EQ(file.keys.at("general.file_type"), expected.file_code);
    for (const auto& [name, tensor] : file.tensors) {
      const std::string& as_matrix = name == "output.weight" ? expected.output : expected.matrices;
      EXPECT_EQ(tensor.type, tensor.dims.size() == 1 ? "F32" : as_matrix) << name;
    }
    EXPECT_THAT(file.tensors.at("blk.0.ffn_up.weight").values,
                testing::Pointwise(testing::FloatNear(expected.tolerance),
                                   std::vector(original.begin(), original.end())));
  }
}

// The bytes are those that llama.cpp's own Python package gives for this block.
TEST(GgufFileTest, BlocksHaveLlamaCppsBytes) {
  TinyModel model("llama");
  const std::span<float> values = model.weights[kUp].mutable_data<float>();
  for (int i = 0; i < 32; ++i) values[i] = static_cast<float>(i * i % 23 - 7) / 16;
  std::ranges::fill(values.subspan(32, 32), 0.0f);
  const auto first_two_blocks = [&model](GgufType type, size_t block_bytes) {
    const std::string bytes = model.Read(type).tensors.at("blk.0.ffn_up.weight").bytes;
    return absl::BytesToHexString(bytes.substr(0, 2 * block_bytes));
  };
  EXPECT_EQ(first_two_blocks(GgufType::kQ8_0, 34),
            "8b1dafbbdd1768c645d27f3a0cf4f40c3a7fd245c66817ddbbafbbdd1768c645d27f" +
                std::string(68, '0'));
  EXPECT_EQ(first_two_blocks(GgufType::kQ4_0, 18),
            "80adbd4cca1771acc4dbc0a47719c947b4000080" + std::string(32, '8'));
}

TEST(GgufFileTest, ATiedEmbeddingKeepsEightBitsAndPositionsKeepAll) {
  const GgufContents file = TinyModel("gpt2").Read(GgufType::kQ4_0);
  EXPECT_EQ(file.tensors.at("token_embd.weight").type, "Q8_0");
  EXPECT_EQ(file.tensors.at("position_embd.weight").type, "F32");
}

// A Llama with a feed-forward part of this size.
TinyModel WithFeedForward(int64_t size) {
  TinyModel model("llama");
  model.config["intermediate_size"] = size;
  model.weights[kUp] = model.weights["model.layers.0.mlp.gate_proj.weight"] = Counting({size, 32});
  model.weights["model.layers.0.mlp.down_proj.weight"] = Counting({32, size});
  return model;
}

TEST(GgufFileTest, RowsThatAreNotWholeBlocksAreFloat16) {
  const GgufContents file = WithFeedForward(5).Read(GgufType::kQ8_0);
  EXPECT_EQ(file.tensors.at("blk.0.ffn_down.weight").type, "F16");
  EXPECT_EQ(file.tensors.at("blk.0.ffn_down.weight").values.back(), 159);
  EXPECT_EQ(file.tensors.at("blk.0.ffn_up.weight").type, "Q8_0");
}

TEST(GgufFileTest, ATensorMayTakeSeveralWrites) {
  TinyModel model = WithFeedForward(9000);
  EXPECT_TRUE(std::ranges::equal(model.Read().tensors.at("blk.0.ffn_up.weight").values,
                                 model.weights[kUp].data<float>()));
}

TEST(GgufFileTest, SixteenBitWeightsGiveTheSameFileAsTheirFloat32Values) {
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16}) {
    TinyModel narrow("llama"), wide("llama");
    narrow.weights[kUp] = narrow.weights[kUp].Cast(dtype).value();
    wide.weights[kUp] = narrow.weights[kUp].Cast(DType::kFloat32).value();
    EXPECT_EQ(narrow.Read().tensors.at("blk.0.ffn_up.weight").values,
              wide.Read().tensors.at("blk.0.ffn_up.weight").values);
  }
}

TEST(GgufFileTest, AWeightThatCannotBeStoredIsRefusedByName) {
  TinyModel model("llama");
  model.weights[kUp].mutable_data<float>()[70] = 1e6;
  EXPECT_OK(model.Write(GgufType::kBFloat16));
  EXPECT_ERROR(model.Write(GgufType::kFloat16), kUp, "too large for float16");
  EXPECT_ERROR(model.Write(GgufType::kQ4_0), kUp, "too large for q4_0");
  model.weights[kUp].mutable_data<float>()[70] = std::nanf("");
  EXPECT_ERROR(model.Write(), kUp, "not finite");
  model.weights[kUp] = Counting({32, 64});
  EXPECT_ERROR(model.Write(), kUp, "[32, 64]", "[64, 32]");
  model.weights[kUp] = Tensor::Zeros(DType::kInt8, {64, 32}).value();
  EXPECT_ERROR(model.Write(), kUp, "int8");
}

TEST(GgufFileTest, EachWeightIsReadOnceAndReleasedBeforeTheNext) {
  struct Keeper : ReadOnlyMemory {
    void Evict(std::span<const std::byte>) const override {}
  };
  const TempDir dir;
  TinyModel model("qwen3");
  const auto keeper = std::make_shared<Keeper>();
  std::vector<std::string> asked;
  GgufSource source = model.Source();
  source.weight = [&](const std::string& name) {
    EXPECT_EQ(keeper.use_count(), 1) << name;
    asked.push_back(name);
    const Tensor& weight = model.weights.at(name);
    return Tensor::Share(weight.dtype(), weight.dims(), weight.bytes(), keeper);
  };
  ASSERT_OK(WriteGguf(source, dir.Path("m.gguf"), GgufType::kQ8_0));
  EXPECT_THAT(asked, testing::UnorderedElementsAreArray(source.weight_names));
}

TEST(GgufFileTest, AFailureLeavesTheOldFileAndNothingElse) {
  const TempDir dir;
  const std::string path = dir.Write("m.gguf", "old");
  TinyModel model("llama");
  FaultyFileSystem full(Fault::kDiskFull, 5);
  EXPECT_FALSE(WriteGguf(model.Source(), path, GgufType::kFloat32, full).ok());

  GgufSource source = model.Source();
  source.weight = [&model](const std::string& name) -> absl::StatusOr<Tensor> {
    if (name == kUp) return absl::DataLossError("a bad checksum");
    return model.weights.at(name);
  };
  EXPECT_ERROR(WriteGguf(source, path, GgufType::kFloat32), kUp, "a bad checksum");
  EXPECT_EQ(FileContents(path), "old");
  EXPECT_THAT(FileSystem::Default().List(dir.path()).value(), ElementsAre("m.gguf"));
}

TEST(GgufFileTest, AMissingOrDamagedFileIsNamed) {
  const TempDir dir;
  TinyModel model("llama");
  GgufSource source = model.Source();
  source.files.erase("tokenizer.json");
  EXPECT_ERROR(WriteGguf(source, dir.Path("m.gguf"), GgufType::kFloat32), "needs",
               "tokenizer.json");
  model.other_files["generation_config.json"] = R"({"eos_token_id": )";
  EXPECT_ERROR(model.Write(), "generation_config.json", "not JSON");
}

TEST(GgufFileTest, ANameThatWouldChangeLlamaCppsTokenizerIsLeftOut) {
  TinyModel model("llama");
  EXPECT_EQ(model.Read().keys.at("general.name"), "tiny");
  model.name = "DelPhi3";
  EXPECT_FALSE(model.Read().keys.contains("general.name"));
}

}  // namespace
}  // namespace scull
