/* Tells hipsan what a program's own allocator does with device memory, and names buffers.
 *
 * C99 and C++. The functions are for host code and may be called from any thread. Unless the file
 * is compiled by `hipsan cc`, which defines __HIPSAN__, they do nothing and need no library, so
 * this header can be copied into a project.
 */
#ifndef HIPSAN_H
#define HIPSAN_H

#include <stddef.h>

#ifdef __HIPSAN__

#ifdef __cplusplus
extern "C" {
#endif

/* Makes the `size` bytes at `block` an object of their own, within memory that HIP allocated.
 * The block takes up `capacity` bytes there, and those beyond `size` are its red zone.
 *
 * It replaces the blocks that it overlaps. If the free of one of them is still queued on a stream,
 * the call waits until the stream gets there. Freeing the memory below a block ends the block. */
void hipsan_mark_allocated(const void* block, size_t size, size_t capacity);

/* Frees a marked block once the work now queued on `stream` is done, and does not wait for that.
 * `stream` is a hipStream_t; null is the default stream. */
void hipsan_mark_freed(const void* block, void* stream);

/* Gives the block or allocation that holds `address` a name for reports. The text is copied. */
void hipsan_set_name(const void* address, const char* name);

#ifdef __cplusplus
}
#endif

#else

static inline void hipsan_mark_allocated(const void* block, size_t size, size_t capacity) {
  (void)block, (void)size, (void)capacity;
}

static inline void hipsan_mark_freed(const void* block, void* stream) { (void)block, (void)stream; }

static inline void hipsan_set_name(const void* address, const char* name) { (void)address, (void)name; }

#endif
#endif
