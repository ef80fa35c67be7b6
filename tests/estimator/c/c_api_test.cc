// The C API gives the bits of Trainer and Predictor, and refuses what it cannot use.
#include <cmath>
#include <filesystem>
#include <thread>

#include "scull/estimator/c/boundary.h"
#include "scull/estimator/predictor.h"
#include "scull/estimator/preprocessed.h"
#include "scull/estimator/trainer.h"
#include "scull/io/data/fit.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/formats/onnx_export.h"
#include "scull/io/program_file.h"
#include "scull/tests/estimator/c/handles.h"
#include "scull/tests/support/temp_dir.h"

namespace scull {
namespace {

using testing::HasSubstr;

constexpr int64_t kSeed = 7;
constexpr char kLinePair[] = SCULL_SOURCE_DIR "/examples/program_pair";

// It has random values, statistics and optimizer state, which must all carry over.
ModelSpec Classifier(const Features& in, Mode mode) {
  const Var hidden = Relu(BatchNorm("norm", Linear("fc", in["x"], {.units = 8})));
  const Var logits = Linear("head", Dropout(hidden, 0.2), {.units = 3});
  ModelSpec spec{.predictions = {{"class", ArgMax(logits)}, {"probabilities", Softmax(logits)}},
                 .signatures = {{"embed", {{"hidden", hidden}, {"same", in["x"]}}}}};
  if (mode == Mode::kPredict) return spec;
  spec.loss = SoftmaxCrossEntropy(logits, in["label"]);
  if (mode == Mode::kTrain) Minimize(spec.loss, AdamW({.learning_rate = 0.05}));
  return spec;
}

TensorMap BatchOf(int64_t rows, int phase = 0) {
  std::vector<float> x;
  Ints labels;
  for (int64_t i = 0; i < rows * 4; ++i) x.push_back(std::sin(static_cast<float>(i * i + phase)));
  for (int64_t i = 0; i < rows; ++i) labels.push_back((i + phase) % 3);
  return {{"x", *Tensor::FromValues({rows, 4}, x)}, {"label", *Tensor::FromValues({rows}, labels)}};
}

class CApi : public testing::Test {
 protected:
  // The pair is built with another seed, so that the option's must be the one that counts.
  void SetUp() override {
    Builder builder(StandardOps());
    const ModelSpec spec = Classifier(Features(builder, *FieldsOf(batch_)), Mode::kTrain);
    const Signature signature{kDefaultSignature,
                              {{"class", spec.predictions.at("class").name()},
                               {"probabilities", spec.predictions.at("probabilities").name()}}};
    ASSERT_OK_AND_ASSIGN(ProgramPair programs, builder.Build());
    ASSERT_OK_AND_ASSIGN(programs.main, WithSignatures(programs.main, {signature}));
    ASSERT_OK(SaveProgramPair(pair_, programs));
    ASSERT_OK_AND_ASSIGN(trainer_, LoadTrainer(pair_, {.seed = kSeed}));

    ASSERT_OK_AND_ASSIGN(twin_, Trainer::Create(Classifier, batch_, {.seed = kSeed}));
    ASSERT_OK(twin_->Export(model_, {.class_names = {"a", "b", "c"}}));
    ASSERT_OK_AND_ASSIGN(predictor_, LoadPredictor(model_));
  }

  TensorMap Weights() const { return *Values(scull_trainer_get_weights, trainer_.get(), nullptr); }

