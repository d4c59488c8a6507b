#include <gpumem.cuh>

using namespace gpumem;

constexpr u32 NODES_IN_LIST = 16;

struct Node {
    u64 value;
    Link<Node> next;
};

extern "C" __global__ void with_arena(u64 factor, Arena<Link<Node>> arena) {
    for (size_t list : grid_stride(arena.roots().size())) {
        Link<Node> head = nullptr;
        for (u32 n = 0; n < NODES_IN_LIST; ++n) head = arena.alloc(Node{(list * NODES_IN_LIST + n) * factor, head});
        arena.roots()[list] = head;
    }
}

struct HeapNode {
    u64 value;
    HeapNode* next;
};

extern "C" __global__ void with_malloc(u64 factor, InOut<HeapNode*> heads) {
    for (size_t list : grid_stride(heads.size())) {
        HeapNode* head = nullptr;
        for (u32 n = 0; n < NODES_IN_LIST; ++n) {
            HeapNode* node = static_cast<HeapNode*>(malloc(sizeof(HeapNode)));
            if (node) *node = {(list * NODES_IN_LIST + n) * factor, head}, head = node;
        }
        heads[list] = head;
    }
}
