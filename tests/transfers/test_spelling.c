/* A kernel may switch a statement off. What becomes of its pointer depends on the bytes that are
 * there, never on how the statement is written. */
#include "support/device_memory.h"
#include "support/paths.h"
#include "support/snapshots.h"

typedef union {
    int *list;
    intptr_t number;
} slot;

enum {
    SLOTS = 3,
    LIST_INTS = 4
};

/* The first `used` slots hold lists, both those in the struct and those that it points to. */
typedef struct {
    int spelling, used;
    slot own[SLOTS];
    slot *far;
} rack;

DEVSYM_TYPE(slot, s) {
    DEVSYM_ARRAY(s->list, LIST_INTS);
}

#define NTH(slots, n) slots[n]

enum {
    SPELLINGS = 6
};

DEVSYM_TYPE(rack, r) {
    DEVSYM_ARRAY(r->far, SLOTS);
    for (int i = 0; i < 2 * r->used; i++) {
        slot *slots = i % 2 ? r->far : r->own, *one = slots + i / 2;
        switch (r->spelling) {
        case 0:
            DEVSYM_ARRAY(slots[i / 2].list, LIST_INTS);
            break;
        case 1:
            DEVSYM_ARRAY(one->list, LIST_INTS);
            break;
        case 2:
            DEVSYM_ARRAY(one[0].list, LIST_INTS);
            break;
        case 3:
            DEVSYM_ARRAY((*(slots + i / 2)).list, LIST_INTS);
            break;
        case 4:
            DEVSYM_ARRAY(NTH(slots, i / 2).list, LIST_INTS);
            break;
        default:
            DEVSYM_MEMBER(slot, *one);
        }
    }
}

/* Uploads a full rack, and then takes the last slots out of use on the device. */
static rack *upload_and_switch_off(int spelling) {
    release_all();
    rack *r = NEW(rack, 1);
    r->spelling = spelling;
    r->used = SLOTS;
    r->far = NEW(slot, SLOTS);
    for (int i = 0; i < SLOTS; i++) {
        r->own[i].list = NEW(int, LIST_INTS);
        r->far[i].list = NEW(int, LIST_INTS);
    }
    REGISTER_OBJECT("rack", rack, r);
    OK(path_upload());
    rack *device = DEVICE_STRUCT(rack, "rack");
    for (int i = 0; i < SLOTS; i++) {
        fill_on_device(PEEK(device->own[i].list), LIST_INTS, 7);
    }
    POKE(device->used, SLOTS - 1);
    return r;
}

static slot *last_slot(rack *r, bool is_far) {
    return (is_far ? r->far : r->own) + SLOTS - 1;
}

static slot *last_slot_on_device(bool is_far) {
    rack *device = DEVICE_STRUCT(rack, "rack");
    return (is_far ? PEEK(device->far) : device->own) + SLOTS - 1;
}

PATH_TEST(an_untouched_pointer_stays_the_hosts) {
    for (int spelling = 0; spelling < SPELLINGS; spelling++) {
        rack *r = upload_and_switch_off(spelling);
        const int *own = last_slot(r, false)->list, *far = last_slot(r, true)->list;
        for (int round = 0; round < 2; round++) {
            OK(path_download());
            REQUIRE(r->used == SLOTS - 1 && is_filled(r->own[0].list, LIST_INTS, 7));
            REQUIRE(last_slot(r, false)->list == own && last_slot(r, true)->list == far);
            REQUIRE(is_filled(own, LIST_INTS, 0));
        }
        OK(devsym_download_range(registry, "rack", r, sizeof *r));
        OK(devsym_download_range(registry, "rack", r->far, sizeof *r->far * SLOTS));
        REQUIRE(last_slot(r, false)->list == own && last_slot(r, true)->list == far);
    }
}

PATH_TEST(an_untouched_pointer_is_saved_as_null) {
    for (int spelling = 0; spelling < SPELLINGS; spelling++) {
        upload_and_switch_off(spelling);
        const snapshot saved = save_all();
        release_all();
        REGISTER_OBJECT("rack", rack, NEW(rack, 1));
        OK(restore_all(saved));
        REQUIRE(!PEEK(last_slot_on_device(false)->list) && !PEEK(last_slot_on_device(true)->list));
    }
}

