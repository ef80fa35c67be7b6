#include <cmath>

#include "absl/strings/str_replace.h"
#include "scull/framework/backward.h"
#include "scull/tests/io/formats/caffe/caffe_nets.h"

namespace scull::caffe_nets {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::UnorderedElementsAre;

// A layer from x to y.
std::string Layer(const std::string& type, const std::string& rest = "") {
  return Text("layer { name: 'it' type: '", type, "' bottom: 'x' top: 'y' ", rest, " }\n");
}

std::string Blob(const Ints& dims, const Values& values) {
  return Text(" blobs { shape { dim: ", dims, " } data: ", ListOf(values), " } ");
}

void ExpectLayers(const std::string& layers, const Tensor& x, const Tensor& y) {
  SCOPED_TRACE(layers);
  ExpectGives(Load(Text("input: 'x' input_shape { dim: ", x.dims(), " }\n", layers)), x, y);
}

Tensor Counting(const Ints& dims) {
  Values values(ElementCount(dims));
  std::iota(values.begin(), values.end(), 1);
  return Floats(dims, values);
}

std::string NormLayers(float total) {
  return Text("layer { name: 'bn' type: 'BatchNorm' bottom: 'x' top: 'y' ",
              "param { lr_mult: 0 } param { lr_mult: 0 } param { lr_mult: 0 } ",
              "batch_norm_param { eps: 0.25 use_global_stats: true }",
              Blob({2}, {999.98F, -1999.96F}), Blob({2}, {3749.925F, 749.985F}), Blob({1}, {total}),
              "} layer { name: 'scale' type: 'Scale' bottom: 'y' top: 'y' ",
              "scale_param { bias_term: true }", Blob({2}, {2, 3}), Blob({2}, {10, 20}), "}");
}

TEST(Caffe, DividesStatisticsByTheThirdBlob) {
  const Tensor x = Floats({1, 2, 1, 1}, {5, 1});
  // Means 1 and -2, and deviations 2 and 1.
  ExpectLayers(NormLayers(999.98F), x, Floats({1, 2, 1, 1}, {14, 29}));
  // Means 0, and deviations of the root of eps.
  ExpectLayers(NormLayers(0), x, Floats({1, 2, 1, 1}, {30, 26}));
}

TEST(Caffe, BatchNormTakesInItsScaleAndFollowsTheMode) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load("input: 'x' " + NormLayers(999.98F)));
  EXPECT_THAT(NotesOf(model), HasSubstr("use_global_stats"));
  TensorMap batch = LabelledNoise({2, 2, 1, 1});
  batch["image"] = Floats({2, 2, 1, 1}, {100, 0, 102, 0});
  ASSERT_OK_AND_ASSIGN(Trainer trainer, Trainer::Create(Classifier(model, 0.1), batch));
  EXPECT_THAT(*trainer.GetWeights(), ElementsAre(Key("scale.bias"), Key("scale.weight")));
  ASSERT_OK(trainer.Step(batch));
  EXPECT_NEAR(trainer.GetWeight("bn.running_mean")->At(0), 0.999 * 1 + 0.001 * 101, 1e-4);
}

TEST(Caffe, KeepsABatchNormApartFromAScaleIfAnotherLayerReadsIt) {
  ExpectLayers(Text("layer { type: 'BatchNorm' bottom: 'x' top: 'n' batch_norm_param { eps: 0 }",
                    Blob({1}, {1}), Blob({1}, {4}), Blob({1}, {1}), "}",
                    "layer { type: 'Scale' bottom: 'n' top: 's'", Blob({1}, {10}), "}",
                    "layer { type: 'Eltwise' bottom: 'n' bottom: 's' top: 'y' }"),
               Floats({1, 1, 1, 2}, {3, 5}), Floats({1, 1, 1, 2}, {11, 22}));
}

