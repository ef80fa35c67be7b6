// The element types of tensors, with all that Scull knows about each in one table. This header
// needs only the standard library, so that the kernels can include it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string_view>
#include <type_traits>

#include "scull/framework/types/half.h"

// One row for each type: its enumerator, its name in the C headers, its C++ type, and then the
// fields of ElementType from `name` on. A bool is one byte that holds 0 or 1.
//
// A new row goes at the end, because the C headers number the types in this order.
// docs/reference/extending.md says what else a new type needs.
// clang-format off
#define SCULL_ELEMENT_TYPES(ROW)                                                   \
  ROW(kFloat32,  FLOAT32,  float,    "float32",  kFloat,   "F32",  "f4", 1,  0x0d) \
  ROW(kFloat64,  FLOAT64,  double,   "float64",  kFloat,   "F64",  "f8", 11, 0x0e) \
  ROW(kBool,     BOOL,     bool,     "bool",     kBool,    "BOOL", "b1", 9,  0)    \
  ROW(kInt8,     INT8,     int8_t,   "int8",     kInteger, "I8",   "i1", 3,  0x09) \
  ROW(kUInt8,    UINT8,    uint8_t,  "uint8",    kInteger, "U8",   "u1", 2,  0x08) \
  ROW(kInt16,    INT16,    int16_t,  "int16",    kInteger, "I16",  "i2", 5,  0x0b) \
  ROW(kUInt16,   UINT16,   uint16_t, "uint16",   kInteger, "U16",  "u2", 4,  0)    \
  ROW(kInt32,    INT32,    int32_t,  "int32",    kInteger, "I32",  "i4", 6,  0x0c) \
  ROW(kUInt32,   UINT32,   uint32_t, "uint32",   kInteger, "U32",  "u4", 12, 0)    \
  ROW(kInt64,    INT64,    int64_t,  "int64",    kInteger, "I64",  "i8", 7,  0)    \
  ROW(kUInt64,   UINT64,   uint64_t, "uint64",   kInteger, "U64",  "u8", 13, 0)    \
  ROW(kBFloat16, BFLOAT16, BFloat16, "bfloat16", kFloat,   "BF16", "",   16, 0)    \
  ROW(kFloat16,  FLOAT16,  Float16,  "float16",  kFloat,   "F16",  "f2", 10, 0)
// clang-format on

namespace scull {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names and types.

#define SCULL_INTERNAL_ROW(enumerator, ...) enumerator,
enum class DType : uint8_t { SCULL_ELEMENT_TYPES(SCULL_INTERNAL_ROW) };
#undef SCULL_INTERNAL_ROW

struct ElementType {
  enum Kind : uint8_t { kFloat, kInteger, kBool };

  DType dtype;
  size_t size;       // In bytes.
  const char* name;  // The spelling in programs, configs and messages.
  Kind kind;
  // What each file format calls it. NumPy's code is empty, and IDX's 0, where it lacks the type.
  const char* safetensors_name;
  const char* numpy_code;
  int onnx_code;
  char idx_code;
};

// The table as data, in the order of DType.
#define SCULL_INTERNAL_ROW(enumerator, c_name, type, name, kind, ...) \
  {DType::enumerator, sizeof(type), name, ElementType::kind, __VA_ARGS__},
inline constexpr ElementType kElementTypes[] = {SCULL_ELEMENT_TYPES(SCULL_INTERNAL_ROW)};
#undef SCULL_INTERNAL_ROW
inline constexpr int kDTypeCount = std::size(kElementTypes);

// Calls `visit(T{})` with the C++ type T that `dtype` stands for.
template <typename Visitor>
constexpr decltype(auto) VisitDType(DType dtype, Visitor&& visit) {
#define SCULL_INTERNAL_ROW(enumerator, c_name, type, ...) \
  case DType::enumerator:                                 \
    return visit(type{});
  switch (dtype) { SCULL_ELEMENT_TYPES(SCULL_INTERNAL_ROW) }
#undef SCULL_INTERNAL_ROW
  __builtin_unreachable();
}

// NOLINTEND(bugprone-macro-parentheses)

// The DType of a C++ type. It does not compile for a type that the table lacks.
template <typename T>
consteval DType DTypeOf() {
  for (const ElementType& type : kElementTypes) {
    if (VisitDType(type.dtype, []<typename U>(U) { return std::is_same_v<U, T>; }))
      return type.dtype;
  }
  __builtin_unreachable();
}

constexpr const ElementType& ElementTypeOf(DType dtype) {
  return kElementTypes[static_cast<int>(dtype)];
}
constexpr size_t SizeOf(DType dtype) { return ElementTypeOf(dtype).size; }
constexpr bool IsFloat(DType dtype) { return ElementTypeOf(dtype).kind == ElementType::kFloat; }
// Whether it is a 16-bit float, which is only stored: arithmetic on it is float32.
constexpr bool IsHalf(DType dtype) { return IsFloat(dtype) && SizeOf(dtype) == 2; }
constexpr bool IsInteger(DType dtype) { return ElementTypeOf(dtype).kind == ElementType::kInteger; }
constexpr const char* DTypeName(DType dtype) { return ElementTypeOf(dtype).name; }

// The type that has `value` in one column of the table: FindDType(&ElementType::onnx_code, 7).
template <typename Column, typename Value>
constexpr std::optional<DType> FindDType(Column ElementType::* column, const Value& value) {
  for (const ElementType& type : kElementTypes) {
    if (value == type.*column) return type.dtype;
  }
  return std::nullopt;
}

constexpr std::optional<DType> ParseDType(std::string_view name) {
  return FindDType(&ElementType::name, name);
}

}  // namespace scull
