/* The ray tracer. It reads containers through devsym::view, and so runs on either side. */
#ifndef RAYTRACE_TRACE_HPP
#define RAYTRACE_TRACE_HPP

#include "scene.hpp"

struct hit {
    const shape *target; /* NULL for the sky */
    float distance;
};

HOST_DEVICE inline hit nearest_hit(const node &tree, const ray &path) {
    hit nearest = {nullptr, nowhere};
    const node *waiting[32] = {&tree}; /* the tree is balanced, so it is never that deep */
    for (int count = 1; count > 0;) {
        const node &next = *waiting[--count];
        if (next.bounds.entry(path) >= nearest.distance) {
            continue;
        }
        for (const node &child : devsym::view(next.children)) {
            waiting[count++] = &child;
        }
        for (const auto &owner : devsym::view(next.shapes)) {
            const shape &candidate = *devsym::view(owner);
            const float distance = candidate.distance(path);
            nearest = distance < nearest.distance ? hit{&candidate, distance} : nearest;
        }
    }
    return nearest;
}

HOST_DEVICE inline vec3 light_along(const node &tree, ray path) {
    const vec3 sun = unit({-0.5f, 0.8f, -0.4f});
    vec3 light = {0, 0, 0}, filter = {1, 1, 1};
    for (int bounce = 0; bounce < 4; bounce++) {
        const hit found = nearest_hit(tree, path);
        if (!found.target) {
            return light + filter * (vec3{0.8f, 0.9f, 1} - path.direction.y * vec3{0.6f, 0.4f, 0});
        }
        const vec3 point = path.origin + found.distance * path.direction;
        const vec3 normal = found.target->normal_at(point), above = point + 0.001f * normal;
        const material &surface = *devsym::view(found.target->surface);
        const float sunlight =
            nearest_hit(tree, {above, sun}).target ? 0 : fmaxf(dot(normal, sun), 0);
        filter = filter * surface.color_at(point);
        light = light + (1 - surface.gloss()) * (0.2f + 0.8f * sunlight) * filter;
        if (surface.gloss() == 0) {
            break;
        }
        filter = surface.gloss() * filter;
        path = {above, path.direction - 2 * dot(path.direction, normal) * normal};
    }
    return light;
}

HOST_DEVICE inline unsigned char to_byte(float light) {
    return static_cast<unsigned char>(255 * sqrtf(fminf(light, 1)));
}

/* Pixels are numbered row by row from the top. */
HOST_DEVICE inline pixel render_pixel(const scene &world, int number) {
    const int row = number / world.width, column = number % world.width;
    const float step = 0.5f / static_cast<float>(world.width);
    const float x = step * static_cast<float>(2 * column + 1 - world.width);
    const float y = step * static_cast<float>(world.height - 2 * row - 1);
    const vec3 light = light_along(world.tree, {{0.3f, 4, -4}, unit({x, y - 0.17f, 1})});
    return {to_byte(light.x), to_byte(light.y), to_byte(light.z)};
}

#endif
