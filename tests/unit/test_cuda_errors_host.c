/* What a CUDA error code turns into. This needs no driver. */
#include "backend/cuda_driver.h"
#include "support/harness.h"

static devsym_status upload_meeting(int code) {
    return devsym__conclude(devsym__cuda_explain(code, "a copy"), "upload", "mesh");
}

TEST(a_cuda_error_keeps_its_code_and_gains_a_cause) {
    FAILS(upload_meeting(13), DEVSYM_ERROR_DEVICE, "\"mesh\": a copy failed with CUDA error 13 (");
    FAILS(upload_meeting(13), DEVSYM_ERROR_DEVICE, "no code was built for this GPU");
    FAILS(upload_meeting(700), DEVSYM_ERROR_DEVICE, "a pointer that was not described");
    FAILS(upload_meeting(2), DEVSYM_ERROR_NO_MEMORY, "devsym_trim");
}

TEST(an_unknown_cuda_error_gets_no_guess) {
    FAILS(upload_meeting(12345), DEVSYM_ERROR_DEVICE, "CUDA error 12345");
    REQUIRE(!strchr(devsym_error_message(), ';'));
    OK(upload_meeting(0));
}

TEST(the_advice_after_a_kernels_fault_is_to_restart_the_process) {
    const int codes[] = {700, 702, 710, 714, 715, 716, 717, 718, 719};
    for (size_t i = 0; i < sizeof codes / sizeof *codes; i++) {
        FAILS(upload_meeting(codes[i]), DEVSYM_ERROR_DEVICE, "restart the process");
    }
}
