/* A scene in ordinary C++: virtual shapes that share virtual materials, in a bounding tree. A class
 * with virtual functions lists its members with DEVSYM_FIELDS. The aggregates need nothing. */
#ifndef RAYTRACE_SCENE_HPP
#define RAYTRACE_SCENE_HPP

#include "geometry.hpp"

#include <devsym/devsym.hpp>

struct material {
    virtual ~material() = default;
    HOST_DEVICE virtual vec3 color_at(vec3 point) const = 0;
    /* The share of the light that the surface mirrors. */
    HOST_DEVICE virtual float gloss() const {
        return 0;
    }
};

class paint : public material {
  public:
    explicit paint(vec3 color) : color_(color) {}
    HOST_DEVICE vec3 color_at(vec3) const override {
        return color_;
    }

  private:
    vec3 color_;
    DEVSYM_FIELDS(devsym::base<material>(this), color_);
};

struct metal : paint {
    using paint::paint;
    HOST_DEVICE float gloss() const override {
        return 0.8f;
    }
};

class tiles : public material {
  public:
    explicit tiles(std::vector<vec3> palette) : palette_(std::move(palette)) {}
    HOST_DEVICE vec3 color_at(vec3 point) const override {
        const auto colors = devsym::view(palette_);
        return colors[static_cast<size_t>(fabsf(floorf(point.x) + floorf(point.z))) %
                      colors.size()];
    }
    HOST_DEVICE float gloss() const override {
        return 0.15f;
    }

  private:
    std::vector<vec3> palette_;
    DEVSYM_FIELDS(devsym::base<material>(this), palette_);
};

struct shape {
    explicit shape(std::shared_ptr<const material> shared) : surface(std::move(shared)) {}
    virtual ~shape() = default;
    HOST_DEVICE virtual float distance(const ray &path) const = 0;
    HOST_DEVICE virtual vec3 normal_at(vec3 point) const = 0;
    virtual box bounds() const = 0; /* only the host needs it */

    std::shared_ptr<const material> surface;
    DEVSYM_FIELDS(surface);
};

class sphere : public shape {
  public:
    sphere(vec3 center, float radius, std::shared_ptr<const material> shared)
        : shape(std::move(shared)), center_(center), radius_(radius) {}
    HOST_DEVICE float distance(const ray &path) const override {
        const float along = dot(center_ - path.origin, path.direction);
        const vec3 aside = path.origin + along * path.direction - center_;
        const float depth_squared = radius_ * radius_ - dot(aside, aside);
        return along > 0 && depth_squared > 0 ? along - sqrtf(depth_squared) : nowhere;
    }
    HOST_DEVICE vec3 normal_at(vec3 point) const override {
        return unit(point - center_);
    }
    box bounds() const override {
        return {center_ - radius_ * vec3{1, 1, 1}, center_ + radius_ * vec3{1, 1, 1}};
    }

  private:
    vec3 center_;
    float radius_;
    DEVSYM_FIELDS(devsym::base<shape>(this), center_, radius_);
};

class block : public shape {
  public:
    block(box extent, std::shared_ptr<const material> shared)
        : shape(std::move(shared)), extent_(extent) {}
    HOST_DEVICE float distance(const ray &path) const override {
        return extent_.entry(path);
    }
    HOST_DEVICE vec3 normal_at(vec3 point) const override {
        const vec3 side = (2 * point - extent_.low - extent_.high) / (extent_.high - extent_.low);
        const float x = fabsf(side.x), y = fabsf(side.y), z = fabsf(side.z);
        return unit(side * (y >= x && y >= z ? vec3{0, 1, 0}
                            : x >= z         ? vec3{1, 0, 0}
                                             : vec3{0, 0, 1}));
    }
    box bounds() const override {
        return extent_;
    }

  private:
    box extent_;
    DEVSYM_FIELDS(devsym::base<shape>(this), extent_);
};

using shape_list = std::vector<std::unique_ptr<const shape>>;

/* A node of the bounding tree has either two children or some shapes. */
struct node {
    box bounds;
    std::vector<node> children;
    shape_list shapes;
};

struct pixel {
    unsigned char red, green, blue;
};

struct scene {
    const node tree; /* const, so a download does not fetch it */
    int width, height;
    devsym::output<std::vector<pixel>> picture; /* an output, so an upload does not send it */
};

/* A floor, three large spheres, and `side` rows of `side` small shapes, in a balanced tree. */
node build_tree(int side);

#endif
