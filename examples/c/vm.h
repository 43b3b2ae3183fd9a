/* A small register machine with a JIT. docs/c-tutorial.md explains it. */

#ifndef VM_H
#define VM_H

#include <ripcord.h>
#include <setjmp.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { REGISTERS = 8, GLOBALS = 8, PAIRS = 1024 };

enum { NIL, INTEGER, FLOAT, PAIR, FUNCTION };

typedef struct Value {
    int64_t tag;
    union {
        int64_t integer;
        double number;
        struct Pair *pair;
        struct Function *function;
    } as;
} Value;

/* What the machine itself throws, as integers. */
enum { TYPE_ERROR = -1, TOO_DEEP = -2, OUT_OF_MEMORY = -3 };

/* A remembered pair is an old one that has been written since the last collection. */
enum { FREE, YOUNG, OLD, REMEMBERED };

typedef struct Pair {
    Value head, tail;
    int32_t age;
} Pair;

typedef enum {
    LOAD,         /* r[a] = c */
    MOVE,         /* r[a] = r[b] */
    GET_GLOBAL,   /* r[a] = globals[b] */
    SET_GLOBAL,   /* globals[b] = r[a] */
    ADD,          /* r[a] = r[b] + r[c], as a float if either is one or the sum overflows */
    CONS,         /* r[a] = a new pair of r[b] and r[c] */
    HEAD,         /* r[a] = r[b].head */
    TAIL,         /* r[a] = r[b].tail */
    SET_TAIL,     /* r[a].tail = r[b] */
    JUMP_IF_LESS, /* if (r[a] < r[b]) goto c */
    CALL,         /* r[a] = globals[b](r[c], r[c + 1]) */
    TRY,          /* the same, but r[a] gets whatever the call throws */
    THROW,        /* throw r[a] */
    RETURN        /* return r[a] */
} Opcode;

typedef struct Instruction {
    Opcode opcode;
    int a, b, c;
} Instruction;

/* What the JIT keeps for one instruction. */
typedef struct Place {
    struct Function *function;
    /* Feedback: whether this ADD has ever given anything but an integer. */
    bool has_floats;
    /* The loop that starts here, if any. */
    ripcord_unit loop;
} Place;

/* It gets two arguments, in its first registers. The others start as nil. */
typedef struct Function {
    const char *name;
    const Instruction *code;
    size_t length;
    Place *places;
    ripcord_flow flow;
    ripcord_unit unit;
} Function;

typedef struct Frame {
    struct Frame *caller;
    Function *function;
    Value registers[REGISTERS];
} Frame;

typedef struct Handler {
    struct Handler *outer;
    Frame *frames;
    ripcord_mark mark;
    jmp_buf buffer;
} Handler;

typedef struct VM {
    Function *functions;
    size_t function_count;
    Value globals[GLOBALS];
    /* Feedback: whether a global has ever been assigned. Until then, compiled code takes it for a constant. */
    bool has_changed[GLOBALS];
    Frame *frames;
    Handler *handler;
    Value thrown;

    Pair pairs[PAIRS];
    Pair *free_pairs[PAIRS], *remembered[PAIRS];
    size_t free_count, remembered_count;

    ripcord_jit *jit;
    ripcord_thread *thread;
    ripcord_alias_class fields, ages, variables;
    struct {
        ripcord_callee add, cons, remember, set_global, call_global, try_global, throw_value;
    } helpers;
    size_t exits, loops_entered, collections;
} VM;

static inline Value integer(int64_t number) {
    return (Value){INTEGER, {.integer = number}};
}

/* interpret.c */
Value interpret(VM *vm, Frame *frame, size_t position);
Value call(VM *vm, Function *function, Value first, Value second);
Value call_global(VM *vm, int global, Value first, Value second);
Value try_global(VM *vm, int global, Value first, Value second);
void throw_value(VM *vm, Value value) __attribute__((noreturn));
void set_global(VM *vm, int global, Value value);
Value add(VM *vm, Value left, Value right);

/* heap.c */
Value cons(VM *vm, Value head, Value tail);
void remember(VM *vm, Pair *pair);
void mark(Value value);

/* jit.c */
void start_jit(VM *vm, ripcord_config config);
void stop_jit(VM *vm);
void check(VM *vm, ripcord_status status);
bool run_compiled(VM *vm, ripcord_unit unit, const uint64_t *arguments, size_t count, Value *result);
void mark_compiled_frames(VM *vm);

/* translate.c */
extern const ripcord_signature function_signature, loop_signature;
void describe(void *function, size_t position, ripcord_description *op);
void translate_function(void *vm, ripcord_builder *b, void *function);
void translate_loop(void *vm, ripcord_builder *b, void *place);

#endif
