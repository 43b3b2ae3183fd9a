/* Compiles one guarded function again and again, just as compile_cost.rs does. `cargo xtask c bench` compares the two. */

#include <ripcord.h>
#include <stdio.h>
#include <stdlib.h>

enum { REGISTERS = 4 };

static ripcord_flow flow;
static ripcord_alias_class fields;
static size_t length;

static void describe(void *data, size_t position, ripcord_description *op) {
    (void)data;
    ripcord_reads(op, 0, REGISTERS);
    if (position == length)
        ripcord_ends(op);
    else
        ripcord_writes(op, position % REGISTERS, 1);
}

static void translate(void *user, ripcord_builder *b, void *data) {
    (void)user, (void)data;
    ripcord_value words[REGISTERS];
    for (size_t r = 0; r < REGISTERS; r++)
        words[r] = ripcord_parameter(b, r);
    ripcord_start_frame(b, &(ripcord_frame_layout){.flow = flow, .payload = RIPCORD_I64, .words = words, .word_count = REGISTERS});
    size_t position;
    while (ripcord_next_instruction(b, &position)) {
        ripcord_value object = ripcord_local(b, (position + 3) % REGISTERS);
        if (position == length) {
            ripcord_return(b, &object, 1);
            continue;
        }
        ripcord_value shape = ripcord_load(b, RIPCORD_I32, fields, object, 0);
        ripcord_value is_expected = ripcord_compare_immediate(b, RIPCORD_EQ, shape, position);
        ripcord_guard(b, is_expected, ripcord_site_before(b));
        ripcord_value field = ripcord_load(b, RIPCORD_I64, fields, object, 8), other = ripcord_local(b, position % REGISTERS);
        ripcord_set_local(b, position % REGISTERS, ripcord_checked(b, RIPCORD_SADD, field, other, ripcord_site_before(b)));
    }
}

int main(int count, char **arguments) {
    ripcord_jit *jit;
    ripcord_thread *thread;
    if (count != 3 || ripcord_new_jit(NULL, &jit) || ripcord_new_thread(jit, NULL, &thread))
        return 1;
    length = strtoul(arguments[1], NULL, 10);
    fields = ripcord_declare_alias_class(jit, "fields", RIPCORD_MEMORY_HEAP);
    if (ripcord_new_flow(jit, &(ripcord_shape){.length = length + 1, .locals = REGISTERS}, describe, NULL, &flow))
        return 1;
    ripcord_type types[] = {RIPCORD_I64, RIPCORD_I64, RIPCORD_I64, RIPCORD_I64};
    ripcord_source source = {"guarded", {types, REGISTERS, types, 1}, translate, NULL};
    for (int compiles = atoi(arguments[2]), number = 0; number < compiles; number++) {
        ripcord_code code;
        if (ripcord_compile(thread, &source, &code))
            return 1;
        if (number == 0)
            printf("%zu bytes\n", ripcord_get_statistics(jit).code_bytes);
        ripcord_free_code(jit, code);
    }
    return ripcord_free_thread(thread) || ripcord_free_jit(jit);
}
