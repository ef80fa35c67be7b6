// A convolution that multiplies each pixel by one matrix, and its gradients, as products.
#pragma once

#include "scull/executor/cpu/kernels/conv/conv_bands.h"
#include "scull/executor/cpu/kernels/gemm/matmul.h"

namespace scull::cpu::dense {

inline bool IsPointwise(const ConvSpec& spec) {
  const auto keeps = [](const WindowAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 &&
           axis.output == axis.input;
  };
  return spec.groups == 1 && keeps(spec.height) && keeps(spec.width);
}

class Pointwise {
 public:
  Pointwise(const ConvShape& shape, Direction direction) : direction_(direction) {
    const int64_t pixels = shape.batch * shape.pixels, in = shape.in_channels,
                  out = shape.out_channels;
    constexpr DType kFloat = DType::kFloat32;
    spec_ = direction == Direction::kForward
                ? MatmulSpec{kFloat, {}, {}, {}, pixels, out, in, in, 1, 1, in}
            : direction == Direction::kInput
                ? MatmulSpec{kFloat, {}, {}, {}, pixels, in, out, out, 1, in, 1}
                : MatmulSpec{kFloat, {}, {}, {}, out, in, pixels, 1, out, in, 1};
    spec_.fusion = shape.fusion;
  }

  std::optional<PackSpec> Packing() const { return MatmulPacking(spec_); }
  size_t ScratchBytes(int workers) const { return MatmulScratchBytes(spec_, workers); }

  void Run(FusedOperands operands, const Workspace& work) const {
    if (direction_ == Direction::kFilter) std::swap(operands.first, operands.second);
    FloatMatmul(spec_, operands, direction_ == Direction::kFilter ? Normalized::kB : Normalized::kA,
                work);
  }

 private:
  Direction direction_;
  MatmulSpec spec_;
};

}  // namespace scull::cpu::dense
