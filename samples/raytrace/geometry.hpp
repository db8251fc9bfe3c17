/* Vectors, rays and boxes. They are aggregates of numbers, so devsym needs no word about them. */
#ifndef RAYTRACE_GEOMETRY_HPP
#define RAYTRACE_GEOMETRY_HPP

#include <math.h>

#ifdef __CUDACC__
#define HOST_DEVICE __host__ __device__
#else
#define HOST_DEVICE
#endif

HOST_DEVICE inline float smaller(float a, float b) {
    return a < b ? a : b;
}
HOST_DEVICE inline float larger(float a, float b) {
    return a > b ? a : b;
}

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
    return {smaller(a.x, b.x), smaller(a.y, b.y), smaller(a.z, b.z)};
}
HOST_DEVICE inline vec3 greatest(vec3 a, vec3 b) {
    return {larger(a.x, b.x), larger(a.y, b.y), larger(a.z, b.z)};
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
        const vec3 a = (low - path.origin) / path.direction,
                   b = (high - path.origin) / path.direction;
        const vec3 in = least(a, b), out = greatest(a, b);
        const float last_in = larger(larger(in.x, in.y), larger(in.z, 0));
        return last_in <= smaller(smaller(out.x, out.y), out.z) ? last_in : nowhere;
    }
};

#endif
