// Gives every kernel the same signature, so that a plan can call any of them through one pointer.
//
// A kernel is an ordinary function of its spec, its inputs, its outputs and a Workspace. Writing
// SCULL_KERNEL_ENTRY(Softmax) after its declaration defines the C function scull_kernel_Softmax,
// which takes arrays of untyped pointers and hands them to the kernel in order. The executor calls
// that function through the kernel's KernelDef. A bundle calls it by name, and so links no other.
// It is hidden, so that libscull.so does not export it.
//
// A kernel's header needs to include only this one, which brings in Workspace and the parts of
// specs.
#pragma once

#include <cstddef>
#include <tuple>
#include <type_traits>

#include "scull/executor/cpu/kernels/support/parallel.h"
#include "scull/executor/cpu/kernels/support/reals.h"
#include "scull/executor/cpu/kernels/support/specs.h"

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name.
#define SCULL_KERNEL_ENTRY(Function)                                                       \
  extern "C" [[gnu::used, gnu::visibility("hidden")]] inline void scull_kernel_##Function( \
      const void* spec, const void* const* in, void* const* out, const Workspace& work) {  \
    CallKernel(Function, spec, in, out, work);                                             \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace scull::cpu {

using Entry = void(const void* spec, const void* const* inputs, void* const* outputs,
                   const Workspace& work);

// Only a kernel that has an Operand of Reals needs this member. Naming the operand's type keeps
// clang from looking for the member in the other kernels' specs.
template <typename Operand, typename Spec>
const Mixed& MixedOf(const Spec& spec) {
  return spec.mixed;
}

// Each of the kernel's pointers to const gets the next input, and each other pointer the next
// output. A kernel with a variable number of operands takes the whole array instead. For an
// operand that is Reals, the spec's `mixed` says whether it is narrow.
template <typename Spec, typename... Operands>
void CallKernel(void (*kernel)(const Spec&, Operands...), const void* spec,
                const void* const* inputs, void* const* outputs, const Workspace& work) {
  const Spec& typed_spec = *static_cast<const Spec*>(spec);
  int input = 0, output = 0;
  const auto next = [&]<typename T>() -> T {
    if constexpr (std::is_same_v<T, const Workspace&>) {
      return work;
    } else if constexpr (std::is_same_v<T, const void* const*>) {
      return inputs;
    } else if constexpr (std::is_same_v<T, void* const*>) {
      return outputs;
    } else if constexpr (std::is_same_v<T, Reals>) {
      const int index = input++;
      return T(inputs[index], MixedOf<T>(typed_spec).is_narrow_input(index));
    } else if constexpr (std::is_same_v<T, MutableReals>) {
      const int index = output++;
      return T(outputs[index], MixedOf<T>(typed_spec).is_narrow_output(index));
    } else if constexpr (std::is_const_v<std::remove_pointer_t<T>>) {
      return static_cast<T>(inputs[input++]);
    } else {
      return static_cast<T>(outputs[output++]);
    }
  };
  // Braces fix the order of evaluation.
  const std::tuple<const Spec&, Operands...> arguments {
    typed_spec,
    next.template operator()<Operands>()...
  };
  std::apply(kernel, arguments);
}

}  // namespace scull::cpu
