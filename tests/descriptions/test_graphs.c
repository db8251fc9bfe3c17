/* Linked structures: trees, cycles, views, and pointers to roots. */
#include "support/cases.h"

#include <pthread.h>

typedef struct tree tree;
typedef struct branch branch;

struct branch {
    branch *parent, *left, *right;
    tree *owner;
    int value;
};

struct tree {
    branch *top;
    int bonus;
};

DEVSYM_DECLARE_TYPE(tree);

DEVSYM_TYPE(branch, b) {
    DEVSYM_VIEW(b->parent);
    DEVSYM_CHILD(branch, b->left);
    DEVSYM_CHILD(branch, b->right);
    DEVSYM_CHILD(tree, b->owner);
}

DEVSYM_TYPE(tree, t) {
    DEVSYM_CHILD(branch, t->top);
}

DEVSYM_GLOBAL(tree, graphs_tree);

/* Branches are numbered from 1 as in a heap, so the bits of a number are the way down to it. */
DEVSYM_KERNEL(measure_depth, size_t i) {
    int bit = 0;
    while ((i + 1) >> (bit + 1)) {
        bit++;
    }
    branch *b = graphs_tree.top;
    while (bit-- > 0) {
        b = ((i + 1) >> bit & 1) ? b->right : b->left;
    }
    b->value = b->owner == &graphs_tree ? b->owner->bonus : -1;
    for (const branch *up = b->parent; up; up = up->parent) {
        b->value++;
    }
}

SIZED_TEST(a_tree_with_parent_links_and_pointers_to_the_root) {
    const int count = n / 4;
    branch *b = NEW(branch, count + 1);
    tree host = {&b[1], 100};
    for (int i = 1; i <= count; i++) {
        b[i].owner = &host;
        if (i > 1) {
            b[i].parent = &b[i / 2];
            *(i % 2 ? &b[i / 2].right : &b[i / 2].left) = &b[i];
        }
    }
    REGISTER("graphs_tree", tree, &host);
    OK(devsym_upload_all(registry));
    ck_assert_uint_eq(STAT(PAYLOAD_BYTES), sizeof(branch) * count);
    DEVSYM_LAUNCH(measure_depth, count);
    OK(devsym_download_all(registry));
    REQUIRE(host.top == &b[1] && !b[1].parent && b[1].value == 100);
    for (int i = 2; i <= count; i++) {
        REQUIRE(b[i].value == b[i / 2].value + 1);
        REQUIRE(b[i].parent == &b[i / 2] && b[i].owner == &host);
        REQUIRE((i % 2 ? b[i / 2].right : b[i / 2].left) == &b[i]);
    }
}

typedef struct team team;

typedef struct {
    team *plays_for;
    int goals;
} player;

struct team {
    player *players;
    int count;
    team *rival;
};

DEVSYM_DECLARE_TYPE(team);

DEVSYM_TYPE(player, p) {
    DEVSYM_CHILD(team, p->plays_for);
}

DEVSYM_TYPE(team, t) {
    DEVSYM_ARRAY_OF(player, t->players, t->count);
    DEVSYM_CHILD(team, t->rival);
}

DEVSYM_GLOBAL(team, graphs_home);
DEVSYM_GLOBAL(team, graphs_away);

DEVSYM_KERNEL(score, size_t i) {
    player *guest = &graphs_home.rival->players[i];
    guest->goals = (int)i + (graphs_home.rival == &graphs_away);
    guest->plays_for->rival->players[i].goals = 7;
}

static team *new_rivals(int count) {
    team *teams = NEW(team, 2);
    for (int t = 0; t < 2; t++) {
        teams[t].players = NEW(player, count);
        teams[t].count = count;
        teams[t].rival = &teams[1 - t];
        for (int i = 0; i < count; i++) {
            teams[t].players[i].plays_for = &teams[t];
        }
    }
    return teams;
}

static void require_goals(const team *t, int first, int step) {
    for (int i = 0; i < t->count; i++) {
        REQUIRE(t->players[i].goals == first + step * i && t->players[i].plays_for == t);
    }
    REQUIRE(t->rival != t && t->rival->rival == t);
}