TEST(Caffe, EachLayerReadsTheLatestVersionOfABlob) {
  ExpectLayers(R"(
    layer { name: 'shift' type: 'Power' bottom: 'x' top: 'x' power_param { shift: -2 } }
    layer { name: 'double' type: 'Power' bottom: 'x' top: 'y' power_param { scale: 2 } }
    layer { name: 'early' type: 'AbsVal' bottom: 'y' top: 'a' }
    layer { name: 'relu' type: 'ReLU' bottom: 'y' top: 'y' }
    layer { name: 'sum' type: 'Eltwise' bottom: 'y' bottom: 'a' top: 'y'
            eltwise_param { coeff: 1 coeff: 10 } })",
               Floats({1, 2}, {1, 5}), Floats({1, 2}, {20, 66}));
}

TEST(Caffe, PoolingRoundsUp) {
  const auto pool = [](const char* settings) {
    return Layer("Pooling", Text("pooling_param { ", settings, " }"));
  };
  const Tensor three = Counting({1, 1, 3, 3});
  ExpectLayers(pool("kernel_size: 2 stride: 2"), three, Floats({1, 1, 2, 2}, {5, 6, 8, 9}));
  ExpectLayers(pool("kernel_size: 2 stride: 2 round_mode: FLOOR"), three,
               Floats({1, 1, 1, 1}, {5}));
  ExpectLayers(pool("kernel_size: 2 stride: 2 ceil_mode: false"), three, Floats({1, 1, 1, 1}, {5}));
  ExpectLayers(pool("pool: AVE kernel_size: 2 stride: 2"), three,
               Floats({1, 1, 2, 2}, {3, 4.5, 7.5, 9}));
  // A window that would start in the padding is dropped.
  ExpectLayers(pool("kernel_h: 1 kernel_w: 2 stride: 2 pad_h: 0 pad_w: 1"), Counting({1, 1, 1, 5}),
               Floats({1, 1, 1, 3}, {1, 3, 5}));
  // The windows are {pad, 1, 2}, {2, 3, 4} and {4, pad}.
  ExpectLayers(pool("pool: AVE kernel_h: 1 kernel_w: 3 stride: 2 pad_h: 0 pad_w: 1"),
               Counting({1, 1, 1, 4}), Floats({1, 1, 1, 3}, {1, 3, 2}));
  ExpectLayers(pool("pool: AVE global_pooling: true"), three, Floats({1, 1, 1, 1}, {5}));
}

TEST(Caffe, LayersWithWeights) {
  const Tensor x = Floats({1, 2, 1, 2}, {1, -2, 3, -4});
  ExpectLayers(
      Layer("Convolution", "convolution_param { num_output: 2 group: 2 kernel_h: 1 kernel_w: 2 }" +
                               Blob({2, 1, 1, 2}, {1, 2, 3, 4}) + Blob({2}, {10, 20})),
      x, Floats({1, 2, 1, 1}, {7, 13}));
  ExpectLayers(Layer("Deconvolution", R"(convolution_param {
                       num_output: 1 kernel_size: 4 stride: 2 pad: 1 bias_term: false
                       weight_filler { type: 'bilinear' } } param { lr_mult: 0 })"),
               Floats({1, 1, 1, 2}, {16, 32}),
               Floats({1, 1, 2, 4}, {9, 15, 21, 18, 9, 15, 21, 18}));
  ExpectLayers(Layer("InnerProduct", "inner_product_param { num_output: 1 }" +
                                         Blob({1, 4}, {1, 2, 3, 4}) + Blob({1}, {5})),
               x, Floats({1, 1}, {-5}));
  ExpectLayers(
      Layer("InnerProduct",
            "inner_product_param { num_output: 1 axis: 2 transpose: true bias_term: false }" +
                Blob({2, 1}, {1, 2})),
      x, Floats({1, 2, 1}, {-3, -5}));
  ExpectLayers(Layer("PReLU", Blob({2}, {0.5, 2})), x, Floats(x.dims(), {1, -1, 3, -8}));
  ExpectLayers(Layer("PReLU", "prelu_param { channel_shared: true }" + Blob({}, {0.25})), x,
               Floats(x.dims(), {1, -0.5, 3, -1}));
  ExpectLayers(
      Layer("Scale", "scale_param { bias_term: true }" + Blob({2}, {2, 3}) + Blob({2}, {10, 20})),
      x, Floats(x.dims(), {12, 6, 29, 8}));
  ExpectLayers(Layer("Bias", "bias_param { axis: -1 }" + Blob({2}, {10, 20})), x,
               Floats(x.dims(), {11, 18, 13, 16}));
}

