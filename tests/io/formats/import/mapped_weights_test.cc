// Large imported weights are mapped and held once, and checkpoints refer to those that are frozen.
#include <filesystem>
#include <fstream>

#include "scull/io/tensor_file.h"
#include "scull/io/weight_references.h"
#include "scull/tests/io/formats/import/import_job.h"

namespace scull {
namespace {

using testing::ElementsAre;
using testing::Key;

constexpr int64_t kWidth = 160;  // A square weight of this width is large enough to be mapped.
constexpr size_t kWeightBytes = kWidth * kWidth * sizeof(float);

Tensor Square(int seed) { return Wavy({kWidth, kWidth}, seed); }

// The weights' names have lengths that leave the first of them unaligned in the file.
OnnxFile TwoLayerFile(int seed = 0) {
  OnnxFile file = OnnxFile()
                      .Input("x", {"n", kWidth})
                      .Weight("first", Square(seed))
                      .Weight("second", Square(seed + 1))
                      .Node("a = MatMul x first")
                      .Node("b = Tanh a")
                      .Node("y = MatMul b second");
  file.model.set_ir_version(8);
  return file;
}

// As `cp` does it, so that a mapping of the file would see the change.
void OverwriteInPlace(const std::string& path, const std::string& contents) {
  ASSERT_TRUE((std::ofstream(path, std::ios::binary | std::ios::trunc) << contents).flush());
}

// The kilobytes that the system counts as resident of the mapping that starts with this tensor.
std::optional<int64_t> ResidentKilobytes(const Tensor& tensor) {
  std::ifstream maps("/proc/self/smaps");
  std::ostringstream start;
  start << std::hex << reinterpret_cast<uintptr_t>(tensor.bytes()) << '-';
  bool is_found = false;
  for (std::string line; std::getline(maps, line);) {
    is_found |= line.starts_with(start.str()) && line.find("scull-weights") != std::string::npos;
    if (is_found && line.starts_with("Rss:")) return std::stoll(line.substr(4));
  }
  return std::nullopt;
}

class MappedWeightsTest : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(FileSystem::Default().MakeDirectories(dir_.Path("project")));
    model_ = dir_.Write("project/model.onnx", TwoLayerFile().Bytes());
    ASSERT_OK(WriteNpy(dir_.Path("x.npy"), x_));
    ASSERT_OK(WriteNpy(dir_.Path("y.npy"), List({0, 1, 2, 3, 4, 5, 6, 7})));
  }

  // A job that trains the second layer alone.
  absl::StatusOr<Job> JobWith(const std::vector<std::string>& overrides) const {
    return LoadJob(dir_.Write("job.yaml", R"(
model: {import: project/model.onnx, freeze: [first]}
data: {train: {x: x.npy, label: y.npy}, batch_size: 4}
loss: softmax_cross_entropy
optimizer: {type: sgd, learning_rate: 0.01}
run: {model_dir: project/out, max_steps: 2, threads: 1}
)"),
                   {.overrides = overrides});
  }

  absl::Status Train(const std::vector<std::string>& overrides = {}) const {
    SCULL_ASSIGN_OR_RETURN(const Job job, JobWith(overrides));
    return Estimator(job.model, job.run).Train(*job.train).status();
  }

  std::string Set(const char* key, const char* name) const {
    return Text(key, "=", dir_.Path(name));
  }
  std::string Saved(int64_t step, const std::string& run = "project/out") const {
    return CheckpointPath(dir_.Path(run + "/checkpoints"), step);
  }

  Tensor Predict(const Predictor& predictor) const {
    return predictor.Predict({{"x", x_}})->at("y");
  }

  TempDir dir_;
  std::string model_;
  const Tensor x_ = Wavy({8, kWidth}, 5);
};

