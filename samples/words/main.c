/* Finds the lines of a text file that are nearest to a query, by edit distance on the device. */
#include "sample.h"
#include "words.h"

#include <string.h>
#include <unistd.h>

#define USAGE                                                                        \
    "usage: words [FILE [QUERY]]\n"                                                  \
    "Prints the lines of FILE (default: the system's word list) nearest to QUERY.\n" \
    "Both are UTF-8, and are compared code point by code point; case matters.\n"

enum {
    LINES_SHOWN = 5
};

static const char *default_list(void) {
    static const char *const paths[] = {"/usr/share/dict/american-english",
                                        ".deps/usr/share/dict/american-english",
                                        "/usr/share/dict/words"};
    for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
        if (access(paths[i], R_OK) == 0) {
            return paths[i];
        }
    }
    fprintf(stderr, "words: no word list; install the wamerican package, or name a file\n");
    exit(EXIT_FAILURE);
}

/* Nearest first, and in the file's order among equals. */
static void print_nearest(const line_list *list, const distance_list *distances) {
    int shown = 0;
    for (int distance = 0; shown < LINES_SHOWN && shown < list->count; distance++) {
        for (int i = 0; i < list->count && shown < LINES_SHOWN; i++) {
            if (distances->values[i] == distance) {
                printf("%4d  %s\n", distance, list->lines[i]);
                shown++;
            }
        }
    }
}

static void print_times(transfer_times devsym, transfer_times by_hand) {
    if (!search_uses_gpu()) {
        printf("No times are shown, because the host back end says nothing about a GPU.\n");
        return;
    }
    printf("time      upload ms  download ms\n");
    printf("devsym   %10.3f   %10.3f\n", devsym.upload_ms, devsym.download_ms);
    printf("by hand  %10.3f   %10.3f\n", by_hand.upload_ms, by_hand.download_ms);
    printf("The upload is %.1fx as fast as a cudaMalloc and a cudaMemcpy for each line.\n",
           by_hand.upload_ms / devsym.upload_ms);
}

static distance_list new_distances(int count) {
    return (distance_list){allocate(count, sizeof(int)), count};
}

int main(int argc, char **argv) {
    if (argc > 1 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)) {
        fputs(USAGE, stdout);
        return EXIT_SUCCESS;
    }
    if (argc > 3) {
        fputs(USAGE, stderr);
        return EXIT_FAILURE;
    }
    const char *path = argc > 1 ? argv[1] : default_list();
    phrase query = {argc > 2 ? argv[2] : "simbol"};
    const long query_length = count_characters(query.text);
    if (query_length < 0 || query_length > MAX_QUERY_CHARACTERS) {
        fprintf(stderr, "words: the query must be UTF-8, of at most %d characters\n",
                MAX_QUERY_CHARACTERS);
        return EXIT_FAILURE;
    }

    line_list list = read_lines(path);
    distance_list from_devsym = new_distances(list.count);
    distance_list from_hand = new_distances(list.count);
    distance_list from_cpu = new_distances(list.count);
    const transfer_times devsym_times = search_with_devsym(&list, &query, &from_devsym);
    const transfer_times hand_times = search_by_hand(&list, &query, &from_hand);
    search_on_cpu(&list, &query, &from_cpu);

    int wrong = 0;
    for (int i = 0; i < list.count; i++) {
        const int expected = from_cpu.values[i];
        wrong += from_devsym.values[i] != expected || from_hand.values[i] != expected;
    }
    if (!wrong) {
        printf("Nearest to \"%s\" among %d lines:\n", query.text, list.count);
        print_nearest(&list, &from_devsym);
        print_times(devsym_times, hand_times);
    }
    printf("%d of %d results are wrong\n", wrong, list.count);

    free(from_cpu.values);
    free(from_hand.values);
    free(from_devsym.values);
    free_lines(&list);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
