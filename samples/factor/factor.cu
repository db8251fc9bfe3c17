/* Plans the batches and runs the steps, on either back end. */
#include "globals.h"
#include "sample.h"

#ifdef __CUDACC__
#include "assemble_gpu.cuh"
#else
#include "assemble_host.h"
#endif

enum {
    MAX_BATCH = 4096 /* systems; enough to fill a GPU */
};

DEVSYM_KERNEL(store_solution, size_t system, system_batch batch, int first_row) {
    const int row = first_row + (int)system;
    const float *solution = batch.solutions + system * batch.order;
    const sparse_row c = row_of(&factor_output, row);
    double remainder = row == 0 ? 1 : entry_of(factor_input, row, row);
    for (int j = 0; j < c.count; j++) {
        remainder -= (double)entry_of(factor_input, row, c.columns[j]) * solution[j];
    }
    /* A zero pivot leaves an infinity or a NaN in the solution, and so in the remainder. */
    const bool is_singular = !isfinite((float)remainder);
    factor_output.is_singular[row] = is_singular;
    factor_output.diagonal[row] = is_singular ? NAN : (float)remainder;
    for (int j = 0; j < c.count; j++) {
        c.values[j] = is_singular ? NAN : solution[j];
    }
}

/* In double, and from L itself, so that a wrong gather shows as well as a wrong solve. */
DEVSYM_KERNEL(measure_error, size_t row) {
    const symmetric_matrix l = factor_input;
    const sparse_row c = row_of(&factor_output, row);
    double residual_norm = 0, a_norm = 0, b_norm = 0, c_norm = 0;
    for (int i = 0; i < c.count; i++) {
        const double b = entry_of(l, c.columns[i], (int)row);
        double residual = b, row_sum = 0;
        for (int j = 0; j < c.count; j++) {
            const double a = entry_of(l, c.columns[i], c.columns[j]);
            residual -= a * c.values[j];
            row_sum += fabs(a);
        }
        residual_norm = fmax(residual_norm, fabs(residual));
        a_norm = fmax(a_norm, row_sum);
        b_norm = fmax(b_norm, fabs(b));
        c_norm = fmax(c_norm, fabs((double)c.values[i]));
    }
    const double error = residual_norm > 0 ? residual_norm / (a_norm * c_norm + b_norm) : 0;
    factor_output.backward_error[row] = factor_output.is_singular[row] ? NAN : (float)error;
}

static void wait_for_kernels(void) {
#ifdef __CUDACC__
    cudaDeviceSynchronize();
    const cudaError_t error = cudaGetLastError();
    if (error != cudaSuccess) {
        fprintf(stderr, "a kernel failed: %s\n", cudaGetErrorString(error));
        exit(EXIT_FAILURE);
    }
#endif
}

static int smaller(int a, int b) {
    return a < b ? a : b;
}

/* Room for the unknowns and the right-hand side, in whole panels. */
static int padded_order(int unknowns) {
    return (unknowns / PANEL + 1) * PANEL;
}

static int order_of_row(const sparse_factor *c, int row) {
    return padded_order(row_of(c, row).count);
}

static sparse_factor allocate_factor(int n, int k) {
    sparse_factor c;
    c.n = n;
    c.row_start = (int64_t *)allocate((size_t)n + 1, sizeof *c.row_start);
    for (int row = 0; row < n; row++) {
        c.row_start[row + 1] = c.row_start[row] + smaller(row, k);
    }
    c.entry_count = c.row_start[n];
    c.columns = (int *)allocate(c.entry_count, sizeof *c.columns);
    c.values = (float *)allocate(c.entry_count, sizeof *c.values);
    c.diagonal = (float *)allocate(n, sizeof *c.diagonal);
    c.is_singular = (bool *)allocate(n, sizeof *c.is_singular);
    c.backward_error = (float *)allocate(n, sizeof *c.backward_error);
    return c;
}

const char *factor_create(factor_problem *problem, symmetric_matrix matrix, int k,
                          size_t budget_bytes) {
    static char reason[128];
    if (matrix.n < 1 || k < 0) {
        return "n must be at least 1, and k at least 0";
    }
    const int unknowns = smaller(matrix.n - 1, k);
    if (unknowns >= MAX_ORDER) {
        snprintf(reason, sizeof reason, "a row can have at most %d neighbours", MAX_ORDER - 1);
        return reason;
    }
    const size_t order = padded_order(unknowns);
    const size_t system_bytes = order * (order * sizeof(float) + sizeof(int) + sizeof(float));
    const size_t affordable = budget_bytes / system_bytes, useful = smaller(matrix.n, MAX_BATCH);
    if (affordable == 0) {
        snprintf(reason, sizeof reason, "the budget is %zu bytes, but one system needs %zu",
                 budget_bytes, system_bytes);
        return reason;
    }
    memset(problem, 0, sizeof *problem);
    problem->matrix = matrix;
    problem->factor = allocate_factor(matrix.n, k);
    problem->workspace.count = (int)(affordable < useful ? affordable : useful);
    problem->workspace.order = (int)order;
    return NULL;
}

void factor_destroy(factor_problem *problem) {
    free(problem->factor.row_start);
    free(problem->factor.columns);
    free(problem->factor.values);
    free(problem->factor.diagonal);
    free(problem->factor.is_singular);
    free(problem->factor.backward_error);
}

void factor_upload(devsym_registry *registry, factor_problem *problem) {
    const char *const names[] = {"factor_input", "factor_output", "factor_workspace"};
    CHECK(devsym_register(registry, names[0], DEVSYM_TYPE_OF(symmetric_matrix), &problem->matrix));
    CHECK(devsym_register(registry, names[1], DEVSYM_TYPE_OF(sparse_factor), &problem->factor));
    CHECK(devsym_register_object(registry, names[2], DEVSYM_TYPE_OF(system_batch),
                                 &problem->workspace));
    CHECK(devsym_upload_list(registry, names, 3));
}

void factor_compute(devsym_registry *registry, const factor_problem *problem) {
    const sparse_factor *c = &problem->factor;
    system_batch batch;
    CHECK(devsym_device_value(registry, "factor_workspace", &batch, sizeof batch));

    select_neighbours(c->n);
    /* From the last row up, so that the first row taken is a batch's largest. A batch ends when the
     * workspace is full, or when the next system would be mostly padding. */
    for (int first_row = c->n; first_row > 0;) {
        batch.order = order_of_row(c, first_row - 1);
        batch.count = 0;
        while (first_row > 0 && batch.count < problem->workspace.count &&
               2 * order_of_row(c, first_row - 1) > batch.order) {
            first_row--;
            batch.count++;
        }
        gather_systems(batch, first_row);
        solve_batch(batch);
        DEVSYM_LAUNCH(store_solution, batch.count, batch, first_row);
    }
    wait_for_kernels();
}

void factor_measure_errors(const factor_problem *problem) {
    DEVSYM_LAUNCH(measure_error, problem->factor.n);
    wait_for_kernels();
}

void factor_download(devsym_registry *registry) {
    CHECK(devsym_download(registry, "factor_output"));
}
