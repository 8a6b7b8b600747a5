/* Tells hipsan what a program's own allocator does with device memory, names buffers, and lets a
 * test framework blame each finding on its test.
 *
 * C99 and C++. The functions are for host code and may be called from any thread. They need no
 * library, and do nothing in a process without hipsan's runtime, so this header can be copied into
 * a project. They work under `hipsan run` whatever compiled the file.
 */
#ifndef HIPSAN_H
#define HIPSAN_H

#include <stddef.h>

/* `hipsan cc` defines __HIPSAN__, and links the runtime. */
#if !defined(__HIPSAN__)
#define HIPSAN_FUNCTION_ static inline
#elif defined(__cplusplus)
#define HIPSAN_FUNCTION_ extern "C"
#else
#define HIPSAN_FUNCTION_ extern
#endif

/* Makes the `size` bytes at `block` an object of their own, within memory that HIP allocated.
 * The block takes up `capacity` bytes there, and those beyond `size` are its red zone.
 *
 * It replaces the blocks that it overlaps. If the free of one of them is still queued on a stream,
 * the call waits until the stream gets there. Freeing the memory below a block ends the block. */
HIPSAN_FUNCTION_ void hipsan_mark_allocated(const void* block, size_t size, size_t capacity);

/* Frees a marked block once the work now queued on `stream` is done, and does not wait for that.
 * `stream` is a hipStream_t; null is the default stream. */
HIPSAN_FUNCTION_ void hipsan_mark_freed(const void* block, void* stream);

/* Gives the block or allocation that holds `address` a name for reports. The text is copied. */
HIPSAN_FUNCTION_ void hipsan_set_name(const void* address, const char* name);

/* How many errors this process has had so far. Each repeat of a finding counts, and what the
 * options hide does not. It is complete for all work that has been waited for, and never falls. */
HIPSAN_FUNCTION_ size_t hipsan_finding_count(void);

/* Labels the findings that follow, in all threads; null takes the label away. The text is copied.
 * After each call, a bug that is already known is reported anew if it happens again. */
HIPSAN_FUNCTION_ void hipsan_set_label(const char* label);

/* For the end of a test. Reports the calling thread's refused launches whose errors are unread, and
 * waits for the work that is queued on all devices. It does not start HIP, change a thread's last
 * error or disturb a stream's capture.
 *
 * Returns 0 if work is still running after this time, and then returns 0 at once until that ends. */
HIPSAN_FUNCTION_ int hipsan_settle(unsigned milliseconds);

#ifndef __HIPSAN__

#if defined(__GNUC__) && defined(__linux__)
/* A weak reference to the functions themselves would be null for good in an executable that is not
 * position-independent. */
static void* hipsan_dlsym_(void*, const char*) __attribute__((weakref("dlsym")));

/* Runs `call` if the runtime has the function `name`, which `call` knows as `found`. */
#define HIPSAN_FORWARD_(name, call)                                 \
  static void* cached;                                              \
  void* symbol = __atomic_load_n(&cached, __ATOMIC_RELAXED);        \
  __typeof__(&name) found;                                          \
  if (!symbol) {                                                    \
    symbol = hipsan_dlsym_ ? hipsan_dlsym_(symbol, #name) : symbol; \
    if (!symbol) symbol = &cached;                                  \
    __atomic_store_n(&cached, symbol, __ATOMIC_RELAXED);            \
  }                                                                 \
  __builtin_memcpy(&found, &symbol, sizeof found);                  \
  if (symbol != &cached) call
#else
#define HIPSAN_FORWARD_(name, call) (void)0
#endif

static inline void hipsan_mark_allocated(const void* block, size_t size, size_t capacity) {
  HIPSAN_FORWARD_(hipsan_mark_allocated, found(block, size, capacity));
  (void)block, (void)size, (void)capacity;
}

static inline void hipsan_mark_freed(const void* block, void* stream) {
  HIPSAN_FORWARD_(hipsan_mark_freed, found(block, stream));
  (void)block, (void)stream;
}

static inline void hipsan_set_name(const void* address, const char* name) {
  HIPSAN_FORWARD_(hipsan_set_name, found(address, name));
  (void)address, (void)name;
}

static inline size_t hipsan_finding_count(void) {
  HIPSAN_FORWARD_(hipsan_finding_count, return found());
  return 0;
}

static inline void hipsan_set_label(const char* label) {
  HIPSAN_FORWARD_(hipsan_set_label, found(label));
  (void)label;
}

static inline int hipsan_settle(unsigned milliseconds) {
  HIPSAN_FORWARD_(hipsan_settle, return found(milliseconds));
  (void)milliseconds;
  return 1;
}

#undef HIPSAN_FORWARD_
#endif

#undef HIPSAN_FUNCTION_
#endif
