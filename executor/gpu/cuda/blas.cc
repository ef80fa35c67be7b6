// cuBLASLt's matrices are column-major, so it sees each of ours transposed. It is therefore asked
// for the transpose of c, which is the transpose of b times that of a. Our b is its A, and our a
// its B. Its D is our c, and its C the addend.
#include "scull/executor/gpu/cuda/blas.h"

#include "scull/executor/gpu/codegen/text.h"

namespace scull::gpu::cuda {
namespace {

constexpr uint64_t kMostBlasWorkspaceBytes = 32 << 20;

using Layout = Owned<cublasLtMatrixLayout_t, cublasStatus_t>;

cudaDataType TypeOf(int32_t dtype) {
  if (dtype == SCULL_BFLOAT16) return CUDA_R_16BF;
  return dtype == SCULL_FLOAT64 ? CUDA_R_64F : CUDA_R_32F;
}

// Calls one of the functions that set an attribute. The value must have the attribute's own type.
template <typename Function, typename Handle, typename Attribute, typename Value>
void Set(Function set, const Handle& handle, Attribute attribute, const Value& value) {
  Check(set(handle.get(), attribute, &value, sizeof(value)), "setting an attribute of cuBLASLt");
}

class BlasStage final : public Stage {
 public:
  BlasStage(const Gpu& gpu, const Gemm& gemm) : gemm_(gemm) {
    const auto operation_of = [](const BlasMatrix& matrix) -> int32_t {
      return matrix.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
    };
    const auto set = Blas().cublasLtMatmulDescSetAttribute;
    Set(set, product_, CUBLASLT_MATMUL_DESC_TRANSA, operation_of(gemm.b));
    Set(set, product_, CUBLASLT_MATMUL_DESC_TRANSB, operation_of(gemm.a));
    if (gemm.bias) {
      Set(set, product_, CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t{CUBLASLT_EPILOGUE_BIAS});
      // The choice of an algorithm may look at this pointer's alignment, but never follows it.
      Set(set, product_, CUBLASLT_MATMUL_DESC_BIAS_POINTER, PointerTo(kVectorBytes));
    }
    ChooseAlgorithm(gpu);
  }

  int64_t workspace_bytes() const override { return static_cast<int64_t>(chosen_.workspaceSize); }

  void Launch(Gpu& gpu, const ScullOperands& operands, CUdeviceptr workspace) const override {
    const auto pointer = [&](const Operand& operand) { return PointerTo(operand.In(operands)); };
    if (gemm_.bias) {
      Set(Blas().cublasLtMatmulDescSetAttribute, product_, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
          pointer(*gemm_.bias));
    }
    const auto multiply = [&](auto alpha) {
      const decltype(alpha) beta = gemm_.addend ? 1 : 0;
      return Blas().cublasLtMatmul(
          gpu.blas.get(), product_.get(), &alpha, pointer(gemm_.b.start), b_.get(),
          pointer(gemm_.a.start), a_.get(), &beta, pointer(gemm_.addend.value_or(gemm_.c.start)),
          c_.get(), pointer(gemm_.c.start), c_.get(), &chosen_.algo, PointerTo(workspace),
          chosen_.workspaceSize, gpu.stream.handle());
    };
    Check(gemm_.dtype == SCULL_FLOAT64 ? multiply(1.0) : multiply(1.0F), "cublasLtMatmul");
  }

 private:
  Layout LayoutOf(const BlasMatrix& matrix, int64_t rows, int64_t columns) const {
    if (!matrix.transposed) std::swap(rows, columns);
    Layout layout = Create("cublasLtMatrixLayoutCreate", Blas().cublasLtMatrixLayoutCreate,
                           Blas().cublasLtMatrixLayoutDestroy,
                           TypeOf(matrix.start.Stored(gemm_.dtype)), rows, columns, matrix.leading);
    if (gemm_.count > 1) {
      const auto set = Blas().cublasLtMatrixLayoutSetAttribute;
      Set(set, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, static_cast<int32_t>(gemm_.count));
      Set(set, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, matrix.batch_stride);
    }
    return layout;
  }

  // What every row of every matrix of the batch starts at a multiple of.
  uint32_t AlignmentOf(const Operand& start, const BlasMatrix& matrix) const {
    const int64_t step = std::gcd(matrix.leading, gemm_.count > 1 ? matrix.batch_stride : 0);
    return std::gcd(start.Alignment(gemm_.dtype), step * SizeOf(start.Stored(gemm_.dtype)));
  }

  // The heuristic, unlike a timed search, gives the same algorithm, and so the same bits, every
  // time.
  void ChooseAlgorithm(const Gpu& gpu) {
    const auto preference =
        Create("cublasLtMatmulPreferenceCreate", Blas().cublasLtMatmulPreferenceCreate,
               Blas().cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
      Set(Blas().cublasLtMatmulPreferenceSetAttribute, preference, attribute, value);
    };
    const BlasMatrix &a = gemm_.a, &b = gemm_.b, &c = gemm_.c;
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostBlasWorkspaceBytes);
    // The other schemes would add up the pieces of a long sum in bfloat16, or in any order.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, AlignmentOf(b.start, b));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, AlignmentOf(a.start, a));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
           AlignmentOf(gemm_.addend.value_or(c.start), c));
    prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, AlignmentOf(c.start, c));
    int found = 0;
    const cublasStatus_t code = Blas().cublasLtMatmulAlgoGetHeuristic(
        gpu.blas.get(), product_.get(), b_.get(), a_.get(), c_.get(), c_.get(), preference.get(), 1,
        &chosen_, &found);
    if (code != CUBLAS_STATUS_SUCCESS || found == 0) {
      throw NoAlgorithm(Text("cuBLASLt has no algorithm for a product of ", gemm_.m, " by ",
                             gemm_.k, " by ", gemm_.n, ": ", Blas().cublasLtGetStatusName(code)));
    }
  }

  const Gemm gemm_;
  // CUBLAS_COMPUTE_32F never rounds float32 factors to TF32.
  const Owned<cublasLtMatmulDesc_t, cublasStatus_t> product_ = Create(
      "cublasLtMatmulDescCreate", Blas().cublasLtMatmulDescCreate, Blas().cublasLtMatmulDescDestroy,
      gemm_.dtype == SCULL_FLOAT64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F, TypeOf(gemm_.dtype));
  const Layout a_ = LayoutOf(gemm_.a, gemm_.m, gemm_.k), b_ = LayoutOf(gemm_.b, gemm_.k, gemm_.n);
  const Layout c_ = LayoutOf(gemm_.c, gemm_.m, gemm_.n);
  cublasLtMatmulHeuristicResult_t chosen_{};
};

}  // namespace

std::unique_ptr<Stage> StageOf(Gpu& gpu, const Gemm& gemm) {
  return std::make_unique<BlasStage>(gpu, gemm);
}

}  // namespace scull::gpu::cuda