PATH_TEST(a_pointer_that_a_kernel_cleared_becomes_null) {
    for (int choice = 0; choice < 2 * SPELLINGS; choice++) {
        const bool is_far = choice % 2;
        rack *r = upload_and_switch_off(choice / 2);
        const int *other = last_slot(r, !is_far)->list;
        POKE(last_slot_on_device(is_far)->list, NULL);
        OK(path_download());
        REQUIRE(!last_slot(r, is_far)->list && last_slot(r, !is_far)->list == other);
    }
}

/* Each takes the number to the host, or refuses. */
static devsym_status by_download(rack *r, bool is_far, intptr_t number) {
    const rack before = *r;
    const intptr_t old_number = last_slot(r, is_far)->number;
    const devsym_status status = path_download();
    if (status == DEVSYM_OK) {
        REQUIRE(r->used == SLOTS - 1 && last_slot(r, is_far)->number == number);
    } else {
        REQUIRE(IS_AS_REMEMBERED(r, 1, &before) && last_slot(r, is_far)->number == old_number);
        REQUIRE(is_filled(r->own[0].list, LIST_INTS, 0));
    }
    return status;
}

static devsym_status by_copy(rack *r, bool is_far, intptr_t number) {
    (void)r;
    void *copy = NULL;
    const devsym_status status = devsym_download_copy(registry, "rack", &copy);
    REQUIRE(status != DEVSYM_OK || last_slot((rack *)copy, is_far)->number == number);
    devsym_free_copy(copy);
    return status;
}

static devsym_status by_snapshot(rack *r, bool is_far, intptr_t number) {
    (void)r;
    snapshot saved = {NULL, 0};
    const devsym_status status =
        devsym_save_buffer(registry, NULL, 0, (void **)&saved.bytes, &saved.size_bytes, NULL);
    if (status == DEVSYM_OK) {
        OK(restore_all(saved));
        REQUIRE(PEEK(last_slot_on_device(is_far)->number) == number);
    }
    free(saved.bytes);
    return status;
}

static void overwrite_in_every_spelling(devsym_status (*carry)(rack *, bool, intptr_t)) {
    static const intptr_t numbers[] = {42, -1};
    for (int choice = 0; choice < 4; choice++) {
        const bool is_far = choice % 2;
        devsym_status first = DEVSYM_OK;
        for (int spelling = 0; spelling < SPELLINGS; spelling++) {
            rack *r = upload_and_switch_off(spelling);
            POKE(last_slot_on_device(is_far)->number, numbers[choice / 2]);
            const devsym_status status = carry(r, is_far, numbers[choice / 2]);
            first = spelling == 0 ? status : first;
            REQUIRE(status == DEVSYM_OK || status == DEVSYM_ERROR_DEVICE_DATA);
            ck_assert_int_eq(status, first);
        }
    }
}

PATH_TEST(a_number_in_a_pointers_place_is_downloaded_or_refused) {
    overwrite_in_every_spelling(by_download);
}

PATH_TEST(a_number_in_a_pointers_place_is_copied_or_refused) {
    overwrite_in_every_spelling(by_copy);
}

PATH_TEST(a_number_in_a_pointers_place_is_saved_or_refused) {
    overwrite_in_every_spelling(by_snapshot);
}

PATH_TEST(a_statement_switched_on_over_a_number_is_refused) {
    for (int spelling = 0; spelling < SPELLINGS; spelling++) {
        rack *r = upload_and_switch_off(spelling);
        r->used = SLOTS - 1;
        last_slot(r, false)->number = last_slot(r, true)->number = 42;
        OK(path_upload());
        POKE(DEVICE_STRUCT(rack, "rack")->used, SLOTS);
        FAILS(path_download(), DEVSYM_ERROR_DEVICE_DATA, "list");
        REQUIRE(r->used == SLOTS - 1 && last_slot(r, false)->number == 42);
    }
}
