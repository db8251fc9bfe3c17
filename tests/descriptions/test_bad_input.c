/* Bad input gets an error that says where, and changes nothing. */
#include "support/cases.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

typedef struct {
    int *data;
    int count;
} look_alike;

DEVSYM_TYPE(look_alike, a) {
    DEVSYM_ARRAY(a->data, a->count);
}

/* Each fault can be switched on by itself. */
typedef struct {
    double *values;
    int64_t count;
    double *view;
    double *scratch;
    int64_t scratch_count;
    double *roomy;
    int roomy_count, capacity;
} fragile;

DEVSYM_TYPE(fragile, f) {
    DEVSYM_ARRAY(f->values, f->count);
    DEVSYM_VIEW(f->view);
    DEVSYM_ARRAY(f->scratch, f->scratch_count, DEVSYM_SCRATCH);
    DEVSYM_ARRAY(f->roomy, f->roomy_count, DEVSYM_CAPACITY(f->capacity));
}

typedef struct {
    int *ids;
    int id_count;
} cell;

DEVSYM_TYPE(cell, c) {
    DEVSYM_ARRAY(c->ids, c->id_count);
}

typedef struct {
    cell *cells;
    int count;
} mesh;

DEVSYM_TYPE(mesh, m) {
    DEVSYM_ARRAY_OF(cell, m->cells, m->count);
}

typedef int_array copied_pointer;

DEVSYM_TYPE(copied_pointer, a) {
    int *local = a->data;
    DEVSYM_ARRAY(local, a->count);
}

DEVSYM_GLOBAL(int_array, bad_input_weights);
DEVSYM_GLOBAL(fragile, bad_input_fragile);

static int_array *upload_weights(void) {
    int_array *weights = new_array(10, 0);
    REGISTER("bad_input_weights", int_array, weights);
    OK(devsym_upload(registry, "bad_input_weights"));
    return weights;
}

TEST(an_unknown_name_suggests_the_nearest) {
    int_array *weights = new_array(10, 0);
    REGISTER_OBJECT("biases", int_array, new_array(1, 0));
    REGISTER_OBJECT("weights", int_array, weights);
    OK(devsym_upload_all(registry));
    void *out;
    const devsym_status missing = DEVSYM_ERROR_NOT_FOUND;
    const char *hint = "did you mean \"weights\"?";
    FAILS(devsym_upload(registry, "wieghts"), missing, hint);
    FAILS(devsym_upload(registry, "wieghts"), missing, "\"wieghts\"");
    FAILS(devsym_download(registry, "weight"), missing, hint);
    FAILS(devsym_retain(registry, "Weights"), missing, hint);
    FAILS(devsym_release(registry, "weightss"), missing, hint);
    FAILS(devsym_set_context(registry, "weight", NULL), missing, hint);
    FAILS(devsym_upload_range(registry, "weight", weights->data, 4), missing, hint);
    FAILS(devsym_download_range(registry, "weight", weights->data, 4), missing, hint);
    FAILS(devsym_download_copy(registry, "weight", &out), missing, hint);
    FAILS(devsym_device_pointer(registry, "weight", NULL, &out), missing, hint);
    FAILS(devsym_device_value(registry, "weight", weights, sizeof *weights), missing, hint);
    FAILS(devsym_swap(registry, "biases", "weight"), missing, hint);
    FAILS(devsym_register(registry, "bad_input_weight", DEVSYM_TYPE_OF(int_array), weights),
          missing, "did you mean \"bad_input_weights\"?");
    ck_assert_uint_eq(STAT(SYMBOLS), 2);
}

TEST(a_name_is_registered_once) {
    int_array *other = new_array(3, 50);
    const devsym_type *type = DEVSYM_TYPE_OF(int_array);
    const char *name = "bad_input_weights";
    upload_weights();
    FAILS(devsym_register(registry, name, type, other), DEVSYM_ERROR_EXISTS, name);
    FAILS(devsym_register_object(registry, name, type, other), DEVSYM_ERROR_EXISTS, name);
    OK(devsym_upload(registry, name));
    REQUIRE(device_has_sequence(name, 10, 0));

    devsym_registry *second;
    OK(devsym_open(&second, NULL));
    FAILS(devsym_register(second, name, type, other), DEVSYM_ERROR_EXISTS, name);
    OK(devsym_release(registry, name));
    OK(devsym_register(second, name, type, other));
    OK(devsym_close(second));
}

TEST(the_type_must_match_the_global) {
    const char *name = "bad_input_weights";
    fragile *host = NEW(fragile, 1);
    FAILS(devsym_register(registry, name, DEVSYM_TYPE_OF(look_alike), host), DEVSYM_ERROR_TYPE,
          "look_alike");
    FAILS(devsym_register(registry, name, DEVSYM_TYPE_OF(fragile), host), DEVSYM_ERROR_TYPE,
          "int_array");
    devsym_type grown = *DEVSYM_TYPE_OF(int_array); /* as from a file with an older header */
    grown.size_bytes = 24;
    FAILS(devsym_register(registry, name, &grown, host), DEVSYM_ERROR_TYPE, "24");
    ck_assert_uint_eq(STAT(SYMBOLS), 0);
    upload_weights();
}

