/* Runs a few programs, and fails unless each gives the right result. */

#include "vm.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each function starts in the global of its own number. */
enum { STEP, DOUBLE_STEP, SUM, SWITCH_STEP, QUEUE, DESCEND, CATCH_ALL };

/* return r0 + r1 */
static const Instruction step[] = {{ADD, 0, 0, 1}, {RETURN, 0, 0, 0}};

/* return r0 + r1 + r1 */
static const Instruction double_step[] = {{ADD, 0, 0, 1}, {ADD, 0, 0, 1}, {RETURN, 0, 0, 0}};

/* total = r0; for (i = 0; i < r1; i++) total = step(total, i); return total */
static const Instruction sum[] = {
    {MOVE, 2, 1, 0}, {LOAD, 1, 0, 0},         {LOAD, 3, 0, 1},   {CALL, 0, STEP, 0},
    {ADD, 1, 1, 3},  {JUMP_IF_LESS, 1, 2, 3}, {RETURN, 0, 0, 0},
};

/* total = 0; for (i = 0; i < r1; i++) { if (i >= r0) step = double_step; total = step(total, i); } return total */
static const Instruction switch_step[] = {
    {MOVE, 4, 0, 0},          {MOVE, 2, 1, 0},         {LOAD, 0, 0, 0},
    {LOAD, 1, 0, 0},          {LOAD, 3, 0, 1},         {JUMP_IF_LESS, 1, 4, 8},
    {GET_GLOBAL, 5, DOUBLE_STEP, 0}, {SET_GLOBAL, 5, STEP, 0}, {CALL, 0, STEP, 0},
    {ADD, 1, 1, 3},           {JUMP_IF_LESS, 1, 2, 5}, {RETURN, 0, 0, 0},
};

/* Puts the numbers from 0 to r1 through a queue of r0 pairs, and returns the sum of those that come out. */
static const Instruction queue[] = {
    {LOAD, 2, 0, 0},     {LOAD, 3, 0, 0}, {CONS, 4, 2, 2},          {MOVE, 5, 4, 0}, {LOAD, 6, 0, 1},
    {ADD, 2, 2, 6},      {CONS, 6, 2, 2}, {SET_TAIL, 5, 6, 0},      {MOVE, 5, 6, 0}, {JUMP_IF_LESS, 2, 0, 13},
    {HEAD, 6, 4, 0},     {ADD, 3, 3, 6},  {TAIL, 4, 4, 0},          {JUMP_IF_LESS, 2, 1, 4}, {RETURN, 3, 0, 0},
};

/* if (r0 < r1) return descend(r0 + 1, r1); else throw r0 */
static const Instruction descend[] = {
    {JUMP_IF_LESS, 0, 1, 2}, {THROW, 0, 0, 0}, {LOAD, 2, 0, 1}, {ADD, 0, 0, 2}, {CALL, 0, DESCEND, 0}, {RETURN, 0, 0, 0},
};

/* total = 0; for (i = 0; i < r1; i++) total += try descend(0, r0); return total */
static const Instruction catch_all[] = {
    {LOAD, 2, 0, 0},      {LOAD, 3, 0, 0}, {LOAD, 4, 0, 0}, {MOVE, 5, 0, 0},         {LOAD, 6, 0, 1},
    {TRY, 0, DESCEND, 4}, {ADD, 3, 3, 0},  {ADD, 2, 2, 6},  {JUMP_IF_LESS, 2, 1, 5}, {RETURN, 3, 0, 0},
};

#define DEFINE(body) {.name = #body, .code = body, .length = COUNT(body)}

static Function functions[] = {
    DEFINE(step), DEFINE(double_step), DEFINE(sum), DEFINE(switch_step), DEFINE(queue), DEFINE(descend), DEFINE(catch_all),
};

