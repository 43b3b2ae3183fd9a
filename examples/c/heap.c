/*
 * A generational collector that moves nothing. A pair that survives one collection is old, and a minor collection does not
 * look inside old pairs. So whoever writes to one must remember() it: that is the write barrier.
 */

#include "vm.h"

void remember(VM *vm, Pair *pair) {
    pair->age = REMEMBERED;
    vm->remembered[vm->remembered_count++] = pair;
}

void mark(Value value) {
    for (; value.tag == PAIR && value.as.pair->age == YOUNG; value = value.as.pair->tail) {
        value.as.pair->age = OLD;
        mark(value.as.pair->head);
    }
}

static void mark_roots(VM *vm) {
    for (size_t global = 0; global < GLOBALS; global++)
        mark(vm->globals[global]);
    for (Frame *frame = vm->frames; frame; frame = frame->caller)
        for (size_t r = 0; r < REGISTERS; r++)
            mark(frame->registers[r]);
    mark_compiled_frames(vm);
}

/* Frees the young pairs that cannot be reached, from the roots or from the two values. */
static void collect_young(VM *vm, Value head, Value tail) {
    mark(head);
    mark(tail);
    mark_roots(vm);
    while (vm->remembered_count > 0) {
        Pair *pair = vm->remembered[--vm->remembered_count];
        pair->age = OLD;
        mark(pair->head);
        mark(pair->tail);
    }
    vm->free_count = 0;
    for (Pair *pair = vm->pairs; pair < vm->pairs + PAIRS; pair++) {
        if (pair->age != OLD) {
            *pair = (Pair){.age = FREE};
            vm->free_pairs[vm->free_count++] = pair;
        }
    }
    vm->collections++;
}

static void collect_all(VM *vm, Value head, Value tail) {
    for (Pair *pair = vm->pairs; pair < vm->pairs + PAIRS; pair++)
        if (pair->age == OLD)
            pair->age = YOUNG;
    collect_young(vm, head, tail);
}

Value cons(VM *vm, Value head, Value tail) {
    if (vm->free_count == 0) {
        collect_young(vm, head, tail);
        if (vm->free_count < PAIRS / 4)
            collect_all(vm, head, tail);
        if (vm->free_count == 0)
            throw_value(vm, integer(OUT_OF_MEMORY));
    }
    Pair *pair = vm->free_pairs[--vm->free_count];
    *pair = (Pair){head, tail, YOUNG};
    return (Value){PAIR, {.pair = pair}};
}
