/* The hipSPARSELt API, on twofour's kernels. On the CPU, every call has finished when it returns.
 */
#ifndef TWOFOUR_HIPSPARSELT_HIPSPARSELT_H
#define TWOFOUR_HIPSPARSELT_HIPSPARSELT_H

#include <hip/hip_bfloat16.h>
#include <hip/hip_fp16.h>
#include <hip/hip_fp8.h>
#include <hip/hip_runtime_api.h>
#include <hip/library_types.h>
#include <hipsparse/hipsparse.h>
#include <hipsparselt/hipsparselt-export.h>
#include <hipsparselt/hipsparselt-version.h>
#include <stddef.h>
#include <stdint.h>

/* The caller allocates these, may copy them, and need not destroy them. */
#if defined(__cplusplus)
#define TWOFOUR_HIP_OPAQUE_BYTES alignas(16) uint8_t data[512] = {}
#else
#define TWOFOUR_HIP_OPAQUE_BYTES __attribute__((aligned(16))) uint8_t data[512]
#endif

typedef struct hipsparseLtHandle_t {
  TWOFOUR_HIP_OPAQUE_BYTES;
} hipsparseLtHandle_t;

typedef struct hipsparseLtMatDescriptor_t {
  TWOFOUR_HIP_OPAQUE_BYTES;
} hipsparseLtMatDescriptor_t;

typedef struct hipsparseLtMatmulDescriptor_t {
  TWOFOUR_HIP_OPAQUE_BYTES;
} hipsparseLtMatmulDescriptor_t;

typedef struct hipsparseLtMatmulAlgSelection_t {
  TWOFOUR_HIP_OPAQUE_BYTES;
} hipsparseLtMatmulAlgSelection_t;

typedef struct hipsparseLtMatmulPlan_t {
  TWOFOUR_HIP_OPAQUE_BYTES;
} hipsparseLtMatmulPlan_t;

/* The name that programs written before ROCm 7 use, with the HIPSPARSELT_R_ enumerators. */
typedef hipDataType hipsparseLtDatatype_t;
#ifndef TWOFOUR_HIP /* AMD's hipDataType lacks them */
#define HIPSPARSELT_R_16F HIP_R_16F
#define HIPSPARSELT_R_32F HIP_R_32F
#define HIPSPARSELT_R_8I HIP_R_8I
#define HIPSPARSELT_R_16BF HIP_R_16BF
#define HIPSPARSELT_R_8F HIP_R_8F_E4M3_FNUZ
#define HIPSPARSELT_R_8BF HIP_R_8F_E5M2_FNUZ
#endif

typedef enum TWOFOUR_HIP_ENUM_BASE {
  HIPSPARSELT_SPARSITY_50_PERCENT = 0,
} hipsparseLtSparsity_t;

typedef enum TWOFOUR_HIP_ENUM_BASE {
  HIPSPARSELT_MAT_NUM_BATCHES = 0,  /* int, 1 */
  HIPSPARSELT_MAT_BATCH_STRIDE = 1, /* int64_t, in elements; 0 shares one matrix */
} hipsparseLtMatDescAttribute_t;

typedef enum TWOFOUR_HIP_ENUM_BASE {
  HIPSPARSELT_COMPUTE_16F = 0,
  HIPSPARSELT_COMPUTE_32I = 1,
  HIPSPARSELT_COMPUTE_32F = 2,
  HIPSPARSELT_COMPUTE_TF32 = 3,
  HIPSPARSELT_COMPUTE_TF32_FAST = 4,
} hipsparseLtComputetype_t;

/* Each with its type and default. */
typedef enum TWOFOUR_HIP_ENUM_BASE {
  HIPSPARSELT_MATMUL_ACTIVATION_RELU = 0,             /* int, 0 */
  HIPSPARSELT_MATMUL_ACTIVATION_RELU_UPPERBOUND = 1,  /* float, infinity */
  HIPSPARSELT_MATMUL_ACTIVATION_RELU_THRESHOLD = 2,   /* float, 0 */
  HIPSPARSELT_MATMUL_ACTIVATION_GELU = 3,             /* int, 0 */
  HIPSPARSELT_MATMUL_ACTIVATION_GELU_SCALING = 4,     /* float, 1; switches GELU on */
  HIPSPARSELT_MATMUL_ALPHA_VECTOR_SCALING = 5,        /* int, 0 */
  HIPSPARSELT_MATMUL_BETA_VECTOR_SCALING = 6,         /* not supported */
  HIPSPARSELT_MATMUL_BIAS_STRIDE = 7,                 /* int64_t, 0 */
  HIPSPARSELT_MATMUL_BIAS_POINTER = 8,                /* void*, null */
  HIPSPARSELT_MATMUL_ACTIVATION_ABS = 9,              /* int, 0 */
  HIPSPARSELT_MATMUL_ACTIVATION_LEAKYRELU = 10,       /* int, 0 */
  HIPSPARSELT_MATMUL_ACTIVATION_LEAKYRELU_ALPHA = 11, /* float, 1 */
  HIPSPARSELT_MATMUL_ACTIVATION_SIGMOID = 12,         /* int, 0 */
  HIPSPARSELT_MATMUL_ACTIVATION_TANH = 13,            /* int, 0 */
  HIPSPARSELT_MATMUL_ACTIVATION_TANH_ALPHA = 14,      /* float, 1 */
  HIPSPARSELT_MATMUL_ACTIVATION_TANH_BETA = 15,       /* float, 1 */
  HIPSPARSELT_MATMUL_BIAS_TYPE = 16,                  /* hipDataType, by the inputs */
  HIPSPARSELT_MATMUL_SPARSE_MAT_POINTER = 17,         /* void*, null */
  HIPSPARSELT_MATMUL_GATE_RESIDUAL_MAT_POINTER = 18,  /* void*, null */
  HIPSPARSELT_MATMUL_GATE_RESIDUAL_DESC = 19,         /* a dense descriptor, which is copied */
} hipsparseLtMatmulDescAttribute_t;