TEST(Caffe, GatesByChannel) {
  const std::string gate = R"(
    layer { type: 'Pooling' bottom: 'x' top: 'p' pooling_param { global_pooling: true } }
    layer { type: 'Flatten' bottom: 'p' top: 'g' })";
  const Tensor x = Counting({1, 2, 1, 2});
  ExpectLayers(gate + Layer("Scale", "bottom: 'g' scale_param { axis: 0 }"), x,
               Floats(x.dims(), {2, 4, 12, 16}));
  ExpectLayers(gate + "layer { type: 'Axpy' bottom: 'g' bottom: 'x' bottom: 'x' top: 'y' }", x,
               Floats(x.dims(), {3, 6, 15, 20}));
}

TEST(Caffe, Arithmetic) {
  const Tensor x = Floats({1, 3, 1, 1}, {1, 2, 3});
  const auto y = [&](const Values& values) { return Floats(x.dims(), values); };
  ExpectLayers(Layer("Power", "power_param { power: 2 scale: 2 shift: -3 }"), x, y({1, 1, 9}));
  ExpectLayers(Layer("Exp", "exp_param { base: 2 shift: -1 }"), x, y({1, 2, 4}));
  ExpectLayers(Layer("Log", "log_param { base: 2 scale: 2 }"), x, y({1, 2, std::log2(6.0F)}));
  ExpectLayers(Layer("Eltwise", "bottom: 'x' eltwise_param { operation: PROD }"), x, y({1, 4, 9}));
  ExpectLayers(Layer("Dropout"), x, x);
  ExpectLayers(Layer("LRN", "lrn_param { local_size: 3 alpha: 3 beta: 1 k: 2 }"), x,
               y({1.0 / 7, 2.0 / 16, 3.0 / 15}));
  ExpectLayers(
      Layer("LRN", "lrn_param { local_size: 3 alpha: 9 beta: 1 norm_region: WITHIN_CHANNEL }"), x,
      y({0.5, 0.4, 0.3}));
}

TEST(Caffe, MovesElements) {
  const Tensor x = Counting({1, 2, 3, 1});
  ExpectLayers(Layer("Permute", "permute_param { order: [0, 2] }"), x,
               Floats({1, 3, 2, 1}, {1, 4, 2, 5, 3, 6}));
  ExpectLayers(Layer("Flatten", "flatten_param { end_axis: 2 }"), x, Counting({1, 6, 1}));
  ExpectLayers(Layer("Reshape", "reshape_param { shape { dim: [0, -1, 2] } }"), x,
               Counting({1, 3, 2}));

  ExpectLayers(Layer("Reshape", "reshape_param { shape { dim: 1 } axis: 1 num_axes: 0 }"), x,
               Counting({1, 1, 2, 3, 1}));
  ExpectLayers(Layer("Tile", "tile_param { axis: 3 tiles: 2 }"), Counting({1, 1, 1, 2}),
               Floats({1, 1, 1, 4}, {1, 2, 1, 2}));
  const auto swapped = [](const char* slice, int axis) {
    return Text("layer { type: 'Slice' bottom: 'x' top: 'a' top: 'b' ", slice, " }",
                "layer { type: 'Concat' bottom: 'b' bottom: 'a' top: 'y' concat_param { axis: ",
                axis, " } }");
  };
  ExpectLayers(swapped("", 1), x, Floats(x.dims(), {4, 5, 6, 1, 2, 3}));
  ExpectLayers(swapped("slice_param { axis: 2 slice_point: 1 }", 2), x,
               Floats(x.dims(), {2, 3, 1, 5, 6, 4}));
  ExpectLayers(
      "layer { type: 'Pooling' bottom: 'x' top: 'p' pooling_param { global_pooling: true } }" +
          Layer("Crop", "bottom: 'p' crop_param { offset: [1, 0] }"),
      x, Floats({1, 2, 1, 1}, {2, 5}));
}