static const struct Case {
    const char *title;
    int function;
    Value first, second, expected;
} cases[] = {
    {"a hot loop", SUM, {INTEGER, {0}}, {INTEGER, {10000}}, {INTEGER, {49995000}}},
    {"a float among integers", SUM, {FLOAT, {.number = 0.5}}, {INTEGER, {10000}}, {FLOAT, {.number = 49995000.5}}},
    {"a global that changes", SWITCH_STEP, {INTEGER, {5000}}, {INTEGER, {10000}}, {INTEGER, {87492500}}},
    {"a queue of pairs", QUEUE, {INTEGER, {100}}, {INTEGER, {20000}}, {INTEGER, {198014950}}},
    {"a queue that is too long", QUEUE, {INTEGER, {5000}}, {INTEGER, {20000}}, {INTEGER, {OUT_OF_MEMORY}}},
    {"throwing and catching", CATCH_ALL, {INTEGER, {20}}, {INTEGER, {1000}}, {INTEGER, {20000}}},
    {"endless recursion", DESCEND, {INTEGER, {0}}, {INTEGER, {INT64_MAX}}, {INTEGER, {TOO_DEEP}}},
    {"a type error", DESCEND, {NIL, {0}}, {INTEGER, {1}}, {INTEGER, {TYPE_ERROR}}},
};

enum { THRESHOLD = 100 };

static ripcord_config configure(char **arguments) {
    ripcord_config config = ripcord_default_config();
    config.threshold = THRESHOLD;
    for (; *arguments; arguments++) {
        if (strcmp(*arguments, "--threshold") == 0 && arguments[1]) {
            config.threshold = (uint32_t)strtoul(*++arguments, NULL, 10);
        } else if (strcmp(*arguments, "--stress") == 0 && arguments[1]) {
            config.stress_period = strtoul(*++arguments, NULL, 10);
        } else if (strcmp(*arguments, "--check") == 0) {
            config.check_promises = true;
        } else if (strcmp(*arguments, "--dump") == 0) {
            config.dump = RIPCORD_DUMP_IR | RIPCORD_DUMP_REMARKS | RIPCORD_DUMP_ASSEMBLY;
        } else {
            fputs("options: --threshold N, --stress N, --check, --dump\n", stderr);
            exit(EXIT_FAILURE);
        }
    }
    return config;
}

static bool run(VM *vm, const struct Case *test) {
    Value result = try_global(vm, test->function, test->first, test->second);
    bool is_right = result.tag == test->expected.tag && result.as.integer == test->expected.as.integer;
    if (result.tag == FLOAT)
        printf("%s: %.1f", test->title, result.as.number);
    else
        printf("%s: %" PRId64, test->title, result.as.integer);
    puts(is_right ? "" : ", which is WRONG");
    return is_right;
}

int main(int count, char **arguments) {
    static VM vm = {.functions = functions, .function_count = COUNT(functions)};
    for (size_t number = 0; number < COUNT(functions); number++)
        vm.globals[number] = (Value){FUNCTION, {.function = &functions[number]}};
    start_jit(&vm, configure(arguments + 1));

    bool is_right = true;
    for (size_t number = 0; number < COUNT(cases); number++)
        is_right &= run(&vm, &cases[number]);

    ripcord_statistics totals = ripcord_get_statistics(vm.jit);
    const struct {
        const char *name;
        size_t times;
    } events[] = {
        {"compiles", totals.compiled}, {"loops entered", vm.loops_entered},   {"calls inlined", totals.inlined_calls},
        {"exits", vm.exits},           {"invalidations", totals.invalidated}, {"collections", vm.collections},
    };
    for (size_t number = 0; number < COUNT(events); number++) {
        fprintf(stderr, "%s: %zu\n", events[number].name, events[number].times);
        /* With no options, the programs are meant to show each of these. */
        is_right &= count > 1 || events[number].times > 0;
    }
    stop_jit(&vm);
    return is_right ? EXIT_SUCCESS : EXIT_FAILURE;
}
