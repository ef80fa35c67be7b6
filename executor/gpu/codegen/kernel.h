// A Kernel collects the source of one GPU kernel together with its arguments. Each method declares
// a name or adds some code, and returns the kernel, so that calls can be chained. dialects.h lists
// the words that the code may use beside plain C.
//
// Sizes, strides and constants are arguments and not part of the source, so that calls share
// programs. Each buffer comes with an offset, since a sub-buffer would have to be aligned.
#pragma once

#include <optional>
#include <set>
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

  // The body runs once for each int `i` below `items`. Profilers show the name.
  Kernel(const Limits& limits, const std::string& name, int64_t items);

  // Also runs it for the rest of the last work-group, as a body with barriers needs. GROUP is the
  // work-group's size. Only a kernel for CUDA may name another size than the device's usual one.
  Kernel& InWholeGroups(std::optional<int64_t> group = {});
  // Has each item work on `run` adjacent elements at once, since a GPU reaches its memory's speed
  // only with wide accesses. It declares RUN, the loop FOR_RUN over `e`, and the type Floats, whose
  // elements are `of[e]`.
  Kernel& InRuns(int64_t run);

  // Each declares `name` for the body. A number that is declared again keeps its first value.
  Kernel& Reads(const std::string& name, Operand operand, int32_t dtype = SCULL_FLOAT32);
  Kernel& Writes(const std::string& name, Operand operand, int32_t dtype = SCULL_FLOAT32);
  // These declare `name(at)`, which reads an element, and `store_name(at, value)`. Unlike the two
  // above, they convert to and from an operand that is narrow.
  Kernel& Loads(const std::string& name, Operand operand, int32_t dtype = SCULL_FLOAT32);
  Kernel& Stores(const std::string& name, Operand operand, int32_t dtype = SCULL_FLOAT32);
  // These declare the same two for the Floats that start at `at`, which must be a multiple of RUN.
  Kernel& LoadsRuns(const std::string& name, Operand operand);
  Kernel& StoresRuns(const std::string& name, Operand operand);
  Kernel& Float(const std::string& name, float value);
  Kernel& Int(const std::string& name, int64_t value);
  // An int that has few different values, such as a window's size. A kernel that works in runs is a
  // large one, and gets it as part of its source, so that loops over it are unrolled.
  Kernel& Shape(const std::string& name, int64_t value);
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

  // Declares a struct of RUN elements, `of[e]`, that is read or written whole, and gives its name.
  // Its address must be a multiple of RunAlignment.
  std::string RunType(int32_t dtype);
  int64_t RunAlignment(int32_t dtype) const;

  std::string Source() const;
  const std::string& name() const { return name_; }
  int64_t group() const { return limits_.group; }
  int64_t items() const { return items_; }
  // The arguments are each operand's buffer and ulong offset, and then the numbers.
  const std::vector<Operand>& operands() const { return operands_; }
  const std::vector<Number>& numbers() const { return numbers_; }

 private:
  Kernel& Pointer(const std::string& name, Operand operand, const std::string& type);
  void CountParameter(int64_t bytes);

  Limits limits_;
  std::string name_;
  int64_t items_, run_ = 1, parameter_bytes_ = 0;
  bool in_whole_groups_ = false;
  std::vector<Operand> operands_;
  std::vector<Number> numbers_;
  std::set<std::string> declared_;  // The numbers' parameters.
  std::string definitions_, operand_parameters_, number_parameters_, preamble_, body_;
};

}  // namespace scull::gpu
