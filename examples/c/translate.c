/* From bytecode to Ripcord's IR. Each register is a slot of two words: a tag and a payload. */

#include "vm.h"

static const ripcord_type words[] = {RIPCORD_I64, RIPCORD_I64, RIPCORD_I64, RIPCORD_I64};

/* A function takes two values, and a loop the address of the interpreter's registers. Both return a value. */
const ripcord_signature function_signature = {words, 4, words, 2}, loop_signature = {words, 1, words, 2};

static const ripcord_alias_class any_memory;

void describe(void *function, size_t position, ripcord_description *op) {
    Instruction i = ((Function *)function)->code[position];
    switch (i.opcode) {
    case LOAD:
    case GET_GLOBAL: break;
    case MOVE:
    case HEAD:
    case TAIL: ripcord_reads(op, i.b, 1); break;
    case ADD:
    case CONS:
        ripcord_reads(op, i.b, 1);
        ripcord_reads(op, i.c, 1);
        break;
    case CALL:
    case TRY: ripcord_reads(op, i.c, 2); break;
    case SET_GLOBAL: ripcord_reads(op, i.a, 1); return;
    case SET_TAIL:
    case JUMP_IF_LESS:
        ripcord_reads(op, i.a, 1);
        ripcord_reads(op, i.b, 1);
        if (i.opcode == JUMP_IF_LESS)
            ripcord_branches_to(op, i.c);
        return;
    case THROW:
    case RETURN:
        ripcord_reads(op, i.a, 1);
        ripcord_ends(op);
        return;
    }
    ripcord_writes(op, i.a, 1);
}

static ripcord_pair tagged(ripcord_builder *b, int64_t tag, ripcord_value payload) {
    return (ripcord_pair){ripcord_i64(b, tag), payload};
}

static ripcord_pair load_value(ripcord_builder *b, ripcord_alias_class memory, ripcord_value base, size_t offset) {
    ripcord_value tag = ripcord_load(b, RIPCORD_I64, memory, base, offset + offsetof(Value, tag));
    return (ripcord_pair){tag, ripcord_load(b, RIPCORD_I64, memory, base, offset + offsetof(Value, as))};
}

/* The payload of a register, which is guessed to have this tag. */
static ripcord_value expect(ripcord_builder *b, int r, int64_t tag) {
    ripcord_pair value = ripcord_local_pair(b, r);
    ripcord_value has_tag = ripcord_compare_immediate(b, RIPCORD_EQ, value.tag, tag);
    ripcord_guard(b, has_tag, ripcord_site_before(b));
    return value.payload;
}

/* Calls a callee that returns a value. Its last arguments are two registers, after any that are given. */
static ripcord_pair call_with(ripcord_builder *b, ripcord_callee callee, const ripcord_value *given, size_t count, int left,
                              int right) {
    ripcord_value arguments[6];
    for (size_t number = 0; number < count; number++)
        arguments[number] = given[number];
    for (int number = 0; number < 2; number++) {
        ripcord_pair value = ripcord_local_pair(b, number == 0 ? left : right);
        arguments[count++] = value.tag;
        arguments[count++] = value.payload;
    }
    ripcord_value tag = ripcord_call_at(b, callee, arguments, count, ripcord_state_now(b));
    return (ripcord_pair){tag, ripcord_second_result(b, tag)};
}

static ripcord_pair translate_add(VM *vm, ripcord_builder *b, Instruction i, const Place *place) {
    if (place->has_floats)
        return call_with(b, vm->helpers.add, (ripcord_value[]){ripcord_user(b)}, 1, i.b, i.c);
    ripcord_value left = expect(b, i.b, INTEGER), right = expect(b, i.c, INTEGER);
    return tagged(b, INTEGER, ripcord_checked(b, RIPCORD_SADD, left, right, ripcord_site_before(b)));
}

static void translate_set_tail(VM *vm, ripcord_builder *b, Instruction i) {
    ripcord_value pair = expect(b, i.a, PAIR);
    ripcord_pair value = ripcord_local_pair(b, i.b);
    ripcord_store(b, vm->fields, pair, offsetof(Pair, tail.tag), value.tag);
    ripcord_store(b, vm->fields, pair, offsetof(Pair, tail.as), value.payload);

    ripcord_block is_old = ripcord_new_block(b), done = ripcord_new_block(b);
    ripcord_value age = ripcord_load(b, RIPCORD_I32, vm->ages, pair, offsetof(Pair, age));
    ripcord_branch(b, ripcord_compare_immediate(b, RIPCORD_EQ, age, OLD), is_old, done);
    ripcord_mark_cold(b, is_old);
    ripcord_switch_to(b, is_old);
    ripcord_call(b, vm->helpers.remember, (ripcord_value[]){ripcord_user(b), pair}, 2);
    ripcord_continue_in(b, done);
}

/* Whether a global has never been assigned. If so, the code relies on that from here on. */
static bool assume_constant(VM *vm, ripcord_builder *b, int global) {
    if (!vm->has_changed[global])
        ripcord_assume(b, (uint32_t)global, ripcord_state_before(b));
    return !vm->has_changed[global];
}