TEST_F(MappedWeightsTest, AModelOutlivesTheOverwritingAndTruncationOfItsFiles) {
  ASSERT_OK_AND_ASSIGN(const InferenceModel imported,
                       ImportedModel::Load(model_)->ToInferenceModel());
  ASSERT_OK(SaveInferenceModel(dir_.Path("export"), imported));
  ASSERT_OK_AND_ASSIGN(const Predictor exported, Predictor::Load(dir_.Path("export")));
  for (const std::string& contents : {TwoLayerFile(7).Bytes(), std::string()}) {
    OverwriteInPlace(model_, contents);
    OverwriteInPlace(dir_.Path("export/weights.safetensors"), contents);
    for (const TensorMap& weights : {imported.weights, exported.model().weights}) {
      weights.at("first").Evict();
      EXPECT_EQ(weights.at("first"), Square(0));
      EXPECT_EQ(weights.at("second"), Square(1));
    }
  }
}

TEST_F(MappedWeightsTest, AModelThatIsGoneLeavesNoMappingOrOpenFile) {
  const auto mapped_or_open = [] {
    int count = 0;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);)
      count += line.find("scull-weights") != std::string::npos;
    using Files = std::filesystem::directory_iterator;
    return count + std::distance(Files("/proc/self/fd"), Files());
  };
  const auto before = mapped_or_open();
  ASSERT_OK(Train());
  ASSERT_OK(Train({"run.max_steps=4"}));
  Predict(*Predictor::Load(dir_.Path("project/out/export/final")));
  EXPECT_EQ(mapped_or_open(), before);
}

TEST_F(MappedWeightsTest, AFileThatIsWrittenWhileItIsReadIsRefused) {
  ASSERT_OK_AND_ASSIGN(const auto file, FileSystem::Default().OpenForRead(model_));
  EXPECT_OK(CheckUnchanged(*file, model_));
  const auto written_at = std::filesystem::last_write_time(model_);
  OverwriteInPlace(model_, TwoLayerFile(7).Bytes());
  // The system's clock may not have moved since the file was made.
  std::filesystem::last_write_time(model_, written_at + std::chrono::seconds(1));
  EXPECT_ERROR(CheckUnchanged(*file, model_), "model.onnx", "while it was being read");
}

TEST_F(MappedWeightsTest, AWeightThatIsReadThroughItsPackedCopyDoesNotStayResident) {
  ASSERT_OK_AND_ASSIGN(const InferenceModel model, ImportedModel::Load(model_)->ToInferenceModel());
  const Tensor& first = model.weights.at("first");
  const auto packed_copies = [&](const Predictor& predictor) {
    return predictor.Compile({{"x", x_}})->kept_bytes.size();
  };
  const auto with_budget = [&](std::optional<size_t> bytes) {
    return *Predictor::Create(model,
                              {.executor = {.threads = 1, .passes = {.packed_bytes = bytes}}});
  };
  const Predictor packing = with_budget(std::nullopt), unpacked = with_budget(0);
  EXPECT_EQ(packed_copies(packing), 2);
  EXPECT_EQ(packed_copies(with_budget(kWeightBytes * 3 / 2)), 1);
  EXPECT_EQ(packed_copies(unpacked), 0);

  const Tensor expected = Predict(packing);
  const std::optional<int64_t> resident = ResidentKilobytes(first);
  const Tensor got = Predict(unpacked);
  for (int64_t i = 0; i < got.size(); ++i) ASSERT_NEAR(got.At(i), expected.At(i), 1e-3);
  if (!resident) return;  // The temporary folder is in memory, so nothing is mapped.
  EXPECT_EQ(*resident, 0);
  EXPECT_GE(ResidentKilobytes(first).value_or(0) * 1024, kWeightBytes);
}

