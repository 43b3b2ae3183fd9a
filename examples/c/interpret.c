/* The interpreter, and the operations that it shares with compiled code. */

#include "vm.h"

void throw_value(VM *vm, Value value) {
    vm->thrown = value;
    vm->frames = vm->handler->frames;
    check(vm, ripcord_unwind(vm->thread, vm->handler->mark));
    longjmp(vm->handler->buffer, 1);
}

Value try_global(VM *vm, int global, Value first, Value second) {
    Handler handler = {.outer = vm->handler, .frames = vm->frames, .mark = ripcord_take_mark(vm->thread)};
    vm->handler = &handler;
    if (setjmp(handler.buffer) == 0)
        vm->thrown = call_global(vm, global, first, second);
    vm->handler = handler.outer;
    return vm->thrown;
}

static Value expect(VM *vm, Value value, int64_t tag) {
    if (value.tag != tag)
        throw_value(vm, integer(TYPE_ERROR));
    return value;
}

static double as_float(VM *vm, Value value) {
    return value.tag == INTEGER ? (double)value.as.integer : expect(vm, value, FLOAT).as.number;
}

Value add(VM *vm, Value left, Value right) {
    int64_t sum;
    if (left.tag == INTEGER && right.tag == INTEGER && !__builtin_add_overflow(left.as.integer, right.as.integer, &sum))
        return integer(sum);
    return (Value){FLOAT, {.number = as_float(vm, left) + as_float(vm, right)}};
}

void set_global(VM *vm, int global, Value value) {
    if (!vm->has_changed[global])
        check(vm, ripcord_invalidate(vm->jit, (uint32_t)global));
    vm->has_changed[global] = true;
    vm->globals[global] = value;
}

Value call_global(VM *vm, int global, Value first, Value second) {
    return call(vm, expect(vm, vm->globals[global], FUNCTION).as.function, first, second);
}

Value call(VM *vm, Function *function, Value first, Value second) {
    if (ripcord_stack_is_low(vm->thread))
        throw_value(vm, integer(TOO_DEEP));
    uint64_t arguments[] = {first.tag, first.as.integer, second.tag, second.as.integer};
    Value result;
    if (run_compiled(vm, function->unit, arguments, COUNT(arguments), &result))
        return result;

    Frame frame = {vm->frames, function, {first, second}};
    vm->frames = &frame;
    result = interpret(vm, &frame, 0);
    vm->frames = frame.caller;
    return result;
}

/* An exit interprets, and so may enter its loop again. This bounds the stack that doing so takes. */
enum { MOST_NESTED_LOOPS = 32 };

/* Runs the rest of the frame's function as compiled code, if a hot loop starts at this position. */
static bool run_loop(VM *vm, Frame *frame, size_t position, Value *result) {
    ripcord_unit loop = frame->function->places[position].loop;
    uint64_t registers = (uintptr_t)frame->registers;
    if (!RIPCORD_IS_SET(loop) || ripcord_depth(vm->thread) >= MOST_NESTED_LOOPS)
        return false;
    /* The code takes the registers over, so the frame must not keep its old values alive. */
    vm->frames = frame->caller;
    bool has_run = run_compiled(vm, loop, &registers, 1, result);
    vm->frames = frame;
    vm->loops_entered += has_run;
    return has_run;
}

Value interpret(VM *vm, Frame *frame, size_t position) {
    Value *r = frame->registers, result;
    for (;;) {
        Place *place = &frame->function->places[position];
        Instruction i = frame->function->code[position++];
        switch (i.opcode) {
        case LOAD: r[i.a] = integer(i.c); break;
        case MOVE: r[i.a] = r[i.b]; break;
        case GET_GLOBAL: r[i.a] = vm->globals[i.b]; break;
        case SET_GLOBAL: set_global(vm, i.b, r[i.a]); break;
        case ADD:
            r[i.a] = add(vm, r[i.b], r[i.c]);
            place->has_floats |= r[i.a].tag != INTEGER;
            break;
        case CONS: r[i.a] = cons(vm, r[i.b], r[i.c]); break;
        case HEAD: r[i.a] = expect(vm, r[i.b], PAIR).as.pair->head; break;
        case TAIL: r[i.a] = expect(vm, r[i.b], PAIR).as.pair->tail; break;
        case SET_TAIL:
            expect(vm, r[i.a], PAIR).as.pair->tail = r[i.b];
            if (r[i.a].as.pair->age == OLD)
                remember(vm, r[i.a].as.pair);
            break;
        case JUMP_IF_LESS:
            if (expect(vm, r[i.a], INTEGER).as.integer < expect(vm, r[i.b], INTEGER).as.integer) {
                position = (size_t)i.c;
                if (run_loop(vm, frame, position, &result))
                    return result;
            }
            break;
        case CALL: r[i.a] = call_global(vm, i.b, r[i.c], r[i.c + 1]); break;
        case TRY: r[i.a] = try_global(vm, i.b, r[i.c], r[i.c + 1]); break;
        case THROW: throw_value(vm, r[i.a]);
        case RETURN: return r[i.a];
        }
    }
}
