/* The C ABI. It mirrors the C++ API, whose headers describe each operation in full.
 *
 * No function throws or aborts. One that fails has written no result, and leaves a message for
 * twofour_last_error(). All may be called from several threads at once, and after fork. */
#ifndef TWOFOUR_TWOFOUR_H
#define TWOFOUR_TWOFOUR_H

#include <stddef.h>
#include <stdint.h>

#include "twofour/export.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The enumerations travel as plain ints, so that any value is safe to pass and to refuse. */
typedef int twofour_status;
enum {
  TWOFOUR_OK = 0,
  TWOFOUR_INVALID_ARGUMENT = 1,
  TWOFOUR_UNSUPPORTED = 2,
  TWOFOUR_NOT_SPARSE = 3,
  TWOFOUR_INVALID_DATA = 4,
  TWOFOUR_TOO_LARGE = 5,
  TWOFOUR_OUT_OF_MEMORY = 6,
  TWOFOUR_INTERNAL_ERROR = 7,
  TWOFOUR_DEVICE_ERROR = 8
};

typedef int twofour_dtype;
enum {
  TWOFOUR_F32 = 0,
  TWOFOUR_F16 = 1,
  TWOFOUR_BF16 = 2,
  TWOFOUR_F64 = 3,
  TWOFOUR_U8 = 4,
  TWOFOUR_I8 = 5,
  TWOFOUR_I32 = 6,
  TWOFOUR_E4M3 = 7,
  TWOFOUR_E5M2 = 8,
  TWOFOUR_E4M3_FNUZ = 9,
  TWOFOUR_E5M2_FNUZ = 10,
  TWOFOUR_TF32 = 11,
  TWOFOUR_I4X2 = 12,
  TWOFOUR_U4X2 = 13
};

typedef int twofour_prune_method;
enum { TWOFOUR_PRUNE_STRIP = 0, TWOFOUR_PRUNE_TILE = 1 };

typedef int twofour_activation_kind;
enum {
  TWOFOUR_ACTIVATION_NONE = 0,
  TWOFOUR_ACTIVATION_RELU = 1,
  TWOFOUR_ACTIVATION_LEAKY_RELU = 2,
  TWOFOUR_ACTIVATION_GELU = 3,
  TWOFOUR_ACTIVATION_GELU_TANH = 4,
  TWOFOUR_ACTIVATION_SILU = 5,
  TWOFOUR_ACTIVATION_SIGMOID = 6,
  TWOFOUR_ACTIVATION_TANH = 7,
  TWOFOUR_ACTIVATION_ABS = 8
};

/* The message of this thread's latest failure, valid until its next one. Never null. */
TWOFOUR_API const char* twofour_last_error(void);
TWOFOUR_API const char* twofour_version(void);

TWOFOUR_API twofour_status twofour_set_num_threads(int threads);
TWOFOUR_API twofour_status twofour_get_num_threads(int* threads);

/* Calls from this thread then run on a host's threads. `run` calls member(job, i) once for each i
 * below `members`, and returns when all have returned. A null `run` ends that. */
typedef void (*twofour_member)(void* job, size_t index);
typedef void (*twofour_run)(void* context, size_t members, twofour_member member, void* job);
TWOFOUR_API twofour_status twofour_set_thread_pool(int threads, twofour_run run, void* context);

/* ---- Views of the caller's memory ---- */

/* Strides count elements. Only a function's outputs are written through `data`. */
typedef struct twofour_matrix {
  const void* data;
  twofour_dtype dtype;
  int64_t rows, cols;
  int64_t row_stride, col_stride, batch_stride;
} twofour_matrix;

/* `ld` is the leading dimension; 0 means that there are no gaps. */
TWOFOUR_API twofour_matrix twofour_row_major(const void* data, twofour_dtype dtype, int64_t rows,
                                             int64_t cols, int64_t ld);
TWOFOUR_API twofour_matrix twofour_col_major(const void* data, twofour_dtype dtype, int64_t rows,
                                             int64_t cols, int64_t ld);

/* Compressed bytes. With K' as cols rounded up to 8, values is [rows, K'/2] and metadata is
 * [rows, K'/8] of TWOFOUR_U8, or [rows, K'/4] for TWOFOUR_TF32. */
typedef struct twofour_parts {
  twofour_matrix values;
  twofour_matrix metadata;
  int64_t cols;
} twofour_parts;

