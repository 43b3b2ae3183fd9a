/* Traced and counted references: boxes, removed objects, barriers, moving roots and the counts that Ripcord places. */

#include "support.h"

#include <setjmp.h>

enum { SMALL_INTEGER = 1, CELL = 2 };

typedef struct {
    uint64_t content;
    int64_t count;
} Cell;

static Cell cells[8];
static size_t cell_count, filled_count;
static Cell *written;
static ripcord_alias_class contents, bookkeeping;
static ripcord_box_rule small_integer;
static ripcord_callee new_cell_helper, collect_helper, jump_helper;
static ripcord_symbol surprise;
static const ripcord_type traced = RIPCORD_TRACED, counted = RIPCORD_COUNTED;

static uint64_t new_cell(void) {
    return (uintptr_t)&cells[cell_count++];
}

static bool box_value(void *user, ripcord_box_rule rule, uint64_t raw, uint64_t *boxed) {
    EXPECT(user == logged && rule.id == small_integer.id);
    *boxed = raw << 1 | 1;
    return true;
}

static bool allocate(void *user, ripcord_object_kind kind, size_t field_count, uint64_t *object) {
    ripcord_datum field;
    OK(ripcord_get_field(thread, 0, &field));
    EXPECT(user == logged && ripcord_object_kind_key(kind) == 5 && field_count == 1 && field.bits == 1);
    *object = new_cell();
    return true;
}

static void filled(void *user, ripcord_object_kind kind, uint64_t object) {
    (void)user, (void)kind;
    filled_count += ((Cell *)object)->content == 1;
}

static void add_to_count(ripcord_builder *b, ripcord_value cell, int64_t change) {
    ripcord_value count = ripcord_load(b, RIPCORD_I64, bookkeeping, cell, offsetof(Cell, count));
    ripcord_store(b, bookkeeping, cell, offsetof(Cell, count), ripcord_add(b, count, ripcord_i64(b, change)));
}

static ripcord_value expand(void *user, ripcord_builder *b, const ripcord_operation *operation) {
    ripcord_value value = operation->value, one = ripcord_i64(b, 1);
    (void)user;
    switch (operation->kind) {
    case RIPCORD_EXPAND_TYPE_TEST:
        EXPECT(operation->types == SMALL_INTEGER);
        return ripcord_bit_test(b, ripcord_bitcast(b, RIPCORD_I64, value), ripcord_i64(b, 0));
    case RIPCORD_EXPAND_BOX: return ripcord_bitcast(b, RIPCORD_TRACED, ripcord_or(b, ripcord_shl(b, value, one), one));
    case RIPCORD_EXPAND_UNBOX: return ripcord_sar(b, ripcord_bitcast(b, RIPCORD_I64, value), one);
    case RIPCORD_EXPAND_ALLOCATE: EXPECT(operation->field_count == 1); return ripcord_call(b, new_cell_helper, NULL, 0);
    case RIPCORD_EXPAND_INSERTION_BARRIER:
        EXPECT(operation->alias_class.id == contents.id);
        ripcord_store(b, bookkeeping, address_of(b, &written), 0, ripcord_bitcast(b, RIPCORD_I64, operation->object));
        return one;
    case RIPCORD_EXPAND_RETAIN: add_to_count(b, value, 1); return one;
    case RIPCORD_EXPAND_RELEASE: add_to_count(b, value, -1); return one;
    default: return (ripcord_value){0};
    }
}

static bool on_exit_taken(void *user, const ripcord_exit_info *info, uint64_t *results) {
    (void)user;
    EXPECT(info->reason == RIPCORD_REASON_GUARD && info->resumes && info->frame_count == 1 && info->has_name && info->name == 9);
    EXPECT(strcmp(ripcord_symbol_text(jit, info->description), "a zero") == 0 && info->guilty.type == RIPCORD_I64);
    EXPECT(word(0, 0).type == RIPCORD_TRACED && word(0, 1).type == RIPCORD_VOID);
    results[0] = word(0, 0).bits;
    return true;
}

/* Puts a small integer in a cell, exits if it is zero, and otherwise returns it doubled, or the cell if `data` says so. */
TRANSLATION(wrapping) {
    ripcord_field field = {contents, offsetof(Cell, content), RIPCORD_TRACED};
    ripcord_object_kind kind = ripcord_declare_local_object_kind(b, 5, &(ripcord_layout){"cell", RIPCORD_TRACED, CELL, &field, 1});
    ripcord_value x = ripcord_parameter(b, 0);
    ripcord_site unwinding = ripcord_new_site(b, &(ripcord_site_info){.reason = RIPCORD_REASON_CUSTOM + 3});
    ripcord_guard(b, ripcord_type_test(b, x, SMALL_INTEGER), unwinding);
    ripcord_value raw = ripcord_unbox(b, small_integer, x), doubled = ripcord_box(b, small_integer, ripcord_add(b, raw, raw));
    ripcord_value slots[] = {ripcord_allocate(b, kind, &doubled, 1), {0}};
    ripcord_site_info site = {
        .state = ripcord_new_state(b, 0, 0, slots, 2), .description = surprise, .guilty = raw, .has_name = true, .name = 9};
    ripcord_guard(b, ripcord_compare_immediate(b, RIPCORD_NE, raw, 0), ripcord_new_site(b, &site));
    give(b, data ? slots[0] : ripcord_load(b, RIPCORD_TRACED, contents, slots[0], offsetof(Cell, content)));
}

