/* Null, stale and foreign handles, bad arguments and calls at the wrong time each get an error, and do no harm. */

#include "support.h"

static ripcord_builder *old_builder;
static ripcord_description *old_description;
static ripcord_value old_value;
static ripcord_block old_block;
static ripcord_state old_state;
static ripcord_site old_site;
static ripcord_variable old_variable;
static ripcord_alias_class foreign_class;
static ripcord_callee foreign_callee;
static ripcord_flow flow;

TRANSLATION(identity) {
    old_builder = b;
    old_value = ripcord_parameter(b, 0);
    old_variable = ripcord_new_variable(b, RIPCORD_I64);
    old_state = ripcord_new_state(b, 0, 0, NULL, 0);
    old_site = ripcord_site_at(b, old_state);
    old_block = ripcord_new_block(b);
    ripcord_continue_in(b, old_block);
    give(b, old_value);
}

static const struct {
    ripcord_status status;
    const char *words;
} mistakes[] = {
    {RIPCORD_BAD_HANDLE, "in test: ripcord_unary: a value is null"},
    {RIPCORD_BAD_HANDLE, "ripcord_binary: a value"},
    {RIPCORD_BAD_HANDLE, "ripcord_jump: a block"},
    {RIPCORD_BAD_HANDLE, "ripcord_poll: a state"},
    {RIPCORD_BAD_HANDLE, "ripcord_guard: a site"},
    {RIPCORD_BAD_HANDLE, "ripcord_get: a variable"},
    {RIPCORD_BAD_HANDLE, "ripcord_load: an alias class"},
    {RIPCORD_BAD_HANDLE, "ripcord_call: a callee"},
    {RIPCORD_BAD_HANDLE, "ripcord_box: a box rule"},
    {RIPCORD_BAD_HANDLE, "ripcord_start_frame: a flow"},
    {RIPCORD_BAD_ARGUMENT, "no such parameter"},
    {RIPCORD_BAD_ARGUMENT, "no such opcode"},
    {RIPCORD_BAD_ARGUMENT, "no value has that type"},
    {RIPCORD_BAD_ARGUMENT, "`retain` and `release`"},
    {RIPCORD_BAD_ARGUMENT, "an array is null"},
    {RIPCORD_BAD_ARGUMENT, "too long"},
    {RIPCORD_BAD_ARGUMENT, "ripcord_pop: the builder has no frame"},
    {RIPCORD_BAD_ARGUMENT, "a pointer that is needed"},
    {RIPCORD_INVALID, "in my words"},
    {RIPCORD_INVALID, "i32"},
};

TRANSLATION(mistaken) {
    ripcord_value x = ripcord_parameter(b, 0);
    switch (*(size_t *)data) {
    case 0: ripcord_neg(b, (ripcord_value){0}); break;
    case 1: ripcord_add(b, x, old_value); break;
    case 2: ripcord_jump(b, old_block, NULL, 0); break;
    case 3: ripcord_poll(b, old_state); break;
    case 4: ripcord_guard(b, ripcord_bool(b, true), old_site); break;
    case 5: ripcord_get(b, old_variable); break;
    case 6: ripcord_load(b, RIPCORD_I64, foreign_class, x, 0); break;
    case 7: ripcord_call(b, foreign_callee, &x, 1); break;
    case 8: ripcord_box(b, (ripcord_box_rule){0}, x); break;
    case 9: ripcord_start_frame(b, &(ripcord_frame_layout){.flow = flow, .payload = RIPCORD_I64}); break;
    case 10: ripcord_parameter(b, 1); break;
    case 11: ripcord_binary(b, 1000, x, x); break;
    case 12: ripcord_constant(b, RIPCORD_VOID, 0); break;
    case 13: ripcord_constant(b, RIPCORD_COUNTED, 0); break;
    case 14: ripcord_return(b, NULL, 1); break;
    case 15: ripcord_return(b, &x, (size_t)-1); break;
    case 16: ripcord_pop(b); break;
    case 17: ripcord_new_site(b, NULL); break;
    case 18: ripcord_reject(b, "in my words"); break;
    case 19: x = ripcord_add(b, x, ripcord_i32(b, 1)); break;
    }
    give(b, x);
}

