// Products of packed calls with vectors of whole numbers; kernels/packed.py has the layouts.
//
// A block has STRIP threads in one row. Each thread keeps one line of sums in its registers, and
// all read the same line of the other operand from shared memory at once. The arithmetic is
// unsigned, so that it wraps as two's complement does.

static_assert(STRIP == THREADS);

// Copy STRIP lines into shared memory, with zeros for those from n_lines on.
__device__ __forceinline__ void share_lines(
    const unsigned* lines, int n_lines, unsigned (&shared)[STRIP][LANES]
) {
    for (int place = threadIdx.x; place < STRIP * LANES; place += STRIP)
        shared[place / LANES][place % LANES] = place / LANES < n_lines ? lines[place] : 0;
}

// Add one tile's part of each variant's two sums. A thread has one variant. The grid's x counts the
// tiles, and its y counts the runs of STRIP variants within each group of vectors.
__global__ void __launch_bounds__(STRIP) sum_by_variant(
    const unsigned* calls, const unsigned* lines, unsigned long long* sums,
    int n_variants, int n_samples, int n_groups
) {
    __shared__ unsigned shared[STRIP][LANES];
    const int n_runs = (n_variants + STRIP - 1) / STRIP;
    const size_t group = blockIdx.y / n_runs;
    const int variant = blockIdx.y % n_runs * STRIP + threadIdx.x;
    const size_t first_strip = blockIdx.x * (PACKED_TILE / STRIP);

    unsigned of_copies[LANES] = {}, of_missing[LANES] = {};
    for (size_t strip = first_strip; strip < first_strip + PACKED_TILE / STRIP; ++strip) {
        __syncthreads();
        share_lines(lines + (group * n_samples + strip * STRIP) * LANES, STRIP, shared);
        __syncthreads();
        if (variant >= n_variants) continue;
        const unsigned* words = calls + (strip * n_variants + variant) * LANES;
        for (int first = 0; first < STRIP; first += WORD) {
            unsigned word = words[first / WORD];
            for (int sample = first; sample < first + WORD; ++sample, word >>= 2) {
                const unsigned copies = word & 3;
                if (copies == MISSING)
                    for (int lane = 0; lane < LANES; ++lane)
                        of_missing[lane] += shared[sample][lane];
                else
                    for (int lane = 0; lane < LANES; ++lane)
                        of_copies[lane] += copies * shared[sample][lane];
            }
        }
    }

    if (variant >= n_variants) return;
    unsigned long long* line = sums + (group * n_variants + variant) * LANES;
    const size_t half = size_t(n_groups) * n_variants * LANES;
    for (int lane = 0; lane < LANES; ++lane) {
        atomicAdd(line + lane, (unsigned long long)(long long)int(of_copies[lane]));
        if (of_missing[lane])
            atomicAdd(line + half + lane, (unsigned long long)(long long)int(of_missing[lane]));
    }
}

// Add each sample's weighted sum of the variants to its totals. A thread has one sample. The grid's
// x counts the strips, and its y the groups of vectors.
__global__ void __launch_bounds__(STRIP) add_by_sample(
    const unsigned* calls, const unsigned* weights, const long long* shifts,
    unsigned long long* totals, int n_variants, int n_samples, int n_groups
) {
    __shared__ unsigned for_copies[STRIP][LANES], for_missing[STRIP][LANES];
    const size_t strip = blockIdx.x, group = blockIdx.y;
    const size_t half = size_t(n_groups) * n_variants * LANES;
    const unsigned* words = calls + strip * n_variants * LANES + threadIdx.x / WORD;
    const int place = 2 * (threadIdx.x % WORD);

    unsigned sums[LANES] = {};
    for (int first = 0; first < n_variants; first += STRIP) {
        const int n_shared = min(STRIP, n_variants - first);
        const unsigned* lines = weights + (group * n_variants + first) * LANES;
        __syncthreads();
        share_lines(lines, n_shared, for_copies);
        share_lines(lines + half, n_shared, for_missing);
        __syncthreads();
        for (int variant = 0; variant < n_shared; ++variant) {
            const unsigned copies = words[(first + variant) * LANES] >> place & 3;
            const unsigned* line = copies == MISSING ? for_missing[variant] : for_copies[variant];
            const unsigned factor = copies == MISSING ? 1 : copies;
            for (int lane = 0; lane < LANES; ++lane) sums[lane] += factor * line[lane];
        }
    }

    unsigned long long* line = totals + (group * n_samples + strip * STRIP + threadIdx.x) * LANES;
    for (int lane = 0; lane < LANES; ++lane)
        line[lane] += (unsigned long long)(long long)int(sums[lane])
                      << shifts[group * LANES + lane];
}
