/* Builds the scene on the host. Nothing here knows about the device. */
#include "scene.hpp"

#include <algorithm>
#include <random>

/* Splits the shapes in half along the longer side of the floor that they cover. */
static node split(shape_list::iterator first, shape_list::iterator last) {
    node tree = {(*first)->bounds(), {}, {}};
    for (auto one = first; one != last; ++one) {
        const box own = (*one)->bounds();
        tree.bounds = {least(tree.bounds.low, own.low), greatest(tree.bounds.high, own.high)};
    }
    if (last - first <= 3) {
        tree.shapes.assign(std::make_move_iterator(first), std::make_move_iterator(last));
        return tree;
    }
    const vec3 size = tree.bounds.high - tree.bounds.low;
    const vec3 axis = size.x > size.z ? vec3{1, 0, 0} : vec3{0, 0, 1};
    const auto middle = first + (last - first) / 2;
    std::nth_element(first, middle, last, [axis](const auto &a, const auto &b) {
        return dot(a->bounds().low, axis) < dot(b->bounds().low, axis);
    });
    tree.children.push_back(split(first, middle));
    tree.children.push_back(split(middle, last));
    return tree;
}

node build_tree(int side) {
    const std::shared_ptr<const material> materials[] = {
        std::make_shared<metal>(vec3{0.9f, 0.9f, 0.9f}),
        std::make_shared<metal>(vec3{0.9f, 0.7f, 0.3f}),
        std::make_shared<paint>(vec3{0.8f, 0.1f, 0.1f}),
        std::make_shared<paint>(vec3{0.1f, 0.3f, 0.8f}),
        std::make_shared<paint>(vec3{0.1f, 0.6f, 0.3f}),
        std::make_shared<paint>(vec3{0.9f, 0.5f, 0.1f})};
    const auto floor =
        std::make_shared<tiles>(std::vector<vec3>{{0.8f, 0.8f, 0.8f}, {0.4f, 0.4f, 0.5f}});

    shape_list shapes;
    shapes.push_back(std::make_unique<block>(box{{-200, -1, -200}, {200, 0, 200}}, floor));
    for (int i = 0; i < 3; i++) {
        shapes.push_back(std::make_unique<sphere>(vec3{4.5f * static_cast<float>(1 - i), 2.5f, 14},
                                                  2, materials[(i + 2) % 3]));
    }
    std::minstd_rand random(1);
    for (int row = 0; row < side; row++) {
        for (int column = -side / 2; column < side - side / 2; column++) {
            const float size = 0.12f + 0.002f * static_cast<float>(random() % 100);
            const vec3 center = {static_cast<float>(column) + size, size,
                                 static_cast<float>(row) + size};
            const auto &surface = materials[random() % std::size(materials)];
            if (random() % 3) {
                shapes.push_back(std::make_unique<sphere>(center, size, surface));
            } else {
                const vec3 half = size * vec3{0.8f, 1, 0.8f};
                shapes.push_back(
                    std::make_unique<block>(box{center - half, center + half}, surface));
            }
        }
    }
    return split(shapes.begin(), shapes.end());
}
