// A Kernel collects the source of one GPU kernel together with its arguments. Each method declares
// a name or adds some code, and returns the kernel, so that calls can be chained. dialects.h lists
// the words that the code may use beside plain C.
//
// Sizes, strides and constants are arguments and never part of the source, so that calls share
// programs. Each buffer comes with an offset, since a sub-buffer would have to be aligned.
#pragma once

#include <string>
#include <vector>

#include "scull/executor/gpu/codegen/device_limits.h"
#include "scull/executor/gpu/codegen/operand.h"
#include "scull/executor/gpu/codegen/scalars.h"
#include "scull/executor/gpu/codegen/sizes.h"

namespace scull::gpu {

class Kernel {
 public:
  struct Number {
    int64_t bytes, bits;
  };
  struct Offset {
    std::string name;
    Ints strides;
    bool is_long = false;
  };

  // The body runs once for each int `i` below `items`.
  Kernel(const Limits& limits, int64_t items);

  // Also runs it for the rest of the last work-group, as a body with barriers needs. GROUP is the
  // work-group's size.
  Kernel& InWholeGroups();

  // Each declares `name` for the body.
  Kernel& Reads(const std::string& name, Operand operand, int32_t dtype = SCULL_FLOAT32);
  Kernel& Writes(const std::string& name, Operand operand, int32_t dtype = SCULL_FLOAT32);
  // These declare `name(at)`, which reads an element, and `store_name(at, value)`. Unlike the two
  // above, they convert to and from an operand that is narrow.
  Kernel& Loads(const std::string& name, Operand operand, int32_t dtype = SCULL_FLOAT32);
  Kernel& Stores(const std::string& name, Operand operand, int32_t dtype = SCULL_FLOAT32);
  Kernel& Float(const std::string& name, float value);
  Kernel& Int(const std::string& name, int64_t value);
  Kernel& Constant(const std::string& name, int32_t dtype, int64_t bits);
  // Declares the offsets of the point whose row-major position in `dims` is the int `position`.
  Kernel& Offsets(const std::string& position, const Ints& dims,
                  const std::vector<Offset>& offsets);

  // Declares the type T, and the functions sum and product of two of them.
  Kernel& Element(int32_t dtype);
  // Adds to the code before the kernel, unless that is there already.
  Kernel& Define(const std::string& code);
  // Adds to the body.
  Kernel& Do(const std::string& code);

  // Declines a type that the device lacks.
  const char* Type(int32_t dtype) const;

  std::string Source() const;
  int64_t items() const { return items_; }
  // The arguments are each operand's buffer and ulong offset, and then the numbers.
  const std::vector<Operand>& operands() const { return operands_; }
  const std::vector<Number>& numbers() const { return numbers_; }

 private:
  Kernel& Pointer(const std::string& name, Operand operand, const std::string& type);
  void CountParameter(int64_t bytes);

  Limits limits_;
  int64_t items_, parameter_bytes_ = 0;
  bool in_whole_groups_ = false;
  std::vector<Operand> operands_;
  std::vector<Number> numbers_;
  std::string definitions_, operand_parameters_, number_parameters_, body_;
};

}  // namespace scull::gpu
