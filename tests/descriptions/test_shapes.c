/* Arrays in the shapes that real codes have. Each goes up, is edited by a kernel, and comes back.
 */
#include "support/cases.h"

#include <stdio.h>

static void upload(void) {
    OK(devsym_upload_all(registry));
}

static void download(void) {
    OK(devsym_download_all(registry));
}

DEVSYM_GLOBAL(ragged, shapes_ragged);

DEVSYM_KERNEL(bump_rows, size_t i) {
    for (int k = 0; k < shapes_ragged.length[i]; k++) {
        shapes_ragged.row[i][k] += 100;
    }
}

SIZED_TEST(ragged_rows_with_an_empty_one_left_uninitialised) {
    ragged *table = new_ragged(n);
    int *cells = table->row[0];
    table->length[5] = 0;
    table->row[5] = WILD(int);
    REGISTER("shapes_ragged", ragged, table);
    upload();
    ck_assert_uint_eq(STAT(PAYLOADS), 2 + n - 1);
    REQUIRE(ON_DEVICE("shapes_ragged", table->row[5]) == NULL);
    DEVSYM_LAUNCH(bump_rows, n);
    download();
    for (int i = 0; i < n; i++) {
        const int first = i * ROW_STRIDE, length = i == 5 ? 0 : 1 + i % 3;
        REQUIRE(table->length[i] == length);
        REQUIRE(table->row[i] == (i == 5 ? WILD(int) : cells + first));
        REQUIRE(is_sequence(cells + first, length, first + 100));
        REQUIRE(is_sequence(cells + first + length, ROW_STRIDE - length, first + length));
    }
}

typedef struct {
    int rows;
    int *offsets, *columns;
    double *values;
} sparse_matrix;

DEVSYM_TYPE(sparse_matrix, m) {
    DEVSYM_ARRAY(m->offsets, m->rows + 1);
    DEVSYM_ARRAY(m->columns, m->offsets[m->rows]);
    DEVSYM_ARRAY(m->values, m->offsets[m->rows]);
}

DEVSYM_GLOBAL(sparse_matrix, shapes_sparse);

DEVSYM_KERNEL(mark_entries, size_t row) {
    for (int k = shapes_sparse.offsets[row]; k < shapes_sparse.offsets[row + 1]; k++) {
        shapes_sparse.values[k] = 0.5 * (double)row + shapes_sparse.columns[k];
    }
}

SIZED_TEST(a_sparse_matrix_with_empty_rows) {
    sparse_matrix m = {n, NEW(int, n + 1), WILD(int), WILD(double)};
    REGISTER("shapes_sparse", sparse_matrix, &m);
    upload();
    download();
    REQUIRE_PAYLOADS(1, sizeof(int) * (n + 1));
    REQUIRE(m.columns == WILD(int) && m.values == WILD(double));

    for (int row = 0; row < n; row++) {
        m.offsets[row + 1] = m.offsets[row] + row % 3;
    }
    const int entries = m.offsets[n];
    m.columns = new_sequence(entries, 9);
    m.values = NEW(double, entries);
    upload();
    REQUIRE_PAYLOADS(3, sizeof(int) * (n + 1) + (sizeof(int) + sizeof(double)) * entries);
    DEVSYM_LAUNCH(mark_entries, n);
    download();
    for (int row = 0, k = 0; row < n; row++) {
        for (int j = 0; j < row % 3; j++, k++) {
            REQUIRE(m.values[k] == 0.5 * row + 9 + k);
        }
        REQUIRE(m.offsets[row + 1] == k);
    }
}

/* network > layers > heads. A head's length is in its layer, a layer's in the caller's context. */
typedef struct {
    int heads_per_layer;
} settings;

typedef struct {
    int *weights;
} head;

typedef struct {
    int width, has_bias;
    head *heads;
    int *bias;
} layer;

typedef struct {
    int_array embedding;
    layer *layers;
    int depth;
} network;

DEVSYM_TYPE(head, h) {
    DEVSYM_ARRAY(h->weights, DEVSYM_CONTEXT(layer)->width);
}

DEVSYM_TYPE(layer, l) {
    DEVSYM_ARRAY_OF(head, l->heads, DEVSYM_CONTEXT(settings)->heads_per_layer, DEVSYM_WITH(l));
    if (l->has_bias) {
        DEVSYM_ARRAY(l->bias, l->width);
    }
}

DEVSYM_TYPE(network, net) {
    DEVSYM_MEMBER(int_array, net->embedding);
    DEVSYM_ARRAY_OF(layer, net->layers, net->depth);
}

DEVSYM_GLOBAL(network, shapes_network);

DEVSYM_KERNEL(train, size_t i, int heads) {
    const layer *l = &shapes_network.layers[i];
    for (int k = 0; k < l->width; k++) {
        for (int h = 0; h < heads; h++) {
            l->heads[h].weights[k] += shapes_network.embedding.data[i];
        }
        if (l->has_bias) {
            l->bias[k] = -1;
        }
    }
}

