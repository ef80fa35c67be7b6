// A product or a convolution can take over the work of the steps around it, as its spec's Fusion
// says. These are the operands of such a kernel, with those of that extra work.
#pragma once

#include "scull/executor/cpu/kernels/support/entry.h"

namespace scull::cpu {

// (x - mean) * scale + shift for each channel, unless `mean` is null, and then the activation.
struct Normalization {
  // The same normalization, for the channels from `channel` onwards.
  Normalization From(int64_t channel) const {
    return mean == nullptr
               ? *this
               : Normalization{mean + channel, scale + channel, shift + channel, activation};
  }

  const float* mean = nullptr;
  const float* scale = nullptr;
  const float* shift = nullptr;
  Activation activation = Activation::kNone;
};

// Each kernel says what its first and second operands are. Those that its Fusion lacks are null.
struct FusedOperands {
  Reals first, second;
  MutableReals result;
  const float* bias = nullptr;
  Reals addend;
  Normalization input;
  float* mean = nullptr;
  float* variance = nullptr;
};

// SCULL_KERNEL_ENTRY calls a kernel that takes FusedOperands through this. Its inputs are the two
// operands, the bias, the addend and the normalization's mean, scale and shift. Its outputs are
// the result, its mean and its variance.
template <typename Spec>
void CallKernel(void (*kernel)(const Spec&, const FusedOperands&, const Workspace&),
                const void* params, const void* const* inputs, void* const* outputs,
                const Workspace& work) {
  const auto& spec = *static_cast<const Spec*>(params);
  const auto in = [&](int i) { return static_cast<const float*>(inputs[i]); };
  const auto out = [&](int i) { return static_cast<float*>(outputs[i]); };
  const Normalization input{in(4), in(5), in(6), spec.fusion.input_activation};
  const auto reals = [&](int i) { return Reals(inputs[i], spec.mixed.is_narrow_input(i)); };
  const MutableReals result(outputs[0], spec.mixed.is_narrow_output(0));
  kernel(spec, {reals(0), reals(1), result, in(2), reals(3), input, out(1), out(2)}, work);
}

}  // namespace scull::cpu
