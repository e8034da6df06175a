// Tells AddressSanitizer when a thread moves to a stack segment that `stacker` made.
//
// Otherwise a panic on a segment leaves the red zones of the unwound frames poisoned, and later
// calls are blamed for touching them. The linker sends the switch through the wrapper below.

#include <stddef.h>

void __sanitizer_start_switch_fiber(void **fake_stack, const void *bottom, size_t size);
void __sanitizer_finish_switch_fiber(void *fake_stack, const void **old_bottom, size_t *old_size);

// The switch names only the segment's top. The sanitizer works between that and the stack pointer,
// so an upper bound will do for the size. This is the most that it will clean.
enum { SEGMENT_SIZE = 64 << 20 };

typedef void callback(void *data, void *result);

struct call {
    callback *function;
    void *data;
};

// `stacker` catches a panic inside the callback, so nothing unwinds through here.
static void on_segment(void *argument, void *result) {
    struct call *call = argument;
    const void *bottom;
    size_t size;
    __sanitizer_finish_switch_fiber(NULL, &bottom, &size);
    call->function(call->data, result);
    __sanitizer_start_switch_fiber(NULL, bottom, size);
}

void __real_rust_psm_on_stack(void *data, void *result, callback *function, char *top);
void __wrap_rust_psm_on_stack(void *data, void *result, callback *function, char *top) {
    struct call call = {function, data};
    void *fake_stack;
    __sanitizer_start_switch_fiber(&fake_stack, top - SEGMENT_SIZE, SEGMENT_SIZE);
    __real_rust_psm_on_stack(&call, result, on_segment, top);
    __sanitizer_finish_switch_fiber(fake_stack, NULL, NULL);
}
