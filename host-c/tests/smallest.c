/* The guide's first sample. */

#include <ripcord.h>
#include <stdio.h>

static void translate(void *user, ripcord_builder *b, void *data) {
    (void)user, (void)data;
    ripcord_value x = ripcord_parameter(b, 0), sum = ripcord_add(b, x, x);
    ripcord_return(b, &sum, 1);
}

int main(void) {
    ripcord_type i64 = RIPCORD_I64;
    ripcord_source source = {"double", {&i64, 1, &i64, 1}, translate, NULL};
    ripcord_jit *jit;
    ripcord_thread *thread;
    ripcord_code code;
    uint64_t argument = 21, results[2];

    ripcord_status status = ripcord_new_jit(NULL, &jit);
    if (!status) status = ripcord_new_thread(jit, NULL, &thread);
    if (!status) status = ripcord_compile(thread, &source, &code);
    if (!status) status = ripcord_enter(thread, code, &argument, 1, results);
    if (status) {
        fprintf(stderr, "%s: %s\n", ripcord_status_text(status), ripcord_error(jit));
        return 1;
    }
    ripcord_free_thread(thread);
    ripcord_free_jit(jit);
    return results[0] == 42 ? 0 : 1;
}
