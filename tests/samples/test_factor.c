/* The factor sample, against known answers, a selection by counting, and LAPACK in double. */
#include "samples/factor/factor.h"
#include "samples/factor/matrix.h"
#include "support/harness.h"

#include <math.h>

#define AMPLE_BYTES ((size_t)1 << 30)
#define SYSTEM_BYTES(order) ((size_t)(order) * ((order) + 2) * 4)

/* The problem that the test solved last. */
static factor_problem solved;
static const sparse_factor *const result = &solved.factor;

__attribute__((destructor)) static void forget_solved(void) {
    factor_destroy(&solved);
    memset(&solved, 0, sizeof solved);
}

static void solve(int n, const float *values, int k, size_t budget_bytes) {
    const symmetric_matrix matrix = {n, values};
    reopen_registry(NULL);
    forget_solved();
    ck_assert_pstr_eq(factor_create(&solved, matrix, k, budget_bytes), NULL);
    factor_upload(registry, &solved);
    factor_compute(registry, &solved);
    factor_measure_errors(&solved);
    factor_download(registry);
}

static float *random_matrix(int n) {
    float *made = matrix_random(n, 7), *values = NEW(float, (size_t)n *n);
    memcpy(values, made, sizeof(float) * n * n);
    free(made);
    return values;
}

/* Five values, both zeros among them, and a diagonal that keeps every system well conditioned. */
static float *matrix_of_ties(int n) {
    const float levels[] = {-1.5F, -0.25F, -0.0F, 0.0F, 0.5F};
    uint64_t state = 11;
    float *values = NEW(float, (size_t)n *n);
    for (int i = 0; i < n; i++) {
        for (int j = 0; j < i; j++) {
            values[i * n + j] = values[j * n + i] = levels[test_random(&state) % 5];
        }
        values[i * n + i] = 2.0F * (float)n;
    }
    return values;
}

static double entry(int i, int j) {
    return solved.matrix.values[i * solved.matrix.n + j];
}

/* A column is a neighbour if fewer than k others beat it. */
static void check_neighbours(int row, int k) {
    int64_t next = result->row_start[row];
    for (int j = 0; j < row; j++) {
        int better = 0;
        for (int other = 0; other < row; other++) {
            const double lead = entry(row, other) - entry(row, j);
            better += lead > 0 || (lead == 0 && other < j);
        }
        if (better < k) {
            REQUIRE(next < result->row_start[row + 1] && result->columns[next] == j);
            next++;
        }
    }
    REQUIRE(next == result->row_start[row + 1]);
}

static void check_solution(int row) {
    const int64_t begin = result->row_start[row], end = result->row_start[row + 1];
    double residual_norm = 0, a_norm = 0, b_norm = 0, c_norm = 0;
    double diagonal = row ? entry(row, row) : 1;
    for (int64_t i = begin; i < end; i++) {
        const double b = entry(row, result->columns[i]), c = result->values[i];
        double product = 0, row_sum = 0;
        for (int64_t j = begin; j < end; j++) {
            product += entry(result->columns[i], result->columns[j]) * result->values[j];
            row_sum += fabs(entry(result->columns[i], result->columns[j]));
        }
        residual_norm = fmax(residual_norm, fabs(b - product));
        a_norm = fmax(a_norm, row_sum);
        b_norm = fmax(b_norm, fabs(b));
        c_norm = fmax(c_norm, fabs(c));
        diagonal -= b * c;
    }
    const double error = b_norm > 0 ? residual_norm / (a_norm * c_norm + b_norm) : c_norm;
    REQUIRE(!result->is_singular[row] && error <= 2e-6);
    REQUIRE(fabs(result->backward_error[row] - error) <= 1e-12);
    REQUIRE(fabs(result->diagonal[row] - diagonal) <= 1e-6 * fabs(diagonal));
}

static void solve_and_check(int n, const float *values, int k, size_t budget_bytes) {
    solve(n, values, k, budget_bytes);
    for (int row = 0; row < n; row++) {
        check_neighbours(row, k);
        check_solution(row);
    }
}

TEST(factor_gives_a_known_answer_that_needs_pivoting) {
    const float values[] = {0, 2, 6, 2, 0, 4, 6, 4, 30};
    solve(3, values, 2, AMPLE_BYTES);
    ck_assert(!result->is_singular[0] && result->is_singular[1] && !result->is_singular[2]);
    ck_assert(result->columns[1] == 0 && result->columns[2] == 1);
    ck_assert(result->values[1] == 2 && result->values[2] == 3);
    ck_assert(result->diagonal[0] == 1 && result->diagonal[2] == 6);
}

