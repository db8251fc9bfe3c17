/* Vectors, rays and boxes. They are aggregates of numbers, so devsym needs no word about them. */
#ifndef RAYTRACE_GEOMETRY_HPP
#define RAYTRACE_GEOMETRY_HPP

#include <math.h>

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__
#else
#define HOST_DEVICE
#endif

struct vec3 {
    float x, y, z;
};

HOST_DEVICE inline vec3 operator+(vec3 a, vec3 b) {
    return {a.x + b.x, a.y + b.y, a.z + b.z};
}
HOST_DEVICE inline vec3 operator-(vec3 a, vec3 b) {
    return {a.x - b.x, a.y - b.y, a.z - b.z};
}
HOST_DEVICE inline vec3 operator*(vec3 a, vec3 b) {
    return {a.x * b.x, a.y * b.y, a.z * b.z};
}
HOST_DEVICE inline vec3 operator/(vec3 a, vec3 b) {
    return {a.x / b.x, a.y / b.y, a.z / b.z};
}
HOST_DEVICE inline vec3 operator*(float factor, vec3 a) {
    return {factor * a.x, factor * a.y, factor * a.z};
}
HOST_DEVICE inline vec3 least(vec3 a, vec3 b) {
    return {fminf(a.x, b.x), fminf(a.y, b.y), fminf(a.z, b.z)};
}
HOST_DEVICE inline vec3 greatest(vec3 a, vec3 b) {
    return {fmaxf(a.x, b.x), fmaxf(a.y, b.y), fmaxf(a.z, b.z)};
}
HOST_DEVICE inline float dot(vec3 a, vec3 b) {
    return a.x * b.x + a.y * b.y + a.z * b.z;
}
HOST_DEVICE inline vec3 unit(vec3 a) {
    return 1 / sqrtf(dot(a, a)) * a;
}

/* The direction has length 1. */
struct ray {
    vec3 origin, direction;
};

/* The distance to what a ray misses. */
constexpr float nowhere = 1e30f;

struct box {
    vec3 low, high;

    /* How far the ray goes before it is inside; 0 if it starts there. */
    HOST_DEVICE float entry(const ray &path) const {
        const vec3 a = (low - path.origin) / path.direction, b = (high - path.origin) / path.direction;
        const vec3 in = least(a, b), out = greatest(a, b);
        const float last_in = fmaxf(fmaxf(in.x, in.y), fmaxf(in.z, 0));
        return last_in <= fminf(fminf(out.x, out.y), out.z) ? last_in : nowhere;
    }
};

#endif