SIZED_TEST(mutually_recursive_types) {
    team *teams = new_rivals(n / 2);
    REGISTER("graphs_home", team, &teams[0]);
    OK(devsym_upload_all(registry));
    REQUIRE_PAYLOADS(3, sizeof(team) + 2 * sizeof(player) * (n / 2));
    DEVSYM_LAUNCH(score, n / 2);
    OK(devsym_download_all(registry));
    require_goals(&teams[0], 7, 0);
    require_goals(&teams[1], 0, 1);
}

SIZED_TEST(a_pointer_to_another_symbol_is_its_device_address) {
    team *teams = new_rivals(n / 2);
    REGISTER("graphs_home", team, &teams[0]);
    REGISTER("graphs_away", team, &teams[1]);
    OK(devsym_upload_all(registry));
    REQUIRE_PAYLOADS(2, 2 * sizeof(player) * (n / 2));
    DEVSYM_LAUNCH(score, n / 2);
    OK(devsym_download(registry, "graphs_home"));
    require_goals(&teams[0], 7, 0);
    require_goals(&teams[1], 0, 0);
    OK(devsym_download(registry, "graphs_away"));
    require_goals(&teams[1], 1, 1);
}

SIZED_TEST(a_copy_brings_the_symbols_that_it_points_to) {
    team *teams = new_rivals(n / 2);
    REGISTER("graphs_home", team, &teams[0]);
    REGISTER("graphs_away", team, &teams[1]);
    OK(devsym_upload_all(registry));
    DEVSYM_LAUNCH(score, n / 2);
    void *copy;
    OK(devsym_download_copy(registry, "graphs_home", &copy));
    require_goals((team *)copy, 7, 0);
    require_goals(((team *)copy)->rival, 1, 1);
    require_goals(&teams[1], 0, 0);
    devsym_free_copy(copy);
}

TEST(symbols_that_are_pointed_to_cannot_be_swapped) {
    team *teams = new_rivals(3);
    const player *home_players = teams[0].players;
    REGISTER("graphs_home", team, &teams[0]);
    REGISTER("graphs_away", team, &teams[1]);
    OK(devsym_upload_all(registry));
    REQUIRE(devsym_swap(registry, "graphs_home", "graphs_away") != DEVSYM_OK);
    REQUIRE(strstr(devsym_error_message(), "graphs_"));
    OK(devsym_download_all(registry));
    REQUIRE(teams[0].players == home_players);
    require_goals(&teams[0], 0, 0);
}

typedef struct {
    int *begin, *end, *into_self;
    int fixed[4];
} window;

DEVSYM_TYPE(window, w) {
    DEVSYM_VIEW(w->begin);
    DEVSYM_VIEW(w->end);
    DEVSYM_VIEW(w->into_self);
}

TEST(views_reach_other_symbols_and_their_own_struct) {
    int_array *array = new_array(20, 0);
    window w = {array->data + 5, array->data + 20, &w.fixed[2], {0, 0, 0, 0}};
    REGISTER_OBJECT("window", window, &w);
    REGISTER_OBJECT("array", int_array, array);
    OK(devsym_upload_all(registry));
    const window device = ON_DEVICE("window", w);
    const int *data = ON_DEVICE("array", array->data);
    REQUIRE(device.begin == data + 5 && device.end == data + 20);
    REQUIRE(device.into_self == device_address("window", &w.fixed[2]));
    OK(devsym_download_all(registry));
    REQUIRE(w.begin == array->data + 5 && w.end == array->data + 20 && w.into_self == &w.fixed[2]);

    FAILS(devsym_upload(registry, "window"), DEVSYM_ERROR_DESCRIPTION, "begin");
    OK(devsym_release(registry, "array"));
    REQUIRE_PAYLOADS(1, 80); /* the views still reach it */
    REQUIRE(is_sequence(FETCH(int, device.begin, 15), 15, 5));
}

