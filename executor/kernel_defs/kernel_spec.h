// Holds the spec of any kernel, so that no list of the kernels' spec types is needed.
#pragma once

#include <cassert>
#include <cstddef>
#include <cstring>
#include <span>
#include <type_traits>
#include <typeinfo>
#include <vector>

namespace scull {

// A copy of a plain struct, such as cpu::ConvSpec, together with its type.
class KernelSpec {
 public:
  KernelSpec() = default;
  template <typename Spec>
    requires std::is_trivially_copyable_v<Spec> && std::is_aggregate_v<Spec>
  KernelSpec(const Spec& spec)  // NOLINT(google-explicit-constructor): a spec is a KernelSpec.
      : type_(&typeid(Spec)), bytes_(sizeof(Spec)) {
    static_assert(alignof(Spec) <= alignof(std::max_align_t));
    std::memcpy(bytes_.data(), &spec, sizeof(Spec));
    // These bytes go into bundles, so the padding must not hold whatever was on the stack. Only the
    // map's structs are larger than this. They start as zeros, and g++ 12 would clear the wrong
    // bytes in their long arrays of padded structs.
#if __has_builtin(__builtin_clear_padding)
    if constexpr (sizeof(Spec) <= 1024) __builtin_clear_padding(&Edit<Spec>());
#endif
  }

  template <typename Spec>
  bool Holds() const {
    return *type_ == typeid(Spec);
  }
  // It must hold a Spec.
  template <typename Spec>
  const Spec& As() const {
    assert(Holds<Spec>());
    return *reinterpret_cast<const Spec*>(bytes_.data());
  }
  template <typename Spec>
  Spec& Edit() {
    return const_cast<Spec&>(As<Spec>());
  }

  std::span<const std::byte> bytes() const { return bytes_; }

 private:
  const std::type_info* type_ = &typeid(void);
  std::vector<std::byte> bytes_;
};

template <typename Result, typename Spec, typename... Rest>
Spec SpecTakenBy(Result (*function)(const Spec&, Rest...));

// Typed<F> is the function F, but with a KernelSpec in place of its first parameter. It lets a
// KernelDef name functions that take the kernel's own type of spec.
template <auto kFunction, typename Result, typename... Rest>
Result Typed(const KernelSpec& spec, Rest... rest) {
  return kFunction(spec.As<decltype(SpecTakenBy(kFunction))>(), rest...);
}

}  // namespace scull
