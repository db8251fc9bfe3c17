#include "memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

Region::Region(size_t size_bytes, size_t alignment)
    : capacity_bytes(size_bytes), used_bytes(size_bytes) {
    void *memory = nullptr;
    if (posix_memalign(&memory, std::max(alignment, alignof(std::max_align_t)), size_bytes) != 0) {
        throw std::bad_alloc();
    }
    prefer_huge_pages(memory, size_bytes);
    bytes.reset(static_cast<char *>(memory), std::free);
}

void prefer_huge_pages(void *memory, size_t size_bytes) {
    constexpr uintptr_t huge_page_bytes = 2 << 20;
    const size_t lead_bytes = -reinterpret_cast<uintptr_t>(memory) & (huge_page_bytes - 1);
    if (size_bytes >= lead_bytes + huge_page_bytes) {
        (void)madvise(static_cast<char *>(memory) + lead_bytes,
                      (size_bytes - lead_bytes) & -huge_page_bytes, MADV_HUGEPAGE);
    }
}

// Regions grow with the arena, so that a small image stays small and a large one has few. What is
// never touched gets no pages.
void Arena::add_region(size_t size_bytes, size_t alignment) {
    constexpr size_t min_bytes = 256, max_bytes = 8 << 20;
    constexpr size_t pool_steps_bytes[] = {1 << 10, 128 << 10, 128 << 20};
    const size_t step_bytes = is_pool ? pool_steps_bytes[std::min<size_t>(regions.size(), 2)]
                                      : std::clamp(total_bytes, min_bytes, max_bytes);
    const size_t wanted_bytes = std::max(size_bytes, step_bytes);
    const Region *old =
        offered && regions.size() < offered->size() ? &(*offered)[regions.size()] : nullptr;
    const bool fits =
        old && old->capacity_bytes >= size_bytes && old->capacity_bytes <= 2 * wanted_bytes;
    regions.push_back(fits ? *old : Region(wanted_bytes, alignment));
    regions.back().used_bytes = 0;
    total_bytes += regions.back().capacity_bytes;
}

char *Arena::allocate(size_t size_bytes, size_t alignment, size_t header_bytes) {
    for (;; add_region(header_bytes + size_bytes + alignment, alignment)) {
        if (regions.empty()) {
            continue;
        }
        Region &region = regions.back();
        char *const free = region.bytes.get() + region.used_bytes;
        const size_t lead_bytes =
            header_bytes + (-reinterpret_cast<uintptr_t>(free + header_bytes) & (alignment - 1));
        if (lead_bytes + size_bytes <= region.capacity_bytes - region.used_bytes) {
            region.used_bytes += lead_bytes + size_bytes;
            std::memset(free, 0, lead_bytes + size_bytes);
            return free + lead_bytes;
        }
    }
}

Saved::Saved(Regions regions) : originals(std::move(regions)) {
    std::sort(originals.begin(), originals.end(),
              [](const Region &a, const Region &b) { return a.bytes < b.bytes; });
    size_t size_bytes = 0;
    for (const Region &region : originals) {
        offsets.push_back(size_bytes);
        size_bytes += region.used_bytes;
    }
    copies.reset(new char[size_bytes]);
    prefer_huge_pages(copies.get(), size_bytes);
    for (size_t i = 0; i < originals.size(); i++) {
        std::memcpy(&copies[offsets[i]], originals[i].bytes.get(), originals[i].used_bytes);
    }
}

void Saved::restore() const {
    for (size_t i = 0; i < originals.size(); i++) {
        std::memcpy(originals[i].bytes.get(), &copies[offsets[i]], originals[i].used_bytes);
    }
}

bool Saved::is_current() const {
    bool is_same = true;
    for (size_t i = 0; is_same && i < originals.size(); i++) {
        is_same = std::memcmp(originals[i].bytes.get(), &copies[offsets[i]],
                              originals[i].used_bytes) == 0;
    }
    return is_same;
}

const char *Saved::of(const char *address) {
    const auto offset_in = [&](const Region &region) {
        return reinterpret_cast<uintptr_t>(address) -
               reinterpret_cast<uintptr_t>(region.bytes.get());
    };
    if (offset_in(originals[hint]) >= originals[hint].used_bytes) {
        const auto after =
            std::partition_point(originals.begin(), originals.end(), [&](const Region &region) {
                return !std::less<>()(address, region.bytes.get());
            });
        hint = after - originals.begin() - 1;
    }
    return &copies[offsets[hint] + offset_in(originals[hint])];
}
