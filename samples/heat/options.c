#include "options.h"

#include <getopt.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const heat_precision_names[HEAT_PRECISION_COUNT] = {"float", "double"};
const char *const heat_kernel_names[HEAT_KERNEL_COUNT] = {"plain", "tiled", "tuned"};

static const char usage[] = "usage: heat [flags]\n"
                            "Lets a sine mode diffuse, and checks it against the exact decay.\n"
                            "  --size N          cells along each side (100)\n"
                            "  --steps N         (1000)\n"
                            "  --diffusivity A   (0.01)\n"
                            "  --dx D, --dy D    the size of a cell (0.01)\n"
                            "  --dt T            the time step (0.8 of the largest stable one)\n"
                            "  --precision P     float or double (float)\n"
                            "  --kernel K        plain, or on a GPU tiled or tuned (the fastest)\n"
                            "  --picture FILE    the result as a PPM image (build/heat.ppm)\n"
                            "  --every N         steps between reports (about a tenth of all)\n"
                            "  --checkpoint FILE saves the run at each report\n"
                            "  --restart FILE    goes on from a checkpoint, up to --steps in all\n";

static const struct option flags[] = {
    {"size", required_argument, NULL, 'n'},
    {"steps", required_argument, NULL, 's'},
    {"diffusivity", required_argument, NULL, 'a'},
    {"dx", required_argument, NULL, 'x'},
    {"dy", required_argument, NULL, 'y'},
    {"dt", required_argument, NULL, 't'},
    {"precision", required_argument, NULL, 'p'},
    {"kernel", required_argument, NULL, 'k'},
    {"picture", required_argument, NULL, 'o'},
    {"every", required_argument, NULL, 'e'},
    {"checkpoint", required_argument, NULL, 'c'},
    {"restart", required_argument, NULL, 'r'},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

__attribute__((format(printf, 1, 2))) static _Noreturn void refuse(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("heat: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
    exit(2);
}

static int64_t parse_count(const char *flag, const char *text, long long least, long long most) {
    char *end;
    const long long value = strtoll(text, &end, 10);
    if (end == text || *end || value < least || value > most) {
        refuse("--%s takes a whole number from %lld to %lld, not \"%s\"", flag, least, most, text);
    }
    return value;
}

static double parse_positive(const char *flag, const char *text) {
    char *end;
    const double value = strtod(text, &end);
    if (*end || !isfinite(value) || value <= 0) {
        refuse("--%s takes a number above 0, not \"%s\"", flag, text);
    }
    return value;
}

static int parse_name(const char *flag, const char *text, const char *const *names, int count) {
    for (int i = 0; i < count; i++) {
        if (strcmp(text, names[i]) == 0) {
            return i;
        }
    }
    refuse("there is no %s \"%s\"; --help lists them", flag, text);
}

static void apply_flag(heat_options *options, int letter, const char *flag, const char *text) {
    switch (letter) {
    case 'n':
        options->model.size = parse_count(flag, text, 1, 1000000);
        break;
    case 's':
        options->steps = parse_count(flag, text, 0, 1000000000000);
        break;
    case 'a':
        options->model.diffusivity = parse_positive(flag, text);
        break;
    case 'x':
        options->model.dx = parse_positive(flag, text);
        break;
    case 'y':
        options->model.dy = parse_positive(flag, text);
        break;
    case 't':
        options->model.dt = parse_positive(flag, text);
        break;
    case 'p':
        options->precision = parse_name(flag, text, heat_precision_names, HEAT_PRECISION_COUNT);
        break;
    case 'k':
        options->kernel = parse_name(flag, text, heat_kernel_names, HEAT_KERNEL_COUNT);
        break;
    case 'o':
        options->picture_path = text;
        break;
    case 'e':
        options->steps_per_report = parse_count(flag, text, 1, 1000000000000);
        break;
    case 'c':
        options->checkpoint_path = text;
        break;
    case 'r':
        options->restart_path = text;
        break;
    case 'h':
        fputs(usage, stdout);
        exit(EXIT_SUCCESS);
    default:
        refuse("--help lists the flags");
    }
}

static void settle_time_step(heat_options *options) {
    const double stable_dt = heat_largest_stable_dt(&options->model);
    if (!isnormal(stable_dt)) {
        refuse("--diffusivity, --dx and --dy are too far apart to compute with");
    }
    if (options->model.dt == 0) {
        options->model.dt = 0.8 * stable_dt;
    }
    /* The slack lets through a limit that was typed in as the message below prints it. */
    if (options->steps > 1 && options->model.dt > stable_dt * (1 + 1e-11)) {
        refuse("dt = %g is unstable over many steps; use --steps 1, or a --dt of at most %.12g",
               options->model.dt, stable_dt);
    }
}

heat_options heat_parse_options(int argc, char **argv) {
    heat_options options = {
        .model = {.size = 100, .diffusivity = 0.01, .dx = 0.01, .dy = 0.01},
        .steps = 1000,
        .precision = HEAT_FLOAT,
        .kernel = heat_has_kernel(HEAT_TUNED) ? HEAT_TUNED : HEAT_PLAIN,
    };
    const char *model_flag = NULL;
    int letter, index = 0;
    while ((letter = getopt_long(argc, argv, "", flags, &index)) != -1) {
        apply_flag(&options, letter, flags[index].name, optarg);
        model_flag = strchr("naxytp", letter) ? flags[index].name : model_flag;
    }
    if (optind < argc) {
        refuse("\"%s\" is no flag; --help lists them", argv[optind]);
    }
    if (!heat_has_kernel(options.kernel)) {
        refuse("the %s kernel needs the CUDA back end", heat_kernel_names[options.kernel]);
    }

    if (options.restart_path && model_flag) {
        refuse("--%s cannot go with --restart, because the checkpoint decides it", model_flag);
    }
    if (options.steps_per_report == 0) {
        options.steps_per_report =
            (options.steps / 80 + 1) * 8; /* whole passes of the tuned kernel */
    }
    settle_time_step(&options);
    return options;
}

void heat_resume_options(heat_options *options, const heat_model *model, heat_precision precision,
                         int64_t steps_done) {
    if (steps_done > options->steps) {
        refuse("%s is at step %lld already; give at least that many --steps", options->restart_path,
               (long long)steps_done);
    }
    options->model = *model;
    options->precision = precision;
    settle_time_step(options);
}
