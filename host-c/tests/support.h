/* What the tests share. Each is a program that exits with zero if it passes. */

#include <ripcord.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

static ripcord_jit *jit;
static ripcord_thread *thread;
static char logged[1 << 20];

#define EXPECT(condition)                                                                                          \
    do {                                                                                                           \
        if (!(condition)) {                                                                                        \
            fprintf(stderr, "%s:%d: %s\nlatest error: %s\n", __FILE__, __LINE__, #condition, ripcord_error(jit)); \
            exit(EXIT_FAILURE);                                                                                    \
        }                                                                                                          \
    } while (0)
#define OK(call) EXPECT((call) == RIPCORD_OK)
#define FAILS(call, status, words) EXPECT((call) == (status) && strstr(ripcord_error(jit), words))

typedef void Translate(void *user, ripcord_builder *b, void *data);

static const ripcord_type integers[] = {RIPCORD_I64, RIPCORD_I64, RIPCORD_I64};
static const ripcord_signature one_integer = {integers, 1, integers, 1};
static const ripcord_alias_class any_memory;

static inline void keep_log(void *user, const char *text) {
    (void)user;
    strncat(logged, text, sizeof logged - strlen(logged) - 1);
}

static inline void start(ripcord_config config) {
    config.callbacks.log = keep_log;
    logged[0] = 0;
    OK(ripcord_new_jit(&config, &jit));
    OK(ripcord_new_thread(jit, logged, &thread));
}

static inline void stop(void) {
    OK(ripcord_free_thread(thread));
    OK(ripcord_free_jit(jit));
}

static inline ripcord_status try_compile(ripcord_signature signature, Translate *translate, void *data, ripcord_code *code) {
    return ripcord_compile(thread, &(ripcord_source){"test", signature, translate, data}, code);
}

static inline ripcord_code compile(ripcord_signature signature, Translate *translate, void *data) {
    ripcord_code code;
    OK(try_compile(signature, translate, data, &code));
    return code;
}

static inline uint64_t run(ripcord_code code, uint64_t argument) {
    uint64_t results[2];
    OK(ripcord_enter(thread, code, &argument, 1, results));
    return results[0];
}

static inline void give(ripcord_builder *b, ripcord_value result) {
    ripcord_return(b, &result, 1);
}

static inline ripcord_value address_of(ripcord_builder *b, const volatile void *pointer) {
    return ripcord_i64(b, (int64_t)(uintptr_t)pointer);
}

static inline ripcord_datum word(size_t frame, size_t number) {
    ripcord_datum datum;
    OK(ripcord_get_word(thread, frame, number, &datum));
    return datum;
}

/* Defines a translation, whose body has `b` and `data`. */
#define TRANSLATION(name) \
    static void name(void *user __attribute__((unused)), ripcord_builder *b, void *data __attribute__((unused)))
