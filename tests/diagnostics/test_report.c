/* devsym_report, DEVSYM_LOG and DEVSYM_LEAKS. diagnostics.sh gives a picture to Graphviz. */
#include "support/environment.h"
#include "support/producer.h"

#include <devsym/report.h>
#include <devsym/snapshot.h>
#include <stdarg.h>
#include <unistd.h>

typedef struct {
    int *ids;
    int count;
} report_cell;

DEVSYM_TYPE(report_cell, cell) {
    DEVSYM_ARRAY(cell->ids, cell->count);
}

typedef struct report_mesh {
    report_cell *cells, border;
    int cell_count;
    const char *title;
    double **rows;
    int *cursor;
    float *work;
    void *handle;
    struct report_mesh *next;
} report_mesh;

DEVSYM_DECLARE_TYPE(report_mesh);
DEVSYM_TYPE(report_mesh, mesh) {
    DEVSYM_ARRAY_OF(report_cell, mesh->cells, mesh->cell_count);
    DEVSYM_MEMBER(report_cell, mesh->border);
    DEVSYM_STRING(mesh->title);
    DEVSYM_ARRAY(mesh->rows, mesh->rows ? 2 : 0);
    for (int i = 0; mesh->rows && i < 2; i++) {
        DEVSYM_ARRAY(mesh->rows[i], 3, DEVSYM_INPUT);
    }
    DEVSYM_VIEW(mesh->cursor);
    DEVSYM_ARRAY(mesh->work, 5, DEVSYM_SCRATCH);
    DEVSYM_HOST_ONLY(mesh->handle);
    DEVSYM_CHILD(report_mesh, mesh->next);
}

typedef struct report_node {
    struct report_node *next;
} report_node;

DEVSYM_DECLARE_TYPE(report_node);
DEVSYM_TYPE(report_node, node) {
    DEVSYM_CHILD(report_node, node->next);
}

DEVSYM_GLOBAL(report_mesh, report_global);
DEVSYM_GLOBAL(devsym_array_f32, report_adopted);

/* Closes the file. The text lasts as long as the test. */
static const char *contents_of(FILE *file) {
    REQUIRE(file && fseek(file, 0, SEEK_END) == 0);
    const size_t size_bytes = (size_t)ftell(file);
    char *text = NEW(char, size_bytes + 1);
    rewind(file);
    REQUIRE(fread(text, 1, size_bytes, file) == size_bytes && fclose(file) == 0);
    return text;
}

static const char *report_of(const char *name, uint32_t flags) {
    FILE *file = tmpfile();
    OK(devsym_report(registry, name ? &name : NULL, name != NULL, flags, file));
    return contents_of(file);
}

static const char *printed(const char *format, ...) {
    char *text = NEW(char, 200);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, 200, format, arguments);
    va_end(arguments);
    return text;
}

static size_t count_lines(const char *text) {
    size_t count = 0;
    for (; *text; text++) {
        count += *text == '\n';
    }
    return count;
}

static report_cell new_cell(int count) {
    const report_cell cell = {NEW(int, count + 1), count};
    return cell;
}

static report_mesh *register_mesh(int cell_count) {
    report_mesh *mesh = NEW(report_mesh, 1);
    mesh->cells = NEW(report_cell, cell_count);
    mesh->cell_count = cell_count;
    for (int i = 0; i < cell_count; i++) {
        mesh->cells[i] = new_cell(2);
    }
    OK(devsym_register(registry, "report_global", DEVSYM_TYPE_OF(report_mesh), mesh));
    return mesh;
}

TEST(the_text_shows_each_field_under_its_parent) {
    report_mesh *mesh = register_mesh(2);
    CONTAINS(report_of(NULL, DEVSYM_REPORT_TEXT), "1 reference, not uploaded\n");
    mesh->border = new_cell(7);
    mesh->title = "hello";
    mesh->rows = NEW(double *, 2);
    mesh->rows[0] = NEW(double, 4);
    mesh->rows[1] = NEW(double, 4);
    mesh->cursor = mesh->border.ids + 3;
    mesh->next = mesh;
    OK(devsym_upload_all(registry));
    OK(devsym_retain(registry, "report_global"));
    void *cells = NULL, *root = NULL;
    OK(devsym_device_pointer(registry, "report_global", mesh->cells, &cells));
    OK(devsym_device_pointer(registry, "report_global", NULL, &root));
    const char *const parts[] = {printed("#1 \"report_global\": report_mesh global of 80 bytes, "
                                         "host %p, device %p, 2 references\n",
                                         (void *)mesh, root),
                                 printed("  cells: 2 x 16 = 32 bytes, host %p, device %p = #2\n",
                                         (void *)mesh->cells, cells),
                                 "    [0].ids: 2 x 4 = 8 bytes, host",
                                 "\n    [1].ids: 2 x 4 = 8 bytes, host",
                                 "\n  border: member of 16 bytes\n    .ids: 7 x 4 = 28 bytes",
                                 "= #5\n  title: 6 x 1 = 6 bytes, const",
                                 "\n  rows: 2 x 8 = 16 bytes",
                                 "\n    [0]: 3 x 8 = 24 bytes, input",
                                 "\n    [1]: 3 x 8 = 24 bytes, input",
                                 "\n  cursor: view",
                                 "= #5+12\n  work: 5 x 4 = 20 bytes, scratch, device",
                                 "\n  handle: host-only field of 8 bytes\n  next: 1 x 80",
                                 "= #1\n#2: payload of 32 bytes",
                                 "#10: scratch of 20 bytes",
                                 "in the registry: 1 symbol, 9 payloads of 166 bytes"};
    /* A report must not read what the user may have freed. */
    memset(mesh, 0xFF, sizeof *mesh);
    const char *text = report_of(NULL, DEVSYM_REPORT_TEXT);
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        CONTAINS(text, parts[i]);
        text = strstr(text, parts[i]);
    }
}