TEST(Caffe, ATrainingNetGivesItsPredictions) {
  const absl::StatusOr<ImportedModel> model = Load(R"(
    layer { name: 'train' type: 'Data' top: 'data' top: 'label' include { phase: TRAIN }
            transform_param { mirror: true } }
    layer { name: 'test' type: 'Data' top: 'data' top: 'label' include { phase: TEST }
            transform_param { scale: 0.5 mean_value: [10, 20] }
            data_param { source: 'nowhere' batch_size: 50 backend: LMDB } }
    layer { type: 'Split' bottom: 'label' top: 'l0' top: 'l1' }
    layer { type: 'Flatten' bottom: 'data' top: 'flat' }
    layer { name: 'staged' type: 'TanH' bottom: 'flat' top: 'flat' include { stage: 'other' } }
    layer { name: 'top1' type: 'Accuracy' bottom: 'flat' bottom: 'l0' top: 'top1'
            accuracy_param { top_k: 1 } }
    layer { name: 'side' type: 'EuclideanLoss' bottom: 'flat' bottom: 'l0' top: 'l' loss_weight: 0.3 }
    layer { name: 'loss' type: 'SoftmaxWithLoss' bottom: 'flat' bottom: 'l1' top: 'loss' })");
  ASSERT_OK_AND_ASSIGN(const TensorMap outputs, Outputs(model, Floats({1, 2, 1, 1}, {12, 20})));
  EXPECT_THAT(model->inputs(), ElementsAre("data"));
  ASSERT_THAT(model->outputs(), ElementsAre("flat_prob", "flat"));
  ExpectNear(outputs.at("flat"), Floats({1, 2}, {1, 0}));
  ExpectNear(outputs.at("flat_prob"), Floats({1, 2}, {0.7310586, 0.2689414}));
  for (const char* piece : {"'train', 'staged'", "'top1' (Accuracy) is left out",
                            "'label' is left out", "raw values"}) {
    EXPECT_THAT(NotesOf(*model), HasSubstr(piece));
  }
}

TEST(Caffe, KeepsSharedAndFrozenWeightsAndFollowsFillers) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(R"(
    input: 'x' input_shape { dim: [1, 100] }
    layer { name: 'a' type: 'InnerProduct' bottom: 'x' top: 'a' param { name: 'w' } param { lr_mult: 0 }
            inner_product_param { num_output: 100 weight_filler { type: 'xavier' }
                                  bias_filler { value: 0.25 } } }
    layer { name: 'b' type: 'InnerProduct' bottom: 'a' top: 'b' param { name: 'w' }
            inner_product_param { num_output: 100 } }
    layer { name: 'c' type: 'InnerProduct' bottom: 'b' top: 'y'
            inner_product_param { num_output: 50 bias_term: false } })"));
  EXPECT_THAT(NotesOf(model), HasSubstr("without weights"));
  ASSERT_OK_AND_ASSIGN(const Trainer trainer,
                       Trainer::Create(Classifier(model, 0.1), LabelledNoise({2, 100})));
  EXPECT_THAT(*trainer.GetWeights(),
              UnorderedElementsAre(Key("a.weight"), Key("b.bias"), Key("c.weight")));
  EXPECT_EQ(trainer.GetWeight("a.bias")->At(99), 0.25);
  for (const auto& [name, variance] : {std::pair{"a.weight", 0.01}, std::pair{"c.weight", 0.02}}) {
    const Tensor weight = *trainer.GetWeight(name);
    const auto values = weight.data<float>();
    const double squares = std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
    EXPECT_NEAR(squares / static_cast<double>(values.size()), variance, variance / 10) << name;
  }
}