TEST(a_view_on_the_border_joins_ranges_that_touch) {
    int *buffer = new_sequence(20, 0);
    window w = {buffer, buffer + 9, NULL, {0, 0, 0, 0}};
    REGISTER_OBJECT("window", window, &w);
    REGISTER_OBJECT("front", int_array, new_slice(buffer, 9));
    REGISTER_OBJECT("back", int_array, new_slice(buffer + 9, 11));
    OK(devsym_upload_all(registry));
    REQUIRE_PAYLOADS(1, 80);
    const window device = ON_DEVICE("window", w);
    REQUIRE(device.end == device.begin + 9 && *FETCH(int, device.end, 1) == 9);
}

typedef struct {
    int_array all;
    int *rest;
    int rest_count;
} parser;

DEVSYM_TYPE(parser, p) {
    DEVSYM_MEMBER(int_array, p->all);
    DEVSYM_ARRAY(p->rest, p->rest_count);
    DEVSYM_VIEW(p->rest);
}

TEST(an_empty_array_keeps_its_pointer_if_it_is_also_a_view) {
    parser p = {*new_array(8, 0), NULL, 0};
    p.rest = p.all.data + 8;
    REGISTER_OBJECT("parser", parser, &p);
    OK(devsym_upload_all(registry));
    REQUIRE(ON_DEVICE("parser", p.rest) == ON_DEVICE("parser", p.all.data) + 8);
    OK(devsym_download_all(registry));
    REQUIRE(p.rest == p.all.data + 8);
}

typedef struct chain {
    struct chain *next;
    int value;
} chain;

DEVSYM_TYPE(chain, c) {
    DEVSYM_CHILD(chain, c->next);
}

/* Each step of the list goes backwards in memory; nodes[0] is the head. */
static chain *new_chain(int count) {
    chain *nodes = NEW(chain, count);
    for (int i = 0; i < count; i++) {
        nodes[i].next = i == 0 ? &nodes[count - 1] : i > 1 ? &nodes[i - 1] : NULL;
        nodes[i].value = i;
    }
    return nodes;
}

typedef struct {
    chain *nodes;
    int count;
    devsym_status status;
} journey;

static void *go_up_and_come_back(void *argument) {
    journey *trip = (journey *)argument;
    trip->status = devsym_upload_all(registry);
    for (int i = 0; i < trip->count; i++) {
        trip->nodes[i].value = -1;
    }
    if (trip->status == DEVSYM_OK) {
        trip->status = devsym_download_all(registry);
    }
    return NULL;
}

static void round_trip_on_a_small_stack(int count) {
    journey trip = {new_chain(count), count, DEVSYM_OK};
    REGISTER_OBJECT("chain", chain, trip.nodes);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    REQUIRE(pthread_attr_setstacksize(&attributes, 256 << 10) == 0);
    REQUIRE(pthread_create(&thread, &attributes, go_up_and_come_back, &trip) == 0);
    REQUIRE(pthread_join(thread, NULL) == 0);
    pthread_attr_destroy(&attributes);
    ck_assert_str_eq(devsym_status_name(trip.status), "DEVSYM_OK");
    REQUIRE_PAYLOADS(count - 1, sizeof(chain) * (count - 1));
    int seen = 1;
    for (const chain *c = trip.nodes->next; c; c = c->next, seen++) {
        REQUIRE(c == &trip.nodes[count - seen] && c->value == count - seen);
    }
    ck_assert_int_eq(seen, count);
}

SIZED_TEST(a_list_on_a_small_stack) {
    round_trip_on_a_small_stack(n);
}

SLOW_TEST(ten_million_nodes_on_a_small_stack) {
    round_trip_on_a_small_stack(10000000);
}

TEST(a_ring_and_a_node_that_points_to_itself) {
    chain *nodes = new_chain(5);
    REGISTER_OBJECT("chain", chain, nodes);
    for (int target = 1; target < 5; target++) {
        nodes[1].next = &nodes[target];
        OK(devsym_upload_all(registry));
        REQUIRE_PAYLOADS(4, 4 * sizeof(chain));
        REQUIRE(ON_DEVICE("chain", nodes[1].next) == device_address("chain", &nodes[target]));
        OK(devsym_download_all(registry));
        REQUIRE(nodes[1].next == &nodes[target]);
    }
}
