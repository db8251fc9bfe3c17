/* Types built at run time, against structs that the compiler laid out. */
#include "base/fault.h"
#include "support/harness.h"

#include <devsym/builder.h>
#include <devsym/snapshot.h>
#include <stdio.h>

typedef struct {
    int32_t rows, width;
} built_size;

typedef struct {
    built_size size;
    int32_t *offsets;
    double *values;
} built_matrix;

typedef struct built_node {
    struct built_node *next;
    char *label;
    built_matrix pair[2];
} built_node;

typedef struct {
    int64_t n, used;
    float *source, *result, *work, *hits, *ghosted, *cursor, *foreign;
    uint64_t secret;
} built_job;

typedef struct {
    uint8_t count;
    int16_t extent[3];
    float real;
    uint64_t huge;
    int32_t *index;
    char *bytes;
} built_sample;

DEVSYM_GLOBAL(built_node, built_head);

/* The same matrix, described by the compiler. */
DEVSYM_TYPE(built_matrix, m) {
    DEVSYM_ARRAY(m->offsets, m->size.rows + 1);
    DEVSYM_ARRAY(m->values, m->offsets[m->size.rows] * m->size.width);
}

DEVSYM_KERNEL(built_scale_all, size_t i) {
    for (built_node *node = &built_head; node; node = node->next) {
        const built_matrix *m = &node->pair[i];
        for (int k = 0; m->offsets && k < m->offsets[m->size.rows] * m->size.width; k++) {
            m->values[k] *= node->label[0] - '0';
        }
    }
}

DEVSYM_KERNEL(built_set_offset, size_t i, int32_t value) {
    built_head.pair[i].offsets[2] = value;
}

DEVSYM_KERNEL(built_run_job, size_t i, built_job *job) {
    job->work[i] += 1;
    job->result[0] = job->source[0]++ + job->work[0] + job->ghosted[-1] + *job->cursor;
    job->result[1] += (float)((uintptr_t)job->hits % 512 + job->secret + (uintptr_t)job->foreign);
    job->hits[job->used++] = 9;
}

/* C++ has no designated initialisers in any order, so the rest is assigned. */
static devsym_field field_of(const char *name, devsym_field_kind kind, size_t offset,
                             const char *element, const char *count) {
    devsym_field field;
    memset(&field, 0, sizeof field);
    field.name = name;
    field.kind = kind;
    field.offset = offset;
    field.element = element;
    field.count = count;
    return field;
}

