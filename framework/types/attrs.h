// Attributes are the named constants that configure an op, such as the axis of a softmax or the
// strides of a convolution.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <variant>

#include "scull/framework/tensor.h"
#include "scull/framework/types/type.h"

namespace scull {

struct Block;
using BlockPointer = std::shared_ptr<const Block>;

// The kinds are in the order of the alternatives of Attr's variant. A flag is stored as an int, and
// an element type as its name.
enum class AttrKind : uint8_t { kInt, kFloat, kString, kInts, kShape, kTensor, kBlock };

// NOLINTBEGIN(google-explicit-constructor): attributes are written as plain values.
class Attr {
 public:
  Attr() = default;
  template <std::integral T>
  Attr(T value) : value_(static_cast<int64_t>(value)) {}
  Attr(double value) : value_(value) {}
  Attr(const char* value) : value_(std::string(value)) {}
  Attr(std::string value) : value_(std::move(value)) {}
  Attr(DType dtype) : Attr(DTypeName(dtype)) {}
  Attr(Ints value) : value_(std::move(value)) {}
  Attr(Shape value) : value_(std::move(value)) {}
  Attr(Tensor value) : value_(std::move(value)) {}
  Attr(Block value);

  AttrKind kind() const { return static_cast<AttrKind>(value_.index()); }

  // The value, or an empty T if the attribute is of another kind.
  template <typename T>
  const T& as() const {
    static const T empty{};
    const T* value = std::get_if<T>(&value_);
    return value != nullptr ? *value : empty;
  }

  // Converts an int to a float and ints to a shape; refuses any other change of kind.
  absl::StatusOr<Attr> ConvertTo(AttrKind kind) const;

 private:
  std::variant<int64_t, double, std::string, Ints, Shape, Tensor, BlockPointer> value_;
};
// NOLINTEND(google-explicit-constructor)

// Two attributes with the same kind and text are equal, except blocks and tensors of more than
// one element, which show only their size.
std::string ToString(const Attr& attr);

// An op's rules see every attribute that it declares, with the declared kind. Any other name reads
// as an empty value.
class Attrs {
 public:
  using Map = std::map<std::string, Attr>;

  Attrs() = default;
  Attrs(std::initializer_list<Map::value_type> values) : values_(values) {}

  int64_t Int(const std::string& name) const { return Get(name).as<int64_t>(); }
  bool Flag(const std::string& name) const { return Int(name) != 0; }
  double Float(const std::string& name) const { return Get(name).as<double>(); }
  const std::string& String(const std::string& name) const { return Get(name).as<std::string>(); }
  const Ints& IntList(const std::string& name) const { return Get(name).as<Ints>(); }
  const Shape& ShapeOf(const std::string& name) const { return Get(name).as<Shape>(); }
  const Tensor& TensorOf(const std::string& name) const { return Get(name).as<Tensor>(); }

  const Block& BlockOf(const std::string& name) const;

  void Set(const std::string& name, Attr value) { values_[name] = std::move(value); }
  // Copies with one attribute changed or left out.
  Attrs With(const std::string& name, Attr value) const;
  Attrs Without(const std::string& name) const;

  const Map& values() const { return values_; }

 private:
  const Attr& Get(const std::string& name) const;

  Map values_;
};

// These two look at every shape among the attributes, inside blocks too.
std::set<std::string> SymbolsOf(const Attrs& attrs);
Attrs Substitute(const Attrs& attrs, const SymbolValues& values);

}  // namespace scull
