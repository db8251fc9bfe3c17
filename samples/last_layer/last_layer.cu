/* A network's last layer as a kernel of our own: it averages each channel of a picture, and weighs
 * the averages into a score for each class. Its inputs stay where the framework put them. */
#include <devsym/interop.h>
#include <devsym/kernel.h>
#include <stdlib.h>
#include <string.h>

DEVSYM_GLOBAL(devsym_const_grid_f32, activations); /* picture, channel, row, column */
DEVSYM_GLOBAL(devsym_const_grid_f32, weights);     /* class, channel */
DEVSYM_GLOBAL(devsym_const_array_f32, bias);       /* class */
DEVSYM_GLOBAL(devsym_grid_f32, scores);            /* picture, class */

DEVSYM_KERNEL(classify, size_t i) {
    const devsym_const_grid_f32 in = activations;
    const int64_t picture = (int64_t)i / bias.count, label = (int64_t)i % bias.count;
    const int64_t rows = in.shape.extent[2], columns = in.shape.extent[3];
    float score = 0;
    for (int64_t channel = 0; channel < in.shape.extent[1]; channel++) {
        float sum = 0;
        for (int64_t row = 0; row < rows; row++) {
            for (int64_t column = 0; column < columns; column++) {
                sum += DEVSYM_GRID_AT(in, picture, channel, row, column);
            }
        }
        score += DEVSYM_GRID_AT(weights, label, channel) * sum;
    }
    DEVSYM_GRID_AT(scores, picture, label) = score / (float)(rows * columns) + bias.data[label];
}

static devsym_registry *registry;
static devsym_grid_f32 host_scores;

#ifdef __cplusplus
extern "C" {
#endif

devsym_status layer_open(void) {
    const devsym_status status = devsym_open(&registry, NULL);
    return status
               ? status
               : devsym_register(registry, "scores", DEVSYM_TYPE_OF(devsym_grid_f32), &host_scores);
}

devsym_status layer_close(void) {
    free(host_scores.data);
    host_scores.data = NULL;
    return devsym_close(registry);
}

int layer_is_on_gpu(void) {
    return devsym_stat(registry, DEVSYM_STAT_BACKEND) == DEVSYM_BACKEND_CUDA;
}

/* On success devsym owns the tensor. The kernel runs in the default stream, hence NULL. */
devsym_status layer_adopt(const char *name, void *tensor, int is_versioned) {
    const devsym_type *type = strcmp(name, "bias") == 0 ? DEVSYM_TYPE_OF(devsym_const_array_f32)
                                                        : DEVSYM_TYPE_OF(devsym_const_grid_f32);
    return is_versioned ? devsym_adopt_dlpack(registry, name, type,
                                              (struct DLManagedTensorVersioned *)tensor, NULL)
                        : devsym_adopt_dlpack_legacy(registry, name, type,
                                                     (struct DLManagedTensor *)tensor, NULL);
}

/* The caller has checked that the adopted shapes fit each other. */
devsym_status layer_run(int64_t pictures, int64_t classes) {
    /* If a tensor still shows the previous scores, this upload gives the global fresh memory. */
    free(host_scores.data);
    host_scores.shape = DEVSYM_SHAPE(0, pictures - 1, 0, classes - 1);
    host_scores.data = (float *)calloc((size_t)(pictures * classes) + 1, sizeof(float));
    const devsym_status status = devsym_upload(registry, "scores");
    if (status == DEVSYM_OK) {
        DEVSYM_LAUNCH(classify, pictures * classes);
    }
    return status;
}

devsym_status layer_export(void **tensor, int is_versioned) {
    return is_versioned ? devsym_export_dlpack(registry, "scores",
                                               (struct DLManagedTensorVersioned **)tensor, NULL)
                        : devsym_export_dlpack_legacy(registry, "scores",
                                                      (struct DLManagedTensor **)tensor, NULL);
}

/* For the demonstration: the address in a grid global's `data`. */
devsym_status layer_address(const char *name, const float **address) {
    devsym_const_grid_f32 grid = {NULL, DEVSYM_SHAPE(0, -1)};
    const devsym_status status = devsym_device_value(registry, name, &grid, sizeof grid);
    *address = grid.data;
    return status;
}

#ifdef __cplusplus
}
#endif