#define FIELD(T, name, kind, element, count) \
    field_of(#name, DEVSYM_FIELD_##kind, offsetof(T, name), element, count)
#define NAME_OF(T) #T
#define LAYOUT(T, f) \
    { NAME_OF(T), sizeof(T), __alignof__(T), f, sizeof(f) / sizeof *(f), sizeof *(f) }

enum {
    NODE,
    MATRIX,
    SIZE,
    MAX_TYPES = 40
};

static const devsym_type *types[MAX_TYPES];
static bool will_free;

static void free_types(void) {
    devsym_free_types(types[0]);
    types[0] = NULL;
}

static void end_test(void) {
    free_types();
    will_free = false;
}

static devsym_status build(const devsym_layout *layouts, size_t count) {
    if (!will_free) {
        test_defer(end_test);
        will_free = true;
    }
    free_types();
    return devsym_build_types(layouts, count, types);
}

static devsym_status build_nodes(void) {
    const devsym_field size[] = {FIELD(built_size, rows, VALUE, "int32", NULL),
                                 FIELD(built_size, width, VALUE, "int32", NULL)};
    const devsym_field matrix[] = {
        FIELD(built_matrix, size, VALUE, "built_size", NULL),
        FIELD(built_matrix, offsets, ARRAY, "int32", "size.rows + 1"),
        FIELD(built_matrix, values, ARRAY, "float64", "offsets[size.rows] * size.width")};
    devsym_field node[] = {FIELD(built_node, next, CHILD, "built_node", NULL),
                           FIELD(built_node, label, STRING, NULL, NULL),
                           FIELD(built_node, pair, VALUE, "built_matrix", NULL)};
    node[2].length = 2;
    const devsym_layout layouts[] = {LAYOUT(built_node, node), LAYOUT(built_matrix, matrix),
                                     LAYOUT(built_size, size)};
    return build(layouts, 3);
}

/* Two rows, with three entries of two values each: 1 to 6. */
static built_matrix new_matrix(void) {
    const built_matrix matrix = {{2, 2}, NEW(int32_t, 3), NEW(double, 6)};
    matrix.offsets[1] = 1;
    matrix.offsets[2] = 3;
    for (int i = 0; i < 6; i++) {
        matrix.values[i] = i + 1;
    }
    return matrix;
}

static built_node *new_node(char label, built_node *next) {
    built_node *node = NEW(built_node, 1);
    node->next = next;
    node->label = NEW(char, 2);
    node->label[0] = label;
    node->pair[0] = new_matrix();
    node->pair[1] = new_matrix();
    return node;
}

static built_node *upload_nodes(void) {
    OK(build_nodes());
    built_node *head = new_node('2', new_node('3', NULL));
    OK(devsym_register(registry, "built_head", types[NODE], head));
    OK(devsym_upload(registry, "built_head"));
    return head;
}

TEST(a_built_type_fills_a_global_and_comes_back) {
    const built_node *head = upload_nodes();
    DEVSYM_LAUNCH(built_scale_all, 2);
    OK(devsym_download(registry, "built_head"));
    ck_assert_double_eq(head->pair[0].values[0], 2);
    ck_assert_double_eq(head->next->pair[1].values[5], 18);
    void *copy = NULL;
    OK(devsym_download_copy(registry, "built_head", &copy));
    ck_assert_str_eq(((built_node *)copy)->next->label, "3");
    devsym_free_copy(copy);
}

TEST(a_built_type_works_in_streams_ranges_and_trims) {
    built_node *head = upload_nodes();
    head->pair[1].values[1] = 50;
    OK(devsym_upload_range(registry, "built_head", &head->pair[1].values[1], sizeof(double)));
    OK(devsym_trim(registry));
    DEVSYM_LAUNCH(built_scale_all, 2);
    OK(devsym_download_async(registry, NULL, 0, NULL));
    OK(devsym_wait(registry, NULL));
    ck_assert_double_eq(head->pair[1].values[1], 100);
}

TEST(a_built_count_is_checked_on_both_sides) {
    built_node *head = upload_nodes();
    DEVSYM_LAUNCH(built_set_offset, 1, 4);
    FAILS(devsym_download(registry, "built_head"), DEVSYM_ERROR_DEVICE_DATA, "pair.values");
    head->next->pair[0].size.rows = -1;
    FAILS(devsym_upload(registry, "built_head"), DEVSYM_ERROR_DESCRIPTION,
          "values has an expression that overflows, or indexes outside");
    head->next->pair[0] = new_matrix();
    head->next->pair[0].offsets = NULL;
    FAILS(devsym_upload(registry, "built_head"), DEVSYM_ERROR_DESCRIPTION, "offsets is NULL");
}

TEST(built_and_compiled_types_share_snapshots_and_swaps) {
    OK(build_nodes());
    built_matrix first = new_matrix(), second = new_matrix();
    first.values[5] = 77;
    const char *const name = "matrix";
    void *bytes = NULL;
    size_t size_bytes = 0;
    OK(devsym_register_object(registry, name, DEVSYM_TYPE_OF(built_matrix), &first));
    OK(devsym_upload_all(registry));
    OK(devsym_save_buffer(registry, &name, 1, &bytes, &size_bytes, NULL));
    OK(devsym_release(registry, name));

    OK(devsym_register_object(registry, name, types[MATRIX], &second));
    OK(devsym_upload_all(registry));
    OK(devsym_restore_buffer(registry, &name, 1, bytes, size_bytes, NULL));
    free(bytes);
    OK(devsym_download(registry, name));
    ck_assert_double_eq(second.values[5], 77);

    first.values[5] = 5;
    OK(devsym_register_object(registry, "other", types[MATRIX], &first));
    OK(devsym_upload(registry, "other"));
    OK(devsym_swap(registry, name, "other"));
    OK(devsym_download_all(registry));
    ck_assert_double_eq(second.values[5], 5);
}

TEST(built_fields_take_the_statements_options) {
    devsym_field fields[] = {FIELD(built_job, n, VALUE, "int64", NULL),
                             FIELD(built_job, used, VALUE, "int64", NULL),
                             FIELD(built_job, source, ARRAY, "float32", "n"),
                             FIELD(built_job, result, ARRAY, "float32", "n"),
                             FIELD(built_job, work, ARRAY, "float32", "2 * n"),
                             FIELD(built_job, hits, ARRAY, "float32", "used"),
                             FIELD(built_job, ghosted, ARRAY, "float32", "n + 1"),
                             FIELD(built_job, cursor, VIEW, NULL, NULL),
                             FIELD(built_job, foreign, FOREIGN, NULL, NULL),
                             FIELD(built_job, secret, HOST_ONLY, "uint64", NULL)};
    fields[2].options = DEVSYM_FIELD_INPUT;
    fields[3].options = DEVSYM_FIELD_OUTPUT;
    fields[4].options = DEVSYM_FIELD_SCRATCH;
    fields[5].capacity = "n";
    fields[5].alignment = 512;
    fields[6].first = "-1";
    const devsym_layout layout = LAYOUT(built_job, fields);
    OK(build(&layout, 1));
    float source[] = {10, 20}, result[] = {-1, -1}, hits[] = {0, 0}, ghosted[] = {300, 0, 0};
    built_job job = {2, 0, source, result, NULL, hits, ghosted + 1, source + 1, (float *)64, 5};
    void *device = NULL;
    OK(devsym_register_object(registry, "job", types[0], &job));
    OK(devsym_upload(registry, "job"));
    OK(devsym_device_pointer(registry, "job", NULL, &device));
    DEVSYM_LAUNCH(built_run_job, 1, (built_job *)device);
    OK(devsym_download(registry, "job"));
    ck_assert_float_eq(result[0], 331);
    ck_assert_float_eq(result[1], 64);
    ck_assert(source[0] == 10 && hits[0] == 9 && job.used == 1 && job.secret == 5 && !job.work);
}

TEST(a_built_flexible_member_follows_its_struct) {
    const devsym_field fields[] = {field_of("count", DEVSYM_FIELD_VALUE, 0, "int32", NULL),
                                   field_of("items", DEVSYM_FIELD_FLEXIBLE, 4, "int32", "count")};
    const devsym_layout layout = {"packet", 4, 4, fields, 2, sizeof(devsym_field)};
    OK(build(&layout, 1));
    int32_t packet[] = {2, 7, 8};
    OK(devsym_register_object(registry, "packet", types[0], packet));
    OK(devsym_upload(registry, "packet"));
    packet[2] = 0;
    OK(devsym_download(registry, "packet"));
    ck_assert_int_eq(packet[2], 8);
}

/* ---- Expressions ---------------------------------------------------------------------------- */

static devsym_status build_sample(const char *count) {
    devsym_field fields[] = {FIELD(built_sample, count, VALUE, "uint8", NULL),
                             FIELD(built_sample, extent, VALUE, "int16", NULL),
                             FIELD(built_sample, real, VALUE, "float32", NULL),
                             FIELD(built_sample, huge, VALUE, "uint64", NULL),
                             FIELD(built_sample, index, ARRAY, "int32", "2"),
                             FIELD(built_sample, bytes, ARRAY, "uint8", count)};
    fields[1].length = 3;
    const devsym_layout layout = LAYOUT(built_sample, fields);
    return build(&layout, 1);
}

/* The bytes that an upload sends for the expression, or -1 if it refuses the count. */
static int64_t value_of(const char *expression) {
    int32_t index[] = {1, 40};
    built_sample sample = {200, {2, -3, 5}, 0, UINT64_MAX, index, NEW(char, 1024)};
    OK(build_sample(expression));
    OK(devsym_register_object(registry, "sample", types[0], &sample));
    const devsym_status status = devsym_upload(registry, "sample");
    ck_assert(status == DEVSYM_OK || status == DEVSYM_ERROR_DESCRIPTION);
    const int64_t value = status ? -1 : (int64_t)(STAT(PAYLOAD_BYTES) - sizeof index);
    OK(devsym_release(registry, "sample"));
    return value;
}

TEST(expressions_have_the_values_that_c_gives_them) {
    const struct {
        const char *text;
        int64_t value;
    } cases[] = {{"0", 0},
                 {"2+3*4", 14},
                 {" ( 2 + 3 )\n*\t4 ", 20},
                 {"10 - 3 - 2", 5},
                 {"count * 5", 1000},
                 {"-extent[1] * extent[2]", 15},
                 {"3 - -extent[0]", 5},
                 {"index[index[0]] + extent[extent[0]]", 45},
                 {"extent[1]", -1},
                 {"extent[3]", -1},
                 {"extent[-1]", -1},
                 {"index[2]", -1},
                 {"index[-1]", -1},
                 {"huge * 0", -1},
                 {"4611686018427387904 * 4 + 1", -1},
                 {"9223372036854775807 + 9223372036854775807 + 3", -1}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        ck_assert_msg(value_of(cases[i].text) == cases[i].value, "%s", cases[i].text);
    }
}

TEST(a_bad_expression_is_refused_with_its_place) {
    const char *const cases[][2] = {{"", "character 1 of \"\", an integer, a field or a ( is"},
                                    {"count +", "character 8 of \"count +\", an integer"},
                                    {"count / 2", "one of + - * is missing"},
                                    {"coun", "no such field"},
                                    {"counts", "no such field"},
                                    {"(1", ") is missing"},
                                    {"extent[1", "] is missing"},
                                    {"010", "starts with 0"},
                                    {"9223372036854775808", "an integer overflows"},
                                    {"real", "no integer"},
                                    {"extent", "an array has no index"},
                                    {"count[0]", "a single integer has an index"},
                                    {"bytes[0]", "does not come before this field"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        FAILS(build_sample(cases[i][0]), DEVSYM_ERROR_ARGUMENT, cases[i][1]);
    }
}

TEST(an_expression_has_limits_of_length_and_depth) {
    char *text = NEW(char, 257);
    memset(text, ' ', 254);
    text[254] = '7';
    ck_assert_int_eq(value_of(text), 7);
    text[255] = ' ';
    FAILS(build_sample(text), DEVSYM_ERROR_LIMIT, "more than 255 bytes");
    ck_assert_int_eq(value_of("((((((((((((((((7))))))))))))))))"), 7);
    FAILS(build_sample("(((((((((((((((((7)))))))))))))))))"), DEVSYM_ERROR_LIMIT,
          "deeper than 16");
}

/* ---- Bad layouts ---------------------------------------------------------------------------- */

static devsym_status build_beside_a_count(devsym_field field) {
    const devsym_field fields[] = {field_of("n", DEVSYM_FIELD_VALUE, 0, "int64", NULL), field};
    const devsym_layout layout = {"pair", 16, 8, fields, 2, sizeof(devsym_field)};
    return build(&layout, 1);
}

#define REFUSES(change, status, text)                                          \
    do {                                                                       \
        devsym_field f = field_of("p", DEVSYM_FIELD_ARRAY, 8, "float32", "n"); \
        change;                                                                \
        FAILS(build_beside_a_count(f), DEVSYM_ERROR_##status, text);           \
    } while (0)

TEST(a_bad_field_is_refused_by_name) {
    OK(build_beside_a_count(field_of("p", DEVSYM_FIELD_ARRAY, 8, "float32", "n")));
    REFUSES(f.name = NULL, ARGUMENT, "field 1 of pair is no C identifier");
    REFUSES(f.name = "a b", ARGUMENT, "no C identifier");
    REFUSES(f.name = "n", ARGUMENT, "pair.n is given twice");
    REFUSES(memset(&f.kind, 1, sizeof f.kind), ARGUMENT, "unknown kind");
    REFUSES(f.offset = 0, ARGUMENT, "pair.p overlaps n");
    REFUSES(f.offset = 4, ARGUMENT, "pair.p is not aligned");
    REFUSES(f.offset = 16, ARGUMENT, "does not fit");
    REFUSES(f.offset = SIZE_MAX - 7, ARGUMENT, "does not fit");
    REFUSES(f.element = NULL, ARGUMENT, "has no element type");
    REFUSES(f.element = "float", NOT_FOUND, "\"float\", which is no number");
    REFUSES(f.count = NULL, ARGUMENT, "has no count");
    REFUSES(f.length = 2, ARGUMENT, "does not apply");
    REFUSES(f.options = 16, ARGUMENT, "does not apply");
    REFUSES(f.options = DEVSYM_FIELD_INPUT | DEVSYM_FIELD_SCRATCH, ARGUMENT, "only one of");
    REFUSES(f.alignment = 48, ARGUMENT, "no power of two");
    REFUSES(f.kind = DEVSYM_FIELD_CHILD, ARGUMENT, "must be a struct");
    REFUSES(f.kind = DEVSYM_FIELD_STRING, ARGUMENT, "takes no element type");
    REFUSES(f.kind = DEVSYM_FIELD_VALUE, ARGUMENT, "takes no count");
    REFUSES((f.kind = DEVSYM_FIELD_VALUE, f.count = NULL, f.length = SIZE_MAX / 2), ARGUMENT,
            "does not fit");
}

TEST(a_bad_layout_is_refused) {
    const devsym_field self = field_of("inner", DEVSYM_FIELD_VALUE, 0, "a", NULL);
    const size_t bytes = sizeof self;
    const struct {
        devsym_layout layout;
        const char *text;
    } cases[] = {{{"1a", 8, 8, NULL, 0, 0}, "no C identifier"},
                 {{"int8", 8, 8, NULL, 0, 0}, "two types are called int8"},
                 {{"a", 0, 8, NULL, 0, 0}, "a size of 0"},
                 {{"a", 12, 8, NULL, 0, 0}, "a size of 12"},
                 {{"a", 8192, 8192, NULL, 0, 0}, "up to 4096"},
                 {{"a", 8, 8, NULL, 1, bytes}, "NULL `fields`"},
                 {{"a", 8, 8, &self, 1, 0}, "`field_bytes`"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        FAILS(build(&cases[i].layout, 1), DEVSYM_ERROR_ARGUMENT, cases[i].text);
    }
    const devsym_layout loop = {"a", 8, 8, &self, 1, bytes}, wide = {"a", 8, 8, &self, 4097, bytes};
    FAILS(build(&loop, 1), DEVSYM_ERROR_LIMIT, "its own member");
    FAILS(build(&wide, 1), DEVSYM_ERROR_LIMIT, "more than 4096 fields");
    FAILS(build(&loop, 4097), DEVSYM_ERROR_LIMIT, "1 to 4096 types");
    FAILS(build(&loop, 0), DEVSYM_ERROR_ARGUMENT, "1 to 4096 types");
    FAILS(build(NULL, 1), DEVSYM_ERROR_ARGUMENT, "`layouts` is NULL");
    ck_assert_ptr_null(types[0]);
    devsym_free_types(DEVSYM_TYPE_OF(built_matrix));
}

/* Each struct is the only member of the one before or after it, and the innermost has a string. */
static devsym_status build_nest(int depth, bool is_outermost_first) {
    char names[MAX_TYPES][24];
    devsym_field fields[MAX_TYPES];
    devsym_layout layouts[MAX_TYPES];
    for (int i = 0; i < depth; i++) {
        (void)snprintf(names[i], sizeof names[i], "level%d", i);
        fields[i] = i ? field_of("inner", DEVSYM_FIELD_VALUE, 0, names[i - 1], NULL)
                      : field_of("text", DEVSYM_FIELD_STRING, 0, NULL, NULL);
        const devsym_layout layout = {names[i], 8, 8, &fields[i], 1, sizeof *fields};
        layouts[is_outermost_first ? depth - 1 - i : i] = layout;
    }
    return build(layouts, (size_t)depth);
}

TEST(members_nest_32_deep_in_any_order) {
    for (int order = 0; order < 2; order++) {
        FAILS(build_nest(34, order), DEVSYM_ERROR_LIMIT, "more than 32 deep");
        OK(build_nest(33, order));
    }
    const char *text = "deep";
    OK(devsym_register_object(registry, "nest", types[0], (void *)&text));
    OK(devsym_upload(registry, "nest"));
    ck_assert_uint_eq(STAT(PAYLOAD_BYTES), 5);
}

static int allocations_left;

static bool fail_an_allocation(devsym__fault_kind kind) {
    return kind == DEVSYM__FAULT_HOST_ALLOCATION && allocations_left-- == 0;
}

TEST(a_build_survives_each_failed_allocation) {
    int failures = 0;
    for (bool has_failed = true; has_failed; failures += has_failed) {
        allocations_left = failures;
        devsym__fault_hook = fail_an_allocation;
        const devsym_status status = build_nodes();
        devsym__fault_hook = NULL;
        has_failed = allocations_left < 0;
        ck_assert(has_failed ? status == DEVSYM_ERROR_NO_MEMORY && !types[0] : status == DEVSYM_OK);
    }
    ck_assert_int_gt(failures, 10);
}
