// The product that every method shares: a matrix product whose multiply-add, its Step, is a
// parameter.
//
// An *item* is a variant, a prefix, a vector or a sample. It has one or more planes, and one plane
// of one item is a *line* of 16-byte words. A block of THREADS threads multiplies every line of
// some items, the rows, by every line of some others, the columns. The lines pass through shared
// memory a *stage* of STAGE_WORDS words at a time.
//
// The sums lie among the threads as a tensor core leaves them, whether or not one is used. Items
// come in *octets* of eight. Lane 4g + t of a warp has item g of each of the warp's octets of rows,
// and items 2t and 2t + 1 of each of its octets of columns.
//
// A Step is a struct with a type Word, and with these functions:
//
//     add(row, column)   takes in a word of each side
//     total()            returns the sum
//     fold(row, pivot)   joins to a row's word that of a line which all the rows share

constexpr int WARPS_DOWN = 2, WARPS_ACROSS = THREADS / 32 / WARPS_DOWN;

// Two blocks share a multiprocessor, so that one can screen while the other multiplies. Without
// tensor cores, a count takes two registers, which leaves room for only one.
constexpr int BLOCKS_AT_ONCE = TENSOR_CORES ? 2 : 1;

constexpr int ENDLESS = 1 << 30;  // words; more than any line has

// Return this thread's number in the whole launch, for a kernel that makes no tiles.
__device__ __forceinline__ size_t thread_number() {
    return size_t(blockIdx.x) * THREADS + threadIdx.x;
}

template <class Number>
struct alignas(16) Words {
    Number at[16 / sizeof(Number)];
};
using Bits = Words<unsigned>;

// Where a thread is in its block.
struct Seat {
    int warp_row = threadIdx.x / 32 / WARPS_ACROSS, warp_column = threadIdx.x / 32 % WARPS_ACROSS;
    int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;
};

// One side of a tile in global memory. The distances are in words.
template <class Word>
struct Strip {
    const Word* first;  // line of the first item
    int n_items;        // from which on the last one repeats
    unsigned item_distance, plane_distance;
};

// Where the lines of N_ITEMS items start, in the order of a StagedStrip. This is kept in shared
// memory, since the sums leave no registers for it.
template <class Word, int N_ITEMS, int N_PLANES>
struct Sources {
    const Word* starts[N_ITEMS * N_PLANES];

    // Fill this thread's share.
    __device__ __forceinline__ void find(const Strip<Word>& strip) {
        static_assert(N_ITEMS * N_PLANES <= THREADS);
        const unsigned line = threadIdx.x, octet = line / 8;
        if (line >= N_ITEMS * N_PLANES) return;
        const size_t item = min(int(octet / N_PLANES * 8 + line % 8), strip.n_items - 1);
        starts[line] =
            strip.first + item * strip.item_distance + octet % N_PLANES * strip.plane_distance;
    }
};

// One stage of N_ITEMS items in shared memory: each octet's planes in turn, and in each its lines.
template <class Word, int N_ITEMS, int N_PLANES>
struct StagedStrip {
    static constexpr int N_LINES = N_ITEMS * N_PLANES, LINES_AT_ONCE = THREADS / STAGE_WORDS;
    Word words[N_LINES][STAGE_WORDS];

    // Lines hold their words in different orders, so that those read together are in other banks.
    __device__ __forceinline__ Word& at(int octet, int item, int word) {
        return words[8 * octet + item][word ^ (item / 2)];
    }

    // Start this thread's share of the copying of the stage that begins at a word.
    __device__ __forceinline__ void fetch(const Word* const* starts, int first_word) {
        const int word = threadIdx.x % STAGE_WORDS;
#pragma unroll
        for (int first_line = 0; first_line < N_LINES; first_line += LINES_AT_ONCE) {
            const unsigned line = first_line + threadIdx.x / STAGE_WORDS, octet = line / 8;
            if (first_line + LINES_AT_ONCE > N_LINES && line >= N_LINES) break;
            start_copy(&at(octet, line % 8, word), starts[line] + unsigned(first_word + word));
        }
    }
};

// A thread's sums of HEIGHT lines of rows with WIDTH lines of columns, made by plain instructions.
// bits.cu has those that tensor cores make.
template <class Step, int HEIGHT, int WIDTH, bool ON_TENSOR_CORES = TENSOR_CORES>
struct Sums {
    Step sums[HEIGHT][WIDTH];

    template <class Stage>
    __device__ __forceinline__ void add(Stage& stage) {
#pragma unroll 1
        for (int word = 0; word < STAGE_WORDS; ++word) {
            typename Step::Word rows[HEIGHT];
#pragma unroll
            for (int h = 0; h < HEIGHT; ++h) rows[h] = stage.row(h, word);
#pragma unroll
            for (int w = 0; w < WIDTH; ++w) {
                const typename Step::Word column = stage.column(w / 2, 2 * Seat().t + w % 2, word);
#pragma unroll
                for (int h = 0; h < HEIGHT; ++h) sums[h][w].add(rows[h], column);
            }
        }
    }