typedef enum TWOFOUR_HIP_ENUM_BASE {
  HIPSPARSELT_MATMUL_ALG_DEFAULT = 0,
} hipsparseLtMatmulAlg_t;

/* Each is an int. The SPLIT_K ones are not supported. */
typedef enum TWOFOUR_HIP_ENUM_BASE {
  HIPSPARSELT_MATMUL_ALG_CONFIG_ID = 0,
  HIPSPARSELT_MATMUL_ALG_CONFIG_MAX_ID = 1,
  HIPSPARSELT_MATMUL_SEARCH_ITERATIONS = 2,
  HIPSPARSELT_MATMUL_SPLIT_K = 3,
  HIPSPARSELT_MATMUL_SPLIT_K_MODE = 4,
  HIPSPARSELT_MATMUL_SPLIT_K_BUFFERS = 5,
} hipsparseLtMatmulAlgAttribute_t;

typedef enum TWOFOUR_HIP_ENUM_BASE {
  HIPSPARSELT_PRUNE_SPMMA_TILE = 0,
  HIPSPARSELT_PRUNE_SPMMA_STRIP = 1,
} hipsparseLtPruneAlg_t;

typedef enum TWOFOUR_HIP_ENUM_BASE {
  HIPSPARSELT_SPLIT_K_MODE_ONE_KERNEL = 0,
  HIPSPARSELT_SPLIT_K_MODE_TWO_KERNELS = 1,
} hipsparseLtSplitKMode_t;