SIZED_TEST(three_levels_with_lengths_from_parent_and_context) {
    const int depth = n / 8;
    const settings config = {2};
    network net = {*new_array(depth, 1), NEW(layer, depth), depth};
    size_t payloads = 2;
    for (int i = 0; i < depth; i++) {
        layer *l = &net.layers[i];
        l->width = 1 + i % 9;
        l->has_bias = i % 2;
        l->bias = l->has_bias ? NEW(int, l->width) : NULL;
        l->heads = NEW(head, 2);
        l->heads[0].weights = new_sequence(l->width, 0);
        l->heads[1].weights = new_sequence(l->width, 50);
        payloads += 3 + l->has_bias;
    }
    REGISTER("shapes_network", network, &net);
    OK(devsym_set_context(registry, "shapes_network", &config));
    upload();
    ck_assert_uint_eq(STAT(PAYLOADS), payloads);
    DEVSYM_LAUNCH(train, depth, 2);
    download();
    for (int i = 0; i < depth; i++) {
        const layer *l = &net.layers[i];
        REQUIRE(is_sequence(l->heads[0].weights, l->width, i + 1));
        REQUIRE(is_sequence(l->heads[1].weights, l->width, i + 51));
        REQUIRE(i % 2 ? is_filled(l->bias, l->width, -1) : !l->bias);
    }
}

typedef struct {
    char **lines;
    int count;
    void *blob;
    size_t blob_bytes;
} document;

DEVSYM_TYPE(document, d) {
    DEVSYM_ARRAY(d->lines, d->count);
    for (int i = 0; i < d->count; i++) {
        DEVSYM_STRING(d->lines[i]);
    }
    DEVSYM_BYTES(d->blob, d->blob_bytes);
}

DEVSYM_GLOBAL(document, shapes_document);

DEVSYM_KERNEL(capitalise, size_t i) {
    char *line = shapes_document.lines[i];
    unsigned char length = 0;
    for (; line && line[length]; length++) {
        line[length] = (char)(line[length] == 'w' ? 'W' : line[length]);
    }
    ((unsigned char *)shapes_document.blob)[i] += length;
}

SIZED_TEST(strings_and_untyped_bytes) {
    const size_t stride = 16;
    char *text = NEW(char, n *stride), expected[16];
    unsigned char *blob = NEW(unsigned char, n + 1);
    memset(blob, 1, n + 1);
    document d = {NEW(char *, n), n, blob, (size_t)n};
    for (int i = 1; i < n; i++) { /* line 0 is NULL, and line 1 is empty */
        d.lines[i] = text + stride * i;
        snprintf(d.lines[i], stride, "w%dw", i);
    }
    d.lines[1][0] = '\0';
    REGISTER("shapes_document", document, &d);
    upload();
    DEVSYM_LAUNCH(capitalise, n);
    blob[n] = 77;
    download();
    REQUIRE(!d.lines[0] && !d.lines[1][0] && blob[0] == 1 && blob[1] == 1 && blob[n] == 77);
    for (int i = 2; i < n; i++) {
        const int length = snprintf(expected, sizeof expected, "W%dW", i);
        REQUIRE(d.lines[i] == text + stride * i && strcmp(d.lines[i], expected) == 0);
        REQUIRE(blob[i] == 1 + length);
    }
}

typedef struct {
    int count;
    int values[];
} packet;

DEVSYM_TYPE(packet, p) {
    DEVSYM_FLEXIBLE(p->values, p->count);
}

typedef struct {
    packet *first, *second;
} mailbox;

DEVSYM_TYPE(mailbox, m) {
    DEVSYM_CHILD(packet, m->first);
    DEVSYM_CHILD(packet, m->second);
}

DEVSYM_GLOBAL(mailbox, shapes_mailbox);
DEVSYM_GLOBAL(packet, shapes_packet);

DEVSYM_KERNEL(add_packet, size_t i, packet *other) {
    shapes_mailbox.first->values[i] += other->count + shapes_mailbox.second->count;
    other->values[i] += 1;
}

static packet *new_packet(int count) {
    packet *p = (packet *)new_sequence(1 + count, -1);
    p->count = count;
    return p;
}

SIZED_TEST(flexible_members_in_children_and_objects) {
    mailbox box = {new_packet(n), new_packet(0)};
    packet *object = new_packet(n + 1);
    REGISTER("shapes_mailbox", mailbox, &box);
    REGISTER_OBJECT("object", packet, object);
    object->count = 2;
    upload();
    object->count = n;
    upload();
    packet *device_object = (packet *)device_address("object", NULL);
    DEVSYM_LAUNCH(add_packet, n, device_object);
    download();
    REQUIRE(is_sequence(box.first->values, n, n) && box.second->count == 0);
    REQUIRE(is_sequence(object->values, n, 1) && object->values[n] == n);
}

TEST(a_global_has_no_room_for_a_flexible_member) {
    REGISTER("shapes_packet", packet, new_packet(4));
    FAILS(devsym_upload_all(registry), DEVSYM_ERROR_DESCRIPTION, "values");
}

