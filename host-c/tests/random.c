/* Seeded, random calls of the builder, most of them in the wrong order or with the wrong types. Each compile must end in a status. */

#include "support.h"

enum { CASES = 3000, POOL = 4, POSITIONS = 4 };

static uint64_t seed;
static ripcord_flow flow;
static ripcord_alias_class fields;
static ripcord_callee helper;

static uint32_t below(uint32_t limit) {
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(seed >> 33) % limit;
}

static void describe(void *data, size_t position, ripcord_description *op) {
    (void)data;
    ripcord_reads(op, 0, 2);
    ripcord_branches_to(op, 1);
    if (position + 1 == POSITIONS)
        ripcord_ends(op);
}

#define ANY(pool) pool[below(POOL)]

TRANSLATION(babbling) {
    ripcord_value x = ripcord_parameter(b, 0), values[] = {x, x, ripcord_bool(b, true), ripcord_i64(b, 3)};
    ripcord_block block = ripcord_new_block(b), blocks[] = {block, block, block, block};
    ripcord_state state = ripcord_new_state(b, 0, 0, &x, 1), states[] = {state, state, state, state};
    ripcord_variable variable = ripcord_new_variable(b, RIPCORD_I64);
    size_t position;
    bool has_frame = below(2);
    if (has_frame)
        ripcord_start_frame(b, &(ripcord_frame_layout){flow, 0, RIPCORD_VOID, RIPCORD_I64, &variable, below(2), below(6), values, below(4)});
    for (uint32_t steps = below(12); steps > 0; steps--) {
        ripcord_value v = ANY(values), w = ANY(values), *result = &ANY(values);
        ripcord_site site = ripcord_site_at(b, ANY(states));
        ripcord_type type = 1 + below(RIPCORD_TRACED);
        uint32_t number = below(6), opcode = below(RIPCORD_OP_COPY);
        switch (below(has_frame ? 40 : 28)) {
        case 0: *result = ripcord_unary(b, opcode, v); break;
        case 1: *result = ripcord_binary(b, opcode, v, w); break;
        case 2: *result = ripcord_convert(b, opcode, type, v); break;
        case 3: *result = ripcord_constant(b, type, seed); break;
        case 4: *result = ripcord_checked(b, number, v, w, site); break;
        case 5: *result = ripcord_compare_immediate(b, number, v, seed); break;
        case 6: *result = ripcord_load(b, type, fields, v, (int32_t)seed); break;
        case 7: *result = ripcord_stack_slot(b, (uint32_t)seed >> below(32)); break;
        case 8: *result = ripcord_pinned(b, number); break;
        case 9: *result = ripcord_get(b, variable); break;
        case 10: *result = ripcord_call_at(b, helper, values, number % POOL, ANY(states)); break;
        case 11: *result = ripcord_second_result(b, v); break;
        case 12: *result = ripcord_atomic_update(b, opcode, fields, v, 0, w); break;
        case 13: *result = ripcord_object(b, type, seed); break;
        case 14: *result = ripcord_type_test(b, v, number); break;
        case 15: ripcord_store(b, fields, v, 8, w); break;
        case 16: ripcord_set(b, variable, v); break;
        case 17: ripcord_guard(b, v, site); break;
        case 18: ripcord_assume(b, number, ANY(states)); break;
        case 19: ripcord_frequency(b, (uint32_t)seed, ANY(states)); break;
        case 20: blocks[number % POOL] = ripcord_new_block_with(b, &type, below(2)); break;
        case 21: states[number % POOL] = ripcord_new_state(b, (uint32_t)-number, number, values, below(POOL)); break;
        case 22: ripcord_continue_in(b, ANY(blocks)); break;
        case 23: ripcord_jump_if(b, v, ANY(blocks), values, number % 2); break;
        case 24: ripcord_switch(b, v, blocks, number % POOL, ANY(blocks)); break;
        case 25: ripcord_switch_to(b, ANY(blocks)); break;
        case 26: ripcord_tail_call(b, helper, values, 1); break;
        case 27: ripcord_exit(b, site); break;
        case 28: *result = ripcord_local(b, number); break;
        case 29: *result = number % 2 ? ripcord_pop(b) : ripcord_peek(b, number); break;
        case 30: ripcord_set_local(b, number, v); break;
        case 31: ripcord_push(b, v); break;
        case 32: ripcord_discard(b, number); break;
        case 33: ripcord_set_height(b, number); break;
        case 34: ripcord_goto_if(b, v, number); break;
        case 35: blocks[0] = ripcord_block_at(b, number); break;
        case 36: states[0] = ripcord_state_at(b, number); break;
        case 37: states[1] = number % 2 ? ripcord_state_before(b) : ripcord_state_now(b); break;
        default: ripcord_next_instruction(b, &position);
        }
    }
    give(b, x);
}

int main(void) {
    start(ripcord_default_config());
    fields = ripcord_declare_alias_class(jit, "fields", RIPCORD_MEMORY_HEAP);
    helper = ripcord_declare(jit, &(ripcord_declaration){.signature = one_integer, .function = (ripcord_native)labs});
    OK(ripcord_new_flow(jit, &(ripcord_shape){.length = POSITIONS, .locals = 1, .operands = 1}, describe, NULL, &flow));
    int compiled = 0;
    for (int number = 0; number < CASES; number++) {
        ripcord_code code;
        seed = (uint64_t)number;
        ripcord_status status = try_compile(one_integer, babbling, NULL, &code);
        EXPECT(status == RIPCORD_OK || status == RIPCORD_INVALID);
        compiled += ripcord_free_code(jit, code) == RIPCORD_OK;
    }
    EXPECT(compiled > CASES / 20 && compiled < CASES / 2);
    stop();
    return 0;
}