TEST(null_arguments_are_refused) {
    int_array *weights = upload_weights();
    const devsym_type *type = DEVSYM_TYPE_OF(int_array);
    const char *name = "bad_input_weights", *no_name = NULL;
    const devsym_status statuses[] = {
        devsym_open(NULL, NULL),
        devsym_register(NULL, name, type, weights),
        devsym_register(registry, NULL, type, weights),
        devsym_register_object(registry, "object", NULL, weights),
        devsym_register_object(registry, "object", type, NULL),
        devsym_upload(NULL, name),
        devsym_upload(registry, NULL),
        devsym_upload_all(NULL),
        devsym_upload_list(registry, NULL, 1),
        devsym_upload_list(registry, &no_name, 1),
        devsym_download(registry, NULL),
        devsym_download_all(NULL),
        devsym_retain(registry, NULL),
        devsym_release(registry, NULL),
        devsym_trim(NULL),
        devsym_swap(registry, name, NULL),
        devsym_upload_range(registry, name, NULL, 4),
        devsym_download_copy(registry, name, NULL),
        devsym_device_pointer(registry, name, NULL, NULL),
        devsym_device_value(registry, name, NULL, sizeof *weights),
    };
    for (size_t i = 0; i < sizeof statuses / sizeof *statuses; i++) {
        ck_assert_msg(statuses[i] == DEVSYM_ERROR_ARGUMENT, "call %zu gave %s", i,
                      devsym_status_name(statuses[i]));
    }
    ck_assert_uint_eq(devsym_stat(NULL, DEVSYM_STAT_SYMBOLS), 0);
    ck_assert_uint_eq(STAT(SYMBOLS), 1);
}

TEST(a_bad_list_does_nothing) {
    int_array *weights = upload_weights();
    weights->data[0] = -1;
    for (int twice = 0; twice < 2; twice++) {
        const char *names[] = {"bad_input_weights", twice ? "bad_input_weights" : "absent"};
        const devsym_status status = twice ? DEVSYM_ERROR_ARGUMENT : DEVSYM_ERROR_NOT_FOUND;
        FAILS(devsym_upload_list(registry, names, 2), status, names[1]);
        FAILS(devsym_download_list(registry, names, 2), status, names[1]);
        FAILS(devsym_release_list(registry, names, 2), status, names[1]);
        REQUIRE(weights->data[0] == -1 && device_has_sequence("bad_input_weights", 10, 0));
    }
}

TEST(nothing_comes_back_before_an_upload) {
    int_array *weights = upload_weights(), *fresh = new_array(4, 0);
    REGISTER_OBJECT("fresh", int_array, fresh);
    weights->data[0] = -1;
    void *out = NULL;
    const devsym_status early = DEVSYM_ERROR_STATE;
    FAILS(devsym_download(registry, "fresh"), early, "fresh");
    FAILS(devsym_download_all(registry), early, "fresh");
    FAILS(devsym_download_copy(registry, "fresh", &out), early, "fresh");
    FAILS(devsym_download_range(registry, "fresh", fresh->data, 4), early, "fresh");
    FAILS(devsym_upload_range(registry, "fresh", fresh->data, 4), early, "fresh");
    FAILS(devsym_device_pointer(registry, "fresh", fresh->data, &out), early, "fresh");
    FAILS(devsym_swap(registry, "bad_input_weights", "fresh"), early, "fresh");
    REQUIRE(!out && weights->data[0] == -1 && is_sequence(fresh->data, 4, 0));
}

/* `broken` goes up in one call with a sound symbol that has changed; neither may change. */
static void require_refused(const fragile *broken, devsym_status status, const char *field,
                            const char *detail) {
    int_array *weights = upload_weights();
    fragile *host = NEW(fragile, 1);
    host->values = NEW(double, 4);
    host->values[3] = 2.5;
    host->count = 4;
    REGISTER("bad_input_fragile", fragile, host);
    OK(devsym_upload_all(registry));
    const fragile sound = *host;

    weights->data[0] = -1;
    *host = *broken;
    FAILS(devsym_upload_all(registry), status, field);
    FAILS(devsym_upload_all(registry), status, detail);
    REQUIRE_PAYLOADS(2, 72);
    REQUIRE(weights->data[0] == -1 && host->count == broken->count);

    *host = sound;
    host->values[3] = 0;
    OK(devsym_download_all(registry));
    REQUIRE(is_sequence(weights->data, 10, 0) && host->values[3] == 2.5);
    OK(devsym_release_list(registry, NULL, 0));
}

TEST(bad_counts_change_nothing) {
    fragile *broken = NEW(fragile, 1);
    broken->count = 4;
    require_refused(broken, DEVSYM_ERROR_DESCRIPTION, "\"bad_input_fragile\"", "values is NULL");
    broken->values = NEW(double, 4);
    broken->count = -3;
    require_refused(broken, DEVSYM_ERROR_DESCRIPTION, "values", "-3");
    broken->count = ((int64_t)1 << 61) + 1; /* wraps round to 8 bytes */
    require_refused(broken, DEVSYM_ERROR_DESCRIPTION, "values", "bad_input_fragile");
    broken->count = INT64_MAX;
    require_refused(broken, DEVSYM_ERROR_DESCRIPTION, "values", "bad_input_fragile");
}

