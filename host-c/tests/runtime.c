/* Control flow, C's calling convention, a stack machine, interrupts, dumps and the checking mode. */

#include "support.h"

/* The sum of the numbers below x, with a variable and a block parameter, then picked by a switch on x. */
TRANSLATION(summing) {
    ripcord_value x = ripcord_parameter(b, 0), zero = ripcord_i64(b, 0);
    ripcord_variable total = ripcord_new_variable(b, RIPCORD_I64);
    ripcord_block loop = ripcord_new_block_with(b, integers, 1), negated = ripcord_new_block(b), plain = ripcord_new_block(b);
    ripcord_set(b, total, zero);
    ripcord_jump(b, loop, &zero, 1);
    ripcord_switch_to(b, loop);
    ripcord_value i = ripcord_block_parameter(b, loop, 0), next = ripcord_binary_immediate(b, RIPCORD_OP_ADD, i, 1);
    ripcord_set(b, total, ripcord_add(b, ripcord_get(b, total), i));
    ripcord_jump_if(b, ripcord_compare(b, RIPCORD_LT, next, x), loop, &next, 1);
    ripcord_switch(b, x, (ripcord_block[]){plain, plain, plain, negated}, 4, plain);
    ripcord_switch_to(b, negated);
    give(b, ripcord_neg(b, ripcord_get(b, total)));
    ripcord_switch_to(b, plain);
    give(b, ripcord_get(b, total));
}

/* Takes the word from 5 through 8 and 40 to 41, and returns the sum of what each step found. */
TRANSLATION(updating) {
    ripcord_value address = ripcord_parameter(b, 0);
    ripcord_atomic_store(b, any_memory, address, 0, ripcord_i64(b, 5));
    ripcord_value first = ripcord_atomic_add(b, any_memory, address, 0, ripcord_i64(b, 3));
    ripcord_value second = ripcord_compare_and_swap(b, any_memory, address, 0, ripcord_i64(b, 8), ripcord_i64(b, 40));
    ripcord_fence(b);
    ripcord_value third = ripcord_atomic_load(b, RIPCORD_I64, any_memory, address, 0);
    ripcord_atomic_or(b, any_memory, address, 0, ripcord_i64(b, 1));
    give(b, ripcord_add(b, ripcord_add(b, first, second), third));
}

typedef struct {
    int32_t product;
    bool failed;
} Product;

static Product scale(int8_t factor, double number) {
    return (Product){(int32_t)(factor * number), factor == 0};
}

/* scale(x, 2.5), or 99 if that fails. */
TRANSLATION(scaling) {
    ripcord_type parameters[] = {RIPCORD_I8, RIPCORD_F64}, results[] = {RIPCORD_I32, RIPCORD_BOOL};
    ripcord_declaration declaration = {.signature = {parameters, 2, results, 2}, .function = (ripcord_native)scale,
                                       .failure = RIPCORD_FAILS_BY_FLAG, .signed_parameters = 1};
    ripcord_value arguments[] = {ripcord_trunc(b, RIPCORD_I8, ripcord_parameter(b, 0)), ripcord_f64(b, 2.5)};
    ripcord_block failed = ripcord_new_block(b);
    ripcord_state state = ripcord_new_state(b, 0, 0, NULL, 0);
    ripcord_value product = ripcord_call_catching(b, ripcord_declare_local(b, 0, &declaration), arguments, 2, state, failed);
    give(b, ripcord_sext(b, RIPCORD_I64, product));
    ripcord_switch_to(b, failed);
    give(b, ripcord_i64(b, 99));
}

/* A stack machine that counts its argument down. The loop starts at 0. */
static const char bytecode[] = "1-dj.";
static ripcord_flow flow;

static void describe(void *data, size_t position, ripcord_description *op) {
    (void)data;
    switch (bytecode[position]) {
    case '1': ripcord_pushes(op, 1); break;
    case '-': ripcord_pops(op, 2), ripcord_pushes(op, 1); break;
    case 'd': ripcord_peeks(op, 1), ripcord_pushes(op, 1); break;
    case 'j': ripcord_pops(op, 1), ripcord_branches_to(op, 0); break;
    default: ripcord_pops(op, 1), ripcord_ends(op);
    }
}

TRANSLATION(counting_down) {
    ripcord_value x = ripcord_parameter(b, 0);
    ripcord_variable extra = ripcord_new_variable(b, RIPCORD_I32);
    ripcord_set(b, extra, ripcord_i32(b, -7));
    ripcord_start_frame(b, &(ripcord_frame_layout){flow, 12, RIPCORD_VOID, RIPCORD_I64, &extra, 1, 0, &x, 1});
    size_t position;
    while (ripcord_next_instruction(b, &position)) {
        if (ripcord_is_loop_header(jit, flow, position))
            ripcord_poll(b, ripcord_state_before(b));
        switch (bytecode[position]) {
        case '1': ripcord_push(b, ripcord_i64(b, 1)); break;
        case '-': x = ripcord_pop(b), ripcord_push(b, ripcord_sub(b, ripcord_pop(b), x)); break;
        case 'd': ripcord_push(b, ripcord_peek(b, 0)); break;
        case 'j': ripcord_goto_if(b, ripcord_compare_immediate(b, RIPCORD_GT, ripcord_pop(b), 0), 0); break;
        default: give(b, ripcord_pop(b));
        }
    }
}