static ripcord_pair translate_get_global(VM *vm, ripcord_builder *b, int global) {
    if (assume_constant(vm, b, global))
        return tagged(b, vm->globals[global].tag, ripcord_i64(b, vm->globals[global].as.integer));
    return load_value(b, vm->variables, ripcord_user(b), offsetof(VM, globals) + global * sizeof(Value));
}

static ripcord_pair translate_call(VM *vm, ripcord_builder *b, Instruction i) {
    if (i.opcode == CALL && vm->globals[i.b].tag == FUNCTION && assume_constant(vm, b, i.b)) {
        Function *function = vm->globals[i.b].as.function;
        ripcord_declaration declaration = {
            .name = function->name,
            .signature = function_signature,
            .target = RIPCORD_TARGET_UNIT,
            .unit = function->unit,
        };
        ripcord_callee callee = ripcord_declare_local(b, (uint32_t)(function - vm->functions), &declaration);
        return call_with(b, callee, NULL, 0, i.c, i.c + 1);
    }
    ripcord_callee helper = i.opcode == CALL ? vm->helpers.call_global : vm->helpers.try_global;
    return call_with(b, helper, (ripcord_value[]){ripcord_user(b), ripcord_i32(b, i.b)}, 2, i.c, i.c + 1);
}

static void translate_instruction(VM *vm, ripcord_builder *b, Instruction i, const Place *place) {
    ripcord_pair value;
    switch (i.opcode) {
    case LOAD: value = tagged(b, INTEGER, ripcord_i64(b, i.c)); break;
    case MOVE: value = ripcord_local_pair(b, i.b); break;
    case GET_GLOBAL: value = translate_get_global(vm, b, i.b); break;
    case ADD: value = translate_add(vm, b, i, place); break;
    case CONS: value = call_with(b, vm->helpers.cons, (ripcord_value[]){ripcord_user(b)}, 1, i.b, i.c); break;
    case HEAD: value = load_value(b, vm->fields, expect(b, i.b, PAIR), offsetof(Pair, head)); break;
    case TAIL: value = load_value(b, vm->fields, expect(b, i.b, PAIR), offsetof(Pair, tail)); break;
    case CALL:
    case TRY: value = translate_call(vm, b, i); break;
    case SET_TAIL: translate_set_tail(vm, b, i); return;
    case SET_GLOBAL: {
        value = ripcord_local_pair(b, i.a);
        ripcord_value arguments[] = {ripcord_user(b), ripcord_i32(b, i.b), value.tag, value.payload};
        ripcord_call(b, vm->helpers.set_global, arguments, COUNT(arguments));
        return;
    }
    case JUMP_IF_LESS: {
        ripcord_value left = expect(b, i.a, INTEGER), right = expect(b, i.b, INTEGER);
        ripcord_goto_if(b, ripcord_compare(b, RIPCORD_LT, left, right), i.c);
        return;
    }
    case THROW:
        value = ripcord_local_pair(b, i.a);
        ripcord_call(b, vm->helpers.throw_value, (ripcord_value[]){ripcord_user(b), value.tag, value.payload}, 3);
        ripcord_crash(b);
        return;
    case RETURN:
        value = ripcord_local_pair(b, i.a);
        ripcord_return(b, (ripcord_value[]){value.tag, value.payload}, 2);
        return;
    default: ripcord_reject(b, "an unknown opcode"); return;
    }
    ripcord_set_local_pair(b, i.a, value);
}

/* Translates all that can be reached from a position, where the registers hold these words. */
static void translate(VM *vm, ripcord_builder *b, Function *function, size_t position, const ripcord_value *registers) {
    ripcord_frame_layout layout = {
        .flow = function->flow,
        .function = (uint32_t)(function - vm->functions),
        .tag = RIPCORD_I64,
        .payload = RIPCORD_I64,
        .position = position,
        .words = registers,
        .word_count = 2 * REGISTERS,
    };
    ripcord_start_frame(b, &layout);
    while (ripcord_next_instruction(b, &position))
        translate_instruction(vm, b, function->code[position], &function->places[position]);
}

void translate_function(void *vm, ripcord_builder *b, void *function) {
    ripcord_check_stack(b, ripcord_new_site(b, &(ripcord_site_info){.reason = RIPCORD_REASON_RAISE}));
    ripcord_value registers[2 * REGISTERS];
    for (size_t word = 0; word < COUNT(registers); word++)
        registers[word] = word < function_signature.parameter_count ? ripcord_parameter(b, word) : ripcord_i64(b, NIL);
    translate(vm, b, function, 0, registers);
}

void translate_loop(void *vm, ripcord_builder *b, void *place) {
    Place *header = place;
    ripcord_value registers[2 * REGISTERS];
    for (size_t word = 0; word < COUNT(registers); word++)
        registers[word] = ripcord_load(b, RIPCORD_I64, any_memory, ripcord_parameter(b, 0), word * sizeof(int64_t));
    translate(vm, b, header->function, (size_t)(header - header->function->places), registers);
}
