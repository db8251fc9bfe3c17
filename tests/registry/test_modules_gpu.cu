/* Globals that are found by name, in code that does not use devsym's macros. */
#include "support/cases.h"

#include <cuda.h>
#include <devsym/module.h>
#include <dlfcn.h>

__device__ int_array modules_plain;
__device__ char modules_small[3];
namespace modules {
__constant__ int_array table;
namespace inner_namespace {
__device__ int_array result;
} // namespace inner_namespace
} // namespace modules

__device__ int_array modules_exposed;
DEVSYM_EXPOSE(int_array, modules_exposed);
DEVSYM_EXPOSE(int_array, modules::table);

static __global__ void add_them() {
    modules::inner_namespace::result.data[threadIdx.x] =
        modules_plain.data[threadIdx.x] + modules::table.count;
}

static const char ptx[] = ".version 7.0\n.target sm_75\n.address_size 64\n"
                          ".visible .global .align 8 .b8 plain[16];\n"
                          ".visible .const .align 8 .b8 _ZN5space5tableE[16];\n"
                          ".visible .entry nothing() { ret; }\n";

/* The suite must start without a driver, so it cannot link with one. */
#define TEXT_OF(name) #name
#define DRIVER(name) ((decltype(&name))dlsym(dlopen("libcuda.so.1", RTLD_NOW), TEXT_OF(name)))

#define INT_ARRAY DEVSYM_TYPE_OF(int_array)

static cudaFunction_t kernel_of_this_file() {
    cudaFunction_t kernel;
    REQUIRE(cudaGetFuncBySymbol(&kernel, (const void *)add_them) == cudaSuccess);
    return kernel;
}

static devsym_status register_here(const char *name, int_array *host) {
    return devsym_register_beside(registry, name, INT_ARRAY, host, kernel_of_this_file());
}

static CUmodule load_module() {
    CUmodule module;
    REQUIRE(cudaFree(NULL) == cudaSuccess);
    REQUIRE(DRIVER(cuModuleLoadData)(&module, ptx) == CUDA_SUCCESS);
    return module;
}

/* The address comes from the driver, so this does not depend on what devsym found. */
static const int_array *value_in(CUmodule module, const char *mangled_name) {
    CUdeviceptr address;
    REQUIRE(DRIVER(cuModuleGetGlobal)(&address, NULL, module, mangled_name) == CUDA_SUCCESS);
    return FETCH(int_array, (const void *)address, 1);
}

static void move_plain_and_table(CUmodule module, int_array *plain) {
    OK(devsym_upload_all(registry));
    REQUIRE(is_sequence(FETCH(int, value_in(module, "_ZN5space5tableE")->data, 4), 4, 50));
    add_on_device(value_in(module, "plain")->data, 5, 7);
    OK(devsym_download_all(registry));
    REQUIRE(is_sequence(plain->data, 5, 7));
    OK(devsym_release_list(registry, NULL, 0));
    REQUIRE(!value_in(module, "plain")->data && !value_in(module, "_ZN5space5tableE")->data);
    REQUIRE_PAYLOADS(0, 0);
}

TEST(globals_are_found_beside_a_kernel) {
    int_array *result = new_array(32, 0);
    OK(register_here("modules_plain", new_array(32, 100)));
    OK(register_here("modules::table", new_array(5, 0)));
    OK(register_here("modules::inner_namespace::result", result));
    OK(devsym_upload_all(registry));
    add_them<<<1, 32>>>();
    OK(devsym_download_all(registry));
    REQUIRE(is_sequence(result->data, 32, 105));
}

TEST(a_constant_in_a_namespace_can_be_exposed) {
    int_array *result = new_array(32, 0);
    REGISTER("modules::table", int_array, new_array(9, 0));
    OK(register_here("::modules_plain", new_array(32, 100)));
    OK(register_here("_ZN7modules15inner_namespace6resultE", result));
    OK(devsym_upload_all(registry));
    add_them<<<1, 32>>>();
    OK(devsym_download_all(registry));
    REQUIRE(is_sequence(result->data, 32, 109));
}

TEST(globals_are_found_in_a_module) {
    const CUmodule module = load_module();
    int_array *plain = new_array(5, 0);
    OK(devsym_register_in_module(registry, "plain", INT_ARRAY, plain, module));
    OK(devsym_register_in_module(registry, "space::table", INT_ARRAY, new_array(4, 50), module));
    move_plain_and_table(module, plain);
    REQUIRE(DRIVER(cuModuleUnload)(module) == CUDA_SUCCESS);
}

