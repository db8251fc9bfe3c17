/* Conjugate gradients on a sparse matrix, over three symbols. The matrix only goes up, the work
 * vectors exist only on the device, and each iteration brings back one number.
 *
 *     sparse [SIDE]    solves Poisson's equation on a SIDE x SIDE grid */
#include "sample.h"

#include <devsym/kernel.h>
#include <math.h>

enum {
    DEFAULT_SIDE = 64,
    MAX_SIDE = 10000,
    LANES = 256 /* partial sums in a dot product */
};

/* Compressed sparse rows. */
typedef struct {
    int rows;
    int *offsets;
    int *columns;
    double *values;
} csr_matrix;

DEVSYM_TYPE(csr_matrix, m) {
    DEVSYM_ARRAY(m->offsets, m->rows + 1, DEVSYM_INPUT);
    DEVSYM_ARRAY(m->columns, m->offsets[m->rows], DEVSYM_INPUT);
    DEVSYM_ARRAY(m->values, m->offsets[m->rows], DEVSYM_INPUT);
}

typedef struct {
    int count;
    const double *right_side; /* const, so it is never written back */
    double *solution;
} linear_problem;

DEVSYM_TYPE(linear_problem, p) {
    DEVSYM_ARRAY(p->right_side, p->count);
    DEVSYM_ARRAY(p->solution, p->count, DEVSYM_OUTPUT);
}

typedef struct {
    int count;
    double *residual, *direction, *product, *partial_sums;
    double residual_squared, alpha, beta;
} solver_state;

DEVSYM_TYPE(solver_state, s) {
    DEVSYM_ARRAY(s->residual, s->count, DEVSYM_SCRATCH);
    DEVSYM_ARRAY(s->direction, s->count, DEVSYM_SCRATCH);
    DEVSYM_ARRAY(s->product, s->count, DEVSYM_SCRATCH);
    DEVSYM_ARRAY(s->partial_sums, LANES, DEVSYM_SCRATCH);
}

DEVSYM_CONSTANT(csr_matrix, matrix);
DEVSYM_GLOBAL(linear_problem, problem);
DEVSYM_GLOBAL(solver_state, solver);

DEVSYM_FUNCTION double row_times(const csr_matrix *m, size_t row, const double *vector) {
    double sum = 0;
    for (int k = m->offsets[row]; k < m->offsets[row + 1]; k++) {
        sum += m->values[k] * vector[m->columns[k]];
    }
    return sum;
}

DEVSYM_FUNCTION double total(const double *partial_sums) {
    double sum = 0;
    for (int lane = 0; lane < LANES; lane++) {
        sum += partial_sums[lane];
    }
    return sum;
}

DEVSYM_KERNEL(start_from_zero, size_t i) {
    solver.residual[i] = problem.right_side[i];
}

DEVSYM_KERNEL(dot, size_t lane, const double *left, const double *right) {
    double sum = 0;
    for (size_t i = lane; i < (size_t)solver.count; i += LANES) {
        sum += left[i] * right[i];
    }
    solver.partial_sums[lane] = sum;
}

DEVSYM_KERNEL(choose_beta, size_t only) {
    (void)only;
    const double previous = solver.residual_squared;
    solver.residual_squared = total(solver.partial_sums);
    solver.beta = previous > 0 ? solver.residual_squared / previous : 0;
}

DEVSYM_KERNEL(turn, size_t i) {
    solver.direction[i] = solver.residual[i] + solver.beta * solver.direction[i];
}

DEVSYM_KERNEL(multiply, size_t row) {
    solver.product[row] = row_times(&matrix, row, solver.direction);
}

DEVSYM_KERNEL(choose_alpha, size_t only) {
    (void)only;
    solver.alpha = solver.residual_squared / total(solver.partial_sums);
}

DEVSYM_KERNEL(advance, size_t i) {
    problem.solution[i] += solver.alpha * solver.direction[i];
    solver.residual[i] -= solver.alpha * solver.product[i];
}