TEST_F(MappedWeightsTest, StateSharesAnImportedWeightUntilTrainingWritesIt) {
  ASSERT_OK_AND_ASSIGN(const Job job, JobWith({}));
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(job.model, job.train->fields()));
  const std::vector<Tensor> imported = ImportedWeightsOf(trainer.startup_program());
  const auto is_shared = [&](const char* name) {
    return std::ranges::count(imported, trainer.GetWeight(name)->bytes(), &Tensor::bytes) == 1;
  };
  EXPECT_TRUE(is_shared("first") && is_shared("second"));
  ASSERT_OK(trainer.Step({{"x", x_}, {"label", List({0, 1, 2, 3, 4, 5, 6, 7})}}));
  EXPECT_TRUE(is_shared("first"));
  EXPECT_FALSE(is_shared("second"));
  EXPECT_NE(*trainer.GetWeight("second"), Square(1));
  EXPECT_THAT(imported, testing::UnorderedElementsAre(Square(0), Square(1)));

  // Once the file has changed, nothing but the checkpoint can keep the frozen weight.
  OverwriteInPlace(model_, TwoLayerFile(7).Bytes());
  ASSERT_OK(trainer.Save(dir_.Path("saved")));
  EXPECT_EQ(ReadSafetensors(CheckpointPath(dir_.Path("saved"), 1))->tensors.at("first"), Square(0));
}

TEST_F(MappedWeightsTest, ACheckpointRefersToFrozenWeightsAndResumesToTheSameBits) {
  ASSERT_OK(Train());
  EXPECT_LT(FileContents(Saved(2)).size(), kWeightBytes * 5 / 4);
  EXPECT_THAT(*ReadReferences(Saved(2)), ElementsAre(Key("first")));
  EXPECT_EQ(ReadCheckpoint(Saved(2))->tensors.at("first"), Square(0));
  EXPECT_EQ(ReadTensors(Saved(2))->at("first"), Square(0));

  // The config says where the file has moved to, and the next checkpoint names that place.
  std::filesystem::rename(model_, dir_.Path("moved.onnx"));
  const std::string moved = Set("model.import", "moved.onnx");
  ASSERT_OK_AND_ASSIGN(const Job job, JobWith({moved}));
  EXPECT_OK(Estimator(job.model, job.run).Evaluate(*job.train));
  ASSERT_OK(Train({moved, "run.max_steps=4"}));
  ASSERT_OK(Train(
      {moved, "run.max_steps=4", "run.whole_checkpoints=true", Set("run.model_dir", "whole")}));
  EXPECT_THAT(*ReadReferences(Saved(4)), ElementsAre(Key("first")));
  EXPECT_EQ(ReadCheckpoint(Saved(4))->tensors, ReadSafetensors(Saved(4, "whole"))->tensors);

  std::filesystem::remove(dir_.Path("moved.onnx"));
  EXPECT_EQ(LoadInferenceModel(dir_.Path("project/out/export/final"))->weights.at("first"),
            Square(0));
}

TEST_F(MappedWeightsTest, ACheckpointFindsItsSourceAfterTheyHaveMovedTogether) {
  ASSERT_OK(Train());
  std::filesystem::rename(dir_.Path("project"), dir_.Path("renamed"));
  EXPECT_EQ(ReadCheckpoint(Saved(2, "renamed/out"))->tensors.at("first"), Square(0));
}

TEST_F(MappedWeightsTest, ASourceThatIsGoneOrChangedIsNamedAndNoCheckpointIsPassedOver) {
  ASSERT_OK(Train());
  const std::string before = FileContents(Saved(2));
  for (const std::string& contents : {std::string("short"), TwoLayerFile(7).Bytes()}) {
    OverwriteInPlace(model_, contents);
    EXPECT_ERROR(ReadCheckpoint(Saved(2)), "'first'", "model.onnx has changed");
  }
  EXPECT_ERROR(Train({"run.max_steps=4", "run.allow_changed_model=true"}),
               "model.onnx has changed");
  EXPECT_EQ(FileContents(Saved(2)), before);

  std::filesystem::rename(model_, dir_.Path("other.onnx"));
  const auto latest = LoadLatestCheckpoint(ParentPath(Saved(2)));
  EXPECT_TRUE(absl::IsFailedPrecondition(latest.status()));
  EXPECT_ERROR(latest, "model.onnx is gone");
  EXPECT_ERROR(ReadTensors(Saved(2)), "model.onnx is gone");

  // A warm start needs the source only for the weights that it takes.
  std::vector<std::string> warm = {Set("model.import", "other.onnx"), Set("run.model_dir", "warm"),
                                   Text("run.warm_start.from=", Saved(2))};
  EXPECT_ERROR(Train(warm), "model.onnx is gone");
  warm.emplace_back("run.warm_start.skip=[first]");
  ASSERT_OK(Train(warm));
  EXPECT_EQ(ReadCheckpoint(Saved(2, "warm"))->tensors.at("first"), Square(7));
}