TEST(Caffe, SubtractsTheCentreOfAMeanFileBesideTheNet) {
  const TempDir folder;
  const std::string net = folder.Write("net", R"(
    layer { type: 'Data' top: 'x'
            transform_param { mean_file: 'data/mean.binaryproto' crop_size: 2 scale: 0.5 } }
    layer { type: 'Flatten' bottom: 'x' top: 'y' })");
  EXPECT_ERROR(ImportedModel::Load(net), "'data/mean.binaryproto' belongs beside the net");
  const Tensor mean = Counting({1, 1, 4, 5});
  folder.Write("mean.binaryproto",
               Number(1, 1) + Number(2, 1) + Number(3, 4) + Number(4, 5) +
                   Packed(5, {mean.data<float>().begin(), mean.data<float>().end()}));
  // The centre is 7, 8, 12 and 13.
  ExpectGives(ImportedModel::Load(net), Floats({1, 1, 2, 2}, {9, 12, 18, 21}),
              Floats({1, 4}, {1, 2, 3, 4}));
}

TEST(Caffe, PropagateDownStopsTheGradientOfOneBottom) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(R"(
    input: 'x' input_shape { dim: [1, 2] }
    layer { type: 'Power' bottom: 'x' top: 'a' power_param { scale: 2 } }
    layer { type: 'Power' bottom: 'x' top: 'b' power_param { scale: 3 } }
    layer { type: 'Eltwise' bottom: 'a' bottom: 'b' top: 'y' propagate_down: [false, true] })"));
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {1, 2}), y = model(x);
  ASSERT_OK_AND_ASSIGN(const std::vector<Tensor> results,
                       RunOnce({y, Gradients(ReduceSum(y), {x})[0]}, {{"x", Counting({1, 2})}}));
  EXPECT_THAT(results, ElementsAre(Floats({1, 2}, {5, 10}), Floats({1, 2}, {3, 3})));
}

TEST(Caffe, ALayerThatIsNotSupportedCanBeCutOff) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load("input: 'x'" + Layer("AbsVal") + R"(
    layer { type: 'Pooling' bottom: 'y' top: 'z' pooling_param { pool: STOCHASTIC } })"));
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {1, 1, 2, 2});
  EXPECT_TRUE(model(x, "y").ok());
  model(x, "z");
  EXPECT_ERROR(builder.status(), "STOCHASTIC");
}

constexpr char kOldNet[] = R"(
  input: 'x' input_dim: [1, 2, 1, 1]
  layers { name: 'fc' type: INNER_PRODUCT bottom: 'x' top: 'y' blobs_lr: 1 blobs_lr: 0
           inner_product_param { num_output: 2 } }
  layers { name: 'relu' type: RELU bottom: 'y' top: 'y' })";

// kOldNet in binary, with weights.
std::string OldModel(const std::string& name = "fc") {
  const auto blob = [](uint64_t height, const Values& values) {
    return Bytes(
        6, Number(1, 1) + Number(2, 1) + Number(3, height) + Number(4, 2) + Packed(5, values));
  };
  const std::string product = Bytes(2, "x") + Bytes(3, "y") + Bytes(4, name) + Number(5, 14) +
                              blob(2, {1, 2, -3, -4}) + blob(1, {10, 0}) + Bytes(17, Number(1, 2));
  const std::string relu = Bytes(2, "y") + Bytes(3, "y") + Bytes(4, "relu") + Number(5, 18);
  return Bytes(2, product) + Bytes(2, relu) + Bytes(3, "x");
}

