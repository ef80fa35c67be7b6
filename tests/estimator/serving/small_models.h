// Models whose answers a test can work out by hand.
#pragma once

#include "scull/estimator/preprocessed.h"
#include "scull/operators/operators.h"

namespace scull {

// y = scale * (x[0] + 10 x[1]) + [100, 200, 300][id]. Its weights are filled up with zeros to
// `width` by `width`.
inline InferenceModel LineModel(float scale = 1, int64_t width = 1) {
  Builder builder(StandardOps());
  const Var x = builder.Input("x", DType::kFloat32, {"batch", 2});
  const Var id = builder.Input("id", DType::kInt64, {"batch"});
  const Var wide = Linear("second", Linear("first", x, {.units = width, .bias = false}),
                          {.units = width, .bias = false});
  const Var y =
      ReduceSum(wide, {1}) + Reshape(Embedding("offset", id, {.rows = 3, .units = 1}), {-1});
  std::vector<float> first(2 * width), second(width * width);
  first[0] = 1;
  first[1] = 10;
  second[0] = scale;
  return {*WithSignatures(builder.Build()->main, {{"predict", {{"y", y.name()}}}}),
          {{"first.weight", *Tensor::FromValues({width, 2}, first)},
           {"second.weight", *Tensor::FromValues({width, width}, second)},
           {"offset.weight", *Tensor::FromValues<float>({3, 1}, {100, 200, 300})}}};
}

inline std::string LineRequest(double x0, double x1, int id) {
  return Text(R"({"inputs": [{"name": "x", "datatype": "FP32", "shape": [1, 2], "data": [)", x0,
              ", ", x1, R"(]}, {"name": "id", "datatype": "INT64", "shape": [1], "data": [)", id,
              "]}]}");
}

// Gives its input, "x", of one free length, back as "y".
inline InferenceModel EchoModel(DType dtype) {
  Builder builder(StandardOps());
  const Var y = Transpose(builder.Input("x", dtype, {"batch", "length"}), {0, 1});
  return {*WithSignatures(builder.Build()->main, {{"predict", {{"y", y.name()}}}})};
}

// Reads the category "size" and the 1 by 1 grey image "photo", and keeps "name". Its prediction is
// the pixel's value, plus 1,000 for "small" or 2,000 for "1.50".
inline InferenceModel PhotoTableModel() {
  Builder builder(StandardOps());
  const Var size = Cast(builder.Input("size", DType::kInt64, {"batch"}), DType::kFloat32);
  const Var photo =
      Cast(builder.Input("photo", DType::kUInt8, {"batch", 1, 1, 1}), DType::kFloat32);
  const Var y = size * 1000 + Reshape(photo, {-1});
  const Preprocessing preprocessing{
      .features = {{.name = "size",
                    .type = ColumnType::kCategory,
                    .field = "size",
                    .vocabulary = {"small", "1.50"}},
                   {.name = "photo",
                    .type = ColumnType::kImage,
                    .field = "photo",
                    .image = {.height = 1, .width = 1, .channels = 1}}},
      .kept = {"name", "photo", "prediction"}};
  return {*WithSignatures(builder.Build()->main, {{"predict", {{"prediction", y.name()}}}}),
          {},
          WithPreprocessing({}, preprocessing)};
}

}  // namespace scull
