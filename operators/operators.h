// Everything for writing a model, in one include.
#pragma once

// IWYU pragma: begin_exports
#include "scull/framework/backward.h"
#include "scull/framework/builder.h"
#include "scull/framework/op_def.h"
#include "scull/framework/primitives.h"
#include "scull/operators/activations.h"
#include "scull/operators/concatenation.h"
#include "scull/operators/control_flow.h"
#include "scull/operators/convolution.h"
#include "scull/operators/dense.h"
#include "scull/operators/element_wise.h"
#include "scull/operators/embedding.h"
#include "scull/operators/gradients.h"
#include "scull/operators/indexing.h"
#include "scull/operators/initializers.h"
#include "scull/operators/losses.h"
#include "scull/operators/minimize.h"
#include "scull/operators/normalization.h"
#include "scull/operators/optimizers.h"
#include "scull/operators/pooling.h"
#include "scull/operators/random.h"
#include "scull/operators/reductions.h"
#include "scull/operators/schedules.h"
#include "scull/operators/shape.h"
#include "scull/operators/standard_ops.h"
// IWYU pragma: end_exports
