// A Plan lists what a GPU must run for one call from the executor: kernels, whose source is
// generated here, and the stages of stages.h, which libraries run.
//
// Planning touches no device, so nothing in this folder depends on a back end. It throws Declined
// for a call that the device cannot take.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <variant>

#include "scull/executor/gpu/codegen/kernel.h"
#include "scull/executor/gpu/codegen/stages.h"

namespace scull::gpu {

class Plan {
 public:
  using Stage = std::variant<Kernel, Gemm, LibraryConv>;

  Plan(const Limits& limits, const ScullCall& call);

  // Appends a kernel that runs for that many items, and gives it to the caller to fill in.
  Kernel& Add(const std::string& name, int64_t items) {
    return std::get<Kernel>(stages_.emplace_back(Kernel(limits_, name, items)));
  }
  // The same, with an item for each run of [rows, width]. The run starts at the int `at`.
  Kernel& AddOverRuns(const std::string& name, int64_t rows, int64_t width);
  void Add(const Stage& stage) { stages_.push_back(stage); }

  // How many adjacent elements an item should take of [rows, width]. It divides the width.
  int64_t RunFor(int64_t rows, int64_t width) const;

  Operand Input(int number) const;
  Operand Output(int number = 0) const;
  const ScullEpilogue& epilogue() const { return call_.epilogue; }
  // Whether products are to round their factors to bfloat16.
  bool rounds() const { return call_.may_round != 0 && limits_.blas_bfloat16; }

  const Limits& limits() const { return limits_; }
  int64_t budget_bytes() const { return limits_.budget_bytes; }
  const std::deque<Stage>& stages() const { return stages_; }
  int64_t scratch_bytes() const { return most_scratch_; }

 private:
  friend class Scratch;

  Limits limits_;
  ScullCall call_{};
  std::deque<Stage> stages_;
  int64_t scratch_ = 0, most_scratch_ = 0;
};

// Working memory for the stages that are added while this exists. SCULL_BFLOAT16 makes it narrow.
class Scratch {
 public:
  Scratch(Plan& plan, int64_t count, int32_t dtype = SCULL_FLOAT32);
  Scratch(const Scratch&) = delete;
  ~Scratch() { plan_.scratch_ = offset_; }

  // NOLINTNEXTLINE(google-explicit-constructor)
  operator Operand() const { return {Operand::Kind::kScratch, 0, offset_, is_narrow_}; }

 private:
  Plan& plan_;
  int64_t offset_;
  bool is_narrow_;
};

// Each function below appends the stages of one piece of work. They are listed by source file.

// maps.cc.
void AddMap(Plan& plan, const ScullMap& map);
// An operand, and its strides over some dims.
struct Strided {
  Operand start;
  Ints strides;
};
// Either side may be narrow.
void AddCopy(Plan& plan, int32_t dtype, const Ints& dims, const Strided& from, const Strided& to);
// The same, to a dense operand.
void AddCopy(Plan& plan, int32_t dtype, const Ints& dims, const Strided& from, Operand to);
void AddZeros(Plan& plan, int32_t dtype, int64_t count, Operand to);
// Adds `count` float32 values to as many others.
void AddInto(Plan& plan, int64_t count, Operand terms, Operand to);

// activations.cc.
// Declares activated(x), and pulled_back(x, gradient).
Kernel& WithActivation(Kernel& kernel, int32_t activation);
void AddActivate(Plan& plan, const ScullRows& rows, bool is_gradient);
void AddGated(Plan& plan, const ScullRows& rows, bool is_gradient);
// Plans a call whose result is [rows, width] sums followed by the call's epilogue. `add_sums` must
// append the stages that write the sums to the operand that it gets.
void AddWithEpilogue(Plan& plan, int64_t rows, int64_t width,
                     const std::function<void(Operand sums)>& add_sums);

// rows.cc.
// Appends a kernel in which several items share each row. The top of that file lists what it has.
Kernel& AddOverRows(Plan& plan, const std::string& name, int64_t rows, int64_t width, int64_t run);
void AddRowNorm(Plan& plan, const ScullRows& rows, bool is_centered);
void AddRowNormGrad(Plan& plan, const ScullRows& rows, bool is_centered);
void AddSoftmax(Plan& plan, const ScullRows& rows);
void AddCrossEntropy(Plan& plan, const ScullRows& rows);
void AddCrossEntropyGrad(Plan& plan, const ScullRows& rows);

// batch_norm.cc.
void AddMoments(Plan& plan, const ScullRows& rows);
void AddNormalize(Plan& plan, const ScullRows& rows);
void AddNormalizeGrad(Plan& plan, const ScullRows& rows);

// attention/attention.cc.
void AddAttention(Plan& plan, const ScullAttention& attention);
void AddAttentionGrad(Plan& plan, const ScullAttention& attention);

// axes.cc.
void AddReduce(Plan& plan, const ScullAxis& axis, Operand x, Operand y);
void AddCumSum(Plan& plan, const ScullAxis& axis, Operand x, Operand y);
void AddArgSort(Plan& plan, const ScullAxis& axis, Operand x, Operand positions);

// indexed.cc.
void AddGather(Plan& plan, const ScullIndexed& indexed);
void AddScatter(Plan& plan, const ScullIndexed& indexed);
void AddPutRows(Plan& plan, const ScullPutRows& put);
void AddConcat(Plan& plan, const ScullConcat& concat);

// products.cc.
struct Matrices {
  Operand start;
  int64_t row_stride, column_stride;
  Ints batch_strides;

