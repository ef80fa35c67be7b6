// An OperatorRule turns one Caffe2 operator into ONNX nodes, which it adds to a NetDraft. The rules
// are in caffe2_operators.cc.
#pragma once

#include <string>

#include "scull/io/formats/caffe/caffe2.pb.h"
#include "scull/io/formats/caffe/net_draft.h"

namespace scull {

// An operator's arguments.
class OperatorArguments {
 public:
  explicit OperatorArguments(const caffe2::Operator& op) : op_(op) {}

  // Null if it is left out.
  const caffe2::Argument* Find(const std::string& name) const;
  bool has(const std::string& name) const { return Find(name) != nullptr; }
  int64_t Int(const std::string& name, int64_t otherwise = 0) const;
  double Float(const std::string& name, double otherwise = 0) const;
  Ints IntList(const std::string& name) const;

  // An error once an argument of another kind has been asked for.
  const absl::Status& status() const { return status_; }

 private:
  void Mistyped(const std::string& name, const char* kind) const {
    status_.Update(InvalidArgument("the argument '", name, "' is not ", kind));
  }

  const caffe2::Operator& op_;
  mutable absl::Status status_;
};

struct OperatorUse {
  NetDraft& draft;
  const caffe2::Operator& op;
  OperatorArguments args;
  BlobValues inputs;

  const BlobValue& x() const { return inputs[0]; }
};

// A value for each of the first outputs. The rest, such as a dropout mask, cannot be read.
using OperatorResult = absl::StatusOr<BlobValues>;

struct OperatorRule {
  const char* type;
  int least_inputs, most_inputs;
  // The arguments that the rule honours, separated by spaces.
  std::string arguments;
  OperatorResult (*convert)(const OperatorUse& use);
  // Every input after the first is a weight.
  bool has_weights = false;
};

// Null if there is none.
const OperatorRule* FindOperatorRule(const std::string& type);

}  // namespace scull