/* Returns the number of iterations. */
static int solve(devsym_registry *registry, solver_state *state) {
    const int count = state->count;
    solver_state device; /* with device pointers, for kernel arguments */
    CHECK(devsym_device_value(registry, "solver", &device, sizeof device));

    DEVSYM_LAUNCH(start_from_zero, count);
    for (int iteration = 0;; iteration++) {
        DEVSYM_LAUNCH(dot, LANES, device.residual, device.residual);
        DEVSYM_LAUNCH(choose_beta, 1);
        CHECK(devsym_download_range(registry, "solver", &state->residual_squared, sizeof(double)));
        if (state->residual_squared < 1e-22 || iteration == count) {
            return iteration;
        }
        DEVSYM_LAUNCH(turn, count);
        DEVSYM_LAUNCH(multiply, count);
        DEVSYM_LAUNCH(dot, LANES, device.direction, device.product);
        DEVSYM_LAUNCH(choose_alpha, 1);
        DEVSYM_LAUNCH(advance, count);
    }
}

/* The five-point stencil. */
static csr_matrix poisson_matrix(int side) {
    static const int step_x[5] = {0, -1, 0, 1, 0}, step_y[5] = {-1, 0, 0, 0, 1};
    const int rows = side * side;
    csr_matrix m = {rows, (int *)allocate(rows + 1, sizeof(int)),
                    (int *)allocate(rows, 5 * sizeof(int)),
                    (double *)allocate(rows, 5 * sizeof(double))};
    int entries = 0;
    for (int row = 0; row < rows; row++) {
        for (int k = 0; k < 5; k++) {
            const int x = row % side + step_x[k], y = row / side + step_y[k];
            if (x >= 0 && x < side && y >= 0 && y < side) {
                m.columns[entries] = y * side + x;
                m.values[entries] = m.columns[entries] == row ? 4 : -1;
                entries++;
            }
        }
        m.offsets[row + 1] = entries;
    }
    return m;
}

static int side_from(int argc, char **argv) {
    if (argc == 1) {
        return DEFAULT_SIDE;
    }
    char *end;
    const long side = strtol(argv[1], &end, 10);
    if (argc > 2 || *end || side < 1 || side > MAX_SIDE) {
        fprintf(stderr, "usage: sparse [SIDE], with SIDE from 1 to %d\n", MAX_SIDE);
        exit(EXIT_FAILURE);
    }
    return (int)side;
}

int main(int argc, char **argv) {
    csr_matrix host_matrix = poisson_matrix(side_from(argc, argv));
    const int count = host_matrix.rows;

    /* Make up an answer, and work out the right side that has it. */
    double *answer = (double *)allocate(count, sizeof(double));
    double *right_side = (double *)allocate(count, sizeof(double));
    for (int i = 0; i < count; i++) {
        answer[i] = 1 + i % 7;
    }
    for (int i = 0; i < count; i++) {
        right_side[i] = row_times(&host_matrix, i, answer);
    }
    linear_problem host_problem = {count, right_side, (double *)allocate(count, sizeof(double))};
    solver_state host_solver = {count, NULL, NULL, NULL, NULL, 0, 0, 0};

    devsym_registry *registry;
    CHECK(devsym_open(&registry, NULL));
    CHECK(devsym_register(registry, "matrix", DEVSYM_TYPE_OF(csr_matrix), &host_matrix));
    CHECK(devsym_register(registry, "problem", DEVSYM_TYPE_OF(linear_problem), &host_problem));
    CHECK(devsym_register(registry, "solver", DEVSYM_TYPE_OF(solver_state), &host_solver));
    CHECK(devsym_upload_all(registry));
    const int iterations = solve(registry, &host_solver);
    CHECK(devsym_download(registry, "problem"));
    CHECK(devsym_close(registry));

    int wrong = 0;
    for (int i = 0; i < count; i++) {
        wrong += !(fabs(host_problem.solution[i] - answer[i]) < 1e-6);
    }
    printf("%d unknowns, %d matrix entries: residual %.1e after %d iterations\n", count,
           host_matrix.offsets[count], sqrt(host_solver.residual_squared), iterations);
    printf("%d of %d results are wrong\n", wrong, count);

    free(host_matrix.offsets);
    free(host_matrix.columns);
    free(host_matrix.values);
    free(host_problem.solution);
    free(right_side);
    free(answer);
    return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
