/* Moves 100,000 rows, of 64 floats on average, as a vector of vectors, as a described C struct over
 * the same host memory, and by hand with one thrust::device_vector a row. Usage: cxx [RESULTS_FILE]
 *
 * `first` uploads into new device memory, `again` uploads new values, and `download` brings back
 * what a kernel made of them. Every value is checked. */
#include "common/bench.h"

#include <devsym/devsym.hpp>
#include <functional>
#include <thrust/device_vector.h>

constexpr size_t row_count = 100000;

using vectors = std::vector<std::vector<float>>;

struct row {
    float *data;
    int64_t count;
};
DEVSYM_TYPE(row, r) {
    DEVSYM_ARRAY(r->data, r->count);
}

struct table {
    row *rows;
    int64_t count;
};
DEVSYM_TYPE(table, t) {
    DEVSYM_ARRAY_OF(row, t->rows, t->count);
}

DEVSYM_KERNEL(double_vectors, size_t i, vectors *all) {
    for (float &value : devsym::view(devsym::view(*all)[i])) {
        value *= 2;
    }
}

static __device__ void double_row(row one) {
    for (int64_t j = 0; j < one.count; j++) {
        one.data[j] *= 2;
    }
}

DEVSYM_KERNEL(double_table, size_t i, table *all) {
    double_row(all->rows[i]);
}

DEVSYM_KERNEL(double_rows, size_t i, row *rows) {
    double_row(rows[i]);
}

/* One way to move the rows. `release` frees what `first` made. */
struct mover {
    const char *name;
    std::function<void()> first, again, run_kernel, download, release;
};

template <class T, class Launch>
static mover by_devsym(const char *name, T &host, uint32_t flags, Launch launch) {
    devsym_options options = DEVSYM_OPTIONS_INIT;
    options.flags = flags;
    const auto registry = std::make_shared<devsym::registry>(options);
    return {name,
            [=, &host] {
                registry->add(name, host);
                registry->upload();
            },
            [=] { registry->upload(); },
            [=, &host] { launch(registry->pointer(name, host)); },
            [=] { registry->download(); },
            [=] { registry->release(name); }};
}

static mover by_thrust(vectors &host) {
    struct copies {
        std::vector<thrust::device_vector<float>> values;
        thrust::device_vector<row> rows;
    };
    const auto device = std::make_shared<copies>();
    return {"thrust",
            [=, &host] {
                std::vector<row> rows;
                device->values.reserve(row_count);
                for (const std::vector<float> &values : host) {
                    auto &copy = device->values.emplace_back(values);
                    rows.push_back({copy.data().get(), static_cast<int64_t>(copy.size())});
                }
                device->rows = rows;
            },
            [=, &host] {
                for (size_t i = 0; i < row_count; i++) {
                    thrust::copy(host[i].begin(), host[i].end(), device->values[i].begin());
                }
            },
            [=] { DEVSYM_LAUNCH(double_rows, row_count, device->rows.data().get()); },
            [=, &host] {
                for (size_t i = 0; i < row_count; i++) {
                    thrust::copy(device->values[i].begin(), device->values[i].end(),
                                 host[i].begin());
                }
            },
            [=] { device->values.clear(); }};
}

static double milliseconds_of(const std::function<void()> &step) {
    const double started = bench_seconds();
    step();
    if (cudaDeviceSynchronize() != cudaSuccess) {
        throw std::runtime_error(cudaGetErrorString(cudaGetLastError()));
    }
    return 1e3 * (bench_seconds() - started);
}

/* Calls `visit` with each value, and with a number that differs among neighbours. */
template <class Visit> static void each_value(vectors &host, Visit visit) {
    unsigned position = 0;
    for (std::vector<float> &values : host) {
        for (float &value : values) {
            visit(value, static_cast<float>(position++ % 65521));
        }
    }
}

/* A warm-up has no `results`. */
static void measure(const mover &one, vectors &host, FILE *results) {
    each_value(host, [](float &value, float) { value = -1; });
    const double first = milliseconds_of(one.first);
    each_value(host, [](float &value, float number) { value = number; });
    const double again = milliseconds_of(one.again);
    milliseconds_of(one.run_kernel);
    const double download = milliseconds_of(one.download);
    each_value(host, [&](float value, float number) {
        if (value != 2 * number) {
            throw std::runtime_error(std::string(one.name) + " gave a wrong value");
        }
    });
    one.release();
    bench_record(results, first, "cxx.%s.first_ms", one.name);
    bench_record(results, again, "cxx.%s.again_ms", one.name);
    bench_record(results, download, "cxx.%s.download_ms", one.name);
    if (results) {
        printf("%-10s first %9.2f ms, again %9.2f ms, download %9.2f ms\n", one.name, first, again,
               download);
    }
}

static void run(FILE *results) {
    vectors host(row_count);
    std::vector<row> rows;
    for (size_t i = 0; i < row_count; i++) {
        host[i].resize(1 + i * 7919 % 127);
        rows.push_back({host[i].data(), static_cast<int64_t>(host[i].size())});
    }
    table described = {rows.data(), row_count};
    const auto on_vectors = [](vectors *all) { DEVSYM_LAUNCH(double_vectors, row_count, all); };
    const auto on_table = [](table *all) { DEVSYM_LAUNCH(double_table, row_count, all); };
    const mover movers[] = {
        by_devsym("vectors", host, 0, on_vectors), by_devsym("described", described, 0, on_table),
        by_devsym("parallel", described, DEVSYM_FLAG_PARALLEL_DESCRIPTIONS, on_table)};
    for (int warm_up = 0; warm_up < 3; warm_up++) {
        for (const mover &one : movers) {
            measure(one, host, nullptr);
        }
    }
    for (size_t round = 0; round < bench_round_count(15); round++) {
        for (size_t turn = 0; turn < std::size(movers); turn++) {
            measure(movers[bench_contender(round, turn, std::size(movers))], host, results);
        }
    }
    /* It takes seconds, so it gets one round. */
    if (!bench_is_alone()) {
        measure(by_thrust(host), host, results);
    }
}

int main(int argc, char **argv) {
    try {
        run(argc > 1 ? bench_open_results(argv[1]) : stdout);
    } catch (const std::exception &error) {
        printf("FAILED: cxx: %s\n", error.what());
        return 1;
    }
}