TEST(factor_of_one_row_is_empty) {
    const float value = 5;
    solve_and_check(1, &value, 750, AMPLE_BYTES);
    ck_assert(result->entry_count == 0 && result->diagonal[0] == 1);
}

TEST(factor_is_right_on_both_sides_of_a_panel) {
    const int ks[] = {0, 1, 30, 31, 32, 33, 63, 64};
    for (size_t i = 0; i < sizeof ks / sizeof *ks; i++) {
        solve_and_check(97, random_matrix(97), ks[i], AMPLE_BYTES);
    }
}

TEST(factor_takes_every_column_when_k_reaches_n) {
    const int ks[] = {44, 45, INT32_MAX};
    for (size_t i = 0; i < sizeof ks / sizeof *ks; i++) {
        solve_and_check(45, random_matrix(45), ks[i], AMPLE_BYTES);
        ck_assert_int_eq(result->entry_count, 45 * 44 / 2);
    }
}

SLOW_TEST(factor_is_right_across_groups_of_panels) {
    solve_and_check(301, random_matrix(301), 270, AMPLE_BYTES);
}

TEST(factor_breaks_ties_towards_the_lower_column) {
    const int ks[] = {1, 37, 100};
    for (size_t i = 0; i < sizeof ks / sizeof *ks; i++) {
        solve_and_check(131, matrix_of_ties(131), ks[i], AMPLE_BYTES);
    }
}

TEST(factor_reports_exactly_the_rows_that_use_both_of_two_equal_points) {
    const int n = 190, original = 3, twin = 150;
    float *values = random_matrix(n);
    for (int j = 0; j < n; j++) {
        values[twin * n + j] = values[j * n + twin] = values[original * n + j];
    }
    values[twin * n + twin] = values[original * n + original];
    solve(n, values, 140, AMPLE_BYTES);
    int singular_rows = 0;
    for (int row = 0; row < n; row++) {
        int equal_points = 0;
        for (int64_t i = result->row_start[row]; i < result->row_start[row + 1]; i++) {
            equal_points += result->columns[i] == original || result->columns[i] == twin;
        }
        if (equal_points == 2) {
            REQUIRE(result->is_singular[row] && isnan(result->diagonal[row]));
            REQUIRE(isnan(result->values[result->row_start[row]]));
            REQUIRE(isnan(result->backward_error[row]));
            singular_rows++;
        } else if (row != twin) { /* whose D cancels to nothing */
            check_solution(row);
        }
    }
    ck_assert(singular_rows > 0 && singular_rows < n - 1 - twin);
}

TEST(factor_reports_a_zero_matrix_and_a_matrix_of_nans_as_singular) {
    const int n = 40;
    float *values = NEW(float, (size_t)n *n);
    for (int byte = 0; byte <= 0xff; byte += 0xff) {
        memset(values, byte, sizeof(float) * n * n);
        solve(n, values, 35, AMPLE_BYTES);
        for (int row = 0; row < n; row++) {
            REQUIRE(result->is_singular[row] == (row > 0));
        }
    }
}

TEST(factor_depends_on_neither_the_budget_nor_the_upper_triangle) {
    const int n = 83, k = 40;
    float *values = random_matrix(n), *expected = NEW(float, (size_t)n *k);
    solve_and_check(n, values, k, AMPLE_BYTES);
    const size_t entry_bytes = sizeof(float) * result->entry_count;
    const uint64_t fixed_bytes = STAT(PAYLOAD_BYTES) - n * SYSTEM_BYTES(64);
    memcpy(expected, result->values, entry_bytes);
    for (int e = 0; e < n * n; e++) {
        values[e] = e % n > e / n ? NAN : values[e];
    }
    for (int systems = 1; systems <= 7; systems += 6) {
        solve(n, values, k, (systems + 1) * SYSTEM_BYTES(64) - 1);
        ck_assert_uint_eq(STAT(PAYLOAD_BYTES) - fixed_bytes, systems * SYSTEM_BYTES(64));
        ck_assert_mem_eq(result->values, expected, entry_bytes);
    }
}

TEST(factor_measures_the_error_of_a_wrong_solution) {
    const float values[] = {2, 6, 6, 1};
    solve(2, values, 1, AMPLE_BYTES);
    const float wrong = 5;
    void *device;
    OK(devsym_device_pointer(registry, "factor_output", result->values, &device));
    test_write_device(device, &wrong, sizeof wrong);
    factor_measure_errors(&solved);
    factor_download(registry);
    ck_assert(result->backward_error[1] == (2.0F * 5 - 6) / (2 * 5 + 6));
}

