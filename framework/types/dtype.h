// Element types. Depends on the standard library alone, so that the kernels can include it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace scull {

// A bool is one byte that holds 0 or 1. New types go at the end.
enum class DType : uint8_t {
  kFloat32,
  kFloat64,
  kBool,
  kInt8,
  kUInt8,
  kInt16,
  kUInt16,
  kInt32,
  kUInt32,
  kInt64,
  kUInt64,
};
inline constexpr int kDTypeCount = 11;

// Calls `visit(T{})` with the C++ type T that `dtype` stands for.
template <typename Visitor>
constexpr decltype(auto) VisitDType(DType dtype, Visitor&& visit) {
  switch (dtype) {
    case DType::kFloat32:
      return visit(float{});
    case DType::kFloat64:
      return visit(double{});
    case DType::kBool:
      return visit(bool{});
    case DType::kInt8:
      return visit(int8_t{});
    case DType::kUInt8:
      return visit(uint8_t{});
    case DType::kInt16:
      return visit(int16_t{});
    case DType::kUInt16:
      return visit(uint16_t{});
    case DType::kInt32:
      return visit(int32_t{});
    case DType::kUInt32:
      return visit(uint32_t{});
    case DType::kInt64:
      return visit(int64_t{});
    case DType::kUInt64:
      break;
  }
  return visit(uint64_t{});
}

template <typename T>
consteval DType DTypeOf() {
  for (int i = 0;; ++i) {  // Runs off the end, and so fails to compile, for any other T.
    if (i == kDTypeCount) __builtin_unreachable();
    const auto dtype = static_cast<DType>(i);
    if (VisitDType(dtype, [](auto zero) { return std::is_same_v<decltype(zero), T>; })) {
      return dtype;
    }
  }
}

constexpr size_t SizeOf(DType dtype) {
  return VisitDType(dtype, [](auto zero) { return sizeof(zero); });
}
constexpr bool IsFloat(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat64; }
constexpr bool IsInteger(DType dtype) { return !IsFloat(dtype) && dtype != DType::kBool; }

// "float32", "int64" and so on: the spelling in programs, configs and messages.
constexpr const char* DTypeName(DType dtype) {
  constexpr const char* kNames[kDTypeCount] = {"float32", "float64", "bool",   "int8",
                                               "uint8",   "int16",   "uint16", "int32",
                                               "uint32",  "int64",   "uint64"};
  return kNames[static_cast<int>(dtype)];
}

constexpr std::optional<DType> ParseDType(std::string_view name) {
  for (int i = 0; i < kDTypeCount; ++i) {
    if (name == DTypeName(static_cast<DType>(i))) return static_cast<DType>(i);
  }
  return std::nullopt;
}

}  // namespace scull