TEST(sharing_shows_in_both_formats) {
    report_mesh *mesh = register_mesh(0), *other = NEW(report_mesh, 1);
    mesh->border = new_cell(8);
    report_cell half = {mesh->border.ids + 4, 4};
    other->next = mesh;
    OK(devsym_register_object(registry, "half", DEVSYM_TYPE_OF(report_cell), &half));
    OK(devsym_register_object(registry, "other", DEVSYM_TYPE_OF(report_mesh), other));
    OK(devsym_upload_all(registry));
    const char *text = report_of("half", DEVSYM_REPORT_TEXT);
    CONTAINS(text, "= #2+16\n");
    CONTAINS(text, "2 references, shared by \"report_global\", and \"half\"\n");
    CONTAINS(report_of("other", DEVSYM_REPORT_TEXT), ": struct of \"report_global\"");
    const char *picture = report_of(NULL, DEVSYM_REPORT_GRAPHVIZ);
    CONTAINS(picture, "n1 -> n4 [label=\"border.ids\\n8 x 4 = 32 bytes\"];");
    CONTAINS(picture, "n2 -> n4 [label=\"ids\\n4 x 4 = 16 bytes\\nat +16\"];");
    CONTAINS(picture, "n3 -> n1 [label=\"next");
    OK(devsym_release(registry, "report_global"));
    CONTAINS(report_of("other", DEVSYM_REPORT_TEXT), ": struct of a released symbol");
}

TEST(adoptions_and_exports_show) {
    loan *lent = lend(10);
    struct DLManagedTensorVersioned *tensor = NULL;
    OK(devsym_adopt_dlpack(registry, "report_adopted", DEVSYM_TYPE_OF(devsym_array_f32),
                           &lent->versioned, NULL));
    OK(devsym_export_dlpack(registry, "report_adopted", &tensor, NULL));
    const char *text = report_of(NULL, DEVSYM_REPORT_TEXT);
    CONTAINS(text, printed("\n  data: adopted, device %p = #2\n", (void *)lent->data));
    CONTAINS(
        text,
        printed("#2: adopted memory of 40 bytes, device %p, 2 references, in 1 exported tensor\n",
                (void *)lent->data));
    tensor->deleter(tensor);
}

TEST(a_symbol_restored_into_another_shape_shows_no_host_arrays) {
    report_mesh *mesh = register_mesh(2);
    void *buffer = NULL;
    size_t size_bytes = 0;
    OK(devsym_upload_all(registry));
    OK(devsym_save_buffer(registry, NULL, 0, &buffer, &size_bytes, NULL));
    mesh->cell_count = 0;
    OK(devsym_upload_all(registry));
    OK(devsym_restore_buffer(registry, NULL, 0, buffer, size_bytes, NULL));
    free(buffer);
    const char *text = report_of(NULL, DEVSYM_REPORT_TEXT);
    CONTAINS(text, "\n  cells: 2 x 16 = 32 bytes, device 0x");
    CONTAINS(text, "\n    [1].ids: 2 x 4 = 8 bytes, device 0x");
}