    __device__ __forceinline__ auto total(int h, int w) const { return sums[h][w].total(); }
};

// The product of ROWS items with COLUMNS items.
template <class Step, int ROWS, int COLUMNS, int ROW_PLANES, int COLUMN_PLANES, bool HAS_PIVOT>
struct Tile {
    using Word = typename Step::Word;
    // The items of each side that a thread holds, and their lines.
    static constexpr int HELD_ROWS = ROWS / (8 * WARPS_DOWN), HEIGHT = HELD_ROWS * ROW_PLANES;
    static constexpr int HELD_COLUMNS = COLUMNS / (4 * WARPS_ACROSS);
    static constexpr int WIDTH = HELD_COLUMNS * COLUMN_PLANES, N_HELD = HELD_ROWS * HELD_COLUMNS;

    // Return which of the tile's rows is the ith that this thread holds.
    static __device__ __forceinline__ int row(int i) {
        return 8 * (Seat().warp_row * HELD_ROWS + i) + Seat().g;
    }

    // Return which of the tile's columns is the jth that this thread holds.
    static __device__ __forceinline__ int column(int j) {
        return 8 * (Seat().warp_column * HELD_COLUMNS / 2 + j / 2) + 2 * Seat().t + j % 2;
    }

    struct Stage {
        StagedStrip<Word, ROWS, ROW_PLANES> rows;
        StagedStrip<Word, COLUMNS, COLUMN_PLANES> columns;
        Word pivot[STAGE_WORDS];

        // Return a word of this thread's hth line of rows.
        __device__ __forceinline__ Word row(int h, int word) {
            const Word value = rows.at(Seat().warp_row * HEIGHT + h, Seat().g, word);
            if constexpr (HAS_PIVOT) return Step::fold(value, pivot[word]);
            else return value;
        }

        // Return a word of one item in this warp's nth octet of lines of columns.
        __device__ __forceinline__ Word column(int n, int item, int word) {
            return columns.at(Seat().warp_column * WIDTH / 2 + n, item, word);
        }
    };

    Sums<Step, HEIGHT, WIDTH> sums;

    // Multiply the words from start to stop, which must be multiples of STAGE_WORDS.
    __device__ __forceinline__ Tile(const Strip<Word>& rows, const Strip<Word>& columns,
                                    const Word* pivot, int start, int stop) {
        __shared__ Stage stages[2];
        __shared__ Sources<Word, ROWS, ROW_PLANES> row_sources;
        __shared__ Sources<Word, COLUMNS, COLUMN_PLANES> column_sources;
        const auto fetch = [&](Stage& stage, int first_word) {
            if (first_word >= stop) return;
            stage.rows.fetch(row_sources.starts, first_word);
            stage.columns.fetch(column_sources.starts, first_word);
            if (HAS_PIVOT && threadIdx.x < STAGE_WORDS)
                start_copy(stage.pivot + threadIdx.x, pivot + first_word + threadIdx.x);
        };

        row_sources.find(rows);
        column_sources.find(columns);
        __syncthreads();  // the sources are whole, and all have finished with any earlier stages
        fetch(stages[0], start);
        for (int word = start, turn = 0; word < stop; word += STAGE_WORDS, turn ^= 1) {
            await_copies();
            __syncthreads();  // this stage is whole, and all have finished with the other
            fetch(stages[turn ^ 1], word + STAGE_WORDS);
            sums.add(stages[turn]);
        }
    }

    // Return the sum of a plane of this thread's ith row with a plane of its jth column.
    __device__ __forceinline__ auto total(int i, int j, int row_plane = 0,
                                          int column_plane = 0) const {
        return sums.total(i * ROW_PLANES + row_plane,
                          2 * (j / 2 * COLUMN_PLANES + column_plane) + j % 2);
    }
};

// The first row and column of the tile that a block makes, among so many rows and columns.
//
// The grid's x counts the tiles down each column of a band of rows, and then the bands. So the
// blocks that run at one time read few different lines, and find most of them in the cache.
template <int ROWS, int COLUMNS>
struct Corner {
    static constexpr int BAND = 16;  // tiles
    int row, column;

    __device__ __forceinline__ Corner(int n_rows, int n_columns) {
        const int n_down = (n_rows + ROWS - 1) / ROWS;
        const int n_across = (n_columns + COLUMNS - 1) / COLUMNS;
        const int band = blockIdx.x / (BAND * n_across), tile = blockIdx.x % (BAND * n_across);
        const int height = max(1, min(BAND, n_down - BAND * band));
        row = (BAND * band + tile % height) * ROWS;
        column = tile / height * COLUMNS;
    }
};
