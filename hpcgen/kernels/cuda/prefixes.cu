// Make the planes of prefixes from those of their variants, as packing.combine does on the host.

// The consecutive variants from which the prefixes take one of their members.
struct Member {
    const unsigned* planes;  // (n_variants, n_planes, n_words), as in tables.cu
    int n_planes, n_variants, first_number;
};

// Fill the planes, totals and `after` that screen_tables takes, for every choice of a variant from
// each of SIZE members. The first member changes fastest from row to row. A row whose variants do
// not ascend gets an `after` that no column exceeds.
//
// `present` has a bit for each sample, and class 1 starts at the word `split`. The caller zeroes
// the totals. Launch n_sharing threads for each state of each row, which take its words in turn.
template <int SIZE>
__global__ void __launch_bounds__(THREADS, 1) combine_prefixes(
    const unsigned* planes0, int n_planes0, int n_variants0, int first_number0,
    const unsigned* planes1, int n_planes1, int n_variants1, int first_number1,
    const unsigned* planes2, int n_planes2, int n_variants2, int first_number2,
    const unsigned* __restrict__ present, int split, int n_words, int n_rows, int n_sharing,
    unsigned* __restrict__ planes, int* __restrict__ totals, int* __restrict__ after) {
    constexpr int N_CELLS = SIZE == 2 ? 9 : 27, NEVER = 0x7FFFFFFF;
    const Member members[] = {{planes0, n_planes0, n_variants0, first_number0},
                              {planes1, n_planes1, n_variants1, first_number1},
                              {planes2, n_planes2, n_variants2, first_number2}};
    const unsigned thread = thread_number(), line = thread / n_sharing;
    const int row = line / (N_CELLS + 1), state = line % (N_CELLS + 1);
    if (row >= n_rows) return;

    // Find the row's variants, and the genotype that each has in this state.
    const Bits* lines[SIZE];
    int genotypes[SIZE], last_number = -1;
#pragma unroll
    for (int m = 0, rest = row, cells = N_CELLS / 3; m < SIZE; ++m, cells /= 3) {
        const int variant = rest % members[m].n_variants,
                  number = members[m].first_number + variant;
        rest /= members[m].n_variants;
        lines[m] = (const Bits*)members[m].planes + size_t(variant) * members[m].n_planes * n_words;
        genotypes[m] = state / cells % 3;
        last_number = number > last_number ? number : NEVER;
    }
    if (!state && !(thread % n_sharing)) after[row] = last_number;

    int counts[N_CLASSES] = {};
    for (int word = thread % n_sharing; word < n_words; word += n_sharing) {
        Bits in_cell = ((const Bits*)present)[word], any_missing = {};
#pragma unroll
        for (int m = 0; m < SIZE; ++m) {
            const Bits one = lines[m][word], two = lines[m][n_words + word];
            const Bits missing = members[m].n_planes > 2 ? lines[m][2 * n_words + word] : Bits();
#pragma unroll
            for (int k = 0; k < 4; ++k) {
                const unsigned none = ~(one.at[k] | two.at[k] | missing.at[k]);
                in_cell.at[k] &= genotypes[m] == 0   ? none
                                 : genotypes[m] == 1 ? one.at[k]
                                                     : two.at[k];
                any_missing.at[k] |= missing.at[k];
            }
        }
        const Bits bits = state < N_CELLS ? in_cell : any_missing;
        if (state) ((Bits*)planes)[(size_t(row) * N_CELLS + state - 1) * n_words + word] = bits;
        int count = 0;
#pragma unroll
        for (int k = 0; k < 4; ++k) count += __popc(bits.at[k]);
        counts[0] += word < split ? count : 0;
        counts[1] += word < split ? 0 : count;
    }
#pragma unroll
    for (int label = 0; label < N_CLASSES; ++label)
        atomicAdd(totals + (row * N_CLASSES + label) * (N_CELLS + 1) + state, counts[label]);
}
