/* Sets Ripcord up, enters compiled code, and takes over when that exits. */

#include "vm.h"

#include <stdio.h>
#include <stdlib.h>

static void fail(const char *what, const char *details) {
    fprintf(stderr, "%s: %s\n", what, details);
    exit(EXIT_FAILURE);
}

/* A real runtime would go on interpreting after most failures. Here each is a mistake, which should be seen. */
void check(VM *vm, ripcord_status status) {
    if (status != RIPCORD_OK)
        fail(ripcord_status_text(status), ripcord_error(vm->jit));
}

bool run_compiled(VM *vm, ripcord_unit unit, const uint64_t *arguments, size_t count, Value *result) {
    ripcord_code code;
    check(vm, ripcord_decide(vm->thread, unit, &code));
    if (!RIPCORD_IS_SET(code))
        return false;

    uint64_t results[2];
    ripcord_status status = ripcord_enter(vm->thread, code, arguments, count, results);
    if (status == RIPCORD_STACK_OVERFLOW)
        throw_value(vm, integer(TOO_DEEP));
    check(vm, status);
    *result = (Value){(int64_t)results[0], {.integer = (int64_t)results[1]}};
    return true;
}

/* One register of a compiled frame. A dead one has zeros, and so is nil. */
static Value read_register(VM *vm, size_t frame, size_t r) {
    ripcord_datum tag, payload;
    check(vm, ripcord_get_word(vm->thread, frame, 2 * r, &tag));
    check(vm, ripcord_get_word(vm->thread, frame, 2 * r + 1, &payload));
    return (Value){(int64_t)tag.bits, {.integer = (int64_t)payload.bits}};
}

/* Rebuilds an exit's frames from this one inwards, and then runs them from the innermost outwards. */
static Value resume(VM *vm, size_t number, size_t count) {
    ripcord_frame found;
    check(vm, ripcord_get_frame(vm->thread, number, &found));
    Frame frame = {.caller = vm->frames, .function = &vm->functions[found.function]};
    for (size_t r = 0; r < REGISTERS; r++)
        frame.registers[r] = read_register(vm, number, r);
    vm->frames = &frame;

    size_t position = found.position;
    if (number + 1 < count) {
        Instruction inlined_call = frame.function->code[position++];
        frame.registers[inlined_call.a] = resume(vm, number + 1, count);
    }
    Value result = interpret(vm, &frame, position);
    vm->frames = frame.caller;
    return result;
}

static bool on_exit_taken(void *user, const ripcord_exit_info *info, uint64_t *results) {
    VM *vm = user;
    if (!info->resumes)
        throw_value(vm, integer(TOO_DEEP));
    vm->exits++;
    ripcord_exited(vm->thread);
    Value result = resume(vm, 0, info->frame_count);
    results[0] = (uint64_t)result.tag;
    results[1] = (uint64_t)result.as.integer;
    return true;
}

static void mark_call(void *vm, size_t depth, size_t frame_count) {
    (void)depth;
    for (size_t frame = 0; frame < frame_count; frame++)
        for (size_t r = 0; r < REGISTERS; r++)
            mark(read_register(vm, frame, r));
}

void mark_compiled_frames(VM *vm) {
    check(vm, ripcord_walk_stack(vm->thread, mark_call, vm));
}

/* The translation declares each function with its number as the key. Helpers have no key. */
static bool describe_callee(void *user, ripcord_callee callee, ripcord_callee_info *info) {
    (void)user;
    info->arguments = function_signature.parameter_count;
    return ripcord_callee_key(callee) != RIPCORD_NO_KEY;
}

static void build_callee(void *user, ripcord_builder *b, ripcord_callee callee, const uint32_t *types, size_t count) {
    VM *vm = user;
    (void)types, (void)count;
    translate_function(vm, b, &vm->functions[ripcord_callee_key(callee)]);
}

static void write_log(void *user, const char *text) {
    (void)user;
    fputs(text, stderr);
}

/* Where compiled code goes when it calls a function that has no code. */
static Value fall_back(void *context, uint32_t number, Value first, Value second) {
    VM *vm = ripcord_context_user(context);
    return call(vm, &vm->functions[number], first, second);
}

/*
 * Declares a C function. Its signature has a letter for each parameter and result: p for a pointer, i for an int, and v for a
 * Value, which travels as two words. That holds while all arguments fit in the six registers for them.
 */