TEST(Caffe, ReadsOldLayersAndACaffemodelAlone) {
  const Tensor x = Floats({1, 2, 1, 1}, {1, 2}), y = Floats({1, 2}, {15, 0});
  ExpectGives(Load(OldModel()), x, y);
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(kOldNet, OldModel()));
  ExpectGives(model, x, y);
  EXPECT_EQ(model.report().weights.at(1).use, ImportedWeight::Use::kFrozen);
}

TEST(Caffe, NamesLayersWhoseWeightsAreMissingOrMisshapen) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel model, Load(Text(kOldNet, R"(
    layers { name: 'head' type: INNER_PRODUCT bottom: 'y' top: 'z'
             inner_product_param { num_output: 5 } })"),
                                                       OldModel()));
  EXPECT_THAT(NotesOf(model), HasSubstr("no weights are stored for 'head'"));
  EXPECT_ERROR(Load(kOldNet, OldModel("other")), "holds none of the layers 'fc'");
  const auto with = [](const char* from, const char* to) {
    return Load(absl::StrReplaceAll(kOldNet, {{from, to}}), OldModel());
  };
  EXPECT_ERROR(with("num_output: 2", "num_output: 3"), "layer 'fc' (InnerProduct)", "[1, 1, 2, 2]",
               "[3, any]");
  EXPECT_ERROR(with("num_output: 2", "num_output: 2 bias_term: false"), "layer 'fc'", "2 blobs");
  EXPECT_ERROR(Outputs(with("[1, 2, 1, 1]", "[1, 3, 1, 1]"), Noise({1, 3, 1, 1})),
               "layer 'fc' (InnerProduct)");
}

TEST(Caffe, ANetThatLacksWeightsTrainsButDoesNotPredict) {
  ASSERT_OK_AND_ASSIGN(const ImportedModel bare, Load(kOldNet));
  EXPECT_ERROR(bare.ToInferenceModel(), "no trained values", "--weights");
  EXPECT_OK(Trainer::Create(Classifier(bare, 0.1), LabelledNoise({2, 2, 1, 1})));
  const TempDir folder;
  EXPECT_ERROR(ImportedModel::Load(folder.Write("net", kOldNet), {.freeze = {"fc.*"}}),
               "'fc.weight' is frozen", "model.weights");

  ASSERT_OK_AND_ASSIGN(const ImportedModel renamed, Load(Text(kOldNet, R"(
    layers { name: 'head' type: INNER_PRODUCT bottom: 'y' top: 'z'
             inner_product_param { num_output: 5 } })"),
                                                         OldModel()));
  EXPECT_ERROR(renamed.ToInferenceModel(), "no trained values", "'head.");
}

TEST(Caffe, RefusesTruncatedFiles) {
  const std::string stored = OldModel(), net = kOldNet;
  for (size_t size = 0; size < 64; ++size)
    EXPECT_ERROR(Load(net, stored.substr(0, size)), "weights: ");
  EXPECT_ERROR(Load(stored.substr(0, 50)), "truncated");
  EXPECT_ERROR(Load(net.substr(0, net.size() - 1)), "line 5");
}

