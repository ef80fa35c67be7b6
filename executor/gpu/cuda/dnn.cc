// Each stage is a graph of one operation. Its tensors are known by their positions in a list, and
// get their addresses at each launch.
#include "scull/executor/gpu/cuda/dnn.h"

#include "scull/executor/gpu/codegen/text.h"
#include "scull/executor/gpu/cuda/engines.h"

namespace scull::gpu::cuda {
namespace {

// The names that one direction of a convolution has for the same things.
struct ConvNames {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t alpha, beta, convolution, x, filter, y;
};

ConvNames NamesFor(int32_t kernel) {
#define SCULL_NAMES(operation, direction, x, filter, y)          \
  {CUDNN_BACKEND_OPERATION_CONVOLUTION_##operation##_DESCRIPTOR, \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##direction##_ALPHA,         \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##direction##_BETA,          \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##direction##_CONV_DESC,     \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##direction##_##x,           \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##direction##_##filter,      \
   CUDNN_ATTR_OPERATION_CONVOLUTION_##direction##_##y}
  if (kernel == SCULL_CONV) return SCULL_NAMES(FORWARD, FORWARD, X, W, Y);
  if (kernel == SCULL_CONV_INPUT_GRAD) return SCULL_NAMES(BACKWARD_DATA, BWD_DATA, DX, W, DY);
  return SCULL_NAMES(BACKWARD_FILTER, BWD_FILTER, X, DW, DY);
#undef SCULL_NAMES
}

// cuDNN works out the number of groups from the sizes of the filter.
Descriptor ConvolutionOf(const ScullWindow& height, const ScullWindow& width) {
  const Ints padding = {height.pad_before, width.pad_before};
  return Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
      .Set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .Set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
      .Set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, int64_t{2})
      .Set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, padding)
      .Set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, padding)
      .Set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64,
           Ints{height.dilation, width.dilation})
      .Set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64,
           Ints{height.stride, width.stride})
      .Finalize();
}

class DnnStage final : public Stage {
 public:
  DnnStage(const Gpu& gpu, const LibraryConv& stage) {
    const auto& [batch, ins, outs, groups, height, width, has_bias] = stage.conv;
    const ConvNames names = NamesFor(stage.kernel);
    Descriptor operation(names.operation);
    operation.Set(names.x, ChannelsLast(stage.x, batch, ins, height.input, width.input))
        .Set(names.filter,
             ChannelsLast(stage.filter, outs, ins / groups, height.kernel, width.kernel))
        .Set(names.y, ChannelsLast(stage.y, batch, outs, height.output, width.output))
        .Set(names.convolution, ConvolutionOf(height, width))
        .Set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
        .Set(names.beta, CUDNN_TYPE_FLOAT, 0.0F);
    plan_ = ExecutionPlanFor(gpu.dnn.get(), operation.Finalize());
  }

  int64_t workspace_bytes() const override { return WorkspaceBytesOf(*plan_); }

  void Launch(Gpu& gpu, const ScullOperands& operands, CUdeviceptr workspace) const override {
    Ints ids;
    std::vector<const void*> pointers;
    for (const Operand& tensor : tensors_) {
      ids.push_back(std::ssize(ids) + 1);
      pointers.push_back(PointerTo(tensor.In(operands)));
    }
    Descriptor addresses(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    addresses.Set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, ids)
        .Set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
        .Set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, PointerTo(workspace))
        .Finalize();
    Check(Dnn().cudnnBackendExecute(gpu.dnn.get(), plan_->handle(), addresses.handle()),
          "cudnnBackendExecute");
  }

 private:
  // cuDNN always lists the channels second, and learns their place from the strides.
  Descriptor ChannelsLast(Operand operand, int64_t count, int64_t channels, int64_t height,
                          int64_t width) {
    tensors_.push_back(operand);
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .Set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_BFLOAT16)
        .Set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, Ints{count, channels, height, width})
        .Set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64,
             Ints{height * width * channels, 1, width * channels, channels})
        .Set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, static_cast<int64_t>(tensors_.size()))
        .Set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, kVectorBytes)
        .Finalize();
  }

  std::vector<Operand> tensors_;  // Their ids count from 1.
  std::optional<Descriptor> plan_;
};

}  // namespace

// cuDNN may refuse an operation at any point from its tensors to its engines, with any of several
// codes. Nothing has been queued by then, and the generated kernels can do the same work.
std::unique_ptr<Stage> StageOf(Gpu& gpu, const LibraryConv& conv) {
  try {
    return std::make_unique<DnnStage>(gpu, conv);
  } catch (const std::runtime_error& error) {
    throw NoAlgorithm(Text("cuDNN does not take a convolution: ", error.what()));
  }
}

}  // namespace scull::gpu::cuda
