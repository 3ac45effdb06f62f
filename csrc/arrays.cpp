#include "arrays.h"

#include <sys/mman.h>

#include <algorithm>
#include <memory>

namespace pulsatrix {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr Index smallest_cached = PTRDIFF_MAX;  // exact allocations, so that the sanitizer sees every overrun
#else
constexpr Index smallest_cached = 64 << 10;
#endif
constexpr Index always_spare = Index(32) << 20, most_idle = Index(512) << 20;

// Touching fresh pages costs more than most ops do, so freed blocks are kept for the next array of their size.
// Together with those in use, they stay a little above the most that was ever in use. The GIL guards it.
class Cache {
public:
    struct Block {
        void* data;
        Index bytes;
    };

    Block take(Index bytes) {
        auto best = idle.end();
        for (auto block = idle.begin(); block != idle.end(); ++block) {
            const bool fits = block->bytes >= bytes && block->bytes <= bytes + bytes / 4;
            if (fits && (best == idle.end() || block->bytes <= best->bytes)) best = block;
        }
        Block block{nullptr, bytes};
        if (best != idle.end()) {
            block = *best, idle_bytes -= block.bytes;
            idle.erase(best);
        } else {
            const Index most = std::max(peak_bytes, used_bytes + bytes);
            shrink_to(most + std::max(most / 8, always_spare) - used_bytes - bytes);
            block.data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            if (block.data == MAP_FAILED) shrink_to(0), throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
            madvise(block.data, bytes, MADV_HUGEPAGE);
#endif
        }
        peak_bytes = std::max(peak_bytes, used_bytes += block.bytes);
        return block;
    }

    void give_back(Block block) {
        used_bytes -= block.bytes, idle_bytes += block.bytes;
        idle.push_back(block);
        shrink_to(most_idle);
    }

private:
    void shrink_to(Index bytes) {
        auto oldest = idle.begin();
        for (; idle_bytes > bytes || idle.end() - oldest > 512; ++oldest) {
            munmap(oldest->data, oldest->bytes);
            idle_bytes -= oldest->bytes;
        }
        idle.erase(idle.begin(), oldest);
    }

    std::vector<Block> idle;
    Index idle_bytes = 0, used_bytes = 0, peak_bytes = 0;
};

Cache& cache = *new Cache;  // arrays may outlive static objects

}  // namespace

py::array allocate(const py::dtype& dtype, const Sizes& shape, Sizes strides) {
    require(dtype.kind() == 'f' || dtype.kind() == 'b', "only arrays of floats and booleans are allocated here");
    Index bytes = dtype.itemsize();
    for (Index size : shape) require(size >= 0, "a size is negative"), bytes = times(bytes, size);
    for (Index& stride : strides) stride *= dtype.itemsize();
    if (bytes < smallest_cached) return strides.empty() ? py::array(dtype, shape) : py::array(dtype, shape, strides);
    auto* block = new Cache::Block(cache.take(bytes));
    const py::capsule owner(block, [](void* pointer) {
        cache.give_back(*std::unique_ptr<Cache::Block>(static_cast<Cache::Block*>(pointer)));
    });
    return strides.empty() ? py::array(dtype, shape, block->data, owner)
                           : py::array(dtype, shape, strides, block->data, owner);
}

void* scratch(Index bytes) {
    thread_local std::vector<CacheLine> lines;
    if (Index(lines.size()) * cache_line < bytes) lines.resize(ceil_div(bytes, cache_line));
    return lines.data();
}

}  // namespace pulsatrix
