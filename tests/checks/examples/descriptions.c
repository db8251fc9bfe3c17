#include "driver.h"

/* Reads the value in the device's copy, which must not be the host's own memory. */
#define ARRIVES(T, host, path)                                            \
    do {                                                                  \
        T *device = NULL;                                                 \
        EXPECT(!DEVSYM_TO_DEVICE(T, &host, &device));                     \
        EXPECT(device->path == host.path && &device->path != &host.path); \
        EXPECT(!devsym_to_host(device) && !devsym_free(device));          \
    } while (0)

int main(void) {
    double numbers[] = {1, 2, 3}, *rows[] = {numbers, numbers + 1};
    int lengths[] = {1, 2}, offsets[] = {0, 1, 3}, columns[] = {0, 0, 1};
    ragged table = {2, lengths, rows};
    ARRIVES(ragged, table, row[1][1]);

    csr matrix = {2, offsets, columns, numbers};
    ARRIVES(csr, matrix, values[2]);

    float weights[] = {4, 5};
    head only = {weights};
    layer first = {2, 1, &only};
    ARRIVES(layer, first, heads[0].weights[1]);

    char word[] = "word";
    value text = {TEXT, {.text = word}};
    ARRIVES(value, text, as.text[3]);

    tree oak;
    node leaf = {NULL, NULL, &oak, 2}, top = {&leaf, NULL, &oak, 1};
    oak.top = &top;
    ARRIVES(tree, oak, top->left->owner->top->key);

    job work = {1, numbers + 1, numbers + 2, NULL, stdout};
    ARRIVES(job, work, cells[-1]);
    ARRIVES(job, work, cursor[0]);
    return 0;
}