TRANSLATION(meddling) {
    ripcord_code code;
    EXPECT(ripcord_free_jit(jit) == RIPCORD_BUSY && ripcord_free_thread(thread) == RIPCORD_BUSY);
    EXPECT(try_compile(one_integer, identity, NULL, &code) == RIPCORD_BUSY);
    EXPECT(!RIPCORD_IS_SET(ripcord_intern(jit, "late")));
    EXPECT(ripcord_builder_status(old_builder) == RIPCORD_BAD_HANDLE);
    EXPECT(ripcord_unwind(thread, *(ripcord_mark *)data) == RIPCORD_BUSY);
    OK(ripcord_builder_status(b));
    give(b, ripcord_parameter(b, 0));
}

static void describe(void *data, size_t position, ripcord_description *op) {
    (void)position;
    old_description = op;
    EXPECT(ripcord_free_jit(jit) == RIPCORD_BUSY);
    ripcord_pops(op, data ? 1 : 0);
    ripcord_ends(op);
}

static uint64_t free_while_running(uint64_t argument) {
    EXPECT(ripcord_free_thread(thread) == RIPCORD_BUSY);
    return argument + ripcord_depth(thread);
}

static ripcord_callee declare_helper(ripcord_jit *owner) {
    ripcord_declaration helper = {.signature = one_integer, .function = (ripcord_native)free_while_running};
    return ripcord_declare(owner, &helper);
}

TRANSLATION(calling) {
    ripcord_value x = ripcord_parameter(b, 0);
    give(b, ripcord_call(b, *(ripcord_callee *)data, &x, 1));
}

static void refuses(ripcord_jit *no_jit, ripcord_thread *no_thread, ripcord_builder *no_builder, ripcord_description *no_op) {
    ripcord_thread *another;
    ripcord_code code = compile(one_integer, identity, NULL);
    ripcord_status statuses[] = {
        ripcord_new_thread(no_jit, NULL, &another),
        ripcord_invalidate(no_jit, 0),
        ripcord_free_jit(no_jit),
        ripcord_enter(no_thread, code, NULL, 0, NULL),
        ripcord_interrupt(no_thread),
        ripcord_reclaim(no_thread),
        ripcord_free_thread(no_thread),
        ripcord_crash(no_builder),
        ripcord_goto(no_builder, 0),
        ripcord_ends(no_op),
    };
    for (size_t number = 0; number < COUNT(statuses); number++)
        EXPECT(statuses[number] == RIPCORD_BAD_HANDLE);
    EXPECT(!another && !RIPCORD_IS_SET(ripcord_i64(no_builder, 1)) && strstr(ripcord_error(no_jit), "stale"));
}

static void test_units(ripcord_jit *other) {
    ripcord_unit_info info = {.source = {"unit", one_integer, identity, NULL}};
    ripcord_unit function = ripcord_add_unit(jit, &info), foreign = ripcord_add_unit(other, &info);
    info.outer = function;
    ripcord_unit loop = ripcord_add_unit(jit, &info);
    FAILS(ripcord_remove_unit(jit, loop), RIPCORD_BAD_ARGUMENT, "is a loop");
    OK(ripcord_remove_unit(jit, function));
    EXPECT(!RIPCORD_IS_SET(ripcord_add_unit(jit, &info)));

    info.outer = (ripcord_unit){0};
    OK(ripcord_hasten(jit, ripcord_add_unit(jit, &info)));
    OK(ripcord_hasten(jit, ripcord_add_unit(jit, &info)));
    ripcord_unit bad[] = {{0}, function, loop, foreign};
    for (size_t number = 0; number < COUNT(bad); number++) {
        ripcord_code code;
        FAILS(ripcord_decide(thread, bad[number], &code), RIPCORD_BAD_HANDLE, "ripcord_decide: a unit");
        FAILS(ripcord_pause(jit, bad[number]), RIPCORD_BAD_HANDLE, "ripcord_pause: a unit");
    }
}