TEST(Caffe, RefusesWhatItCannotHonourByName) {
  const auto load = [](const std::string& layers) { return Load("input: 'x'\n" + layers); };
  EXPECT_ERROR(load(R"(
    layer { type: 'PriorBox' bottom: 'x' top: 'a' prior_box_param { min_size: 30 } }
    layer { type: 'ReLU' bottom: 'a' top: 'a' }
    layer { type: 'Python' bottom: 'a' top: 'b' python_param { module: 'm' } })"),
               "caffe.PriorBox", "caffe.Python");
  EXPECT_ERROR(load(Layer("Dropout", "dropout_param { scale_train: false }")),
               "layer 'it' (Dropout)", "'scale_train' on line 2");
  EXPECT_ERROR(load(Layer("Pooling", "pooling_param { pool: STOCHASTIC }")), "STOCHASTIC");
  EXPECT_ERROR(load(Layer("Pooling")), "layer 'it'", "kernel_size");
  EXPECT_ERROR(load(Layer("Convolution", "convolution_param { num_output: 2 group: 0 }")),
               "group 0");
  EXPECT_ERROR(load(Layer("Scale", "blobs { shape { dim: 1000000000000 } data: 1 }")),
               "holds 1 values");
  EXPECT_ERROR(load(Layer("ReLU", "bottom: 'z'")), "layer 'it'", "'z'");
  EXPECT_ERROR(load(Layer("ReLU", "propagate_down: [false, true]")), "2 propagate_down");
  EXPECT_ERROR(Load("net: 'lenet.prototxt' base_lr: 0.01"), "solver");
  EXPECT_ERROR(Load(Bytes(3, "x") + Bytes(100, Bytes(2, "Pooling") + Bytes(3, "x") + Bytes(4, "y") +
                                                   Bytes(121, Number(2, 2) + Number(13, 0)))),
               "field 13 of pooling_param");
  std::string deep;
  for (int i = 0; i < 100000; ++i) deep += "a { ";
  EXPECT_ERROR(load(Layer("Other", deep)), "too deep");
}

TEST(Caffe, ReadsTextAsWindowsSavesIt) {
  const std::string text = "# layer op { \r\ninput: 'x'\r\n" + Layer("AbsVal");
  std::string wide = "\xFF\xFE";
  for (const char c : text) wide += {c, '\0'};
  for (const std::string& file : {"\xEF\xBB\xBF" + text, wide}) {
    ExpectGives(Load(file), Floats({1, 1}, {-2}), Floats({1, 1}, {2}));
  }
}

TEST(CaffeModels, TheFaceDetectorAgreesWithItsOnnxForm) {
  SKIP_WITHOUT_SHARED_MODELS();
  const std::string folder = SharedModel("face-slim/");
  const Tensor images = Noise({2, 3, 240, 320});
  ASSERT_OK_AND_ASSIGN(
      const TensorMap expected,
      Outputs(ImportedModel::Load(folder + "version-slim-320_without_postprocessing.onnx"),
              images));
  const std::string weights = folder + "slim-320.caffemodel";
  ASSERT_OK_AND_ASSIGN(
      const TensorMap outputs,
      Outputs(ImportedModel::Load(folder + "slim-320.prototxt", {.weights = weights}), images));
  ASSERT_THAT(outputs, ElementsAre(Key("boxes"), Key("scores")));
  for (const auto& [name, output] : outputs) ExpectNear(output, expected.at(name), 1e-4F);
}

TEST(CaffeModels, LeNetTrains) {
  SKIP_WITHOUT_SHARED_MODELS();
  ASSERT_OK_AND_ASSIGN(const auto deploy, ImportedModel::Load(SharedModel("caffe/lenet.prototxt")));
  ExpectLossHalves(deploy, LabelledNoise({8, 1, 28, 28}), 0.02, 20);
  ASSERT_OK_AND_ASSIGN(const auto train,
                       ImportedModel::Load(SharedModel("caffe/lenet_train_test.prototxt")));
  EXPECT_THAT(train.outputs(), ElementsAre("prob"));
  ExpectLossHalves(train, LabelledNoise({8, 1, 28, 28}, 256), 0.02, 20);
}

TEST(CaffeModels, MobileNetTrains) {
  SKIP_WITHOUT_SHARED_MODELS();
  ASSERT_OK_AND_ASSIGN(const auto model,
                       ImportedModel::Load(SharedModel("caffe/mobilenet_deploy.prototxt")));
  ExpectLossHalves(model, LabelledNoise({4, 3, 64, 64}), 0.01, 16);
}

}  // namespace
}  // namespace scull::caffe_nets
