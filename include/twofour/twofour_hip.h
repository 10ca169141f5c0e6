/* The C ABI of the HIP back end. It mirrors hip.hpp, as twofour_cuda.h mirrors cuda.hpp.
 * Statuses and twofour_last_error() are those of twofour.h. A stream is a hipStream_t. */
#ifndef TWOFOUR_TWOFOUR_HIP_H
#define TWOFOUR_TWOFOUR_HIP_H

#include "twofour/twofour.h"

#ifdef __cplusplus
extern "C" {
#endif

TWOFOUR_API int twofour_hip_is_available(void);

/* ---- Prune, check, compress. With `check`, each waits for the stream. ---- */

TWOFOUR_API twofour_status twofour_hip_prune(const twofour_matrix* in, const twofour_matrix* out,
                                             twofour_prune_method method, int check, void* stream);
TWOFOUR_API twofour_status twofour_hip_compress(const twofour_matrix* dense,
                                                const twofour_parts* out, int check, void* stream);
TWOFOUR_API twofour_status twofour_hip_decompress(const twofour_parts* parts,
                                                  const twofour_matrix* out, int check,
                                                  void* stream);
/* These two always wait. `result` is in host memory. */
TWOFOUR_API twofour_status twofour_hip_is_sparse(const twofour_matrix* dense, int* result,
                                                 void* stream);
TWOFOUR_API twofour_status twofour_hip_validate(const twofour_parts* parts, void* stream);

/* ---- The product ---- */

/* All zeros are the defaults. */
typedef struct twofour_hip_options {
  void* stream;
  void* workspace;
  size_t workspace_size;
  int splits;
  int pin_weights;
} twofour_hip_options;

/* The sparse operand is `parts` in device memory. Either set of options may be null; `threads` and
 * `isa` mean nothing here. */
TWOFOUR_API twofour_status twofour_hip_matmul(const twofour_operand* a, const twofour_operand* b,
                                              const twofour_matrix* d,
                                              const twofour_options* options,
                                              const twofour_hip_options* hip);

/* Gives the workspace that the call needs, and its plan as text. Either output may be null. */
TWOFOUR_API twofour_status twofour_hip_plan_matmul(const twofour_operand* a,
                                                   const twofour_operand* b,
                                                   const twofour_matrix* d,
                                                   const twofour_options* options,
                                                   const twofour_hip_options* hip,
                                                   size_t* workspace_size, char* text, size_t size);

TWOFOUR_API twofour_status twofour_hip_set_aside_l2(int64_t bytes, int64_t* granted);

/* ---- The timed search ---- */

TWOFOUR_API twofour_status twofour_hip_search(const twofour_operand* a, const twofour_operand* b,
                                              const twofour_matrix* d,
                                              const twofour_options* options,
                                              const twofour_hip_options* hip);
/* Sets *needed to the size of the whole text with its final 0, and writes it if it fits `size`. */
TWOFOUR_API twofour_status twofour_hip_save_searches(char* text, size_t size, size_t* needed);
TWOFOUR_API twofour_status twofour_hip_load_searches(const char* text);
TWOFOUR_API twofour_status twofour_hip_forget_searches(void);

#ifdef __cplusplus
}
#endif

#endif
