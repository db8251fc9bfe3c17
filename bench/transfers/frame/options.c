/* The command line. */
#include "transfers/frame/frame.h"

#include <string.h>

devsym_options registry_options = DEVSYM_OPTIONS_INIT;
bool is_full_run;

__attribute__((noreturn)) static void usage(const char *program, const section *sections,
                                            size_t section_count) {
    fprintf(stderr,
            "usage: %s [option...] [section...]\n"
            "  --output FILE   write `name value` lines there\n"
            "  --include FILE  start from those results, such as transfers_openacc's\n"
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

int run_sections(int argc, char **argv, const section *sections, size_t section_count) {
    const char *output_path = NULL, *included_path = NULL;
    unsigned chosen = 0;
    for (int i = 1; i < argc; i++) {
        const bool has_value = i + 1 < argc;
        bool is_valid = true;
        if (!strcmp(argv[i], "--full")) {
            is_full_run = true;
        } else if (has_value && !strcmp(argv[i], "--output")) {
            output_path = argv[++i];
        } else if (has_value && !strcmp(argv[i], "--include")) {
            included_path = argv[++i];
        } else if (has_value && !strcmp(argv[i], "--threads")) {
            is_valid = parse_count(argv[++i], 1, &registry_options.max_threads);
        } else if (has_value && !strcmp(argv[i], "--staging")) {
            is_valid = parse_count(argv[++i], MIB, &registry_options.staging_bytes);
        } else {
            size_t s = 0;
            while (s < section_count && strcmp(argv[i], sections[s].name) != 0) {
                s++;
            }
            is_valid = s < section_count;
            chosen |= 1u << s;
        }
        if (!is_valid) {
            fprintf(stderr, "cannot use \"%s\"\n", argv[i]);
            usage(argv[0], sections, section_count);
        }
    }

    setvbuf(stdout, NULL, _IOLBF, 0);
    results_open(output_path, included_path);
    if (registry_options.max_threads || registry_options.staging_bytes) {
        printf("Not the default options: threads %zu, staging %zu MiB (0 is the default)\n",
               registry_options.max_threads, registry_options.staging_bytes / MIB);
    }
    for (size_t s = 0; s < section_count; s++) {
        if (!chosen || (chosen >> s & 1)) {
            const double start = bench_seconds();
            printf("== %s\n", sections[s].name);
            sections[s].run();
            printf("(%.1f s)\n", bench_seconds() - start);
        }
    }
    if (failed_job_count()) {
        printf("%zu measurements FAILED\n", failed_job_count());
    }
    return failed_job_count() ? EXIT_FAILURE : EXIT_SUCCESS;
}