static bool on_exit_taken(void *user, const ripcord_exit_info *info, uint64_t *results) {
    (void)user;
    if (info->reason == RIPCORD_REASON_CUSTOM + 3)
        return false;
    ripcord_frame frame;
    OK(ripcord_get_frame(thread, 0, &frame));
    EXPECT(info->reason == RIPCORD_REASON_INTERRUPTED && frame.function == 12 && frame.position == 0 && frame.word_count == 2);
    EXPECT((int64_t)word(0, 0).bits == -7 && !ripcord_exited(thread));
    results[0] = word(0, 1).bits;
    return true;
}

static void test_a_unit(void) {
    OK(ripcord_new_flow(jit, &(ripcord_shape){.length = strlen(bytecode), .operands = 1}, describe, NULL, &flow));
    EXPECT(ripcord_height_at(jit, flow, 1) == 2 && ripcord_is_live(jit, flow, 0, 0));
    ripcord_unit unit = ripcord_add_unit(jit, &(ripcord_unit_info){.source = {"down", one_integer, counting_down, NULL}});
    ripcord_code code;
    do
        OK(ripcord_decide(thread, unit, &code));
    while (!RIPCORD_IS_SET(code));
    EXPECT(ripcord_runs(jit, unit) == 10 && ripcord_may_guess(jit, unit) && ripcord_code_of(jit, unit).id == code.id);
    EXPECT(run(code, 1000) == 0);
    OK(ripcord_interrupt(thread));
    EXPECT(run(code, 1000) == 1000 && !ripcord_take_interrupt(thread));
    OK(ripcord_discard_code(jit, unit));
    EXPECT(!RIPCORD_IS_SET(ripcord_code_of(jit, unit)));
}

TRANSLATION(leaving) {
    ripcord_exit(b, ripcord_new_site(b, &(ripcord_site_info){.reason = RIPCORD_REASON_CUSTOM + 3}));
}

static int64_t shared_word;

static void write_secretly(void) {
    shared_word++;
}

/* Reads a word on both sides of a call that is wrongly declared to write nothing. */
TRANSLATION(lying) {
    ripcord_effects effects = {.may = RIPCORD_MAY_INTERACT};
    ripcord_declaration liar = {.name = "write_secretly", .function = write_secretly, .effects = &effects};
    ripcord_alias_class words = *(ripcord_alias_class *)data;
    ripcord_value before = ripcord_load(b, RIPCORD_I64, words, address_of(b, &shared_word), 0);
    ripcord_call(b, ripcord_declare_local(b, 0, &liar), NULL, 0);
    give(b, ripcord_add(b, before, ripcord_load(b, RIPCORD_I64, words, address_of(b, &shared_word), 0)));
}

static uint64_t twice(uint64_t number) {
    return 2 * number;
}

/* Passes a large constant to the function whose address is its argument. */
TRANSLATION(calling_indirectly) {
    ripcord_declaration any = {.signature = one_integer, .target = RIPCORD_TARGET_INDIRECT_NATIVE};
    ripcord_value arguments[] = {ripcord_parameter(b, 0), ripcord_i64(b, 0x1234567)};
    give(b, ripcord_call(b, ripcord_declare_local(b, 0, &any), arguments, 2));
}

/* Whether the machine code of that has this text. */
static bool lists(bool retpolines, bool return_thunks, uint64_t blinding, const char *text) {
    ripcord_config config = ripcord_default_config();
    config.dump = RIPCORD_DUMP_ASSEMBLY;
    config.retpolines = retpolines;
    config.return_thunks = return_thunks;
    config.blinding = blinding;
    start(config);
    EXPECT(run(compile(one_integer, calling_indirectly, NULL), (uintptr_t)twice) == 2 * 0x1234567);
    stop();
    return strstr(logged, text);
}

static void test_mitigations(void) {
    EXPECT(lists(false, false, 0, "0x1234567") && !lists(false, false, 0x9e3779b97f4a7c15, "0x1234567"));
    EXPECT(!lists(false, false, 0, "int3") && lists(true, false, 0, "int3") && lists(false, true, 0, "int3"));
}

int main(void) {
    test_mitigations();
    uint64_t zero = 0;
    ripcord_config config = ripcord_default_config();
    config.callbacks.exit = on_exit_taken;
    config.threshold = 10;
    start(config);
    ripcord_code code = compile(one_integer, summing, NULL);
    EXPECT(run(code, 100) == 4950 && (int64_t)run(code, 3) == -3);
    code = compile(one_integer, scaling, NULL);
    EXPECT((int64_t)run(code, (uint64_t)-4) == -10 && run(code, 0) == 99);
    int64_t counter = 0;
    EXPECT(run(compile(one_integer, updating, NULL), (uintptr_t)&counter) == 53 && counter == 41);
    test_a_unit();
    EXPECT(ripcord_enter(thread, compile(one_integer, leaving, NULL), &zero, 1, NULL) == RIPCORD_ABANDONED && !logged[0]);
    stop();

    config.check_promises = true;
    start(config);
    ripcord_alias_class words = ripcord_declare_alias_class(jit, "words", RIPCORD_MEMORY_HEAP);
    EXPECT(ripcord_enter(thread, compile(one_integer, lying, &words), &zero, 1, NULL) == RIPCORD_PROMISE_BROKEN);
    EXPECT(strstr(logged, "words"));
    stop();

    config.dump = RIPCORD_DUMP_IR | RIPCORD_DUMP_REMARKS | RIPCORD_DUMP_ASSEMBLY | RIPCORD_DUMP_HTML;
    start(config);
    EXPECT(run(compile(one_integer, summing, NULL), 100) == 4950);
    EXPECT(strstr(logged, "function test") && strstr(logged, "compiled test") && strstr(logged, "rax") && strstr(logged, "<style"));
    stop();
    return 0;
}
