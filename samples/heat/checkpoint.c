#include "checkpoint.h"
#include "sample.h"

#include <devsym/snapshot.h>

static const char *const progress_name = "heat_progress";

DEVSYM_TYPE(heat_progress, progress) {
    /* It has no pointers. */
}

static void upload_progress(devsym_registry *registry, heat_progress *progress) {
    CHECK(devsym_register_object(registry, progress_name, DEVSYM_TYPE_OF(heat_progress), progress));
    CHECK(devsym_upload(registry, progress_name));
}

void heat_save_checkpoint(heat_field *field, heat_progress progress, const char *path) {
    const char *const names[] = {progress_name, field->in_name, field->out_name};
    upload_progress(field->registry, &progress);
    CHECK(devsym_save(field->registry, names, 3, path, NULL));
    CHECK(devsym_release(field->registry, progress_name));
}

heat_field *heat_restart(devsym_registry *registry, const char *path, heat_progress *progress) {
    *progress = (heat_progress){0};
    upload_progress(registry, progress);
    CHECK(devsym_restore(registry, &progress_name, 1, path, NULL));
    CHECK(devsym_download(registry, progress_name));
    CHECK(devsym_release(registry, progress_name));

    /* Restored over an upload of the same shape, the grids stay tied to the field's host memory. */
    const int64_t size = progress->model.size;
    heat_field *field =
        heat_field_create(registry, (heat_precision)progress->precision, 0, size + 1, size);
    heat_field_upload(field);
    const char *const names[] = {field->in_name, field->out_name};
    CHECK(devsym_restore(registry, names, 2, path, NULL));
    return field;
}