static ripcord_callee declare(VM *vm, const char *name, ripcord_native function, const char *parameters, const char *result,
                              const ripcord_effects *effects) {
    ripcord_type types[6];
    size_t count = 0;
    for (const char *letter = parameters; *letter; letter++) {
        types[count++] = *letter == 'i' ? RIPCORD_I32 : RIPCORD_I64;
        if (*letter == 'v')
            types[count++] = RIPCORD_I64;
    }
    ripcord_declaration declaration = {
        .name = name,
        .signature = {types, count, function_signature.results, *result ? 2 : 0},
        .function = function,
        .effects = effects,
    };
    ripcord_callee callee = ripcord_declare(vm->jit, &declaration);
    if (!RIPCORD_IS_SET(callee))
        fail(name, ripcord_error(vm->jit));
    return callee;
}

#define HELPER(function, ...) declare(vm, #function, (ripcord_native)function, __VA_ARGS__)

static void declare_world(VM *vm) {
    vm->fields = ripcord_declare_alias_class(vm->jit, "fields", RIPCORD_MEMORY_HEAP);
    vm->variables = ripcord_declare_alias_class(vm->jit, "globals", RIPCORD_MEMORY_HEAP);
    vm->ages = ripcord_declare_alias_class(vm->jit, "ages", RIPCORD_MEMORY_SCRATCH);
    check(vm, ripcord_set_heap(vm->jit, &(ripcord_heap){.non_moving = true}));

    ripcord_alias_set fields = ripcord_alias_set_of(vm->jit, vm->fields), ages = ripcord_alias_set_of(vm->jit, vm->ages);
    ripcord_effects throws = {.may = RIPCORD_MAY_JUMP}, remembers = {.reads = ages, .writes = ages};
    ripcord_effects collects = {
        .reads = ripcord_user_code.reads,
        .writes = fields | ages,
        .may = RIPCORD_MAY_COLLECT | RIPCORD_MAY_INSPECT | RIPCORD_MAY_JUMP,
    };
    vm->helpers.add = HELPER(add, "pvv", "v", &throws);
    vm->helpers.cons = HELPER(cons, "pvv", "v", &collects);
    vm->helpers.remember = HELPER(remember, "pp", "", &remembers);
    vm->helpers.set_global = HELPER(set_global, "piv", "", NULL);
    vm->helpers.call_global = HELPER(call_global, "pivv", "v", NULL);
    vm->helpers.try_global = HELPER(try_global, "pivv", "v", NULL);
    vm->helpers.throw_value = HELPER(throw_value, "pv", "", NULL);
}

static ripcord_unit add_unit(VM *vm, Function *function, ripcord_source source) {
    ripcord_unit_info info = {.source = source, .outer = function->unit, .instructions = function->length, .slots = REGISTERS};
    ripcord_unit unit = ripcord_add_unit(vm->jit, &info);
    if (!RIPCORD_IS_SET(unit))
        fail(function->name, ripcord_error(vm->jit));
    return unit;
}

static void add_function(VM *vm, Function *function, ripcord_callee fallback) {
    ripcord_shape shape = {.length = function->length, .locals = REGISTERS};
    check(vm, ripcord_new_flow(vm->jit, &shape, describe, function, &function->flow));
    function->unit = add_unit(vm, function, (ripcord_source){function->name, function_signature, translate_function, function});
    ripcord_fallback entry = {.helper = fallback, .number = (uint32_t)(function - vm->functions)};
    check(vm, ripcord_add_entry(vm->jit, function->unit, &entry));

    function->places = calloc(function->length, sizeof(Place));
    if (!function->places)
        fail(function->name, "out of memory");
    for (size_t position = 0; position < function->length; position++) {
        Place *place = &function->places[position];
        place->function = function;
        if (ripcord_is_loop_header(vm->jit, function->flow, position))
            place->loop = add_unit(vm, function, (ripcord_source){function->name, loop_signature, translate_loop, place});
    }
}

void start_jit(VM *vm, ripcord_config config) {
    config.callbacks.exit = on_exit_taken;
    config.callbacks.describe_callee = describe_callee;
    config.callbacks.build_callee = build_callee;
    config.callbacks.log = write_log;
    check(vm, ripcord_new_jit(&config, &vm->jit));
    check(vm, ripcord_new_thread(vm->jit, vm, &vm->thread));

    declare_world(vm);
    ripcord_callee fallback = HELPER(fall_back, "pivv", "v", NULL);
    for (size_t number = 0; number < vm->function_count; number++)
        add_function(vm, &vm->functions[number], fallback);
}

void stop_jit(VM *vm) {
    check(vm, ripcord_free_thread(vm->thread));
    check(vm, ripcord_free_jit(vm->jit));
    for (size_t number = 0; number < vm->function_count; number++)
        free(vm->functions[number].places);
}
