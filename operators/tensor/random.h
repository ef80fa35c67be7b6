// Random values. Each depends only on the seed, the number of earlier runs, its place in the model
// and its logical position, and so not on threads, layout or device.
#pragma once

#include <string>
#include <vector>

#include "scull/operators/options.h"

namespace scull {

// Float32 in [0, 1), and standard normal. If the first size is symbolic it is taken for the batch,
// and rows are numbered across the whole of it.
Var RandomUniform(Builder builder, const Shape& shape,
                  Builder::Caller caller = Builder::Caller::current());
Var RandomNormal(Builder builder, const Shape& shape,
                 Builder::Caller caller = Builder::Caller::current());
Var RandomUniform(const Builder& builder, const Shape& shape, double low, double high,
                  Builder::Caller caller = Builder::Caller::current());
Var RandomNormal(const Builder& builder, const Shape& shape, double mean, double stddev,
                 Builder::Caller caller = Builder::Caller::current());

// Zeroes each element with probability `rate` and scales the others to keep the mean. The identity
// outside training.
Var Dropout(const Arg& x, double rate);

struct RandomChoiceOptions {
  SCULL_OPTIONS((std::vector<double>, weights, {}, "One for each input; by default equal."));
};
// One whole input in each run, drawn by weight; only it gets a gradient. The inputs are floats of
// one shape. Outside training, their weighted mean.
Var RandomChoice(const Vars& inputs, const RandomChoiceOptions& options = {},
                 Builder::Caller caller = Builder::Caller::current());

struct RandomSelectOptions {
  SCULL_OPTIONS((double, probability, 0.5,
                 "The chance that an element comes from the first input."));
};
// Each element from x or from y, which are floats and broadcast. Outside training, the expected
// value: probability * x + (1 - probability) * y.
Var RandomSelect(const Arg& x, const Arg& y, const RandomSelectOptions& options = {});

struct RandomTensorOptions {
  SCULL_OPTIONS((Ints, shape, {}, "The sizes after the batch axis; by default the input's."),
                (std::string, distribution, "normal", "Or uniform."),
                (double, mean, 0, "Of a normal distribution."),
                (double, stddev, 1, "Of a normal distribution."),
                (double, low, 0, "Of a uniform distribution."),
                (double, high, 1, "Of a uniform distribution."));
};
// Noise with a row for each row of `like`, in its type if that is a float and otherwise in float32.
// It is noise outside training too, but there every run draws the same values.
Var RandomTensor(const Arg& like, const RandomTensorOptions& options = {});

}  // namespace scull