static void test_code(ripcord_thread *other) {
    ripcord_callee helper = declare_helper(jit);
    ripcord_code code = compile(one_integer, calling, &helper);
    uint64_t argument = 1;
    EXPECT(run(code, 5) == 6);
    EXPECT(ripcord_enter(thread, code, NULL, 0, NULL) == RIPCORD_BAD_ARGUMENT);
    EXPECT(ripcord_enter(thread, code, NULL, 1, NULL) == RIPCORD_BAD_ARGUMENT);
    EXPECT(ripcord_enter(other, code, &argument, 1, NULL) == RIPCORD_BAD_HANDLE);
    EXPECT(ripcord_enter(thread, (ripcord_code){0, 0}, &argument, 1, NULL) == RIPCORD_BAD_HANDLE);
    EXPECT(ripcord_enter(thread, (ripcord_code){code.number, code.id + 1}, &argument, 1, NULL) == RIPCORD_BAD_HANDLE);
    OK(ripcord_free_code(jit, code));
    OK(ripcord_reclaim(thread));
    compile(one_integer, calling, &helper);
    EXPECT(ripcord_enter(thread, code, &argument, 1, NULL) == RIPCORD_BAD_HANDLE);
    EXPECT(ripcord_free_code(jit, code) == RIPCORD_BAD_HANDLE);

    EXPECT(try_compile(one_integer, mistaken, &(size_t){0}, &code) == RIPCORD_BAD_HANDLE);
    EXPECT(strcmp(ripcord_error(jit), "ripcord_compile: in test: ripcord_unary: a value is null, or of another builder") == 0);

    ripcord_frame frame;
    EXPECT(ripcord_get_frame(thread, 0, &frame) == RIPCORD_BAD_ARGUMENT && !ripcord_exited(thread));
    EXPECT(ripcord_unwind(thread, ripcord_take_mark(other)) == RIPCORD_BAD_HANDLE);
    EXPECT(ripcord_unwind(thread, ripcord_take_mark(NULL)) == RIPCORD_BAD_HANDLE);
}

int main(void) {
    start(ripcord_default_config());
    ripcord_jit *other = jit;
    ripcord_thread *others_thread = thread;
    foreign_class = ripcord_declare_alias_class(other, "fields", RIPCORD_MEMORY_HEAP);
    foreign_callee = declare_helper(other);
    start(ripcord_default_config());
    EXPECT(RIPCORD_IS_SET(ripcord_declare_alias_class(jit, "fields", RIPCORD_MEMORY_HEAP)));
    EXPECT(RIPCORD_IS_SET(declare_helper(jit)));

    ripcord_shape shape = {.length = 1};
    FAILS(ripcord_new_flow(jit, &shape, describe, &shape, &flow), RIPCORD_INVALID, "position 0");
    OK(ripcord_new_flow(jit, &shape, describe, NULL, &flow));
    OK(ripcord_free_flow(jit, flow));
    ripcord_flow successor;
    OK(ripcord_new_flow(jit, &shape, describe, NULL, &successor));
    EXPECT(ripcord_free_flow(jit, flow) == RIPCORD_BAD_HANDLE);

    for (size_t number = 0; number < COUNT(mistakes); number++) {
        ripcord_code code;
        EXPECT(run(compile(one_integer, identity, NULL), 7) == 7);
        FAILS(try_compile(one_integer, mistaken, &number, &code), mistakes[number].status, mistakes[number].words);
        EXPECT(!RIPCORD_IS_SET(code));
    }
    ripcord_mark mark = ripcord_take_mark(thread);
    EXPECT(run(compile(one_integer, meddling, &mark), 7) == 7);
    test_units(other);
    EXPECT(!RIPCORD_IS_SET(ripcord_code_of(jit, (ripcord_unit){0})) && strstr(ripcord_error(jit), "ripcord_code_of: a unit"));
    test_code(others_thread);

    EXPECT(ripcord_free_jit(other) == RIPCORD_BUSY);
    OK(ripcord_free_thread(others_thread));
    OK(ripcord_free_jit(other));
    refuses(NULL, NULL, NULL, NULL);
    refuses(other, others_thread, old_builder, old_description);
    refuses((void *)thread, (void *)jit, (void *)jit, (void *)thread);
    refuses((void *)logged, (void *)logged, (void *)logged, (void *)logged);
    EXPECT(ripcord_new_jit(NULL, NULL) == RIPCORD_BAD_ARGUMENT);
    stop();
    return 0;
}
