// One network can hold several members, which each make a prediction and are each trained on the
// loss. Their average is more accurate and better calibrated than any of them. Values then have the
// shape [batch, members, ...]. Layers that work on the last axis, such as Linear, are shared by all
// members, and MemberLinear is what makes them differ. This follows Gorishniy et al., "TabM".
#pragma once

#include <string>

#include "scull/operators/options.h"

namespace scull {

struct MemberLinearOptions {
  SCULL_OPTIONS((int64_t, units, 0, "The size of the output's last axis. Required."),
                (int64_t, members, 0, "Required where the input has no axis of members yet."),
                (bool, shared, false,
                 "One matrix for all, with each member's own factors before and after it."));
};
// Turns [batch, inputs] or [batch, members, inputs] into [batch, members, units]. Each member has
// its own row of "name.bias", and its own matrix in "name.weight", which is
// [members * units, inputs]. If `shared`, that is [units, inputs], and each member has a row of
// "name.input_scale" and of "name.output_scale".
Var MemberLinear(const std::string& name, const Arg& x, const MemberLinearOptions& options);

struct AverageMembersOptions {
  SCULL_OPTIONS(
      (std::string, of, "values",
       "Or softmax or sigmoid, which take logits and give those of the mean probability."));
};
// The average over axis 1. A softmax is over the last axis.
Var AverageMembers(const Arg& x, const AverageMembersOptions& options = {});

}  // namespace scull
