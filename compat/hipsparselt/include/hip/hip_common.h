/* Macros that all the headers need. */
#ifndef TWOFOUR_HIP_HIP_COMMON_H
#define TWOFOUR_HIP_HIP_COMMON_H

#ifdef TWOFOUR_HIPSPARSELT_ROCM
#error "twofour-hipsparselt-rocm needs ROCm's HIP headers: add -I/opt/rocm/include"
#endif

#include <hipsparselt/hipsparselt-export.h>

/* Lets a program tell that it is on twofour's CPU runtime. */
#define TWOFOUR_HIP 1

/* NOLINTBEGIN(bugprone-reserved-identifier): the names are HIP's */
/* Programs choose AMD's types, statuses and layouts by this; older ones, by its former name. */
#ifndef __HIP_PLATFORM_AMD__
#define __HIP_PLATFORM_AMD__ 1
#endif
#ifndef __HIP_PLATFORM_HCC__
#define __HIP_PLATFORM_HCC__ 1
#endif

/* There is only host code. */
#ifndef __host__
#define __host__
#endif
#ifndef __device__
#define __device__
#endif
#ifndef __forceinline__
#define __forceinline__ inline
#endif
/* NOLINTEND(bugprone-reserved-identifier) */

#define TWOFOUR_HIP_API HIPSPARSELT_EXPORT

#ifdef __cplusplus
#define TWOFOUR_HIP_DEFAULT(value) = value
#else
#define TWOFOUR_HIP_DEFAULT(value)
#endif

#endif
