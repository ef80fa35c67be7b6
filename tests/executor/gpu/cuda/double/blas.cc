// The double of cuBLASLt: D = alpha * op(A) * op(B) + beta * C + bias, all column-major.
#include <cublasLt.h>

#include <algorithm>
#include <cstring>
#include <vector>

#include "scull/tests/executor/gpu/cuda/double/machine.h"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): these names are our own.

struct cublasLtContext {};

namespace {

using cuda_double::Require, cuda_double::TheMachine;

constexpr size_t kWorkspaceBytes = 1000;

struct Product {
  cublasComputeType_t compute;
  cudaDataType scale;
  int32_t transposes_a = CUBLAS_OP_N, transposes_b = CUBLAS_OP_N;
  uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  const void* bias = nullptr;
};

struct Layout {
  size_t size() const { return type == CUDA_R_64F ? 8 : type == CUDA_R_32F ? 4 : 2; }
  size_t bytes() const { return ((count - 1) * step + (columns - 1) * leading + rows) * size(); }
  int64_t At(int64_t matrix, int64_t row, int64_t column) const {
    return matrix * step + column * leading + row;
  }

  cudaDataType type;
  int64_t rows, columns, leading;
  int32_t count = 1;
  int64_t step = 0;
};

// The defaults are the documented ones. An algorithm is a copy of the preference that chose it.
struct Preference {
  uint64_t workspace_bytes = 0;
  uint32_t reductions = CUBLASLT_REDUCTION_SCHEME_MASK;
  uint32_t alignments[4] = {256, 256, 256, 256};
};

template <typename Own, typename Handle>
Own& As(Handle handle) {
  return *reinterpret_cast<Own*>(handle);
}

template <typename Own, typename Handle>
cublasStatus_t Make(Handle* handle, const Own& value) {
  *handle = reinterpret_cast<Handle>(new Own(value));
  ++TheMachine().live_handles;
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Own, typename Handle>
cublasStatus_t Destroy(Handle handle) {
  delete &As<Own>(handle);
  --TheMachine().live_handles;
  return CUBLAS_STATUS_SUCCESS;
}

template <typename Member>
cublasStatus_t Assign(Member& member, const void* value, size_t bytes) {
  Require(bytes == sizeof(member), "an attribute's value has the attribute's size");
  std::memcpy(static_cast<void*>(&member), value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

void RequireFit(const Product& product, const Layout& a, const Layout& b, const Layout& c,
                const Layout& d) {
  const bool turns_a = product.transposes_a == CUBLAS_OP_T,
             turns_b = product.transposes_b == CUBLAS_OP_T;
  Require((turns_a ? a.columns : a.rows) == d.rows && (turns_b ? b.rows : b.columns) == d.columns &&
              (turns_a ? a.rows : a.columns) == (turns_b ? b.columns : b.rows) &&
              c.rows == d.rows && c.columns == d.columns,
          "the matrices' sizes agree");
  Require(a.count == d.count && b.count == d.count && c.count == d.count, "the batches agree");
  Require(a.step >= 0 && b.step >= 0 && (d.count == 1 || d.step > 0), "a batch steps forwards");
  const bool is_double = product.compute == CUBLAS_COMPUTE_64F;
  Require(is_double || product.compute == CUBLAS_COMPUTE_32F, "float32 is not TF32");
  const bool is_narrow = a.type == CUDA_R_16BF;
  Require(product.scale == (is_double ? CUDA_R_64F : CUDA_R_32F) && a.type == b.type &&
              c.type == d.type &&
              (is_narrow ? !is_double && d.type != CUDA_R_64F
                         : a.type == product.scale && d.type == a.type),
          "the types are one of the documented combinations");
  Require(!is_narrow || TheMachine().capability >= 80, "bfloat16 needs compute capability 8.0");
}

}  // namespace

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  cuda_double::RequireContext("cublasLtCreate");
  return cuda_double::Fails("cublasLtCreate") ? CUBLAS_STATUS_ALLOC_FAILED
                                              : Make(handle, cublasLtContext());
}
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) { return Destroy<cublasLtContext>(handle); }

const char* cublasLtGetStatusName(cublasStatus_t code) {
  return code == CUBLAS_STATUS_NOT_SUPPORTED ? "CUBLAS_STATUS_NOT_SUPPORTED" : "a CUBLAS_STATUS";
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* product, cublasComputeType_t compute,
                                        cudaDataType scale) {
  return Make(product, Product{compute, scale});
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t product) {
  return Destroy<Product>(product);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void* value, size_t bytes) {
  Product& product = As<Product>(handle);
  if (name == CUBLASLT_MATMUL_DESC_TRANSA) return Assign(product.transposes_a, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_TRANSB) return Assign(product.transposes_b, value, bytes);
  if (name == CUBLASLT_MATMUL_DESC_EPILOGUE) return Assign(product.epilogue, value, bytes);
  Require(name == CUBLASLT_MATMUL_DESC_BIAS_POINTER, "the double knows the attribute");
  return Assign(product.bias, value, bytes);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  const Layout made{type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), leading};
  Require(rows > 0 && columns > 0 && leading >= made.rows, "a leading dimension holds a column");
  return Make(layout, made);
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return Destroy<Layout>(layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void* value, size_t bytes) {
  if (name == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
    return Assign(As<Layout>(layout).count, value, bytes);
  Require(name == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, "the double knows the attribute");
  return Assign(As<Layout>(layout).step, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return Make(preference, Preference());
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return Destroy<Preference>(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t handle,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  Preference& preference = As<Preference>(handle);
  if (name == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
    return Assign(preference.workspace_bytes, value, bytes);
  if (name == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
    return Assign(preference.reductions, value, bytes);
  const int matrix = name - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
  Require(matrix >= 0 && matrix < 4, "the double knows the attribute");
  return Assign(preference.alignments[matrix], value, bytes);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*library*/,
                                              cublasLtMatmulDesc_t product,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t wishes, int room,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* count) {
  cuda_double::RequireContext("cublasLtMatmulAlgoGetHeuristic");
  RequireFit(As<Product>(product), As<Layout>(a), As<Layout>(b), As<Layout>(c), As<Layout>(d));
  const Preference& preference = As<Preference>(wishes);
  Require(room > 0 && (preference.reductions & ~CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) == 0,
          "the pieces of a sum are added in float32, in a fixed order");
  *count = 0;
  if (cuda_double::Fails("cuBLASLt's algorithms") ||
      (As<Product>(product).epilogue != CUBLASLT_EPILOGUE_DEFAULT &&
       cuda_double::Fails("cuBLASLt's epilogues")) ||
      (As<Layout>(a).type == CUDA_R_16BF && cuda_double::Fails("cuBLASLt's bfloat16"))) {
    return CUBLAS_STATUS_NOT_SUPPORTED;
  }
  Preference algorithm = preference;
  algorithm.workspace_bytes = std::min(kWorkspaceBytes, preference.workspace_bytes);
  results[0] = {.workspaceSize = algorithm.workspace_bytes, .state = CUBLAS_STATUS_SUCCESS};
  std::memcpy(&results[0].algo, &algorithm, sizeof(algorithm));
  *count = 1;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*library*/, cublasLtMatmulDesc_t described,
                              const void* alpha_at, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta_at,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen,
                              void* workspace, size_t workspace_bytes, cudaStream_t stream) {
  if (cuda_double::Fails("cublasLtMatmul")) return CUBLAS_STATUS_EXECUTION_FAILED;
  const Product product = As<Product>(described);
  const std::vector<Layout> layouts = {As<Layout>(a_layout), As<Layout>(b_layout),
                                       As<Layout>(c_layout), As<Layout>(d_layout)};
  RequireFit(product, layouts[0], layouts[1], layouts[2], layouts[3]);
  const Preference algorithm = As<const Preference>(chosen);
  Require(workspace_bytes >= algorithm.workspace_bytes,
          "the workspace is as large as was asked for");
  const bool has_bias = product.epilogue == CUBLASLT_EPILOGUE_BIAS;
  Require(has_bias || product.epilogue == CUBLASLT_EPILOGUE_DEFAULT,
          "the double knows the epilogue");
  const size_t scale_size = Layout{product.scale}.size();
  const double alpha = cuda_double::Load(alpha_at, 0, scale_size),
               beta = cuda_double::Load(beta_at, 0, scale_size);

  cuda_double::Enqueue(stream, [=] {
    const Layout &left = layouts[0], &right = layouts[1], &result = layouts[3];
    for (int i = 0; const void* matrix : {a, b, c, static_cast<const void*>(d)}) {
      cuda_double::RequireDeviceMemory(matrix, layouts[i].bytes(), algorithm.alignments[i],
                                       "a matrix");
      ++i;
    }
    if (has_bias)
      cuda_double::RequireDeviceMemory(product.bias, result.rows * result.size(), 16, "the bias");
    cuda_double::RequireDeviceMemory(workspace, workspace_bytes, 256, "cuBLASLt's workspace");
    std::memset(workspace, 0xff, workspace_bytes);
    const bool turns_a = product.transposes_a == CUBLAS_OP_T,
               turns_b = product.transposes_b == CUBLAS_OP_T;
    for (int64_t at = 0; at < result.count * result.columns * result.rows; ++at) {
      const int64_t row = at % result.rows, column = at / result.rows % result.columns;
      const int64_t matrix = at / result.rows / result.columns;
      double total = 0;
      for (int64_t k = 0; k < (turns_a ? left.rows : left.columns); ++k) {
        total += cuda_double::Load(a, turns_a ? left.At(matrix, k, row) : left.At(matrix, row, k),
                                   left.size()) *
                 cuda_double::Load(
                     b, turns_b ? right.At(matrix, column, k) : right.At(matrix, k, column),
                     right.size());
      }
      total *= alpha;
      if (beta != 0)
        total += beta * cuda_double::Load(c, layouts[2].At(matrix, row, column), result.size());
      if (has_bias) total += cuda_double::Load(product.bias, row, result.size());
      cuda_double::Store(d, result.At(matrix, row, column), result.size(), total);
    }
  });
  return CUBLAS_STATUS_SUCCESS;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
