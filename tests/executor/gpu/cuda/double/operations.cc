// The convolutions of the double of cuDNN, as plain loops over their descriptors'
// sizes and strides.
#include <algorithm>
#include <array>
#include <cmath>

#include "scull/tests/executor/gpu/cuda/double/descriptors.h"

namespace cuda_double {
namespace {

using Ints = std::vector<int64_t>;
using Point = std::array<int64_t, 4>;

struct Tensor {
  Tensor(const Descriptor& operation, cudnnBackendAttributeName_t name,
         const Addresses& addresses) {
    const Descriptor& tensor = operation.Part(name);
    dims = tensor.All<int64_t>(CUDNN_ATTR_TENSOR_DIMENSIONS);
    strides = tensor.All<int64_t>(CUDNN_ATTR_TENSOR_STRIDES);
    Require(dims.size() == 4 && strides.size() == 4 && std::ranges::min(dims) > 0 &&
                std::ranges::min(strides) > 0,
            "a tensor has four positive sizes and strides");
    size = tensor.One<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_FLOAT ? 4 : 2;
    alignment = tensor.One<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
    const auto id = tensor.One<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
    Require(addresses.empty() || addresses.contains(id), "each tensor has an address");
    if (!addresses.empty()) data = addresses.at(id);
  }

  int64_t Offset(const Point& at) const {
    return at[0] * strides[0] + at[1] * strides[1] + at[2] * strides[2] + at[3] * strides[3];
  }
  int64_t span() const { return Offset({dims[0] - 1, dims[1] - 1, dims[2] - 1, dims[3] - 1}) + 1; }
  double operator[](const Point& at) const { return Load(data, Offset(at), size); }
  void Set(const Point& at, double value) const { Store(data, Offset(at), size, value); }
  void RequireOnDevice() const { RequireDeviceMemory(data, span() * size, alignment, "a tensor"); }

  Ints dims, strides;
  size_t size, alignment;
  void* data = nullptr;
};

template <typename Visit>
void ForPoints(const Ints& dims, Visit visit) {
  for (int64_t i = 0; i < dims[0] * dims[1] * dims[2] * dims[3]; ++i)
    visit(Point{i / dims[3] / dims[2] / dims[1], i / dims[3] / dims[2] % dims[1],
                i / dims[3] % dims[2], i % dims[3]});
}

// The attributes of one direction, and which of x, the filter and y it writes.
struct Direction {
  cudnnBackendAttributeName_t x, filter, y, window, alpha, beta;
  int result;
};

Direction DirectionOf(const Descriptor& operation) {
#define SCULL_NAME(name) CUDNN_ATTR_OPERATION_CONVOLUTION_##name
  if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR) {
    return {SCULL_NAME(FORWARD_X),
            SCULL_NAME(FORWARD_W),
            SCULL_NAME(FORWARD_Y),
            SCULL_NAME(FORWARD_CONV_DESC),
            SCULL_NAME(FORWARD_ALPHA),
            SCULL_NAME(FORWARD_BETA),
            2};
  }
  if (operation.type == CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR) {
    return {SCULL_NAME(BWD_DATA_DX),
            SCULL_NAME(BWD_DATA_W),
            SCULL_NAME(BWD_DATA_DY),
            SCULL_NAME(BWD_DATA_CONV_DESC),
            SCULL_NAME(BWD_DATA_ALPHA),
            SCULL_NAME(BWD_DATA_BETA),
            0};
  }
  return {SCULL_NAME(BWD_FILTER_X),
          SCULL_NAME(BWD_FILTER_DW),
          SCULL_NAME(BWD_FILTER_DY),
          SCULL_NAME(BWD_FILTER_CONV_DESC),
          SCULL_NAME(BWD_FILTER_ALPHA),
          SCULL_NAME(BWD_FILTER_BETA),
          1};
#undef SCULL_NAME
}

struct Convolution {
  Convolution(const Descriptor& operation, const Addresses& addresses)
      : names(DirectionOf(operation)),
        x(operation, names.x, addresses),
        filter(operation, names.filter, addresses),
        y(operation, names.y, addresses) {
    const Descriptor& window = operation.Part(names.window);
    before = window.All<int64_t>(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
    strides = window.All<int64_t>(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
    dilations = window.All<int64_t>(CUDNN_ATTR_CONVOLUTION_DILATIONS);
    const Ints after = window.All<int64_t>(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
    Require(window.One<int64_t>(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS) == 2 &&
                window.One<cudnnDataType_t>(CUDNN_ATTR_CONVOLUTION_COMP_TYPE) == CUDNN_DATA_FLOAT &&
                window.One<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE) ==
                    CUDNN_CROSS_CORRELATION &&
                operation.One<float>(names.alpha) == 1 && operation.One<float>(names.beta) == 0,
            "the double knows the convolution");
    for (int axis = 0; axis < 2; ++axis) {
      const int64_t room = x.dims[2 + axis] + before[axis] + after[axis] -
                           (filter.dims[2 + axis] - 1) * dilations[axis] - 1;
      Require(before[axis] >= 0 && room >= 0 && y.dims[2 + axis] == room / strides[axis] + 1,
              "the output has the size that the window gives");
    }
    Require(x.dims[0] == y.dims[0] && filter.dims[0] == y.dims[1] &&
                x.dims[1] % filter.dims[1] == 0 && y.dims[1] % (x.dims[1] / filter.dims[1]) == 0,
            "the channels agree");
    Require(x.size == filter.size && x.size == y.size, "a convolution's tensors have one type");
    Require(x.strides[1] == 1 && filter.strides[1] == 1 && y.strides[1] == 1,
            "its tensors have one layout");
  }

  // Each term joins one element of each tensor: two are its factors, and the third gets it.
  void operator()() const {
    const Tensor* tensors[] = {&x, &filter, &y};
    for (const Tensor* tensor : tensors) tensor->RequireOnDevice();
    const int result = names.result, first = (result + 1) % 3, second = (result + 2) % 3;
    std::vector<double> sums(tensors[result]->span());
    const int64_t ins = filter.dims[1], outs = y.dims[1] / (x.dims[1] / ins);
    ForPoints(y.dims, [&](const Point& out) {
      ForPoints({1, ins, filter.dims[2], filter.dims[3]}, [&](const Point& tap) {
        const int64_t row = out[2] * strides[0] + tap[2] * dilations[0] - before[0];
        const int64_t column = out[3] * strides[1] + tap[3] * dilations[1] - before[1];
        if (row < 0 || row >= x.dims[2] || column < 0 || column >= x.dims[3]) return;
        const Point at[] = {{out[0], out[1] / outs * ins + tap[1], row, column},
                            {out[1], tap[1], tap[2], tap[3]},
                            out};
        sums[tensors[result]->Offset(at[result])] +=
            (*tensors[first])[at[first]] * (*tensors[second])[at[second]];
      });
    });
    const Tensor& to = *tensors[result];
    ForPoints(to.dims, [&](const Point& at) { to.Set(at, sums[to.Offset(at)]); });
  }

  Direction names;
  Tensor x, filter, y;
  Ints before, strides, dilations;
};

}  // namespace

bool CheckOperation(const Descriptor& operation) { return Convolution(operation, {}).y.size == 2; }

std::function<void()> WorkOf(const Descriptor& operation, const Addresses& addresses) {
  ++TheMachine().counts["cuDNN's convolution"];
  return Convolution(operation, addresses);
}

}  // namespace cuda_double
