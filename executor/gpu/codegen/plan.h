// A Plan lists what a GPU must run for one call from the executor: kernels, whose source is
// generated here, and matrix products, which a BLAS library runs.
//
// Planning touches no device, so nothing in this folder depends on a back end. It throws Declined
// for a call that the device cannot take.
#pragma once

#include <algorithm>
#include <deque>
#include <variant>

#include "scull/executor/gpu/codegen/kernel.h"

namespace scull::opencl {

// A row-major matrix, as a BLAS library takes it. `leading` is the distance between its rows as
// they are stored. Strides count elements.
struct BlasMatrix {
  Operand start;
  bool transposed;
  int64_t leading;
  int64_t batch_stride = 1;  // CLBlast refuses 0 for the result, even in a batch of one.
};

// A stage that the back end gives to its BLAS library: `count` products c[m, n] = a[m, k] * b[k,
// n].
struct Gemm {
  int32_t dtype;
  int64_t count, m, n, k;
  BlasMatrix a, b, c;
  // Room for the padded copies that the library makes of large matrices. The back end sets it.
  size_t temporary_bytes = 0;
};

class Plan {
 public:
  using Stage = std::variant<Kernel, Gemm>;

  Plan(const Limits& limits, const ScullCall& call);

  // Appends a kernel that runs for that many items, and gives it to the caller to fill in.
  Kernel& Add(int64_t items) {
    return std::get<Kernel>(stages_.emplace_back(Kernel(limits_, items)));
  }
  void Add(const Gemm& gemm) { stages_.emplace_back(gemm); }

  const Limits& limits() const { return limits_; }
  // The most scratch to take for one purpose, where the work can be cut to fit.
  int64_t budget_bytes() const {
    return std::min(kMostBudgetBytes, limits_.largest_allocation / 4);
  }
  const std::deque<Stage>& stages() const { return stages_; }
  int64_t scratch_bytes() const { return most_scratch_; }

 private:
  friend class Scratch;
  static constexpr int64_t kMostBudgetBytes = 64 << 20;

  Limits limits_;
  std::deque<Stage> stages_;
  int64_t scratch_ = 0, most_scratch_ = 0;
};

// Working memory for the stages that are added while this exists.
class Scratch {
 public:
  Scratch(Plan& plan, int64_t count, int32_t dtype = SCULL_FLOAT32);
  Scratch(const Scratch&) = delete;
  ~Scratch() { plan_.scratch_ = offset_; }

  // NOLINTNEXTLINE(google-explicit-constructor)
  operator Operand() const { return {Operand::Kind::kScratch, 0, offset_}; }

 private:
  Plan& plan_;
  int64_t offset_;
};

// Each function below appends the stages of one piece of work. They are listed by source file.

// maps.cc.
void AddMap(Plan& plan, const ScullMap& map);
void AddCopy(Plan& plan, int32_t dtype, const Ints& dims, Operand from, const Ints& strides,
             Operand to);
void AddZeros(Plan& plan, int32_t dtype, int64_t count, Operand to);
// Adds a float32 row to each of `rows` rows.
void AddToRows(Plan& plan, int64_t rows, int64_t width, Operand row, Operand to);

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
};
// The column stride of `c` is 1.
struct Product {
  int32_t dtype;
  Ints batch;
  int64_t m, n, k;
  Matrices a, b, c;
};
void AddProduct(Plan& plan, const Product& product);
void AddMatmul(Plan& plan, const ScullMatmul& matmul);

// windows.cc.
// Appends a kernel that has the Windows h and w. The top of that file lists a Window's members and
// functions.
Kernel& AddWithWindows(Plan& plan, int64_t items, const ScullWindow& height,
                       const ScullWindow& width);
// Appends such a kernel, which takes `i` apart as the point (image, row, column, channel) of
// the output or else the input.
Kernel& AddOverImages(Plan& plan, bool output, int64_t batch, const ScullWindow& height,
                      const ScullWindow& width, int64_t channels);
void AddUnfold(Plan& plan, const ScullUnfold& unfold);
void AddFold(Plan& plan, const ScullUnfold& unfold);

// pools.cc.
void AddMaxPool(Plan& plan, const ScullPool& pool);
void AddMaxPoolGrad(Plan& plan, const ScullPool& pool);
void AddAvgPool(Plan& plan, const ScullPool& pool);
void AddAvgPoolGrad(Plan& plan, const ScullPool& pool);

// conv_products.cc and conv_direct.cc. `kernel` is SCULL_CONV or one of its gradients; neither adds
// the bias.
void AddConvByProducts(Plan& plan, int32_t kernel, const ScullConv& conv);
void AddDirectConv(Plan& plan, int32_t kernel, const ScullConv& conv);

}  // namespace scull::opencl
