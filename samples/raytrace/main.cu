/* Renders a scene of virtual classes and standard containers, which goes to the device in one line.
 * Usage: raytrace [PICTURE.ppm] */
#include "trace.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>

/* Each class that kernels meet behind a base pointer, in the kernels' file. */
DEVSYM_DERIVED(material, paint);
DEVSYM_DERIVED(material, metal);
DEVSYM_DERIVED(material, tiles);
DEVSYM_DERIVED(shape, sphere);
DEVSYM_DERIVED(shape, block);

DEVSYM_KERNEL(render, size_t i, scene *world) {
    devsym::view(world->picture)[i] = render_pixel(*world, static_cast<int>(i));
}

static bool write_picture(const scene &world, const char *path) {
    FILE *file = std::fopen(path, "wb");
    if (!file) {
        return false;
    }
    const std::vector<pixel> &pixels = *world.picture;
    const bool is_written =
        std::fprintf(file, "P6\n%d %d\n255\n", world.width, world.height) > 0 &&
        std::fwrite(pixels.data(), sizeof(pixel), pixels.size(), file) == pixels.size();
    return std::fclose(file) == 0 && is_written;
}

/* The host's objects still have their own virtual functions. A GPU rounds in other places than the
 * host does, so a ray that grazes an edge may differ. */
static bool agrees_with_host(const scene &world) {
    int checked = 0, different = 0;
    for (int i = 0; i < world.width * world.height; i += 97, checked++) {
        const pixel a = (*world.picture)[static_cast<size_t>(i)], b = render_pixel(world, i);
        different += abs(a.red - b.red) + abs(a.green - b.green) + abs(a.blue - b.blue) > 6;
    }
    std::printf("%d of %d pixels differ from the host's\n", different, checked);
    return different <= checked / 100;
}

int main(int argc, char **argv) {
    const char *path = argc > 1 ? argv[1] : "raytrace.ppm";
    if (argc > 2 || path[0] == '-') {
        std::fprintf(stderr, "usage: raytrace [PICTURE.ppm]\n");
        return 1;
    }
    try {
        const int side = 64, width = 640, height = 360;
        scene world = {
            build_tree(side), width, height, {std::vector<pixel>(size_t{width} * height)}};

        devsym::on_device copy(world);
        DEVSYM_LAUNCH(render, width * height, copy.get());
        copy.download();

        if (!write_picture(world, path)) {
            std::fprintf(stderr, "%s: %s\n", path, std::strerror(errno));
            return 1;
        }
        std::printf("Rendered %d shapes to %s\n", side * side + 4, path);
        return agrees_with_host(world) ? 0 : 1;
    } catch (const std::exception &error) {
        std::fprintf(stderr, "%s\n", error.what());
        return 1;
    }
}
