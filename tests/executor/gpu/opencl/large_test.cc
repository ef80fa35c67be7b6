// Sizes that reach the limits of CLBlast and of the OpenCL plug-in's scratch.
#include "scull/tests/executor/gpu/on_gpu.h"

namespace scull {
namespace {

TEST_F(Gpu, LargeKernelsMatchTheCpu) {
  Comparison c;
  // Small whole numbers add up exactly in any order; only the sign of a zero may differ.
  const auto whole = [&](const Ints& dims) { return c.Integers(dims, -3, 4, DType::kFloat32); };
  constexpr double kExact = 1e-30;
  // CLBlast pads and copies matrices of this size.
  c.Add("product", Matmul(whole({2, 1031, 1024}), whole({2, 1024, 897})), kExact);
  c.Add("sum", ReduceSum(whole({3, 5000011}), {1}));
  // The patches of one image are more than the scratch holds.
  const Var images = c.Floats({2, 5, 301, 283});
  const Var features = Conv2D("conv", images, {.channels = 2, .kernel = 7, .padding = 3});
  c.AddWithGradients("conv", features, {images, c.builder.Parameters().at(0)},
                     2e-6 * std::sqrt(2 * 301 * 283));
  // So are the scores of three heads.
  const Var heads = c.Floats({2, 3, 2400, 2});
  c.AddWithGradients("attention", ScaledDotProductAttention(heads, heads, heads, {.dropout = 0.1}),
                     {heads}, 1e-4);
  c.Check({"matmul", "conv", "attention"});
}

}  // namespace
}  // namespace scull