#ifdef __cplusplus
extern "C" {
#endif

HIPSPARSELT_EXPORT void hipsparseLtInitialize(void);

/* Reads TWOFOUR_STRICT. */
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtInit(hipsparseLtHandle_t* handle);
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtDestroy(const hipsparseLtHandle_t* handle);

/* major * 100000 + minor * 100 + patch, of the API that this follows. */
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtGetVersion(const hipsparseLtHandle_t* handle,
                                                           int* version);
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtGetProperty(hipLibraryPropertyType property,
                                                            int* value);

/* Writes "twofour-" and its version: at most 32 bytes. */
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtGetGitRevision(hipsparseLtHandle_t handle,
                                                               char* revision);

/* The caller frees the name. */
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtGetArchName(char** name);

/* Matrices. As on AMD GPUs, any alignment is accepted. */
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtDenseDescriptorInit(
    const hipsparseLtHandle_t* handle, hipsparseLtMatDescriptor_t* matrix, int64_t rows,
    int64_t cols, int64_t ld, uint32_t alignment, hipDataType type, hipsparseOrder_t order);
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtStructuredDescriptorInit(
    const hipsparseLtHandle_t* handle, hipsparseLtMatDescriptor_t* matrix, int64_t rows,
    int64_t cols, int64_t ld, uint32_t alignment, hipDataType type, hipsparseOrder_t order,
    hipsparseLtSparsity_t sparsity);
HIPSPARSELT_EXPORT hipsparseStatus_t
hipsparseLtMatDescriptorDestroy(const hipsparseLtMatDescriptor_t* matrix);
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtMatDescSetAttribute(
    const hipsparseLtHandle_t* handle, hipsparseLtMatDescriptor_t* matrix,
    hipsparseLtMatDescAttribute_t attribute, const void* value, size_t size);
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtMatDescGetAttribute(
    const hipsparseLtHandle_t* handle, const hipsparseLtMatDescriptor_t* matrix,
    hipsparseLtMatDescAttribute_t attribute, void* value, size_t size);

/* D = activation(alpha op(A) op(B) + beta C + bias), where one of A and B is structured. */
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtMatmulDescriptorInit(
    const hipsparseLtHandle_t* handle, hipsparseLtMatmulDescriptor_t* matmul,
    hipsparseOperation_t operation_a, hipsparseOperation_t operation_b,
    const hipsparseLtMatDescriptor_t* a, const hipsparseLtMatDescriptor_t* b,
    const hipsparseLtMatDescriptor_t* c, const hipsparseLtMatDescriptor_t* d,
    hipsparseLtComputetype_t compute);
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtMatmulDescSetAttribute(
    const hipsparseLtHandle_t* handle, hipsparseLtMatmulDescriptor_t* matmul,
    hipsparseLtMatmulDescAttribute_t attribute, const void* value, size_t size);
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtMatmulDescGetAttribute(
    const hipsparseLtHandle_t* handle, const hipsparseLtMatmulDescriptor_t* matmul,
    hipsparseLtMatmulDescAttribute_t attribute, void* value, size_t size);

/* Algorithms. There is one configuration. */
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtMatmulAlgSelectionInit(
    const hipsparseLtHandle_t* handle, hipsparseLtMatmulAlgSelection_t* selection,
    const hipsparseLtMatmulDescriptor_t* matmul, hipsparseLtMatmulAlg_t algorithm);
HIPSPARSELT_EXPORT hipsparseStatus_t
hipsparseLtMatmulAlgSelectionDestroy(const hipsparseLtMatmulAlgSelection_t* selection);
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtMatmulAlgSetAttribute(
    const hipsparseLtHandle_t* handle, hipsparseLtMatmulAlgSelection_t* selection,
    hipsparseLtMatmulAlgAttribute_t attribute, const void* value, size_t size);
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtMatmulAlgGetAttribute(
    const hipsparseLtHandle_t* handle, const hipsparseLtMatmulAlgSelection_t* selection,
    hipsparseLtMatmulAlgAttribute_t attribute, void* value, size_t size);

/* A plan copies the descriptors as they are at this call. */
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtMatmulPlanInit(
    const hipsparseLtHandle_t* handle, hipsparseLtMatmulPlan_t* plan,
    const hipsparseLtMatmulDescriptor_t* matmul, const hipsparseLtMatmulAlgSelection_t* selection);
HIPSPARSELT_EXPORT hipsparseStatus_t
hipsparseLtMatmulPlanDestroy(const hipsparseLtMatmulPlan_t* plan);
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtMatmulGetWorkspace(
    const hipsparseLtHandle_t* handle, const hipsparseLtMatmulPlan_t* plan, size_t* size);

/* The structured operand is its compressed buffer. alpha and beta point to floats. */
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtMatmul(const hipsparseLtHandle_t* handle,
                                                       const hipsparseLtMatmulPlan_t* plan,
                                                       const void* alpha, const void* a,
                                                       const void* b, const void* beta,
                                                       const void* c, void* d, void* workspace,
                                                       hipStream_t* streams, int32_t stream_count);
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtMatmulSearch(
    const hipsparseLtHandle_t* handle, hipsparseLtMatmulPlan_t* plan, const void* alpha,
    const void* a, const void* b, const void* beta, const void* c, void* d, void* workspace,
    hipStream_t* streams, int32_t stream_count);

/* `out` may be `in`. */
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtSpMMAPrune(
    const hipsparseLtHandle_t* handle, const hipsparseLtMatmulDescriptor_t* matmul, const void* in,
    void* out, hipsparseLtPruneAlg_t algorithm, hipStream_t stream);
HIPSPARSELT_EXPORT hipsparseStatus_t
hipsparseLtSpMMAPrune2(const hipsparseLtHandle_t* handle, const hipsparseLtMatDescriptor_t* matrix,
                       int is_a, hipsparseOperation_t operation, const void* in, void* out,
                       hipsparseLtPruneAlg_t algorithm, hipStream_t stream);

/* Writes 0 if the matrix is 2:4, and 1 if it is not. */
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtSpMMAPruneCheck(
    const hipsparseLtHandle_t* handle, const hipsparseLtMatmulDescriptor_t* matmul, const void* in,
    int* is_invalid, hipStream_t stream);
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtSpMMAPruneCheck2(
    const hipsparseLtHandle_t* handle, const hipsparseLtMatDescriptor_t* matrix, int is_a,
    hipsparseOperation_t operation, const void* in, int* is_invalid, hipStream_t stream);

/* Compression needs no scratch memory, and does not check that the matrix is 2:4. */
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtSpMMACompressedSize(
    const hipsparseLtHandle_t* handle, const hipsparseLtMatmulPlan_t* plan, size_t* size,
    size_t* scratch_size);
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtSpMMACompressedSize2(
    const hipsparseLtHandle_t* handle, const hipsparseLtMatDescriptor_t* matrix, size_t* size,
    size_t* scratch_size);
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtSpMMACompress(const hipsparseLtHandle_t* handle,
                                                              const hipsparseLtMatmulPlan_t* plan,
                                                              const void* dense, void* compressed,
                                                              void* scratch, hipStream_t stream);
HIPSPARSELT_EXPORT hipsparseStatus_t hipsparseLtSpMMACompress2(
    const hipsparseLtHandle_t* handle, const hipsparseLtMatDescriptor_t* matrix, int is_a,
    hipsparseOperation_t operation, const void* dense, void* compressed, void* scratch,
    hipStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
