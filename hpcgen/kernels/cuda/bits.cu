// The two steps that count bits, each by plain instructions and on tensor cores.
//
// A GPU does logic four times as fast as popcounts. So the plain steps put their bits through a
// carry-save adder, and count only its carries.

// The number of bits that are set in both lines. A pivot is a mask.
struct CommonBits {
    using Word = Bits;
    using Total = int;
    static constexpr int RUN = ENDLESS;

    unsigned ones = 0;  // the low bit of 32 counters
    int twos = 0;

    static __device__ __forceinline__ Word fold(Word a, Word b) {
        return {a.at[0] & b.at[0], a.at[1] & b.at[1], a.at[2] & b.at[2], a.at[3] & b.at[3]};
    }

    __device__ __forceinline__ void add(Word a, Word b) {
#pragma unroll
        for (int k = 0; k < 4; k += 2) {
            const unsigned half = logic<A ^ (B & C)>(ones, a.at[k], b.at[k]);
            const unsigned whole = logic<A ^ (B & C)>(half, a.at[k + 1], b.at[k + 1]);
            twos += __popc(logic<(A & ~B) | (B & ~C)>(ones, half, whole));
            ones = whole;
        }
    }

    __device__ __forceinline__ Total total() const { return 2 * twos + __popc(ones); }
};

// The sum of products of -1, 0 and 1. Of each two 32-bit words, the first says which fields are not
// 0, and the second which of those are negative.
struct Signs {
    using Word = Bits;
    using Total = int;
    static constexpr int RUN = ENDLESS;

    unsigned ones = 0;
    int twos = 0;

    static __device__ __forceinline__ Word fold(Word a, Word b) {
        return {a.at[0] & b.at[0], a.at[1] ^ b.at[1], a.at[2] & b.at[2], a.at[3] ^ b.at[3]};
    }

    // One more than a product is a number of two bits, which is what goes into the adder.
    __device__ __forceinline__ void add(Word a, Word b) {
#pragma unroll
        for (int k = 0; k < 4; k += 2) {
            const unsigned after = logic<(A ^ ~(B & C)) & 255>(ones, a.at[k], b.at[k]);
            const unsigned sign = a.at[k + 1] ^ b.at[k + 1];
            twos += __popc(logic<((B & ~C) | ~((B ^ C) | A)) & 255>(sign, ones, after)) - 16;
            ones = after;
        }
    }

    __device__ __forceinline__ Total total() const { return 2 * twos + __popc(ones); }
};

// Counts of HEIGHT lines of rows with WIDTH lines of columns, which tensor cores add to.
//
// The order of the bits does not matter if both sides have the same. So the lane t of each four
// gives the whole of word t of a stage, which it can read in one piece.
template <int HEIGHT, int WIDTH>
struct TensorCounts {
    int counts[HEIGHT / 2][WIDTH / 2][4] = {};

    // Take in 64 bits of the lines 2m and 2m + 1 of the rows, and of the nth octet of the columns.
    // bits(word, half) returns 32 of them.
    template <class Choice>
    __device__ __forceinline__ void add(int m, int n, Bits upper, Bits lower, Bits column,
                                        Choice bits) {
        count_common_bits({bits(upper, 0), bits(lower, 0), bits(upper, 1), bits(lower, 1)},
                          {bits(column, 0), bits(column, 1)}, counts[m][n]);
    }

    __device__ __forceinline__ int total(int h, int w) const {
        return counts[h / 2][w / 2][2 * (h % 2) + w % 2];
    }

    // Call use(m, n, upper, lower, column) with the words of a stage, for each m and n.
    template <class Stage, class Use>
    static __device__ __forceinline__ void for_each(Stage& stage, Use use) {
        // The shorter side stays in registers, while the other passes by.
        const Seat seat;
        constexpr bool HOLDS_ROWS = HEIGHT < WIDTH;
        constexpr int N_HELD = (HOLDS_ROWS ? HEIGHT : WIDTH) / 2;
#pragma unroll
        for (int k = 0; k < HEIGHT / 2 * (WIDTH / 2); ++k) {
            const int m = HOLDS_ROWS ? k % N_HELD : k / N_HELD;
            const int n = HOLDS_ROWS ? k / N_HELD : k % N_HELD;
            use(m, n, stage.row(2 * m, seat.t), stage.row(2 * m + 1, seat.t),
                stage.column(n, seat.g, seat.t));
        }
    }
};

template <int HEIGHT, int WIDTH>
struct Sums<CommonBits, HEIGHT, WIDTH, true> {
    TensorCounts<HEIGHT, WIDTH> common;

    template <class Stage>
    __device__ __forceinline__ void add(Stage& stage) {
        common.for_each(stage, [&](auto... place) {
            common.add(place..., [](Bits word, int half) { return word.at[half]; });
            common.add(place..., [](Bits word, int half) { return word.at[2 + half]; });
        });
    }

    __device__ __forceinline__ int total(int h, int w) const { return common.total(h, w); }
};

// The sum of products is the fields with like signs, less the other fields in which neither is 0.
template <int HEIGHT, int WIDTH>
struct Sums<Signs, HEIGHT, WIDTH, true> {
    TensorCounts<HEIGHT, WIDTH> alike, signed_in_both;

    template <class Stage>
    __device__ __forceinline__ void add(Stage& stage) {
        const auto has_sign = [](Bits word, int half) { return word.at[2 * half]; };
        const auto is_positive = [](Bits word, int half) {
            return word.at[2 * half] & ~word.at[2 * half + 1];
        };
        const auto is_negative = [](Bits word, int half) {
            return word.at[2 * half] & word.at[2 * half + 1];
        };
        alike.for_each(stage, [&](auto... place) {
            alike.add(place..., is_positive);
            signed_in_both.add(place..., has_sign);
            alike.add(place..., is_negative);
        });
    }

    __device__ __forceinline__ int total(int h, int w) const {
        return 2 * alike.total(h, w) - signed_in_both.total(h, w);
    }
};