TEST(long_and_deep_structures_are_summed_up_unless_asked_for) {
    enum {
        COUNT = 50000
    };
    register_mesh(COUNT);
    report_node *list = NEW(report_node, 2 * COUNT);
    for (int i = 0; i < 2 * COUNT - 2; i += 2) {
        list[i].next = &list[i + 2];
    }
    OK(devsym_register_object(registry, "list", DEVSYM_TYPE_OF(report_node), list));
    OK(devsym_upload_all(registry));
    const char *brief = report_of(NULL, DEVSYM_REPORT_TEXT);
    CONTAINS(brief, "\n    ... 49996 more fields, 399968 bytes\n  border");
    CONTAINS(brief, "... 49994 more fields");
    ck_assert_uint_lt(count_lines(brief), 50);
    ck_assert_uint_lt(count_lines(report_of(NULL, DEVSYM_REPORT_GRAPHVIZ)), 50);
    const char *complete = report_of(NULL, DEVSYM_REPORT_COMPLETE);
    CONTAINS(complete, "\n    [49999].ids: ");
    CONTAINS(complete, " (depth 50000) ->next: NULL\n");
}

TEST(names_are_escaped) {
    OK(devsym_register_object(registry, "a\"b\\c\nd\x1b&lt;\xff\xed\xa0\x80\xc3\xa9\xc3",
                              DEVSYM_TYPE_OF(report_node), NEW(report_node, 1)));
    CONTAINS(report_of(NULL, DEVSYM_REPORT_TEXT),
             "#1 \"a\\\"b\\\\c\\x0ad\\x1b&lt;\\xff\\xed\\xa0\\x80\xc3\xa9\\xc3\": ");
    CONTAINS(report_of(NULL, DEVSYM_REPORT_GRAPHVIZ),
             "#1 a\\\\\\\"b\\\\\\\\c\\\\x0ad\\\\x1b&amp;lt;");
    char *longest = (char *)memset(NEW(char, 256), 1, 255);
    OK(devsym_register_object(registry, longest, DEVSYM_TYPE_OF(report_node), NEW(report_node, 1)));
    CONTAINS(report_of(longest, DEVSYM_REPORT_TEXT), "\\x01\\x01...\": ");
}

TEST(a_report_refuses_bad_arguments_and_notices_a_failed_write) {
    const char *const name = "nobody";
    char room[8];
    FILE *tiny = fmemopen(room, sizeof room, "w");
    FAILS(devsym_report(registry, &name, 1, 0, tiny), DEVSYM_ERROR_NOT_FOUND, "report \"nobody\"");
    FAILS(devsym_report(registry, NULL, 0, 4, tiny), DEVSYM_ERROR_ARGUMENT, "`flags`");
    FAILS(devsym_report(registry, NULL, 0, 0, NULL), DEVSYM_ERROR_ARGUMENT, "`file`");
    FAILS(devsym_report(NULL, NULL, 0, 0, tiny), DEVSYM_ERROR_ARGUMENT, "`registry`");
    FAILS(devsym_report(registry, NULL, 0, 0, tiny), DEVSYM_ERROR_IO, "writing failed");
    (void)fclose(tiny);
}

/* ---- The log -------------------------------------------------------------------------------- */

/* The file has no name by the time that this returns. */
static FILE *start_log(void) {
    char path[] = "/tmp/devsym-log-XXXXXX";
    const int descriptor = mkstemp(path);
    REQUIRE(descriptor >= 0);
    reopen_with("DEVSYM_LOG", path);
    REQUIRE(unlink(path) == 0);
    return fdopen(descriptor, "r");
}

TEST(the_log_has_a_line_for_each_transfer) {
    FILE *log = start_log();
    report_cell cell = new_cell(1000), other = new_cell(1);
    const char *const names[] = {"a\n", "b"};
    OK(devsym_register_object(registry, "a\n", DEVSYM_TYPE_OF(report_cell), &cell));
    OK(devsym_register_object(registry, "b", DEVSYM_TYPE_OF(report_cell), &other));
    OK(devsym_upload_all(registry));
    const char *const first =
        printed("devsym: upload of all symbols: %d bytes up, 0 down, ", (int)STAT(UPLOADED_BYTES));
    OK(devsym_download_range(registry, "a\n", cell.ids, 400));
    OK(devsym_download_async(registry, names, 2, NULL));
    OK(devsym_wait(registry, NULL));
    const char *const waited =
        printed("\ndevsym: wait: 0 bytes up, %d down, ", (int)STAT(DOWNLOADED_BYTES) - 400);
    FAILS(devsym_upload(registry, "c"), DEVSYM_ERROR_NOT_FOUND, "c");
    const char *text = contents_of(log);
    CONTAINS(text, first);
    CONTAINS(text, "\ndevsym: download_range \"a\\x0a\": 0 bytes up, 400 down, 1 device call, ");
    CONTAINS(text, "\ndevsym: download_async \"a\\x0a\" and 1 more: ");
    CONTAINS(text, waited);
    CONTAINS(text, "\ndevsym: DEVSYM_ERROR_NOT_FOUND: upload \"c\": ");
    ck_assert(strtod(strstr(text, "1 device call, ") + strlen("1 device call, "), NULL) > 0);
}

