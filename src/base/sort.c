/* A merge sort for items in a few ordered runs, and a radix sort for the rest. */
#include "base/sort.h"

#include "base/memory.h"

#include <string.h>

enum {
    MIN_ITEMS_FOR_RADIX = 256,
    DIGIT_BITS = 11,
    DIGIT_VALUES = 1 << DIGIT_BITS
};

/* Items are `words` 64-bit words each. Everything is inlined into a caller that fixes `words`. */
#define SPECIALISED static inline __attribute__((always_inline))

SPECIALISED size_t end_of_run(const uint64_t *items, size_t start, size_t count, size_t words) {
    size_t end = start + (start < count);
    while (end < count && items[(end - 1) * words] <= items[end * words]) {
        end++;
    }
    return end;
}

/* Merges neighbouring runs from `from` into `to`, and returns how many runs are left. */
SPECIALISED size_t merge_pass(uint64_t *to, const uint64_t *from, size_t count, size_t words) {
    size_t runs = 0;
    for (size_t start = 0; start < count; runs++) {
        const size_t middle = end_of_run(from, start, count, words);
        const size_t end = end_of_run(from, middle, count, words);
        size_t left = start, right = middle;
        for (; left < middle && right < end; start++) {
            const bool take_left = from[left * words] <= from[right * words];
            memcpy(to + start * words, from + (take_left ? left++ : right++) * words, words * 8);
        }
        memcpy(to + start * words, from + (left < middle ? left : right) * words,
               (end - start) * words * 8);
        start = end;
    }
    return runs;
}

SPECIALISED void radix_pass(uint64_t *to, const uint64_t *from, size_t count, size_t words,
                            int shift) {
    /* 8 KiB: callers may have small stacks, and never have 2^32 items. */
    uint32_t position[DIGIT_VALUES] = {0};
    for (size_t i = 0; i < count; i++) {
        position[(from[i * words] >> shift) % DIGIT_VALUES]++;
    }
    uint32_t total = 0;
    for (size_t digit = 0; digit < DIGIT_VALUES; digit++) {
        const uint32_t items = position[digit];
        position[digit] = total;
        total += items;
    }
    for (size_t i = 0; i < count; i++) {
        const size_t target = position[(from[i * words] >> shift) % DIGIT_VALUES]++;
        memcpy(to + target * words, from + i * words, words * 8);
    }
}

/* The bits that are left after a radix pass. */
static uint64_t without_digit(uint64_t bits) {
    return bits & ~((uint64_t)(DIGIT_VALUES - 1) << __builtin_ctzll(bits));
}

SPECIALISED uint64_t *sort_words(uint64_t *from, uint64_t *to, size_t count, size_t words) {
    size_t runs = 1;
    uint64_t varying_bits = 0;
    for (size_t i = 1; i < count; i++) {
        runs += from[i * words] < from[(i - 1) * words];
        varying_bits |= from[i * words] ^ from[0];
    }
    /* A pass of either kind costs about the same. */
    size_t runs_left = runs;
    for (uint64_t bits = varying_bits; bits; bits = without_digit(bits)) {
        runs_left = (runs_left + 1) / 2;
    }
    const bool merge = runs_left == 1 || count < MIN_ITEMS_FOR_RADIX;
    while (merge ? runs > 1 : varying_bits != 0) {
        if (merge) {
            runs = merge_pass(to, from, count, words);
        } else {
            radix_pass(to, from, count, words, __builtin_ctzll(varying_bits));
            varying_bits = without_digit(varying_bits);
        }
        uint64_t *const sorted = to;
        to = from;
        from = sorted;
    }
    return from;
}

void *devsym__sort_between(void *items, void *spare, size_t count, size_t item_bytes) {
    switch (item_bytes / 8) {
    case 2:
        return sort_words(items, spare, count, 2);
    case 3:
        return sort_words(items, spare, count, 3);
    default:
        return sort_words(items, spare, count, item_bytes / 8);
    }
}

devsym_status devsym__sort(void *items, size_t count, size_t item_bytes) {
    if (end_of_run(items, 0, count, item_bytes / 8) == count) {
        return DEVSYM_OK;
    }
    DEVSYM__SCOPED void *spare = devsym__allocate(count, item_bytes);
    DEVSYM__TRY(DEVSYM__NEED(spare));
    if (devsym__sort_between(items, spare, count, item_bytes) == spare) {
        memcpy(items, spare, count * item_bytes);
    }

    return DEVSYM_OK;
}

size_t devsym__rank_by_guess(const void *items, size_t count, size_t item_bytes, uint64_t key) {
    enum {
        MAX_GUESSES = 3
    };
    const uint64_t *const keys = items;
    const size_t words = item_bytes / sizeof *keys;
    /* The outermost keys are often far from the rest, so the slope is that of the middle half. */
    size_t at = count / 4;
    const double slope = (double)(2 * at) / ((double)(keys[3 * at * words] - keys[at * words]) + 1);
    for (size_t guess = 0, last = count; guess < MAX_GUESSES && (guess == 0 || at - last + 1 > 2);
         guess++) {
        const double next = (double)at + (double)(int64_t)(key - keys[at * words]) * slope;
        last = at;
        at = next <= 0 ? 0 : next >= (double)(count - 1) ? count - 1 : (size_t)next;
    }
    /* Steps that double find two bounds, whatever the guess was worth. */
    size_t low = at, high = at + 1;
    for (size_t step = 1; low > 0 && keys[low * words] > key; step *= 2) {
        high = low;
        low -= devsym__min(step, low);
    }
    for (size_t step = 1; high < count && keys[high * words] <= key; step *= 2) {
        low = high;
        high += devsym__min(step, count - high);
    }
    return low + devsym__rank(keys + low * words, high - low, item_bytes, key);
}