typedef struct {
    int is_list;
    union {
        int64_t number;
        int_array list;
    } as;
} variant;

DEVSYM_TYPE(variant, v) {
    if (v->is_list) {
        DEVSYM_MEMBER(int_array, v->as.list);
    }
}

typedef struct {
    variant *items;
    int count;
} variants;

DEVSYM_TYPE(variants, v) {
    DEVSYM_ARRAY_OF(variant, v->items, v->count);
}

DEVSYM_GLOBAL(variants, shapes_variants);

DEVSYM_KERNEL(bump_variant, size_t i) {
    variant *v = &shapes_variants.items[i];
    if (v->is_list) {
        v->as.list.data[0] += 5;
    } else {
        v->as.number += 5;
    }
}

SIZED_TEST(a_tagged_union) {
    variants all = {NEW(variant, n), n};
    int *cells = new_sequence(n, 0);
    for (int i = 0; i < n; i++) {
        variant *v = &all.items[i];
        v->is_list = i % 2;
        if (v->is_list) {
            v->as.list.data = cells + i;
            v->as.list.count = 1;
        } else {
            v->as.number = (intptr_t)(cells + i); /* a number that looks like a pointer */
        }
    }
    REGISTER("shapes_variants", variants, &all);
    upload();
    DEVSYM_LAUNCH(bump_variant, n);
    download();
    for (int i = 0; i < n; i++) {
        const variant *v = &all.items[i];
        REQUIRE(i % 2 ? v->as.list.data == cells + i : v->as.number == (intptr_t)(cells + i) + 5);
        REQUIRE(cells[i] == i + 5 * (i % 2));
    }
}

typedef struct __attribute__((aligned(128))) {
    int value;
} cache_line;

typedef struct __attribute__((aligned(1024))) {
    int value;
} tile;

typedef struct {
    char *before, *between, *overlapping;
    cache_line *lines;
    tile *tiles;
    int count;
} mixed;

DEVSYM_TYPE(mixed, m) {
    DEVSYM_ARRAY(m->before, 3);
    DEVSYM_ARRAY(m->lines, m->count);
    DEVSYM_ARRAY(m->between, 7);
    DEVSYM_ARRAY(m->tiles, 1);
    DEVSYM_ARRAY(m->overlapping, 9);
}

DEVSYM_GLOBAL(mixed, shapes_mixed);

DEVSYM_KERNEL(fill_lines, size_t i) {
    const mixed *m = &shapes_mixed;
    m->lines[i].value = (int)i + m->before[2] + m->between[6] + m->tiles->value;
}

SIZED_TEST(over_aligned_elements_beside_odd_sized_ones) {
    const int count = n / 8;
    cache_line *lines = NEW(cache_line, count + 1) + 1;
    /* The payload of `lines` starts 5 bytes before them, at an odd address. */
    mixed m = {NEW(char, 3), NEW(char, 8) + 1, (char *)lines - 5, lines, NEW(tile, 1), count};
    m.before[2] = 1;
    m.between[6] = 2;
    m.tiles->value = 4;
    REGISTER("shapes_mixed", mixed, &m);
    upload();
    const mixed device = ON_DEVICE("shapes_mixed", m);
    REQUIRE((uintptr_t)device.lines % 128 == 0 && (uintptr_t)device.tiles % 1024 == 0);
    REQUIRE(device.overlapping + 5 == (char *)device.lines);
    DEVSYM_LAUNCH(fill_lines, count);
    download();
    for (int i = 0; i < count; i++) {
        REQUIRE(lines[i].value == i + 7);
    }
}

typedef struct {
    int *with_ghost; /* valid from index -1 */
    int *from_three; /* valid from index 3 */
    int count;
} shifted;

DEVSYM_TYPE(shifted, s) {
    DEVSYM_ARRAY(s->with_ghost, s->count + 1, DEVSYM_FIRST(-1));
    DEVSYM_ARRAY(s->from_three, s->count, DEVSYM_FIRST(3));
}

DEVSYM_GLOBAL(shifted, shapes_shifted);

DEVSYM_KERNEL(read_left_neighbour, size_t i) {
    shapes_shifted.from_three[i + 3] = shapes_shifted.with_ghost[(int)i - 1];
}

SIZED_TEST(slices_that_start_before_or_after_their_pointer) {
    int *ghosted = new_sequence(n + 1, 40), *late = NEW(int, n + 3);
    shifted s = {ghosted + 1, late, n};
    REGISTER("shapes_shifted", shifted, &s);
    upload();
    REQUIRE_PAYLOADS(2, sizeof(int) * (2 * n + 1));
    DEVSYM_LAUNCH(read_left_neighbour, n);
    ghosted[0] = late[2] = -1;
    download();
    REQUIRE(s.with_ghost == ghosted + 1 && s.from_three == late);
    REQUIRE(ghosted[0] == 40 && late[2] == -1 && is_sequence(late + 3, n, 40));
}
