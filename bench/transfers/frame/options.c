/* The command line, and the running of the sections that it chooses. */
#include "transfers/frame/frame.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

run_settings settings = {.shape = ""};

/* Bit i stands for section i. */
static unsigned chosen_sections;

__attribute__((noreturn)) static void usage(const char *program, const section *sections,
                                            size_t section_count) {
    fprintf(stderr,
            "usage: %s [option...] [section...]\n"
            "  --output FILE   append `name value` lines there\n"
            "  --shape TEXT    only the shapes with that in their label, such as tree_1000000x\n"
            "  --movers A,B    only those of devsym, parallel, release, flat, hand, batch,\n"
            "                  openacc, link and walk\n"
            "  --threads N     devsym's max_threads\n"
            "  --staging MIB   devsym's cap on pinned memory\n"
            "  --full          run slow rivals on the largest shapes too (minutes)\n"
            "sections (default: all):",
            program);
    for (size_t i = 0; i < section_count; i++) {
        fprintf(stderr, " %s", sections[i].name);
    }
    fprintf(stderr, "\n");
    exit(2);
}

static bool parse_count(const char *text, size_t unit, size_t *value) {
    char *end;
    const long count = strtol(text, &end, 10);
    *value = (size_t)count * unit;
    return end != text && !*end && count >= 0 && count <= 1 << 20;
}

static bool choose_section(const char *name, const section *sections, size_t section_count) {
    for (size_t s = 0; s < section_count; s++) {
        if (!strcmp(name, sections[s].name)) {
            chosen_sections |= 1u << s;
            return true;
        }
    }
    return false;
}

void parse_options(int argc, char **argv, const section *sections, size_t section_count) {
    const char *output_path = NULL;
    settings.is_full = bench_option("BENCH_FULL") != 0;
    settings.movers = bench_is_alone() ? "devsym,parallel,link,walk" : NULL;
    for (int i = 1; i < argc; i++) {
        const bool has_value = i + 1 < argc;
        bool is_valid = true;
        if (!strcmp(argv[i], "--full")) {
            settings.is_full = true;
        } else if (has_value && !strcmp(argv[i], "--output")) {
            output_path = argv[++i];
        } else if (has_value && !strcmp(argv[i], "--shape")) {
            settings.shape = argv[++i];
        } else if (has_value && !strcmp(argv[i], "--movers")) {
            settings.movers = argv[++i];
        } else if (has_value && !strcmp(argv[i], "--threads")) {
            is_valid = parse_count(argv[++i], 1, &settings.max_threads);
        } else if (has_value && !strcmp(argv[i], "--staging")) {
            is_valid = parse_count(argv[++i], MIB, &settings.staging_bytes);
        } else {
            is_valid = choose_section(argv[i], sections, section_count);
        }
        if (!is_valid) {
            fprintf(stderr, "cannot use \"%s\"\n", argv[i]);
            usage(argv[0], sections, section_count);
        }
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    results_open(output_path);
    if (settings.max_threads || settings.staging_bytes) {
        printf("Not the default options: threads %zu, staging %zu MiB (0 is the default)\n",
               settings.max_threads, settings.staging_bytes / MIB);
    }
}

int run_sections(const section *sections, size_t section_count) {
    for (size_t s = 0; s < section_count; s++) {
        if (!chosen_sections || (chosen_sections >> s & 1)) {
            const double start = bench_seconds();
            printf("== %s\n", sections[s].name);
            result_put(1, "ran.%s", sections[s].name);
            sections[s].run();
            printf("(%s took %.1f s)\n", sections[s].name, bench_seconds() - start);
        }
    }
    return failed_job_count() ? EXIT_FAILURE : EXIT_SUCCESS;
}

bool is_mover_chosen(const char *name) {
    /* No mover's name is part of another's. */
    return !settings.movers || strstr(settings.movers, name);
}

static char openacc_path[PATH_MAX];
static const char *openacc_section;

static void openacc_job(size_t index) {
    (void)index;
    name_job("%s", openacc_section);
    char output_path[32];
    snprintf(output_path, sizeof output_path, "/dev/fd/%d", fileno(results_file()));
    alarm(0); /* the program has a watchdog of its own */
    execl(openacc_path, openacc_path, "--output", output_path, "--shape", settings.shape,
          openacc_section, settings.is_full ? "--full" : (char *)NULL, (char *)NULL);
    fail("cannot run %s", openacc_path);
}

void run_openacc(const char *section_name) {
    static const char suffix[] = "_openacc";
    if (!is_mover_chosen("openacc")) {
        return;
    }
    const ssize_t length = readlink("/proc/self/exe", openacc_path, PATH_MAX - sizeof suffix);
    memcpy(openacc_path + (length > 0 ? length : 0), suffix, sizeof suffix);
    if (access(openacc_path, X_OK) == 0) {
        openacc_section = section_name;
        run_jobs(openacc_job, 1);
    } else {
        printf("SKIPPED: OpenACC, whose compiler was not there when the benchmark was built\n");
    }
}
