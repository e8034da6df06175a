// Shows ThreadSanitizer the synchronisation in Rust's prebuilt standard library.
//
// Generic and inline code of std is compiled with ours, and so is instrumented. The sanitizer
// misses two things: the fence in the drop of an `Arc`, and the slow paths of the locks. The linker
// sends those calls through the wrappers below. Each adds only an ordering that the wrapped call
// guarantees, so unlike a suppression it cannot hide a race.
//
// .ci/sanitize defines each upper-case name as the mangled symbol.

#include <stdint.h>

void __tsan_acquire(void *address);
void __tsan_release(void *address);

#define JOIN(a, b) a##b
#define REAL(symbol) JOIN(__real_, symbol)
#define WRAP(symbol) JOIN(__wrap_, symbol)

// An acquire fence makes an acquire of each read before it. `Arc` relies on that for the decrement
// that reached zero, and only that case is modelled.
enum { ACQUIRE = 2 };
static __thread void *last_count;

uint64_t __real___tsan_atomic64_fetch_sub(void *address, uint64_t amount, int order);
uint64_t __wrap___tsan_atomic64_fetch_sub(void *address, uint64_t amount, int order) {
    uint64_t before = __real___tsan_atomic64_fetch_sub(address, amount, order);
    last_count = before == amount ? address : 0;
    return before;
}

void __real___tsan_atomic_thread_fence(int order);
void __wrap___tsan_atomic_thread_fence(int order) {
    __real___tsan_atomic_thread_fence(order);
    if (order == ACQUIRE && last_count) {
        __tsan_acquire(last_count);
    }
    last_count = 0;
}

void REAL(MUTEX_LOCK_CONTENDED)(void *mutex);
void WRAP(MUTEX_LOCK_CONTENDED)(void *mutex) {
    REAL(MUTEX_LOCK_CONTENDED)(mutex);
    __tsan_acquire(mutex);
}

void REAL(CONDVAR_WAIT)(void *condvar, void *mutex);
void WRAP(CONDVAR_WAIT)(void *condvar, void *mutex) {
    __tsan_release(mutex);
    REAL(CONDVAR_WAIT)(condvar, mutex);
    __tsan_acquire(mutex);
}

_Bool REAL(CONDVAR_WAIT_TIMEOUT)(void *condvar, void *mutex, uint64_t seconds, uint32_t nanos);
_Bool WRAP(CONDVAR_WAIT_TIMEOUT)(void *condvar, void *mutex, uint64_t seconds, uint32_t nanos) {
    __tsan_release(mutex);
    _Bool woken = REAL(CONDVAR_WAIT_TIMEOUT)(condvar, mutex, seconds, nanos);
    __tsan_acquire(mutex);
    return woken;
}

// The initialiser is a `&mut dyn FnMut(&OnceState)`. The release has to come between its return and
// the store that marks the `Once` complete, so it is called through a vtable of our own.
struct vtable {
    uintptr_t drop, size, align, call_once;
    void (*call_mut)(void *closure, void *state);
};

struct initialiser {
    void *once, *closure;
    const struct vtable *vtable;
};

static void initialise(void *closure, void *state) {
    struct initialiser *inner = closure;
    inner->vtable->call_mut(inner->closure, state);
    __tsan_release(inner->once);
}

void REAL(ONCE_CALL)(void *once, _Bool force, void *closure, const struct vtable *, void *caller);
void WRAP(ONCE_CALL)(void *once, _Bool force, void *closure, const struct vtable *vtable,
                     void *caller) {
    static const struct vtable ours = {0, sizeof(struct initialiser), sizeof(void *), 0, initialise};
    struct initialiser inner = {once, closure, vtable};
    REAL(ONCE_CALL)(once, force, &inner, &ours, caller);
    __tsan_acquire(once);
}

// A scoped thread ends by lowering a count, which is one of the first two words of its scope.
void REAL(SCOPED_THREAD_ENDS)(uintptr_t *scope, _Bool panicked);
void WRAP(SCOPED_THREAD_ENDS)(uintptr_t *scope, _Bool panicked) {
    __tsan_release(&scope[0]);
    __tsan_release(&scope[1]);
    REAL(SCOPED_THREAD_ENDS)(scope, panicked);
}