TEST(globals_are_found_in_a_library) {
    CUlibrary library;
    CUmodule module;
    REQUIRE(cudaFree(NULL) == cudaSuccess);
    REQUIRE(DRIVER(cuLibraryLoadData)(&library, ptx, NULL, NULL, 0, NULL, NULL, 0) == CUDA_SUCCESS);
    int_array *plain = new_array(5, 0);
    OK(devsym_register_in_library(registry, "plain", INT_ARRAY, plain, library));
    OK(devsym_register_in_library(registry, "space::table", INT_ARRAY, new_array(4, 50), library));
    FAILS(devsym_register_in_library(registry, "absent", INT_ARRAY, new_array(1, 0), library),
          DEVSYM_ERROR_NOT_FOUND, "absent");
    REQUIRE(DRIVER(cuLibraryGetModule)(&module, library) == CUDA_SUCCESS);
    move_plain_and_table(module, plain);
    REQUIRE(DRIVER(cuLibraryUnload)(library) == CUDA_SUCCESS);
}

TEST(a_variable_found_by_name_moves_in_a_stream) {
    const devsym_stream stream = test_stream_create();
    int_array *result = new_array(32, 0);
    OK(register_here("modules_plain", new_array(32, 100)));
    OK(register_here("modules::table", new_array(3, 0)));
    OK(register_here("modules::inner_namespace::result", result));
    OK(devsym_upload_async(registry, NULL, 0, stream));
    add_them<<<1, 32, 0, (cudaStream_t)stream>>>();
    OK(devsym_download_async(registry, NULL, 0, stream));
    OK(devsym_release_async(registry, NULL, 0, stream));
    OK(devsym_wait(registry, stream));
    REQUIRE(is_sequence(result->data, 32, 103));
    test_stream_destroy(stream);
}

TEST(a_variable_has_one_symbol_however_it_is_found) {
    OK(register_here("modules_plain", new_array(1, 0)));
    FAILS(register_here("::modules_plain", new_array(1, 0)), DEVSYM_ERROR_EXISTS, "modules_plain");

    devsym_registry *other;
    OK(devsym_open(&other, NULL));
    OK(devsym_register(other, "modules_exposed", INT_ARRAY, new_array(1, 0)));
    FAILS(register_here("modules_exposed", new_array(1, 0)), DEVSYM_ERROR_EXISTS, "registry");
    OK(devsym_close(other));
    OK(register_here("modules_exposed", new_array(1, 0)));
}

TEST(a_wrong_name_size_or_handle_is_refused) {
    int_array *host = new_array(1, 0);
    FAILS(register_here("modules::absent", host), DEVSYM_ERROR_NOT_FOUND, "_ZN7modules6absentE");
    FAILS(register_here("table", host), DEVSYM_ERROR_NOT_FOUND, "namespace");
    FAILS(register_here("modules::", host), DEVSYM_ERROR_NOT_FOUND, "modules::");
    FAILS(register_here("modules_small", host), DEVSYM_ERROR_TYPE, "3 bytes");
    FAILS(devsym_register_beside(registry, "modules_plain", INT_ARRAY, host, (CUfunction)add_them),
          DEVSYM_ERROR_ARGUMENT, "cudaGetFuncBySymbol");
    ck_assert_uint_eq(STAT(SYMBOLS), 0);
    OK(register_here("modules_plain", host));
}

TEST(a_module_of_another_context_is_refused) {
    CUcontext context;
    CUmodule module;
    CUresult (*create)(CUcontext *, unsigned, CUdevice);
    *(void **)&create = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuCtxCreate_v2");
    REQUIRE(create(&context, 0, 0) == CUDA_SUCCESS);
    REQUIRE(DRIVER(cuModuleLoadData)(&module, ptx) == CUDA_SUCCESS);
    const devsym_status status =
        devsym_register_in_module(registry, "plain", INT_ARRAY, new_array(1, 0), module);
    REQUIRE(DRIVER(cuCtxDestroy)(context) == CUDA_SUCCESS);
    ck_assert_msg(status != DEVSYM_OK && strstr(devsym_error_message(), "another context"), "%s",
                  devsym_error_message());
}
