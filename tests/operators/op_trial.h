// One case of an op's record, with its values, in one element type and at one batch size.
#pragma once

#include "scull/tests/operators/harness.h"
#include "scull/tests/operators/op_record.h"

namespace scull {

// How the op's operands relate to the tensors that are fed.
enum class Form : uint8_t { kPlain, kSymbolic, kTransposed, kSliced, kBroadcast };

class OpTrial {
 public:
  OpTrial(const OpRecord& record, const OpCase& op_case, DType dtype, int64_t batch = 3);

  // Makes each operand constant along one axis, as Form::kBroadcast needs.
  void RepeatAlongAnAxis();

  // A program with the op, and with its gradients if it has any, and the values to run it on.
  struct Built {
    Program program;
    TensorMap values;
  };
  absl::StatusOr<Built> Build(Form form = Form::kPlain) const;
  absl::StatusOr<TensorMap> Run(Form form = Form::kPlain,
                                const Executor& executor = FastExecutor()) const;

  // Expects the outputs among `results` to have the types and values that `reference` gives.
  void ExpectOutputs(const TensorMap& results, const Reference& reference) const;

  const Arrays& operands() const { return operands_; }
  const Attrs& attrs() const { return attrs_; }

 private:
  const OpRecord& record_;
  OpCase case_;
  SymbolValues batch_;
  Arrays operands_;
  Attrs attrs_;
};

}  // namespace scull