/* The layout of files: both parts row-major, with no gaps. */
TWOFOUR_API twofour_parts twofour_row_major_parts(const void* values, const void* metadata,
                                                  twofour_dtype dtype, int64_t rows, int64_t cols);

/* ---- Prune, check, compress ---- */

TWOFOUR_API twofour_status twofour_prune(const twofour_matrix* in, const twofour_matrix* out,
                                         twofour_prune_method method);
/* Sets *result to 1 if `dense` is 2:4, else to 0. */
TWOFOUR_API twofour_status twofour_is_sparse(const twofour_matrix* dense, int* result);

TWOFOUR_API twofour_status twofour_parts_compress(const twofour_matrix* dense,
                                                  const twofour_parts* out);
TWOFOUR_API twofour_status twofour_parts_validate(const twofour_parts* parts);
TWOFOUR_API twofour_status twofour_parts_decompress(const twofour_parts* parts,
                                                    const twofour_matrix* out);

/* An immutable 2:4 matrix that the library owns, in the order that the kernels read. */
typedef struct twofour_sparse twofour_sparse;

TWOFOUR_API twofour_status twofour_compress(const twofour_matrix* dense, twofour_sparse** out);
TWOFOUR_API twofour_status twofour_sparse_from_parts(const twofour_parts* parts,
                                                     twofour_sparse** out);
TWOFOUR_API twofour_status twofour_sparse_to_parts(const twofour_sparse* sparse,
                                                   const twofour_parts* out);
/* Any of the three outputs may be null. */
TWOFOUR_API twofour_status twofour_sparse_info(const twofour_sparse* sparse, int64_t* rows,
                                               int64_t* cols, twofour_dtype* dtype);
TWOFOUR_API twofour_status twofour_decompress(const twofour_sparse* sparse,
                                              const twofour_matrix* out);
/* Accepts null. */
TWOFOUR_API void twofour_sparse_free(twofour_sparse* sparse);

/* ---- Quantization ---- */

/* 8 bits: one scale a row, and group_size is 0. 4 bits: one for each group_size dense columns. */
TWOFOUR_API twofour_status twofour_quantize(const twofour_sparse* sparse, int bits,
                                            int64_t group_size, twofour_sparse** out);
/* `codes` are TWOFOUR_I8 at either width; `scales` is TWOFOUR_F32 [rows, groups]. */
TWOFOUR_API twofour_status twofour_sparse_from_codes(const twofour_parts* codes,
                                                     const twofour_matrix* scales, int bits,
                                                     int64_t group_size, twofour_sparse** out);
/* Sets both to 0 for a matrix that is not quantized. */
TWOFOUR_API twofour_status twofour_sparse_quantization(const twofour_sparse* sparse, int* bits,
                                                       int64_t* group_size);
TWOFOUR_API twofour_status twofour_sparse_to_scales(const twofour_sparse* sparse,
                                                    const twofour_matrix* out);

/* ---- The product ---- */

/* Set exactly one of the three pointers. */
typedef struct twofour_operand {
  const twofour_matrix* dense;
  const twofour_sparse* sparse; /* shared by all batches */
  const twofour_parts* parts;
  int transposed;
  /* With scales, `parts` are quantized codes: TWOFOUR_I8, or with 4 bits half as many TWOFOUR_I4X2.
   */
  const twofour_matrix* scales;
  int bits;
  int64_t group_size;
} twofour_operand;

/* Start from twofour_default_options(). Null pointers leave a term out. */
typedef struct twofour_options {
  float alpha, beta;
  const twofour_matrix* alphas;
  const twofour_matrix* betas;
  const twofour_matrix* c;
  const twofour_matrix* bias;
  twofour_activation_kind activation;
  float threshold, bound, slope, input_scale, output_scale;
  int64_t batches;
  int threads;
  const char* isa;
  const char* kernel;
  int quantize_inputs;
  int wrap;
} twofour_options;

TWOFOUR_API twofour_options twofour_default_options(void);

/* D = activation(alpha * A B + beta * C + bias). `options` may be null. */
TWOFOUR_API twofour_status twofour_matmul(const twofour_operand* a, const twofour_operand* b,
                                          const twofour_matrix* d, const twofour_options* options);

/* Writes the plan of that call as one line of text, cut to fit `size` bytes with its final 0. */
TWOFOUR_API twofour_status twofour_plan_matmul(const twofour_operand* a, const twofour_operand* b,
                                               const twofour_matrix* d,
                                               const twofour_options* options, char* text,
                                               size_t size);

#ifdef __cplusplus
}
#endif

#endif