static void move(void *data, uint64_t *root) {
    EXPECT(ripcord_free_thread(thread) == RIPCORD_BUSY);
    if (*root == (uintptr_t)&cells[0] || *root == (uintptr_t)&cells[2]) {
        *root += sizeof(Cell);
        ++*(int *)data;
    }
}

static void collect(void) {
    int moved = 0;
    OK(ripcord_visit_roots(jit, move, &moved));
    EXPECT(moved >= 2);
}

/* Collects, and then stores a constant object into its argument. */
TRANSLATION(storing) {
    ripcord_value cell = ripcord_parameter(b, 0);
    ripcord_call(b, collect_helper, NULL, 0);
    ripcord_store(b, contents, cell, offsetof(Cell, content), ripcord_object(b, RIPCORD_TRACED, (uintptr_t)&cells[2]));
    give(b, cell);
}

static void retain(void *user, uint64_t cell) {
    (void)user;
    ((Cell *)cell)->count++;
}

static void release(void *user, uint64_t cell) {
    (void)user;
    ((Cell *)cell)->count--;
}

static jmp_buf landing;
static ripcord_mark mark;

static void maybe_jump(int64_t should_jump) {
    if (should_jump) {
        EXPECT(cells[5].count == 1);
        OK(ripcord_unwind(thread, mark));
        longjmp(landing, 1);
    }
}

/* Swaps a constant object into cells[4], and holds the old content across a call that may jump. */
TRANSLATION(swapping) {
    ripcord_value constant = ripcord_object(b, RIPCORD_COUNTED, (uintptr_t)&cells[6]), x = ripcord_parameter(b, 0);
    ripcord_value old = ripcord_exchange(b, contents, address_of(b, &cells[4]), offsetof(Cell, content), constant);
    ripcord_call(b, jump_helper, &x, 1);
    give(b, old);
}

static void test_counts(void) {
    ripcord_code code = compile((ripcord_signature){integers, 1, &counted, 1}, swapping, NULL);
    EXPECT(cells[6].count == 1);
    cells[4].content = (uintptr_t)&cells[5];
    cells[5].count = 1;
    EXPECT(run(code, 0) == (uintptr_t)&cells[5] && cells[5].count == 1 && cells[6].count == 2);

    cells[4].content = (uintptr_t)&cells[5];
    mark = ripcord_take_mark(thread);
    if (setjmp(landing) == 0)
        run(code, 1);
    EXPECT(cells[5].count == 0 && cells[6].count == 3 && ripcord_depth(thread) == 0);
    OK(ripcord_free_code(jit, code));
    OK(ripcord_reclaim(thread));
    EXPECT(cells[6].count == 2);
}

int main(void) {
    ripcord_config config = ripcord_default_config();
    config.callbacks = (ripcord_callbacks){.exit = on_exit_taken, .box_value = box_value, .allocate = allocate, .filled = filled,
                                           .expand = expand, .retain = retain, .release = release};
    start(config);
    contents = ripcord_declare_alias_class(jit, "contents", RIPCORD_MEMORY_HEAP);
    bookkeeping = ripcord_declare_alias_class(jit, "bookkeeping", RIPCORD_MEMORY_SCRATCH);
    OK(ripcord_set_heap(jit, &(ripcord_heap){.insertion_barrier = ripcord_alias_set_of(jit, contents), .late_allocation = true}));
    small_integer = ripcord_declare_box_rule(jit, &(ripcord_boxing){"integer", RIPCORD_I64, RIPCORD_TRACED, SMALL_INTEGER, 0, false});
    surprise = ripcord_intern(jit, "a zero");
    new_cell_helper = ripcord_declare(
        jit, &(ripcord_declaration){.signature = {NULL, 0, &traced, 1}, .function = (ripcord_native)new_cell, .effects = &ripcord_allocates});
    collect_helper = ripcord_declare(jit, &(ripcord_declaration){.function = collect});
    jump_helper = ripcord_declare(jit, &(ripcord_declaration){.signature = {integers, 1, NULL, 0}, .function = (ripcord_native)maybe_jump});

    ripcord_signature one_reference = {&traced, 1, &traced, 1};
    ripcord_code code = compile(one_reference, wrapping, NULL);
    EXPECT(run(code, 21 << 1 | 1) == (42 << 1 | 1) && cell_count == 0);
    EXPECT(ripcord_get_statistics(jit).allocations_removed == 1);
    EXPECT(run(code, 1) == (uintptr_t)&cells[0] && cells[0].content == 1 && filled_count == 1);
    OK(ripcord_log_exits(thread));
    EXPECT(strstr(logged, "guard"));
    EXPECT(run(compile(one_reference, wrapping, &code), 3) == (uintptr_t)&cells[1] && cells[1].content == 5);

    EXPECT(run(compile(one_reference, storing, NULL), (uintptr_t)&cells[0]) == (uintptr_t)&cells[1]);
    EXPECT(cells[1].content == (uintptr_t)&cells[3] && written == &cells[1]);
    test_counts();
    stop();
    return 0;
}
