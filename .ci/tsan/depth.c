// Lets ThreadSanitizer run recursion of any depth.
//
// It keeps each thread's calls in an array of fixed size, for its reports, and writes past the end
// when a stack that `stacker` grew holds more. It also hashes that array at each allocation. The
// linker sends its bookkeeping through the wrappers below, which leave out the deep calls. Every
// access is still checked: a report from that deep only lacks its nearest callers.

enum { DEEPEST = 2000 };
static __thread unsigned long depth;

void __real___tsan_func_entry(void *caller);
void __wrap___tsan_func_entry(void *caller) {
    if (depth++ < DEEPEST) {
        __real___tsan_func_entry(caller);
    }
}

void __real___tsan_func_exit(void);
void __wrap___tsan_func_exit(void) {
    if (--depth < DEEPEST) {
        __real___tsan_func_exit();
    }
}
