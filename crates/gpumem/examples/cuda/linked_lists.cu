#include <gpumem.cuh>

using namespace gpumem;

// Calls `found(start, len)` for each run of letters and digits in a line, from the last to the first.
template <class Found>
__device__ void split(In<u8> text, In<u32> line_starts, size_t line, Found found) {
    auto is_word = [&](u32 at) { return u8((text[at] | 32) - 'a') < 26 || u8(text[at] - '0') < 10; };
    for (u32 first = line_starts[line], end = line_starts[line + 1]; end > first;) {
        u32 start = end;
        while (start > first && is_word(start - 1)) --start;
        if (start < end) found(start, end - start);
        end = start < end ? start : end - 1;
    }
}

struct HeapWord {
    u32 start, len;
    HeapWord* next;
};

extern "C" __global__ void with_malloc(In<u8> text, In<u32> line_starts, InOut<HeapWord*> heads) {
    for (size_t line : grid_stride(heads.size())) {
        HeapWord* head = nullptr;
        split(text, line_starts, line, [&](u32 start, u32 len) {
            HeapWord* word = static_cast<HeapWord*>(malloc(sizeof(HeapWord)));
            if (word) *word = {start, len, head}, head = word;
        });
        heads[line] = head;
    }
}

struct Word {
    u32 start, len;
    Link<Word> next;
};

extern "C" __global__ void with_arena(In<u8> text, In<u32> line_starts, Arena<Link<Word>> arena) {
    for (size_t line : grid_stride(arena.roots().size())) {
        Link<Word> head = nullptr;
        split(text, line_starts, line, [&](u32 start, u32 len) { head = arena.alloc(Word{start, len, head}); });
        arena.roots()[line] = head;
    }
}