  const TempDir dir_;
  const std::string pair_ = dir_.Path("pair"), model_ = dir_.Path("model");
  const TensorMap batch_ = BatchOf(6);
  std::optional<Trainer> twin_;
  CTrainer trainer_;
  CPredictor predictor_;
};

TEST_F(CApi, TrainsPredictsAndExportsWithTheBitsOfTrainer) {
  EXPECT_EQ(Listing(scull_trainer_inputs, trainer_.get()), "label: int64[-1]; x: float32[-1, 4]; ");
  for (int i = 0; i < 5; ++i)
    EXPECT_EQ(Step(trainer_, BatchOf(5 + i, i)).value(), twin_->Step(BatchOf(5 + i, i)).value());
  EXPECT_EQ(scull_trainer_step_count(trainer_.get()), 5);
  EXPECT_EQ(Weights(), twin_->GetWeights().value());

  const TensorMap wanted = twin_->Predict(batch_).value();
  EXPECT_EQ(Values(scull_trainer_predict, trainer_.get(), nullptr, Views(batch_).data(), 2).value(),
            wanted);
  ASSERT_OK(scull_trainer_export(trainer_.get(), model_.c_str()));
  ASSERT_OK_AND_ASSIGN(const CPredictor exported, LoadPredictor(model_));
  EXPECT_EQ(Predict(exported, batch_).value(), wanted);
}

TEST_F(CApi, ResumesFromTheNewestGoodCheckpoint) {
  const std::string folder = dir_.Path("checkpoints");
  EXPECT_EQ(scull_trainer_restore(trainer_.get(), folder.c_str()), SCULL_ERROR_NOT_FOUND);
  std::vector<double> losses;
  for (int i = 0; i < 3; ++i) {
    losses.push_back(Step(trainer_, BatchOf(6, i)).value());
    ASSERT_OK(scull_trainer_save(trainer_.get(), folder.c_str(), 2));
  }
  EXPECT_EQ(ListCheckpointSteps(folder).value(), (Ints{2, 3}));
  EXPECT_ERROR(scull_trainer_save(trainer_.get(), folder.c_str(), -1), "keep");
  std::filesystem::resize_file(CheckpointPath(folder, 3), 100);

  ASSERT_OK_AND_ASSIGN(const CTrainer resumed, LoadTrainer(pair_, {.threads = 1, .seed = kSeed}));
  EXPECT_EQ(scull_trainer_warning(resumed.get(), 0), nullptr);
  ASSERT_OK(scull_trainer_restore(resumed.get(), folder.c_str()));
  EXPECT_THAT(scull_trainer_warning(resumed.get(), 0), HasSubstr("step-00000003"));
  EXPECT_EQ(scull_trainer_step_count(resumed.get()), 2);
  EXPECT_EQ(Step(resumed, BatchOf(6, 2)).value(), losses[2]);
  EXPECT_EQ(Values(scull_trainer_get_weights, resumed.get(), nullptr).value(), Weights());

  std::filesystem::resize_file(CheckpointPath(folder, 2), 100);
  EXPECT_EQ(scull_trainer_restore(resumed.get(), folder.c_str()), SCULL_ERROR_DAMAGED);
}

TEST_F(CApi, WeightsAreCopiedBothWays) {
  const TensorMap first = Weights();
  ASSERT_OK_AND_ASSIGN(const auto held, Make(scull_tensors_free, scull_trainer_get_weights,
                                             trainer_.get(), nullptr));
  float bias[3] = {1, 2, 3};
  const TensorMap set = {{"head.bias", *Tensor::Borrow({3}, bias)}};
  ASSERT_OK(twin_->SetWeights(set));
  ASSERT_OK(scull_trainer_set_weights(trainer_.get(), Views(set).data(), 1));
  EXPECT_EQ(Values(scull_trainer_get_weights, trainer_.get(), "head.bias").value(), set);
  ASSERT_OK_AND_ASSIGN(const CPredictor changed,
                       Make(scull_predictor_free, scull_predictor_with_weights, predictor_.get(),
                            Views(set).data(), 1));
  EXPECT_EQ(Values(scull_predictor_get_weights, changed.get(), "head.bias").value(), set);
  EXPECT_EQ(Values(scull_predictor_get_weights, predictor_.get(), nullptr).value(),
            LoadInferenceModel(model_)->weights);

  bias[0] = NAN;
  predictor_.reset();
  EXPECT_EQ(Predict(changed, batch_).value(), twin_->Predict(batch_).value());
  EXPECT_EQ(Step(trainer_, batch_).value(), twin_->Step(batch_).value());
  trainer_.reset();
  EXPECT_EQ(Copied(held.get()), first);
}

TEST_F(CApi, ARefusedWeightOrBatchChangesNothing) {
  const TensorMap first = Weights();
  const Tensor three = *Tensor::FromValues<float>({3}, {1, 2, 3});
  for (const auto& [name, weight, reason] :
       std::vector<std::tuple<std::string, Tensor, const char*>>{
           {"head.bais", three, "did you mean 'head.bias'"},
           {"head.bias", *three.Rows(0, 2), "float32[2]"},
           {"head.bias", *three.Cast(DType::kFloat64), "float64[3]"},
           {"head.bias", *Tensor::FromValues<float>({3}, {1, NAN, 3}), "head.bias"}}) {
    const TensorMap set = {{name, weight}};
    EXPECT_ERROR(scull_trainer_set_weights(trainer_.get(), Views(set).data(), 1), reason);
    EXPECT_ERROR(Make(scull_predictor_free, scull_predictor_with_weights, predictor_.get(),
                      Views(set).data(), 1),
                 reason);
  }
  TensorMap batch = batch_;
  batch["label"].mutable_data<int64_t>()[2] = 3;
  EXPECT_ERROR(Step(trainer_, batch), "code 1: scull_trainer_step: step 1");
  batch.erase("label");
  EXPECT_ERROR(Step(trainer_, batch), "'label'");
  EXPECT_EQ(scull_trainer_step_count(trainer_.get()), 0);
  EXPECT_EQ(Weights(), first);
}

TEST_F(CApi, AHandWrittenPairNamesItsOutput) {
  ASSERT_OK_AND_ASSIGN(const CTrainer line, LoadTrainer(kLinePair));
  EXPECT_ERROR(scull_trainer_export(line.get(), model_.c_str()), "options.output");
  EXPECT_ERROR(LoadTrainer(kLinePair, {.output = "predicton"}), "did you mean 'prediction'");
  EXPECT_ERROR(LoadTrainer(kLinePair, {.loss = "los"}), "options.loss", "did you mean 'loss'");
  EXPECT_ERROR(LoadTrainer(kLinePair, {.loss = "losses"}), "expected a float scalar");
  EXPECT_ERROR(LoadTrainer(model_), "startup.pb");
}

TEST_F(CApi, DescribesAModel) {
  const ScullPredictor* model = predictor_.get();
  EXPECT_STREQ(scull_predictor_signature(model, 0), "embed");
  EXPECT_STREQ(scull_predictor_signature(model, 1), "predict");
  EXPECT_EQ(scull_predictor_signature(model, 2), nullptr);
  EXPECT_STREQ(scull_predictor_class_name(model, 2), "c");
  EXPECT_EQ(scull_predictor_class_name(model, 3), nullptr);
  EXPECT_EQ(Listing(scull_predictor_inputs, model, nullptr), "x: float32[-1, 4]; ");
  EXPECT_EQ(Listing(scull_predictor_outputs, model, nullptr),
            "class: int64[-1]; probabilities: float32[-1, 3]; ");
  EXPECT_THAT(Listing(scull_predictor_outputs, model, "embd"), HasSubstr("did you mean 'embed'"));
  EXPECT_THAT(scull_version(), testing::MatchesRegex("[0-9]+\\.[0-9]+\\.[0-9]+"));
}

TEST_F(CApi, ThreadsShareAPredictorAndKeepTheirOwnErrors) {
  ASSERT_OK_AND_ASSIGN(const Predictor twin, Predictor::Load(model_));
  EXPECT_ERROR(Predict(predictor_, batch_, "mine"), "'mine'");
  std::vector<std::jthread> threads;
  for (int rows = 0; rows < 4; ++rows) {
    threads.emplace_back([&, batch = BatchOf(rows)] {
      EXPECT_STREQ(scull_error_message(), "");
      for (const char* signature : {"predict", "embed"})
        EXPECT_EQ(Predict(predictor_, batch, signature).value(),
                  twin.Predict(batch, signature).value());
      EXPECT_ERROR(Predict(predictor_, batch, "theirs"), "'theirs'");
    });
  }
  threads.clear();
  EXPECT_THAT(scull_error_message(), HasSubstr("'mine'"));
}

TEST_F(CApi, AnOutputOutlivesItsInput) {
  float x[4] = {1, 2, 3, 4};
  const TensorMap inputs = {{"x", *Tensor::Borrow({1, 4}, x)}};
  ASSERT_OK_AND_ASSIGN(const auto outputs,
                       Make(scull_tensors_free, scull_predictor_run, predictor_.get(), "embed",
                            Views(inputs).data(), 1));
  x[0] = 9;
  EXPECT_EQ(Copied(outputs.get()).at("same").At(0), 1);
}

TEST_F(CApi, LoadsOnnx) {
  if (!SCULL_WITH_IMPORTERS) GTEST_SKIP() << "this build has no importers";
  const std::string path = dir_.Path("model.onnx");
  ASSERT_OK(ExportOnnx(path, LoadInferenceModel(model_).value()));
  ASSERT_OK_AND_ASSIGN(const CPredictor imported, LoadPredictor(path));
  ASSERT_OK_AND_ASSIGN(const Predictor twin,
                       Predictor::Create(ImportedModel::Load(path)->ToInferenceModel().value()));
  EXPECT_EQ(Predict(imported, batch_).value(), twin.Predict(batch_).value());
  std::filesystem::resize_file(path, 100);
  EXPECT_ERROR(LoadPredictor(path), "code 3", "model.onnx");
}

// Exports an untrained model that takes such data.
absl::Status ExportFor(const RawData& data, const FitOptions& options, const std::string& field,
                       const std::string& folder) {
  SCULL_ASSIGN_OR_RETURN(const FittedData fitted, Fit(data, options));
  SCULL_ASSIGN_OR_RETURN(const Encoder encoder, Encoder::Create(fitted.preprocessing));
  SCULL_ASSIGN_OR_RETURN(const auto encoded, encoder.Encode(data, DataUse::kTraining));
  const ModelFunction model = [&](const Features& in, Mode mode) {
    const Var y =
        Linear("head", Flatten(Preprocessed(in, fitted.preprocessing)[field]), {.units = 2});
    ModelSpec spec{.predictions = {{"y", y}}};
    if (mode == Mode::kTrain) Minimize(spec.loss = SoftmaxCrossEntropy(y, in["label"]), AdamW());
    return spec;
  };
  SCULL_ASSIGN_OR_RETURN(const Trainer trainer, Trainer::Create(model, encoded->fields()));
  return trainer.Export(folder, WithPreprocessing({}, fitted.preprocessing));
}

TEST_F(CApi, TakesRawRows) {
  const char* columns[] = {"size", "plan"};
  const char* cells[] = {"1.5", "gold", "", "basic", "7", "new"};
  const auto run = [&](size_t rows) {
    return Values(scull_predictor_run_rows, predictor_.get(), nullptr, columns, 2, cells, rows);
  };
  EXPECT_ERROR(run(3), "takes tensors");

  std::vector<RawRow> rows;
  for (int i = 0; i < 20; ++i)
    rows.push_back({{"size", Text(i / 2.0)},
                    {"plan", i % 2 ? "gold" : "basic"},
                    {"label", i % 3 ? "a" : "b"}});
  ASSERT_OK(ExportFor(RawData::FromRows(rows), {.labels = {"label"}}, kFeaturesField, model_));
  ASSERT_OK_AND_ASSIGN(predictor_, LoadPredictor(model_));
  EXPECT_EQ(run(3).value(), Predictor::Load(model_)
                                ->PredictRows({{{"size", "1.5"}, {"plan", "gold"}},
                                               {{"size", ""}, {"plan", "basic"}},
                                               {{"size", "7"}, {"plan", "new"}}})
                                .value());
  EXPECT_ERROR(run(0), "0 rows");
  cells[4] = "big";
  EXPECT_ERROR(run(3), "size", "big");
  cells[4] = nullptr;
  EXPECT_ERROR(run(3), "cells[4] is NULL");
  columns[1] = "size";
  EXPECT_ERROR(run(1), "'size' is given twice");
}

std::string FromHex(const std::string& hex) {
  std::string bytes;
  for (size_t i = 0; i < hex.size(); i += 2)
    bytes += static_cast<char>(std::stoi(hex.substr(i, 2), nullptr, 16));
  return bytes;
}

TEST_F(CApi, TakesImageFiles) {
  if (!SCULL_WITH_IMAGE_CODECS) GTEST_SKIP() << "this build reads no images";
  // Grey PNGs of two pixels.
  const std::vector<std::string> files = {
      FromHex("89504e470d0a1a0a0000000d4948445200000002000000010800000000d14920560000000b4944415478"
              "9c636038010000cb00c969c8c36c0000000049454e44ae426082"),
      FromHex("89504e470d0a1a0a0000000d4948445200000002000000010800000000d14920560000000b4944415478"
              "9c63f8af01000229012871bb0b700000000049454e44ae426082")};
  for (const int i : {0, 1}) {
    std::filesystem::create_directories(dir_.Path(Text("photos/class", i)));
    dir_.Write(Text("photos/class", i, "/one.png"), files[i]);
  }
  ASSERT_OK_AND_ASSIGN(const RawData photos, RawData::Open({dir_.Path("photos")}));
  ASSERT_OK(ExportFor(photos, {.labels = {"label"}, .image = {1, 2, 1}}, "image", model_));
  ASSERT_OK_AND_ASSIGN(predictor_, LoadPredictor(model_));

  const void* images[] = {files[0].data(), files[1].data()};
  size_t sizes[] = {files[0].size(), files[1].size()};
  const auto run = [&] {
    return Values(scull_predictor_run_images, predictor_.get(), nullptr, images, sizes, 2);
  };
  EXPECT_EQ(run().value(), Predictor::Load(model_)->PredictImages(files).value());
  sizes[1] = 30;
  EXPECT_ERROR(run(), "PNG");
  images[1] = nullptr;
  EXPECT_ERROR(run(), "images[1] is NULL");
}

TEST_F(CApi, RefusesMalformedTensors) {
  alignas(8) const char data[24] = {2};
  const int64_t dims[] = {1, 4}, negative[] = {-1, 4}, huge[] = {INT64_MAX, 4};
  const ScullTensor good = {"x", SCULL_DTYPE_FLOAT32, 2, dims, data, 16};
  const auto run = [&](const std::vector<ScullTensor>& inputs) {
    return Values(scull_predictor_run, predictor_.get(), nullptr, inputs.data(), inputs.size());
  };
  EXPECT_OK(run({good}));
  EXPECT_ERROR(run({}), "'x'");
  EXPECT_ERROR(run({good, good}), "'x' is given twice");
  EXPECT_ERROR(run({{nullptr, 0, 2, dims, data, 16}}), "inputs[0].name is NULL");
  EXPECT_ERROR(run({{"x", 13, 2, dims, data, 16}}), "tensor 'x'", "dtype is 13");
  EXPECT_ERROR(run({{"x", -1, 2, dims, data, 16}}), "dtype is -1");
  EXPECT_ERROR(run({{"x", 0, -1, dims, data, 16}}), "rank is -1");
  EXPECT_ERROR(run({{"x", 0, 17, dims, data, 16}}), "rank is 17");
  EXPECT_ERROR(run({{"x", 0, 2, nullptr, data, 16}}), "dims is NULL");
  EXPECT_ERROR(run({{"x", 0, 2, negative, data, 16}}), "tensor 'x'", "-1");
  EXPECT_ERROR(run({{"x", 0, 2, huge, data, 16}}), "tensor 'x'", Text(INT64_MAX));
  EXPECT_ERROR(run({{"x", 0, 2, dims, nullptr, 16}}), "data is NULL");
  EXPECT_ERROR(run({{"x", 0, 2, dims, data + 1, 16}}), "not aligned to 4");
  EXPECT_ERROR(run({{"x", 0, 2, dims, data, 12}}), "bytes is 12, but float32[1, 4] takes 16");
  EXPECT_ERROR(run({{"x", SCULL_DTYPE_BOOL, 2, dims, data, 4}}), "neither 0 nor 1");
  EXPECT_ERROR(run({{"x", 0, 1, dims + 1, data, 16}}), "[batch, 4]");
}

TEST_F(CApi, APrecisionIsReadOnlyIfTheCallersHeaderHasIt) {
  ScullPredictorOptions options = {.size = sizeof options, .precision = "bfloat16"};
  EXPECT_OK(LoadPredictor(model_, &options));
  options.precision = "half";
  EXPECT_ERROR(LoadPredictor(model_, &options), "'half'", "bfloat16");
  EXPECT_ERROR(LoadTrainer(kLinePair, {.precision = "half"}), "'half'", "bfloat16");
  options.size = offsetof(ScullPredictorOptions, precision);
  EXPECT_OK(LoadPredictor(model_, &options));
}

TEST_F(CApi, OptionsMayComeFromANewerHeader) {
  struct {
    ScullPredictorOptions known = {.size = sizeof(ScullPredictorOptions) + 8};
    int64_t newer = 0;
  } options;
  EXPECT_OK(LoadPredictor(model_, &options.known));
  options.newer = 1;
  EXPECT_ERROR(LoadPredictor(model_, &options.known), "code 4", "newer than Scull");
  options.known.size = 0;
  EXPECT_ERROR(LoadPredictor(model_, &options.known), "options.size is 0");
  options.known = {.size = sizeof options.known, .threads = -1};
  EXPECT_ERROR(LoadPredictor(model_, &options.known), "threads");
  EXPECT_ERROR(LoadTrainer(pair_, {.threads = int64_t{1} << 32}), "threads is 4294967296");
  EXPECT_ERROR(LoadTrainer(pair_, {.device = "abacus"}), "unknown device 'abacus'");
  EXPECT_ERROR(LoadPredictor(dir_.Path("absent")), "code 2", "absent");
}

TEST_F(CApi, NullIsAnError) {
  ScullPredictor *const p = predictor_.get(), *made_predictor = nullptr;
  ScullTrainer *const t = trainer_.get(), *made_trainer = nullptr;
  ScullTensors* list = nullptr;
  const char* const text = "text";
  const void* const image = text;
  const size_t size = 4;
#define EXPECT_NULL(call, argument) EXPECT_ERROR(call, "code 1", argument " is NULL")
  EXPECT_NULL(scull_predictor_load(nullptr, nullptr, &made_predictor), "path");
  EXPECT_NULL(scull_predictor_load(model_.c_str(), nullptr, nullptr), "result");
  EXPECT_NULL(scull_predictor_inputs(nullptr, nullptr, &list), "predictor");
  EXPECT_NULL(scull_predictor_outputs(nullptr, nullptr, &list), "predictor");
  EXPECT_NULL(scull_predictor_run(nullptr, nullptr, nullptr, 0, &list), "predictor");
  EXPECT_NULL(scull_predictor_run(p, nullptr, nullptr, 1, &list), "inputs");
  EXPECT_NULL(scull_predictor_run_rows(nullptr, nullptr, &text, 1, &text, 1, &list), "predictor");
  EXPECT_NULL(scull_predictor_run_rows(p, nullptr, nullptr, 1, &text, 1, &list), "columns");
  EXPECT_NULL(scull_predictor_run_rows(p, nullptr, &text, 1, nullptr, 1, &list), "cells");
  EXPECT_NULL(scull_predictor_run_images(nullptr, nullptr, &image, &size, 1, &list), "predictor");
  EXPECT_NULL(scull_predictor_run_images(p, nullptr, nullptr, &size, 1, &list), "images");
  EXPECT_NULL(scull_predictor_run_images(p, nullptr, &image, nullptr, 1, &list), "sizes");
  EXPECT_NULL(scull_predictor_get_weights(nullptr, nullptr, &list), "predictor");
  EXPECT_NULL(scull_predictor_with_weights(nullptr, nullptr, 0, &made_predictor), "predictor");
  EXPECT_NULL(scull_trainer_load(nullptr, nullptr, &made_trainer), "folder");
  EXPECT_NULL(scull_trainer_inputs(nullptr, &list), "trainer");
  EXPECT_NULL(scull_trainer_step(nullptr, nullptr, 0, nullptr), "trainer");
  EXPECT_NULL(scull_trainer_step(t, nullptr, 2, nullptr), "batch");
  EXPECT_NULL(scull_trainer_predict(nullptr, nullptr, nullptr, 0, &list), "trainer");
  EXPECT_NULL(scull_trainer_get_weights(nullptr, nullptr, &list), "trainer");
  EXPECT_NULL(scull_trainer_set_weights(nullptr, nullptr, 0), "trainer");
  EXPECT_NULL(scull_trainer_save(nullptr, text, 0), "trainer");
  EXPECT_NULL(scull_trainer_save(t, nullptr, 0), "folder");
  EXPECT_NULL(scull_trainer_restore(nullptr, text), "trainer");
  EXPECT_NULL(scull_trainer_restore(t, nullptr), "folder");
  EXPECT_NULL(scull_trainer_export(nullptr, text), "trainer");
  EXPECT_NULL(scull_trainer_export(t, nullptr), "folder");
#undef EXPECT_NULL
  EXPECT_OK(scull_trainer_step(t, Views(batch_).data(), 2, nullptr));
  EXPECT_EQ(scull_trainer_step_count(nullptr), -1);
  EXPECT_EQ(scull_trainer_warning(nullptr, 0), nullptr);
  EXPECT_EQ(scull_predictor_signature(nullptr, 0), nullptr);
  EXPECT_EQ(scull_predictor_class_name(nullptr, 0), nullptr);
  EXPECT_EQ(scull_tensors_at(nullptr, 0), nullptr);
  EXPECT_EQ(scull_tensors_find(nullptr, text), nullptr);
  scull_tensors_free(nullptr);
  scull_predictor_free(nullptr);
  scull_trainer_free(nullptr);
}

TEST(CBoundary, AnExceptionBecomesAnError) {
  const auto throwing = [](auto error) {
    return Guard("f", [&]() -> absl::Status { throw error; });
  };
  EXPECT_ERROR(throwing(std::bad_alloc()), "code 5: f: out of memory");
  EXPECT_ERROR(throwing(std::length_error("too long")), "code 6: f: too long");
  EXPECT_ERROR(throwing(7), "code 6: f: an unknown exception");
}

}  // namespace
}  // namespace scull
