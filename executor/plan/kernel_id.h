// The kinds of step that a plan holds.
#pragma once

#include <cstdint>

namespace scull {

// Each comment lists the operands: inputs -> outputs. An optional one is left off the end, or is
// null. "Fused" stands for those of a Fusion: bias, addend, mean, scale, shift -> mean, variance.
enum class Kernel : uint8_t {
  // The primitives, which are enough to run everything.
  kMap,      // As the spec says.
  kReduce,   // x -> y
  kCumSum,   // x -> y
  kArgSort,  // x -> positions
  kMatmul,   // a, b -> c; fused
  kGather,   // table, index -> list
  kScatter,  // list, index -> table
  kUnfold,   // x -> windows
  kFold,     // windows -> x
  kPutRows,  // list, rows -> table
  // Whole ops, which a device may decline.
  kConcat,            // parts -> whole
  kConv,              // x, filter -> y; fused
  kConvInputGrad,     // dy, filter -> dx; fused
  kConvFilterGrad,    // x, dy -> dfilter; fused
  kMaxPool,           // x -> y, optional taps
  kMaxPoolGrad,       // dy, taps -> dx
  kAvgPool,           // x -> y
  kAvgPoolGrad,       // dy -> dx
  kPack,              // weights -> packed
  kMoments,           // x -> mean, variance
  kNormalize,         // x, mean, scale, shift, optional addend -> y
  kNormalizeGrad,     // x, mean, scale, variance, dy, optional shift -> dx, dweight, dbias
  kLayerNorm,         // x, weight, bias -> y, mean, variance
  kLayerNormGrad,     // x, weight, mean, variance, dy -> dx, dweight, dbias
  kSoftmax,           // x -> y
  kCrossEntropy,      // logits, labels -> losses
  kCrossEntropyGrad,  // logits, labels, dlosses -> dlogits
  kGelu,              // x, optional dy -> y or dx
  kAttention,         // query, key, value, optional mask -> y, log sums
  kAttentionGrad,  // query, key, value, log sums, row sums, dy, optional mask -> the first three's
  kInt8Conv,       // x, packed filter, filter scales, bias, optional addend -> y
  kInt8Pack,       // filter -> packed
  kInt8MaxPool,    // x -> y

  // Run by the executor itself.
  kUpload,    // the CPU's buffer -> the chip's
  kDownload,  // the chip's buffer -> the CPU's
  kCheck,     // condition, shown values ->
  kSend,      // x -> memory in which its sum over the ranks will be
  kReceive,   // that memory -> the sum
  kAgree,     // -> ; refuses the run on every rank if it has failed on any
};

}  // namespace scull