TEST_F(MappedWeightsTest, ARunKeepsTheFrozenWeightsThatItTookFromAFileThatItDoesNotImport) {
  ASSERT_OK(Train());
  dir_.Write("other.onnx", TwoLayerFile(7).Bytes());
  const std::string other = Set("model.import", "other.onnx");
  const std::string from = Set("run.warm_start.from", "project/out");
  ASSERT_OK(Train({from, Set("run.model_dir", "same")}));
  EXPECT_THAT(*ReadReferences(Saved(2, "same")), ElementsAre(Key("first")));
  EXPECT_EQ(SourceOf(ReadTensors(Saved(2))->at("first")), nullptr);
  ASSERT_OK(Train({other, from, Set("run.model_dir", "warm")}));
  ASSERT_OK(Train({other, "run.max_steps=4", "run.allow_changed_model=true"}));

  std::filesystem::remove(model_);
  for (const std::string& path : {Saved(2, "warm"), Saved(4)}) {
    ASSERT_OK_AND_ASSIGN(const Checkpoint checkpoint, ReadCheckpoint(path));
    EXPECT_EQ(checkpoint.tensors.at("first"), Square(0));
  }
}

TEST_F(MappedWeightsTest, ExternalDataIsReferredToInItsOwnFileAndType) {
  const Tensor halves = *Square(0).Cast(DType::kBFloat16);
  OnnxFile file = TwoLayerFile();
  onnx::Tensor& first = *file.graph().mutable_initializer(0);
  first.clear_raw_data();
  ASSERT_TRUE(google::protobuf::TextFormat::MergeFromString(
      "data_type: 16 data_location: 1 external_data {key: 'location' value: 'data.bin'} "
      "external_data {key: 'offset' value: '3'}",
      &first));
  dir_.Write("project/model.onnx", file.Bytes());
  dir_.Write("project/data.bin", "pad" + std::string(reinterpret_cast<const char*>(halves.bytes()),
                                                     halves.byte_size()));
  ASSERT_OK(Train({"run.precision=float32"}));
  EXPECT_EQ(BaseName(ReadReferences(Saved(2))->at("first").source.path), "data.bin");
  EXPECT_EQ(ReadCheckpoint(Saved(2))->tensors.at("first"), *halves.Cast(DType::kFloat32));
}

TEST_F(MappedWeightsTest, AnImportedSafetensorsFileIsReferredToAndAnyOtherIsNot) {
  const std::string path = dir_.Path("base.safetensors"), folder = dir_.Path("saved");
  const TensorMap tensors = {{"small", Wavy({3})}, {"w", Square(0)}};
  ASSERT_OK(WriteSafetensors(path, tensors));
  for (const Holding holding : {Holding::kMapped, Holding::kImported}) {
    ASSERT_OK_AND_ASSIGN(Safetensors file, ReadSafetensors(path, Checksums::kIfPresent,
                                                           FileSystem::Default(), holding));
    file.tensors["rows"] = *file.tensors.at("w").Rows(0, kWidth - 1);
    ASSERT_OK(SaveCheckpoint(folder, {1, file.tensors}));
    EXPECT_EQ(ReadReferences(CheckpointPath(folder, 1))->size(),
              holding == Holding::kImported ? 1 : 0);
    EXPECT_EQ(LoadLatestCheckpoint(folder)->checkpoint.tensors, file.tensors);
  }
  ASSERT_OK(WriteSafetensors(path, {}, {{"step", "1"}, {"scull.imported.w", R"({"shape":[-1]})"}}));
  EXPECT_ERROR(ReadCheckpoint(path), "'w'", "malformed");
}

}  // namespace
}  // namespace scull