TEST(leaks_are_totalled_at_close) {
    REQUIRE(setenv("DEVSYM_LEAKS", "1", 1) == 0);
    FILE *log = start_log();
    REQUIRE(unsetenv("DEVSYM_LEAKS") == 0);
    for (int i = 0; i < 23; i++) {
        report_cell *cell = NEW(report_cell, 1);
        *cell = new_cell(10);
        OK(devsym_register_object(registry, printed("s%d", i), DEVSYM_TYPE_OF(report_cell), cell));
    }
    OK(devsym_upload_all(registry));
    OK(devsym_release(registry, "s0"));
    OK(devsym_retain(registry, "s1"));
    reopen_registry(NULL);
    const char *text = contents_of(log);
    CONTAINS(text,
             "devsym: left at close: 22 symbols, 22 payloads of 880 bytes, 0 exported tensors\n"
             "devsym:   \"s1\": 2 references, reaches 40 bytes\n");
    CONTAINS(text, "devsym:   and 2 more\n");
}

TEST(every_switch_takes_the_same_words) {
    static const char *const words[][2] = {
        {"0", "1"}, {"off", "on"}, {"False", "TRUE"}, {" no\t", "Yes \n"}, {"  ", " 1"}};
    report_cell cell = new_cell(4);
    for (size_t i = 0; i < 2 * sizeof words / sizeof *words; i++) {
        const char *word = words[i / 2][i % 2];
        reopen_with("DEVSYM_CHECK", word);
        OK(devsym_register_object(registry, "cell", DEVSYM_TYPE_OF(report_cell), &cell));
        OK(devsym_upload_all(registry));
        /* The check gives each payload a small allocation, in place of one large slab. */
        ck_assert_int_eq(STAT(RESERVED_BYTES) < 100000, i % 2);
        REQUIRE(setenv("DEVSYM_LEAKS", word, 1) == 0);
        FILE *log = start_log();
        REQUIRE(unsetenv("DEVSYM_LEAKS") == 0);
        reopen_registry(NULL);
        ck_assert_int_eq(strstr(contents_of(log), "left at close") != NULL, i % 2);
    }
}

/* What a failed call writes to `stream` with this DEVSYM_LOG. */
static const char *logged_to(FILE *stream, const char *value) {
    reopen_with("DEVSYM_LOG", value);
    FILE *file = tmpfile();
    const int saved = dup(fileno(stream));
    REQUIRE(file && saved >= 0 && fflush(stream) == 0 && dup2(fileno(file), fileno(stream)) >= 0);
    const devsym_status status = devsym_upload(registry, "nobody");
    REQUIRE(dup2(saved, fileno(stream)) >= 0 && close(saved) == 0);
    REQUIRE(status == DEVSYM_ERROR_NOT_FOUND && access(value, F_OK) != 0);
    return contents_of(file);
}

TEST(a_word_for_the_log_names_no_file) {
    ck_assert_str_eq(logged_to(stderr, "off"), "");
    CONTAINS(logged_to(stderr, "true"), "upload \"nobody\"");
    CONTAINS(logged_to(stderr, "stderr"), "upload \"nobody\"");
    CONTAINS(logged_to(stdout, " STDOUT"), "upload \"nobody\"");
}

TEST(messages_escape_the_control_characters_of_names) {
    OK(devsym_register_object(registry, "ab\x1b[2J", DEVSYM_TYPE_OF(report_node),
                              NEW(report_node, 1)));
    FAILS(devsym_upload(registry, "ab\n[2J"), DEVSYM_ERROR_NOT_FOUND, "upload \"ab\\x0a[2J\": ");
    CONTAINS(devsym_error_message(), "\"ab\\x1b[2J\"");
    FAILS(devsym_upload(registry, "\xc3\xa9\xff"), DEVSYM_ERROR_NOT_FOUND, "\"\xc3\xa9\\xff\"");
    FAILS(devsym_upload(registry, (char *)memset(NEW(char, 256), 1, 255)), DEVSYM_ERROR_NOT_FOUND,
          "\\x01...\": no symbol of this name");
}

TEST(a_senseless_setting_fails_the_open) {
    devsym_registry *other = NULL;
    FAILS(open_with(&other, "DEVSYM_CHECK", "sometimes"), DEVSYM_ERROR_ARGUMENT,
          "DEVSYM_CHECK is \"sometimes\"");
    FAILS(open_with(&other, "DEVSYM_LEAKS", "sometimes"), DEVSYM_ERROR_ARGUMENT,
          "DEVSYM_LEAKS is \"sometimes\"");
    FAILS(open_with(&other, "DEVSYM_LOG", "."), DEVSYM_ERROR_IO, "DEVSYM_LOG names the file \".\"");
    ck_assert_ptr_null(other);
}