  Matrices Transposed() const { return {start, column_stride, row_stride, batch_strides}; }
};
// The column stride of `c` is 1. Any of the three may be narrow.
struct Product {
  int32_t dtype;
  Ints batch;
  int64_t m, n, k;
  Matrices a, b, c;
};
// Gives nothing unless the matrices are row-major or column-major.
std::optional<BlasMatrix> ForBlas(const Matrices& matrices, int64_t rows, int64_t columns);
// Whether the product is large enough for the BLAS library, and of a type that it has.
bool SuitsBlas(const Plan& plan, const Product& product);
// Multiplies the operands in the types that they are stored in.
void AddProductAsStored(Plan& plan, const Product& product);

// mixed_products.cc.
// First converts the operands, where that lets the BLAS library multiply them.
void AddProduct(Plan& plan, const Product& product);
void AddMatmul(Plan& plan, const ScullMatmul& matmul);

// windows.cc.
// Whether each output reads just the input at its own place.
bool IsPointwise(const ScullWindow& window);
// Declares the Windows h and w. The top of that file lists a Window's members and functions.
Kernel& WithWindows(Kernel& kernel, const ScullWindow& height, const ScullWindow& width);
// Appends a kernel with those Windows, which has an item for each `run` channels of the output or
// else the input. Its run starts at the element `at`, which is (image, row, column, channel).
Kernel& AddOverImages(Plan& plan, const std::string& name, bool output, int64_t batch,
                      const ScullWindow& height, const ScullWindow& width, int64_t channels,
                      int64_t run = 1);
void AddUnfold(Plan& plan, const ScullUnfold& unfold);
void AddFold(Plan& plan, const ScullUnfold& unfold);

// pools.cc.
void AddMaxPool(Plan& plan, const ScullPool& pool);
void AddMaxPoolGrad(Plan& plan, const ScullPool& pool);
void AddAvgPool(Plan& plan, const ScullPool& pool);
void AddAvgPoolGrad(Plan& plan, const ScullPool& pool);

// The files conv_*.cc. `kernel` is SCULL_CONV or one of its gradients, and each writes the sums,
// with no bias, to `result`.
void AddConvByProducts(Plan& plan, int32_t kernel, const ScullConv& conv, Operand result);
void AddDirectConv(Plan& plan, int32_t kernel, const ScullConv& conv, Operand result);
// These add nothing, and return false, if the call is not one for them.
bool AddDepthwiseConv(Plan& plan, int32_t kernel, const ScullConv& conv, Operand result);
bool AddConvOnBlocks(Plan& plan, int32_t kernel, const ScullConv& conv, Operand result);
bool AddLibraryConv(Plan& plan, int32_t kernel, const ScullConv& conv, Operand result);

}  // namespace scull::gpu
