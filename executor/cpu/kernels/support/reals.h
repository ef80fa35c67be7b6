// Reals points at numbers that are stored as float32 or as bfloat16, and knows which. A kernel that
// takes its operands so serves any mixture of the two: it widens what it loads, computes in
// float32, and rounds only what it stores. Throughout the kernels, "narrow" means bfloat16.
#pragma once

#include <cstdint>
#include <type_traits>

#include "scull/framework/types/half.h"

namespace scull::cpu {

// Void is `const void` or `void`.
template <typename Void>
struct BasicReals {
  template <typename T>
  using Pointer = std::conditional_t<std::is_const_v<Void>, const T*, T*>;

  BasicReals() = default;
  BasicReals(Void* start, bool is_narrow) : data(start), narrow(is_narrow) {}
  // NOLINTBEGIN(google-explicit-constructor): a pointer to either type is a Reals.
  BasicReals(Pointer<float> start) : data(start) {}
  BasicReals(Pointer<BFloat16> start) : data(start), narrow(true) {}
  template <typename Other>
    requires std::is_convertible_v<Other*, Void*>
  BasicReals(BasicReals<Other> other) : data(other.data), narrow(other.narrow) {}
  // NOLINTEND(google-explicit-constructor)

  // Each of these is right for only one value of `narrow`.
  Pointer<float> floats() const { return static_cast<Pointer<float>>(data); }
  Pointer<BFloat16> halves() const { return static_cast<Pointer<BFloat16>>(data); }

  explicit operator bool() const { return data != nullptr; }
  BasicReals operator+(int64_t count) const {
    return {static_cast<Pointer<char>>(data) + count * element_bytes(), narrow};
  }
  int64_t element_bytes() const { return narrow ? sizeof(BFloat16) : sizeof(float); }
  float operator[](int64_t index) const { return narrow ? halves()[index] : floats()[index]; }
  void Set(int64_t index, float value) const {
    if (narrow) {
      halves()[index] = BFloat16(value);
    } else {
      floats()[index] = value;
    }
  }

  Void* data = nullptr;
  bool narrow = false;
};

using Reals = BasicReals<const void>;
using MutableReals = BasicReals<void>;

}  // namespace scull::cpu
