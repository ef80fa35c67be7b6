// A MapAssembler builds a map step one instruction at a time. The passes use it for every
// element-wise op and copy, and to join maps into one.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "scull/executor/plan/flow.h"

namespace scull {

// Each method returns the number of the instruction that holds the value. Equal instructions and
// equal inputs are kept once.
class MapAssembler {
 public:
  MapAssembler(const Flow& flow, Ints dims) : flow_(flow), dims_(std::move(dims)) {}

  // `view` has the map's dims. One element of a constant becomes an immediate.
  int Load(const View& view);
  int Compute(Scalar op, DType dtype, const std::vector<int>& operands);
  // Makes `buffer` the map's next output.
  void Store(int value, int buffer);

  // Replays another map, whose dims this one's must split, and returns the value of each of its
  // outputs without storing any. A buffer in `known` is not loaded, but stands for that value.
  std::vector<int> Inline(const Step& map, const std::map<int, int>& known = {});

  // Whether a MapSpec can hold it.
  bool Fits() const;
  Step Finish(const std::string& name) const;

 private:
  // A MapInstruction whose operands may be too many or too large for a MapSpec; see Fits.
  struct Instruction {
    MapInstruction::Kind kind;
    Scalar op;
    DType dtype;
    std::vector<int> operands;
    int64_t bits;

    friend bool operator==(const Instruction&, const Instruction&) = default;
  };

  int Add(const Instruction& instruction);

  const Flow& flow_;
  Ints dims_;
  Views inputs_;
  std::vector<Instruction> instructions_;
  std::vector<int> results_;
  std::vector<int> outputs_;
};

// A map that copies `source` into `buffer`, row-major.
Step CopyStep(const Flow& flow, const std::string& name, const View& source, int buffer);

}  // namespace scull