TEST(a_count_above_its_capacity_changes_nothing) {
    fragile *broken = NEW(fragile, 1);
    broken->roomy = NEW(double, 9);
    broken->roomy_count = 9;
    broken->capacity = 8;
    require_refused(broken, DEVSYM_ERROR_DESCRIPTION, "roomy", "9");
}

TEST(a_view_into_nothing_changes_nothing) {
    fragile *broken = NEW(fragile, 1);
    broken->values = NEW(double, 8);
    broken->count = 4;
    broken->view = broken->values + 5;
    require_refused(broken, DEVSYM_ERROR_DESCRIPTION, "view", "bad_input_fragile");
}

TEST(lack_of_memory_changes_nothing) {
    fragile *broken = NEW(fragile, 1);
    broken->scratch_count = (int64_t)1 << 42;
    require_refused(broken, DEVSYM_ERROR_NO_MEMORY, "upload", "memory");
}

TEST(an_error_gives_the_path_to_the_field) {
    mesh host = {NEW(cell, 20), 20};
    host.cells[17].id_count = 4;
    REGISTER_OBJECT("mesh", mesh, &host);
    FAILS(devsym_upload(registry, "mesh"), DEVSYM_ERROR_DESCRIPTION,
          "upload \"mesh\": cells[17].ids is NULL but its count is 4");

    ragged *table = new_ragged(9);
    table->length[6] = -2;
    REGISTER_OBJECT("table", ragged, table);
    FAILS(devsym_upload(registry, "table"), DEVSYM_ERROR_DESCRIPTION, "row[6]");
    table->length = NULL; /* the description must stop before it reads from this */
    FAILS(devsym_upload(registry, "table"), DEVSYM_ERROR_DESCRIPTION, "length is NULL");
    REQUIRE_PAYLOADS(0, 0);
}

TEST(a_local_copy_of_a_pointer_is_refused) {
    REGISTER_OBJECT("copied", copied_pointer, new_array(4, 0));
    FAILS(devsym_upload(registry, "copied"), DEVSYM_ERROR_DESCRIPTION, "local");
}

TEST(a_range_that_sticks_out_of_a_root_is_refused) {
    int_array *root = NEW(int_array, 4);
    root->data = &root->count;
    root->count = 6;
    REGISTER_OBJECT("root", int_array, root);
    FAILS(devsym_upload(registry, "root"), DEVSYM_ERROR_DESCRIPTION, "data");
}

TEST(too_many_pointers_are_refused) {
    devsym_options options = DEVSYM_OPTIONS_INIT;
    options.max_pointers = 100;
    reopen_registry(&options);
    ragged *table = new_ragged(200);
    REGISTER_OBJECT("table", ragged, table);
    FAILS(devsym_upload(registry, "table"), DEVSYM_ERROR_LIMIT, "max_pointers");
    table->rows = 50;
    OK(devsym_upload(registry, "table"));
}

static void *fail_in_thread(void *saw_own_message) {
    const bool was_empty = devsym_error_message()[0] == '\0';
    (void)devsym_upload(registry, "theirs");
    *(bool *)saw_own_message = was_empty && strstr(devsym_error_message(), "theirs");
    return NULL;
}

TEST(each_thread_has_its_own_message) {
    FAILS(devsym_upload(registry, "mine"), DEVSYM_ERROR_NOT_FOUND, "mine");
    pthread_t thread;
    bool saw_own_message = false;
    REQUIRE(pthread_create(&thread, NULL, fail_in_thread, &saw_own_message) == 0);
    REQUIRE(pthread_join(thread, NULL) == 0);
    REQUIRE(saw_own_message && strstr(devsym_error_message(), "mine"));
    ck_assert_str_eq(devsym_status_name(DEVSYM_ERROR_SHAPE), "DEVSYM_ERROR_SHAPE");
}

TEST(a_failure_prints_nothing) {
    REGISTER_OBJECT("broken", int_array, new_slice(NULL, 4));
    FILE *capture = tmpfile();
    REQUIRE(capture);
    fflush(NULL);
    const int out = dup(STDOUT_FILENO), err = dup(STDERR_FILENO);
    dup2(fileno(capture), STDOUT_FILENO);
    dup2(fileno(capture), STDERR_FILENO);
    const devsym_status uploaded = devsym_upload_all(registry);
    const devsym_status closed = devsym_close(registry); /* with a symbol still registered */
    registry = NULL;
    fflush(NULL);
    dup2(out, STDOUT_FILENO);
    dup2(err, STDERR_FILENO);
    close(out);
    close(err);
    const off_t printed_bytes = lseek(fileno(capture), 0, SEEK_END);
    fclose(capture);
    REQUIRE(uploaded == DEVSYM_ERROR_DESCRIPTION && closed == DEVSYM_OK && printed_bytes == 0);
}
