// The host memory of an image's C structs.
#ifndef DEVSYM_PYTHON_MEMORY_H
#define DEVSYM_PYTHON_MEMORY_H

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

// One allocation, of which an image uses the start.
struct Region {
    Region() = default;
    Region(size_t size_bytes, size_t alignment);

    std::shared_ptr<char> bytes;
    size_t capacity_bytes = 0, used_bytes = 0;
};

using Regions = std::vector<Region>;

// Hands out zeroed memory. The same requests get the same addresses as they did in the arena whose
// regions this one takes over, so that the library sees the same shape and keeps its device memory.
class Arena {
  public:
    // The regions of a pool grow in large steps, since each is one array to the library.
    explicit Arena(const Regions *earlier = nullptr, bool is_a_pool = false)
        : offered(earlier), is_pool(is_a_pool) {}
    // `header_bytes` lie before the result, which is aligned.
    char *allocate(size_t size_bytes, size_t alignment, size_t header_bytes);
    void finish() {
        offered = nullptr;
    }

    Regions regions;

  private:
    void add_region(size_t size_bytes, size_t alignment);

    const Regions *offered;
    bool is_pool;
    size_t total_bytes = 0;
};

// Faulting a large allocation in page by page takes longer than filling it.
void prefer_huge_pages(void *memory, size_t size_bytes);

// A copy of some regions' bytes, to see what a download changed or to undo a failed upload.
class Saved {
  public:
    explicit Saved(Regions regions);
    void restore() const;
    bool is_current() const;
    // The copy of the byte at `address`.
    const char *of(const char *address);

  private:
    Regions originals; // by their addresses
    std::vector<size_t> offsets;
    std::unique_ptr<char[]> copies;
    size_t hint = 0;
};

#endif