TEST(factor_refuses_what_cannot_run) {
    factor_problem problem;
    const symmetric_matrix empty = {0, NULL}, large = {40000, NULL};
    ck_assert(strstr(factor_create(&problem, empty, 1, AMPLE_BYTES), "n must be at least 1"));
    ck_assert(strstr(factor_create(&problem, large, -1, AMPLE_BYTES), "k at least 0"));
    ck_assert(strstr(factor_create(&problem, large, 32768, SIZE_MAX), "at most 32767"));
    ck_assert(strstr(factor_create(&problem, large, 31, SYSTEM_BYTES(32) - 1), "needs 4352"));
}

/* One system, since a whole factor with this many neighbours is slow on the host. */
SLOW_TEST(factor_solves_a_system_with_more_rows_than_a_block_has_threads) {
    const int order = 1088, last = order - 1;
    float *system = random_matrix(order), *x = NEW(float, order);
    for (int j = 0; j < order; j++) {
        system[last * order + j] = j == last ? 1 : 0;
    }
    system_batch shape = {1, order, NULL, NULL, NULL}, batch;
    OK(devsym_register_object(registry, "batch", DEVSYM_TYPE_OF(system_batch), &shape));
    OK(devsym_upload(registry, "batch"));
    OK(devsym_device_value(registry, "batch", &batch, sizeof batch));
    test_write_device(batch.systems, system, sizeof(float) * order * order);
    solve_batch(batch);
    test_read_device(x, batch.solutions, sizeof(float) * last);
    for (int i = 0; i < last; i++) {
        double residual = system[i * order + last], scale = fabs(residual);
        for (int j = 0; j < last; j++) {
            residual -= (double)system[i * order + j] * x[j];
            scale += fabs((double)system[i * order + j] * x[j]);
        }
        REQUIRE(isfinite(scale) && fabs(residual) <= 2e-6 * scale);
    }
}

/* Without LAPACK, tests/samples/factor.sh counts these cases as skipped. */
#ifdef HAVE_LAPACK
#ifdef __cplusplus
extern "C"
#endif
    void
    dgesv_(const int *n, const int *right_sides, double *a, const int *a_stride, int *pivots,
           double *b, const int *b_stride, int *info);

/* The backward error bounds the distance to the true c through the norm of the inverse. */
static void compare_with_lapack(int row) {
    const int m = (int)(result->row_start[row + 1] - result->row_start[row]), sides = m + 1;
    const int *columns = result->columns + result->row_start[row];
    const float *c = result->values + result->row_start[row];
    double *a = NEW(double, (size_t)m *m), *b = NEW(double, (size_t)m *sides);
    double a_norm = 0, inverse_norm = 0, c_norm = 0, distance = 0;
    for (int i = 0; i < m; i++) {
        double row_sum = 0;
        for (int j = 0; j < m; j++) {
            a[j * m + i] = entry(columns[i], columns[j]);
            row_sum += fabs(a[j * m + i]);
        }
        a_norm = fmax(a_norm, row_sum);
        b[i] = entry(columns[i], row);
        b[(i + 1) * m + i] = 1;
    }
    int info;
    dgesv_(&m, &sides, a, &m, NEW(int, m), b, &m, &info);
    REQUIRE(info == 0 && !result->is_singular[row]);
    for (int i = 0; i < m; i++) {
        double row_sum = 0;
        for (int j = 1; j < sides; j++) {
            row_sum += fabs(b[j * m + i]);
        }
        inverse_norm = fmax(inverse_norm, row_sum);
        c_norm = fmax(c_norm, fabs(b[i]));
        distance = fmax(distance, fabs(c[i] - b[i]));
    }
    REQUIRE(distance <= 1e-6 * a_norm * inverse_norm * c_norm);
}

TEST(factor_matches_lapack_on_indefinite_systems) {
    solve(171, random_matrix(171), 150, AMPLE_BYTES);
    for (int row = 1; row < 171; row++) {
        compare_with_lapack(row);
    }
}

TEST(factor_matches_lapack_closely_on_well_conditioned_systems) {
    solve(75, matrix_of_ties(75), 33, AMPLE_BYTES);
    for (int row = 1; row < 75; row++) {
        compare_with_lapack(row);
    }
}
#endif
