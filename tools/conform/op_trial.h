// An OpTrial gives one case of an op's record its values, in one element type and one batch size.
#pragma once

#include "scull/tools/conform/op_record.h"
#include "scull/tools/conform/results.h"

namespace scull {

// How the op's operands relate to the tensors that are fed. A sliced one runs backwards along its
// last axis, in steps of two; an offset one starts at the second row.
enum class Form : uint8_t { kPlain, kSymbolic, kTransposed, kSliced, kBroadcast, kOffset };

// An array of any float type becomes a float64 tensor.
Tensor ToTensor(const Array& array);

class OpTrial {
 public:
  // `record` must outlive the trial.
  OpTrial(const OpRecord& record, const OpCase& op_case, DType dtype, int64_t batch = 3,
          size_t seed = 0);

  // Makes each operand constant along one axis, as Form::kBroadcast does.
  void RepeatAlongAnAxis();

  // A program with the op, and with its gradients if it has any, and the values to run it on.
  struct Built {
    Program program;
    TensorMap values;
  };
  absl::StatusOr<Built> Build(Form form = Form::kPlain) const;

  const Arrays& operands() const { return operands_; }
  const Attrs& attrs() const { return attrs_; }

 private:
  const OpRecord& record_;
  OpCase case_;
  SymbolValues batch_;
  size_t first_seed_;
  Arrays operands_;
  Attrs attrs_;
};

}  // namespace scull
