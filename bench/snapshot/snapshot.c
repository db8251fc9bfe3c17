/* Saves and restores 1 GiB, beside a plain sequential write and read of the same size in the same
 * folder. Both writes end with fsync, and both reads start with the file out of the page cache.
 * Usage: snapshot FOLDER [RESULTS_FILE] */
#include "common/bench.h"
#include "sample.h"

#include <devsym/array.h>
#include <devsym/snapshot.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <unistd.h>

enum {
    TOTAL_BYTES = 1 << 30,
    CALL_BYTES = 4 << 20,
    WORDS = TOTAL_BYTES / sizeof(uint64_t),
    ROUNDS = 3
};

#ifdef DEVSYM_HOST
#define BACKEND DEVSYM_BACKEND_HOST
#else
#define BACKEND DEVSYM_BACKEND_CUDA
#endif

typedef struct {
    devsym_registry *registry;
    devsym_array_u64 array;
    char plain_path[PATH_MAX], snapshot_path[PATH_MAX];
} job;

static void insist(bool succeeded, const char *path) {
    if (!succeeded) {
        perror(path);
        exit(EXIT_FAILURE);
    }
}

static void write_plainly(job *self) {
    const int file = open(self->plain_path, O_WRONLY | O_CREAT | O_EXCL, 0600);
    for (size_t done = 0; done < TOTAL_BYTES; done += CALL_BYTES) {
        insist(write(file, (char *)self->array.data + done, CALL_BYTES) == CALL_BYTES,
               self->plain_path);
    }
    insist(fsync(file) == 0 && close(file) == 0, self->plain_path);
}

static void read_plainly(job *self) {
    const int file = open(self->plain_path, O_RDONLY);
    (void)posix_fadvise(file, 0, 0, POSIX_FADV_SEQUENTIAL);
    for (size_t done = 0; done < TOTAL_BYTES; done += CALL_BYTES) {
        insist(read(file, (char *)self->array.data + done, CALL_BYTES) == CALL_BYTES,
               self->plain_path);
    }
    insist(close(file) == 0, self->plain_path);
}

static void save(job *self) {
    CHECK(devsym_save(self->registry, NULL, 0, self->snapshot_path, NULL));
}

static void restore(job *self) {
    CHECK(devsym_restore(self->registry, NULL, 0, self->snapshot_path, NULL));
}

static double seconds_for(void (*step)(job *), job *self) {
    const double start_seconds = bench_seconds();
    step(self);
    return bench_seconds() - start_seconds;
}

static void evict(const char *path) {
    const int file = open(path, O_RDONLY);
    insist(file >= 0, path);
    (void)posix_fadvise(file, 0, 0, POSIX_FADV_DONTNEED);
    (void)close(file);
}

/* Different in each round, and no disk can compress it. */
static uint64_t word_at(uint64_t index, int round) {
    return (index + (uint64_t)round * WORDS + 1) * 0x9E3779B97F4A7C15u;
}

static void upload_words(job *self, int round) {
    for (uint64_t i = 0; i < WORDS; i++) {
        self->array.data[i] = word_at(i, round);
    }
    CHECK(devsym_upload_all(self->registry));
}

static void check_words(job *self, int round) {
    CHECK(devsym_download_all(self->registry));
    for (uint64_t i = 0; i < WORDS; i++) {
        if (self->array.data[i] != word_at(i, round)) {
            fprintf(stderr, "the restored data is WRONG\n");
            exit(EXIT_FAILURE);
        }
    }
}

static void report(FILE *results, const char *ours, double *our_seconds, const char *plain,
                   double *plain_seconds) {
    const double our_rate = TOTAL_BYTES / bench_median(our_seconds, ROUNDS) * 1e-9;
    const double plain_rate = TOTAL_BYTES / bench_median(plain_seconds, ROUNDS) * 1e-9;
    printf("%-8s %5.2f GB/s; plain %-5s %5.2f GB/s; %.0f%% of it (target 70%%)\n", ours, our_rate,
           plain, plain_rate, 100 * our_rate / plain_rate);
    bench_record(results, our_rate, "snapshot.%s_gbps", ours);
    bench_record(results, plain_rate, "snapshot.plain_%s_gbps", plain);
    bench_record(results, our_rate / plain_rate, "snapshot.%s_over_plain", ours);
}

int main(int argc, char **argv) {
    if (argc < 2 || argc > 3) {
        fprintf(stderr, "usage: snapshot FOLDER [RESULTS_FILE]\n");
        return 2;
    }
    FILE *results = bench_open_results(argv[2]);
    job self = {.array = {allocate(WORDS, sizeof(uint64_t)), WORDS}};
    snprintf(self.plain_path, PATH_MAX, "%s/plain-%d.bytes", argv[1], (int)getpid());
    snprintf(self.snapshot_path, PATH_MAX, "%s/bench-%d.snapshot", argv[1], (int)getpid());
    devsym_options options = DEVSYM_OPTIONS_INIT;
    options.backend = BACKEND;
    CHECK(devsym_open(&self.registry, &options));
    CHECK(devsym_register_object(self.registry, "words", DEVSYM_TYPE_OF(devsym_array_u64),
                                 &self.array));
    double writes[ROUNDS], saves[ROUNDS], reads[ROUNDS], restores[ROUNDS];
    for (int round = 0; round < ROUNDS; round++) {
        upload_words(&self, round);
        writes[round] = seconds_for(write_plainly, &self);
        evict(self.plain_path);
        reads[round] = seconds_for(read_plainly, &self);
        insist(unlink(self.plain_path) == 0, self.plain_path);

        saves[round] = seconds_for(save, &self);
        upload_words(&self, ROUNDS);
        evict(self.snapshot_path);
        restores[round] = seconds_for(restore, &self);
        insist(unlink(self.snapshot_path) == 0, self.snapshot_path);
        check_words(&self, round);
    }
    report(results, "save", saves, "write", writes);
    report(results, "restore", restores, "read", reads);
    CHECK(devsym_close(self.registry));
    free(self.array.data);
    return results && fclose(results) != 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
