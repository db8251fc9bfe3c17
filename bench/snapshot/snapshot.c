/* Saves and restores 1 GiB, beside a plain sequential write and read of the same size in the same
 * folder. Both writes end with fsync, and both reads start with the file out of the page cache.
 * Usage: snapshot FOLDER [RESULTS_FILE] */
#include "sample.h"
#include "snapshot/library.h"

#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

enum {
    TOTAL_BYTES = 1 << 30,
    CALL_BYTES = 4 << 20,
    WORDS = TOTAL_BYTES / sizeof(uint64_t),
    ROUNDS = 4,
    HANG_SECONDS = 120 /* for one turn */
};

/* A slow disk gets fewer rounds: no new pair of them starts after this long. */
static const double enough_seconds = 12;

typedef struct {
    uint64_t *words;
    char path[PATH_MAX];
    FILE *results;
} job;

static void insist(bool succeeded, const char *path) {
    if (!succeeded) {
        perror(path);
        exit(EXIT_FAILURE);
    }
}

static void write_plainly(const job *self) {
    const int file = open(self->path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    for (size_t done = 0; done < TOTAL_BYTES; done += CALL_BYTES) {
        insist(write(file, (char *)self->words + done, CALL_BYTES) == CALL_BYTES, self->path);
    }
    insist(fsync(file) == 0 && close(file) == 0, self->path);
}

static void read_plainly(const job *self) {
    const int file = open(self->path, O_RDONLY);
    (void)posix_fadvise(file, 0, 0, POSIX_FADV_SEQUENTIAL);
    for (size_t done = 0; done < TOTAL_BYTES; done += CALL_BYTES) {
        insist(read(file, (char *)self->words + done, CALL_BYTES) == CALL_BYTES, self->path);
    }
    insist(close(file) == 0, self->path);
}

static void evict(const char *path) {
    const int file = open(path, O_RDONLY);
    insist(file >= 0, path);
    (void)posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    (void)close(file);
}

/* Different for each pattern, and no disk can compress it. */
static uint64_t word_at(uint64_t index, uint64_t pattern) {
    return (index + pattern * WORDS + 1) * 0x9E3779B97F4A7C15u;
}

/* Returns the new pattern. */
static uint64_t fill_words(uint64_t *words) {
    static uint64_t last_pattern;
    const uint64_t pattern = ++last_pattern;
    for (uint64_t i = 0; i < WORDS; i++) {
        words[i] = word_at(i, pattern);
    }
    return pattern;
}

static void check_words(const uint64_t *words, uint64_t pattern, const char *who) {
    uint64_t difference = 0;
    for (uint64_t i = 0; i < WORDS; i++) {
        difference |= words[i] ^ word_at(i, pattern);
    }
    if (difference) {
        fprintf(stderr, "snapshot: the data that %s restored is WRONG\n", who);
        exit(EXIT_FAILURE);
    }
}

static void record(const job *self, const char *who, const char *what, double start_seconds) {
    const double seconds = bench_seconds() - start_seconds;
    printf("%-8s %-8s %5.2f GB/s\n", who, what, 1e-9 * TOTAL_BYTES / seconds);
    bench_record(self->results, seconds, "snapshot.%s.%s_s", who, what);
    bench_record(self->results, 1e-9 * TOTAL_BYTES / seconds, "snapshot.%s.%s_gbps", who, what);
}

static void take_plain_turn(const job *self) {
    double start = bench_seconds();
    write_plainly(self);
    record(self, "plain", "save", start);
    evict(self->path);
    start = bench_seconds();
    read_plainly(self);
    record(self, "plain", "restore", start);
}

static void take_library_turn(const job *self, const snapshot_library *library) {
    const uint64_t saved_pattern = fill_words(self->words);
    library->upload();
    double start = bench_seconds();
    library->save(self->path);
    record(self, library->name, "save", start);

    fill_words(self->words);
    library->upload();
    evict(self->path);
    start = bench_seconds();
    library->restore(self->path);
    record(self, library->name, "restore", start);
    library->download();
    check_words(self->words, saved_pattern, library->name);
}

int main(int argc, char **argv) {
    if (argc < 2 || argc > 3) {
        fprintf(stderr, "usage: snapshot FOLDER [RESULTS_FILE]\n");
        return 2;
    }
    job self = {.words = allocate(WORDS, sizeof(uint64_t)), .results = bench_open_results(argv[2])};
    snprintf(self.path, PATH_MAX, "%s/bench-%d.snapshot", argv[1], (int)getpid());
    const snapshot_library *const libraries[] = {&current_snapshots, &release_snapshots};
    const size_t library_count = bench_wants_release(libraries[1] != NULL) ? 2 : 1;
    for (size_t i = 0; i < library_count; i++) {
        libraries[i]->open(self.words, WORDS);
    }
    fill_words(self.words);

    /* The plain turn is first in every round, so that each library follows it equally often. */
    const double start = bench_seconds();
    for (size_t round = 0; round < bench_round_count(ROUNDS); round++) {
        if (round % 2 == 0 && bench_seconds() - start > enough_seconds && !bench_round_count(0)) {
            break;
        }
        alarm(HANG_SECONDS);
        take_plain_turn(&self);
        insist(unlink(self.path) == 0, self.path);
        for (size_t turn = 0; turn < library_count; turn++) {
            alarm(HANG_SECONDS);
            take_library_turn(&self, libraries[bench_contender(round, turn, library_count)]);
            insist(unlink(self.path) == 0, self.path);
        }
    }

    for (size_t i = 0; i < library_count; i++) {
        libraries[i]->close();
    }
    free(self.words);
    return self.results && fclose(self.results) != 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
