/* Computes a nearest-neighbour sparse factor, and checks the backward error of every row. */
#include "factor.h"
#include "matrix.h"
#include "sample.h"

#include <ctype.h>
#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <time.h>

static const char usage[] =
    "usage: factor [--n ROWS] [--k NEIGHBOURS] [--budget MIB] [--seed SEED] [--input FILE]\n"
    "  --n       rows and columns of L (600)\n"
    "  --k       most neighbours of a row (75)\n"
    "  --budget  device memory for the systems in progress, in MiB (8192)\n"
    "  --seed    of the random L (1)\n"
    "  --input   read L from a file of n x n raw floats instead\n";

typedef struct {
    int n, k;
    size_t budget_mib;
    uint64_t seed;
    const char *input_path;
} settings;

static uint64_t whole_number(const char *flag, const char *text, uint64_t least, uint64_t most) {
    char *end;
    errno = 0;
    const uint64_t value = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno || value < least || value > most) {
        fprintf(stderr, "%s takes a whole number from %ju to %ju, not \"%s\"\n", flag,
                (uintmax_t)least, (uintmax_t)most, text);
        exit(EXIT_FAILURE);
    }
    return value;
}

static settings parse_flags(int argc, char **argv) {
    static const struct option flags[] = {{"n", required_argument, NULL, 'n'},
                                          {"k", required_argument, NULL, 'k'},
                                          {"budget", required_argument, NULL, 'b'},
                                          {"seed", required_argument, NULL, 's'},
                                          {"input", required_argument, NULL, 'i'},
                                          {"help", no_argument, NULL, 'h'},
                                          {0}};
    settings chosen = {.n = 600, .k = 75, .budget_mib = 8192, .seed = 1};
    for (int flag; (flag = getopt_long(argc, argv, "n:k:h", flags, NULL)) != -1;) {
        switch (flag) {
        case 'n':
            chosen.n = (int)whole_number("--n", optarg, 1, INT_MAX);
            break;
        case 'k':
            chosen.k = (int)whole_number("--k", optarg, 0, INT_MAX);
            break;
        case 'b':
            chosen.budget_mib = whole_number("--budget", optarg, 1, SIZE_MAX >> 20);
            break;
        case 's':
            chosen.seed = whole_number("--seed", optarg, 0, UINT64_MAX);
            break;
        case 'i':
            chosen.input_path = optarg;
            break;
        default:
            fputs(usage, flag == 'h' ? stdout : stderr);
            exit(flag == 'h' ? EXIT_SUCCESS : EXIT_FAILURE);
        }
    }
    if (optind < argc) {
        fprintf(stderr, "unexpected argument \"%s\"\n%s", argv[optind], usage);
        exit(EXIT_FAILURE);
    }
    return chosen;
}

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* Names each row that failed, counted from 1, and returns how many did. */
static int report_rows(const sparse_factor *c) {
    int failures = 0;
    float worst_error = 0;
    for (int row = 0; row < c->n; row++) {
        const float error = c->backward_error[row];
        if (c->is_singular[row]) {
            fprintf(stderr, "row %d: the system is singular\n", row + 1);
            failures++;
        } else if (!(error <= FACTOR_MAX_BACKWARD_ERROR)) {
            fprintf(stderr, "row %d: the backward error is %.2g\n", row + 1, error);
            failures++;
        }
        worst_error = error > worst_error ? error : worst_error;
    }
    printf("C has %jd entries; D[%d] = %g\n", (intmax_t)c->entry_count, c->n,
           c->diagonal[c->n - 1]);
    printf("%d of %d rows are right; the largest backward error is %.2g (limit %g)\n",
           c->n - failures, c->n, worst_error, FACTOR_MAX_BACKWARD_ERROR);
    return failures;
}

int main(int argc, char **argv) {
    const settings chosen = parse_flags(argc, argv);
    float *values = chosen.input_path ? matrix_read(chosen.n, chosen.input_path)
                                      : matrix_random(chosen.n, chosen.seed);
    factor_problem problem;
    const symmetric_matrix matrix = {chosen.n, values};
    const char *refusal = factor_create(&problem, matrix, chosen.k, chosen.budget_mib << 20);
    if (refusal) {
        fprintf(stderr, "%s\n", refusal);
        free(values);
        return EXIT_FAILURE;
    }
    printf("n = %d, k = %d, in batches of up to %d systems\n", chosen.n, chosen.k,
           problem.workspace.count);

    devsym_registry *registry;
    CHECK(devsym_open(&registry, NULL));
    factor_upload(registry, &problem);
    const double start = seconds_now();
    factor_compute(registry, &problem);
    printf("selected, gathered and solved in %.3f s\n", seconds_now() - start);
    factor_measure_errors(&problem);
    factor_download(registry);
    CHECK(devsym_close(registry));

    const int failures = report_rows(&problem.factor);
    factor_destroy(&problem);
    free(values);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}
