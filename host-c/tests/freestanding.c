/*
 * A program with no C library, which gives the freestanding library its allocator and its host. A few Linux system calls stand
 * in for a kernel's page tables.
 */

#include <ripcord.h>

enum { PAGE = 4096, READ = 1, WRITE = 2, EXECUTE = 4, SYSTEM_WRITE = 1, SYSTEM_PROTECT = 10, SYSTEM_EXIT = 60 };

static long system_call(long number, uintptr_t first, uintptr_t second, uintptr_t third) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second), "d"(third) : "rcx", "r11", "memory");
    return number;
}

void ripcord_embedder_fatal(const char *message) {
    while (*message)
        system_call(SYSTEM_WRITE, 2, (uintptr_t)message++, 1);
    system_call(SYSTEM_EXIT, 1, 0, 0);
}

#define EXPECT(condition) ((condition) ? (void)0 : ripcord_embedder_fatal(#condition "\n"))

static char heap[4 << 20];
static size_t used_bytes, live_bytes;

void *ripcord_embedder_allocate(size_t bytes, size_t alignment) {
    size_t start = used_bytes + (-(uintptr_t)(heap + used_bytes) & (alignment - 1));
    used_bytes = start + bytes;
    live_bytes += bytes;
    return used_bytes <= sizeof heap ? heap + start : NULL;
}

void ripcord_embedder_free(void *memory, size_t bytes, size_t alignment) {
    (void)memory, (void)alignment;
    live_bytes -= bytes;
}

static char reservation[64 * PAGE] __attribute__((aligned(PAGE)));

static int protect(size_t offset, size_t bytes, int access) {
    return (int)system_call(SYSTEM_PROTECT, (uintptr_t)reservation + offset / PAGE * PAGE, offset % PAGE + bytes, access);
}

static int commit(void *data, size_t offset, size_t bytes, bool is_code) {
    (void)data;
    return protect(offset, bytes, READ | (is_code ? EXECUTE : WRITE));
}

/* This is enough only because there is one thread. */
static int write_code(void *data, size_t offset, const uint8_t *source, size_t bytes) {
    int error = protect(offset, bytes, READ | WRITE);
    for (size_t number = 0; !error && number < bytes; number++)
        reservation[offset + number] = (char)source[number];
    return error ? error : commit(data, offset, bytes, true);
}

/* Squares a number, and exits if that overflows. */
static void translate(void *user, ripcord_builder *b, void *data) {
    (void)user, (void)data;
    ripcord_value x = ripcord_parameter(b, 0);
    ripcord_value square = ripcord_checked(b, RIPCORD_SMUL, x, x, ripcord_site_at(b, ripcord_new_state(b, 0, 0, &x, 1)));
    ripcord_return(b, &square, 1);
}

static ripcord_thread *thread;

static bool give_back(void *user, const ripcord_exit_info *info, uint64_t *results) {
    ripcord_datum x;
    (void)user;
    EXPECT(ripcord_get_word(thread, 0, 0, &x) == RIPCORD_OK);
    results[0] = x.bits;
    return info->resumes;
}

__attribute__((force_align_arg_pointer)) void _start(void) {
    ripcord_jit *jit;
    EXPECT(ripcord_new_jit(NULL, &jit) == RIPCORD_BAD_ARGUMENT);

    ripcord_host host = {NULL, reservation, sizeof reservation, PAGE, commit, write_code};
    ripcord_config config = ripcord_default_config();
    config.host = &host;
    config.integer_only = true;
    config.retpolines = config.return_thunks = true;
    config.callbacks.exit = give_back;
    EXPECT(ripcord_new_jit(&config, &jit) == RIPCORD_OK && ripcord_new_thread(jit, NULL, &thread) == RIPCORD_OK);

    ripcord_type i64 = RIPCORD_I64;
    ripcord_code code;
    uint64_t small = 12, large = 1ull << 40, results[2];
    EXPECT(ripcord_compile(thread, &(ripcord_source){"square", {&i64, 1, &i64, 1}, translate, NULL}, &code) == RIPCORD_OK);
    EXPECT(ripcord_prepare(thread, code) == RIPCORD_OK);
    size_t used_before = used_bytes;
    EXPECT(ripcord_enter(thread, code, &small, 1, results) == RIPCORD_OK && results[0] == 144);
    EXPECT(ripcord_enter(thread, code, &large, 1, results) == RIPCORD_OK && results[0] == large);
    EXPECT(used_bytes == used_before);

    EXPECT(ripcord_free_thread(thread) == RIPCORD_OK && ripcord_free_jit(jit) == RIPCORD_OK);
    EXPECT(used_bytes > 0 && live_bytes == 0);
    system_call(SYSTEM_EXIT, 0, 0, 0);
}
