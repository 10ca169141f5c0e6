/* Marks for declarations. The library hides every symbol that lacks the first. */
#ifndef TWOFOUR_HIPSPARSELT_HIPSPARSELT_EXPORT_H
#define TWOFOUR_HIPSPARSELT_HIPSPARSELT_EXPORT_H

#define HIPSPARSELT_EXPORT __attribute__((visibility("default")))

/* With a fixed base, a value that is no enumerator is an error to report and not undefined. */
#ifdef __cplusplus
#define TWOFOUR_HIP_ENUM_BASE : int
#else
#define TWOFOUR_HIP_ENUM_BASE
#endif

#endif
